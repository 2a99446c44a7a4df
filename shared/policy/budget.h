/* The balance of each budget in its current and following periods. A price is money per hour, and a
 * cost is money. */
#pragma once

#include "shared/model/fleet.h"
#include "shared/model/snapshot.h"

/* The number of periods, including the current one, for which costs are checked. The committed
 * price never rises with time, and one of the two months after the current one has 31 days, so no
 * later period can have a higher cost. */
constexpr int NM_BUDGET_PERIOD_COUNT = 3;

/* The time for which a machine is still billed after the time limit of its last job: Slurm's
 * KillWait, plus the time to drain and delete the node and to destroy the machine. */
constexpr int NM_BUDGET_TEARDOWN_S = 120;

/* An amount for each period, the current one first. The amounts are doubles because a large array's
 * cost can overflow int64_t. */
typedef struct {
    double amounts[NM_BUDGET_PERIOD_COUNT];
} nm_period_costs_t;

/* A budget as it applies to the fleet, one account or one user. */
typedef struct {
    guint index; /* index in the balance list of the nm_budget_table_t */
    const nm_budget_t *budget;
    const char *name;         /* the account or user name; NULL for the fleet */
    const char *setting_name; /* the name of the budget's setting, for messages */
    int64_t period_ends_s[NM_BUDGET_PERIOD_COUNT];
    nm_period_costs_t unspent;
} nm_balance_t;

/* The balances of the fleet and of each account or user that has a job, recorded spending or an
 * nm_idle_charge_t. */
typedef struct nm_budget_table nm_budget_table_t;

/* Borrows its arguments. */
nm_budget_table_t *nm_budget_table_new(const nm_snapshot_t *snapshot, const nm_fleet_t *fleet,
                                       const nm_settings_t *settings, int64_t now_s);
void nm_budget_table_free(nm_budget_table_t *table);

/* Each nm_budget_table_get_* function returns a list of nm_balance_t that TABLE owns. The list may
 * be empty. */
const GPtrArray *nm_budget_table_get_balances(const nm_budget_table_t *table);
const GPtrArray *nm_budget_table_get_fleet_balances(const nm_budget_table_t *table);
/* JOB must be a pending or running job of the snapshot. */
const GPtrArray *nm_budget_table_get_job_balances(const nm_budget_table_t *table,
                                                  const nm_job_t *job);
/* Returns the fleet's balance and the balances of the payers that are now charged for the idle time
 * of INSTANCE. */
const GPtrArray *nm_budget_table_get_idle_balances(const nm_budget_table_t *table,
                                                   const nm_instance_t *instance);

/* Appends the nm_balance_t of ADDED that BALANCES does not have yet. */
void nm_balances_add_distinct_entries(GPtrArray *balances, const GPtrArray *added);

/* Returns the cost of PRICE from START_S to END_S, split at BALANCE's period_ends_s. Time before
 * the current period counts toward the current period. */
nm_period_costs_t nm_balance_split_cost(const nm_balance_t *balance, double price, int64_t start_s,
                                        int64_t end_s);

/* Returns the index of the first period in which COST exceeds AVAILABLE, or -1. A cost of 0 exceeds
 * a negative available amount only in the current period (index 0). */
int nm_period_costs_find_exceeded_period(const nm_period_costs_t *cost,
                                         const nm_period_costs_t *available);

/* Adds FACTOR times ADDEND to SUM. FACTOR may be negative. */
static inline void nm_period_costs_add_scaled_costs(nm_period_costs_t *sum,
                                                    const nm_period_costs_t *addend, double factor)
{
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT; i++)
        sum->amounts[i] += addend->amounts[i] * factor;
}

/* Returns the boot duration whose cost a launch commits against a budget. It is twice the billed
 * average, so that a job still fits its budgets after a slow boot. */
static inline int64_t nm_budget_get_boot_s(const nm_fleet_t *fleet)
{
    return 2 * nm_get_billed_boot_s(fleet->boot_s);
}

static inline bool nm_budget_is_exhausted(const nm_fleet_t *fleet)
{
    return fleet->has_budget && fleet->budget_remaining <= 0;
}
