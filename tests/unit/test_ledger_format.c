/* Compatibility with ledger format 1. A missing JSON key reads as zero, so without these tests a
 * renamed key would silently discard stored state. The tests use only public headers and SQL. */
#include "tests/fixtures/reconciler_fixture.h"

#include <glib/gstdio.h>
#include <sqlite3.h>

#include "tests/fixtures/json_assertions.h"

constexpr int64_t LAST_WRITE_S = 1'802'480'400;

static const char format_1_sql[] = {
#embed "../fixtures/ledger_format_1.sql" suffix(, 0)
};

static const char select_state_rows[] =
    "SELECT json_group_object(number, json(body))"
    " FROM (SELECT * FROM pages WHERE number >= 0 ORDER BY number)";

static int copy_first_column(void *result, [[maybe_unused]] int column_count, char **values,
                             [[maybe_unused]] char **names)
{
    g_free(*(char **)result);
    *(char **)result = g_strdup(values[0]);
    return 0;
}

/* Returns the first column of the last row that SQL selects, or NULL if it selects no row. */
static char *run_sql(const char *path, const char *sql)
{
    sqlite3 *db;
    char *result = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    if (sqlite3_exec(db, sql, copy_first_column, &result, NULL) != SQLITE_OK)
        fail_msg("%s: %s", path, sqlite3_errmsg(db));
    sqlite3_close(db);
    return result;
}

static void assert_sql_result(const reconciler_fixture_t *fixture, const char *sql,
                              const char *expected)
{
    g_autofree char *actual = run_sql(fixture->ledger_path, sql);
    assert_non_null(actual);
    assert_string_equal(actual, expected);
}

static json_object *query_json(const char *path, const char *sql)
{
    g_autofree char *json = run_sql(path, sql);
    assert_non_null(json);
    return json_tokener_parse(json);
}

/* Replaces the fixture's ledger file with the format 1 ledger, and then runs EXTRA_SQL on it. */
static void install_ledger(const reconciler_fixture_t *fixture, const char *extra_sql)
{
    g_autofree char *wal_path = g_strconcat(fixture->ledger_path, "-wal", NULL);
    g_autofree char *sql = g_strconcat(format_1_sql, extra_sql, NULL);
    g_unlink(wal_path);
    assert_int_equal(g_unlink(fixture->ledger_path), 0);
    assert_null(run_sql(fixture->ledger_path, sql));
}

/* Returns a fixture whose reconciler has loaded the format 1 ledger and has not run yet. */
static reconciler_fixture_t *load_ledger(const char *extra_sql)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(SIZE_S, "");
    fixture_crash_reconciler(fixture);
    install_ledger(fixture, extra_sql);
    fixture->now_s = LAST_WRITE_S;
    fixture_start_reconciler(fixture);
    return fixture;
}

static void assert_valid_checksum(const reconciler_fixture_t *fixture, int row_number)
{
    g_autofree char *select_input =
        g_strdup_printf("SELECT number || ' ' || body FROM pages WHERE number = %d", row_number);
    g_autofree char *select_checksum =
        g_strdup_printf("SELECT sum FROM pages WHERE number = %d", row_number);
    g_autofree char *input = run_sql(fixture->ledger_path, select_input);
    g_autofree char *checksum = g_compute_checksum_for_string(G_CHECKSUM_MD5, input, -1);
    assert_sql_result(fixture, select_checksum, checksum);
}

