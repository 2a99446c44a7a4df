libhelper_a_SOURCES += \
	helper/reconciler/admin.c helper/reconciler/admin.h \
	helper/reconciler/adoption.c helper/reconciler/adoption.h \
	helper/reconciler/backoffs.c helper/reconciler/backoffs.h \
	helper/reconciler/budget_admin.c helper/reconciler/budget_admin.h \
	helper/reconciler/budget_balances.c helper/reconciler/budget_balances.h \
	helper/reconciler/chargeback.c helper/reconciler/chargeback.h \
	helper/reconciler/clock.c helper/reconciler/clock.h \
	helper/reconciler/cost_meter.c helper/reconciler/cost_meter.h \
	helper/reconciler/create_operations.c helper/reconciler/create_operations.h \
	helper/reconciler/fleet_view.c helper/reconciler/fleet_view.h \
	helper/reconciler/gangs.c helper/reconciler/gangs.h \
	helper/reconciler/global_state.c helper/reconciler/global_state.h \
	helper/reconciler/history_queries.c helper/reconciler/history_queries.h \
	helper/reconciler/holds.c helper/reconciler/holds.h \
	helper/reconciler/hooks.h \
	helper/reconciler/idle_timeout.c helper/reconciler/idle_timeout.h \
	helper/reconciler/initial_sync.c helper/reconciler/initial_sync.h \
	helper/reconciler/instance_checks.c helper/reconciler/instance_checks.h \
	helper/reconciler/instance_store.c helper/reconciler/instance_store.h \
	helper/reconciler/job_costs.c helper/reconciler/job_costs.h \
	helper/reconciler/journal.c helper/reconciler/journal.h \
	helper/reconciler/launch_gate.c helper/reconciler/launch_gate.h \
	helper/reconciler/launch_pause.c helper/reconciler/launch_pause.h \
	helper/reconciler/launch_queue.c helper/reconciler/launch_queue.h \
	helper/reconciler/launch_validation.c helper/reconciler/launch_validation.h \
	helper/reconciler/lifecycle_operations.c helper/reconciler/lifecycle_operations.h \
	helper/reconciler/machine_sync.c helper/reconciler/machine_sync.h \
	helper/reconciler/managed_instance.c helper/reconciler/managed_instance.h \
	helper/reconciler/node_timeline.c helper/reconciler/node_timeline.h \
	helper/reconciler/offer_observations.c helper/reconciler/offer_observations.h \
	helper/reconciler/offer_table.c helper/reconciler/offer_table.h \
	helper/reconciler/pass_history.c helper/reconciler/pass_history.h \
	helper/reconciler/payer_table.c helper/reconciler/payer_table.h \
	helper/reconciler/persistence.c helper/reconciler/persistence.h \
	helper/reconciler/provider_pool.c helper/reconciler/provider_pool.h \
	helper/reconciler/reconciler.c helper/reconciler/reconciler.h \
	helper/reconciler/retry_delay.h \
	helper/reconciler/spot_prices.c helper/reconciler/spot_prices.h \
	helper/reconciler/status.c helper/reconciler/status.h \
	helper/reconciler/time_sync.c helper/reconciler/time_sync.h \
	helper/reconciler/transitions.c helper/reconciler/transitions.h

check_PROGRAMS += tests/unit/test_reconciler_launch
tests_unit_test_reconciler_launch_SOURCES = tests/unit/test_reconciler_launch.c $(RECONCILER_FIXTURE)
tests_unit_test_reconciler_launch_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_reconciler_tracking
tests_unit_test_reconciler_tracking_SOURCES = tests/unit/test_reconciler_tracking.c $(RECONCILER_FIXTURE)
tests_unit_test_reconciler_tracking_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_spot_prices
tests_unit_test_spot_prices_SOURCES = tests/unit/test_spot_prices.c $(RECONCILER_FIXTURE)
tests_unit_test_spot_prices_LDADD = $(UNIT_LIBS)

CHARGEBACK_FIXTURE = tests/fixtures/chargeback_fixture.c tests/fixtures/chargeback_fixture.h \
	$(RECONCILER_FIXTURE)

check_PROGRAMS += tests/unit/test_chargeback
tests_unit_test_chargeback_SOURCES = tests/unit/test_chargeback.c $(CHARGEBACK_FIXTURE)
tests_unit_test_chargeback_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_budget_balances
tests_unit_test_budget_balances_SOURCES = tests/unit/test_budget_balances.c $(CHARGEBACK_FIXTURE)
tests_unit_test_budget_balances_LDADD = $(UNIT_LIBS)
