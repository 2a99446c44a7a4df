/* Behaviour in simulated time under capacity and quota errors, nodes that differ from their size or
 * never register, and spot interruptions. */
#include "tests/fixtures/simulation_fixture.h"

#define SPOT_S "- {name: S, cpus: 2, memory: 8GB, price: 0.10, spot: true}\n"

static void set_offer_capacity(simulation_fixture_t *fixture, const char *offers, int capacity)
{
    g_auto(GStrv) offer_ids = g_strsplit(offers, " ", -1);
    for (char **offer = offer_ids; *offer; offer++)
        nm_fake_cloud_set_capacity(fixture->cloud, *offer, NULL, capacity);
}

TEST(test_planner_falls_back_to_next_cheapest_size_on_capacity_error)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    set_offer_capacity(fixture, "S", 0);
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, BOOT_S + 5);
    assert_true(simulation_fixture_is_job_running(fixture, job));
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_string_equal(fixture->launched_sizes->str, "S2");
    assert_int_equal(fixture->slurm->requeued_job_count, 0);
}

TEST(test_planner_rejects_fallback_above_max_price_factor)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    set_offer_capacity(fixture, "S S2", 0);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 3 * HOUR_S + 7);
    assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_CAPACITY),
                    "max_price_factor");
    assert_string_equal(fixture->launched_sizes->str, "");
    simulation_fixture_reload_config(fixture, ALL_SIZES, "max_price_factor=4");
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_string_equal(fixture->launched_sizes->str, "M");
}

TEST(test_planner_resumes_launches_after_capacity_recovers)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    set_offer_capacity(fixture, "S S2 M L G", 0);
    simulation_fixture_submit_jobs(fixture, 5, (nm_trace_job_t){});
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.gpus = 1});
    simulation_fixture_advance_time(fixture, 5 * MINUTE_S);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_int_equal(status->instances->len, 0);
    assert_in_range(fixture->cloud->create_call_count, 5, 20);
    set_offer_capacity(fixture, "S S2 M L G", 100);
    simulation_fixture_advance_time(fixture, 5 * MINUTE_S);
    assert_int_equal(fixture->slurm->running->len, 6);
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
}

TEST(test_planner_replaces_failed_instance_before_boot_timeout)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    fixture->cloud->forced_faults[NM_FAULT_FAILED_BOOT] = 1;
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 2 * BOOT_S + 15);
    assert_true(simulation_fixture_is_job_running(fixture, job));
    assert_null(simulation_fixture_get_vm(fixture, 1));
    assert_int_equal(simulation_fixture_count_events(fixture, "release", "failed"), 1);
}

TEST(test_planner_reports_quota_error_and_launches_after_quota_increase)
{
    for (int atomic_creates = 0; atomic_creates < 2; atomic_creates++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
        fixture->cloud->quota_cpus = 8;
        fixture->cloud->atomic_creates = atomic_creates;
        simulation_fixture_submit_jobs(fixture, 16, (nm_trace_job_t){.runtime_s = HOUR_S});
        simulation_fixture_advance_time(fixture, 50);
        assert_int_equal(fixture->slurm->running->len, 4);
        assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_QUOTA),
                        "vCPU quota");
        fixture->cloud->quota_cpus = 32;
        simulation_fixture_advance_time(fixture, 3 * MINUTE_S);
        assert_int_equal(fixture->slurm->running->len, 16);
    }
}

TEST(test_planner_reuses_released_quota_without_delay)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(SIZE_S SIZE_M, "defaults.idle=60s");
    fixture->cloud->quota_cpus = 8;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = 2 * HOUR_S});
    simulation_fixture_advance_time(fixture, MINUTE_S);
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 8});
    simulation_fixture_advance_time(fixture, 2 * HOUR_S + 2 * MINUTE_S);
    assert_true(simulation_fixture_is_job_running(fixture, job));
}

