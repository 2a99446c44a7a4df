#include "shared/policy/slurm_limits.h"

#include <string.h>

#include "shared/resources/tres.h"

/* The upper bound on a time limit in minutes, so that get_counted_amount cannot overflow when it
 * multiplies the time limit by a resource amount. */
constexpr int64_t MAX_MINUTES = (int64_t)1 << 24;

struct nm_slurm_limit_usage {
    const nm_node_profiles_t *profiles;
    GHashTable *planned_amounts;   /* nm_slurm_limit_t * -> usage by planned jobs */
    GHashTable *array_task_counts; /* array id -> count of running and planned tasks */
};

static int64_t get_effective_max(int64_t configured_max)
{
    return configured_max ?: NM_UNLIMITED;
}

nm_node_bounds_t nm_slurm_limits_get_node_bounds(const nm_job_partition_t *job_partition)
{
    const nm_partition_t *partition = job_partition->partition;
    nm_node_bounds_t bounds = {partition->min_nodes, get_effective_max(partition->max_nodes),
                               get_effective_max(partition->max_cpus_per_node),
                               get_effective_max(partition->max_memory_per_node_mib)};
    if (!job_partition->limits)
        return bounds;
    NM_EACH (const nm_slurm_limit_t, limit, job_partition->limits) {
        if (limit->per_minute || limit->exhausted)
            continue;
        if (limit->scope != NM_LIMIT_PER_NODE && g_str_equal(limit->resource, "node"))
            bounds.max_nodes = MIN(bounds.max_nodes, limit->max);
        else if (limit->scope == NM_LIMIT_PER_NODE && g_str_equal(limit->resource, "cpu"))
            bounds.max_cpus_per_node = MIN(bounds.max_cpus_per_node, limit->max);
        else if (limit->scope == NM_LIMIT_PER_NODE && g_str_equal(limit->resource, "mem"))
            bounds.max_memory_per_node_mib = MIN(bounds.max_memory_per_node_mib, limit->max);
    }
    return bounds;
}

void nm_slurm_limits_apply_node_bounds(const nm_node_bounds_t *bounds, nm_subrequest_t *subrequest)
{
    subrequest->max_nodes = CLAMP(bounds->max_nodes, subrequest->min_nodes, subrequest->max_nodes);
    if (subrequest->max_units == 1 || subrequest->request->flags & (NM_EXCLUSIVE | NM_ALL_MEMORY))
        return;
    nm_capacity_t max_capacity = {.threads_per_core = 1};
    for (int dimension = 0; dimension < NM_DIMENSION_COUNT; dimension++)
        max_capacity.total.amount[dimension] = NM_UNLIMITED;
    max_capacity.total.amount[NM_CPUS] = bounds->max_cpus_per_node;
    max_capacity.total.amount[NM_MEMORY] = bounds->max_memory_per_node_mib;
    int64_t max_units =
        nm_subrequest_count_fitting_units(subrequest, &max_capacity, &max_capacity.total);
    if (max_units * subrequest->max_nodes >= subrequest->units)
        subrequest->max_units = max_units;
}

static const char *find_violated_setting(const nm_job_t *job, const nm_partition_t *partition,
                                         const nm_subrequest_t *subrequest)
{
    if (nm_job_get_min_time_limit_s(job) > get_effective_max(partition->max_time_s))
        return "MaxTime";
    if (MAX(subrequest->min_nodes, job->request.max_nodes) >
        get_effective_max(partition->max_nodes))
        return "MaxNodes";
    if (MAX(job->request.min_nodes, 1) < partition->min_nodes)
        return "MinNodes";
    if (!partition->max_cpus_per_node && !partition->max_memory_per_node_mib)
        return NULL;
    int64_t units = nm_integer_divide_round_up(subrequest->units, subrequest->max_nodes);
    nm_resources_t per_node = nm_subrequest_get_requirements(subrequest, units).minimum;
    if (per_node.amount[NM_CPUS] > get_effective_max(partition->max_cpus_per_node))
        return "MaxCPUsPerNode";
    if (per_node.amount[NM_MEMORY] > get_effective_max(partition->max_memory_per_node_mib))
        return "MaxMemPerNode";
    return NULL;
}

