/* A job's reach: the cloud nodes on which Slurm could start it if it had no restriction. */
#pragma once

#include "shared/plan/exposure.h"

typedef struct {
    bool fits_cloud_node; /* true if the job fits an offer or an existing cloud node */
    int64_t max_node_count;
    nm_money_t min_price; /* lowest total price of one job's nodes; 0 if it fits no offer */
    /* Indexed by node group: true if the job can run on the group's nodes. False for spot groups
     * if the job has must_avoid_spot. */
    const bool *has_groups;
} nm_job_reach_t;

typedef struct nm_reach_cache nm_reach_cache_t;

/* Borrows both arguments. GROUPS is the array of nm_exposed_group_t from nm_exposure_get_groups. */
nm_reach_cache_t *nm_reach_cache_new(const nm_cluster_state_t *cluster, const GArray *groups);
void nm_reach_cache_free(nm_reach_cache_t *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_reach_cache_t, nm_reach_cache_free)

/* Returns the reach of one job of DEMAND, over all its partitions and components. The next call
 * overwrites has_groups. */
nm_job_reach_t nm_reach_cache_get_reach(nm_reach_cache_t *cache, const nm_demand_t *demand);
