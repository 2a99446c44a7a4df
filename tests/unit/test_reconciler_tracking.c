/* Tests that no cloud fault causes a leaked, duplicated or prematurely deleted instance. */
#include "tests/fixtures/reconciler_fixture.h"

#include <stdio.h>

#define TWO_PROVIDERS                                                                              \
    "providers.primary.driver=local providers.secondary.driver=local "                             \
    "providers.secondary.region=secondary"
#define SECONDARY_M "- {name: M, cpus: 8, memory: 32GB, price: 0.36, provider: secondary}\n"

static reconciler_fixture_t *create_busy_fleet_fixture(int count, const char *settings)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(ALL_SIZES, settings);
    fixture_launch_instances(fixture, "S", count, NULL);
    fixture_advance_time(fixture, 20);
    fixture_transition_all_instances(fixture, NM_BUSY);
    return fixture;
}

static void assert_release_deletes_all_instances(reconciler_fixture_t *fixture)
{
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 300);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_int_equal(fixture->cloud->vms->len + fixture->secondary_cloud->vms->len, 0);
    assert_int_equal(status->instances->len, 0);
    assert_int_equal(status->created_count,
                     fixture->cloud->created_vm_count + fixture->secondary_cloud->created_vm_count);
    assert_int_equal(status->destroyed_count, status->created_count);
}

TEST(test_reconciler_retries_failed_destroy_and_continues_billing)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
    fixture->cloud->forced_faults[NM_FAULT_FAILED_DESTROY] = 3;
    fixture->cloud->forced_faults[NM_FAULT_IGNORED_DESTROY] = 1;
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 52);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_int_equal(status->price, CENTS(10));
    assert_int_equal(status->spent, CENTS(10) * 72 / 3600);
    assert_release_deletes_all_instances(fixture);
    assert_int_equal(fixture->cloud->destroy_call_count, 5);
}

TEST(test_reconciler_destroys_other_machines_after_rejected_destroy)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(100, "");
    fixture_get_machine(fixture, 37)->locked = true;
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 30);
    assert_int_equal(fixture->cloud->vms->len, 1);
    fixture_advance_time(fixture, 1000);
    assert_in_range(fixture->cloud->destroy_call_count, 1, 50);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_contains(status->problems[g_strv_length(status->problems) - 1], "still billed");
}

TEST(test_reconciler_launches_no_duplicate_after_crash_during_create)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    fixture->cloud->listing_delay_s = fixture->cloud->driver.list_lag_s = 60;
    fixture_launch_instances(fixture, "S", 4, NULL);
    fixture_restart_reconciler(fixture);
    fixture_advance_time(fixture, 120);
    assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 4);
    assert_int_equal(fixture->cloud->created_vm_count, 4);
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_ignores_machines_of_other_cluster)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(2, "cluster=first");
    fixture_crash_reconciler(fixture);
    nm_string_replace_value(&fixture->ledger_path, ":memory:");
    fixture_set_config(fixture, ALL_SIZES, "cluster=second");
    fixture_restart_reconciler(fixture);
    fixture_launch_instances(fixture, "M", 1, NULL);
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture_get_fleet(fixture)->instances->len, 1);
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 60);
    assert_int_equal(fixture->cloud->vms->len, 2);
}

