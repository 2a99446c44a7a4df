libhelper_a_SOURCES += \
	helper/ledger/attribution.c helper/ledger/attribution.h \
	helper/ledger/commit.c \
	helper/ledger/cost_report.c helper/ledger/cost_report.h \
	helper/ledger/database.c helper/ledger/database.h \
	helper/ledger/history.c helper/ledger/history.h \
	helper/ledger/history_rows.c \
	helper/ledger/ledger.h \
	helper/ledger/migrations.c \
	helper/ledger/node_history.c helper/ledger/node_history.h \
	helper/ledger/state_rows.c \
	helper/ledger/statement.c helper/ledger/statement.h

JSON_ASSERTIONS = tests/fixtures/json_assertions.c tests/fixtures/json_assertions.h

check_PROGRAMS += tests/unit/test_ledger
tests_unit_test_ledger_SOURCES = tests/unit/test_ledger.c $(RECONCILER_FIXTURE)
tests_unit_test_ledger_LDADD = $(UNIT_LIBS)

check_PROGRAMS += tests/unit/test_ledger_format
tests_unit_test_ledger_format_SOURCES = tests/unit/test_ledger_format.c \
	tests/fixtures/ledger_format_1.sql $(JSON_ASSERTIONS) $(RECONCILER_FIXTURE)
tests_unit_test_ledger_format_LDADD = $(UNIT_LIBS)
