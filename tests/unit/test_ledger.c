/* Tests of the ledger: recovery, budget accounting, history and PrivateData filtering. */
#include "tests/fixtures/reconciler_fixture.h"

#include <glib/gstdio.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>

constexpr int HOUR_S = 3600;
constexpr int ADA = 1001;
constexpr int BOB = 1002;

static reconciler_fixture_t *create_fixture_with_large_node(const char *settings)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(ALL_SIZES, settings);
    fixture_launch_instances(fixture, "L", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    return fixture;
}

static void run_sql(const reconciler_fixture_t *fixture, const char *sql)
{
    sqlite3 *db;
    assert_int_equal(sqlite3_open(fixture->ledger_path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static nm_cost_report_t *get_cost_report(reconciler_fixture_t *fixture, nm_grouping_t group_by,
                                         int64_t uid)
{
    return nm_reconciler_get_cost_report(fixture->reconciler, &(nm_query_t){.group_by = group_by},
                                         uid, NULL);
}

static bool has_sibling_file(const reconciler_fixture_t *fixture, const char *suffix)
{
    g_autofree char *path = g_strconcat(fixture->ledger_path, suffix, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

typedef enum {
    DELETED_FILE,
    NOT_A_DATABASE,
    TRUNCATED_FILE,
    EMPTY_FILE,
    WRONG_CHECKSUM,
    INVALID_JSON,
    CORRUPTION_COUNT,
} corruption_t;

static void corrupt_ledger(const reconciler_fixture_t *fixture, corruption_t corruption)
{
    g_autofree char *contents = NULL;
    gsize length;
    assert_true(g_file_get_contents(fixture->ledger_path, &contents, &length, NULL));
    if (corruption == DELETED_FILE)
        g_unlink(fixture->ledger_path);
    else if (corruption == NOT_A_DATABASE)
        g_file_set_contents(fixture->ledger_path, "not a database at all", -1, NULL);
    else if (corruption == TRUNCATED_FILE)
        g_file_set_contents(fixture->ledger_path, contents, (gssize)length / 2, NULL);
    else if (corruption == EMPTY_FILE)
        g_file_set_contents(fixture->ledger_path, "", 0, NULL);
    else if (corruption == WRONG_CHECKSUM)
        run_sql(fixture, "UPDATE pages SET body = replace(body, '\"price\"', '\"prize\"')");
    else
        run_sql(fixture, "UPDATE pages SET body = '{\"account\": \"' WHERE number = 1");
}

TEST(test_reconciler_rebuilds_lost_or_corrupt_ledger_from_tags)
{
    for (int i = 0; i < 2 * CORRUPTION_COUNT; i++) {
        corruption_t corruption = i % CORRUPTION_COUNT;
        bool has_budget = i >= CORRUPTION_COUNT;
        g_autoptr(reconciler_fixture_t) fixture =
            create_fixture_with_large_node(has_budget ? "limits.budget=100/day" : "");
        fixture_crash_reconciler(fixture);
        corrupt_ledger(fixture, corruption);
        fixture_restart_reconciler(fixture);
        fixture_advance_time(fixture, HOUR_S);
        fixture_restart_reconciler(fixture);
        assert_string_equal(fixture_get_instance(fixture, 0)->size, "L");
        assert_false(fixture_get_instance(fixture, 0)->outdated);
        assert_int_equal(fixture->cloud->destroy_call_count, 0);
        assert_int_equal(fixture_count_events(fixture, "rebuild", "found 1"), 1);
        assert_int_equal(has_sibling_file(fixture, ".corrupt"),
                         corruption != DELETED_FILE && corruption != EMPTY_FILE);
        assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), !has_budget);
    }
}

TEST(test_reconciler_keeps_resume_issued_during_ledger_rebuild)
{
    g_autoptr(reconciler_fixture_t) fixture =
        create_fixture_with_large_node("limits.budget=100/day");
    fixture->cloud->driver.list_lag_s = 60;
    fixture_crash_reconciler(fixture);
    corrupt_ledger(fixture, DELETED_FILE);
    fixture_restart_reconciler(fixture);
    assert_contains(fixture_get_fleet(fixture)->pause_reason, "nodemgr resume");
    g_free(nm_reconciler_resume_launches(fixture->reconciler, NULL, NULL));
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);
    fixture_advance_time(fixture, 90);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
}

TEST(test_adoption_counts_instance_of_unknown_size_and_marks_it_outdated)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("");
    fixture_crash_reconciler(fixture);
    corrupt_ledger(fixture, DELETED_FILE);
    fixture_set_config(fixture, SIZE_S, "limits.max_price_per_hour=1.5");
    fixture_restart_reconciler(fixture);
    assert_true(fixture_get_instance(fixture, 0)->outdated);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, CENTS(140));
    assert_int_equal(fixture_launch_instances(fixture, "S", 15, NULL), 1);
}

