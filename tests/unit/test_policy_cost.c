/* Tests of the policies that reduce cost over time: cordons, predictive launch and the idle
 * timeout. */
#include "tests/fixtures/simulation_fixture.h"

constexpr int DAY_S = 24 * HOUR_S;
#define AUTO_IDLE "defaults.idle=auto"

static const nm_trace_job_t large_job = {
    .cpus = 24, .runtime_s = 10 * MINUTE_S, .time_limit_s = 15 * MINUTE_S};
static const nm_trace_job_t small_long_job = {.cpus = 1, .runtime_s = DAY_S, .time_limit_s = DAY_S};

static void test_cordon_excludes_small_long_job_from_large_node(void **)
{
    /* The small job is submitted at the same time as large_job, or while the large node boots, is
     * busy or is idle. */
    const int64_t delays_s[] = {0, BOOT_S / 2, 5 * MINUTE_S, 11 * MINUTE_S};
    for (size_t i = 0; i < G_N_ELEMENTS(delays_s); i++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, AUTO_IDLE);
        fixture->cloud->boot_jitter_s = 10;
        simulation_fixture_submit_jobs(fixture, 1, large_job);
        simulation_fixture_advance_time(fixture, delays_s[i]);
        int64_t job = simulation_fixture_submit_jobs(fixture, 1, small_long_job);
        simulation_fixture_advance_time(fixture, 13 * MINUTE_S - delays_s[i]);
        assert_true(simulation_fixture_is_job_running(fixture, job));
        assert_int_equal(fixture->cloud->created_vm_count, 2);
        assert_int_equal(fixture->cloud->vms->len, 1);
        assert_string_equal(((nm_vm_t *)fixture->cloud->vms->pdata[0])->offer->size, "S");
    }
}

static void test_cordon_allows_short_job_immediately(void **)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    simulation_fixture_submit_jobs(fixture, 1, large_job);
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    assert_true(simulation_fixture_get_node(fixture, 1)->node.drained);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_int_equal(((nm_instance_count_t *)status->instance_counts->pdata[0])->state, NM_BUSY);

    int64_t job = simulation_fixture_submit_jobs(
        fixture, 1, (nm_trace_job_t){.runtime_s = 30, .time_limit_s = MINUTE_S});
    simulation_fixture_advance_time(fixture, 5);
    assert_true(simulation_fixture_is_job_running(fixture, job));
    assert_true(simulation_fixture_get_node(fixture, 1)->node.drained);
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_string_equal(fixture->launched_sizes->str, "L");
}

static void test_step_retires_idle_node_when_pending_job_exceeds_fleet_limit(void **)
{
    const char *settings[] = {"limits.max_nodes=1", "limits.max_price_per_hour=1.45"};
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, settings[i]);
        simulation_fixture_submit_jobs(fixture, 1, large_job);
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.node_count = 20, .cpus = 1});
        simulation_fixture_advance_time(fixture, 20 * MINUTE_S);
        assert_string_equal(fixture->launched_sizes->str, "L");
        assert_int_equal(fixture->cloud->vms->len, 0);
        assert_in_range(fixture->simulation->pass_count, 1, 100);
    }
}

static void test_cordon_allows_job_that_cannot_launch_node(void **)
{
    const char *settings[] = {"limits.max_nodes=1", "limits.max_price_per_hour=1.45",
                              "partitions.cloud.burst_after=2min"};
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, settings[i]);
        simulation_fixture_submit_jobs(fixture, 1, large_job);
        simulation_fixture_advance_time(fixture, 4 * MINUTE_S);
        int64_t job = simulation_fixture_submit_jobs(fixture, 1, small_long_job);
        simulation_fixture_advance_time(fixture, 5);
        assert_true(simulation_fixture_is_job_running(fixture, job));
        assert_string_equal(fixture->launched_sizes->str, "L");
    }
}

static void test_cordon_skips_static_node(void **)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(
        SIZE_S "- {name: L, cpus: 32, memory: 128GB, price: 1.4, min: 1}\n", "");
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, small_long_job);
    simulation_fixture_advance_time(fixture, 1);
    assert_true(simulation_fixture_is_job_running(fixture, job));
}

