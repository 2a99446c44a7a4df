libhelper_a_SOURCES += \
	helper/providers/bearer_token.c helper/providers/bearer_token.h \
	helper/providers/call_result.c helper/providers/call_result.h \
	helper/providers/cloud_api.c helper/providers/cloud_api.h \
	helper/providers/cloud_request.c helper/providers/cloud_request.h \
	helper/providers/credential_cache.c helper/providers/credential_cache.h \
	helper/providers/lifecycle.c helper/providers/lifecycle.h \
	helper/providers/provider.c helper/providers/provider.h \
	helper/providers/request_body.c helper/providers/request_body.h \
	helper/providers/rest.c helper/providers/rest.h \
	helper/providers/subprocess.c helper/providers/subprocess.h \
	helper/providers/tags.c helper/providers/tags.h \
	helper/providers/task.c helper/providers/task.h

check_PROGRAMS += tests/unit/test_task
tests_unit_test_task_LDADD = $(UNIT_LIBS)