TEST(test_ledger_preserves_history_during_storage_outage)
{
    for (int keeps_mount_point = 0; keeps_mount_point < 2; keeps_mount_point++) {
        g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("");
        fixture_launch_instances(fixture, "S", 1, NULL);
        fixture_advance_time(fixture, HOUR_S);
        fixture_transition_all_instances(fixture, NM_IDLE);
        g_autofree char *unmounted_path = g_strconcat(fixture->directory, ".away", NULL);
        g_autofree char *wal_path = g_strconcat(fixture->ledger_path, "-wal", NULL);
        assert_int_equal(g_rename(fixture->directory, unmounted_path), 0);
        if (keeps_mount_point)
            g_mkdir(fixture->directory, 0700);
        fixture_apply_transition(fixture, 1, (nm_state_transition_t){.to = NM_DESTROYING});
        fixture_advance_time(fixture, 60);
        g_unlink(wal_path);
        g_unlink(fixture->ledger_path);
        assert_int_equal(g_rename(unmounted_path, fixture->directory), 0);
        fixture_transition_all_instances(fixture, NM_BUSY);

        fixture_crash_reconciler(fixture);
        fixture_start_reconciler(fixture);
        assert_false(has_sibling_file(fixture, ".corrupt"));
        assert_int_equal(fixture_count_events(fixture, "launch", ""), 2);
        assert_int_equal(fixture_get_fleet(fixture)->instances->len, 1);
        g_autoptr(nm_cost_report_t) report =
            get_cost_report(fixture, NM_GROUP_BY_SIZE, NM_ALL_USERS);
        assert_true(keeps_mount_point ? report->from_s == fixture->now_s
                                      : report->total >= CENTS(150));
    }
}

TEST(test_reconciler_recreates_ledger_deleted_while_running)
{
    g_autoptr(reconciler_fixture_t) fixture =
        create_fixture_with_large_node("limits.budget=100/day");
    fixture_advance_time(fixture, HOUR_S);
    g_unlink(fixture->ledger_path);
    fixture_transition_all_instances(fixture, NM_IDLE);
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_count_instances(fixture, NM_IDLE), 1);
    assert_int_equal(fixture_get_fleet(fixture)->budget_remaining, CENTS(10000 - 140));
    assert_null(fixture_get_fleet(fixture)->pause_reason);
}