static void test_cordon_allows_small_jobs_that_fill_idle_node(void **)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(ALL_SIZES, "defaults.idle=5min");
    simulation_fixture_submit_jobs(fixture, 1, large_job);
    simulation_fixture_advance_time(fixture, 12 * MINUTE_S);
    simulation_fixture_submit_jobs(fixture, 16, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 5);
    assert_int_equal(fixture->slurm->running->len, 16);
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_string_equal(fixture->launched_sizes->str, "L");
}

static void test_step_retires_cordoned_node_after_configured_idle_timeout(void **)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(ALL_SIZES, "defaults.idle=5min");
    simulation_fixture_submit_jobs(fixture, 1, large_job);
    simulation_fixture_advance_time(fixture, BOOT_S + 15 * MINUTE_S - 5);
    assert_non_null(simulation_fixture_get_vm(fixture, 1));
    simulation_fixture_assert_jobs_complete(fixture, 30);
}

static void test_placement_prefers_partly_used_node_to_idle_node(void **)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = MINUTE_S});
    simulation_fixture_submit_jobs(fixture, 1, small_long_job);
    simulation_fixture_advance_time(fixture, BOOT_S + MINUTE_S + 15);
    assert_int_equal(fixture->cloud->vms->len, 2);
    simulation_fixture_submit_jobs(fixture, 1, small_long_job);
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    assert_int_equal(fixture->cloud->vms->len, 1);
}

static void test_planner_keeps_plan_unchanged_while_nodes_boot(void **)
{
    const char *seed_text = g_getenv("NODEMGR_SEED");
    guint32 seed = seed_text ? (guint32)g_ascii_strtoull(seed_text, NULL, 10) : 1;
    print_message("NODEMGR_SEED=%u\n", seed);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int round = 0; round < 10; round++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
        fixture->cloud->boot_s = 5 * MINUTE_S;
        for (int wave = 0; wave < 6; wave++) {
            for (int job = g_rand_int_range(random, 1, 12); job > 0; job--)
                simulation_fixture_submit_jobs(
                    fixture, 1,
                    (nm_trace_job_t){.cpus = g_rand_int_range(random, 1, job % 4 ? 5 : 9),
                                     .memory_mib = g_rand_int_range(random, 1, 20000),
                                     .gpus = job % 7 == 0,
                                     .priority = g_rand_int_range(random, 1, 4),
                                     .time_limit_s =
                                         600 * (g_rand_int_range(random, 0, 3) << job)});
            simulation_fixture_advance_time(fixture, 5);
            int64_t created_count = fixture->cloud->created_vm_count;
            simulation_fixture_advance_time(fixture, 25);
            assert_int_equal(fixture->cloud->created_vm_count, created_count);
        }
        simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    }
}

/* Submits a 30-minute job every INTERVAL_S. Returns the cost divided by the cost of running each
 * job on its own small node with no boot or idle time. */
static double measure_relative_cost(int64_t interval_s, const char *settings)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new("- {name: small, cpus: 16, memory: 64GB, price: 0.8}\n"
                               "- {name: large, cpus: 48, memory: 192GB, price: 2.4}\n",
                               settings);
    for (int64_t elapsed_s = 0; elapsed_s < 6 * HOUR_S; elapsed_s += interval_s) {
        simulation_fixture_submit_jobs(
            fixture, 1,
            (nm_trace_job_t){.cpus = 12, .runtime_s = HOUR_S / 2, .time_limit_s = DAY_S});
        simulation_fixture_advance_time(fixture, interval_s);
    }
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    return nm_fake_cloud_get_cost(fixture->cloud) /
           ((double)fixture->slurm->finished_job_count * 0.8 / 2);
}

static void test_predictive_launch_requires_steady_arrivals(void **)
{
    assert_true(measure_relative_cost(70, AUTO_IDLE) < 0.96);
    assert_true(measure_relative_cost(70, AUTO_IDLE " packing=off") > 1);
    assert_true(measure_relative_cost(10 * MINUTE_S, AUTO_IDLE) < 1.06);
}

