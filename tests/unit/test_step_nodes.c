/* Tests node admission, draining and retirement in nm_step, and the submit filter's rejections. */
#include "tests/fixtures/step_fixture.h"

TEST(test_step_drains_deletes_and_destroys_idle_node_in_separate_passes)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "defaults.idle=60s");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_IDLE);
    nm_node_t *node = step_fixture_add_node(fixture, instance);
    step_fixture_run_step(fixture);
    assert_null(step_fixture_find_transition(fixture, instance));
    assert_int_equal(fixture->actions->next_pass_s, STEP_FIXTURE_NOW_S + 60);

    fixture->now_s += 60;
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DRAINING);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");

    instance->state = NM_DRAINING;
    instance->state_reason = g_strdup(step_fixture_find_transition(fixture, instance)->reason);
    node->drained = true;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1");
    assert_null(step_fixture_find_transition(fixture, instance));

    g_ptr_array_set_size(fixture->snapshot->nodes, 0);
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DESTROYING);
}

TEST(test_step_resumes_draining_node_with_new_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    step_fixture_add_running_job(
        fixture,
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_DRAINING)), 1);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "nm-1");
}

TEST(test_step_drains_node_when_capacity_reservation_ends)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "");
    nm_offer_t *offer = fixture->config->settings->offers->pdata[0];
    offer->ends_s = STEP_FIXTURE_NOW_S + 5;
    step_fixture_add_running_job(
        fixture, step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_BUSY)),
        1);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "");

    fixture->now_s += 5;
    SUBMIT(fixture, .cpus_per_task = 1);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");
}

TEST(test_step_skips_reserved_offer_if_time_limit_exceeds_reservation)
{
    static const struct {
        const char *sizes;
        int64_t time_limit_s;
        const char *expected_launches;
    } cases[] = {
        {ALL_SIZES, 1800, "S"},
        {ALL_SIZES, 0, "S"},
        {ALL_SIZES, 3601, "S2"},
        {SIZE_S, 3601, ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(step_fixture_t) fixture = step_fixture_new(cases[i].sizes, "");
        nm_offer_t *offer = fixture->config->settings->offers->pdata[0];
        offer->ends_s = STEP_FIXTURE_NOW_S + 3600;
        SUBMIT(fixture, .cpus_per_task = 1)->time_limit_s = cases[i].time_limit_s;
        assert_string_equal(step_fixture_run_step(fixture), cases[i].expected_launches);
        if (!*cases[i].expected_launches)
            assert_string_equal(step_fixture_get_pending_message(fixture, NM_REASON_CAPACITY),
                                "the reservation of size S ends within its time limit");
    }
}

TEST(test_step_does_not_resume_externally_drained_node)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_node_t *node =
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_JOINING));
    node->reason = "bad memory";
    node->reason_s = fixture->now_s;
    SUBMIT(fixture, .cpus_per_task = 1);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "");
}

TEST(test_step_manages_only_nodes_with_prefix_and_feature)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    *nm_snapshot_add_node(fixture->snapshot) = (nm_node_t){.name = "nm-7", .cpus = 1};
    *nm_snapshot_add_node(fixture->snapshot) = (nm_node_t){.name = "s1", .features = "nodemgr"};
    *nm_snapshot_add_node(fixture->snapshot) = (nm_node_t){.name = "nm-8", .features = "nodemgr"};
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-8");
    fixture->fleet->initial_sync_done = false;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "");
}

TEST(test_step_matches_instance_to_node_by_full_name)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "timeouts.boot=100s");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_BOOTING);
    instance->weight = 0;
    nm_string_replace_value(&instance->name, "old-1");
    *nm_snapshot_add_node(fixture->snapshot) =
        (nm_node_t){.name = "other-1", .features = "nodemgr", .cpus = 2, .drained = true};
    nm_node_t *node = step_fixture_add_node(fixture, instance);
    node->drained = false;
    step_fixture_add_running_job(fixture, node, 1);
    fixture->now_s += 100;
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_BUSY);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_SET_WEIGHT), "old-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "");
}