/* Never edit this test's SQL: it represents the ledgers that are already deployed. */
TEST(test_reconciler_loads_minimal_format_1_ledger)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S, "limits.budget=10/month");
    fixture_crash_reconciler(fixture);
    assert_int_equal(g_unlink(fixture->ledger_path), 0);
    run_sql(fixture,
            "PRAGMA user_version = 1;"
            "CREATE TABLE pages (number INTEGER PRIMARY KEY, body TEXT NOT NULL, sum TEXT);"
            "CREATE TABLE events (at_s, what, node, size, cause);"
            "CREATE TABLE spans (node, size, phase, price, from_s, to_s);"
            "CREATE TABLE usage (job, uid, user, account, node, share, start_s, end_s,"
            "                    UNIQUE (node, start_s, job));"
            "CREATE INDEX open_usage ON usage (node) WHERE end_s = 0;"
            "INSERT INTO events VALUES (1801350000, 'launch', NULL, 'S', 'job 3');"
            "INSERT INTO spans VALUES ('nm-i6', 'S', 1, 100000, 1801350000, 1801353600);"
            "INSERT INTO usage VALUES ('3', 1001, 'ada', 'physics', 'nm-i6', 0.5, 1801350000,"
            "                          1801353600);"
            "REPLACE INTO pages (number, body) VALUES (0, json_object("
            "  'epoch', 5, 'last_id', 7, 'last_account', 1, 'prefix', 'nm', 'whole', json('true'),"
            "  'paused', 'audit', 'created', 7, 'billed_s', 1801353600, 'day', 20849,"
            "  'spent', 9000000, 'spent_this_month', 4000000,"
            "  'accounts', json_array(json_object('id', 1, 'name', 'local', 'driver', 'local',"
            "                                     'options', '{}', 'cluster', 'nodemgr')),"
            "  'holds', json_array(json_object('name', 'class', 'strategy', 'spread'))"
            ")), (7, json_object("
            "  'account', 1, 'machine', 'i7', 'errand', 'destroy', 'span_price', 100000,"
            "  'span_from_s', 1801353600,"
            "  'instance', json_object('id', 7, 'name', 'nm-i7', 'offer', 'S', 'size', 'S',"
            "                          'price', 100000, 'state', 'destroying')))");
    fixture_start_reconciler(fixture);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_string_equal(status->pause_reason, "audit");
    assert_int_equal(status->spent, CENTS(900));
    assert_int_equal(status->budget_spent, CENTS(400));
    assert_int_equal(status->price, CENTS(10));
    assert_int_equal(status->holds->len, 1);
    assert_int_equal(fixture_count_instances(fixture, NM_DESTROYING), 1);
    assert_int_equal(fixture_count_events(fixture, "launch", "job 3"), 1);
    g_autoptr(nm_cost_report_t) report = get_cost_report(fixture, NM_GROUP_BY_USER, NM_ALL_USERS);
    assert_string_equal(((nm_cost_item_t *)report->items->pdata[0])->name, "ada");
    assert_int_equal(((nm_cost_item_t *)report->items->pdata[0])->jobs, CENTS(5));
    assert_int_equal(report->total, CENTS(10));
}

TEST(test_ledger_open_rejects_locked_file_and_newer_format)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    g_autoptr(GError) error = NULL;
    assert_false(nm_ledger_consume_handover_request(fixture->ledger));
    assert_null(nm_ledger_open_database(fixture->ledger_path, &error));
    assert_contains(error->message, "another nodemgr-helper");
    assert_true(nm_ledger_consume_handover_request(fixture->ledger));
    assert_false(nm_ledger_consume_handover_request(fixture->ledger));

    g_autofree char *lock_path = g_strconcat(fixture->ledger_path, ".lock", NULL);
    assert_int_equal(g_unlink(lock_path), 0);
    assert_null(nm_ledger_open_database(fixture->ledger_path, NULL));
    assert_true(nm_ledger_consume_handover_request(fixture->ledger));

    fixture_crash_reconciler(fixture);
    run_sql(fixture, "PRAGMA user_version = 99");
    g_clear_error(&error);
    assert_null(nm_ledger_open_database(fixture->ledger_path, &error));
    assert_contains(error->message, "has format 99");
}

