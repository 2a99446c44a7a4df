/* Slurm's node list, cached between passes. The FUTURE placeholder nodes of a large catalog have
 * megabytes of features and rarely change, so they are cached for TTL_PER_LOAD_TIME times the
 * duration of the RPC that read them, at most MAX_TTL_US. */
#pragma once

#include "plugin/slurm/libslurm.h"

/* The caller must zero-initialize nm_node_cache_t. */
typedef struct {
    node_info_msg_t *all;            /* includes the FUTURE nodes */
    node_info_msg_t *without_future; /* newer than `all`, or NULL */
    int64_t all_expires_us;

    time_t last_update_s;
    guint digest;
} nm_node_cache_t;

bool nm_node_cache_load_nodes(nm_node_cache_t *cache, GError **error);

/* Returns whether a dynamic node was added, was deleted or changed state since the last poll or
 * load. A poll is much cheaper than a load. */
bool nm_node_cache_poll_changes(nm_node_cache_t *cache);

/* Frees the lists, so that the next load reads every node. */
void nm_node_cache_clear(nm_node_cache_t *cache);

static inline bool nm_slurm_node_is_future(const node_info_t *info)
{
    return (info->node_state & NODE_STATE_BASE) == NODE_STATE_FUTURE;
}
