/* Tests which launches the reconciler accepts or rejects, and how it creates their machines. */
#include <stdio.h>

#include "tests/fixtures/reconciler_fixture.h"

#define ZONED_M "- {name: M, cpus: 8, memory: 32GB, price: 0.36, zones: [a, b]}\n"
#define ZONED_S "- {name: S, cpus: 2, memory: 8GB, price: 0.10, zones: [a, b]}\n"
#define STOPPING_S                                                                                 \
    "- {name: S, cpus: 2, memory: 8GB, price: 0.10, idle: {after: 5m, down: false}}\n"

TEST(test_create_batches_1000_launches_by_size)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    for (int i = 0; i < 1000; i++)
        fixture_add_launches(update, (const char *[]){"S", "S2", "M", "L", "G"}[i % 5], 1, NULL);
    assert_int_equal(fixture_apply_update(fixture, update), 1000);
    fixture_advance_time(fixture, 1);
    assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 1000);
    assert_int_equal(fixture->cloud->create_call_count, 5);
    assert_int_equal(fixture_count_events(fixture, "create", "for job 7"), 1000);
}

TEST(test_create_completes_with_batch_size_1)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    fixture->cloud->driver.max_batch_size = 1;
    fixture->cloud->call_latency_s = 1;
    fixture_launch_instances(fixture, "S", 100, NULL);
    fixture_launch_instances(fixture, "M", 40, "wide");
    fixture_advance_time(fixture, 10);
    assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 140);
    assert_int_equal(fixture->cloud->create_call_count, 140);
}

TEST(test_reconciler_ignores_launches_of_repeated_or_stale_update)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    fixture_add_launches(update, "S", 1, NULL);
    assert_int_equal(fixture_apply_update(fixture, update), 1);
    assert_int_equal(fixture_apply_update(fixture, update), 0);

    update->epoch = fixture_get_fleet(fixture)->epoch;
    fixture_set_config(fixture, SIZE_S, "");
    assert_int_equal(fixture_apply_update(fixture, update), 0);

    update->settings_digest = nm_reconciler_get_settings(fixture->reconciler)->digest;
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_apply_update(fixture, update), -1);
    assert_int_equal(fixture->cloud->created_vm_count, 1);
}

TEST(test_reconciler_rejects_lost_ledger_update_after_backward_clock_step)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    fixture_crash_reconciler(fixture);
    assert_int_equal(remove(fixture->ledger_path), 0);
    fixture->clock_offset_s = -3600;
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_apply_update(fixture, update), -1);
}

TEST(test_launch_validation_counts_destroying_instances_toward_fleet_limits)
{
    static const char *const limit_settings[] = {"limits.max_nodes=3",
                                                 "limits.max_price_per_hour=0.3", "defaults.max=3"};
    for (size_t i = 0; i < G_N_ELEMENTS(limit_settings); i++) {
        g_autoptr(reconciler_fixture_t) fixture =
            reconciler_fixture_new(ALL_SIZES, limit_settings[i]);
        fixture->cloud->destroy_s = 60;
        assert_int_equal(fixture_launch_instances(fixture, "S", 4, "wide"), 0);
        assert_int_equal(fixture_launch_instances(fixture, "S", 5, NULL), 3);
        fixture_advance_time(fixture, 20);
        fixture_transition_all_instances(fixture, NM_DESTROYING);
        fixture_advance_time(fixture, 50);
        assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);
        fixture_advance_time(fixture, 20);
        assert_int_equal(fixture_launch_instances(fixture, "S", 5, NULL), 3);
    }
}

TEST(test_launch_validation_rejects_only_gang_with_unknown_offer)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    fixture_add_launches(update, "S", 1, "pair");
    fixture_add_launches(update, "XL", 1, "pair");
    fixture_add_launches(update, NULL, 1, NULL);
    fixture_add_launches(update, "M", 1, NULL);
    assert_int_equal(fixture_apply_update(fixture, update), 1);
    assert_string_equal(fixture_get_instance(fixture, 0)->size, "M");
}

TEST(test_reconciler_blocks_launches_across_restart_when_paused)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    fixture->cloud->forced_faults[NM_FAULT_THROTTLED_CREATE] = 1;
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    g_free(
        nm_reconciler_pause_launches(fixture->reconciler, &(nm_query_t){.reason = "audit"}, NULL));
    fixture_advance_time(fixture, 60);
    fixture_restart_reconciler(fixture);
    assert_contains(fixture_get_fleet(fixture)->pause_reason, "audit");
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);
    assert_int_equal(fixture->cloud->created_vm_count, 0);
    g_free(nm_reconciler_resume_launches(fixture->reconciler, NULL, NULL));
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
}

