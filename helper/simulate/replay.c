#include "helper/simulate/replay.h"

constexpr int LIST_INTERVAL_S = 60;
/* Pending jobs count as never started once no job has run for STALL_TIMEOUT_S. With a budget,
 * BUDGET_STALL_TIMEOUT_S applies instead, which exceeds a month, the longest budget period. */
constexpr int64_t STALL_TIMEOUT_S = 86400;
constexpr int64_t BUDGET_STALL_TIMEOUT_S = 32 * STALL_TIMEOUT_S;
/* Upper bound on the time simulated after the last job, while idle nodes are retired. */
constexpr int MAX_SCALE_DOWN_S = 86400;
constexpr int MAX_BLOCKED_JOBS_PER_CLASS = 16;
constexpr int MAX_SAMPLE_COUNT = 2000;

typedef struct {
    nm_replay_options_t *options;
    nm_simulation_t *simulation;
    nm_budget_meter_t *meter;
    nm_replay_result_t *result;
    int64_t job_count;
    int64_t last_job_end_s;
    bool *has_job_ended; /* indexed by job id - 1 */
} replay_t;

void nm_replay_result_clear(nm_replay_result_t *result)
{
    g_clear_pointer(&result->samples, g_array_unref);
    g_clear_pointer(&result->allowed_jobs, g_array_unref);
    g_clear_pointer(&result->budget_usages, g_ptr_array_unref);
}

void nm_replay_result_add_job(nm_replay_result_t *result, int64_t wait_s)
{
    result->job_count++;
    result->total_wait_s += wait_s;
    result->max_wait_s = MAX(result->max_wait_s, wait_s);
}

nm_replay_sample_t *nm_replay_result_ensure_sample(nm_replay_result_t *result, int64_t index)
{
    if (!result->samples)
        result->samples = g_array_new(false, true, sizeof(nm_replay_sample_t));
    if (index >= result->samples->len)
        g_array_set_size(result->samples, index + 1);
    return &g_array_index(result->samples, nm_replay_sample_t, index);
}

static void on_job_end(const nm_simulated_job_t *job, void *data)
{
    replay_t *replay = data;
    const nm_replay_options_t *options = replay->options;
    nm_replay_result_add_job(replay->result, job->job.start_s - job->job.submit_s);
    replay->last_job_end_s = job->job.end_s;
    replay->has_job_ended[job->job.id - 1] = true;
    if (options->on_progress)
        options->on_progress(replay->result->job_count, replay->job_count, options->data);
}

static int64_t get_sample_index(const replay_t *replay)
{
    return (replay->simulation->now_s - NM_SIMULATION_START_S) / replay->options->sample_interval_s;
}

static int64_t count_pending_jobs(const nm_slurm_model_t *slurm)
{
    return slurm->pending->len + slurm->deferred_job_count;
}

static void record_node_and_job_counts(replay_t *replay)
{
    const nm_simulation_t *simulation = replay->simulation;
    nm_replay_sample_t *sample =
        nm_replay_result_ensure_sample(replay->result, get_sample_index(replay));
    sample->node_count = MAX(sample->node_count, simulation->cloud->vms->len);
    sample->pending_job_count =
        MAX(sample->pending_job_count, count_pending_jobs(simulation->slurm));
}

static void on_step(nm_simulation_t *simulation, const nm_actions_t *actions)
{
    replay_t *replay = simulation->data;
    record_node_and_job_counts(replay);
    nm_budget_meter_record_report(replay->meter, actions->report);
}

/* Doubles options->sample_interval_s, and merges each pair of adjacent samples into one. */
static void double_sample_interval(replay_t *replay)
{
    GArray *samples = replay->result->samples;
    for (guint i = 0; i < samples->len; i++) {
        nm_replay_sample_t sample = g_array_index(samples, nm_replay_sample_t, i);
        nm_replay_sample_t *merged = &g_array_index(samples, nm_replay_sample_t, i / 2);
        if (i % 2) {
            sample.node_count = MAX(sample.node_count, merged->node_count);
            sample.pending_job_count = MAX(sample.pending_job_count, merged->pending_job_count);
        }
        *merged = sample;
    }
    g_array_set_size(samples, (samples->len + 1) / 2);
    replay->options->sample_interval_s *= 2;
}

/* Runs until UNTIL_S or the end of the current sample interval, whichever is earlier. */
static void run_sample_interval(replay_t *replay, int64_t until_s)
{
    if (get_sample_index(replay) >= MAX_SAMPLE_COUNT)
        double_sample_interval(replay);
    int64_t index = get_sample_index(replay);
    int64_t end_s = NM_SIMULATION_START_S + (index + 1) * replay->options->sample_interval_s;
    record_node_and_job_counts(replay);
    nm_budget_meter_run_simulation_until(replay->meter, MIN(until_s, end_s));
    replay->result->cost = nm_fake_cloud_get_cost(replay->simulation->cloud);
    nm_replay_result_ensure_sample(replay->result, index)->cost = replay->result->cost;
}

static void run_replay_until(replay_t *replay, int64_t until_s)
{
    while (replay->simulation->now_s < until_s)
        run_sample_interval(replay, until_s);
}

