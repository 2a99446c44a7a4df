/* Tests of cost attribution: the cost report, live spending and the final cost of jobs. */
#include "tests/fixtures/chargeback_fixture.h"

#include "helper/reconciler/job_costs.h"

/* Returns a fixture with one instance, launched for OWNER, whose node has just been admitted after
 * a boot of 100 s. */
static reconciler_fixture_t *create_fixture_with_node(const job_owner_t *owner)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(SIZE_X, DEFAULT_BUDGETS);
    fixture_launch_owned_instance(fixture, "X", owner);
    fixture_advance_time(fixture, 100);
    fixture_transition_all_instances(fixture, NM_IDLE);
    return fixture;
}

static void destroy_nodes(reconciler_fixture_t *fixture)
{
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    while (fixture_get_fleet(fixture)->instances->len)
        fixture_advance_time_and_send_report(fixture, 1);
}

/* Returns the cost item NAME from the report for QUERY, or a zeroed item if there is none. */
static nm_cost_item_t get_cost_item(reconciler_fixture_t *fixture, nm_query_t query,
                                    const char *name)
{
    g_autoptr(nm_cost_report_t) report =
        nm_reconciler_get_cost_report(fixture->reconciler, &query, NM_ALL_USERS, NULL);
    NM_EACH (const nm_cost_item_t, item, report->items)
        if (g_strcmp0(item->name, name) == 0)
            return (nm_cost_item_t){.jobs = item->jobs,
                                    .unused = item->unused,
                                    .idle = item->idle,
                                    .boot = item->boot,
                                    .total = item->total};
    return (nm_cost_item_t){};
}

/* Asserts that USER's cost item has the components JOBS, UNUSED, IDLE and BOOT, in cents. A NULL
 * USER selects the unattributed cost. */
static void assert_user_cents(reconciler_fixture_t *fixture, const char *user, int jobs, int unused,
                              int idle, int boot)
{
    nm_cost_item_t item = get_cost_item(fixture, (nm_query_t){.group_by = NM_GROUP_BY_USER}, user);
    assert_int_equal(item.jobs, CENTS(jobs));
    assert_int_equal(item.unused, CENTS(unused));
    assert_int_equal(item.idle, CENTS(idle));
    assert_int_equal(item.boot, CENTS(boot));
    if (user && item.total)
        assert_int_equal(fixture_get_balance(fixture, NM_SCOPE_USER, user).spent, item.total);
}

TEST(test_attribution_charges_boot_to_first_jobs_and_idle_time_to_last)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(&BOB);
    assert_user_cents(fixture, "bob", 0, 0, 0, 100);
    fixture_advance_time(fixture, 20);
    g_autoptr(nm_usage_t) first = fixture_start_job(fixture, 0, 1, &ADA, 0.25);
    fixture_advance_time(fixture, 400);
    g_autoptr(nm_usage_t) second = fixture_start_job(fixture, 0, 2, &BOB, 0.25);
    fixture_advance_time(fixture, 400);
    fixture_end_job(fixture, first);
    fixture_advance_time(fixture, 400);
    fixture_end_job(fixture, second);
    fixture_advance_time(fixture, 30);
    assert_user_cents(fixture, "ada", 200, 400, 20, 100);
    assert_user_cents(fixture, "bob", 200, 400, 30, 0);
    assert_user_cents(fixture, NULL, 0, 0, 0, 0);
}

TEST(test_attribution_splits_boot_among_jobs_that_start_together)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(&ADA);
    g_autoptr(nm_usage_t) first = fixture_start_job(fixture, 0, 1, &ADA, 0.25);
    fixture_advance_time(fixture, 4);
    g_autoptr(nm_usage_t) second = fixture_start_job(fixture, 0, 2, &BOB, 0.75);
    assert_user_cents(fixture, "ada", 1, 3, 0, 25);
    assert_user_cents(fixture, "bob", 0, 0, 0, 75);
}

TEST(test_attribution_charges_zero_duration_job)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(&BOB);
    g_autoptr(nm_usage_t) usage = fixture_start_job(fixture, 0, 1, &ADA, 0.1);
    fixture_end_job(fixture, usage);
    fixture_advance_time(fixture, 50);
    assert_user_cents(fixture, "ada", 0, 0, 50, 100);
}

