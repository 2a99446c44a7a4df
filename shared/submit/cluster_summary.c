#include "shared/submit/cluster_summary.h"

#include "shared/resources/node_profile.h"

// clang-format off
NM_DEFINE_SCHEMA(node_summary, "kind",
    NM_FIELD(node_summary, STRING, node.name, "first.name"),
    NM_FIELD(node_summary, STRING, node.features, "first.features"),
    NM_FIELD(node_summary, STRING, node.partitions, "first.partitions"),
    NM_FIELD(node_summary, STRING, node.gres, "first.gres"),
    NM_FIELD(node_summary, INT, node.cpus, "first.cpus"),
    NM_FIELD(node_summary, INT, node.threads_per_core, "first.threads_per_core"),
    NM_FIELD(node_summary, INT, node.memory_mib, "first.memory_mib"),
    NM_FIELD(node_summary, INT, node.disk_mib, "first.disk_mib"),
    NM_FIELD(node_summary, INT, unmanaged_count, "site_nodes"));

NM_DEFINE_SCHEMA(cluster_summary, "outline",
    NM_FIELD(cluster_summary, LIST, node_summaries, "kinds", .detail = &nm_node_summary_schema),
    NM_FIELD(cluster_summary, LIST, partitions, "partitions", .detail = &nm_partition_schema),
    NM_FIELD(cluster_summary, BOOL, memory_is_scheduled, "memory_is_scheduled"));
// clang-format on

static nm_node_summary_t *summarize_node(const nm_node_t *node)
{
    return nm_node_summary_copy(&(nm_node_summary_t){.node = {
                                                         .name = node->name,
                                                         .features = node->features,
                                                         .partitions = node->partitions,
                                                         .gres = node->gres,
                                                         .cpus = node->cpus,
                                                         .threads_per_core = node->threads_per_core,
                                                         .memory_mib = node->memory_mib,
                                                         .disk_mib = node->disk_mib,
                                                     }});
}

nm_cluster_summary_t *nm_snapshot_build_cluster_summary(const nm_snapshot_t *snapshot,
                                                        const nm_settings_t *settings)
{
    nm_cluster_summary_t *summary = nm_cluster_summary_new();
    summary->memory_is_scheduled = snapshot->memory_is_scheduled;
    NM_EACH (const nm_partition_t, partition, snapshot->partitions)
        g_ptr_array_add(summary->partitions, nm_partition_copy(partition));

    nm_node_profiles_t *profiles = nm_node_profiles_new(snapshot, settings);
    NM_EACH (const nm_node_t, node, snapshot->nodes) {
        if (nm_node_is_placeholder(node, settings))
            continue;
        guint index =
            nm_node_profiles_add_node(profiles, snapshot, node)->index - settings->offers->len;
        if (index == summary->node_summaries->len)
            g_ptr_array_add(summary->node_summaries, summarize_node(node));
        nm_node_summary_t *node_summary = summary->node_summaries->pdata[index];
        node_summary->unmanaged_count += !nm_node_is_instance(node, settings);
    }
    nm_node_profiles_free(profiles);
    return summary;
}