TEST(test_offer_selection_uses_list_order_for_ordered_and_price_for_any_of)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(
        "- {name: O, cpus: 2, memory: 8GB, ordered: [{type: a, price: 0.2}, {type: b, price: 0.9},"
        "                                            {type: c, price: 0.1}]}\n"
        "- {name: A, cpus: 2, memory: 8GB, any_of: [{type: d, price: 0.2}, {type: e, price: "
        "0.1}]}\n",
        "");
    const nm_offer_t *first = fixture->config->settings->offers->pdata[0];
    nm_fake_cloud_set_capacity(fixture->cloud, first->id, NULL, 1);
    static const char *const expected[][2] = {{"O", "a"}, {"O", "b"}, {"A", "e"}};
    for (int i = 0; i < 3; i++) {
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.feature = expected[i][0]});
        simulation_fixture_advance_time(fixture, 5);
        assert_string_equal(simulation_fixture_get_vm(fixture, i + 1)->offer->type, expected[i][1]);
    }
}

TEST(test_offer_selection_applies_priority_and_recent_failures)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(
        SIZE_S SIZE_S2 "- {name: P, cpus: 2, memory: 8GB, price: 1, priority: 10, max: 1}\n", "");
    set_offer_capacity(fixture, "S", 0);
    simulation_fixture_submit_jobs(fixture, 2, (nm_trace_job_t){.runtime_s = HOUR_S});
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    set_offer_capacity(fixture, "S", 100);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = HOUR_S});
    simulation_fixture_advance_time(fixture, 15 * MINUTE_S);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 5);
    assert_string_equal(fixture->launched_sizes->str, "P S2 S2 S");
}

TEST(test_planner_continues_queue_when_gang_exceeds_quota)
{
    for (int batch = 1; batch <= 2; batch++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_M, "");
        fixture->cloud->driver.max_batch_size = batch;
        fixture->cloud->quota_cpus = 12;
        simulation_fixture_submit_jobs(fixture, 1,
                                       (nm_trace_job_t){.node_count = 2, .cpus = 8, .priority = 9});
        simulation_fixture_advance_time(fixture, 20 * MINUTE_S);
        assert_int_equal(fixture->cloud->vms->len, 0);
        simulation_fixture_get_pending_message(fixture, NM_REASON_QUOTA);
        int64_t small =
            simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = MINUTE_S});
        simulation_fixture_advance_time(fixture, BOOT_S + 10);
        assert_true(simulation_fixture_is_job_running(fixture, small));
        simulation_fixture_advance_time(fixture, 4 * HOUR_S);
        assert_in_range(fixture->cloud->created_vm_count, 1, batch == 1 ? 15 : 1);
    }
}

static void report_97_percent_memory(nm_simulation_t *, nm_simulated_node_t *node,
                                     const nm_vm_t *vm)
{
    node->node.memory_mib = vm->offer->memory_mib * 97 / 100;
}

static void report_90_percent_memory(nm_simulation_t *, nm_simulated_node_t *node,
                                     const nm_vm_t *vm)
{
    node->node.memory_mib = vm->offer->memory_mib * 90 / 100;
}

TEST(test_planner_uses_observed_memory_when_above_estimate)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    fixture->simulation->on_node_join = report_97_percent_memory;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.memory_mib = 7900});
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_string_equal(fixture->launched_sizes->str, "S S");
}

TEST(test_planner_launches_undersized_offer_once_and_assigns_smaller_jobs)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S SIZE_M, "");
    fixture->simulation->on_node_join = report_90_percent_memory;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.memory_mib = 7700, .cpus = 2});
    simulation_fixture_advance_time(fixture, BOOT_S + 10);
    int64_t smaller_job =
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.memory_mib = 7000});
    simulation_fixture_advance_time(fixture, 5);
    assert_true(simulation_fixture_is_job_running(fixture, smaller_job));
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    simulation_fixture_restart_helper(fixture);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.memory_mib = 7700});
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_string_equal(fixture->launched_sizes->str, "S M M");
}

static bool block_all_jobs(const nm_simulated_job_t *, void *)
{
    return true;
}

TEST(test_job_backoff_limits_launches_for_blocked_job)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    fixture->slurm->is_job_blocked = block_all_jobs;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 12 * HOUR_S);
    assert_in_range(fixture->cloud->created_vm_count, 2, 16);
    assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_REFUSED_BY_SLURM),
                    "scontrol show job 1");
}

/* Always blocks JOB. Whenever JOB is eligible and a node exists, also sets eligible_s to 10 minutes
 * from now, so that the node is idle only briefly while JOB is eligible. */
static bool block_and_postpone_job(const nm_simulated_job_t *job, void *data)
{
    const simulation_fixture_t *fixture = data;
    if (job->job.eligible_s < fixture->simulation->now_s && fixture->slurm->snapshot->nodes->len)
        ((nm_job_t *)&job->job)->eligible_s = fixture->simulation->now_s + 10 * MINUTE_S;
    return true;
}

