/* Simulates the baseline that uses Slurm's power saving. */
#include "helper/simulate/baselines.h"

#include "helper/simulate/placement.h"

constexpr int SCHEDULE_INTERVAL_S = 30;
constexpr int SUSPEND_TIME_S = 600;

typedef struct {
    /* Must be the first member, so that the nm_placement functions accept a node_t. */
    nm_simulated_node_t base;
    const nm_offer_t *offer;
    int64_t resumed_s;
    int64_t busy_until_s;
    GArray *allocations; /* allocation_t of the running jobs */
} node_t;

typedef struct {
    const nm_trace_job_t *job;
    int64_t end_s;
} allocation_t;

typedef struct {
    const nm_replay_options_t *options;
    const GPtrArray *offers;
    nm_replay_result_t result;
    GPtrArray *nodes; /* powered-up node_t, sorted by price and then by resume time */
} baseline_t;

static node_t *resume_node(baseline_t *baseline, const nm_offer_t *offer, int64_t now_s)
{
    node_t *node = g_new(node_t, 1);
    *node = (node_t){.offer = offer,
                     .resumed_s = now_s,
                     .allocations = g_array_new(false, false, sizeof(allocation_t))};
    nm_placement_init_node(&node->base, offer);
    guint index = baseline->nodes->len;
    while (index > 0 && ((node_t *)baseline->nodes->pdata[index - 1])->offer->price > offer->price)
        index--;
    g_ptr_array_insert(baseline->nodes, (int)index, node);
    baseline->result.launch_count++;
    return node;
}

/* Adds the cost of NODE to each sample interval in which it was powered up, and frees NODE. */
static void suspend_node(baseline_t *baseline, node_t *node)
{
    int64_t interval_s = baseline->options->sample_interval_s;
    int64_t end_s =
        MAX(node->busy_until_s + SUSPEND_TIME_S, node->resumed_s + baseline->options->min_billed_s);
    for (int64_t i = node->resumed_s / interval_s; i * interval_s < end_s; i++) {
        int64_t billed_s = MIN(end_s, (i + 1) * interval_s) - MAX(node->resumed_s, i * interval_s);
        nm_replay_result_ensure_sample(&baseline->result, i)->cost +=
            nm_money_to_double(node->offer->price) * (double)billed_s / 3600;
    }
    g_array_unref(node->allocations);
    g_free(node);
}

/* Releases the allocations that end by NOW_S, and suspends the nodes that have been idle for
 * SUSPEND_TIME_S at NOW_S. */
static void advance_clock(baseline_t *baseline, int64_t now_s)
{
    guint node_count = 0;
    NM_EACH (node_t, node, baseline->nodes) {
        for (guint i = node->allocations->len; i-- > 0;) {
            const allocation_t *allocation = &g_array_index(node->allocations, allocation_t, i);
            if (allocation->end_s <= now_s) {
                nm_placement_release_resources(&node->base, allocation->job);
                g_array_remove_index_fast(node->allocations, i);
            }
        }
        if (node->busy_until_s + SUSPEND_TIME_S <= now_s)
            suspend_node(baseline, node);
        else
            baseline->nodes->pdata[node_count++] = node;
    }
    g_ptr_array_set_size(baseline->nodes, (int)node_count);
}

static void place_job(baseline_t *baseline, const nm_trace_job_t *job, int64_t now_s)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    if (!nm_placement_select_nodes(job, &(nm_job_restriction_t){}, baseline->nodes, nodes)) {
        const nm_offer_t *offer = nm_placement_find_cheapest_offer(job, baseline->offers);
        while (nodes->len < job->node_count)
            g_ptr_array_add(nodes, resume_node(baseline, offer, now_s));
    }

    int64_t start_s = now_s;
    NM_EACH (const node_t, node, nodes)
        start_s = MAX(start_s, node->resumed_s + baseline->options->boot_s);
    allocation_t allocation = {job, start_s + job->runtime_s};
    NM_EACH (node_t, node, nodes) {
        nm_placement_allocate_resources(&node->base, job);
        node->busy_until_s = MAX(node->busy_until_s, allocation.end_s);
        g_array_append_val(node->allocations, allocation);
    }
    nm_replay_result_add_job(&baseline->result, start_s - job->submit_s);
}

/* Converts the per-interval costs that suspend_node records into cumulative costs. */
static void accumulate_costs(nm_replay_result_t *result)
{
    nm_replay_result_ensure_sample(result, 0);
    for (guint i = 0; i < result->samples->len; i++) {
        nm_replay_sample_t *sample = &g_array_index(result->samples, nm_replay_sample_t, i);
        result->cost += sample->cost;
        sample->cost = result->cost;
    }
}

nm_replay_result_t nm_baseline_simulate_power_saving(const nm_replay_options_t *options,
                                                     const GArray *jobs, const GPtrArray *offers)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    baseline_t baseline = {.options = options, .offers = offers, .nodes = nodes};
    for (guint i = 0; i < jobs->len; i++) {
        const nm_trace_job_t *job = &g_array_index(jobs, nm_trace_job_t, i);
        int64_t schedule_s =
            (job->submit_s + SCHEDULE_INTERVAL_S - 1) / SCHEDULE_INTERVAL_S * SCHEDULE_INTERVAL_S;
        advance_clock(&baseline, schedule_s);
        place_job(&baseline, job, schedule_s);
    }
    advance_clock(&baseline, NM_UNLIMITED);
    accumulate_costs(&baseline.result);
    return baseline.result;
}
