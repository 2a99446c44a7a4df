/* Runs the planner stages in order. In the resulting plan, each pending job is either assigned
 * to existing nodes or launches, or rejected. */
#pragma once

#include "shared/plan/job_backoff.h"
#include "shared/plan/job_restrictions.h"
#include "shared/plan/queue.h"

typedef struct {
    nm_plan_t *plan;
    GArray *job_backoffs; /* the nm_detected_backoff_t of this pass */
    nm_restriction_result_t restrictions;
    int64_t deadline_s; /* next deadline at which the result changes, or NM_UNLIMITED */
} nm_plan_result_t;

/* The result borrows CLUSTER, INVENTORY and QUEUE. PLACEHOLDERS_COMPLETE is true if Slurm has
 * every placeholder node. */
nm_plan_result_t *nm_plan_build_result(const nm_cluster_state_t *cluster,
                                       const nm_offer_inventory_t *inventory,
                                       const nm_queue_t *queue, bool placeholders_complete);
void nm_plan_result_free(nm_plan_result_t *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_plan_result_t, nm_plan_result_free)