static int64_t count_launches_for_gap(int64_t gap_s, double *cost)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, AUTO_IDLE);
    for (int i = 0; i < 40; i++) {
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = 20});
        while (fixture->slurm->finished_job_count <= i)
            simulation_fixture_advance_time(fixture, 1);
        simulation_fixture_advance_time(fixture, gap_s);
    }
    *cost = nm_fake_cloud_get_cost(fixture->cloud);
    return fixture->cloud->created_vm_count;
}

static void test_auto_idle_timeout_adapts_to_job_gaps(void **)
{
    double cost;
    assert_int_equal(count_launches_for_gap(40, &cost), 1);
    assert_int_equal(count_launches_for_gap(HOUR_S, &cost), 40);
    double idle_s = cost / 0.10 * HOUR_S / 40 - BOOT_S - 20;
    assert_true(idle_s < 30);
}

static void test_step_updates_slurm_drain_reason_after_config_change(void **)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    simulation_fixture_submit_jobs(fixture, 1, large_job);
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    assert_contains(simulation_fixture_get_node(fixture, 1)->node.reason, "suit its price");
    simulation_fixture_reload_config(fixture, SIZE_S, "");
    simulation_fixture_advance_time(fixture, 5);
    assert_contains(simulation_fixture_get_node(fixture, 1)->node.reason, "size was changed");
    simulation_fixture_reload_config(fixture, ALL_SIZES, "");
    simulation_fixture_advance_time(fixture, 5);
    assert_contains(simulation_fixture_get_node(fixture, 1)->node.reason, "suit its price");
}

static void test_cordon_allows_jobs_while_launches_are_paused(void **)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    simulation_fixture_submit_jobs(fixture, 1, large_job);
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    g_free(nm_reconciler_pause_launches(fixture->simulation->reconciler, &(nm_query_t){}, NULL));
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, small_long_job);
    simulation_fixture_advance_time(fixture, 5);
    assert_true(simulation_fixture_is_job_running(fixture, job));
}

static void test_status_reports_cordon_for_job_pending_on_cordoned_node(void **)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    simulation_fixture_submit_jobs(fixture, 1, large_job);
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    simulation_fixture_submit_jobs(fixture, 1, small_long_job);
    int64_t job = simulation_fixture_submit_jobs(
        fixture, 1, (nm_trace_job_t){.cpus = 4, .time_limit_s = 10 * MINUTE_S});
    simulation_fixture_advance_time(fixture, 5);
    assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_STARTING),
                    "cordoned");
    simulation_fixture_advance_time(fixture, 3 * BOOT_S);
    assert_true(simulation_fixture_is_job_running(fixture, job));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cordon_excludes_small_long_job_from_large_node),
        cmocka_unit_test(test_cordon_allows_short_job_immediately),
        cmocka_unit_test(test_step_retires_idle_node_when_pending_job_exceeds_fleet_limit),
        cmocka_unit_test(test_cordon_allows_job_that_cannot_launch_node),
        cmocka_unit_test(test_cordon_skips_static_node),
        cmocka_unit_test(test_cordon_allows_small_jobs_that_fill_idle_node),
        cmocka_unit_test(test_step_retires_cordoned_node_after_configured_idle_timeout),
        cmocka_unit_test(test_placement_prefers_partly_used_node_to_idle_node),
        cmocka_unit_test(test_planner_keeps_plan_unchanged_while_nodes_boot),
        cmocka_unit_test(test_predictive_launch_requires_steady_arrivals),
        cmocka_unit_test(test_auto_idle_timeout_adapts_to_job_gaps),
        cmocka_unit_test(test_step_updates_slurm_drain_reason_after_config_change),
        cmocka_unit_test(test_cordon_allows_jobs_while_launches_are_paused),
        cmocka_unit_test(test_status_reports_cordon_for_job_pending_on_cordoned_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
