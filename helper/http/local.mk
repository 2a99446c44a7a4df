libhelper_a_SOURCES += \
	helper/http/document.c helper/http/document.h \
	helper/http/request.h \
	helper/http/retry.c helper/http/retry.h \
	helper/http/transfer.c helper/http/transfer.h \
	helper/http/url.c helper/http/url.h

check_PROGRAMS += tests/unit/test_http
tests_unit_test_http_LDADD = $(UNIT_LIBS)
