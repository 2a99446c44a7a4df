/* The balance of each budget in its current period, from the settings, spending and grants. */
#pragma once

#include "helper/api/api.h"
#include "helper/reconciler/cost_meter.h"

typedef struct {
    int64_t uid;         /* selects the budgets that cover this user's jobs; or NM_ALL_USERS */
    const char *user;    /* the user name of uid, or NULL */
    const char *account; /* account filter, as in nm_query_t */
} nm_balance_filter_t;

/* Returns a new list of nm_budget_balance_t, ordered as in nm_status_t. COMMITMENTS is a list of
 * nm_scoped_amount_t, or NULL. */
GPtrArray *nm_budget_balances_build_list(const nm_cost_meter_t *meter, const GPtrArray *budgets,
                                         const GPtrArray *commitments,
                                         const nm_balance_filter_t *filter);

/* Returns the entry of BUDGETS that gives NAME a balance of its own in SCOPE, or NULL. */
const nm_budget_t *nm_budget_balances_find_budget(const nm_cost_meter_t *meter,
                                                  const GPtrArray *budgets, nm_budget_scope_t scope,
                                                  const char *name);

/* True if BUDGETS has a budget for accounts or users. */
bool nm_budget_balances_has_payer_budget(const GPtrArray *budgets);
