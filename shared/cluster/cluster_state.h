/* The cluster state: Slurm's snapshot combined with the fleet's instances, after health checks
 * and scale-down. It is read-only once built. */
#pragma once

#include "shared/cluster/cluster_node.h"
#include "shared/policy/budget.h"
#include "shared/policy/job_access.h"
#include "shared/policy/rejection.h"

typedef struct {
    const nm_snapshot_t *snapshot;
    const nm_fleet_t *fleet;
    const nm_settings_t *settings;
    int64_t now_s;

    nm_budget_table_t *budgets;
    nm_access_policy_t *access;
    nm_node_profiles_t *profiles;
    GPtrArray *nodes; /* nm_cluster_node_t: the fleet's instances, then the site nodes */
    GHashTable *nodes_by_name;

    nm_rejection_t freeze_reason;       /* if set, nothing may be launched or destroyed */
    nm_rejection_t launch_block_reason; /* if set, nothing may be launched */
    bool is_wound_down; /* the fleet is winding down, and no cloud node accepts a job */
    /* True if a managed Slurm node that has no instance accepts jobs. Its price is unknown, and
     * it is not in `nodes`. */
    bool has_schedulable_orphan;
    bool has_exclusive_users;         /* a node is, or may become, restricted to one user */
    bool down_may_requeue_other_jobs; /* setting a node DOWN may requeue a job of another node */
    int64_t deadline_s;               /* next health check deadline, or NM_UNLIMITED */
} nm_cluster_state_t;

/* The result borrows SNAPSHOT, FLEET and SETTINGS. */
nm_cluster_state_t *nm_build_cluster_state(const nm_snapshot_t *snapshot, const nm_fleet_t *fleet,
                                           const nm_settings_t *settings, int64_t now_s);
void nm_cluster_state_free(nm_cluster_state_t *cluster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_cluster_state_t, nm_cluster_state_free)

/* Returns NULL if no instance or site node has NAME. */
static inline const nm_cluster_node_t *nm_cluster_find_node(const nm_cluster_state_t *cluster,
                                                            const char *name)
{
    return g_hash_table_lookup(cluster->nodes_by_name, name);
}

/* Returns when a job that is assigned to NODE now is expected to start. */
static inline int64_t nm_cluster_get_job_start_s(const nm_cluster_state_t *cluster,
                                                 const nm_cluster_node_t *node)
{
    return cluster->now_s + (node->slurm_node ? 0 : cluster->fleet->boot_s);
}
