/* Reads Slurm's state into a snapshot. */
#pragma once

#include "plugin/snapshot/node_cache.h"
#include "plugin/snapshot/payers.h"

/* Fails if any RPC fails. Updates NODE_CACHE, PAYER_CACHE and *ALLOCATIONS. *ALLOCATIONS must be
 * NULL before the first call; it maps each job id to the nodes on which the job last ran. */
nm_snapshot_t *nm_slurm_load_snapshot(const slurm_conf_t *conf, time_t now_s,
                                      nm_node_cache_t *node_cache, nm_payer_cache_t *payer_cache,
                                      GHashTable **allocations, GError **error);
