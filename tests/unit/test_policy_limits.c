/* Tests of fleet limits, budgets, idle timeouts, configuration changes under load, and static
 * capacity. */
#include "tests/fixtures/simulation_fixture.h"

TEST(test_planner_launches_in_priority_order_under_max_price)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(ALL_SIZES, "limits.max_price_per_hour=1");
    fixture->cloud->destroy_s = 2 * MINUTE_S;
    for (int priority = 1; priority <= 20; priority++)
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.priority = priority});
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    assert_in_range(fixture->slurm->running->len, 10, 11);
    for (guint job = 20; job > 20 - fixture->slurm->running->len; job--)
        assert_true(simulation_fixture_is_job_running(fixture, job));
    simulation_fixture_get_pending_message(fixture, NM_REASON_PRICE_CAP);
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_in_range(fixture->peak_price, CENTS(90), CENTS(100));
}

TEST(test_planner_skips_launch_for_node_above_max_job_price)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(
        SIZE_S SIZE_L, "limits.max_job_price_per_hour=0.5 max_price_factor=100");
    nm_fake_cloud_set_capacity(fixture->cloud, "S", NULL, 0);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 1});
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 16});
    simulation_fixture_advance_time(fixture, HOUR_S + 7);
    assert_int_equal(fixture->cloud->created_vm_count, 0);
    simulation_fixture_get_pending_message(fixture, NM_REASON_CAPACITY);
    assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_PRICE_CAP),
                    "max_job_price_per_hour");
}

TEST(test_planner_applies_cost_limits_to_fallback_from_size_at_max)
{
    const struct {
        const char *limit;
        int jobs, nodes;
        const char *expected_sizes;
        nm_reason_t reason;
    } cases[] = {
        {"limits.max_job_price_per_hour=1", 1, 5, "", NM_REASON_PRICE_CAP},
        {"limits.max_job_price_per_hour=1", 2, 2, "S S", NM_REASON_PRICE_CAP},
        {"limits.max_job_price_per_hour=1", 4, 1, "S S S", NM_REASON_NODE_CAP},
        {"limits.budget=1/day", 1, 5, "", NM_REASON_BUDGET},
        {"limits.budget=1/day", 2, 2, "S S", NM_REASON_BUDGET},
        {"limits.budget=1/day", 4, 1, "S S S", NM_REASON_BUDGET},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(
            "- {name: S, cpus: 2, memory: 8GB, price: 0.10, max: 3}\n" SIZE_L, cases[i].limit);
        simulation_fixture_submit_jobs(
            fixture, cases[i].jobs,
            (nm_trace_job_t){.node_count = cases[i].nodes, .time_limit_s = HOUR_S});
        simulation_fixture_advance_time(fixture, 20);
        assert_string_equal(fixture->launched_sizes->str, cases[i].expected_sizes);
        simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
        assert_string_equal(fixture->launched_sizes->str, cases[i].expected_sizes);
        simulation_fixture_get_pending_message(fixture, cases[i].reason);
    }
}

TEST(test_planner_continues_queue_when_job_exceeds_budget)
{
    const struct {
        const char *sizes;
        int jobs, hours;
    } cases[] = {
        {SIZE_S, 1, 5},
        {"- {name: S, cpus: 2, memory: 8GB, price: 0.10, max: 3}\n" SIZE_L, 1, 1},
        {"- {name: S, cpus: 2, memory: 8GB, price: 0.10, max: 3}\n" SIZE_L, 20, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(simulation_fixture_t) fixture =
            simulation_fixture_new(cases[i].sizes, "limits.budget=1.05/day");
        simulation_fixture_submit_jobs(
            fixture, cases[i].jobs,
            (nm_trace_job_t){.node_count = 5, .time_limit_s = cases[i].hours * HOUR_S});
        int64_t small =
            simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.time_limit_s = HOUR_S});
        simulation_fixture_advance_time(fixture, 5 * MINUTE_S);
        assert_true(simulation_fixture_is_job_running(fixture, small));
        assert_string_equal(fixture->launched_sizes->str, "S");
        simulation_fixture_get_pending_message(fixture, NM_REASON_BUDGET);
    }
}

