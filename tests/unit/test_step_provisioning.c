/* Tests which nodes nm_step launches or drains for pending jobs. */
#include "shared/policy/fleet_limits.h"
#include "tests/fixtures/step_fixture.h"

TEST(test_step_fixture_assigns_same_weight_as_launch_for_each_offer)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S SIZE_G, "");
    SUBMIT(fixture, .cpus_per_task = 2);
    SUBMIT(fixture, .cpus_per_task = 8, .gres_per_node = "gpu:1");
    assert_string_equal(step_fixture_run_step(fixture), "S G");
    NM_EACH (const nm_launch_t, launch, fixture->actions->fleet_update->launches)
        assert_int_equal(step_fixture_add_instance(fixture, launch->offer, NM_BOOTING)->weight,
                         launch->weight);
}

TEST(test_planner_launches_cheapest_feasible_size_for_single_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_L SIZE_G SIZE_S2 SIZE_M SIZE_S, "");
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = 1);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    job->request.cpus_per_task = 6;
    assert_string_equal(step_fixture_run_step(fixture), "M");
    job->request = (nm_job_request_t){.memory_per_node_mib = 8192};
    assert_string_equal(step_fixture_run_step(fixture), "M");
}

TEST(test_planner_shares_nodes_only_with_packing_enabled)
{
    g_autoptr(step_fixture_t) packed = step_fixture_new(ALL_SIZES, "");
    g_autoptr(step_fixture_t) unpacked = step_fixture_new(ALL_SIZES, "packing=off");
    for (int i = 0; i < 8; i++) {
        SUBMIT(packed, .memory_per_node_mib = 1024);
        SUBMIT(unpacked, .memory_per_node_mib = 1024);
    }
    assert_string_equal(step_fixture_run_step(packed), "M");
    assert_string_equal(step_fixture_run_step(unpacked), "S S S S S S S S");
    step_fixture_accept_launches(unpacked);
    SUBMIT(unpacked, .memory_per_node_mib = 1024);
    assert_string_equal(step_fixture_run_step(unpacked), "S");
}

TEST(test_placement_uses_existing_nodes_before_launching)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    step_fixture_add_running_job(
        fixture, step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "M", NM_BUSY)),
        6);
    step_fixture_add_instance(fixture, "S", NM_BOOTING);
    for (int i = 0; i < 3; i++)
        SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_STARTING), 1);
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_BOOTING), 2);
}

TEST(test_task_distribution_selects_cheapest_nodes_for_multi_task_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_job_t *job = SUBMIT(fixture, .tasks = 10);
    assert_string_equal(step_fixture_run_step(fixture), "M S");
    job->request.max_nodes = 1;
    assert_string_equal(step_fixture_run_step(fixture), "L");
    job->request = (nm_job_request_t){.tasks = 6, .tasks_per_node = 2};
    assert_string_equal(step_fixture_run_step(fixture), "S S S");
}

TEST(test_planner_launches_no_gpu_node_for_cpu_job)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new("- {name: S, cpus: 2, memory: 8GB, price: 2, max: 1}\n" SIZE_G, "");
    SUBMIT(fixture, .cpus_per_task = 2);
    SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_NODE_CAP), 1);
}

TEST(test_placement_skips_joining_gpu_node_for_cpu_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "G", NM_JOINING));
    SUBMIT(fixture, .cpus_per_task = 2);
    SUBMIT(fixture, .cpus_per_task = 8, .gres_per_node = "gres:gpu:1");
    assert_string_equal(step_fixture_run_step(fixture), "S");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "");
}

TEST(test_planner_counts_planned_jobs_toward_slurm_job_limit)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "");
    g_ptr_array_add(
        fixture->job_partition->limits,
        &(nm_slurm_limit_t){.name = "MaxJobs", .resource = "jobs", .max = 5, .used = 1});
    for (int i = 0; i < 1000; i++)
        SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "S S S S");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_SLURM_LIMIT), 996);
}

