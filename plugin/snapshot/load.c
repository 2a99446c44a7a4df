#include "plugin/snapshot/builder.h"

#include <string.h>

#include "plugin/slurm/free.h"

static int64_t parse_backfill_interval_s(const slurm_conf_t *conf)
{
    static const char key[] = "bf_interval=";
    const char *found = conf->sched_params ? strcasestr(conf->sched_params, key) : NULL;
    int64_t interval_s = found ? g_ascii_strtoll(found + strlen(key), NULL, 10) : 0;
    return interval_s > 0 ? interval_s : NM_DEFAULT_BACKFILL_INTERVAL_S;
}

static void read_conf(nm_snapshot_t *snapshot, const slurm_conf_t *conf)
{
    snapshot->memory_is_scheduled = conf->select_type_param & NM_SELECT_MEMORY;
    snapshot->pings_disabled = !conf->slurmd_timeout;
    snapshot->private_jobs = conf->private_data & (PRIVATE_DATA_JOBS | PRIVATE_DATA_USAGE);
    snapshot->private_nodes = conf->private_data & PRIVATE_DATA_NODES;
    snapshot->backfill_interval_s = parse_backfill_interval_s(conf);
    snapshot->controller_started_s = conf->boot_time;
    snapshot->max_node_count = NM_OR_ZERO(conf->max_node_cnt);
}

/* Slurm's state can change between the RPCs, so read the nodes, then the jobs, then the usage of
 * Slurm limits. A job that starts between two RPCs then makes the snapshot overstate free resources
 * or the usage of Slurm limits, and neither causes a launch. */
nm_snapshot_t *nm_slurm_load_snapshot(const slurm_conf_t *conf, time_t now_s,
                                      nm_node_cache_t *node_cache, nm_payer_cache_t *payer_cache,
                                      GHashTable **allocations, GError **error)
{
    g_autoptr(job_info_msg_t) jobs = NULL;
    g_autoptr(partition_info_msg_t) partitions = NULL;
    g_autoptr(reserve_info_msg_t) reservations = NULL;
    if (!nm_node_cache_load_nodes(node_cache, error) ||
        !nm_slurm_check_result(slurm_load_jobs(0, &jobs, SHOW_ALL | SHOW_LOCAL), "read the jobs",
                               error) ||
        !nm_slurm_check_result(slurm_load_partitions(0, &partitions, SHOW_ALL | SHOW_LOCAL),
                               "read the partitions", error) ||
        !nm_slurm_check_result(slurm_load_reservations(0, &reservations), "read the reservations",
                               error) ||
        !nm_payer_cache_load_associations(payer_cache, conf, jobs, error))
        return NULL;

    g_autoptr(nm_snapshot_t) snapshot = nm_snapshot_new();
    g_autoptr(nm_limit_table_t) limits = nm_limit_table_new(snapshot, conf, jobs, error);
    if (!limits)
        return NULL;
    g_autoptr(GHashTable) job_partitions =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) user_names = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) split_constraints = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) expanded = g_hash_table_new(g_str_hash, g_str_equal);
    nm_hostlist_cache_t hostlist_cache = {expanded, 0};
    nm_snapshot_builder_t builder = {
        .snapshot = snapshot,
        .now_s = now_s,
        .conf = conf,
        .node_cache = node_cache,
        .payers = payer_cache->associations,
        .jobs = jobs,
        .partitions = partitions,
        .reservations = reservations,
        .limits = limits,
        .job_partitions = job_partitions,
        .user_names = user_names,
        .split_constraints = split_constraints,
        .hostlist_cache = &hostlist_cache,
        .allocations = allocations,
    };
    read_conf(snapshot, conf);
    nm_builder_read_partitions(&builder);
    nm_builder_read_nodes(&builder);
    nm_builder_read_jobs(&builder);
    return g_steal_pointer(&snapshot);
}
