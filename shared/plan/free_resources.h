/* First fit on the free resources of existing and planned nodes, in Slurm's order: lowest weight
 * first. */
#pragma once

#include "shared/plan/cordon.h"

/* The part of one job that runs on one node: `units` units of `subrequest`. */
typedef struct {
    nm_plan_node_t *node;
    const nm_subrequest_t *subrequest;
    int64_t units;
} nm_assignment_t;

static inline nm_assignment_t *nm_assignments_get_assignment(const GArray *assignments, guint index)
{
    return &g_array_index(assignments, nm_assignment_t, index);
}

/* Removes the assignment with the fewest units at FIRST_INDEX or later in ASSIGNMENTS, skipping
 * the nodes in the job's --nodelist. Returns the removed assignment; its `node` is NULL if none
 * was removed. */
nm_assignment_t nm_assignments_remove_smallest_assignment(GArray *assignments, guint first_index);

typedef struct nm_node_search nm_node_search_t;

/* Borrows PLAN and CORDON. No launch may be added to PLAN while the returned search is in use. */
nm_node_search_t *nm_node_search_new(nm_plan_t *plan, nm_cordon_t *cordon);
void nm_node_search_free(nm_node_search_t *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_node_search_t, nm_node_search_free)

/* Excludes from later searches the nodes that were drained for a job of higher priority. Call it
 * when a demand needs new nodes. */
void nm_node_search_exclude_priority_drains(nm_node_search_t *search);

/* Lets single-node jobs without GPUs use GPU nodes that are not admitted yet. Returns whether any
 * such node exists. */
bool nm_node_search_include_gpu_nodes(nm_node_search_t *search);

/* Replaces the contents of ASSIGNMENTS with distinct nodes for the SUBREQUEST_COUNT SUBREQUESTS of
 * DEMAND, each with the maximum number of units that fit. Allocates no resources. Returns false if
 * a node in the job's --nodelist is full or missing. */
bool nm_node_search_find_assignments(nm_node_search_t *search, const nm_demand_t *demand,
                                     nm_subrequest_t *const *subrequests, guint subrequest_count,
                                     GArray *assignments);

/* Returns how many jobs that each need ASSIGNMENT fit on its node. */
int64_t nm_assignment_count_fitting_jobs(const nm_assignment_t *assignment,
                                         const nm_settings_t *settings);

/* Subtracts JOB_COUNT times ASSIGNMENT from the free resources of its node. */
void nm_assignment_allocate_resources(const nm_assignment_t *assignment,
                                      const nm_settings_t *settings, int64_t job_count);