TEST(test_reconciler_blocks_launches_but_not_deletions_on_full_disk)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("");
    struct rlimit original_limit;
    getrlimit(RLIMIT_FSIZE, &original_limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, original_limit.rlim_max});
    int launched = fixture_launch_instances(fixture, "S", 3, NULL);
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 60);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    setrlimit(RLIMIT_FSIZE, &original_limit);

    assert_int_equal(launched, 0);
    assert_int_equal(fixture->cloud->create_call_count, 1);
    assert_int_equal(fixture->cloud->vms->len, 0);
    assert_contains(status->pause_reason, "the ledger cannot be written");
    fixture_advance_time(fixture, 5);
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_get_fleet(fixture)->instances->len, 0);
    assert_int_equal(fixture_count_events(fixture, "gone", ""), 1);
    assert_int_equal(fixture_launch_instances(fixture, "S", 3, NULL), 3);
}

TEST(test_budget_counts_downtime_and_resets_each_period)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("limits.budget=7/day");
    g_autoptr(nm_status_t) initial_status = fixture_get_status(fixture);
    assert_in_range(initial_status->budget_exhausted_s - FIXTURE_START_S, 5 * HOUR_S,
                    5 * HOUR_S + 1);
    fixture_crash_reconciler(fixture);
    fixture_advance_time(fixture, 5 * HOUR_S);
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);

    fixture_crash_reconciler(fixture);
    fixture_advance_time(fixture, 20 * HOUR_S);
    fixture_restart_reconciler(fixture);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_int_equal(status->spent, 25 * CENTS(140));
    assert_int_equal(status->spent_today, CENTS(140));
    assert_int_equal(status->spent_this_month, CENTS(140));
    fixture_set_config(fixture, ALL_SIZES, "limits.budget=7/month");
    assert_int_equal(fixture_get_fleet(fixture)->budget_ends_s, FIXTURE_START_S + 29 * 24 * HOUR_S);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
}

TEST(test_cost_meter_keeps_spending_on_temporary_backward_clock_step)
{
    const char *budgets[] = {"limits.budget=7/day", "limits.budget=7/month"};
    for (size_t i = 0; i < G_N_ELEMENTS(budgets); i++) {
        g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node(budgets[i]);
        fixture_advance_time(fixture, 6 * HOUR_S);
        fixture->clock_offset_s = -40 * 24 * HOUR_S;
        fixture_advance_time(fixture, HOUR_S);
        fixture->clock_offset_s = 0;
        assert_int_equal(fixture_get_fleet(fixture)->budget_remaining, CENTS(700 - 7 * 140));
    }
}

TEST(test_cost_meter_keeps_budget_and_history_on_temporary_forward_clock_step)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        g_autoptr(reconciler_fixture_t) fixture =
            create_fixture_with_large_node("limits.budget=7/day");
        fixture_transition_all_instances(fixture, NM_DESTROYING);
        fixture_advance_time(fixture, 60);
        fixture->clock_offset_s = 500 * 24 * HOUR_S;
        if (restarts)
            fixture_restart_reconciler(fixture);
        fixture_advance_time(fixture, 600);
        fixture->clock_offset_s = 0;
        fixture_advance_time(fixture, 2 * HOUR_S);
        assert_int_equal(fixture_get_fleet(fixture)->budget_ends_s, FIXTURE_START_S + 24 * HOUR_S);
        assert_int_equal(fixture_count_events(fixture, "launch", ""), 1);
    }
}

TEST(test_reconciler_keeps_spending_and_timers_on_backward_clock_step)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("limits.budget=7/day");
    fixture_advance_time(fixture, HOUR_S);
    fixture->clock_offset_s = -5 * HOUR_S;
    int64_t list_call_count = fixture->cloud->list_call_count;
    fixture_advance_time(fixture, HOUR_S);
    assert_true(fixture->cloud->list_call_count > list_call_count + 100);
    assert_int_equal(fixture_get_fleet(fixture)->budget_remaining, CENTS(700 - 280));
    assert_int_equal(fixture->now_s + fixture->clock_offset_s -
                         fixture_get_instance(fixture, 0)->requested_s,
                     2 * HOUR_S);
}