TEST(test_create_fails_over_to_next_zone_on_capacity_error)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ZONED_M, "");
    nm_fake_cloud_set_capacity(fixture->cloud, "M", "a", 2);
    fixture_launch_instances(fixture, "M", 5, NULL);
    fixture_run_reconciler_until_idle(fixture);
    assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 5);
    assert_string_equal(fixture_get_instance(fixture, 1)->zone, "a");
    assert_string_equal(fixture_get_instance(fixture, 2)->zone, "b");
    assert_string_equal(fixture_find_backoff(fixture, "M", NM_FAILURE_CAPACITY)->zone, "a");
}

TEST(test_offer_backoff_doubles_to_maximum_on_repeated_failures_then_expires)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S, "backoff.capacity=10s");
    nm_fake_cloud_set_capacity(fixture->cloud, "S", NULL, 0);
    static const int expected_delays_s[] = {10, 20, 40, 80, 160, 320, 320};
    for (size_t i = 0; i < G_N_ELEMENTS(expected_delays_s); i++) {
        fixture_launch_instances(fixture, "S", 5, NULL);
        fixture_run_reconciler_until_idle(fixture);
        assert_int_equal(fixture_get_fleet(fixture)->instances->len, 0);
        assert_int_equal(fixture_find_backoff(fixture, "S", NM_FAILURE_CAPACITY)->until_s -
                             fixture->now_s,
                         expected_delays_s[i]);
        fixture_launch_instances(fixture, "S", 1, NULL);
        fixture_restart_reconciler(fixture);
        fixture_advance_time(fixture, expected_delays_s[i]);
        assert_int_equal(fixture->cloud->create_call_count, i + 1);
    }
    fixture_advance_time(fixture, 100);
    assert_null(fixture_find_backoff(fixture, "S", NM_FAILURE_CAPACITY));
}

TEST(test_create_halves_batch_on_quota_rejection)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture->cloud->atomic_creates = true;
    fixture->cloud->quota_cpus = 8;
    fixture_launch_instances(fixture, "S", 16, NULL);
    fixture_run_reconciler_until_idle(fixture);
    assert_int_equal(fixture_get_fleet(fixture)->instances->len, 4);
    assert_int_equal(fixture->cloud->create_call_count, 3);
    assert_contains(fixture_find_backoff(fixture, "S", NM_FAILURE_QUOTA)->message, "vCPU quota");
}

TEST(test_create_moves_entire_gang_to_one_zone_on_failover)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ZONED_M, "");
    nm_fake_cloud_set_capacity(fixture->cloud, "M", "a", 2);
    fixture_launch_instances(fixture, "M", 3, "wide");
    fixture_run_reconciler_until_idle(fixture);
    fixture_launch_instances(fixture, "M", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    for (guint i = 0; i < 4; i++)
        assert_string_equal(fixture_get_instance(fixture, i)->zone, i < 3 ? "b" : "a");
}

TEST(test_reconciler_requests_member_deletion_on_partial_gang_failure)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ZONED_S ZONED_M, "");
    nm_fake_cloud_set_capacity(fixture->cloud, "M", "a", 0);
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    fixture_add_launches(update, "S", 2, "mixed");
    fixture_add_launches(update, "M", 2, "mixed");
    fixture_apply_update(fixture, update);
    fixture_advance_time(fixture, 60);
    assert_int_equal(fixture_get_fleet(fixture)->instances->len, 2);
    assert_true(fixture_get_instance(fixture, 0)->deletion_requested &&
                fixture_get_instance(fixture, 1)->deletion_requested);
    assert_int_equal(fixture->cloud->destroy_call_count, 0);
}

TEST(test_create_retries_with_same_token_on_unknown_outcome)
{
    for (nm_cloud_fault_t fault = NM_FAULT_LOST_REQUEST; fault <= NM_FAULT_LOST_REPLY; fault++) {
        g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ZONED_S, "");
        fixture->cloud->listing_delay_s = fixture->cloud->driver.list_lag_s = 600;
        fixture->cloud->forced_faults[fault] = 1;
        fixture_launch_instances(fixture, "S", 3, NULL);
        fixture->cloud->forced_faults[NM_FAULT_THROTTLED_CREATE] =
            fixture->cloud->forced_faults[NM_FAULT_DENIED_CREATE] = 1;
        fixture_advance_time(fixture, 5);
        assert_int_equal(fixture_count_instances(fixture, NM_REQUESTED), 3);
        fixture_advance_time(fixture, 60);
        assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 3);
        assert_int_equal(fixture->cloud->created_vm_count, 3);
    }
}

