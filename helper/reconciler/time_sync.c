#include "helper/reconciler/time_sync.h"

struct nm_time_sync {
    const nm_reconciler_hooks_t *hooks;
    nm_clock_t *clock;
    nm_journal_t *journal;
    nm_provider_pool_t *providers;
    nm_backoffs_t *backoffs;
    nm_pass_history_t *passes;
    nm_cost_meter_t *meter;
    nm_instance_store_t *instances;
};

nm_time_sync_t *nm_time_sync_new(const nm_reconciler_hooks_t *hooks, nm_clock_t *clock,
                                 nm_journal_t *journal, nm_provider_pool_t *providers,
                                 nm_backoffs_t *backoffs, nm_pass_history_t *passes,
                                 nm_cost_meter_t *meter, nm_instance_store_t *instances)
{
    nm_time_sync_t *sync = g_new(nm_time_sync_t, 1);
    *sync = (nm_time_sync_t){hooks, clock, journal, providers, backoffs, passes, meter, instances};
    return sync;
}

/* Shifts timestamps by STEP_S, so that every timeout keeps its duration. A capacity hold's until_s
 * is an absolute time that an administrator specified, and is not shifted. */
static void compensate_clock_step(nm_time_sync_t *sync, int64_t step_s)
{
    nm_clock_apply_step(sync->clock, step_s);
    nm_cost_meter_shift_times(sync->meter, nm_instance_store_get_instances(sync->instances),
                              step_s);
    nm_instance_store_shift_times(sync->instances, step_s);
    nm_provider_pool_shift_times(sync->providers, step_s);
    nm_backoffs_shift_times(sync->backoffs, step_s);
    nm_pass_history_clamp_usage_time(sync->passes);
    nm_journal_record_change(sync->journal);
}

void nm_time_sync_advance_time(nm_time_sync_t *sync)
{
    int64_t step_s = nm_clock_refresh_time(sync->clock);
    if (step_s)
        compensate_clock_step(sync, step_s);
    /* If billed_s is in the future, the clock was stepped backward while no helper ran. */
    step_s = nm_clock_get_time_s(sync->clock) - nm_cost_meter_get_billed_s(sync->meter);
    if (step_s < 0)
        compensate_clock_step(sync, step_s);
    nm_cost_meter_accrue_cost(sync->meter);
}

void nm_time_sync_begin_callback(nm_time_sync_t *sync)
{
    nm_time_sync_advance_time(sync);
    if (sync->hooks->request_run)
        sync->hooks->request_run(sync->hooks->data);
}