TEST(test_job_backoff_limits_launches_for_postponed_job)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(ALL_SIZES, "");
    fixture->slurm->is_job_blocked = block_and_postpone_job;
    fixture->slurm->data = fixture;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 12 * HOUR_S);
    assert_in_range(fixture->cloud->created_vm_count, 2, 18);
}

static void halve_cpus(nm_simulation_t *, nm_simulated_node_t *node, const nm_vm_t *)
{
    node->node.cpus /= 2;
}

static void remove_gpus(nm_simulation_t *, nm_simulated_node_t *node, const nm_vm_t *)
{
    node->gpus = 0;
    node->node.gres = NULL;
}

TEST(test_health_check_reports_boot_failure_for_missing_cpus_or_gpus)
{
    for (int gpus = 0; gpus < 2; gpus++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_G, "");
        fixture->simulation->on_node_join = gpus ? remove_gpus : halve_cpus;
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.gpus = 1});
        simulation_fixture_advance_time(fixture, 4 * HOUR_S);
        assert_in_range(fixture->cloud->created_vm_count, 3, 12);
        assert_int_equal(fixture->cloud->vms->len, 0);
        assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_BOOT_FAILURES),
                        gpus ? "it has 0 GPUs, and size G declares 1"
                             : "it has 4 CPUs, and size G declares 8");
    }
}

static void inject_prolog_failure(nm_simulation_t *simulation, nm_simulated_node_t *node)
{
    nm_slurm_model_apply_update(simulation->slurm,
                                &(nm_slurm_update_t){.operation = NM_SLURM_DRAIN,
                                                     .node_names = (char *)node->node.name,
                                                     .argument = "Prolog error"});
    simulation->slurm->change_count++;
}

TEST(test_planner_backs_off_launches_after_prolog_failures)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    fixture->slurm->is_job_blocked = block_all_jobs;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    for (int second = 0; second < 4 * HOUR_S; second++) {
        simulation_fixture_advance_time(fixture, 1);
        NM_EACH (nm_simulated_node_t, node, fixture->slurm->snapshot->nodes)
            if (!node->node.drained)
                inject_prolog_failure(fixture->simulation, node);
    }
    assert_in_range(fixture->cloud->created_vm_count, 3, 12);
    assert_contains(simulation_fixture_get_pending_message(fixture, NM_REASON_BOOT_FAILURES),
                    "Prolog error");

    fixture->slurm->is_job_blocked = NULL;
    simulation_fixture_submit_jobs(fixture, 99, (nm_trace_job_t){.runtime_s = 9 * HOUR_S});
    while (!fixture->slurm->running->len &&
           fixture->simulation->now_s < NM_SIMULATION_START_S + 6 * HOUR_S)
        simulation_fixture_advance_time(fixture, 10);
    simulation_fixture_advance_time(fixture, 3 * MINUTE_S);
    assert_int_equal(fixture->slurm->running->len, 100);
}

TEST(test_health_check_retires_node_as_failed_when_stuck_completing)
{
    g_autoptr(simulation_fixture_t) fixture =
        simulation_fixture_new(SIZE_S, "backoff.breaker_failures=1");
    int64_t job =
        simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.runtime_s = 9 * HOUR_S});
    simulation_fixture_advance_time(fixture, MINUTE_S);
    nm_slurm_model_find_job(fixture->slurm, job)->job.end_s = fixture->simulation->now_s;
    simulation_fixture_get_node(fixture, 1)->node.completing = true;
    fixture->slurm->change_count++;
    simulation_fixture_advance_time(fixture, 9 * MINUTE_S);
    assert_non_null(simulation_fixture_get_vm(fixture, 1));
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    assert_null(simulation_fixture_get_vm(fixture, 1));
    assert_int_equal(simulation_fixture_count_events(fixture, "backoff", "COMPLETING"), 1);
}

TEST(test_planner_replaces_unregistered_nodes_under_max_nodes)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "limits.max_nodes=2");
    fixture->cloud->forced_faults[NM_FAULT_HUNG_BOOT] = 2;
    simulation_fixture_submit_jobs(fixture, 2, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 10 * MINUTE_S + 2 * BOOT_S);
    assert_int_equal(fixture->slurm->running->len, 2);
    assert_int_equal(simulation_fixture_count_events(fixture, "release", "never registered"), 2);
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
}