TEST(test_reconciler_marks_machine_gone_when_address_is_reused)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
    nm_fake_cloud_set_vm_state(fixture->cloud, fixture_get_machine(fixture, 0),
                               NM_MACHINE_DESTROYED);
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_advance_time(fixture, 30);
    assert_string_equal(fixture_get_instance(fixture, 0)->address,
                        fixture_get_instance(fixture, 1)->address);
    assert_true(fixture_get_instance(fixture, 0)->lost &&
                !fixture_get_instance(fixture, 0)->unlisted);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, 0);
    assert_false(fixture_get_instance(fixture, 1)->lost);
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_leaks_no_machine_with_lost_responses_and_listing_lag)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
    fixture->cloud->driver.max_batch_size = 20;
    fixture->cloud->call_latency_s = 1;
    fixture->cloud->listing_delay_s = fixture->cloud->driver.list_lag_s = 30;
    for (nm_cloud_fault_t fault = 0; fault < NM_FAULT_COUNT; fault++)
        fixture->cloud->fault_probability[fault] = fault == NM_FAULT_DENIED_CREATE ? 0 : 0.1;
    fixture->cloud->fault_probability[NM_FAULT_LATE_NO_CAPACITY] =
        fixture->cloud->fault_probability[NM_FAULT_FAILED_BOOT] = 0;
    fixture_launch_instances(fixture, "S", 1000, NULL);
    fixture_advance_time(fixture, 300);
    assert_int_equal(fixture->cloud->created_vm_count, 1000);
    assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 1000);
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_destroys_instance_released_during_create)
{
    for (nm_cloud_fault_t fault = NM_FAULT_LOST_REQUEST; fault <= NM_FAULT_FAILED_BOOT; fault++) {
        g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(ALL_SIZES, "");
        fixture->cloud->listing_delay_s = fixture->cloud->driver.list_lag_s = 60;
        fixture->cloud->forced_faults[fault] = 1;
        fixture_launch_instances(fixture, "S", 2, NULL);
        fixture_transition_all_instances(fixture, NM_DESTROYING);
        fixture_advance_time(fixture, 30);
        assert_int_equal(fixture_count_instances(fixture, NM_DESTROYING), 2);
        assert_release_deletes_all_instances(fixture);
        assert_int_equal(fixture->cloud->create_call_count, 1);
    }
}

TEST(test_reconciler_keeps_unlisted_machine_on_clock_step_during_restart)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture->cloud->listing_delay_s = fixture->cloud->driver.list_lag_s = 60;
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    fixture_crash_reconciler(fixture);
    fixture->clock_offset_s = 3600;
    fixture_restart_reconciler(fixture);
    fixture_advance_time(fixture, 100);
    assert_int_equal(fixture_count_events(fixture, "lost", ""), 0);
}

TEST(test_reconciler_keeps_machine_missing_from_one_listing)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
    fixture->cloud->listing_delay_s = 1000;
    for (int64_t list_call_count = fixture->cloud->list_call_count;
         fixture->cloud->list_call_count == list_call_count;)
        fixture_advance_time(fixture, 1);
    fixture->cloud->listing_delay_s = 0;
    fixture_advance_time(fixture, 60);
    assert_int_equal(fixture_count_events(fixture, "lost", ""), 0);
}

TEST(test_reconciler_marks_stopped_or_failed_machine_lost_without_destroy)
{
    for (nm_machine_state_t machine_state = NM_MACHINE_STOPPING;
         machine_state <= NM_MACHINE_DESTROYING; machine_state++) {
        g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
        nm_fake_cloud_set_vm_state(fixture->cloud, fixture_get_machine(fixture, 0), machine_state);
        fixture_advance_time(fixture, 15);
        assert_true(fixture_get_instance(fixture, 0)->lost);
        fixture_advance_time(fixture, 3600);
        assert_int_equal(fixture->cloud->destroy_call_count, 0);
    }
}

TEST(test_reconciler_counts_no_boot_failure_for_late_capacity_error)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S, "backoff.breaker_failures=1");
    fixture->cloud->forced_faults[NM_FAULT_LATE_NO_CAPACITY] = 1;
    fixture_launch_instances(fixture, "S", 2, "pair");
    fixture_advance_time(fixture, 20);
    assert_true(fixture_get_instance(fixture, 1)->deletion_requested);
    fixture_apply_transition(fixture, 0,
                             (nm_state_transition_t){.to = NM_DESTROYING, .failure = true});
    assert_non_null(fixture_find_backoff(fixture, "S", NM_FAILURE_CAPACITY));
    assert_null(fixture_find_backoff(fixture, "S", NM_FAILURE_BOOT));
}

TEST(test_reconciler_keeps_list_call_count_constant_as_fleet_grows)
{
    g_autoptr(reconciler_fixture_t) small_fixture = create_busy_fleet_fixture(1, "");
    g_autoptr(reconciler_fixture_t) large_fixture = create_busy_fleet_fixture(500, "");
    fixture_advance_time(small_fixture, 600);
    fixture_advance_time(large_fixture, 600);
    assert_int_equal(large_fixture->cloud->list_call_count, small_fixture->cloud->list_call_count);
    assert_in_range(large_fixture->cloud->list_call_count, 30, 50);
}