TEST(test_planner_limits_launches_when_time_limit_costs_exceed_budget)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_L, "limits.budget=5/day");
    simulation_fixture_submit_jobs(
        fixture, 9, (nm_trace_job_t){.cpus = 32, .runtime_s = HOUR_S, .time_limit_s = HOUR_S});
    simulation_fixture_advance_time(fixture, 15 * MINUTE_S);
    simulation_fixture_restart_helper(fixture);
    simulation_fixture_advance_time(fixture, 5 * MINUTE_S);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_int_equal(fixture->cloud->created_vm_count, 3);
    assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_BUDGET), "--time");
    assert_int_equal(status->worst_overrun, 0);
    assert_false(status->overrun_unbounded);

    simulation_fixture_advance_time(fixture, 20 * HOUR_S);
    g_autoptr(nm_status_t) later_status = simulation_fixture_get_status(fixture);
    assert_int_equal(fixture->cloud->vms->len, 0);
    assert_in_range(later_status->spent, CENTS(3 * 140), CENTS(500));
    simulation_fixture_assert_jobs_complete(fixture, 60 * HOUR_S);
}

TEST(test_budget_drains_fleet_without_killing_jobs_when_exhausted)
{
    /* A job without a time limit runs under a budget only if it started before the budget was set.
     */
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_L, "defaults.min=2");
    int64_t job =
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = 5 * HOUR_S});
    simulation_fixture_advance_time(fixture, 5 * MINUTE_S);
    simulation_fixture_reload_config(fixture, SIZE_L, "limits.budget=5/day defaults.min=2");
    simulation_fixture_advance_time(fixture, 55 * MINUTE_S);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_true(status->overrun_unbounded);
    assert_in_range(status->budget_exhausted_s - NM_SIMULATION_START_S, 107 * MINUTE_S,
                    108 * MINUTE_S);
    simulation_fixture_advance_time(fixture, HOUR_S);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.time_limit_s = 15 * MINUTE_S});
    simulation_fixture_advance_time(fixture, HOUR_S);
    assert_true(simulation_fixture_is_job_running(fixture, job));
    assert_int_equal(fixture->cloud->vms->len, 1);
    simulation_fixture_get_pending_message(fixture, NM_REASON_BUDGET);
    simulation_fixture_advance_time(fixture, 20 * HOUR_S);
    assert_int_equal(fixture->cloud->vms->len, 0);
    simulation_fixture_advance_time(fixture, HOUR_S + 15 * MINUTE_S);
    assert_int_equal(fixture->slurm->finished_job_count, 2);
}

TEST(test_retirement_preserves_job_submitted_at_idle_timeout)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "defaults.idle=20s");
    for (int round = 1; round <= 1000; round++) {
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = 5});
        while (fixture->slurm->finished_job_count < round &&
               fixture->simulation->now_s < NM_SIMULATION_START_S + round * 99)
            simulation_fixture_advance_time(fixture, 1);
        simulation_fixture_advance_time(fixture, 17 + round % 6);
    }
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_int_equal(fixture->slurm->finished_job_count, 1000);
    assert_int_equal(fixture->slurm->requeued_job_count, 0);
    assert_in_range(fixture->cloud->created_vm_count, 100, 900);
}

TEST(test_idle_timeout_keeps_deadline_across_helper_restart)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "defaults.idle=60s");
    simulation_fixture_submit_jobs(fixture, 8, (nm_trace_job_t){.runtime_s = HOUR_S});
    simulation_fixture_submit_jobs(fixture, 2, (nm_trace_job_t){.runtime_s = MINUTE_S});
    simulation_fixture_advance_time(fixture, BOOT_S + MINUTE_S + 50);
    assert_int_equal(fixture->cloud->vms->len, 10);
    simulation_fixture_restart_helper(fixture);
    simulation_fixture_advance_time(fixture, 30);
    assert_int_equal(fixture->cloud->vms->len, 8);
    assert_int_equal(fixture->slurm->running->len, 8);
}

TEST(test_planner_keeps_fleet_unchanged_under_steady_load)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(ALL_SIZES, "defaults.idle=60s");
    int64_t created_count = 0;
    for (int minute = 0; minute < 80; minute++) {
        created_count = minute == 20 ? fixture->cloud->created_vm_count : created_count;
        simulation_fixture_submit_jobs(
            fixture, 20 - (int)(fixture->slurm->running->len + fixture->slurm->pending->len),
            (nm_trace_job_t){.runtime_s = 5 * MINUTE_S - 5});
        simulation_fixture_advance_time(fixture, MINUTE_S);
    }
    assert_int_equal(fixture->cloud->created_vm_count, created_count);
    assert_int_equal(fixture->cloud->destroy_call_count, 0);
}

