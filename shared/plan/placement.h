/* Places the queue in priority order: each demand receives free resources, node requests or a
 * rejection. */
#pragma once

#include "shared/plan/cordon.h"
#include "shared/plan/job_admission.h"
#include "shared/plan/node_request.h"
#include "shared/plan/queue.h"

typedef struct {
    const nm_arrival_patterns_t *arrival_patterns;
    const nm_cost_rejections_t *cost_rejections;
    bool is_cordon_enabled;
    bool placeholders_complete; /* Slurm has every placeholder node */
} nm_placement_policy_t;

typedef struct {
    /* Has a demand for each queue entry. The caller may take ownership with g_steal_pointer. */
    nm_plan_t *plan;
    GArray *node_requests; /* nm_node_request_t, for the demands that need new nodes */
    nm_cordon_t *cordon;   /* records which demands were denied a cordoned node */
    int64_t deadline_s;    /* when job admission next changes, or NM_UNLIMITED */
} nm_placement_result_t;

/* Places QUEUE on a copy of CHECKPOINT. The result borrows QUEUE and the arrival patterns. */
nm_placement_result_t *nm_place_demands(const nm_plan_t *checkpoint, const nm_queue_t *queue,
                                        const nm_placement_policy_t *policy);
void nm_placement_result_free(nm_placement_result_t *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_placement_result_t, nm_placement_result_free)