TEST(test_step_counts_down_node_as_failure_only_if_new)
{
    for (int hours = 0; hours < 2; hours++) {
        g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
        nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_IDLE);
        nm_node_t *node = step_fixture_add_node(fixture, instance);
        fixture->now_s += (int64_t)hours * 3600;
        node->down = true;
        node->reason = "maintenance";
        node->reason_s = fixture->now_s;
        step_fixture_run_step(fixture);
        assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DRAINING);
        assert_int_equal(step_fixture_find_transition(fixture, instance)->failure, !hours);
    }
}

TEST(test_node_admission_waits_for_earlier_nodes_until_timeout)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "timeouts.admit_wait=15s");
    step_fixture_add_instance(fixture, "S", NM_BOOTING);
    step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "M", NM_JOINING));
    SUBMIT(fixture, .cpus_per_task = 2);
    SUBMIT(fixture, .cpus_per_task = 8);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "");
    fixture->now_s += 15;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "nm-2");
}

TEST(test_node_admission_resumes_gang_together)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_JOINING));
    nm_instance_t *late_instance = step_fixture_add_instance(fixture, "S", NM_BOOTING);
    SUBMIT(fixture, .min_nodes = 2);
    fixture->now_s += 300;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "");
    step_fixture_add_node(fixture, late_instance);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "nm-1,nm-2");
}

TEST(test_step_defers_release_while_listing_is_stale)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "timeouts.boot=100s");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_BOOTING);
    fixture->now_s += 100;
    instance->listing_stale = true;
    step_fixture_run_step(fixture);
    assert_null(step_fixture_find_transition(fixture, instance));
    instance->listing_stale = false;
    step_fixture_run_step(fixture);
    assert_true(step_fixture_find_transition(fixture, instance)->failure);
    assert_contains(step_fixture_find_transition(fixture, instance)->reason, "never registered");
}

static void assert_rejection_reason(const nm_submit_filter_t *filter, nm_job_request_t request,
                                    const char *expected_substring)
{
    g_autofree char *rejection_reason =
        nm_submit_filter_get_rejection_reason(filter, &request, NULL);
    if (expected_substring)
        assert_contains(rejection_reason, expected_substring);
    else
        assert_null(rejection_reason);
}

TEST(test_submit_filter_reports_resource_and_maximum_for_infeasible_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    g_autoptr(nm_submit_filter_t) filter = step_fixture_build_submit_filter(fixture);
    assert_rejection_reason(filter, (nm_job_request_t){.cpus_per_task = 33},
                            "33 CPUs on one node, and the maximum available is 32 (L)");
    assert_rejection_reason(filter, (nm_job_request_t){.memory_per_node_mib = 131072},
                            "124518 (L)");
    assert_rejection_reason(filter, (nm_job_request_t){.gres_per_node = "gpu:2"}, "2 GPUs");
    assert_rejection_reason(
        filter, (nm_job_request_t){.gres_per_node = "gpu:1", .cpus_per_task = 9}, "8 (G)");
    assert_rejection_reason(filter, (nm_job_request_t){.disk_mib = 1}, "temporary disk");
    assert_rejection_reason(filter, (nm_job_request_t){.constraint = "S&M"}, "features");
    assert_rejection_reason(filter, (nm_job_request_t){.constraint = "S&M", .prefer = "L"}, NULL);
    assert_rejection_reason(filter, (nm_job_request_t){.constraint = "S&M", .prefer = "L&M"},
                            "features");
    assert_rejection_reason(filter, (nm_job_request_t){.tasks = 100, .max_nodes = 3}, "34 CPUs");
    assert_rejection_reason(filter, (nm_job_request_t){.tasks = 100}, NULL);
    assert_rejection_reason(filter, (nm_job_request_t){.gres_per_job = "gpu:4"}, NULL);
    assert_null(nm_submit_filter_get_rejection_reason(
        filter, &(nm_job_request_t){.cpus_per_task = 33}, "cloud,site"));

    g_autofree char *oversized_gres = g_strnfill(NM_SUBMIT_FILTER_MAX_BYTES + 1, 'x');
    assert_rejection_reason(filter, (nm_job_request_t){.gres_per_node = oversized_gres + 1},
                            "no size has any");
    assert_rejection_reason(filter, (nm_job_request_t){.gres_per_node = oversized_gres}, NULL);
}

