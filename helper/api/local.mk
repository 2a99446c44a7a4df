libhelper_a_SOURCES += \
	helper/api/api.c helper/api/api.h \
	helper/api/budget_balance.h \
	helper/api/hold_status.c helper/api/hold_status.h \
	helper/api/job_names.c helper/api/job_names.h \
	helper/api/pending_jobs_json.c helper/api/pending_jobs_json.h \
	helper/api/status_json.c helper/api/status_json.h

check_PROGRAMS += tests/unit/test_message_format
tests_unit_test_message_format_SOURCES = tests/unit/test_message_format.c \
	tests/fixtures/messages_version_1.json $(JSON_ASSERTIONS)
tests_unit_test_message_format_LDADD = $(UNIT_LIBS)
