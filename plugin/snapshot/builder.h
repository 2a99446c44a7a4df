/* The state that the files of this directory share while they build one snapshot. */
#pragma once

#include "plugin/snapshot/limits.h"
#include "plugin/snapshot/load.h"

/* The expanded --nodelist and --exclude values of pending jobs. Their length is user-controlled. */
typedef struct {
    GHashTable *expanded; /* hostlist expression -> expanded list, or NULL if over a size limit */
    int64_t name_count;   /* total number of node names in `expanded` */
} nm_hostlist_cache_t;

typedef struct {
    nm_snapshot_t *snapshot;
    time_t now_s;
    const slurm_conf_t *conf;
    const nm_node_cache_t *node_cache;
    const nm_payer_directory_t *payers;
    const job_info_msg_t *jobs;
    const partition_info_msg_t *partitions; /* same order as snapshot->partitions */
    const reserve_info_msg_t *reservations;
    nm_limit_table_t *limits;
    /* uid, gid, association id, reservation flag, partitions, QOS and licenses of a job -> list of
     * nm_job_partition_t */
    GHashTable *job_partitions;
    GHashTable *user_names;        /* uid -> user name */
    GHashTable *split_constraints; /* interned constraint -> nm_split_constraint_t */
    nm_hostlist_cache_t *hostlist_cache;
    GHashTable **allocations;
} nm_snapshot_builder_t;

static inline const char *nm_builder_intern_string(const nm_snapshot_builder_t *builder,
                                                   const char *string)
{
    return nm_snapshot_intern_string(builder->snapshot, string);
}
const char *nm_builder_format_string(const nm_snapshot_builder_t *builder, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* Expands "n[1-2]" to "n1,n2". */
const char *nm_builder_expand_hostlist(const nm_snapshot_builder_t *builder, const char *ranges);
/* Replaces the user-supplied hostlist *RANGES with its expansion. If the hostlist is invalid or
 * exceeds MAX_HOSTLIST_BYTES, MAX_NAMES_PER_HOSTLIST or MAX_TOTAL_NAMES, sets *RANGES to NULL and
 * returns false. */
bool nm_builder_expand_user_hostlist(const nm_snapshot_builder_t *builder, const char **ranges);

void nm_builder_read_partitions(const nm_snapshot_builder_t *builder);
void nm_builder_read_nodes(const nm_snapshot_builder_t *builder);
void nm_builder_mark_referenced_nodes(const nm_snapshot_builder_t *builder,
                                      GHashTable *nodes_by_name);
void nm_builder_read_jobs(const nm_snapshot_builder_t *builder);
GPtrArray *nm_builder_get_job_partitions(const nm_snapshot_builder_t *builder,
                                         const slurm_job_info_t *job, const char *user);