static int64_t get_scale_down_duration_s(const replay_t *replay)
{
    int64_t idle_s = 2 * replay->options->boot_s;
    NM_EACH (const nm_offer_t, offer, replay->simulation->config->settings->offers)
        if (offer->idle_s != NM_UNLIMITED)
            idle_s = MAX(idle_s, offer->idle_s);
    return MIN(idle_s + LIST_INTERVAL_S, MAX_SCALE_DOWN_S);
}

/* Returns JOBS without those that are still pending with a site_only restriction, which excludes
 * every cloud node. */
static GArray *list_allowed_jobs(const replay_t *replay, const GArray *jobs)
{
    GArray *allowed_jobs = g_array_sized_new(false, false, sizeof(nm_trace_job_t), jobs->len);
    for (guint i = 0; i < jobs->len; i++) {
        const nm_simulated_job_t *job = nm_slurm_model_find_job(replay->simulation->slurm, i + 1);
        if (replay->has_job_ended[i] || (job && !job->job.restriction.site_only))
            g_array_append_val(allowed_jobs, g_array_index(jobs, nm_trace_job_t, i));
    }
    return allowed_jobs;
}

/* Discards the measurements after END_S. COST is the total cost at END_S. */
static void truncate_result(replay_t *replay, int64_t end_s, double cost)
{
    int64_t index = (end_s - NM_SIMULATION_START_S) / replay->options->sample_interval_s;
    replay->result->cost = nm_replay_result_ensure_sample(replay->result, index)->cost = cost;
    g_array_set_size(replay->result->samples, index + 1);
}

/* Runs the replay until every job has ended or the stall timeout expires, and then while idle nodes
 * are retired. Returns the time up to which the cost is measured. */
static int64_t run_remaining_jobs(replay_t *replay, const GArray *jobs)
{
    const nm_simulation_t *simulation = replay->simulation;
    const nm_slurm_model_t *slurm = simulation->slurm;
    int64_t timeout_s =
        simulation->config->settings->budgets->len ? BUDGET_STALL_TIMEOUT_S : STALL_TIMEOUT_S;
    int64_t scale_down_s = get_scale_down_duration_s(replay);
    int64_t end_s = 0;
    double end_cost = 0;
    replay->last_job_end_s = MAX(replay->last_job_end_s, simulation->now_s);
    while (slurm->running->len ||
           (count_pending_jobs(slurm) && simulation->now_s < replay->last_job_end_s + timeout_s)) {
        int64_t due_s = nm_slurm_model_get_next_event_s(slurm);
        run_sample_interval(replay, CLAMP(due_s, simulation->now_s, simulation->now_s + 600) + 1);
        if (end_s < replay->last_job_end_s + scale_down_s) {
            end_s = simulation->now_s;
            end_cost = replay->result->cost;
        }
    }
    run_replay_until(replay, replay->last_job_end_s + scale_down_s);
    replay->result->allowed_jobs = list_allowed_jobs(replay, jobs);
    if (replay->result->allowed_jobs->len == jobs->len)
        return simulation->now_s;
    /* The baselines omit the jobs that are not in allowed_jobs, so discard the cost accrued after
     * end_s, while only those jobs were pending. */
    truncate_result(replay, end_s, end_cost);
    return end_s;
}

bool nm_replay_run_jobs(nm_replay_options_t *options, const GArray *jobs, const nm_config_t *config,
                        nm_replay_result_t *result, GError **error)
{
    g_autoptr(nm_simulation_t) simulation = nm_simulation_new(config, 1);
    g_autoptr(nm_budget_meter_t) meter = nm_budget_meter_new(simulation);
    g_autofree bool *has_job_ended = g_new0(bool, jobs->len);
    replay_t replay = {options, simulation, meter, result, jobs->len, 0, has_job_ended};
    simulation->cloud->boot_s = options->boot_s;
    simulation->cloud->min_billed_s = options->min_billed_s;
    simulation->cloud->driver.list_interval_s = LIST_INTERVAL_S;
    simulation->slurm->backfill_interval_s = options->backfill_interval_s;
    simulation->slurm->on_job_end = on_job_end;
    simulation->slurm->max_blocked_jobs_per_class = MAX_BLOCKED_JOBS_PER_CLASS;
    simulation->on_step = on_step;
    simulation->data = simulation->slurm->data = &replay;
    if (!nm_simulation_start_helper(simulation, NULL, error))
        return false;

    for (guint i = 0; i < jobs->len; i++) {
        const nm_trace_job_t *job = &g_array_index(jobs, nm_trace_job_t, i);
        run_replay_until(&replay, NM_SIMULATION_START_S + job->submit_s);
        nm_trace_job_t spec = *job;
        /* A logged runtime_s exceeds time_limit_s only if an administrator extended the time limit,
         * or by Slurm's KillWait delay. Under a budget, raise time_limit_s to cover runtime_s. */
        if (config->settings->budgets->len && spec.time_limit_s)
            spec.time_limit_s = MAX(spec.time_limit_s, spec.runtime_s);
        nm_slurm_model_submit_job(simulation->slurm, &spec);
    }
    int64_t end_s = run_remaining_jobs(&replay, jobs);
    result->budget_usages = nm_budget_meter_list_usage(meter, end_s);
    result->launch_count = simulation->cloud->created_vm_count;
    return true;
}