TEST(test_ledger_preserves_state_row_keys_and_values_after_rewrite)
{
    g_autoptr(reconciler_fixture_t) fixture = load_ledger("");
    /* When the ledger file is replaced by one without state rows, the reconciler writes every row
     * from memory. Protecting the already protected nm-i16 forces a commit and changes no state. */
    install_ledger(fixture, "DELETE FROM pages");
    g_autofree char *confirmation =
        nm_reconciler_protect_node(fixture->reconciler, &(nm_query_t){.name = "nm-i16"}, NULL);
    assert_non_null(confirmation);
    fixture_crash_reconciler(fixture);

    /* Each start increments `epoch` and chooses a random `writer`. The nm_reconciler_protect_node
     * call began a billing interval with the cause "warm", which format 1 does not record. */
    g_autofree char *select_expected =
        g_strconcat(format_1_sql,
                    "UPDATE pages SET body = json_set(json_remove(body, '$.writer'), '$.epoch',"
                    "  json_extract(body, '$.epoch') + 1) WHERE number = 0;"
                    "UPDATE pages SET body = json_set(body, '$.span_from_s', 1802480400)"
                    "  WHERE number = 16;",
                    select_state_rows, NULL);
    g_autoptr(json_object) expected = query_json(":memory:", select_expected);
    g_autoptr(json_object) actual = query_json(fixture->ledger_path, select_state_rows);
    assert_json_contains(actual, expected, "pages");
    assert_int_equal(json_object_object_length(actual), 10);
    assert_sql_result(fixture, "SELECT json_type(body, '$.writer') FROM pages WHERE number = 0",
                      "integer");
    assert_sql_result(fixture, "PRAGMA user_version", "2");
    assert_valid_checksum(fixture, 0);
    assert_valid_checksum(fixture, 10);
}