TEST(test_report_formats_job_array_as_ranges)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "limits.max_nodes=100");
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = 1);
    job->array_id = job->id;
    job->array_tasks = "1-2000000:2";
    step_fixture_run_step(fixture);
    const nm_report_t *report = fixture->actions->report;
    assert_int_equal(report->planned_nodes->len, 100);
    assert_string_equal(((nm_planned_node_t *)report->planned_nodes->pdata[1])->jobs[0],
                        "1_[5-7:2]");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_NODE_CAP), 1000000 - 200);
}

TEST(test_planner_continues_queue_when_job_exceeds_fleet_limit)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(ALL_SIZES, "limits.max_price_per_hour=1 limits.max_nodes=3");
    SUBMIT(fixture, .cpus_per_task = 32);
    SUBMIT(fixture, .min_nodes = 4);
    SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    assert_contains(step_fixture_get_pending_message(fixture, NM_REASON_PRICE_CAP),
                    "can ever allow");
    assert_contains(step_fixture_get_pending_message(fixture, NM_REASON_NODE_CAP),
                    "it needs 4 nodes");
}

TEST(test_priority_drain_retires_small_nodes_for_large_job)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(ALL_SIZES, "limits.max_price_per_hour=0.5");
    SUBMIT(fixture, .cpus_per_task = 8);
    for (int i = 0; i < 3; i++)
        step_fixture_add_running_job(
            fixture,
            step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_BUSY)), 2);
    SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-1 nm-2");
}

TEST(test_priority_drain_ignores_cancelled_launch)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "limits.max_nodes=3");
    nm_node_t *cordoned =
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "M", NM_BUSY));
    cordoned->drained = true;
    step_fixture_add_running_job(fixture, cordoned, 2)->time_limit_s = 60;
    step_fixture_add_running_job(
        fixture, step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_BUSY)),
        2);
    /* The first job's launch reaches limits.max_nodes, which blocks the other two jobs. The planner
     * then disables the cordon, assigns both 2-CPU jobs to the node `cordoned`, and cancels the
     * launch. */
    SUBMIT(fixture, .cpus_per_task = 2);
    SUBMIT(fixture, .cpus_per_task = 32);
    SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "nm-1");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_NODE_CAP), 1);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "");
}

TEST(test_priority_drain_starts_after_lower_priority_job_runs)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_M, "limits.max_nodes=1");
    nm_node_t *node =
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "M", NM_BUSY));
    step_fixture_add_running_job(fixture, node, 4);
    SUBMIT(fixture, .cpus_per_task = 8);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "");
    fixture->now_s += 5;
    step_fixture_add_running_job(fixture, node, 1);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-1");
}

static void submit_random_job(step_fixture_t *fixture, GRand *random, bool allow_multi_node)
{
    nm_job_request_t request = {.cpus_per_task = 1 << g_rand_int_range(random, 0, 4),
                                .memory_per_cpu_mib = 500 << g_rand_int_range(random, 0, 4)};
    int variant = g_rand_int_range(random, 0, allow_multi_node ? 12 : 10);
    if (variant == 0)
        request.gres_per_node = "gpu:1";
    else if (variant == 1)
        request = (nm_job_request_t){.flags = NM_EXCLUSIVE};
    else if (variant == 10)
        request.min_nodes = g_rand_int_range(random, 2, 5);
    else if (variant == 11)
        request.tasks = g_rand_int_range(random, 2, 20);
    nm_job_t *job = step_fixture_submit_job(fixture, request);
    if (variant == 2) {
        job->array_id = job->id;
        job->array_tasks = "1-7";
    }
}

static nm_money_t get_fleet_price(const step_fixture_t *fixture)
{
    nm_money_t price = 0;
    NM_EACH (const nm_instance_t, instance, fixture->fleet->instances)
        price += instance->price;
    return price;
}