TEST(test_planner_adds_no_launch_during_slow_boot)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    fixture->cloud->boot_s = 5 * MINUTE_S;
    for (int job = 1; job <= 40; job++)
        simulation_fixture_submit_jobs(
            fixture, 1, (nm_trace_job_t){.cpus = 1 + job * 7 % 9, .memory_mib = job % 5 * 3000});
    simulation_fixture_advance_time(fixture, 2);
    int64_t created_count = fixture->cloud->created_vm_count;
    for (int pass = 0; pass < 50; pass++) {
        fixture->slurm->change_count++;
        simulation_fixture_advance_time(fixture, 5);
    }
    assert_int_equal(fixture->cloud->created_vm_count, created_count);
    assert_int_equal(fixture->cloud->destroy_call_count, 0);
}

TEST(test_idle_timeout_skips_nominated_node)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "defaults.idle=20s");
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = 10});
    simulation_fixture_advance_time(fixture, BOOT_S + 20);
    fixture->cloud->boot_s = 5 * MINUTE_S;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.node_count = 2});
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_int_equal(fixture->cloud->created_vm_count, 2);
}

TEST(test_idle_policy_keeps_node_for_never_and_stops_it_for_down_false)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(
        "- {name: S, cpus: 2, memory: 8GB, price: 0.1, idle: never}\n"
        "- {name: M, cpus: 8, memory: 32GB, price: 0.36, idle: {after: 5m, down: false}}\n",
        "");
    for (int round = 1; round <= 3; round++) {
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.feature = "S"});
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.feature = "M"});
        simulation_fixture_advance_time(fixture, HOUR_S);
        g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
        assert_int_equal(fixture->slurm->finished_job_count, 2 * round);
        assert_int_equal(status->price, CENTS(10));
        assert_int_equal(fixture->cloud->created_vm_count, 2);
        assert_int_equal(simulation_fixture_count_events(fixture, "stop", "idle"), round);
    }
}

TEST(test_priority_drain_destroys_stopped_instance_under_max_price)
{
    const char *sizes = SIZE_L "- {name: S, cpus: 2, memory: 8GB, price: 0.1, disk: 73GB,"
                               "   disk_price: 0.1, idle: {after: 1m, down: false}}\n";
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(sizes, "limits.max_price_per_hour=1.4");
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, HOUR_S);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_int_equal(status->price, CENTS(1));
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 32});
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
}

TEST(test_step_retires_nodes_of_changed_size_after_jobs_end)
{
    static const char *const changed_sizes[] = {
        "- {name: S, type: newer, cpus: 2, memory: 8GB, price: 0.10}\n",
        "- {name: S, image: newer, cpus: 2, memory: 8GB, price: 0.10}\n",
        "- {name: S, bootstrap: [newer], cpus: 2, memory: 8GB, price: 0.10}\n", SIZE_S2};
    for (size_t i = 0; i < G_N_ELEMENTS(changed_sizes); i++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
        int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 1});
        simulation_fixture_advance_time(fixture, MINUTE_S);
        simulation_fixture_reload_config(fixture, changed_sizes[i], "");
        simulation_fixture_advance_time(fixture, 2);
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 1});
        simulation_fixture_advance_time(fixture, MINUTE_S);
        g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
        assert_true(((nm_instance_t *)status->instances->pdata[0])->outdated);
        assert_true(simulation_fixture_is_job_running(fixture, job));
        assert_int_equal(simulation_fixture_get_node(fixture, 2)->job_count, 1);
        simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    }
}

TEST(test_scale_down_keeps_nodes_when_price_rises_above_max_price)
{
    const char *settings = "limits.max_price_per_hour=0.2";
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, settings);
    simulation_fixture_submit_jobs(fixture, 2, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, MINUTE_S);
    simulation_fixture_reload_config(fixture, "- {name: S, cpus: 2, memory: 8GB, price: 0.15}\n",
                                     settings);
    simulation_fixture_advance_time(fixture, 5 * MINUTE_S);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_int_equal(status->price, CENTS(30));
    assert_int_equal(simulation_fixture_count_events(fixture, "drain", ""), 0);
}

TEST(test_static_capacity_scales_up_and_down_on_size_min_change)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    simulation_fixture_reload_config(fixture, SIZE_S, "defaults.min=2");
    simulation_fixture_advance_time(fixture, HOUR_S);
    assert_int_equal(fixture->cloud->vms->len, 2);
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 1);
    assert_true(simulation_fixture_is_job_running(fixture, job));
    simulation_fixture_reload_config(fixture, SIZE_S, "");
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_int_equal(fixture->cloud->created_vm_count, 2);
}