TEST(test_cluster_summary_groups_identical_nodes)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "limits.max_job_nodes=4");
    for (int i = 0; i < 500; i++) {
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_IDLE));
        *nm_snapshot_add_node(fixture->snapshot) = (nm_node_t){
            .name = "site",
            .features = "big",
            .partitions = "cloud",
            .gres = "gpu:a100:2",
            .cpus = 64,
            .threads_per_core = 2,
            .memory_mib = 900000,
            .disk_mib = 7000,
        };
    }
    g_autoptr(nm_cluster_summary_t) summary =
        nm_snapshot_build_cluster_summary(fixture->snapshot, fixture->config->settings);
    assert_int_equal(summary->node_summaries->len, 2);

    g_autoptr(nm_submit_filter_t) filter = step_fixture_build_submit_filter(fixture);
    nm_job_request_t maximal_request = {.constraint = "big",
                                        .gres_per_node = "gpu:a100:2",
                                        .cpus_per_task = 64,
                                        .memory_per_node_mib = 900000,
                                        .disk_mib = 7000};
    assert_rejection_reason(filter, maximal_request, NULL);
    assert_rejection_reason(filter, (nm_job_request_t){.threads_per_core = 2}, NULL);
    assert_rejection_reason(filter, (nm_job_request_t){.cpus_per_task = 65}, "64 (site)");
    assert_rejection_reason(filter, (nm_job_request_t){.min_nodes = 505}, "at most 504");
}

TEST(test_step_corrects_weight_unless_node_is_retiring)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "defaults.idle=60s");
    step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_IDLE))->weight = 1;
    nm_instance_t *retiring = step_fixture_add_instance(fixture, "S", NM_DRAINING);
    retiring->state_reason = g_strdup("idle");
    step_fixture_add_node(fixture, retiring)->weight = 1;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_SET_WEIGHT), "nm-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-2");
}

TEST(test_step_deletes_orphan_node_when_no_job_references_it)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_node_t *node =
        step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "S", NM_DRAINING));
    g_ptr_array_set_size(fixture->fleet->instances, 0);
    step_fixture_add_running_job(fixture, node, 0); /* A suspended job uses no CPUs. */
    node->allocated = true;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");

    g_ptr_array_set_size(fixture->snapshot->jobs, 0);
    node->referenced_by_job = false;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "nm-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1");
}

TEST(test_step_sets_down_and_deletes_allocated_node_without_jobs)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "defaults.idle=60s");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_DRAINING);
    instance->state_reason = g_strdup("idle");
    nm_node_t *node = step_fixture_add_node(fixture, instance);
    node->allocated = true;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "nm-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1");

    node->used_cpus = 1;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "");

    step_fixture_add_running_job(fixture, node, 1);
    node->used_cpus = 0; /* Slurm reports 0 used CPUs while the job is suspended. */
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "");
}

TEST(test_step_releases_instance_before_deleting_referenced_node)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "defaults.idle=60s");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_DRAINING);
    instance->state_reason = g_strdup("idle");
    nm_node_t *node = step_fixture_add_node(fixture, instance);
    node->referenced_by_job = true;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "nm-1");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");
    assert_null(step_fixture_find_transition(fixture, instance));

    node->down = true;
    node->reason = "nodemgr: idle";
    node->reason_s = fixture->now_s;
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DESTROYING);
    assert_string_equal(step_fixture_find_transition(fixture, instance)->reason, "idle");
    assert_false(step_fixture_find_transition(fixture, instance)->failure);

    g_ptr_array_set_size(fixture->fleet->instances, 0);
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");
    node->referenced_by_job = false;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1");
}