TEST(test_circuit_breaker_opens_on_boot_failures_and_recovers)
{
    for (int i = 0; i < 3; i++) {
        nm_cloud_fault_t fault = i ? NM_FAULT_HUNG_BOOT : NM_FAULT_FAILED_BOOT;
        int nodes = i == 2 ? 2 : 1;
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
        fixture->cloud->fault_probability[fault] = 1;
        simulation_fixture_submit_jobs(
            fixture, 10, (nm_trace_job_t){.node_count = nodes, .runtime_s = 9 * HOUR_S});
        simulation_fixture_advance_time(fixture, 4 * HOUR_S);
        assert_in_range(fixture->cloud->created_vm_count, 11 * nodes, 20 * nodes);
        simulation_fixture_get_pending_message(fixture, NM_REASON_BOOT_FAILURES);
        fixture->cloud->fault_probability[fault] = 0;
        simulation_fixture_advance_time(fixture, 90 * MINUTE_S);
        assert_int_equal(fixture->slurm->running->len, 10);
    }
}

TEST(test_reconciler_records_no_failure_for_delayed_listing)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    fixture->cloud->listing_delay_s = fixture->cloud->driver.list_lag_s = 60;
    simulation_fixture_submit_jobs(fixture, 50, (nm_trace_job_t){});
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_int_equal(fixture->cloud->created_vm_count, 50);
    assert_int_equal(simulation_fixture_count_events(fixture, "lost", "") +
                         simulation_fixture_count_events(fixture, "backoff", ""),
                     0);
}

TEST(test_reconciler_leaks_no_instance_in_burst_with_hung_boots)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    fixture->cloud->driver.max_batch_size = 50;
    fixture->cloud->forced_faults[NM_FAULT_HUNG_BOOT] = 100;
    fixture->cloud->fault_probability[NM_FAULT_LOST_REPLY] = 0.2;
    simulation_fixture_submit_jobs(fixture, 1000, (nm_trace_job_t){.runtime_s = HOUR_S});
    simulation_fixture_assert_jobs_complete(fixture, 2 * HOUR_S);
    assert_int_equal(fixture->cloud->created_vm_count, 1100);
}

TEST(test_step_clears_requeue_delay_for_job_on_lost_node)
{
    static const nm_machine_state_t final_states[] = {NM_MACHINE_STOPPED, NM_MACHINE_DESTROYED};
    for (size_t i = 0; i < G_N_ELEMENTS(final_states); i++) {
        g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SPOT_S SIZE_S2, "");
        int64_t job =
            simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.exclusive = true});
        simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
        set_offer_capacity(fixture, "S", 0);
        nm_fake_cloud_set_vm_state(fixture->cloud, simulation_fixture_get_vm(fixture, 1),
                                   final_states[i]);
        simulation_fixture_advance_time(fixture, 25);
        if (final_states[i] == NM_MACHINE_DESTROYED) {
            /* A machine that is only absent from the listing does not count as lost until Slurm
             * reports its node as unresponsive. */
            assert_int_equal(fixture->slurm->requeued_job_count, 0);
            simulation_fixture_get_node(fixture, 1)->node.unresponsive = true;
            fixture->slurm->change_count++;
            simulation_fixture_advance_time(fixture, 10);
        }
        assert_int_equal(fixture->slurm->requeued_job_count, 1);
        simulation_fixture_advance_time(fixture, BOOT_S + 5);
        assert_true(simulation_fixture_is_job_running(fixture, job));
        assert_null(simulation_fixture_get_vm(fixture, 1));
        simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
        assert_string_equal(fixture->launched_sizes->str, "S S2");
    }
}

TEST(test_listing_detects_lost_node_when_pings_are_disabled)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "");
    fixture->slurm->snapshot->pings_disabled = true;
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){});
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    nm_fake_cloud_set_vm_state(fixture->cloud, simulation_fixture_get_vm(fixture, 1),
                               NM_MACHINE_DESTROYED);
    simulation_fixture_advance_time(fixture, 25);
    assert_int_equal(fixture->slurm->requeued_job_count, 1);
}