/* A load-and-store round trip would not detect two JSON keys that were swapped between fields. */
TEST(test_status_reports_values_from_format_1_ledger)
{
    g_autoptr(reconciler_fixture_t) fixture = load_ledger("");
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_contains(status->pause_reason, "audit");
    assert_int_equal(status->created_count, 14);
    assert_int_equal(status->destroyed_count, 8);
    assert_int_equal(status->boot_s, 47);
    assert_int_equal(status->spent, CENTS(900));
    assert_int_equal(status->spent_today, CENTS(30));
    assert_int_equal(status->spent_this_month, CENTS(400));
    assert_int_equal(status->instances->len, 9);
    assert_int_equal(status->offer_backoffs->len,
                     4); /* 3 stored backoffs, and 1 for the unlisted provider */
    assert_int_equal(status->job_backoffs->len, 1);
    assert_int_equal(status->holds->len, 4);
    assert_int_equal(fixture_get_fleet(fixture)->usage_through_s, 1'802'480'390);

    const nm_offer_t *offer = nm_reconciler_get_settings(fixture->reconciler)->offers->pdata[0];
    assert_int_equal(offer->usable_mib, 7000);
    assert_int_equal(offer->threads_per_core, 2);
    assert_int_equal(offer->missing_disk_mib, 512);
}

/* A row that lacks the key `drain_reason` or `pause_reason` stores only the message, from which the
 * reason must be derived. */
TEST(test_ledger_load_derives_drain_reason_from_stored_message)
{
    static const struct {
        const char *message;
        nm_drain_reason_t expected;
    } cases[] = {
        {"idle", NM_DRAIN_IDLE},
        {"making room for a job of higher priority", NM_DRAIN_PRIORITY},
        {"spot notice", NM_DRAIN_OTHER},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *sql = g_strdup_printf(
            "UPDATE pages SET body = json_set(body, '$.instance.cause', '%s') WHERE number = 10",
            cases[i].message);
        g_autoptr(reconciler_fixture_t) fixture = load_ledger(sql);
        assert_int_equal(fixture_get_instance(fixture, 0)->drain_reason, cases[i].expected);
    }
}

/* Only an NM_PAUSE_FAULT pause is listed as a problem. */
TEST(test_ledger_load_derives_pause_reason_from_stored_message)
{
    static const struct {
        const char *message;
        bool is_problem;
    } cases[] = {
        {"the ledger was lost; then run nodemgr resume", true},
        {"the fleet is winding down: audit", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *sql = g_strdup_printf(
            "UPDATE pages SET body = json_set(body, '$.paused', '%s') WHERE number = 0",
            cases[i].message);
        g_autoptr(reconciler_fixture_t) fixture = load_ledger(sql);
        g_autoptr(nm_status_t) status = fixture_get_status(fixture);
        assert_string_equal(status->pause_reason, cases[i].message);
        assert_int_equal(nm_strv_contains(status->problems, cases[i].message), cases[i].is_problem);
    }
}

static const void *get_only_row(const GPtrArray *rows)
{
    assert_non_null(rows);
    assert_int_equal(rows->len, 1);
    return rows->pdata[0];
}

static void verify_history_reads(nm_ledger_t *ledger)
{
    g_autoptr(GPtrArray) events = nm_ledger_read_events(ledger, 0, "nm-i9", 10, NULL);
    const nm_event_t *event = get_only_row(events);
    assert_int_equal(event->at_s, 1'802'470'000);
    assert_string_equal(event->type, "create");
    assert_string_equal(event->node, "nm-i9");
    assert_string_equal(event->size, "S");
    assert_string_equal(event->reason, "for job 3");

    g_autoptr(GPtrArray) intervals = nm_ledger_read_billing_intervals(ledger, "nm-i9", NULL);
    const nm_billing_interval_t *interval = get_only_row(intervals);
    assert_string_equal(interval->node, "nm-i9");
    assert_string_equal(interval->size, "S");
    assert_int_equal(interval->phase, NM_PHASE_UP);
    assert_int_equal(interval->price, CENTS(10));
    assert_int_equal(interval->from_s, 1'802'470'100);
    assert_int_equal(interval->to_s, 1'802'473'700);

    g_autoptr(GPtrArray) usages = nm_ledger_read_usage(ledger, "nm-i9", 0, LAST_WRITE_S, NULL);
    const nm_usage_t *usage = get_only_row(usages);
    assert_string_equal(usage->job, "3");
    assert_int_equal(usage->uid, 1001);
    assert_string_equal(usage->user, "ada");
    assert_string_equal(usage->account, "physics");
    assert_string_equal(usage->node, "nm-i9");
    assert_true(usage->share == 0.5);
    assert_int_equal(usage->start_s, 1'802'470'200);
    assert_int_equal(usage->end_s, 1'802'472'000);

    g_autoptr(GPtrArray) allocations = nm_ledger_read_job_allocations(ledger, "3", 1001, 10, NULL);
    const nm_job_allocation_t *allocation = get_only_row(allocations);
    assert_string_equal(allocation->job, "3");
    assert_string_equal(allocation->node, "nm-i9");
    assert_string_equal(allocation->size, "S");
    assert_int_equal(allocation->price, CENTS(10));
    assert_int_equal(allocation->start_s, 1'802'470'200);
    assert_int_equal(allocation->end_s, 1'802'472'000);
}

static void verify_history_writes(reconciler_fixture_t *fixture)
{
    nm_event_t event = {.at_s = 1, .type = "stop", .node = "nm-i8", .size = "M", .reason = "idle"};
    nm_billing_interval_t interval = {.node = "nm-i8",
                                      .size = "M",
                                      .phase = NM_PHASE_STOPPED,
                                      .price = 3,
                                      .from_s = 4,
                                      .to_s = 5};
    nm_usage_t usage = {.job = "4",
                        .uid = 6,
                        .user = "bob",
                        .account = "biology",
                        .node = "nm-i8",
                        .share = 0.25,
                        .start_s = 7};
    nm_ledger_add_event(fixture->ledger, nm_event_copy(&event));
    nm_ledger_add_billing_interval(fixture->ledger, nm_billing_interval_copy(&interval));
    nm_ledger_add_usage(fixture->ledger, nm_usage_copy(&usage));
    nm_ledger_add_usage(fixture->ledger, nm_usage_copy(&(nm_usage_t){.node = "nm-i8", .end_s = 8}));
    assert_true(nm_ledger_commit_changes(fixture->ledger, NULL));
    fixture_crash_reconciler(fixture);

    assert_sql_result(fixture,
                      "SELECT json_array(at_s, what, size, cause) FROM events WHERE node = 'nm-i8'",
                      "[1,\"stop\",\"M\",\"idle\"]");
    assert_sql_result(fixture,
                      "SELECT json_array(size, phase, price, from_s, to_s) FROM spans"
                      " WHERE node = 'nm-i8'",
                      "[\"M\",2,3,4,5]");
    assert_sql_result(fixture,
                      "SELECT json_array(job, uid, user, account, share, start_s, end_s) FROM usage"
                      " WHERE node = 'nm-i8'",
                      "[\"4\",6,\"bob\",\"biology\",0.25,7,8]");
}

TEST(test_ledger_round_trips_history_columns_of_format_1)
{
    g_autoptr(reconciler_fixture_t) fixture = load_ledger("");
    verify_history_reads(fixture->ledger);
    verify_history_writes(fixture);
}

TEST(test_ledger_reads_and_writes_history_with_reordered_columns)
{
    g_autoptr(reconciler_fixture_t) fixture = load_ledger(
        "CREATE TABLE reversed AS SELECT cause, size, node, what, at_s FROM events;"
        "DROP TABLE events; ALTER TABLE reversed RENAME TO events;"
        "CREATE TABLE reversed AS SELECT to_s, from_s, price, phase, size, node FROM spans;"
        "DROP TABLE spans; ALTER TABLE reversed RENAME TO spans;"
        "CREATE TABLE reversed AS"
        "  SELECT end_s, start_s, share, node, account, user, uid, job FROM usage;"
        "DROP TABLE usage; ALTER TABLE reversed RENAME TO usage;");
    verify_history_reads(fixture->ledger);
    verify_history_writes(fixture);
}

TEST(test_ledger_creates_format_2_tables_in_new_database)
{
    static const char select_columns[] =
        "SELECT json_group_object(t.name, json((SELECT json_group_array(name)"
        " FROM pragma_table_info(t.name)))) FROM sqlite_master AS t WHERE type = 'table'";
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture_crash_reconciler(fixture);
    g_autofree char *select_expected =
        g_strconcat(format_1_sql,
                    "ALTER TABLE spans ADD cause; ALTER TABLE spans ADD charge_limit_s;"
                    "ALTER TABLE usage ADD job_id; ALTER TABLE usage ADD parent_accounts;",
                    select_columns, NULL);
    g_autoptr(json_object) expected = query_json(":memory:", select_expected);
    g_autoptr(json_object) actual = query_json(fixture->ledger_path, select_columns);
    assert_json_contains(actual, expected, "tables");
    assert_sql_result(fixture, "PRAGMA user_version", "2");
}

/* The job in the format 1 ledger's `usage` table ran earlier in the month, alone on its node. */
TEST(test_migration_computes_spending_from_history)
{
    g_autoptr(reconciler_fixture_t) fixture = load_ledger("");
    fixture_set_config(fixture, SIZE_S, "limits.account_budgets.physics=1/month");
    for (int start_count = 0; start_count < 2; start_count++) {
        const nm_scoped_amount_t *balance = nm_scoped_amounts_find_entry(
            fixture_get_fleet(fixture)->scope_balances, NM_SCOPE_ACCOUNT, "physics");
        assert_non_null(balance);
        /* The account is charged for 1,800 s of job time and 600 s of idle time, at 0.10 per
         * hour. */
        assert_int_equal(balance->amount, CENTS(100) - 66'667);
        fixture_run_reconciler_until_idle(fixture);
        fixture_crash_reconciler(fixture);
        fixture_start_reconciler(fixture);
    }
}

TEST(test_migration_preserves_format_1_ledger_on_failure)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture_crash_reconciler(fixture);
    /* The table name spans_by_end conflicts with the migration's last statement, which then
     * fails. */
    install_ledger(fixture, "CREATE TABLE spans_by_end (unused)");
    g_autoptr(GError) error = NULL;
    assert_null(nm_ledger_open_database(fixture->ledger_path, &error));
    assert_contains(error->message, "spans_by_end");
    assert_sql_result(fixture, "PRAGMA user_version", "1");
    assert_sql_result(fixture, "SELECT count(*) FROM pragma_table_info('spans')", "6");

    assert_null(run_sql(fixture->ledger_path, "DROP TABLE spans_by_end"));
    fixture_start_reconciler(fixture);
    verify_history_reads(fixture->ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ledger_preserves_state_row_keys_and_values_after_rewrite),
        cmocka_unit_test(test_status_reports_values_from_format_1_ledger),
        cmocka_unit_test(test_ledger_load_derives_drain_reason_from_stored_message),
        cmocka_unit_test(test_ledger_load_derives_pause_reason_from_stored_message),
        cmocka_unit_test(test_ledger_round_trips_history_columns_of_format_1),
        cmocka_unit_test(test_ledger_reads_and_writes_history_with_reordered_columns),
        cmocka_unit_test(test_ledger_creates_format_2_tables_in_new_database),
        cmocka_unit_test(test_migration_computes_spending_from_history),
        cmocka_unit_test(test_migration_preserves_format_1_ledger_on_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