TEST(test_predictive_launch_requires_uncommitted_budget)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new("- {name: small, cpus: 16, memory: 64GB, price: 0.8}\n"
                         "- {name: large, cpus: 48, memory: 192GB, price: 2.4}\n",
                         "limits.budget=100/day");
    for (int i = 0; i < 12; i++) {
        nm_node_t *node =
            step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "small", NM_BUSY));
        nm_job_t *running = step_fixture_add_running_job(fixture, node, 12);
        running->start_s -= 100 * i;
        running->time_limit_s = 3600;
    }
    fixture->fleet->has_budget = true;
    fixture->fleet->budget_remaining = CENTS(10000);
    step_fixture_run_step(fixture);
    nm_money_t committed = fixture->actions->report->committed_cost;

    /* To launch `large`, budget_remaining must exceed `committed` by 342 cents: the cost of one
     * `small` and one `large` node, each for 1 h plus 4 min of boot and teardown. */
    SUBMIT(fixture, .cpus_per_task = 12)->time_limit_s = 3600;
    fixture->fleet->budget_remaining = committed + CENTS(342);
    assert_string_equal(step_fixture_run_step(fixture), "large");
    fixture->fleet->budget_remaining = committed + CENTS(341);
    assert_string_equal(step_fixture_run_step(fixture), "small");

    /* The 7200 s job also fits the large node, which increases that node's committed cost. */
    SUBMIT(fixture, .cpus_per_task = 16)->time_limit_s = 7200;
    fixture->fleet->budget_remaining = committed + CENTS(746);
    assert_string_equal(step_fixture_run_step(fixture), "small small");
    fixture->fleet->budget_remaining = committed + CENTS(747);
    assert_string_equal(step_fixture_run_step(fixture), "large");
}

static nm_money_t get_max_job_price(const step_fixture_t *fixture)
{
    return nm_fleet_limits_get_max_job_price(fixture->config->settings,
                                             fixture->actions->fleet_update->launches);
}

TEST(test_planner_divides_price_among_jobs_on_shared_node)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(ALL_SIZES, "limits.max_job_price_per_hour=0.1");
    SUBMIT(fixture, .cpus_per_task = 2);
    nm_job_t *array = SUBMIT(fixture, .cpus_per_task = 2);
    array->array_id = array->id;
    array->array_tasks = "1-3";
    assert_string_equal(step_fixture_run_step(fixture), "M");
    const nm_launch_t *launch = fixture->actions->fleet_update->launches->pdata[0];
    assert_int_equal(launch->job_shares->len, 2);
    assert_int_equal(get_max_job_price(fixture), CENTS(9));
}

TEST(test_planner_sums_job_shares_over_gang_after_replan)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(ALL_SIZES, "limits.max_job_price_per_hour=0.5");
    nm_job_t *array = SUBMIT(fixture, .tasks = 10);
    array->array_id = array->id;
    array->array_tasks = "1-2";
    step_fixture_run_step(fixture);
    assert_int_equal(fixture->actions->fleet_update->launches->len, 4);
    assert_int_equal(get_max_job_price(fixture), CENTS(46));
}

TEST(test_planner_sets_job_share_to_one_slot_for_predictive_launch)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new("- {name: small, cpus: 16, memory: 64GB, price: 0.8}\n"
                         "- {name: large, cpus: 48, memory: 192GB, price: 2.4}\n",
                         "limits.max_job_price_per_hour=0.8");
    for (int i = 0; i < 12; i++) {
        nm_node_t *node =
            step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "small", NM_BUSY));
        step_fixture_add_running_job(fixture, node, 12)->start_s -= 100 * i;
    }
    SUBMIT(fixture, .cpus_per_task = 12);
    assert_string_equal(step_fixture_run_step(fixture), "large");
    assert_int_equal(get_max_job_price(fixture), CENTS(60));
}

TEST(test_planner_applies_max_job_price_to_gang_after_size_reaches_max)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new("- {name: S, cpus: 2, memory: 8GB, price: 0.10, max: 2, priority: 1}\n"
                         "- {name: T, cpus: 2, memory: 8GB, price: 0.30}\n",
                         "limits.max_job_price_per_hour=0.5");
    SUBMIT(fixture, .min_nodes = 2, .cpus_per_task = 2);
    SUBMIT(fixture, .min_nodes = 2, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "S S");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_PRICE_CAP), 1);
}

