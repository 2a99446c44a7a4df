/* The amounts of an nm_allowance_t that remain after the submit hook's debits. All timestamp
 * arguments must use the same clock and unit. */
#pragma once

#include "shared/model/budget.h"

typedef struct nm_allowance_balance nm_allowance_balance_t;

nm_allowance_balance_t *nm_allowance_balance_new(void);
void nm_allowance_balance_free(nm_allowance_balance_t *balance);

/* Resets the amounts to ALLOWANCE, less the debits made at or after SNAPSHOT_TIME. */
void nm_allowance_balance_reset_amounts(nm_allowance_balance_t *balance,
                                        const nm_allowance_t *allowance, int64_t snapshot_time);

/* Debits COST from every nm_covering_budget_t in COVERING and returns NULL, or debits nothing and
 * returns the first one whose balance is below COST. */
const nm_covering_budget_t *nm_allowance_balance_debit_cost(nm_allowance_balance_t *balance,
                                                            const GArray *covering, nm_money_t cost,
                                                            int64_t now);
