/* Tests how nm_step derives a job's demand from its request, partition, Slurm limits and job
 * backoffs. */
#include "tests/fixtures/step_fixture.h"

#define SIZE_A "- {name: A, cpus: 16, memory: 64GB, gpus: 'a100:4', price: 3.00}\n"
#define SIZE_H "- {name: H, cpus: 4, threads_per_core: 2, memory: 8GB, price: 0.15}\n"

static nm_partition_t *get_partition(const step_fixture_t *fixture)
{
    return fixture->snapshot->partitions->pdata[0];
}

static char *get_rejection_reason(const step_fixture_t *fixture, nm_job_request_t request)
{
    g_autoptr(nm_submit_filter_t) filter = step_fixture_build_submit_filter(fixture);
    return nm_submit_filter_get_rejection_reason(filter, &request, NULL);
}

TEST(test_planner_applies_partition_defaults_only_to_unset_fields)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    get_partition(fixture)->memory_per_cpu_mib = 5000;
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = 2);
    assert_string_equal(step_fixture_run_step(fixture), "M");
    job->request.memory_per_node_mib = 5000;
    assert_string_equal(step_fixture_run_step(fixture), "S");
    get_partition(fixture)->max_memory_per_cpu_mib = 1000;
    assert_string_equal(step_fixture_run_step(fixture), "M");
}

TEST(test_planner_requires_cpus_for_all_gpus_of_exclusive_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_A, "");
    nm_job_t *job = SUBMIT(fixture, .gres_per_node = "gpu:1", .cpus_per_gpu = 6);
    assert_string_equal(step_fixture_run_step(fixture), "A");
    job->request.flags = NM_EXCLUSIVE;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_NO_SIZE), 1);
}

static nm_job_t *submit_user_job(step_fixture_t *fixture, int64_t uid, int64_t cpus, int64_t flags)
{
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = cpus, .flags = flags);
    job->uid = uid;
    return job;
}

TEST(test_planner_skips_busy_node_of_other_user_with_exclusive_user)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_node_t *node =
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_BUSY));
    nm_job_t *running = step_fixture_add_running_job(fixture, node, 1);
    nm_job_t *job = submit_user_job(fixture, 2, 1, 0);
    running->uid = node->owner = 1;
    assert_string_equal(step_fixture_run_step(fixture), "");
    job->request.flags = NM_EXCLUSIVE_USER;
    assert_string_equal(step_fixture_run_step(fixture), "S");
    job->request.flags = 0;
    node->owned = true;
    assert_string_equal(step_fixture_run_step(fixture), "S");
    job->uid = 1;
    assert_string_equal(step_fixture_run_step(fixture), "");
}

TEST(test_planner_packs_jobs_per_user_with_exclusive_user)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    for (int i = 0; i < 8; i++)
        submit_user_job(fixture, 1, 1, 0);
    for (int i = 0; i < 8; i++)
        submit_user_job(fixture, 2 + i % 4, 1, 0);
    assert_string_equal(step_fixture_run_step(fixture), "M M");
    get_partition(fixture)->exclusive_user = true;
    assert_string_equal(step_fixture_run_step(fixture), "M S S S S");
    step_fixture_accept_launches(fixture);
    assert_string_equal(step_fixture_run_step(fixture), "");
}

TEST(test_planner_keeps_queue_order_for_exclusive_user_under_max_nodes)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "limits.max_nodes=2");
    submit_user_job(fixture, 1, 2, NM_EXCLUSIVE_USER);
    const nm_job_t *second = submit_user_job(fixture, 2, 1, 0);
    submit_user_job(fixture, 1, 1, NM_EXCLUSIVE_USER);
    assert_string_equal(step_fixture_run_step(fixture), "S S");
    assert_int_equal(((nm_launch_t *)fixture->actions->fleet_update->launches->pdata[1])->job,
                     second->id);
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_NODE_CAP), 1);
}

TEST(test_planner_applies_one_budget_to_all_exclusive_user_jobs)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "limits.budget=0.25/day");
    for (int64_t uid = 1; uid <= 3; uid++)
        submit_user_job(fixture, uid, 1, NM_EXCLUSIVE_USER)->time_limit_s = 3600;
    assert_string_equal(step_fixture_run_step(fixture), "S S");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_BUDGET), 1);
}

TEST(test_planner_skips_predictive_launch_for_exclusive_user_job)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new("- {name: small, cpus: 16, memory: 64GB, price: 0.8}\n"
                         "- {name: large, cpus: 48, memory: 192GB, price: 2.4}\n",
                         "");
    for (int i = 0; i < 12; i++)
        step_fixture_add_running_job(
            fixture,
            step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "small", NM_BUSY)),
            12)
            ->start_s -= 100 * i;
    nm_job_t *job = submit_user_job(fixture, 1, 12, 0);
    assert_string_equal(step_fixture_run_step(fixture), "large");
    job->request.flags = NM_EXCLUSIVE_USER;
    assert_string_equal(step_fixture_run_step(fixture), "small");
}

