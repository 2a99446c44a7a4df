#include "shared/plan/arrival_pattern.h"

#include "shared/base/cache.h"

/* The last WINDOW_S seconds are divided into SLICE_COUNT equal time slices. A job class arrives
 * steadily if its running jobs started in at least MIN_ACTIVE_SLICES of them. */
constexpr int WINDOW_S = 1200;
constexpr int SLICE_COUNT = 6;
constexpr int MIN_ACTIVE_SLICES = 5;
/* The maximum price per job of a shared node, as a fraction of the price of a separate node. */
constexpr double MAX_SHARED_PRICE_RATIO = 0.85;
/* The number of running jobs that a class needs for each slot of a shared node beyond the first.
 * The unshared nodes of those jobs are retired as the jobs end, so the shared node stays in use
 * if the arrival rate drops. */
constexpr int JOBS_PER_EXTRA_SLOT = 2;

typedef struct {
    int64_t cpus;
    int64_t memory_mib;
    int64_t gpus;
    int64_t time_limit_s;
} job_class_t;

struct nm_arrival_patterns {
    const nm_offer_inventory_t *inventory;
    GPtrArray *list;      /* owns each nm_arrival_pattern_t */
    GHashTable *by_class; /* job_class_t -> nm_arrival_pattern_t */
};

static job_class_t get_running_job_class(const nm_job_t *job)
{
    return (job_class_t){job->cpus, job->memory_mib, job->gpus, job->time_limit_s};
}

static void add_running_job(nm_arrival_patterns_t *patterns, const nm_job_t *job,
                            const nm_capacity_t *capacity, int64_t now_s)
{
    job_class_t job_class = get_running_job_class(job);
    nm_arrival_pattern_t *pattern =
        nm_cache_find_value(patterns->by_class, &job_class, sizeof job_class);
    if (!pattern) {
        pattern = g_new0(nm_arrival_pattern_t, 1);
        pattern->index = patterns->list->len;
        g_ptr_array_add(patterns->list, pattern);
        nm_cache_insert_value(patterns->by_class, &job_class, sizeof job_class, pattern);
    }
    int64_t age_s = MAX(now_s - job->start_s, 0);
    if (age_s < WINDOW_S)
        pattern->slice_mask |= 1U << (age_s * SLICE_COUNT / WINDOW_S);
    pattern->max_age_s = MAX(pattern->max_age_s, age_s);
    pattern->running_job_count++;
    nm_resources_t two_jobs = {{2 * job->cpus, 2 * job->memory_mib, 2 * job->gpus}};
    pattern->unshared_job_count += !nm_resources_is_within_limit(&two_jobs, &capacity->total);
}

nm_arrival_patterns_t *nm_arrival_detect_patterns(const nm_cluster_state_t *cluster,
                                                  const nm_offer_inventory_t *inventory)
{
    nm_arrival_patterns_t *patterns = g_new(nm_arrival_patterns_t, 1);
    *patterns =
        (nm_arrival_patterns_t){inventory, g_ptr_array_new_with_free_func(g_free), nm_cache_new()};
    NM_EACH (const nm_cluster_node_t, node, cluster->nodes) {
        if (!node->instance || !node->profile)
            continue;
        NM_EACH (const nm_job_t, job, node->running_jobs)
            add_running_job(patterns, job, &node->profile->capacity, cluster->now_s);
    }
    return patterns;
}

void nm_arrival_patterns_free(nm_arrival_patterns_t *patterns)
{
    g_hash_table_unref(patterns->by_class);
    g_ptr_array_unref(patterns->list);
    g_free(patterns);
}

guint nm_arrival_patterns_count_classes(const nm_arrival_patterns_t *patterns)
{
    return patterns->list->len;
}

static const nm_arrival_pattern_t *find_steady_pattern(const nm_arrival_patterns_t *patterns,
                                                       job_class_t job_class)
{
    const nm_arrival_pattern_t *pattern =
        nm_cache_find_value(patterns->by_class, &job_class, sizeof job_class);
    return pattern && __builtin_popcount(pattern->slice_mask) >= MIN_ACTIVE_SLICES ? pattern : NULL;
}

const nm_arrival_pattern_t *
nm_arrival_patterns_match_running_job(const nm_arrival_patterns_t *patterns, const nm_job_t *job)
{
    return find_steady_pattern(patterns, get_running_job_class(job));
}

const nm_arrival_pattern_t *
nm_arrival_patterns_match_pending_job(const nm_arrival_patterns_t *patterns, const nm_job_t *job,
                                      const nm_offer_selection_t *selection)
{
    const nm_offer_inventory_t *inventory = patterns->inventory;
    if (selection->availability != NM_OFFER_AVAILABLE || !inventory->cluster->settings->packing)
        return NULL;
    nm_resources_t allocation = nm_requirements_get_allocation(
        &selection->pack_class.requirements, &inventory->types[selection->offer_index].capacity);
    return find_steady_pattern(
        patterns, (job_class_t){allocation.amount[NM_CPUS], allocation.amount[NM_MEMORY],
                                allocation.amount[NM_GPUS], job->time_limit_s});
}

bool nm_arrival_is_shared_node_cheaper(const nm_offer_selection_t *selection, nm_money_t price,
                                       int64_t slot_count)
{
    return (double)price <= MAX_SHARED_PRICE_RATIO * (double)selection->price * (double)slot_count;
}

bool nm_arrival_is_rate_sufficient(int64_t job_count, int64_t slot_count)
{
    return (slot_count - 1) * JOBS_PER_EXTRA_SLOT <= job_count;
}