TEST(test_planner_launches_no_node_in_second_pass_over_same_queue)
{
    int unstable_count = 0;
    for (guint32 seed = 1; seed <= 300; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
        for (int jobs = g_rand_int_range(random, 1, 40); jobs > 0; jobs--)
            submit_random_job(fixture, random, seed % 2);
        const char *first_launches = step_fixture_run_step(fixture);
        step_fixture_accept_launches(fixture);
        if (*step_fixture_run_step(fixture) && ++unstable_count)
            print_message("seed %u: the first pass launched %s, and the second launched %s\n", seed,
                          first_launches, step_fixture_run_step(fixture));
    }
    assert_int_equal(unstable_count, 0);
}

TEST(test_planner_keeps_job_shares_within_max_job_price_for_random_queues)
{
    for (guint32 seed = 1; seed <= 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        int cents = g_rand_int_range(random, 10, 200);
        g_autofree char *limit =
            g_strdup_printf("limits.max_job_price_per_hour=%d.%02d", cents / 100, cents % 100);
        g_autoptr(step_fixture_t) fixture = step_fixture_new(
            "- {name: S, cpus: 2, memory: 8GB, price: 0.10, max: 6}\n" SIZE_M SIZE_L SIZE_G, limit);
        for (int pass = 0; pass < 3; pass++) {
            for (int jobs = 0; jobs < 12; jobs++)
                submit_random_job(fixture, random, true);
            step_fixture_run_step(fixture);
            if (get_max_job_price(fixture) > CENTS(cents))
                fail_msg("seed %u: a job's shares exceed %s", seed, limit);
            step_fixture_accept_launches(fixture);
        }
    }
}

TEST(test_planner_stays_within_fleet_limits_for_random_queues)
{
    for (guint32 seed = 1; seed <= 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        int nodes = g_rand_int_range(random, 1, 12), cents = g_rand_int_range(random, 10, 600);
        g_autofree char *limits =
            g_strdup_printf("limits.max_nodes=%d limits.max_price_per_hour=%d.%02d", nodes,
                            cents / 100, cents % 100);
        g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, limits);
        for (int pass = 0; pass < 4; pass++) {
            for (int jobs = 0; jobs < 8; jobs++)
                submit_random_job(fixture, random, true);
            step_fixture_run_step(fixture);
            step_fixture_accept_launches(fixture);
            if ((int)fixture->fleet->instances->len > nodes ||
                get_fleet_price(fixture) > CENTS(cents))
                fail_msg("seed %u: the fleet exceeds %s", seed, limits);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_step_fixture_assigns_same_weight_as_launch_for_each_offer),
        cmocka_unit_test(test_planner_launches_cheapest_feasible_size_for_single_job),
        cmocka_unit_test(test_planner_shares_nodes_only_with_packing_enabled),
        cmocka_unit_test(test_placement_uses_existing_nodes_before_launching),
        cmocka_unit_test(test_task_distribution_selects_cheapest_nodes_for_multi_task_job),
        cmocka_unit_test(test_planner_launches_no_gpu_node_for_cpu_job),
        cmocka_unit_test(test_placement_skips_joining_gpu_node_for_cpu_job),
        cmocka_unit_test(test_planner_counts_planned_jobs_toward_slurm_job_limit),
        cmocka_unit_test(test_report_formats_job_array_as_ranges),
        cmocka_unit_test(test_planner_continues_queue_when_job_exceeds_fleet_limit),
        cmocka_unit_test(test_priority_drain_retires_small_nodes_for_large_job),
        cmocka_unit_test(test_priority_drain_ignores_cancelled_launch),
        cmocka_unit_test(test_priority_drain_starts_after_lower_priority_job_runs),
        cmocka_unit_test(test_predictive_launch_requires_uncommitted_budget),
        cmocka_unit_test(test_planner_divides_price_among_jobs_on_shared_node),
        cmocka_unit_test(test_planner_sums_job_shares_over_gang_after_replan),
        cmocka_unit_test(test_planner_sets_job_share_to_one_slot_for_predictive_launch),
        cmocka_unit_test(test_planner_applies_max_job_price_to_gang_after_size_reaches_max),
        cmocka_unit_test(test_planner_launches_no_node_in_second_pass_over_same_queue),
        cmocka_unit_test(test_planner_keeps_job_shares_within_max_job_price_for_random_queues),
        cmocka_unit_test(test_planner_stays_within_fleet_limits_for_random_queues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
