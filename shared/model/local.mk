libshared_la_SOURCES += \
	shared/model/budget.c shared/model/budget.h \
	shared/model/drain_reason.c shared/model/drain_reason.h \
	shared/model/fleet.c shared/model/fleet.h \
	shared/model/fleet_update.c shared/model/fleet_update.h \
	shared/model/instance_state.c shared/model/instance_state.h \
	shared/model/job_restriction.h \
	shared/model/money.h \
	shared/model/report.c shared/model/report.h \
	shared/model/settings.c shared/model/settings.h \
	shared/model/slurm_update.c shared/model/slurm_update.h \
	shared/model/snapshot.c shared/model/snapshot.h

check_PROGRAMS += tests/unit/test_instance_state
tests_unit_test_instance_state_SOURCES = tests/unit/test_instance_state.c
tests_unit_test_instance_state_LDADD = $(UNIT_LIBS)