nm_rejection_t nm_slurm_limits_check_partition(const nm_job_t *job, const nm_partition_t *partition,
                                               const nm_subrequest_t *subrequest)
{
    const char *setting = find_violated_setting(job, partition, subrequest);
    if (!setting)
        return (nm_rejection_t){};
    return (nm_rejection_t){NM_REJECTION_PARTITION_LIMIT, .name = partition->name,
                            .detail = setting};
}

static int64_t get_counter(GHashTable *counters, const void *key)
{
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(counters, key));
}

static void increment_counter(GHashTable *counters, const void *key, int64_t amount)
{
    g_hash_table_insert(counters, (void *)key,
                        GSIZE_TO_POINTER(get_counter(counters, key) + amount));
}

nm_slurm_limit_usage_t *nm_slurm_limit_usage_new(const nm_snapshot_t *snapshot,
                                                 const nm_node_profiles_t *profiles)
{
    nm_slurm_limit_usage_t *usage = g_new(nm_slurm_limit_usage_t, 1);
    *usage = (nm_slurm_limit_usage_t){profiles, g_hash_table_new(NULL, NULL),
                                      g_hash_table_new(NULL, NULL)};
    NM_EACH (const nm_job_t, job, snapshot->jobs)
        if (job->state == NM_JOB_RUNNING && job->array_id)
            increment_counter(usage->array_task_counts, GSIZE_TO_POINTER(job->array_id), 1);
    return usage;
}

void nm_slurm_limit_usage_free(nm_slurm_limit_usage_t *usage)
{
    g_hash_table_unref(usage->planned_amounts);
    g_hash_table_unref(usage->array_task_counts);
    g_free(usage);
}

/* Returns the amount of GRES, which is "name" or "name:type", in TRES. Returns 0 if GRES has a type
 * that JOB does not request. */
static int64_t get_gres_amount(const nm_node_profiles_t *profiles, const char *gres,
                               const nm_job_t *job, const nm_tres_usage_t *tres)
{
    g_auto(GStrv) tokens = g_strsplit(gres, ":", 2);
    if (!tokens[0])
        return 0;
    g_autoptr(GPtrArray) requested = tokens[1] ? nm_job_request_list_gres(&job->request) : NULL;
    for (int dimension = NM_GPUS; dimension < NM_DIMENSION_COUNT; dimension++)
        if (g_strcmp0(profiles->gres_names[dimension], tokens[0]) == 0 &&
            (!requested || nm_gres_get_count(requested, tokens[0], tokens[1])))
            return tres->total.amount[dimension];
    return 0;
}

static int64_t get_resource_amount(const nm_node_profiles_t *profiles, const char *resource,
                                   const nm_job_t *job, const nm_tres_usage_t *tres)
{
    if (g_str_equal(resource, "jobs"))
        return 1;
    if (g_str_equal(resource, "seconds"))
        return nm_job_get_min_time_limit_s(job);
    if (g_str_equal(resource, "node"))
        return tres->node_count;
    if (g_str_equal(resource, "cpu"))
        return tres->total.amount[NM_CPUS];
    if (g_str_equal(resource, "mem"))
        return tres->total.amount[NM_MEMORY];
    if (g_str_has_prefix(resource, "gres/"))
        return get_gres_amount(profiles, resource + strlen("gres/"), job, tres);
    if (!g_str_has_prefix(resource, "license/"))
        return 0;
    g_autoptr(GPtrArray) licenses = nm_tres_parse_list(job->request.licenses);
    return nm_gres_get_count(licenses, resource + strlen("license/"), NULL);
}

