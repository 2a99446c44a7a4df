libshared_la_SOURCES += \
	shared/submit/allowance_balance.c shared/submit/allowance_balance.h \
	shared/submit/cluster_summary.c shared/submit/cluster_summary.h \
	shared/submit/edit_guard.c shared/submit/edit_guard.h \
	shared/submit/payer_directory.c shared/submit/payer_directory.h \
	shared/submit/queue_summary.c shared/submit/queue_summary.h \
	shared/submit/submit_admission.c shared/submit/submit_admission.h \
	shared/submit/submit_filter.c shared/submit/submit_filter.h

check_PROGRAMS += tests/unit/test_submit_admission
tests_unit_test_submit_admission_LDADD = $(UNIT_LIBS)
