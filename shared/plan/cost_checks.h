/* Checks node requests and their packings against the budgets, the job price limit and
 * max_price_factor. Each nm_cost_reject_* function rejects the demands that fail its check,
 * splits a job array if only some tasks fail, and removes the rejected requests from REQUESTS.
 * The item indexes of a PACKING are indexes in REQUESTS, so any rejection invalidates the
 * packing. */
#pragma once

#include "shared/plan/node_request.h"

static inline const nm_pack_assignment_t *nm_packing_get_assignment(const nm_packing_t *packing,
                                                                    guint index)
{
    return &g_array_index(packing->assignments, nm_pack_assignment_t, index);
}

/* Returns, for each assignment of PACKING, the fraction of its node's price that is attributed to
 * one replica, in proportion to the price of its offer selection. The caller frees the array. */
double *nm_packing_compute_share_fractions(const nm_packing_t *packing, const GArray *requests);

/* Adds to DEBITS the cost of running every job of REQUESTS on unshared nodes, omitting the demands
 * that have no available offer. */
void nm_node_requests_add_unshared_debits(const nm_plan_t *plan, const GArray *requests,
                                          nm_period_costs_t *debits);

/* Rejects, in queue order, the jobs of REQUESTS whose cost on unshared nodes exceeds the
 * uncommitted amount of a balance, less the cost of the earlier jobs. */
void nm_cost_reject_jobs_over_budget(nm_plan_t *plan, GArray *requests);

/* A node of PACKING may cost at most max_price_factor times the summed baseline_price of its
 * jobs. On each node over that bound, rejects the jobs whose selected price exceeds their
 * baseline_price. If any is rejected and REJECT_ALL is set, also rejects every job whose
 * selected price exceeds max_price_factor times its baseline_price. Returns whether any job was
 * rejected. */
bool nm_cost_reject_jobs_over_price_factor(nm_plan_t *plan, GArray *requests,
                                           const nm_packing_t *packing, bool reject_all);

/* Rejects the jobs whose share of the node prices in PACKING exceeds the job price limit or a
 * budget. This occurs when a selected size reaches its max and the solver uses more expensive
 * sizes, which earlier checks did not cover. With REJECT_ALL, the first such job also causes the
 * rejection of every later job that selected the same offer, which bounds the number of
 * repackings. Returns whether any job was rejected. */
bool nm_cost_reject_expensive_fallbacks(nm_plan_t *plan, GArray *requests,
                                        const nm_packing_t *packing, bool reject_all);

/* Whether the budgets cover PACKING. A shared node is billed until its longest job ends, so it can
 * cost more than unshared nodes for the same jobs. */
bool nm_packing_is_within_budget(const nm_plan_t *plan, const GArray *requests,
                                 const nm_packing_t *packing);
