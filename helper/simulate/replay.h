/* Replays a job log under nodemgr and measures the cost and the wait times. */
#pragma once

#include "helper/simulate/budget_usage.h"
#include "helper/simulate/trace.h"

typedef struct {
    int64_t boot_s;
    int64_t min_billed_s;
    int64_t backfill_interval_s;
    /* nm_replay_run_jobs doubles this interval whenever the sample count reaches
     * MAX_SAMPLE_COUNT. */
    int64_t sample_interval_s;
    /* Optional callback that receives the progress of the replay. */
    void (*on_progress)(int64_t finished_job_count, int64_t job_count, void *data);
    void *data;
} nm_replay_options_t;

/* The maximum node count and pending job count within one sample interval, and the cumulative cost
 * at the end of that interval. */
typedef struct {
    int64_t node_count;
    int64_t pending_job_count;
    double cost;
} nm_replay_sample_t;

typedef struct {
    int64_t job_count; /* jobs that ran */
    int64_t launch_count;
    int64_t total_wait_s;
    int64_t max_wait_s;
    double cost;
    GArray *samples; /* one nm_replay_sample_t per sample interval */

    /* Only nm_replay_run_jobs sets the fields below. */
    /* nm_trace_job_t: the replayed jobs, except those that a budget or burst_accounts never allows
     * to start. */
    GArray *allowed_jobs;
    GPtrArray *budget_usages; /* spending per budget, as nm_budget_usage_t */
} nm_replay_result_t;

void nm_replay_result_clear(nm_replay_result_t *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_replay_result_t, nm_replay_result_clear)
void nm_replay_result_add_job(nm_replay_result_t *result, int64_t wait_s);
/* Returns the sample at INDEX, extending result->samples with zeroed samples if necessary. */
nm_replay_sample_t *nm_replay_result_ensure_sample(nm_replay_result_t *result, int64_t index);

/* JOBS must come from nm_trace_fit_jobs_to_offers. Fails only if the reconciler cannot start. */
bool nm_replay_run_jobs(nm_replay_options_t *options, const GArray *jobs, const nm_config_t *config,
                        nm_replay_result_t *result, GError **error);
