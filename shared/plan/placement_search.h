/* Finds the placement of one job: on free resources first, and on new nodes for the remainder. */
#pragma once

#include "shared/plan/free_resources.h"
#include "shared/plan/task_distribution.h"
#include "shared/policy/slurm_limits.h"

typedef struct {
    GArray *assignments;           /* nm_assignment_t, on nodes that the plan already has */
    GArray *node_groups;           /* nm_node_group_t, the new nodes */
    nm_launch_estimate_t estimate; /* totals over node_groups */
    nm_launch_constraints_t constraints;
} nm_placement_t;

/* Whether the assignments cover all units of the job, so that no launch is needed. */
static inline bool nm_placement_is_complete(const nm_placement_t *placement)
{
    return placement->estimate.availability == NM_OFFER_AVAILABLE &&
           !placement->estimate.node_count;
}

static inline const nm_node_group_t *nm_placement_get_node_group(const nm_placement_t *placement,
                                                                 guint index)
{
    return &g_array_index(placement->node_groups, nm_node_group_t, index);
}

/* Returns the TRES that Slurm would count for PLACEMENT of a job whose request is COMBINED. */
nm_tres_usage_t nm_placement_get_tres_usage(const nm_placement_t *placement,
                                            const nm_offer_inventory_t *inventory,
                                            const nm_subrequest_t *combined);

typedef struct nm_placement_search nm_placement_search_t;

/* Borrows PLAN and NODE_SEARCH. No launch may be added to PLAN while the returned search is in
 * use. */
nm_placement_search_t *nm_placement_search_new(const nm_plan_t *plan,
                                               nm_node_search_t *node_search);
void nm_placement_search_free(nm_placement_search_t *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_placement_search_t, nm_placement_search_free)

/* Places SUBREQUESTS, a list of nm_subrequest_t, for one job of DEMAND without allocating any
 * resources. The next call overwrites the result. */
const nm_placement_t *nm_placement_search_find_nodes(nm_placement_search_t *search,
                                                     const nm_demand_t *demand,
                                                     const GPtrArray *subrequests);
