/* Finds the cheapest distribution of a subrequest's tasks over new nodes. */
#pragma once

#include "shared/plan/plan_state.h"

/* The totals of the new nodes that a job, or one of its subrequests, needs. */
typedef struct {
    int64_t node_count;
    nm_money_t price;
    /* Added price of using other sizes once the selected size reaches its max. */
    nm_money_t fallback_surcharge;
    bool wastes_gpus; /* a job without GPUs would be assigned a GPU node */
    nm_availability_t availability;
    nm_rejection_t rejection; /* set unless `availability` is NM_OFFER_AVAILABLE */
} nm_launch_estimate_t;

/* New nodes that each run the same number of a subrequest's `units`. */
typedef struct {
    const nm_offer_selection_t *selection; /* NULL if node_count is 0 */
    int64_t node_count;
} nm_node_group_t;

constexpr int NM_MAX_NODE_GROUPS = 3;

typedef struct {
    nm_node_group_t groups[NM_MAX_NODE_GROUPS];
    nm_launch_estimate_t estimate;
} nm_task_distribution_t;

/* Returns the best distribution of SUBREQUEST over new nodes. The unit and node counts of
 * SUBREQUEST must exclude those already assigned to existing nodes. */
nm_task_distribution_t
nm_task_distribution_assign_tasks(const nm_plan_t *plan, const nm_subrequest_t *subrequest,
                                  const nm_launch_constraints_t *constraints);

/* Adds the totals of ADDEND to SUM, which keeps the worse availability and its rejection. */
void nm_launch_estimate_add_totals(nm_launch_estimate_t *sum, const nm_launch_estimate_t *addend);

/* Sets ESTIMATE to NM_OFFER_AT_MAX, because the max of the feasible sizes allows too few nodes. */
void nm_launch_estimate_set_size_max_rejection(nm_launch_estimate_t *estimate);

/* Sets the availability and rejection of ESTIMATE if its price exceeds the job price limit, or
 * if its nodes plus the job's EXISTING_COUNT nodes, which cost EXISTING_PRICE, exceed the
 * attainable_node_count or attainable_price of PLAN. */
void nm_launch_estimate_apply_limits(nm_launch_estimate_t *estimate, const nm_plan_t *plan,
                                     int64_t existing_count, nm_money_t existing_price);

bool nm_launch_estimate_is_better(const nm_launch_estimate_t *a, const nm_launch_estimate_t *b,
                                  const nm_remaining_limits_t *remaining);

static inline bool nm_launch_estimate_has_no_size(const nm_launch_estimate_t *estimate)
{
    return estimate->rejection.code == NM_REJECTION_NO_SIZE;
}