static void report_job_usage(reconciler_fixture_t *fixture, const char *job, int64_t uid,
                             double share, int64_t start_s, int64_t end_s)
{
    nm_usage_t usage = {.job = (char *)job,
                        .uid = uid,
                        .user = uid == ADA ? "ada" : "bob",
                        .account = "physics",
                        .node = fixture_get_instance(fixture, 0)->name,
                        .share = share,
                        .start_s = FIXTURE_START_S + start_s,
                        .end_s = end_s ? FIXTURE_START_S + end_s : 0};
    nm_report_t *report = nm_report_new();
    report->private_jobs = true;
    g_ptr_array_add(report->usage, nm_usage_copy(&usage));
    nm_reconciler_set_report(fixture->reconciler, report);
}

static void assert_cost_item(const nm_cost_report_t *report, guint index, const char *name,
                             int jobs_cents, int unused_cents, int idle_cents, int boot_cents)
{
    const nm_cost_item_t *item = report->items->pdata[index];
    assert_int_equal(g_strcmp0(item->name, name), 0);
    assert_int_equal(item->jobs, CENTS(jobs_cents));
    assert_int_equal(item->unused, CENTS(unused_cents));
    assert_int_equal(item->idle, CENTS(idle_cents));
    assert_int_equal(item->boot, CENTS(boot_cents));
}

TEST(test_cost_report_separates_job_idle_and_boot_costs)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("");
    fixture_advance_time(fixture, HOUR_S / 2);
    fixture_transition_all_instances(fixture, NM_BUSY);
    fixture_advance_time(fixture, HOUR_S * 7 / 2);
    /* In the third hour, jobs 1, 2 and 3 each have a share of 0.5, which sums to 1.5. */
    report_job_usage(fixture, "1", ADA, 0.5, HOUR_S, 0);
    report_job_usage(fixture, "1", ADA, 0.5, HOUR_S, 3 * HOUR_S);
    report_job_usage(fixture, "2", BOB, 0.5, 2 * HOUR_S, 3 * HOUR_S);
    report_job_usage(fixture, "3", BOB, 0.5, 2 * HOUR_S, 0);

    g_autoptr(nm_cost_report_t) by_size = get_cost_report(fixture, NM_GROUP_BY_SIZE, NM_ALL_USERS);
    assert_cost_item(by_size, 0, "L", 280, 140, 70, 70);
    g_autoptr(nm_cost_report_t) by_account =
        get_cost_report(fixture, NM_GROUP_BY_ACCOUNT, NM_ALL_USERS);
    assert_cost_item(by_account, 0, "physics", 280, 140, 0, 0);
    assert_cost_item(by_account, 1, NULL, 0, 0, 70, 70);
    g_autoptr(nm_cost_report_t) second_hour =
        nm_reconciler_get_cost_report(fixture->reconciler,
                                      &(nm_query_t){.from_s = FIXTURE_START_S + HOUR_S,
                                                    .to_s = FIXTURE_START_S + 2 * HOUR_S,
                                                    .group_by = NM_GROUP_BY_USER},
                                      NM_ALL_USERS, NULL);
    assert_cost_item(second_hour, 0, "ada", 70, 70, 0, 0);
    assert_int_equal(second_hour->total, CENTS(140));

    g_autoptr(nm_cost_report_t) ada_report = get_cost_report(fixture, NM_GROUP_BY_JOB, ADA);
    assert_int_equal(ada_report->items->len, 2);
    assert_string_equal(((nm_cost_item_t *)ada_report->items->pdata[0])->name, "1");
}