TEST(test_reconciler_backs_off_on_auth_error_until_config_change)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture->cloud->forced_faults[NM_FAULT_DENIED_CREATE] = 1;
    fixture_launch_instances(fixture, "S", 2, NULL);
    fixture_run_reconciler_until_idle(fixture);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_int_equal(status->instances->len, 0);
    assert_contains(status->problems[0], "the credentials have expired");
    fixture_set_config(fixture, SIZE_S, "");
    assert_null(fixture_find_backoff(fixture, "S", NM_FAILURE_PROVIDER));
}

static void simulate_boot_failure(reconciler_fixture_t *fixture)
{
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
    fixture_advance_time(fixture, 20);
    fixture_apply_transition(
        fixture, 0,
        (nm_state_transition_t){.to = NM_DESTROYING, .failure = true, .reason = "boot timed out"});
    fixture_advance_time(fixture, 10);
}

TEST(test_circuit_breaker_closes_after_successful_single_node_probe)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S, "backoff.breaker=100s backoff.breaker_failures=2");
    simulate_boot_failure(fixture);
    assert_null(fixture_find_backoff(fixture, "S", NM_FAILURE_BOOT));
    simulate_boot_failure(fixture);
    assert_contains(fixture_find_backoff(fixture, "S", NM_FAILURE_BOOT)->message, "boot timed out");
    fixture_advance_time(fixture, 90);
    simulate_boot_failure(fixture);
    assert_int_equal(fixture_find_backoff(fixture, "S", NM_FAILURE_BOOT)->until_s - fixture->now_s,
                     190);
    fixture_advance_time(fixture, 190);
    assert_int_equal(fixture_launch_instances(fixture, "S", 10, NULL), 1);
    fixture_advance_time(fixture, 20);
    fixture_transition_all_instances(fixture, NM_IDLE);
    assert_int_equal(fixture_launch_instances(fixture, "S", 10, NULL), 10);
}

TEST(test_circuit_breaker_opens_on_failures_after_node_admission)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    for (int i = 0; i < 3; i++) {
        fixture_launch_instances(fixture, "S", 1, NULL);
        fixture_advance_time(fixture, 20);
        fixture_transition_all_instances(fixture, NM_IDLE);
        fixture_apply_transition(fixture, 0,
                                 (nm_state_transition_t){.to = NM_DESTROYING, .failure = true});
        fixture_advance_time(fixture, 10);
    }
    assert_non_null(fixture_find_backoff(fixture, "S", NM_FAILURE_BOOT));
    fixture_set_config(fixture, SIZE_S, "defaults.image=fixed");
    assert_null(fixture_find_backoff(fixture, "S", NM_FAILURE_BOOT));
}

static int64_t get_usable_mib(const reconciler_fixture_t *fixture)
{
    return nm_settings_find_offer(nm_reconciler_get_settings(fixture->reconciler), "S")->usable_mib;
}

TEST(test_offer_observations_keep_minimum_memory_until_image_change)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    int64_t estimate_mib = get_usable_mib(fixture),
            old_digest = nm_reconciler_get_settings(fixture->reconciler)->digest;
    fixture_launch_instances(fixture, "S", 3, NULL);
    fixture_advance_time(fixture, 20);
    fixture_apply_transition(fixture, 0,
                             (nm_state_transition_t){.to = NM_JOINING, .memory_mib = 8000});
    assert_int_equal(get_usable_mib(fixture), 8000);
    assert_int_not_equal(nm_reconciler_get_settings(fixture->reconciler)->digest, old_digest);
    fixture_apply_transition(fixture, 1,
                             (nm_state_transition_t){.to = NM_JOINING, .memory_mib = 7500});
    fixture_apply_transition(fixture, 2,
                             (nm_state_transition_t){.to = NM_JOINING, .memory_mib = 7900});
    fixture_restart_reconciler(fixture);
    assert_int_equal(get_usable_mib(fixture), 7500);
    fixture_set_config(fixture, SIZE_S, "defaults.image=new");
    assert_int_equal(get_usable_mib(fixture), estimate_mib);
}

static reconciler_fixture_t *create_stopped_instance_fixture(void)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(STOPPING_S, "limits.max_nodes=2");
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_advance_time(fixture, 20);
    fixture_transition_all_instances(fixture, NM_STOPPED);
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture_get_instance(fixture, 0)->state, NM_STOPPED);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, 0);
    return fixture;
}