TEST(test_step_drains_undeletable_down_node_before_release)
{
    for (int reserved = 0; reserved < 2; reserved++) {
        g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
        nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_IDLE);
        nm_node_t *node = step_fixture_add_node(fixture, instance);
        node->down = true;
        node->referenced_by_job = !reserved;
        node->reservation = reserved ? "course" : NULL;
        step_fixture_run_step(fixture);
        assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DRAINING);
        assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-1");

        instance->state = NM_DRAINING;
        node->drained = true;
        step_fixture_run_step(fixture);
        assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DESTROYING);
        assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "");
    }
}

TEST(test_step_sets_only_lost_busy_nodes_down_with_partly_ended_het_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "defaults.idle=60s");
    nm_node_t *nodes[5];
    for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++) {
        nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_DRAINING);
        instance->state_reason = g_strdup("idle");
        instance->lost = i == 2 || i == 3;
        nodes[i] = step_fixture_add_node(fixture, instance);
    }
    nodes[0]->referenced_by_job = true;
    nodes[1]->allocated = true;
    step_fixture_add_running_job(fixture, nodes[3], 1);
    nm_job_t *running = step_fixture_add_running_job(fixture, nodes[4], 1);
    nm_job_t *ended = SUBMIT(fixture, .cpus_per_task = 1);
    ended->state = NM_JOB_ENDED;
    ended->end_s = fixture->now_s;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN),
                        "nm-1 nm-2 nm-3 nm-4");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-2 nm-3");

    running->het_id = ended->het_id = running->id;
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN), "nm-4");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1 nm-3");
}

TEST(test_step_deletes_referenced_node_without_feature_before_release)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_DRAINING);
    nm_node_t *node = step_fixture_add_node(fixture, instance);
    node->features = "debug";
    node->referenced_by_job = node->down = true;
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_DRAINING);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1");
}

TEST(test_step_keeps_instance_of_node_without_feature_until_retired)
{
    const nm_state_t states[] = {NM_BOOTING, NM_BUSY, NM_DRAINING};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
        nm_instance_t *instance = step_fixture_add_instance(fixture, "S", states[i]);
        nm_node_t *node = step_fixture_add_node(fixture, instance);
        step_fixture_add_running_job(fixture, node, 1);
        node->features = "debug";
        fixture->now_s += 86400;
        step_fixture_run_step(fixture);
        const nm_state_transition_t *transition = step_fixture_find_transition(fixture, instance);
        assert_true(!transition || transition->to < NM_STOPPED);
        if (states[i] != NM_DRAINING)
            continue;
        g_ptr_array_set_size(fixture->snapshot->jobs, 0);
        *node = (nm_node_t){.name = node->name, .features = "debug", .cpus = 2, .drained = true};
        step_fixture_run_step(fixture);
        assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DELETE), "nm-1");
    }
}

TEST(test_step_resumes_only_cordoned_nodes_without_helper)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(ALL_SIZES, "");
    const char *cordon_reason = "nodemgr: resumed for jobs that suit its price";
    const char *reasons[] = {cordon_reason, cordon_reason,
                             "nodemgr: the provider sent a spot interruption notice", "a bad disk",
                             NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
        nm_node_t *node =
            step_fixture_add_node(fixture, step_fixture_add_instance(fixture, "L", NM_JOINING));
        node->reason = reasons[i];
        node->down = i == 1;
    }
    g_autoptr(GPtrArray) updates = nm_step_build_fallback_updates(fixture->snapshot, NULL);
    assert_int_equal(updates->len, 1);
    assert_string_equal(((nm_slurm_update_t *)updates->pdata[0])->node_names, "nm-1");
}

static bool is_requeue_delay_cleared(step_fixture_t *fixture, int64_t now_s)
{
    fixture->now_s = now_s;
    assert_string_equal(step_fixture_run_step(fixture), "S");
    NM_EACH (const nm_slurm_update_t, update, fixture->actions->slurm_updates)
        if (update->operation == NM_SLURM_END_REQUEUE_DELAY)
            return true;
    return false;
}