TEST(test_cost_report_returns_items_that_sum_to_ledger_total)
{
    guint32 seed = g_random_int();
    print_message("seed %u\n", seed);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    for (int i = 0; i < 60; i++) {
        fixture_launch_instances(fixture, i % 2 ? "S2" : "M", g_rand_int_range(random, 1, 3), NULL);
        fixture_advance_time(fixture, g_rand_int_range(random, 1, 99));
        g_autofree char *job = g_strdup_printf("%d", i);
        int64_t start_s = fixture->now_s - FIXTURE_START_S - g_rand_int_range(random, 0, 200);
        report_job_usage(fixture, job, ADA + i % 2, g_rand_double(random), start_s,
                         i % 3 ? start_s + 77 : 0);
        fixture_apply_transition(
            fixture, 0,
            (nm_state_transition_t){.to = g_rand_int_range(random, NM_IDLE, NM_DESTROYING + 1)});
        if (i % 20 == 10)
            fixture_restart_reconciler(fixture);
    }
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    for (nm_grouping_t group_by = NM_GROUP_BY_SIZE; group_by <= NM_GROUP_BY_JOB; group_by++) {
        g_autoptr(nm_cost_report_t) report = get_cost_report(fixture, group_by, NM_ALL_USERS);
        nm_money_t sum = 0;
        NM_EACH (const nm_cost_item_t, item, report->items) {
            assert_true(MIN(MIN(item->jobs, item->idle), MIN(item->boot, item->unused)) >= 0);
            sum += item->jobs + item->unused + item->idle + item->boot + item->stopped;
        }
        assert_int_equal(sum, status->spent);
        assert_int_equal(report->total, status->spent);
    }
}

TEST(test_history_pruning_advances_cost_report_start)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("");
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 60);
    fixture_crash_reconciler(fixture);
    fixture_advance_time(fixture, 500 * 24 * HOUR_S);
    fixture_restart_reconciler(fixture);
    fixture_advance_time(fixture, HOUR_S);
    g_autoptr(nm_cost_report_t) report = get_cost_report(fixture, NM_GROUP_BY_SIZE, NM_ALL_USERS);
    assert_int_equal(fixture_count_events(fixture, "launch", ""), 0);
    assert_int_equal(report->from_s, fixture->now_s - 400 * 24 * HOUR_S);
}

TEST(test_history_pruning_deletes_events_above_max_count)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture_crash_reconciler(fixture);
    run_sql(fixture, "INSERT INTO events WITH RECURSIVE c(n) AS"
                     "  (SELECT 0 UNION ALL SELECT n + 1 FROM c LIMIT 210000)"
                     "  SELECT 1801000000 + n, 'hold', NULL, NULL, '' FROM c");
    fixture_restart_reconciler(fixture);
    fixture_advance_time(fixture, HOUR_S);
    g_autoptr(GPtrArray) events =
        nm_ledger_read_events(fixture->ledger, 0, NULL, NM_UNLIMITED, NULL);
    assert_in_range(events->len, 200000, 200010);
}

TEST(test_status_hides_other_users_jobs_and_nodes_with_private_data)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_large_node("");
    nm_query_t query = {.include_nodes = true, .include_jobs = true};
    for (int privacy = 0; privacy < 3; privacy++) {
        nm_report_t *report = nm_report_new();
        report->private_jobs = privacy == 1;
        report->private_nodes = privacy == 2;
        for (int uid = ADA; uid <= BOB; uid++) {
            nm_pending_group_t waiting = {.uid = uid, .count = 1, .jobs = (char *[]){"7", NULL}};
            g_ptr_array_add(report->pending_groups, nm_pending_group_copy(&waiting));
        }
        nm_reconciler_set_report(fixture->reconciler, report);
        g_autoptr(nm_status_t) status = nm_reconciler_get_status(fixture->reconciler, &query, ADA);
        g_autoptr(nm_history_t) history =
            nm_reconciler_get_events(fixture->reconciler, &query, ADA, NULL);
        assert_int_equal(status->pending_groups->len, privacy == 1 ? 1 : 2);
        assert_int_equal(status->instances->len + status->instance_counts->len,
                         privacy == 2 ? 0 : 2);
        assert_int_equal(history != NULL, privacy == 0);
        if (privacy == 1)
            assert_null(((nm_instance_t *)status->instances->pdata[0])->state_reason);
    }
}

