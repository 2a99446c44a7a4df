#include "shared/model/snapshot.h"

// clang-format off
NM_DEFINE_SCHEMA(partition, "partition",
    NM_FIELD(partition, STRING, name, "name"),
    NM_FIELD(partition, STRING, reservation, "reservation"),
    NM_FIELD(partition, INT, tier, "tier"),
    NM_FIELD(partition, INT, min_nodes, "min_nodes"),
    NM_FIELD(partition, INT, max_nodes, "max_nodes"),
    NM_FIELD(partition, INT, max_time_s, "max_time_s"),
    NM_FIELD(partition, INT, default_time_s, "default_time_s"),
    NM_FIELD(partition, INT, max_cpus_per_node, "max_cpus_per_node"),
    NM_FIELD(partition, INT, max_memory_per_node_mib, "max_memory_per_node_mib"),
    NM_FIELD(partition, INT, max_memory_per_cpu_mib, "max_memory_per_cpu_mib"),
    NM_FIELD(partition, BOOL, is_default, "is_default"),
    NM_FIELD(partition, BOOL, exclusive, "exclusive"),
    NM_FIELD(partition, BOOL, exclusive_user, "exclusive_user"),
    NM_FIELD(partition, BOOL, has_unmarked_site_nodes, "has_unmarked_site_nodes"),
    NM_FIELD(partition, BOOL, has_hidden_nodes, "has_hidden_nodes"),
    NM_FIELD(partition, BOOL, lacks_managed_nodes, "lacks_our_nodes"),
    NM_FIELD(partition, INT, memory_per_node_mib, "memory_per_node_mib"),
    NM_FIELD(partition, INT, memory_per_cpu_mib, "memory_per_cpu_mib"),
    NM_FIELD(partition, BOOL, all_memory, "whole_memory"),
    NM_FIELD(partition, INT, memory_per_gpu_mib, "memory_per_gpu_mib"),
    NM_FIELD(partition, INT, cpus_per_gpu, "cpus_per_gpu"));
// clang-format on

nm_snapshot_t *nm_snapshot_new(void)
{
    nm_snapshot_t *snapshot = g_new0(nm_snapshot_t, 1);
    snapshot->jobs = g_ptr_array_new_with_free_func(g_free);
    snapshot->nodes = g_ptr_array_new_with_free_func(g_free);
    snapshot->partitions = g_ptr_array_new_with_free_func(g_free);
    snapshot->memory_is_scheduled = true;
    snapshot->strings = g_string_chunk_new(4096);
    snapshot->blocks = g_ptr_array_new_with_free_func(g_free);
    snapshot->lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    return snapshot;
}

void nm_snapshot_free(nm_snapshot_t *snapshot)
{
    if (!snapshot)
        return;
    g_ptr_array_unref(snapshot->jobs);
    g_ptr_array_unref(snapshot->nodes);
    g_ptr_array_unref(snapshot->partitions);
    g_string_chunk_free(snapshot->strings);
    g_ptr_array_unref(snapshot->blocks);
    g_ptr_array_unref(snapshot->lists);
    g_free(snapshot);
}

static void *add_owned_element(GPtrArray *owner, void *value)
{
    g_ptr_array_add(owner, value);
    return value;
}

nm_job_t *nm_snapshot_add_job(nm_snapshot_t *snapshot)
{
    return add_owned_element(snapshot->jobs, g_new0(nm_job_t, 1));
}

nm_node_t *nm_snapshot_add_node(nm_snapshot_t *snapshot)
{
    return add_owned_element(snapshot->nodes, g_new0(nm_node_t, 1));
}

nm_partition_t *nm_snapshot_add_partition(nm_snapshot_t *snapshot)
{
    return add_owned_element(snapshot->partitions, g_new0(nm_partition_t, 1));
}

void *nm_snapshot_alloc_array(nm_snapshot_t *snapshot, size_t size)
{
    return add_owned_element(snapshot->blocks, g_malloc0(size));
}

GPtrArray *nm_snapshot_alloc_list(nm_snapshot_t *snapshot)
{
    return add_owned_element(snapshot->lists, g_ptr_array_new());
}

const char *nm_snapshot_intern_string(nm_snapshot_t *snapshot, const char *string)
{
    return string && *string ? g_string_chunk_insert_const(snapshot->strings, string) : NULL;
}