TEST(test_planner_counts_allocated_cores_toward_slurm_cpu_limit)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_H, "");
    nm_slurm_limit_t cpus = {.name = "GrpTRES", .resource = "cpu", .max = 4};
    g_ptr_array_add(fixture->job_partition->limits, &cpus);
    for (int i = 0; i < 4; i++)
        SUBMIT(fixture, .cpus_per_task = 1);
    assert_string_equal(step_fixture_run_step(fixture), "H");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_SLURM_LIMIT), 2);
}

TEST(test_planner_blocks_only_jobs_using_tres_of_exhausted_slurm_limit)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_slurm_limit_t minutes = {.name = "GrpTRESMins", .resource = "gres/gpu", .exhausted = true};
    g_ptr_array_add(fixture->job_partition->limits, &minutes);
    SUBMIT(fixture, .gres_per_node = "gpu:1");
    SUBMIT(fixture, .cpus_per_task = 1);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    minutes.resource = "billing";
    assert_string_equal(step_fixture_run_step(fixture), "");
}

TEST(test_planner_skips_launch_for_node_range_above_partition_max_nodes)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    get_partition(fixture)->max_nodes = 2;
    nm_job_t *job = SUBMIT(fixture, .min_nodes = 2, .max_nodes = 4);
    assert_string_equal(step_fixture_run_step(fixture), "");
    job->request.max_nodes = 2;
    assert_string_equal(step_fixture_run_step(fixture), "S S");
}

TEST(test_submit_filter_accepts_job_if_partition_has_hidden_nodes)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    g_autofree char *rejection_reason =
        get_rejection_reason(fixture, (nm_job_request_t){.cpus_per_task = 99});
    assert_non_null(rejection_reason);
    get_partition(fixture)->has_hidden_nodes = true;
    assert_null(get_rejection_reason(fixture, (nm_job_request_t){.cpus_per_task = 99}));
}

TEST(test_submit_filter_ignores_cpu_in_gres_per_task)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    assert_null(
        get_rejection_reason(fixture, (nm_job_request_t){.gres_per_task = "cpu=2,gres/gpu=1"}));
}

/* Adds a pending job and a draining node that was launched for the job but never used. */
static nm_job_t *add_job_with_unused_node(step_fixture_t *fixture)
{
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = 2);
    job->eligible_s += 600;
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_DRAINING);
    instance->job = job->id;
    step_fixture_add_node(fixture, instance);
    return job;
}

static guint count_new_job_backoffs(step_fixture_t *fixture)
{
    step_fixture_run_step(fixture);
    return fixture->actions->fleet_update->job_backoffs->len;
}

/* Calls nm_step, asserts that it creates exactly one job backoff, and adds that backoff to the
 * fleet, as the helper does, with the expiry time UNTIL_S. */
static nm_job_backoff_t *store_job_backoff(step_fixture_t *fixture, int64_t until_s)
{
    assert_int_equal(count_new_job_backoffs(fixture), 1);
    nm_job_backoff_t *backoff =
        nm_job_backoff_copy(fixture->actions->fleet_update->job_backoffs->pdata[0]);
    backoff->until_s = until_s;
    g_ptr_array_add(fixture->fleet->job_backoffs, backoff);
    return backoff;
}

TEST(test_job_backoff_starts_on_unused_node_unless_job_was_held_or_ran)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_job_t *job = add_job_with_unused_node(fixture);
    assert_int_equal(count_new_job_backoffs(fixture), 1);
    job->ineligible_reason = "it is held";
    assert_int_equal(count_new_job_backoffs(fixture), 0);
    job->ineligible_reason = NULL;
    job->submit_s++;
    assert_int_equal(count_new_job_backoffs(fixture), 0);
    job->submit_s--;
    job->array_id = job->id;
    assert_int_equal(count_new_job_backoffs(fixture), 1);
    nm_job_t *task = SUBMIT(fixture, .cpus_per_task = 2);
    *task = (nm_job_t){.array_id = job->id, .state = NM_JOB_ENDED, .start_s = fixture->now_s};
    assert_int_equal(count_new_job_backoffs(fixture), 0);
}

static guint count_undeferred_launches(step_fixture_t *fixture)
{
    assert_string_equal(step_fixture_run_step(fixture), "M");
    nm_actions_defer_launches(fixture->actions);
    return fixture->actions->fleet_update->launches->len;
}

TEST(test_step_skips_launch_deferral_with_new_job_backoff)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_job_t *job = add_job_with_unused_node(fixture);
    job->eligible_s = fixture->now_s;
    job->request.cpus_per_task = 8;
    assert_int_equal(count_undeferred_launches(fixture), 1);
    assert_int_equal(fixture->actions->fleet_update->job_backoffs->len, 1);
}