TEST(test_reconciler_defers_destroy_and_reports_error_while_listings_fail)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(2, "");
    int64_t list_call_count = fixture->cloud->list_call_count;
    fixture->cloud->fault_probability[NM_FAULT_FAILED_LIST] = 1;
    fixture_advance_time(fixture, 60);
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 540);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    const nm_provider_status_t *provider_status = status->providers->pdata[0];
    assert_true(fixture_get_instance(fixture, 0)->listing_stale);
    assert_int_equal(fixture->cloud->destroy_call_count, 0);
    assert_in_range(fixture->cloud->list_call_count - list_call_count, 5, 20);
    assert_in_range(fixture->now_s - provider_status->listed_s, 600, 615);
    assert_in_range(provider_status->retry_s - fixture->now_s, 1, 64);
    assert_contains(provider_status->error, "too many requests");
    assert_int_equal(fixture_count_events(fixture, "error", "too many requests"), 1);
    fixture->cloud->fault_probability[NM_FAULT_FAILED_LIST] = 0;
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_reports_no_capacity_error_for_throttling_at_startup)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    fixture->cloud->forced_faults[NM_FAULT_FAILED_LIST] =
        fixture->cloud->forced_faults[NM_FAULT_THROTTLED_CREATE] = 3;
    fixture_restart_reconciler(fixture);
    assert_false(fixture_get_fleet(fixture)->initial_sync_done);
    assert_contains(fixture_find_backoff(fixture, "S", NM_FAILURE_PROVIDER)->message,
                    "too many requests");
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture_count_instances(fixture, NM_BOOTING), 1);
    assert_int_equal(fixture_get_fleet(fixture)->offer_backoffs->len, 0);
}

TEST(test_destroy_waits_for_first_update_after_restart)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
    fixture->cloud->forced_faults[NM_FAULT_FAILED_DESTROY] = 1;
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_crash_reconciler(fixture);
    fixture_start_reconciler(fixture);
    fixture_advance_time(fixture, 300);
    assert_int_equal(fixture->cloud->vms->len, 1);
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_updates_listing_freshness_between_runs)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
    fixture_crash_reconciler(fixture);
    fixture_start_reconciler(fixture);
    nm_reconciler_run_iteration(fixture->reconciler);
    assert_false(fixture_get_fleet(fixture)->initial_sync_done);
    nm_fake_cloud_advance_clock(fixture->cloud, fixture->now_s);
    assert_true(fixture_get_fleet(fixture)->initial_sync_done);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);

    fixture_run_reconciler_until_idle(fixture);
    fixture->now_s += 600; /* simulates a helper process that was suspended for 600 s */
    assert_true(fixture_get_instance(fixture, 0)->listing_stale);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);
}

TEST(test_reconciler_uses_other_provider_during_provider_outage)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S SECONDARY_M, TWO_PROVIDERS);
    fixture_launch_instances(fixture, "M", 1, NULL);
    fixture_advance_time(fixture, 20);
    fixture->secondary_cloud->fault_probability[NM_FAULT_FAILED_LIST] = 1;
    fixture_restart_reconciler(fixture);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
    fixture_advance_time(fixture, 20);
    assert_true(fixture_get_instance(fixture, 0)->listing_stale &&
                !fixture_get_instance(fixture, 1)->listing_stale);
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 20);
    assert_int_equal(fixture->cloud->vms->len, 0);
    assert_int_equal(fixture->secondary_cloud->vms->len, 1);
}

TEST(test_reconciler_counts_machine_listed_by_two_providers_once)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(
        SIZE_S SECONDARY_M, "providers.primary.driver=local providers.secondary.driver=local");
    fixture->cloud->forced_faults[NM_FAULT_LOST_REPLY] = 1;
    fixture_launch_instances(fixture, "M", 2, NULL);
    fixture_advance_time(fixture, 60);
    assert_int_equal(fixture_get_fleet(fixture)->instances->len, 2);
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_keeps_instances_after_provider_config_change)
{
    static const char *const config_changes[] = {
        "providers.local.region=secondary", "cluster=renamed",
        "providers.new.driver=local providers.new.region=secondary",
        "providers.renamed.driver=local"};
    for (size_t i = 0; i < G_N_ELEMENTS(config_changes); i++) {
        g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(2, "");
        fixture_set_config(fixture, ALL_SIZES, config_changes[i]);
        fixture_advance_time(fixture, 60);
        fixture_restart_reconciler(fixture);
        assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 1);
        fixture_advance_time(fixture, 600);
        assert_int_equal(fixture_count_events(fixture, "lost", "") +
                             fixture_count_events(fixture, "adopt", ""),
                         0);
        assert_release_deletes_all_instances(fixture);
        g_autoptr(nm_status_t) status = fixture_get_status(fixture);
        assert_int_equal(status->providers->len, 1);
    }
}