TEST(test_attribution_limits_idle_charge_during_downtime)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(&ADA);
    g_autoptr(nm_usage_t) usage = fixture_start_job(fixture, 0, 1, &ADA, 1);
    fixture_crash_reconciler(fixture);
    fixture->now_s += 5000;
    fixture_restart_reconciler(fixture);
    usage->end_s = usage->start_s + 1000;
    nm_report_t *report = fixture_report_new(fixture);
    g_ptr_array_add(report->usage, nm_usage_copy(usage));
    fixture_send_report(fixture, report);
    assert_user_cents(fixture, "ada", 1000, 0, 180, 100);
    assert_user_cents(fixture, NULL, 0, 0, 3820, 0);
}

TEST(test_attribution_leaves_warm_capacity_unattributed)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(NULL);
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    g_strfreev(update->warm_nodes);
    update->warm_nodes = g_strsplit(fixture_get_instance(fixture, 0)->name, ",", -1);
    fixture_apply_update(fixture, update);
    g_autoptr(nm_usage_t) usage = fixture_start_job(fixture, 0, 1, &ADA, 0.5);
    fixture_advance_time(fixture, 100);
    fixture_end_job(fixture, usage);
    fixture_advance_time(fixture, 40);
    assert_user_cents(fixture, "ada", 50, 50, 0, 0);
    assert_user_cents(fixture, NULL, 0, 0, 40, 100);
    assert_int_equal(fixture_get_fleet(fixture)->idle_charges->len, 0);
}

TEST(test_attribution_leaves_failed_boot_unattributed)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_X, DEFAULT_BUDGETS);
    fixture_launch_owned_instance(fixture, "X", &ADA);
    fixture_advance_time_and_send_report(fixture, 600);
    assert_user_cents(fixture, "ada", 0, 0, 0, 600);
    fixture_apply_transition(fixture, 0,
                             (nm_state_transition_t){.to = NM_DESTROYING, .failure = true});
    assert_user_cents(fixture, NULL, 0, 0, 0, 600);
    assert_int_equal(fixture_get_fleet(fixture)->scope_balances->len, 0);
}

TEST(test_cost_report_account_filter_includes_descendants)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(NULL);
    g_autoptr(nm_usage_t) first = fixture_start_job(fixture, 0, 1, &ADA, 0.25);
    g_autoptr(nm_usage_t) second = fixture_start_job(fixture, 0, 2, &BOB, 0.75);
    fixture_advance_time(fixture, 100);
    static const struct {
        char *account;
        int64_t uid;
        int expected_cents;
    } cases[] = {
        {"optics", NM_ALL_USERS, 25}, {"physics", NM_ALL_USERS, 25},
        {"root", NM_ALL_USERS, 100},  {"phys", NM_ALL_USERS, 0},
        {"root", 1002, 75},           {"physics", 1002, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(nm_cost_report_t) report = nm_reconciler_get_cost_report(
            fixture->reconciler, &(nm_query_t){.account = cases[i].account}, cases[i].uid, NULL);
        assert_int_equal(report->total, CENTS(cases[i].expected_cents));
    }
}

TEST(test_idle_charge_lists_last_payers_until_timeout)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(&ADA);
    g_autoptr(nm_usage_t) first = fixture_start_job(fixture, 0, 1, &ADA, 0.125);
    g_autoptr(nm_usage_t) second = fixture_start_job(fixture, 0, 2, &BOB, 0.375);
    fixture_advance_time(fixture, 100);
    assert_int_equal(fixture_get_fleet(fixture)->idle_charges->len, 0);
    fixture_end_job(fixture, first);
    fixture_end_job(fixture, second);
    const GPtrArray *charges = fixture_get_fleet(fixture)->idle_charges;
    assert_int_equal(charges->len, 1);
    const nm_idle_charge_t *charge = charges->pdata[0];
    assert_int_equal(charge->until_s, fixture->now_s + 180);
    assert_int_equal(charge->shares->len, 2);
    NM_EACH (const nm_payer_share_t, share, charge->shares)
        assert_true(share->fraction == (g_str_equal(share->user, "ada") ? 0.25 : 0.75));
    fixture_advance_time(fixture, 180);
    assert_int_equal(fixture_get_fleet(fixture)->idle_charges->len, 0);
}

/* Acknowledges the fleet's job costs, and stores each in COSTS, indexed by job id. */
static void write_job_costs(reconciler_fixture_t *fixture, nm_money_t *costs)
{
    nm_report_t *report = fixture_report_new(fixture);
    const GPtrArray *queued_costs = fixture_get_fleet(fixture)->job_costs;
    NM_EACH (const nm_job_cost_t, cost, queued_costs) {
        costs[cost->job_id] = cost->cost;
        g_ptr_array_add(report->written_job_costs, nm_job_cost_copy(cost));
    }
    fixture_send_report(fixture, report);
}

