check_PROGRAMS += tests/faults/test_burst tests/faults/test_fault_simulation
tests_faults_test_burst_SOURCES = tests/faults/test_burst.c $(RECONCILER_FIXTURE)
tests_faults_test_burst_LDADD = $(UNIT_LIBS)
tests_faults_test_fault_simulation_SOURCES = \
	tests/faults/admission_oracle.c \
	tests/faults/invariants.c \
	tests/faults/fault_simulation.c tests/faults/fault_simulation.h \
	tests/faults/interceptors.c \
	tests/faults/test_fault_simulation.c \
	tests/faults/fault_injection.c
tests_faults_test_fault_simulation_LDADD = $(UNIT_LIBS)
tests_faults_test_fault_simulation_LDFLAGS = -Wl,--wrap=nm_ledger_commit_changes
