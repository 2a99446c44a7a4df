#include "shared/submit/submit_filter.h"

#include "shared/resources/infeasibility.h"
#include "shared/resources/partition_defaults.h"

/* The filter data for one cloud partition that has no hidden nodes. */
typedef struct {
    nm_partition_t partition; /* a copy of the partition with every string field set to NULL */
    GPtrArray *candidates;    /* the nm_node_profile_t that the partition's jobs may use */
    int64_t max_job_nodes;
    bool has_unmanaged_nodes;
} partition_filter_t;

struct nm_submit_filter {
    nm_node_profiles_t *profiles;
    GHashTable *partition_filters; /* partition name -> partition_filter_t */
    char *default_partition;
};

static partition_filter_t *partition_filter_new(const nm_submit_filter_t *filter,
                                                const nm_partition_t *partition,
                                                const nm_cluster_summary_t *summary,
                                                const nm_settings_t *settings)
{
    partition_filter_t *partition_filter = g_new(partition_filter_t, 1);
    *partition_filter =
        (partition_filter_t){*partition, g_ptr_array_new(), settings->max_job_nodes, false};
    partition_filter->partition.name = partition_filter->partition.reservation = NULL;
    NM_EACH (nm_node_profile_t, profile, filter->profiles->list)
        if (nm_strv_contains(profile->partitions, partition->name))
            g_ptr_array_add(partition_filter->candidates, profile);
    NM_EACH (const nm_node_summary_t, node_summary, summary->node_summaries)
        if (nm_comma_list_has_item(node_summary->node.partitions, partition->name))
            partition_filter->max_job_nodes += node_summary->unmanaged_count;
    partition_filter->has_unmanaged_nodes =
        partition_filter->max_job_nodes > settings->max_job_nodes;
    return partition_filter;
}

static void partition_filter_free(void *value)
{
    partition_filter_t *partition_filter = value;
    g_ptr_array_unref(partition_filter->candidates);
    g_free(partition_filter);
}

nm_submit_filter_t *nm_submit_filter_new(const nm_cluster_summary_t *summary,
                                         const nm_settings_t *settings)
{
    nm_submit_filter_t *filter = g_new0(nm_submit_filter_t, 1);
    nm_snapshot_t snapshot = {.partitions = summary->partitions,
                              .memory_is_scheduled = summary->memory_is_scheduled};
    filter->profiles = nm_node_profiles_new(&snapshot, settings);
    NM_EACH (const nm_node_summary_t, node_summary, summary->node_summaries)
        nm_node_profiles_add_node(filter->profiles, &snapshot, &node_summary->node);

    filter->partition_filters =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, partition_filter_free);
    NM_EACH (const nm_partition_t, partition, summary->partitions) {
        if (nm_settings_find_partition(settings, partition->name) && !partition->has_hidden_nodes)
            g_hash_table_insert(filter->partition_filters, g_strdup(partition->name),
                                partition_filter_new(filter, partition, summary, settings));
        if (partition->is_default && !filter->default_partition)
            filter->default_partition = g_strdup(partition->name);
    }
    return filter;
}

void nm_submit_filter_free(nm_submit_filter_t *filter)
{
    if (!filter)
        return;
    g_hash_table_unref(filter->partition_filters);
    nm_node_profiles_free(filter->profiles);
    g_free(filter->default_partition);
    g_free(filter);
}

/* Without --ntasks, Slurm computes task_count from --mincpus summed over all nodes. It then
 * allocates only --mincpus on each node, except that the first node gets at least nodes *
 * (cpus_per_task - 1) + 1 CPUs. Returns a message if fewer than task_count tasks fit in this
 * allocation, else NULL. */
static char *explain_task_count_mismatch(const nm_job_request_t *request)
{
    int64_t nodes = request->min_nodes, cpus_per_task = request->cpus_per_task;
    int64_t min_cpus = request->min_cpus_per_node;
    if ((request->flags & (NM_STRICT_TASKS | NM_EXCLUSIVE | NM_OVERCOMMIT)) != NM_STRICT_TASKS ||
        request->tasks || request->tasks_per_node || request->tasks_per_gpu ||
        request->cpus_per_gpu || nodes != request->max_nodes || !cpus_per_task ||
        min_cpus <= cpus_per_task)
        return NULL;
    int64_t task_count = nodes * min_cpus / cpus_per_task;
    int64_t allocated_task_count = MAX(nodes * (cpus_per_task - 1) + 1, min_cpus) / cpus_per_task +
                                   (nodes - 1) * (min_cpus / cpus_per_task);
    if (allocated_task_count >= task_count)
        return NULL;
    return g_strdup_printf("Slurm would count %" PRId64 " tasks and allocate CPUs for %" PRId64
                           "; set --ntasks, or make --mincpus a multiple of --cpus-per-task",
                           task_count, allocated_task_count);
}