TEST(test_scale_down_retires_booting_then_idle_then_least_used)
{
    static const char *const keys[] = {"limits.max_nodes", "defaults.max"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autoptr(simulation_fixture_t) fixture =
            simulation_fixture_new(SIZE_M, "defaults.idle=never");
        static const nm_trace_job_t jobs[] = {{.cpus = 8, .runtime_s = HOUR_S},
                                              {.cpus = 5, .runtime_s = HOUR_S},
                                              {.cpus = 8, .runtime_s = 200},
                                              {.cpus = 8, .runtime_s = 100},
                                              {.cpus = 8}};
        for (size_t job = 0; job < G_N_ELEMENTS(jobs); job++) {
            fixture->cloud->forced_faults[NM_FAULT_HUNG_BOOT] = job == 4;
            simulation_fixture_submit_jobs(fixture, 1, jobs[job]);
            simulation_fixture_advance_time(fixture, BOOT_S + 5);
        }
        nm_slurm_model_cancel_job(fixture->slurm, 5);
        simulation_fixture_advance_time(fixture, 4 * MINUTE_S);
        for (int max_nodes = 4; max_nodes > 0; max_nodes--) {
            g_autofree char *settings =
                g_strdup_printf("defaults.idle=never %s=%d", keys[i], max_nodes);
            simulation_fixture_reload_config(fixture, SIZE_M, settings);
            simulation_fixture_advance_time(fixture, 20);
            assert_false(simulation_fixture_get_node(fixture, max_nodes)->node.drained);
            assert_true(max_nodes > 1 ? !simulation_fixture_get_vm(fixture, max_nodes + 1)
                                      : simulation_fixture_get_node(fixture, 2)->node.drained);
        }
        assert_int_equal(fixture->slurm->running->len, 2);
    }
}

TEST(test_step_launches_and_admits_node_within_3_s_for_single_job)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    simulation_fixture_advance_time(fixture, MINUTE_S);
    int64_t submit_s = fixture->simulation->now_s,
            job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, MINUTE_S);
    assert_in_range(simulation_fixture_get_vm(fixture, 1)->created_s - submit_s, 0, 1);
    assert_in_range(nm_slurm_model_find_job(fixture->slurm, job)->job.start_s - submit_s, BOOT_S,
                    BOOT_S + 3);
}

static void add_hold(simulation_fixture_t *fixture, nm_hold_t hold, int64_t count, int64_t cpus)
{
    g_autoptr(GPtrArray) gres = g_ptr_array_new();
    g_autoptr(GPtrArray) bundles = g_ptr_array_new();
    g_ptr_array_add(bundles, &(nm_bundle_t){.count = count, .cpus = cpus, .gres = gres});
    char *no_features[] = {NULL};
    hold.name = hold.name ? hold.name : "class";
    hold.bundles = bundles;
    hold.with_features = hold.with_features ? hold.with_features : no_features;
    hold.without_features = hold.without_features ? hold.without_features : no_features;
    g_autofree char *message = nm_reconciler_add_hold(fixture->simulation->reconciler, &hold, NULL);
    assert_non_null(message);
}

TEST(test_capacity_hold_keeps_nodes_for_each_strategy_until_expiry)
{
    const struct {
        nm_hold_t hold;
        const char *settings;
        const char *expected_sizes;
    } cases[] = {
        {{.strategy = NM_PACK}, "", "M"},
        {{.strategy = NM_STRICT_PACK, .without_features = (char *[]){"M", NULL}}, "", "L"},
        {{.strategy = NM_SPREAD}, "", "S S S S"},
        {{.strategy = NM_SPREAD}, "limits.max_nodes=2", "M"},
        {{.strategy = NM_STRICT_SPREAD, .with_features = (char *[]){"S2", NULL}},
         "",
         "S2 S2 S2 S2"},
        {{.strategy = NM_STRICT_SPREAD}, "limits.max_nodes=3", ""},
        {{.strategy = NM_PACK}, "limits.max_price_per_hour=0.3", ""},
        {{.strategy = NM_PACK}, "limits.budget=0.001/day", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(simulation_fixture_t) fixture =
            simulation_fixture_new(ALL_SIZES, cases[i].settings);
        nm_hold_t hold = cases[i].hold;
        hold.until_s = NM_SIMULATION_START_S + HOUR_S;
        add_hold(fixture, hold, 4, 2);
        simulation_fixture_advance_time(fixture, 30 * MINUTE_S);
        simulation_fixture_restart_helper(fixture);
        simulation_fixture_advance_time(fixture, 29 * MINUTE_S);
        g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
        assert_string_equal(fixture->launched_sizes->str, cases[i].expected_sizes);
        assert_int_equal(fixture->cloud->destroy_call_count, 0);
        assert_int_equal(status->unmet_holds->len, !*cases[i].expected_sizes);
        simulation_fixture_assert_jobs_complete(fixture, 5 * MINUTE_S);
    }
}

TEST(test_capacity_hold_counts_existing_nodes_and_ends_with_job)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = HOUR_S});
    simulation_fixture_advance_time(fixture, MINUTE_S);
    add_hold(fixture, (nm_hold_t){.until_job = job}, 3, 2);
    simulation_fixture_advance_time(fixture, 50 * MINUTE_S);
    assert_int_equal(fixture->cloud->vms->len, 3);
    simulation_fixture_assert_jobs_complete(fixture, 20 * MINUTE_S);
    assert_int_equal(fixture->cloud->created_vm_count, 3);
}