TEST(test_reconciler_deletes_abandoned_provider_instance_only_on_retire)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(2, "");
    fixture->cloud->fault_probability[NM_FAULT_FAILED_LIST] = 1;
    fixture_set_config(fixture, ALL_SIZES, "providers.local.region=secondary");
    fixture_advance_time(fixture, 600);
    g_autofree char *response =
        nm_reconciler_retire_node(fixture->reconciler, &(nm_query_t){.name = "nm-i1"}, NULL);
    assert_contains(response, "destroy its instance yourself");
    assert_true(!fixture_get_instance(fixture, 0)->listing_stale &&
                fixture_get_instance(fixture, 1)->listing_stale);
    g_free(nm_reconciler_wind_down_fleet(fixture->reconciler, &(nm_query_t){}, NULL));
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 600);
    assert_int_equal(fixture_get_fleet(fixture)->instances->len, 1);
    assert_string_equal(fixture_get_instance(fixture, 0)->name, "nm-i2");
}

TEST(test_reconciler_pauses_launches_without_leak_on_duplicate_machine_id)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S SECONDARY_M, TWO_PROVIDERS);
    nm_string_replace_value(&fixture->secondary_cloud->name, fixture->cloud->name);
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_advance_time(fixture, 20);
    fixture_launch_instances(fixture, "M", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    assert_int_equal(fixture_launch_instances(fixture, "M", 1, NULL), 0);
    g_free(nm_reconciler_resume_launches(fixture->reconciler, NULL, NULL));
    fixture_advance_time(fixture, 60);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_contains(status->problems[0],
                    "providers primary and secondary each have a machine with the id i1");

    fixture_transition_all_instances(fixture, NM_DESTROYING);
    fixture_advance_time(fixture, 120);
    assert_string_equal(fixture_get_instance(fixture, 0)->size, "M");
    assert_release_deletes_all_instances(fixture);
}

TEST(test_reconciler_cancels_abandoned_provider_launch_after_boot_timeout)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S, "limits.max_nodes=4 timeouts.boot=600s");
    fixture->cloud->fault_probability[NM_FAULT_LOST_REQUEST] =
        fixture->cloud->fault_probability[NM_FAULT_FAILED_LIST] = 1;
    fixture_launch_instances(fixture, "S", 4, NULL);
    fixture_advance_time(fixture, 120);
    fixture_set_config(fixture, SIZE_S,
                       "limits.max_nodes=4 timeouts.boot=600s providers.local.region=secondary");
    fixture_advance_time(fixture, 300);
    assert_int_equal(fixture_launch_instances(fixture, "S", 4, NULL), 0);
    fixture_advance_time(fixture, 400);
    assert_int_equal(fixture_count_events(fixture, "error", "tagged nodemgr-token=n"), 1);
    assert_true(fixture_get_fleet(fixture)->initial_sync_done);
    assert_int_equal(fixture_launch_instances(fixture, "S", 4, NULL), 4);
}

TEST(test_reconciler_defers_prefix_change_while_old_nodes_exist)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "prefix=old");
    fixture_set_config(fixture, ALL_SIZES, "prefix=new");
    fixture_restart_reconciler(fixture);
    assert_string_equal(nm_reconciler_get_settings(fixture->reconciler)->prefix, "old");
    assert_true(fixture_get_instance(fixture, 0)->outdated);
    assert_int_equal(fixture_launch_instances(fixture, "S", 1, NULL), 0);
    assert_release_deletes_all_instances(fixture);
    fixture_launch_instances(fixture, "S", 1, NULL);
    fixture_run_reconciler_until_idle(fixture);
    assert_string_equal(fixture_get_instance(fixture, 0)->name, "new-i2");
}

TEST(test_adoption_keeps_old_prefix_and_marks_instance_outdated)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "prefix=old");
    fixture_set_config(fixture, ALL_SIZES, "prefix=new");
    fixture_crash_reconciler(fixture);
    assert_int_equal(remove(fixture->ledger_path), 0);
    fixture_restart_reconciler(fixture);
    assert_string_equal(nm_reconciler_get_settings(fixture->reconciler)->prefix, "new");
    assert_string_equal(fixture_get_instance(fixture, 0)->name, "old-i1");
    assert_true(fixture_get_instance(fixture, 0)->outdated);
}