static char *explain_infeasibility(const nm_submit_filter_t *filter,
                                   const partition_filter_t *partition_filter,
                                   const nm_job_request_t *request)
{
    nm_job_request_t effective_request =
        nm_job_request_apply_defaults(request, &partition_filter->partition);
    nm_subrequest_t subrequest =
        nm_job_request_build_subrequest(&effective_request, filter->profiles);
    if (subrequest.min_nodes > partition_filter->max_job_nodes)
        return g_strdup_printf(
            "the request needs %" PRId64
            " nodes, and with limits.max_job_nodes a job can have at most %" PRId64,
            subrequest.min_nodes, partition_filter->max_job_nodes);
    /* If min_nodes exceeds the partition's MaxNodes, Slurm rejects the job or keeps it pending. */
    int64_t max_nodes =
        partition_filter->partition.max_nodes >= subrequest.min_nodes
            ? MIN(partition_filter->partition.max_nodes, partition_filter->max_job_nodes)
            : partition_filter->max_job_nodes;
    bool is_node_limited = max_nodes < subrequest.max_nodes;
    subrequest.max_nodes = MIN(subrequest.max_nodes, max_nodes);
    g_autofree char *reason = nm_subrequest_explain_infeasibility(&subrequest, filter->profiles,
                                                                  partition_filter->candidates);
    /* With MaxMemPerCPU, Slurm may still change the job's CPU count. */
    if (!reason && !partition_filter->partition.max_memory_per_cpu_mib)
        return explain_task_count_mismatch(&effective_request);
    if (!reason || !is_node_limited)
        return g_steal_pointer(&reason);
    return g_strdup_printf("on the %" PRId64 " nodes that a job may have, %s", max_nodes, reason);
}

/* Slurm tries --prefer instead of --constraint, not in addition to it. */
static bool is_feasible_with_prefer(const nm_submit_filter_t *filter,
                                    const partition_filter_t *partition_filter,
                                    const nm_job_request_t *request)
{
    if (!request->prefer)
        return false;
    nm_job_request_t preferred = *request;
    preferred.constraint = request->prefer;
    g_autofree char *reason = explain_infeasibility(filter, partition_filter, &preferred);
    return !reason;
}

bool nm_submit_is_request_oversized(const nm_job_request_t *request)
{
    const char *strings[] = {request->gres_per_job, request->gres_per_node, request->gres_per_task};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        if (strings[i] && strlen(strings[i]) > NM_SUBMIT_FILTER_MAX_BYTES)
            return true;
    return false;
}

static bool has_oversized_string(const nm_job_request_t *request, const char *partitions)
{
    return strlen(partitions) > NM_SUBMIT_FILTER_MAX_BYTES ||
           nm_submit_is_request_oversized(request);
}

char *nm_submit_filter_get_rejection_reason(const nm_submit_filter_t *filter,
                                            const nm_job_request_t *request, const char *partitions)
{
    if (!partitions || !*partitions)
        partitions = filter->default_partition ? filter->default_partition : "";
    if (has_oversized_string(request, partitions))
        return NULL;
    g_auto(GStrv) names = g_strsplit(partitions, ",", -1);

    g_autofree char *rejection_reason = NULL;
    for (char **name = names; *name; name++) {
        if (nm_strv_contains(name + 1, *name))
            continue;
        const partition_filter_t *partition_filter =
            g_hash_table_lookup(filter->partition_filters, *name);
        g_autofree char *reason =
            partition_filter ? explain_infeasibility(filter, partition_filter, request) : NULL;
        if (!reason || is_feasible_with_prefer(filter, partition_filter, request))
            return NULL;
        if (!rejection_reason)
            rejection_reason =
                g_strdup_printf("nothing in partition %s could run this job: %s", *name, reason);
    }
    return g_steal_pointer(&rejection_reason);
}

GStrv nm_submit_filter_list_feasible_profiles(const nm_submit_filter_t *filter,
                                              const nm_job_request_t *request,
                                              const char *partitions, bool for_largest_share)
{
    const char *name = partitions && *partitions ? partitions : filter->default_partition;
    const partition_filter_t *partition_filter =
        name ? g_hash_table_lookup(filter->partition_filters, name) : NULL;
    if (!partition_filter || partition_filter->has_unmanaged_nodes || request->prefer ||
        has_oversized_string(request, name))
        return NULL;
    nm_job_request_t effective_request =
        nm_job_request_apply_defaults(request, &partition_filter->partition);
    nm_subrequest_t subrequest =
        nm_job_request_build_subrequest(&effective_request, filter->profiles);
    subrequest.max_nodes = for_largest_share ? subrequest.max_nodes : subrequest.units;

    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_autoptr(GPtrArray) single_profile = g_ptr_array_new();
    g_ptr_array_add(single_profile, NULL);
    NM_EACH (nm_node_profile_t, profile, partition_filter->candidates) {
        single_profile->pdata[0] = profile;
        g_autofree char *reason =
            nm_subrequest_explain_infeasibility(&subrequest, filter->profiles, single_profile);
        if (!reason)
            g_strv_builder_add(names, profile->name);
    }
    return g_strv_builder_end(names);
}
