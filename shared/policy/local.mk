libshared_la_SOURCES += \
	shared/policy/budget.c shared/policy/budget.h \
	shared/policy/fleet_limits.c shared/policy/fleet_limits.h \
	shared/policy/job_access.c shared/policy/job_access.h \
	shared/policy/rejection.c shared/policy/rejection.h \
	shared/policy/runtime.c shared/policy/runtime.h \
	shared/policy/slurm_limits.c shared/policy/slurm_limits.h

check_PROGRAMS += tests/unit/test_policy_failures
tests_unit_test_policy_failures_SOURCES = tests/unit/test_policy_failures.c $(SIMULATION_FIXTURE)
tests_unit_test_policy_failures_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_policy_limits
tests_unit_test_policy_limits_SOURCES = tests/unit/test_policy_limits.c $(SIMULATION_FIXTURE)
tests_unit_test_policy_limits_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_policy_cost
tests_unit_test_policy_cost_SOURCES = tests/unit/test_policy_cost.c $(SIMULATION_FIXTURE)
tests_unit_test_policy_cost_LDADD = $(UNIT_LIBS)