TEST(test_step_defers_launch_unless_many_slurm_updates_are_pending)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    SUBMIT(fixture, .cpus_per_task = 8);
    assert_int_equal(count_undeferred_launches(fixture), 0);
    for (int i = 0; i < 50; i++) {
        nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_BUSY);
        instance->lost = true;
        step_fixture_add_running_job(fixture, step_fixture_add_node(fixture, instance), 2);
    }
    assert_int_equal(count_undeferred_launches(fixture), 1);
}

TEST(test_job_backoff_blocks_launches_only_for_its_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_job_t *job = add_job_with_unused_node(fixture);
    store_job_backoff(fixture, fixture->now_s + 100);
    job->eligible_s = fixture->now_s;
    job->request.cpus_per_task = 8;
    SUBMIT(fixture, .cpus_per_task = 8);
    assert_string_equal(step_fixture_run_step(fixture), "M");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_REFUSED_BY_SLURM), 1);
    step_fixture_accept_launches(fixture);
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_REFUSED_BY_SLURM), 0);
}

TEST(test_step_releases_bad_constraints_het_component_after_backoff)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_job_t *first = add_job_with_unused_node(fixture),
             *second = SUBMIT(fixture, .cpus_per_task = 2);
    first->het_id = second->het_id = first->id;
    second->het_offset = 1;
    store_job_backoff(fixture, first->eligible_s + 1);
    g_ptr_array_set_size(fixture->fleet->instances, 0);
    g_ptr_array_set_size(fixture->snapshot->nodes, 0);

    second->bad_constraints = true;
    fixture->now_s = first->eligible_s;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_REFUSED_BY_SLURM), 2);
    fixture->now_s++;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_non_null(strstr(step_fixture_get_pending_message(fixture, NM_REASON_NOT_ELIGIBLE),
                           "being released"));
}

TEST(test_planner_launches_no_node_when_nodelist_meets_counted_constraint)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_IDLE));
    step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "M", NM_IDLE));
    SUBMIT(fixture, .min_nodes = 2, .constraint = "M*1", .required_nodes = "nm-1,nm-2");
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_STARTING), 1);
}

TEST(test_planner_launches_missing_het_job_nodes_only_in_first_backoff)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_job_t *first = add_job_with_unused_node(fixture),
             *second = SUBMIT(fixture, .cpus_per_task = 8);
    first->het_id = second->het_id = first->id;
    second->het_offset = 1;
    nm_job_backoff_t *backoff = store_job_backoff(fixture, fixture->now_s + 100);
    backoff->failure_count = 1;
    first->eligible_s = fixture->now_s;
    assert_string_equal(step_fixture_run_step(fixture), "");
    step_fixture_add_instance(fixture, "S", NM_BOOTING)->job = first->id;
    assert_string_equal(step_fixture_run_step(fixture), "M");
    backoff->failure_count = 2;
    assert_string_equal(step_fixture_run_step(fixture), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_planner_applies_partition_defaults_only_to_unset_fields),
        cmocka_unit_test(test_planner_requires_cpus_for_all_gpus_of_exclusive_job),
        cmocka_unit_test(test_planner_skips_busy_node_of_other_user_with_exclusive_user),
        cmocka_unit_test(test_planner_packs_jobs_per_user_with_exclusive_user),
        cmocka_unit_test(test_planner_keeps_queue_order_for_exclusive_user_under_max_nodes),
        cmocka_unit_test(test_planner_applies_one_budget_to_all_exclusive_user_jobs),
        cmocka_unit_test(test_planner_skips_predictive_launch_for_exclusive_user_job),
        cmocka_unit_test(test_planner_counts_allocated_cores_toward_slurm_cpu_limit),
        cmocka_unit_test(test_planner_blocks_only_jobs_using_tres_of_exhausted_slurm_limit),
        cmocka_unit_test(test_planner_skips_launch_for_node_range_above_partition_max_nodes),
        cmocka_unit_test(test_submit_filter_accepts_job_if_partition_has_hidden_nodes),
        cmocka_unit_test(test_submit_filter_ignores_cpu_in_gres_per_task),
        cmocka_unit_test(test_job_backoff_starts_on_unused_node_unless_job_was_held_or_ran),
        cmocka_unit_test(test_step_skips_launch_deferral_with_new_job_backoff),
        cmocka_unit_test(test_step_defers_launch_unless_many_slurm_updates_are_pending),
        cmocka_unit_test(test_job_backoff_blocks_launches_only_for_its_job),
        cmocka_unit_test(test_step_releases_bad_constraints_het_component_after_backoff),
        cmocka_unit_test(test_planner_launches_no_node_when_nodelist_meets_counted_constraint),
        cmocka_unit_test(test_planner_launches_missing_het_job_nodes_only_in_first_backoff),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
