#include "helper/reconciler/node_timeline.h"

typedef struct {
    nm_usage_t usage;         /* first member, so a pointer to this struct is an nm_usage_t * */
    int64_t reported_start_s; /* Slurm's start time, which a clock step does not shift */
    /* NULL if nm_usage_is_launch is true, or if the job run was settled and removed. */
    nm_job_run_t *run;
    bool is_final;             /* the usage's charge can no longer change */
    nm_exact_cost_t unsettled; /* the usage's unsettled cost; valid if is_final */
} tracked_usage_t;

struct nm_node_timeline {
    nm_job_costs_t *job_costs;
    nm_node_history_t history;
    bool is_open; /* the last interval has not ended */
    /* The earliest time at which another usage's charge can become final; reset to 0 when the
     * history changes. */
    int64_t next_check_s;
};

static void clear_final_cost(tracked_usage_t *tracked)
{
    if (!tracked->is_final)
        return;
    tracked->is_final = false;
    tracked->run->final_usage_count--;
    tracked->run->unsettled -= tracked->unsettled;
}

static void clear_final_costs(nm_node_timeline_t *timeline)
{
    NM_EACH (tracked_usage_t, tracked, timeline->history.usages)
        clear_final_cost(tracked);
    timeline->next_check_s = 0;
}

static void free_tracked_usage(void *value)
{
    tracked_usage_t *tracked = value;
    clear_final_cost(tracked);
    if (tracked->run)
        tracked->run->usage_count--;
    nm_usage_free(tracked);
}

nm_node_timeline_t *nm_node_timeline_new(nm_job_costs_t *job_costs)
{
    nm_node_timeline_t *timeline = g_new0(nm_node_timeline_t, 1);
    timeline->job_costs = job_costs;
    timeline->history.intervals = g_ptr_array_new_with_free_func(nm_billing_interval_free);
    timeline->history.usages = g_ptr_array_new_with_free_func(free_tracked_usage);
    return timeline;
}

void nm_node_timeline_free(void *value)
{
    nm_node_timeline_t *timeline = value;
    g_ptr_array_unref(timeline->history.intervals);
    g_ptr_array_unref(timeline->history.usages);
    g_free(timeline);
}

static nm_billing_interval_t *get_last_interval(const nm_node_timeline_t *timeline)
{
    return timeline->history.intervals->pdata[timeline->history.intervals->len - 1];
}

const nm_node_history_t *nm_node_timeline_get_history(nm_node_timeline_t *timeline, int64_t time_s)
{
    if (timeline->is_open)
        get_last_interval(timeline)->to_s = time_s;
    return &timeline->history;
}

void nm_node_timeline_begin_interval(nm_node_timeline_t *timeline, nm_billing_interval_t *interval)
{
    GPtrArray *intervals = nm_node_timeline_get_history(timeline, interval->from_s)->intervals;
    if (timeline->is_open && get_last_interval(timeline)->from_s >= interval->from_s)
        g_ptr_array_remove_index(intervals, intervals->len - 1);
    timeline->is_open = interval->price != 0;
    timeline->next_check_s = 0;
    if (timeline->is_open)
        g_ptr_array_add(intervals, interval);
    else
        nm_billing_interval_free(interval);
}

/* Returns USAGE's new entry, which the caller must add to the history. */
static tracked_usage_t *track_usage(nm_node_timeline_t *timeline, const nm_usage_t *usage,
                                    int64_t settled_s)
{
    tracked_usage_t *tracked = g_realloc(nm_usage_copy(usage), sizeof *tracked);
    *tracked = (tracked_usage_t){tracked->usage, .reported_start_s = usage->start_s};
    timeline->next_check_s = 0;
    if (nm_usage_is_launch(usage))
        return tracked;
    tracked->run = nm_job_costs_find_run(timeline->job_costs, usage);
    if (!tracked->run && (!usage->end_s || usage->end_s >= settled_s))
        tracked->run = nm_job_costs_add_run(timeline->job_costs, usage);
    if (tracked->run)
        tracked->run->usage_count++;
    return tracked;
}

void nm_node_timeline_load_history(nm_node_timeline_t *timeline, const nm_node_history_t *history,
                                   int64_t settled_s, int64_t billed_s)
{
    /* A timestamp after BILLED_S was recorded before a backward clock step, and its cost was
     * settled at that step. */
    g_ptr_array_set_size(timeline->history.intervals, 0);
    NM_EACH (const nm_billing_interval_t, interval, history->intervals)
        if (interval->to_s <= billed_s)
            g_ptr_array_add(timeline->history.intervals, nm_billing_interval_copy(interval));
    NM_EACH (const nm_usage_t, usage, history->usages) {
        if (!usage->job)
            continue;
        tracked_usage_t *tracked = track_usage(timeline, usage, settled_s);
        if (usage->start_s > billed_s && !usage->end_s)
            tracked->usage.start_s = settled_s;
        g_ptr_array_add(timeline->history.usages, tracked);
    }
}

void nm_node_timeline_add_usage(nm_node_timeline_t *timeline, const nm_usage_t *usage,
                                int64_t settled_s)
{
    GPtrArray *usages = timeline->history.usages;
    tracked_usage_t *tracked = track_usage(timeline, usage, settled_s);
    for (guint i = usages->len; i-- > 0;) {
        const tracked_usage_t *replaced = usages->pdata[i];
        if (replaced->reported_start_s == usage->start_s &&
            g_str_equal(replaced->usage.job, usage->job)) {
            tracked->usage.start_s = replaced->usage.start_s;
            g_ptr_array_remove_index(usages, i);
            break;
        }
    }
    g_ptr_array_add(usages, tracked);
}

