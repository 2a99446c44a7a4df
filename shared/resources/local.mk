libshared_la_SOURCES += \
	shared/resources/admin_comment.c shared/resources/admin_comment.h \
	shared/resources/admission_rules.c shared/resources/admission_rules.h \
	shared/resources/array_range.c shared/resources/array_range.h \
	shared/resources/constraint.c shared/resources/constraint.h \
	shared/resources/infeasibility.c shared/resources/infeasibility.h \
	shared/resources/node_profile.c shared/resources/node_profile.h \
	shared/resources/partition_defaults.c shared/resources/partition_defaults.h \
	shared/resources/resources.h \
	shared/resources/restricted_constraint.c shared/resources/restricted_constraint.h \
	shared/resources/subrequest.c shared/resources/subrequest.h \
	shared/resources/tres.c shared/resources/tres.h

check_PROGRAMS += tests/unit/test_resources
tests_unit_test_resources_LDADD = $(UNIT_LIBS)
check_PROGRAMS += tests/unit/test_restricted_constraint
tests_unit_test_restricted_constraint_LDADD = $(UNIT_LIBS)
check_PROGRAMS += tests/unit/test_tres
tests_unit_test_tres_LDADD = $(UNIT_LIBS)