TEST(test_history_query_limits_report_size_for_unprivileged_user)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    nm_reconciler_set_report(fixture->reconciler, nm_report_new());
    fixture_advance_time(fixture, HOUR_S);
    fixture_crash_reconciler(fixture);
    run_sql(fixture, "CREATE TEMP TABLE counts AS WITH RECURSIVE c(n) AS"
                     "  (SELECT 0 UNION ALL SELECT n + 1 FROM c LIMIT 110000) SELECT n FROM c;"
                     "INSERT INTO spans (node, size, phase, price, from_s, to_s)"
                     "  SELECT 'nm-' || n, 'S', 1, 100000, 1801353600 + n,"
                     "  1801353601 + n FROM counts WHERE n < 1100;"
                     "INSERT INTO usage (job, uid, user, account, node, share, start_s, end_s)"
                     "  SELECT n, 1001, 'ada', 'physics', 'nm-' || (n / 100), 0.01,"
                     "  1801353600 + n / 100, 1801353601 + n / 100 FROM counts;"
                     "INSERT INTO events SELECT 1801353600, 'hold', NULL, NULL, '' FROM counts"
                     "  WHERE n < 11000");
    fixture_start_reconciler(fixture);
    const struct {
        nm_query_t query;
        int64_t uid;
        bool expects_success;
    } cases[] = {
        {{.group_by = NM_GROUP_BY_JOB}, NM_ALL_USERS, true},
        {{.group_by = NM_GROUP_BY_USER}, BOB, false},
        {{.group_by = NM_GROUP_BY_USER, .to_s = FIXTURE_START_S + 900}, BOB, true},
        {{.group_by = NM_GROUP_BY_JOB, .to_s = FIXTURE_START_S + 900}, BOB, false},
        {{.group_by = NM_GROUP_BY_JOB, .to_s = FIXTURE_START_S + 90}, BOB, true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(nm_cost_report_t) report = nm_reconciler_get_cost_report(
            fixture->reconciler, &cases[i].query, cases[i].uid, &error);
        assert_int_equal(report != NULL, cases[i].expects_success);
        if (!report)
            assert_contains(error->message, "shorter period");
    }
    g_autoptr(nm_history_t) history =
        nm_reconciler_get_events(fixture->reconciler, &(nm_query_t){.limit = 11000}, BOB, NULL);
    assert_int_equal(history->events->len, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reconciler_rebuilds_lost_or_corrupt_ledger_from_tags),
        cmocka_unit_test(test_reconciler_keeps_resume_issued_during_ledger_rebuild),
        cmocka_unit_test(test_adoption_counts_instance_of_unknown_size_and_marks_it_outdated),
        cmocka_unit_test(test_ledger_preserves_history_during_storage_outage),
        cmocka_unit_test(test_reconciler_recreates_ledger_deleted_while_running),
        cmocka_unit_test(test_reconciler_loads_minimal_format_1_ledger),
        cmocka_unit_test(test_ledger_open_rejects_locked_file_and_newer_format),
        cmocka_unit_test(test_reconciler_blocks_launches_but_not_deletions_on_full_disk),
        cmocka_unit_test(test_budget_counts_downtime_and_resets_each_period),
        cmocka_unit_test(test_cost_meter_keeps_spending_on_temporary_backward_clock_step),
        cmocka_unit_test(test_cost_meter_keeps_budget_and_history_on_temporary_forward_clock_step),
        cmocka_unit_test(test_reconciler_keeps_spending_and_timers_on_backward_clock_step),
        cmocka_unit_test(test_cost_report_separates_job_idle_and_boot_costs),
        cmocka_unit_test(test_cost_report_returns_items_that_sum_to_ledger_total),
        cmocka_unit_test(test_history_pruning_advances_cost_report_start),
        cmocka_unit_test(test_history_pruning_deletes_events_above_max_count),
        cmocka_unit_test(test_status_hides_other_users_jobs_and_nodes_with_private_data),
        cmocka_unit_test(test_history_query_limits_report_size_for_unprivileged_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