TEST(test_step_launches_for_requeued_job_before_clearing_requeue_delay)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "");
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = 1);
    job->requeued = true;
    job->submit_s = STEP_FIXTURE_NOW_S;
    job->eligible_s = STEP_FIXTURE_NOW_S + 121;
    nm_interruption_t *interruption = nm_interruption_new();
    g_ptr_array_add(fixture->fleet->interruptions, interruption);

    *interruption = (nm_interruption_t){.job = job->id, .start_s = STEP_FIXTURE_NOW_S - 1};
    assert_false(is_requeue_delay_cleared(fixture, STEP_FIXTURE_NOW_S + 30));
    assert_true(is_requeue_delay_cleared(fixture, STEP_FIXTURE_NOW_S + 34));
    interruption->start_s -= 3600;
    assert_false(is_requeue_delay_cleared(fixture, STEP_FIXTURE_NOW_S));
    assert_true(is_requeue_delay_cleared(fixture, STEP_FIXTURE_NOW_S + 2));
}

TEST(test_step_clears_requeue_delay_for_all_het_components)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S, "");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "S", NM_BUSY);
    nm_job_t *first = SUBMIT(fixture, .cpus_per_task = 2);
    nm_job_t *second =
        step_fixture_add_running_job(fixture, step_fixture_add_node(fixture, instance), 2);
    first->het_id = second->het_id = first->id;
    second->het_offset = 1;
    instance->lost = true;
    step_fixture_run_step(fixture);
    g_ptr_array_add(fixture->fleet->interruptions,
                    nm_interruption_copy(fixture->actions->fleet_update->interruptions->pdata[0]));

    fixture->now_s += 60;
    NM_EACH (nm_job_t, job, fixture->snapshot->jobs) {
        job->state = NM_JOB_PENDING;
        job->requeued = true;
        job->eligible_s = STEP_FIXTURE_NOW_S + 121;
    }
    assert_string_equal(step_fixture_run_step(fixture), "S S");
    int ended = 0;
    NM_EACH (const nm_slurm_update_t, update, fixture->actions->slurm_updates)
        ended += update->operation == NM_SLURM_END_REQUEUE_DELAY;
    assert_int_equal(ended, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_step_launches_for_requeued_job_before_clearing_requeue_delay),
        cmocka_unit_test(test_step_clears_requeue_delay_for_all_het_components),
        cmocka_unit_test(test_step_drains_deletes_and_destroys_idle_node_in_separate_passes),
        cmocka_unit_test(test_step_resumes_draining_node_with_new_job),
        cmocka_unit_test(test_step_drains_node_when_capacity_reservation_ends),
        cmocka_unit_test(test_cluster_summary_groups_identical_nodes),
        cmocka_unit_test(test_step_corrects_weight_unless_node_is_retiring),
        cmocka_unit_test(test_step_deletes_orphan_node_when_no_job_references_it),
        cmocka_unit_test(test_step_sets_down_and_deletes_allocated_node_without_jobs),
        cmocka_unit_test(test_step_skips_reserved_offer_if_time_limit_exceeds_reservation),
        cmocka_unit_test(test_step_does_not_resume_externally_drained_node),
        cmocka_unit_test(test_step_manages_only_nodes_with_prefix_and_feature),
        cmocka_unit_test(test_step_matches_instance_to_node_by_full_name),
        cmocka_unit_test(test_step_counts_down_node_as_failure_only_if_new),
        cmocka_unit_test(test_node_admission_waits_for_earlier_nodes_until_timeout),
        cmocka_unit_test(test_node_admission_resumes_gang_together),
        cmocka_unit_test(test_step_defers_release_while_listing_is_stale),
        cmocka_unit_test(test_submit_filter_reports_resource_and_maximum_for_infeasible_job),
        cmocka_unit_test(test_step_keeps_instance_of_node_without_feature_until_retired),
        cmocka_unit_test(test_step_releases_instance_before_deleting_referenced_node),
        cmocka_unit_test(test_step_drains_undeletable_down_node_before_release),
        cmocka_unit_test(test_step_sets_only_lost_busy_nodes_down_with_partly_ended_het_job),
        cmocka_unit_test(test_step_deletes_referenced_node_without_feature_before_release),
        cmocka_unit_test(test_step_resumes_only_cordoned_nodes_without_helper),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