TEST(test_reconciler_restarts_stopped_instance_before_creating_machine)
{
    g_autoptr(reconciler_fixture_t) fixture = create_stopped_instance_fixture();
    assert_int_equal(fixture_launch_instances(fixture, "S", 3, NULL), 2);
    fixture_restart_reconciler(fixture);
    fixture_advance_time(fixture, 120);
    assert_int_equal(fixture->cloud->created_vm_count, 2);
    assert_true(fixture_get_machine(fixture, 0)->booted);
    assert_false(fixture_get_instance(fixture, 0)->lost);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, CENTS(10));
}

TEST(test_reconciler_marks_instance_lost_on_failed_start)
{
    g_autoptr(reconciler_fixture_t) fixture = create_stopped_instance_fixture();
    fixture->cloud->forced_faults[NM_FAULT_FAILED_START] = 1;
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    assert_true(fixture_get_instance(fixture, 0)->lost);
    assert_non_null(fixture_find_backoff(fixture, "S", NM_FAILURE_CAPACITY));
}

TEST(test_reconciler_destroys_outdated_stopped_instance)
{
    g_autoptr(reconciler_fixture_t) fixture = create_stopped_instance_fixture();
    fixture_set_config(fixture, STOPPING_S, "defaults.image=new");
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture->cloud->vms->len, 0);
}

TEST(test_status_reports_first_boot_failure_for_one_hour)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    simulate_boot_failure(fixture);
    fixture_restart_reconciler(fixture);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_int_equal(status->offer_backoffs->len, 1);
    assert_contains(((nm_offer_backoff_t *)status->offer_backoffs->pdata[0])->message,
                    "boot timed out");
    assert_null(*status->problems);
    fixture_advance_time(fixture, 3600);
    g_autoptr(nm_status_t) later_status = fixture_get_status(fixture);
    assert_int_equal(later_status->offer_backoffs->len, 0);
}

TEST(test_launch_validation_credits_disk_price_on_instance_restart)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(
        "- {name: S, cpus: 2, memory: 8GB, price: 0.10, disk: 73GB, disk_price: 0.1,"
        " idle: {after: 5m, down: false}}\n",
        "limits.max_price_per_hour=0.11");
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
    fixture_advance_time(fixture, 20);
    fixture_transition_all_instances(fixture, NM_STOPPED);
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, CENTS(1));
    assert_int_equal(fixture_launch_instances(fixture, "S", 2, NULL), 1);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, CENTS(11));
}

TEST(test_launch_validation_logs_rejection_once_with_limit_name)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "limits.max_nodes=2");
    assert_int_equal(fixture_launch_instances(fixture, "S", 3, "wide"), 0);
    assert_int_equal(fixture_launch_instances(fixture, "S", 4, "wide"), 0);
    assert_int_equal(fixture_count_events(fixture, "refuse", ""), 1);
    assert_int_equal(
        fixture_count_events(fixture, "refuse", "3 nodes would exceed limits.max_nodes=2"), 1);
}

TEST(test_status_reports_no_problem_for_admin_pause_with_any_message)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    nm_query_t query = {.reason = "after the audit, run nodemgr resume"};
    g_free(nm_reconciler_pause_launches(fixture->reconciler, &query, NULL));
    fixture_restart_reconciler(fixture);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_contains(status->pause_reason, query.reason);
    assert_null(status->problems[0]);
}

TEST(test_status_reports_fault_pause_until_admin_pause_replaces_it)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "limits.budget=9/day");
    fixture_crash_reconciler(fixture);
    assert_int_equal(remove(fixture->ledger_path), 0);
    fixture_restart_reconciler(fixture);
    /* The second restart loads the pause that the first restart stored. */
    fixture_restart_reconciler(fixture);
    g_autoptr(nm_status_t) fault_status = fixture_get_status(fixture);
    assert_contains(fault_status->problems[0], "the ledger was lost");

    g_free(nm_reconciler_pause_launches(fixture->reconciler, &(nm_query_t){}, NULL));
    g_autoptr(nm_status_t) admin_status = fixture_get_status(fixture);
    assert_non_null(admin_status->pause_reason);
    assert_null(admin_status->problems[0]);
}

TEST(test_reconciler_keeps_node_admitted_before_start_is_listed)
{
    g_autoptr(reconciler_fixture_t) fixture = create_stopped_instance_fixture();
    /* With driver.start unset, the machine stays stopped in every listing, which simulates listing
     * lag. */
    fixture->cloud->driver.start = NULL;
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_transition_all_instances(fixture, NM_BUSY);
    fixture_restart_reconciler(fixture);
    fixture_advance_time(fixture, 120);
    assert_int_equal(fixture_get_instance(fixture, 0)->state, NM_BUSY);
    assert_false(fixture_get_instance(fixture, 0)->lost);
}