TEST(test_capacity_hold_launches_no_node_with_partial_capacity)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    nm_fake_cloud_set_capacity(fixture->cloud, "S", NULL, 2);
    add_hold(fixture, (nm_hold_t){}, 3, 2);
    simulation_fixture_advance_time(fixture, HOUR_S);
    assert_int_equal(fixture->cloud->created_vm_count, 0);
    nm_fake_cloud_set_capacity(fixture->cloud, "S", NULL, 3);
    simulation_fixture_advance_time(fixture, HOUR_S);
    assert_int_equal(fixture->cloud->vms->len, 3);
}

TEST(test_wind_down_retires_all_nodes_without_killing_jobs)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(SIZE_S, "defaults.min=2 defaults.idle=never");
    add_hold(fixture, (nm_hold_t){}, 4, 2);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    g_free(nm_reconciler_protect_node(fixture->simulation->reconciler,
                                      &(nm_query_t){.name = "nm-i2"}, NULL));
    g_free(nm_reconciler_wind_down_fleet(fixture->simulation->reconciler, &(nm_query_t){}, NULL));
    simulation_fixture_assert_jobs_complete(fixture, 15 * MINUTE_S);
    assert_int_equal(fixture->slurm->finished_job_count, 1);
    assert_int_equal(simulation_fixture_count_events(fixture, "release", "winding down"), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_planner_launches_in_priority_order_under_max_price),
        cmocka_unit_test(test_planner_skips_launch_for_node_above_max_job_price),
        cmocka_unit_test(test_planner_applies_cost_limits_to_fallback_from_size_at_max),
        cmocka_unit_test(test_planner_continues_queue_when_job_exceeds_budget),
        cmocka_unit_test(test_planner_limits_launches_when_time_limit_costs_exceed_budget),
        cmocka_unit_test(test_budget_drains_fleet_without_killing_jobs_when_exhausted),
        cmocka_unit_test(test_retirement_preserves_job_submitted_at_idle_timeout),
        cmocka_unit_test(test_idle_timeout_keeps_deadline_across_helper_restart),
        cmocka_unit_test(test_planner_keeps_fleet_unchanged_under_steady_load),
        cmocka_unit_test(test_planner_adds_no_launch_during_slow_boot),
        cmocka_unit_test(test_idle_timeout_skips_nominated_node),
        cmocka_unit_test(test_idle_policy_keeps_node_for_never_and_stops_it_for_down_false),
        cmocka_unit_test(test_priority_drain_destroys_stopped_instance_under_max_price),
        cmocka_unit_test(test_step_retires_nodes_of_changed_size_after_jobs_end),
        cmocka_unit_test(test_scale_down_keeps_nodes_when_price_rises_above_max_price),
        cmocka_unit_test(test_static_capacity_scales_up_and_down_on_size_min_change),
        cmocka_unit_test(test_scale_down_retires_booting_then_idle_then_least_used),
        cmocka_unit_test(test_step_launches_and_admits_node_within_3_s_for_single_job),
        cmocka_unit_test(test_capacity_hold_keeps_nodes_for_each_strategy_until_expiry),
        cmocka_unit_test(test_capacity_hold_counts_existing_nodes_and_ends_with_job),
        cmocka_unit_test(test_capacity_hold_launches_no_node_with_partial_capacity),
        cmocka_unit_test(test_wind_down_retires_all_nodes_without_killing_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