TEST(test_node_admission_waits_for_dns_until_boot_timeout)
{
    g_autoptr(reconciler_fixture_t) fixture =
        reconciler_fixture_new(SIZE_S, "hosts_file=/nonexistent timeouts.boot=100s");
    fixture_launch_instances(fixture, "S", 2, NULL);
    fixture_advance_time(fixture, 20);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(names, fixture_get_instance(fixture, 0)->name,
                        fixture_get_instance(fixture, 0)->address);
    nm_reconciler_set_published_names(fixture->reconciler, names);
    fixture_transition_all_instances(fixture, NM_JOINING);
    assert_true(!fixture_get_instance(fixture, 0)->dns_pending &&
                fixture_get_instance(fixture, 1)->dns_pending);
    fixture_advance_time(fixture, 80);
    assert_true(!fixture_get_instance(fixture, 0)->deletion_requested &&
                fixture_get_instance(fixture, 1)->deletion_requested);
}

TEST(test_reconciler_releases_protected_node_only_after_retire)
{
    g_autoptr(reconciler_fixture_t) fixture = create_busy_fleet_fixture(1, "");
    g_free(nm_reconciler_protect_node(fixture->reconciler, &(nm_query_t){.name = "nm-i1"}, NULL));
    fixture_restart_reconciler(fixture);
    fixture_transition_all_instances(fixture, NM_DESTROYING);
    assert_int_equal(fixture_count_instances(fixture, NM_BUSY), 1);
    g_free(nm_reconciler_retire_node(fixture->reconciler, &(nm_query_t){.name = "nm-i1"}, NULL));
    assert_release_deletes_all_instances(fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reconciler_retries_failed_destroy_and_continues_billing),
        cmocka_unit_test(test_reconciler_destroys_other_machines_after_rejected_destroy),
        cmocka_unit_test(test_reconciler_launches_no_duplicate_after_crash_during_create),
        cmocka_unit_test(test_reconciler_ignores_machines_of_other_cluster),
        cmocka_unit_test(test_reconciler_marks_machine_gone_when_address_is_reused),
        cmocka_unit_test(test_reconciler_leaks_no_machine_with_lost_responses_and_listing_lag),
        cmocka_unit_test(test_reconciler_destroys_instance_released_during_create),
        cmocka_unit_test(test_reconciler_keeps_unlisted_machine_on_clock_step_during_restart),
        cmocka_unit_test(test_reconciler_keeps_machine_missing_from_one_listing),
        cmocka_unit_test(test_reconciler_marks_stopped_or_failed_machine_lost_without_destroy),
        cmocka_unit_test(test_reconciler_counts_no_boot_failure_for_late_capacity_error),
        cmocka_unit_test(test_reconciler_keeps_list_call_count_constant_as_fleet_grows),
        cmocka_unit_test(test_reconciler_defers_destroy_and_reports_error_while_listings_fail),
        cmocka_unit_test(test_reconciler_reports_no_capacity_error_for_throttling_at_startup),
        cmocka_unit_test(test_destroy_waits_for_first_update_after_restart),
        cmocka_unit_test(test_reconciler_updates_listing_freshness_between_runs),
        cmocka_unit_test(test_reconciler_uses_other_provider_during_provider_outage),
        cmocka_unit_test(test_reconciler_counts_machine_listed_by_two_providers_once),
        cmocka_unit_test(test_reconciler_keeps_instances_after_provider_config_change),
        cmocka_unit_test(test_reconciler_deletes_abandoned_provider_instance_only_on_retire),
        cmocka_unit_test(test_reconciler_pauses_launches_without_leak_on_duplicate_machine_id),
        cmocka_unit_test(test_reconciler_cancels_abandoned_provider_launch_after_boot_timeout),
        cmocka_unit_test(test_reconciler_defers_prefix_change_while_old_nodes_exist),
        cmocka_unit_test(test_adoption_keeps_old_prefix_and_marks_instance_outdated),
        cmocka_unit_test(test_node_admission_waits_for_dns_until_boot_timeout),
        cmocka_unit_test(test_reconciler_releases_protected_node_only_after_retire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
