/* Cordons an expensive node so that a small, long job cannot delay its retirement.
 *
 * Slurm starts a job on any schedulable node with free resources before the next pass runs. The
 * node therefore stays drained while it runs jobs, and is resumed only for jobs that would not cost
 * less on new nodes. */
#pragma once

#include "shared/plan/arrival_pattern.h"
#include "shared/plan/plan_state.h"

/* Raises the weight of each idle node that has run jobs but is not a cordon candidate, so that
 * Slurm prefers busy nodes and the idle one can be retired. See is_cordon_candidate in cordon.c. */
void nm_cordon_deprioritize_idle_nodes(nm_plan_t *plan);

/* The cordon policy for one placement of the queue, with its caches. */
typedef struct nm_cordon nm_cordon_t;

/* Borrows its arguments. QUEUE lists the eligible nm_demand_t of PLAN in order. Unless IS_ENABLED,
 * the policy allows every job on every node. */
nm_cordon_t *nm_cordon_new(const nm_plan_t *plan, const GPtrArray *queue,
                           const nm_arrival_patterns_t *patterns, bool is_enabled);
void nm_cordon_free(nm_cordon_t *cordon);

/* Returns a position in the node search order, which the caller advances. Every earlier node
 * either lacks the resources for SUBREQUEST, or was denied to a demand with the same SUBREQUEST
 * and a time limit within a factor of two of DEMAND's. */
guint *nm_cordon_get_cursor(nm_cordon_t *cordon, const nm_demand_t *demand,
                            const nm_subrequest_t *subrequest);

/* Whether DEMAND may run SUBREQUEST on NODE, which has the free resources for it. False if NODE can
 * stay drained and a new node would cost less. */
bool nm_cordon_allows_job(nm_cordon_t *cordon, const nm_plan_node_t *node,
                          const nm_demand_t *demand, const nm_subrequest_t *subrequest);

/* Whether CORDON denied a node to the subrequest of a demand that was then rejected, other than
 * with NM_REJECTION_LAUNCH_DEFERRED. Such a demand might run without the cordon. */
bool nm_cordon_has_blocked_job(const nm_cordon_t *cordon);

/* The fields have the same meaning as in nm_plan_node_t. */
typedef struct {
    guint node_index;
    bool should_cordon;
    bool is_contended;
} nm_cordon_decision_t;

/* Returns an nm_cordon_decision_t for each cordon candidate that is registered in Slurm,
 * assignable and not nominated. Call it after all demands of CORDON's plan are assigned or
 * rejected. */
GArray *nm_select_cordons(nm_cordon_t *cordon);
