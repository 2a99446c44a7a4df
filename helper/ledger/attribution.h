/* Attributes one node's cost to its jobs. Used by cost reports and budgets.
 *
 * A session lasts from one boot of the node to the next. Running jobs are charged for the entire
 * node in proportion to their shares. The time before a session's first job is charged to the jobs
 * that start first, or else to the job that the node was launched for. Later time without a job is
 * charged to the jobs that ended last. Warm capacity, failures, stopped machines and time beyond
 * an interval's charge limit are unattributed. */
#pragma once

#include "helper/ledger/history.h"
#include "shared/model/report.h"

/* Jobs that start within this time of a session's first job are also charged for the boot. */
constexpr int NM_FIRST_JOBS_WINDOW_S = 5;

/* An hourly price multiplied by a duration in seconds; 3600 times the nm_money_t value. Sums of
 * this type have no rounding error. */
typedef int64_t nm_exact_cost_t;

static inline nm_money_t nm_exact_cost_to_money(nm_exact_cost_t cost)
{
    return (cost + (cost < 0 ? -1800 : 1800)) / 3600;
}

/* The cost categories, which correspond to the cost fields of nm_cost_item_t. */
typedef enum {
    NM_COST_JOBS,
    NM_COST_UNUSED,
    NM_COST_IDLE,
    NM_COST_BOOT,
    NM_COST_STOPPED,
    NM_COST_CATEGORY_COUNT,
} nm_cost_category_t;

typedef struct {
    nm_exact_cost_t costs[NM_COST_CATEGORY_COUNT];
} nm_cost_breakdown_t;

nm_exact_cost_t nm_cost_breakdown_get_total(const nm_cost_breakdown_t *charge);

/* All or a subset of one node's billing intervals and usages. */
typedef struct {
    GPtrArray *intervals; /* nm_billing_interval_t, oldest first */
    GPtrArray *usages;    /* nm_usage_t, in any order */
} nm_node_history_t;

/* True if USAGE has share 0, which identifies the job that caused the node's launch. */
static inline bool nm_usage_is_launch(const nm_usage_t *usage)
{
    return usage->share == 0;
}

/* True if ACCOUNT, whose ancestors are PARENT_ACCOUNTS, is ROOT_ACCOUNT or a descendant of it. */
bool nm_attribution_is_within_account(const char *account, const char *parent_accounts,
                                      const char *root_account);

/* Returns a new array with the charge of each usage of HISTORY from FROM_S to TO_S, followed by the
 * unattributed charge. The charges sum exactly to the intervals' cost in that range. */
nm_cost_breakdown_t *nm_attribution_compute_charges(const nm_node_history_t *history,
                                                    int64_t from_s, int64_t to_s);

/* Returns the maximum time between a cost in INTERVALS and the usage records that determine its
 * attribution: the largest charge limit + NM_FIRST_JOBS_WINDOW_S + 1. */
int64_t nm_attribution_get_context_window_s(const GPtrArray *intervals);

/* Returns a time, at most KNOWN_S, up to which HISTORY's charges are final: no job that starts
 * after KNOWN_S can change them. */
int64_t nm_attribution_get_finalized_until_s(const nm_node_history_t *history, int64_t known_s);

/* Returns the time after which the cost of HISTORY's last interval is unattributed if no other job
 * starts, or NM_UNLIMITED while a job runs. HISTORY must have at least one interval. */
int64_t nm_attribution_get_charge_end_s(const nm_node_history_t *history);
