#include "helper/reconciler/job_costs.h"

/* The number of oldest costs that are dropped when the queue has NM_MAX_QUEUED_JOB_COSTS entries.
 * Dropping a batch avoids moving the entire queue for each new cost. */
constexpr int DROPPED_COST_COUNT = 1000;

struct nm_job_costs {
    GPtrArray *runs;
    GPtrArray *queue;
    GHashTable *index; /* the elements of `runs`, hashed by job */
};

// clang-format off
NM_DEFINE_SCHEMA(job_run, "job_run",
    NM_FIELD(job_run, STRING, job, "job"),
    NM_FIELD(job_run, INT, start_s, "start_s"),
    NM_FIELD(job_run, INT, settled, "settled"),
    NM_FIELD(job_run, INT, queued_cost, "queued_cost"));
// clang-format on

static guint hash_run(const void *run)
{
    return g_str_hash(((const nm_job_run_t *)run)->job ?: "");
}

static gboolean is_same_run(const void *a, const void *b)
{
    const nm_job_run_t *first = a, *second = b;
    return first->start_s == second->start_s && g_strcmp0(first->job, second->job) == 0;
}

nm_job_costs_t *nm_job_costs_new(GPtrArray *runs, GPtrArray *queue)
{
    nm_job_costs_t *costs = g_new(nm_job_costs_t, 1);
    *costs = (nm_job_costs_t){runs, queue, g_hash_table_new(hash_run, is_same_run)};
    NM_EACH (nm_job_run_t, run, runs)
        g_hash_table_add(costs->index, run);
    return costs;
}

void nm_job_costs_free(nm_job_costs_t *costs)
{
    g_hash_table_unref(costs->index);
    g_free(costs);
}

nm_job_run_t *nm_job_costs_find_run(const nm_job_costs_t *costs, const nm_usage_t *usage)
{
    return g_hash_table_lookup(costs->index,
                               &(nm_job_run_t){.job = usage->job, .start_s = usage->start_s});
}

nm_job_run_t *nm_job_costs_add_run(nm_job_costs_t *costs, const nm_usage_t *usage)
{
    nm_job_run_t *run =
        nm_job_run_copy(&(nm_job_run_t){.job = usage->job, .start_s = usage->start_s});
    g_ptr_array_add(costs->runs, run);
    g_hash_table_add(costs->index, run);
    return run;
}

void nm_job_costs_remove_unused_runs(nm_job_costs_t *costs)
{
    for (guint i = costs->runs->len; i-- > 0;) {
        const nm_job_run_t *run = costs->runs->pdata[i];
        if (run->usage_count)
            continue;
        g_hash_table_remove(costs->index, run);
        g_ptr_array_remove_index_fast(costs->runs, i);
    }
}

void nm_job_costs_queue_final_cost(nm_job_costs_t *costs, nm_job_run_t *run, int64_t job_id)
{
    nm_money_t cost = nm_exact_cost_to_money(run->settled + run->unsettled);
    /* Ignore a difference of 1 from queued_cost: settling part of a cost can change its
     * rounding. */
    if (!job_id || run->final_usage_count < run->usage_count || ABS(cost - run->queued_cost) <= 1)
        return;
    run->queued_cost = cost;
    if (costs->queue->len >= NM_MAX_QUEUED_JOB_COSTS)
        g_ptr_array_remove_range(costs->queue, 0, DROPPED_COST_COUNT);
    g_ptr_array_add(costs->queue, nm_job_cost_copy(&(nm_job_cost_t){job_id, run->start_s, cost}));
}

bool nm_job_costs_acknowledge_cost(nm_job_costs_t *costs, const nm_job_cost_t *written)
{
    for (guint i = 0; i < MIN(costs->queue->len, (guint)NM_JOB_COST_BATCH_SIZE); i++) {
        const nm_job_cost_t *queued = costs->queue->pdata[i];
        if (queued->job_id == written->job_id && queued->start_s == written->start_s &&
            queued->cost == written->cost) {
            g_ptr_array_remove_index(costs->queue, i);
            return true;
        }
    }
    return false;
}