TEST(test_chargeback_queues_final_job_cost_until_acknowledged)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_node(&ADA);
    g_autoptr(nm_usage_t) usage = fixture_start_job(fixture, 0, 1, &ADA, 0.5);
    for (int i = 0; i < 4; i++) {
        fixture_advance_time_and_send_report(fixture, 1000);
        fixture_restart_reconciler(fixture);
    }
    fixture_end_job(fixture, usage);
    fixture_advance_time_and_send_report(fixture, 60);
    assert_int_equal(fixture_get_fleet(fixture)->job_costs->len, 0);
    destroy_nodes(fixture);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(fixture_get_fleet(fixture)->job_costs->len, 1);
        fixture_restart_reconciler(fixture);
        fixture_advance_time_and_send_report(fixture, 1000);
    }
    nm_money_t costs[2] = {};
    write_job_costs(fixture, costs);
    assert_int_equal(costs[1], status->spent);
    fixture_advance_time_and_send_report(fixture, 1000);
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_get_fleet(fixture)->job_costs->len, 0);
}

TEST(test_job_cost_queue_drops_oldest_when_full)
{
    g_autoptr(GPtrArray) runs = g_ptr_array_new();
    g_autoptr(GPtrArray) queue = g_ptr_array_new_with_free_func(nm_job_cost_free);
    nm_job_costs_t *costs = nm_job_costs_new(runs, queue);
    for (int job_id = 1; job_id <= NM_MAX_QUEUED_JOB_COSTS + 1; job_id++)
        nm_job_costs_queue_final_cost(costs, &(nm_job_run_t){.settled = CENTS(3600)}, job_id);
    assert_in_range(queue->len, NM_MAX_QUEUED_JOB_COSTS / 2, NM_MAX_QUEUED_JOB_COSTS);
    assert_int_equal(((nm_job_cost_t *)queue->pdata[queue->len - 1])->job_id,
                     NM_MAX_QUEUED_JOB_COSTS + 1);
    nm_job_costs_free(costs);
}

constexpr int RANDOM_STEP_COUNT = 150;

typedef struct {
    reconciler_fixture_t *fixture;
    GRand *random;
    GPtrArray *running_jobs; /* the nm_usage_t of each running job */
    nm_money_t job_costs[RANDOM_STEP_COUNT + 1];
    bool may_reprice; /* enables repricing, which does not update job costs already written */
} random_run_t;

static void apply_random_action(random_run_t *run, int64_t job_id)
{
    reconciler_fixture_t *fixture = run->fixture;
    const job_owner_t *owner = g_rand_boolean(run->random) ? &ADA : &BOB;
    int action = g_rand_int_range(run->random, 0, 20);
    int instance_count = (int)fixture_get_fleet(fixture)->instances->len;
    if (action < 2 || !instance_count) {
        if (!fixture_get_fleet(fixture)->pause_reason)
            fixture_launch_owned_instance(fixture, action % 2 ? "X" : "Y",
                                          job_id % 5 ? owner : NULL);
        return;
    }
    guint index = (guint)g_rand_int_range(run->random, 0, instance_count);
    nm_state_t state = fixture_get_instance(fixture, index)->state;
    if (action < 9 && state > NM_REQUESTED && state < NM_DRAINING) {
        fixture_apply_transition(fixture, index, (nm_state_transition_t){.to = NM_BUSY});
        g_ptr_array_add(run->running_jobs,
                        fixture_start_job(fixture, index, job_id, owner,
                                          g_rand_double_range(run->random, 0.01, 1)));
    } else if (action < 15 && run->running_jobs->len) {
        fixture_end_job(fixture, run->running_jobs->pdata[0]);
        g_ptr_array_remove_index(run->running_jobs, 0);
    } else if (action < 18) {
        const char *node = fixture_get_instance(fixture, index)->name;
        NM_EACH (const nm_usage_t, usage, run->running_jobs)
            if (g_strcmp0(usage->node, node) == 0)
                return;
        fixture_apply_transition(
            fixture, index, (nm_state_transition_t){.to = action % 2 ? NM_STOPPED : NM_DESTROYING});
    } else if (action == 18) {
        fixture_crash_reconciler(fixture);
        fixture->now_s += g_rand_int_range(run->random, 0, 2000);
        fixture_restart_reconciler(fixture);
    } else if (run->may_reprice) {
        nm_query_t query = {.name = "X",
                            .amount = g_rand_int_range(run->random, 1, CENTS(5000)),
                            .from_s = fixture->now_s - g_rand_int_range(run->random, 500, 5000),
                            .to_s = fixture->now_s - g_rand_int_range(run->random, 0, 400)};
        g_free(nm_reconciler_correct_price(fixture->reconciler, &query, NULL));
    }
}

