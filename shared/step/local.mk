libshared_la_SOURCES += \
	shared/step/fleet_update_builder.c shared/step/fleet_update_builder.h \
	shared/step/job_comments.c shared/step/job_comments.h \
	shared/step/messages.c shared/step/messages.h \
	shared/step/node_admission.c shared/step/node_admission.h \
	shared/step/pending_reason.c shared/step/pending_reason.h \
	shared/step/placeholder_nodes.c shared/step/placeholder_nodes.h \
	shared/step/report_builder.c shared/step/report_builder.h \
	shared/step/restriction_updates.c shared/step/restriction_updates.h \
	shared/step/retire.c shared/step/retire.h \
	shared/step/step.c shared/step/step.h \
	shared/step/update_list.h

check_PROGRAMS += tests/unit/test_step_provisioning
tests_unit_test_step_provisioning_SOURCES = tests/unit/test_step_provisioning.c $(STEP_FIXTURE)
tests_unit_test_step_provisioning_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_step_nodes
tests_unit_test_step_nodes_SOURCES = tests/unit/test_step_nodes.c $(STEP_FIXTURE)
tests_unit_test_step_nodes_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_step_demand
tests_unit_test_step_demand_SOURCES = tests/unit/test_step_demand.c $(STEP_FIXTURE)
tests_unit_test_step_demand_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_step_admission
tests_unit_test_step_admission_SOURCES = tests/unit/test_step_admission.c $(STEP_FIXTURE)
tests_unit_test_step_admission_LDADD = $(UNIT_LIBS)
