/* Runs nm_step and the reconciler on 1,000 jobs while cloud calls and boots fail. */
#include "helper/simulate/simulation.h"
#include "tests/fixtures/reconciler_fixture.h"

constexpr int JOB_COUNT = 1000;

TEST(test_reconciler_leaks_no_instance_with_hung_boots_and_lost_replies)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_S, "");
    g_autoptr(nm_simulation_t) simulation = nm_simulation_new(fixture->config, 1);
    nm_fake_cloud_t *cloud = simulation->cloud;
    cloud->boot_s = cloud->boot_jitter_s = 30;
    cloud->listing_delay_s = cloud->driver.list_lag_s = 60;
    cloud->driver.max_batch_size = 50;
    cloud->forced_faults[NM_FAULT_HUNG_BOOT] = JOB_COUNT / 10;
    cloud->fault_probability[NM_FAULT_LOST_REPLY] = 0.3;
    assert_true(nm_simulation_start_helper(simulation, NULL, NULL));
    for (int i = 0; i < JOB_COUNT; i++)
        nm_slurm_model_submit_job(simulation->slurm,
                                  &(nm_trace_job_t){.cpus = 2, .runtime_s = 7200});

    assert_true(nm_simulation_run_events_until_empty(simulation, simulation->now_s + 86400));
    assert_int_equal(simulation->slurm->finished_job_count, JOB_COUNT);
    assert_int_equal(simulation->slurm->requeued_job_count, 0);
    assert_int_equal(cloud->created_vm_count, JOB_COUNT + JOB_COUNT / 10);
    assert_true(cloud->create_call_count > JOB_COUNT / cloud->driver.max_batch_size + 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reconciler_leaks_no_instance_with_hung_boots_and_lost_replies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