/* Asserts that ACTUAL is within 10 millionths of a currency unit of EXPECTED, to allow for
 * rounding. */
#define assert_close(actual, expected) assert_in_range((actual) - (expected) + 10, 0, 20)

static void assert_spending_matches_report(reconciler_fixture_t *fixture)
{
    /* The random run starts 45 h after FIXTURE_START_S, at 21:00 UTC on the first day of a
     * month. */
    nm_query_t today = {.group_by = NM_GROUP_BY_USER, .from_s = fixture->now_s / 86400 * 86400};
    nm_query_t month = {.group_by = NM_GROUP_BY_SIZE, .account = "physics"};
    assert_close(fixture_get_balance(fixture, NM_SCOPE_USER, "bob").spent,
                 get_cost_item(fixture, today, "bob").total);
    assert_close(fixture_get_balance(fixture, NM_SCOPE_ACCOUNT, "physics").spent,
                 get_cost_item(fixture, month, "X").total +
                     get_cost_item(fixture, month, "Y").total);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    g_autoptr(nm_cost_report_t) report =
        nm_reconciler_get_cost_report(fixture->reconciler, &today, NM_ALL_USERS, NULL);
    assert_close(report->total, status->spent_today);
}

static void run_random_workload(guint32 seed)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(
        SIZE_X "- {name: Y, cpus: 2, memory: 8GB, price: 0.173, idle: {after: 10m, down: false}}\n",
        "limits.account_budgets.physics=1/month limits.user_budgets.bob=1/day");
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GPtrArray) running_jobs = g_ptr_array_new_with_free_func(nm_usage_free);
    random_run_t run = {fixture, random, .running_jobs = running_jobs, .may_reprice = seed % 2};
    fixture->now_s += 45 * 3600;
    fixture_restart_reconciler(fixture);
    for (int job_id = 1; job_id <= RANDOM_STEP_COUNT; job_id++) {
        apply_random_action(&run, job_id);
        fixture_advance_time_and_send_report(fixture,
                                             g_rand_int_range(random, 0, job_id % 3 ? 300 : 8));
        assert_spending_matches_report(fixture);
        write_job_costs(fixture, run.job_costs);
    }
    NM_EACH (nm_usage_t, usage, running_jobs)
        fixture_end_job(fixture, usage);
    destroy_nodes(fixture);
    assert_spending_matches_report(fixture);
    write_job_costs(fixture, run.job_costs);
    for (int job_id = 1; job_id <= RANDOM_STEP_COUNT && !run.may_reprice; job_id++) {
        g_autofree char *job = g_strdup_printf("%d", job_id);
        assert_close(run.job_costs[job_id],
                     get_cost_item(fixture, (nm_query_t){.group_by = NM_GROUP_BY_JOB}, job).total);
    }
}

TEST(test_live_spending_matches_cost_report_for_random_workloads)
{
    const char *seed_count = g_getenv("NODEMGR_TEST_SEEDS") ?: "3";
    for (guint32 seed = 1; seed <= g_ascii_strtoull(seed_count, NULL, 10); seed++) {
        print_message("seed %u\n", seed);
        run_random_workload(seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_attribution_charges_boot_to_first_jobs_and_idle_time_to_last),
        cmocka_unit_test(test_attribution_splits_boot_among_jobs_that_start_together),
        cmocka_unit_test(test_attribution_charges_zero_duration_job),
        cmocka_unit_test(test_attribution_limits_idle_charge_during_downtime),
        cmocka_unit_test(test_attribution_leaves_warm_capacity_unattributed),
        cmocka_unit_test(test_attribution_leaves_failed_boot_unattributed),
        cmocka_unit_test(test_cost_report_account_filter_includes_descendants),
        cmocka_unit_test(test_idle_charge_lists_last_payers_until_timeout),
        cmocka_unit_test(test_chargeback_queues_final_job_cost_until_acknowledged),
        cmocka_unit_test(test_job_cost_queue_drops_oldest_when_full),
        cmocka_unit_test(test_live_spending_matches_cost_report_for_random_workloads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
