#include "plugin/snapshot/builder.h"

#include "shared/resources/node_profile.h"

constexpr uint32_t POWER_SAVING =
    NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_UP | NODE_STATE_POWERING_DOWN;

static nm_node_t *read_node(const nm_snapshot_builder_t *builder, const node_info_t *info)
{
    uint32_t state = info->node_state;
    nm_node_t *node = nm_snapshot_add_node(builder->snapshot);
    *node = (nm_node_t){
        .name = nm_builder_intern_string(builder, info->name),
        .features = nm_builder_intern_string(builder, info->features),
        .weight = info->weight,
        .cpus = info->cpus_efctv ? info->cpus_efctv : info->cpus,
        .threads_per_core = info->threads,
        .memory_mib = info->real_memory - MIN(info->mem_spec_limit, info->real_memory),
        .disk_mib = info->tmp_disk,
        .gres = nm_builder_intern_string(builder, info->gres),
        .used_gres = nm_builder_intern_string(builder, info->gres_used),
        .last_busy_s = info->last_busy,
        .owned = NM_IS_SET(info->owner),
        .owner = info->owner,
        .future = nm_slurm_node_is_future(info),
        .drained = state & (NODE_STATE_DRAIN | NODE_STATE_FAIL),
        .down = (state & NODE_STATE_BASE) == NODE_STATE_DOWN,
        .allocated = (state & NODE_STATE_BASE) == NODE_STATE_ALLOCATED ||
                     (state & NODE_STATE_BASE) == NODE_STATE_MIXED,
        .invalid = state & NODE_STATE_INVALID_REG,
        /* A node powered down by power saving is usable: Slurm resumes it for a job. */
        .unresponsive = state & NODE_STATE_NO_RESPOND && !(state & POWER_SAVING),
        .completing = state & NODE_STATE_COMPLETING,
        .reason = nm_builder_intern_string(builder, info->reason),
        .reason_s = info->reason_time,
        .comment = nm_builder_intern_string(builder, info->comment),
    };
    nm_slurm_read_node_usage(info, node);
    return node;
}

/* Matches nodes by name, because Slurm may reuse a deleted node's index between two RPCs. */
static void read_partition_members(const nm_snapshot_builder_t *builder, GHashTable *nodes,
                                   guint index)
{
    nm_partition_t *partition = builder->snapshot->partitions->pdata[index];
    g_autoptr(GPtrArray) names =
        nm_slurm_expand_hostlist(builder->partitions->partition_array[index].nodes);
    partition->lacks_managed_nodes = true;
    NM_EACH (const char, name, names) {
        nm_node_t *node = g_hash_table_lookup(nodes, name);
        if (node && nm_comma_list_has_item(node->features, NM_FEATURE))
            partition->lacks_managed_nodes = false;
        else if (node && !node->future && !nm_comma_list_has_item(node->features, NM_SITE_FEATURE))
            partition->has_unmarked_site_nodes = true;
        if (!node) /* Slurm 22.05 hides a powered-down State=CLOUD node. */
            partition->has_hidden_nodes = true;
        else if (node->partitions)
            node->partitions =
                nm_builder_format_string(builder, "%s,%s", node->partitions, partition->name);
        else
            node->partitions = partition->name;
    }
}

static void reserve_partitions(const nm_snapshot_builder_t *builder, const char *reservation,
                               bool all_partitions, const char *partitions)
{
    NM_EACH (nm_partition_t, partition, builder->snapshot->partitions)
        if (all_partitions || nm_comma_list_has_item(partitions, partition->name))
            partition->reservation = reservation;
}

static void read_reservations(const nm_snapshot_builder_t *builder, GHashTable *nodes)
{
    for (uint32_t i = 0; i < builder->reservations->record_count; i++) {
        const reserve_info_t *info = &builder->reservations->reservation_array[i];
        if (info->start_time > builder->now_s || info->end_time <= builder->now_s)
            continue;
        const char *reservation = nm_builder_intern_string(builder, info->name);
        /* Slurm adds every new node to a reservation with the ALL_NODES or PART_NODES flag. */
        bool covers_all_nodes = info->flags & RESERVE_FLAG_ALL_NODES;
        bool covers_partition = !covers_all_nodes && info->flags & RESERVE_FLAG_PART_NODES;
        if (covers_all_nodes || covers_partition)
            reserve_partitions(builder, reservation, covers_all_nodes, info->partition);
        g_autoptr(GPtrArray) names = nm_slurm_expand_hostlist(info->node_list);
        NM_EACH (const char, name, names) {
            nm_node_t *node = g_hash_table_lookup(nodes, name);
            if (!node)
                continue;
            node->reservation = reservation;
            node->in_maintenance |= (info->flags & RESERVE_FLAG_MAINT) != 0;
            if (covers_partition &&
                /* A managed node may also belong to other partitions. */
                nm_comma_list_has_item(node->features, NM_FEATURE))
                reserve_partitions(builder, reservation, false, node->partitions);
        }
    }
}

static void read_node_list(const nm_snapshot_builder_t *builder, GHashTable *nodes,
                           const node_info_msg_t *list, bool only_future)
{
    for (uint32_t i = 0; list && i < list->record_count; i++) {
        const node_info_t *info = &list->node_array[i];
        if (info->name && (!only_future || nm_slurm_node_is_future(info)) &&
            !g_hash_table_contains(nodes, info->name))
            g_hash_table_insert(nodes, info->name, read_node(builder, info));
    }
}

void nm_builder_read_nodes(const nm_snapshot_builder_t *builder)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new(g_str_hash, g_str_equal);
    read_node_list(builder, nodes, builder->node_cache->without_future, false);
    read_node_list(builder, nodes, builder->node_cache->all, builder->node_cache->without_future);
    for (guint i = 0; i < builder->snapshot->partitions->len; i++)
        read_partition_members(builder, nodes, i);
    read_reservations(builder, nodes);
    nm_builder_mark_referenced_nodes(builder, nodes);
}