TEST(test_reconciler_keeps_and_counts_unlisted_responsive_machines)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SIZE_S, "limits.max_nodes=4");
    simulation_fixture_submit_jobs(fixture, 8, (nm_trace_job_t){.runtime_s = HOUR_S});
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    NM_EACH (nm_vm_t, vm, fixture->cloud->vms)
        nm_string_replace_value(&vm->cluster, "untagged");
    simulation_fixture_advance_time(fixture, 2 * HOUR_S);
    assert_int_equal(fixture->slurm->finished_job_count, 4);
    assert_int_equal(fixture->cloud->created_vm_count, 4);
    g_autoptr(nm_status_t) status = simulation_fixture_get_status(fixture);
    assert_int_equal(status->price, CENTS(40));
    g_autofree char *problems = g_strjoinv("\n", status->problems);
    assert_contains(problems, "4 instances respond to Slurm, but their provider no longer");

    NM_EACH (nm_vm_t, vm, fixture->cloud->vms)
        nm_string_replace_value(&vm->cluster, fixture->config->cluster);
    simulation_fixture_assert_jobs_complete(fixture, 2 * HOUR_S);
    assert_int_equal(fixture->slurm->requeued_job_count, 0);
}

TEST(test_step_drains_node_and_keeps_job_on_interruption_notice)
{
    g_autoptr(simulation_fixture_t) fixture = simulation_fixture_new(SPOT_S, "");
    int64_t job = simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 1});
    simulation_fixture_advance_time(fixture, 2 * MINUTE_S);
    simulation_fixture_get_vm(fixture, 1)->machine->interruption_notified = true;
    simulation_fixture_advance_time(fixture, 20);
    simulation_fixture_submit_jobs(fixture, 1, (nm_trace_job_t){.cpus = 1});
    simulation_fixture_advance_time(fixture, 100);
    assert_true(simulation_fixture_is_job_running(fixture, job));
    assert_int_equal(simulation_fixture_get_node(fixture, 1)->job_count, 1);
    nm_fake_cloud_set_vm_state(fixture->cloud, simulation_fixture_get_vm(fixture, 1),
                               NM_MACHINE_DESTROYED);
    simulation_fixture_assert_jobs_complete(fixture, HOUR_S);
    assert_int_equal(fixture->slurm->finished_job_count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_planner_falls_back_to_next_cheapest_size_on_capacity_error),
        cmocka_unit_test(test_planner_rejects_fallback_above_max_price_factor),
        cmocka_unit_test(test_planner_resumes_launches_after_capacity_recovers),
        cmocka_unit_test(test_planner_replaces_failed_instance_before_boot_timeout),
        cmocka_unit_test(test_planner_reports_quota_error_and_launches_after_quota_increase),
        cmocka_unit_test(test_planner_reuses_released_quota_without_delay),
        cmocka_unit_test(test_offer_selection_uses_list_order_for_ordered_and_price_for_any_of),
        cmocka_unit_test(test_offer_selection_applies_priority_and_recent_failures),
        cmocka_unit_test(test_planner_continues_queue_when_gang_exceeds_quota),
        cmocka_unit_test(test_planner_uses_observed_memory_when_above_estimate),
        cmocka_unit_test(test_planner_launches_undersized_offer_once_and_assigns_smaller_jobs),
        cmocka_unit_test(test_job_backoff_limits_launches_for_blocked_job),
        cmocka_unit_test(test_job_backoff_limits_launches_for_postponed_job),
        cmocka_unit_test(test_health_check_reports_boot_failure_for_missing_cpus_or_gpus),
        cmocka_unit_test(test_planner_backs_off_launches_after_prolog_failures),
        cmocka_unit_test(test_health_check_retires_node_as_failed_when_stuck_completing),
        cmocka_unit_test(test_planner_replaces_unregistered_nodes_under_max_nodes),
        cmocka_unit_test(test_circuit_breaker_opens_on_boot_failures_and_recovers),
        cmocka_unit_test(test_reconciler_records_no_failure_for_delayed_listing),
        cmocka_unit_test(test_reconciler_leaks_no_instance_in_burst_with_hung_boots),
        cmocka_unit_test(test_step_clears_requeue_delay_for_job_on_lost_node),
        cmocka_unit_test(test_listing_detects_lost_node_when_pings_are_disabled),
        cmocka_unit_test(test_reconciler_keeps_and_counts_unlisted_responsive_machines),
        cmocka_unit_test(test_step_drains_node_and_keeps_job_on_interruption_notice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