/* Returns the amount that one job adds to LIMIT's usage, in the unit and scope of LIMIT. */
static int64_t get_counted_amount(const nm_node_profiles_t *profiles, const nm_slurm_limit_t *limit,
                                  const nm_job_t *job, const nm_tres_usage_t *tres)
{
    int64_t amount = get_resource_amount(profiles, limit->resource, job, tres);
    amount = MIN(amount, NM_MAX_COUNT);
    if (limit->per_minute)
        return amount * MIN(nm_job_get_min_time_limit_s(job) / 60, MAX_MINUTES);
    return limit->scope == NM_LIMIT_PER_NODE ? amount / MAX(tres->node_count, 1) : amount;
}

/* True if LIMIT is exhausted and JOB uses its resource. Every job uses the "billing" TRES, which
 * get_resource_amount does not compute. */
static bool is_exhausted_for_job(const nm_node_profiles_t *profiles, const nm_slurm_limit_t *limit,
                                 const nm_job_t *job, const nm_tres_usage_t *tres)
{
    return limit->exhausted && (g_str_equal(limit->resource, "billing") ||
                                get_resource_amount(profiles, limit->resource, job, tres));
}

static nm_rejection_t build_rejection(nm_rejection_code_t code, const nm_slurm_limit_t *limit,
                                      int64_t amount)
{
    return (nm_rejection_t){code, .name = limit->name, .detail = limit->resource, .value = amount,
                            .limit = limit->max};
}

int64_t nm_slurm_limits_count_allowed_jobs(const nm_slurm_limit_usage_t *usage, const nm_job_t *job,
                                           const nm_job_partition_t *job_partition,
                                           const nm_tres_usage_t *tres, int64_t job_count,
                                           nm_rejection_t *rejection)
{
    int64_t task_count = get_counter(usage->array_task_counts, GSIZE_TO_POINTER(job->array_id));
    if (job->array_max_running && job_count > job->array_max_running - task_count) {
        job_count = MAX(job->array_max_running - task_count, 0);
        *rejection = (nm_rejection_t){NM_REJECTION_ARRAY_THROTTLE, .limit = job->array_max_running};
    }
    const GPtrArray *limits = job_partition->limits;
    for (guint i = 0; limits && i < limits->len && job_count; i++) {
        const nm_slurm_limit_t *limit = limits->pdata[i];
        int64_t amount = get_counted_amount(usage->profiles, limit, job, tres);
        int64_t remaining = limit->max - limit->used - get_counter(usage->planned_amounts, limit);
        if (is_exhausted_for_job(usage->profiles, limit, job, tres)) {
            job_count = 0;
            *rejection = build_rejection(NM_REJECTION_SLURM_LIMIT_EXHAUSTED, limit, 0);
        } else if (amount > limit->max) {
            job_count = 0;
            *rejection = build_rejection(NM_REJECTION_SLURM_LIMIT_EXCEEDED, limit, amount);
        } else if (amount && limit->scope == NM_LIMIT_TOTAL && remaining / amount < job_count) {
            job_count = MAX(remaining / amount, 0);
            *rejection = build_rejection(NM_REJECTION_SLURM_LIMIT_IN_USE, limit, 0);
        }
    }
    return job_count;
}

void nm_slurm_limit_usage_add_jobs(nm_slurm_limit_usage_t *usage, const nm_job_t *job,
                                   const nm_job_partition_t *job_partition,
                                   const nm_tres_usage_t *tres, int64_t job_count)
{
    if (job->array_max_running)
        increment_counter(usage->array_task_counts, GSIZE_TO_POINTER(job->array_id), job_count);
    if (!job_partition->limits)
        return;
    NM_EACH (const nm_slurm_limit_t, limit, job_partition->limits)
        if (limit->scope == NM_LIMIT_TOTAL)
            increment_counter(usage->planned_amounts, limit,
                              get_counted_amount(usage->profiles, limit, job, tres) * job_count);
}