TEST(test_launch_validation_rejects_job_share_above_job_price_limit)
{
    static const struct {
        int node_count;
        const char *gang;
        /* the job's share of each node; negative to omit job_shares, as an older plugin does */
        double fraction;
        int expected_count;
    } cases[] = {
        {1, NULL, 0.5, 1},    {1, NULL, 0.51, 0},   {1, NULL, -1, 1},
        {2, "wide", 0.25, 2}, {2, "wide", 0.26, 0}, {2, NULL, 0.5, 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(reconciler_fixture_t) fixture =
            reconciler_fixture_new(SIZE_G, "limits.max_job_price_per_hour=0.50");
        g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
        fixture_add_launches(update, "G", cases[i].node_count, cases[i].gang);
        if (cases[i].fraction >= 0) {
            fixture_add_job_shares(update, 0, 6, 0.25);
            fixture_add_job_shares(update, 0, 7, cases[i].fraction);
        }
        assert_int_equal(fixture_apply_update(fixture, update), cases[i].expected_count);
        assert_int_equal(fixture_get_fleet(fixture)->instances->len, cases[i].expected_count);
    }
}

TEST(test_launch_validation_frees_fleet_limits_after_job_price_rejection)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(ALL_SIZES, "limits.max_job_price_per_hour=0.50 limits.max_nodes=1");
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    fixture_add_launches(update, "L", 1, NULL);
    fixture_add_job_shares(update, 0, 7, 1);
    fixture_add_launches(update, "M", 1, NULL);
    fixture_add_job_shares(update, 1, 8, 1);
    assert_int_equal(fixture_apply_update(fixture, update), 1);
    assert_string_equal(fixture_get_instance(fixture, 0)->size, "M");
    assert_int_equal(fixture_count_events(fixture, "refuse",
                                          "1.4 would exceed limits.max_job_price_per_hour=0.5"),
                     1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_create_batches_1000_launches_by_size),
        cmocka_unit_test(test_create_completes_with_batch_size_1),
        cmocka_unit_test(test_reconciler_ignores_launches_of_repeated_or_stale_update),
        cmocka_unit_test(test_reconciler_rejects_lost_ledger_update_after_backward_clock_step),
        cmocka_unit_test(test_launch_validation_counts_destroying_instances_toward_fleet_limits),
        cmocka_unit_test(test_launch_validation_rejects_only_gang_with_unknown_offer),
        cmocka_unit_test(test_reconciler_blocks_launches_across_restart_when_paused),
        cmocka_unit_test(test_create_fails_over_to_next_zone_on_capacity_error),
        cmocka_unit_test(test_offer_backoff_doubles_to_maximum_on_repeated_failures_then_expires),
        cmocka_unit_test(test_create_halves_batch_on_quota_rejection),
        cmocka_unit_test(test_create_moves_entire_gang_to_one_zone_on_failover),
        cmocka_unit_test(test_reconciler_requests_member_deletion_on_partial_gang_failure),
        cmocka_unit_test(test_create_retries_with_same_token_on_unknown_outcome),
        cmocka_unit_test(test_reconciler_backs_off_on_auth_error_until_config_change),
        cmocka_unit_test(test_circuit_breaker_closes_after_successful_single_node_probe),
        cmocka_unit_test(test_circuit_breaker_opens_on_failures_after_node_admission),
        cmocka_unit_test(test_offer_observations_keep_minimum_memory_until_image_change),
        cmocka_unit_test(test_reconciler_restarts_stopped_instance_before_creating_machine),
        cmocka_unit_test(test_reconciler_marks_instance_lost_on_failed_start),
        cmocka_unit_test(test_reconciler_destroys_outdated_stopped_instance),
        cmocka_unit_test(test_status_reports_first_boot_failure_for_one_hour),
        cmocka_unit_test(test_launch_validation_credits_disk_price_on_instance_restart),
        cmocka_unit_test(test_launch_validation_logs_rejection_once_with_limit_name),
        cmocka_unit_test(test_status_reports_no_problem_for_admin_pause_with_any_message),
        cmocka_unit_test(test_status_reports_fault_pause_until_admin_pause_replaces_it),
        cmocka_unit_test(test_reconciler_keeps_node_admitted_before_start_is_listed),
        cmocka_unit_test(test_launch_validation_rejects_job_share_above_job_price_limit),
        cmocka_unit_test(test_launch_validation_frees_fleet_limits_after_job_price_rejection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
