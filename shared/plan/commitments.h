/* A plan's commitments per budget balance. A balance is committed to a node's full price until
 * the last of the balance's jobs on that node reaches its time limit, plus NM_BUDGET_TEARDOWN_S.
 * Idle time is not committed: nm_budget_retirement_mark_nodes retires an empty node when the
 * uncommitted balance no longer covers the node's cost. */
#pragma once

#include "shared/plan/plan_state.h"

/* The minimum time after boot that the budget must cover for a launch for a size's `min` or a
 * capacity hold. */
constexpr int NM_MIN_WARM_TIME_S = 600;

/* Adds the commitments of a node that has just been added to PLAN: its boot, its teardown and its
 * running jobs. */
void nm_commitments_add_node(nm_plan_t *plan, nm_plan_node_t *node);

/* Extends the commitment of each of BALANCES to NODE until DURATION_S plus NM_BUDGET_TEARDOWN_S
 * after nm_commitments_get_start_s. */
void nm_commitments_extend_node(nm_plan_t *plan, nm_plan_node_t *node, const GPtrArray *balances,
                                int64_t duration_s);

/* Computes all commitments again from the nodes of PLAN and their demands. */
void nm_commitments_recompute_totals(nm_plan_t *plan);

/* Returns the job start time that commitments assume for NODE: the end of its budgeted boot time
 * if it is still booting, and otherwise the current time. */
int64_t nm_commitments_get_start_s(const nm_plan_t *plan, const nm_plan_node_t *node);

nm_period_costs_t nm_commitments_get_uncommitted_amounts(const nm_plan_t *plan,
                                                         const nm_balance_t *balance);

/* Returns the uncommitted amount of the current period, or 0 if it is overcommitted. */
nm_money_t nm_commitments_get_current_uncommitted_amount(const nm_plan_t *plan,
                                                         const nm_balance_t *balance);

/* Returns BALANCE's commitment for new nodes whose prices sum to PRICE, for their boot,
 * DURATION_S and their teardown. */
nm_period_costs_t nm_commitments_get_launch_cost(const nm_plan_t *plan, const nm_balance_t *balance,
                                                 nm_money_t price, int64_t duration_s);

/* A charge to `balances` for one job or capacity hold that runs for `duration_s` on `nodes` and
 * on new nodes. */
typedef struct {
    const GPtrArray *balances;
    int64_t duration_s;
    nm_plan_node_t *const *nodes; /* the nodes already in the plan */
    guint node_count;
    nm_money_t launch_price; /* the total price of the new nodes */
} nm_charge_t;

/* Returns a charge for DEMAND on new nodes whose prices sum to LAUNCH_PRICE, and on no existing
 * node. */
static inline nm_charge_t nm_demand_get_launch_charge(const nm_demand_t *demand,
                                                      nm_money_t launch_price)
{
    return (nm_charge_t){demand->balances, demand->budgeted_s, .launch_price = launch_price};
}

/* Returns how many of COUNT identical CHARGEs fit the uncommitted balances, less DEBITS. If that is
 * fewer than COUNT, sets REJECTION. DEBITS is indexed by balance, and may be NULL. */
int64_t nm_commitments_count_affordable_charges(const nm_plan_t *plan,
                                                const nm_period_costs_t *debits,
                                                const nm_charge_t *charge, int64_t count,
                                                nm_rejection_t *rejection);

/* Returns a rejection unless CHARGE fits the uncommitted balances. */
nm_rejection_t nm_commitments_check_charge(const nm_plan_t *plan, const nm_charge_t *charge);

/* Returns a zeroed array, indexed by balance, for the debits of launches that are not in PLAN
 * yet. The caller frees the array. */
nm_period_costs_t *nm_commitments_allocate_debits(const nm_plan_t *plan);
void nm_commitments_add_debits(const nm_plan_t *plan, nm_period_costs_t *debits,
                               const nm_charge_t *charge, int64_t count);

/* Returns the rejection of a cost that exceeds BALANCE in the period with PERIOD_INDEX. */
nm_rejection_t nm_commitments_build_rejection(const nm_balance_t *balance, int period_index);

/* Returns the balance that the rejection of DEMAND names, or NULL if it names none. */
const nm_balance_t *nm_demand_find_exceeded_balance(const nm_demand_t *demand);