void nm_node_timeline_end_usages(nm_node_timeline_t *timeline, int64_t end_s)
{
    NM_EACH (nm_usage_t, usage, timeline->history.usages)
        usage->end_s = usage->end_s ?: end_s;
    timeline->next_check_s = 0;
}

void nm_node_timeline_store_usages(const nm_node_timeline_t *timeline, nm_ledger_t *ledger)
{
    NM_EACH (const tracked_usage_t, tracked, timeline->history.usages) {
        nm_usage_t *usage = nm_usage_copy(&tracked->usage);
        usage->start_s = tracked->reported_start_s;
        nm_ledger_add_usage(ledger, usage);
    }
}

void nm_node_timeline_settle_jobs(nm_node_timeline_t *timeline, int64_t from_s, int64_t to_s)
{
    g_autofree nm_cost_breakdown_t *charges =
        nm_attribution_compute_charges(&timeline->history, from_s, to_s);
    clear_final_costs(timeline);
    for (guint i = 0; i < timeline->history.usages->len; i++) {
        const tracked_usage_t *tracked = timeline->history.usages->pdata[i];
        if (tracked->run)
            tracked->run->settled += nm_cost_breakdown_get_total(&charges[i]);
    }
}

/* Returns the time from which the charge of the ended USAGE is final. LAST_END_S is the latest end
 * of any job on the node; only the jobs that ended at LAST_END_S are still charged for the node's
 * idle time. */
static int64_t get_finalization_time_s(const nm_node_timeline_t *timeline, const nm_usage_t *usage,
                                       int64_t last_end_s, int64_t charge_end_s)
{
    if (!timeline->is_open || get_last_interval(timeline)->phase == NM_PHASE_STOPPED)
        return 0;
    /* Other jobs can still end in the same second as USAGE. */
    int64_t final_s = MAX(usage->start_s + NM_FIRST_JOBS_WINDOW_S, usage->end_s) + 1;
    return usage->end_s < last_end_s ? final_s : MAX(charge_end_s, final_s);
}

void nm_node_timeline_finalize_jobs(nm_node_timeline_t *timeline, int64_t settled_s,
                                    int64_t known_s, int64_t billed_s)
{
    if (known_s < timeline->next_check_s)
        return;
    timeline->next_check_s = NM_UNLIMITED;
    const nm_node_history_t *history = nm_node_timeline_get_history(timeline, billed_s);
    int64_t last_end_s = 0;
    NM_EACH (const nm_usage_t, usage, history->usages)
        last_end_s = MAX(last_end_s, usage->end_s ?: NM_UNLIMITED);
    int64_t charge_end_s =
        last_end_s == NM_UNLIMITED ? NM_UNLIMITED : nm_attribution_get_charge_end_s(history);
    g_autofree nm_cost_breakdown_t *charges = NULL;
    for (guint i = 0; i < history->usages->len; i++) {
        tracked_usage_t *tracked = history->usages->pdata[i];
        if (!tracked->run || tracked->is_final || !tracked->usage.end_s)
            continue;
        int64_t final_s =
            get_finalization_time_s(timeline, &tracked->usage, last_end_s, charge_end_s);
        if (known_s < final_s) {
            timeline->next_check_s = MIN(timeline->next_check_s, final_s);
            continue;
        }
        charges = charges ?: nm_attribution_compute_charges(history, settled_s, billed_s);
        tracked->is_final = true;
        tracked->unsettled = nm_cost_breakdown_get_total(&charges[i]);
        tracked->run->unsettled += tracked->unsettled;
        tracked->run->final_usage_count++;
        nm_job_costs_queue_final_cost(timeline->job_costs, tracked->run, tracked->usage.job_id);
    }
}

bool nm_node_timeline_remove_settled_records(nm_node_timeline_t *timeline, int64_t settled_s)
{
    GPtrArray *intervals = timeline->history.intervals, *usages = timeline->history.usages;
    int64_t cutoff_s = settled_s - nm_attribution_get_context_window_s(intervals);
    guint removed_count = 0;
    while (removed_count + timeline->is_open < intervals->len &&
           ((nm_billing_interval_t *)intervals->pdata[removed_count])->to_s < cutoff_s)
        removed_count++;
    g_ptr_array_remove_range(intervals, 0, removed_count);
    for (guint i = usages->len; i-- > 0;) {
        const nm_usage_t *usage = usages->pdata[i];
        if (usage->end_s && usage->end_s < cutoff_s)
            g_ptr_array_remove_index_fast(usages, i);
    }
    return intervals->len;
}

void nm_node_timeline_correct_prices(nm_node_timeline_t *timeline,
                                     const nm_price_correction_t *correction)
{
    nm_node_history_correct_prices(timeline->history.intervals, correction);
    clear_final_costs(timeline);
}

void nm_node_timeline_shift_times(nm_node_timeline_t *timeline, int64_t step_s)
{
    NM_EACH (nm_billing_interval_t, interval, timeline->history.intervals) {
        interval->from_s += step_s;
        interval->to_s += step_s;
    }
    NM_EACH (nm_usage_t, usage, timeline->history.usages) {
        usage->start_s += step_s;
        usage->end_s += usage->end_s ? step_s : 0;
    }
    timeline->next_check_s = 0;
}
