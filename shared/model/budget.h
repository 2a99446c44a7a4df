/* Budgets, their periods, and the lookup of the budgets that cover a job. */
#pragma once

#include "shared/base/schema.h"
#include "shared/model/money.h"

/* The key in limits.account_budgets or limits.user_budgets that applies to unlisted names. */
#define NM_DEFAULT_BUDGET_NAME "default"

typedef enum {
    NM_SCOPE_FLEET,   /* limits.budget */
    NM_SCOPE_ACCOUNT, /* limits.account_budgets.NAME */
    NM_SCOPE_USER,    /* limits.user_budgets.NAME */
} nm_budget_scope_t;
extern const char *const nm_budget_scope_names[];

/* Periods are UTC days or months. */
typedef enum {
    NM_PERIOD_DAY,
    NM_PERIOD_MONTH,
} nm_period_t;
extern const char *const nm_period_names[];

/* One configured budget. */
typedef struct {
    nm_budget_scope_t scope;
    char *name; /* NULL for the fleet; may be NM_DEFAULT_BUDGET_NAME */
    /* NM_UNLIMITED exempts `name` from the `default` budget; such an entry covers no job. */
    nm_money_t amount;
    nm_period_t period;
} nm_budget_t;
NM_DECLARE_SCHEMA(budget)

/* An amount that belongs to the fleet, one account or one user. */
typedef struct {
    nm_budget_scope_t scope;
    char *name; /* NULL for the fleet; else the account or user, even if its budget is `default` */
    nm_money_t amount;
} nm_scoped_amount_t;
NM_DECLARE_SCHEMA(scoped_amount)

/* The identity that a job's cost is charged to. Any member may be NULL. */
typedef struct {
    const char *user;
    const char *account;
    const char *parent_accounts; /* the account's ancestors, nearest first, separated by commas */
} nm_payer_t;

/* A budget as it applies to one account or user, or to the fleet. Each account or user that the
 * `default` budget covers has a separate balance. */
typedef struct {
    const nm_budget_t *budget;
    const char *name; /* NULL for the fleet; borrowed from the budget or the payer */
} nm_covering_budget_t;

/* Returns the entry of BUDGETS with exactly this SCOPE and NAME, or NULL. */
const nm_budget_t *nm_budgets_find_entry(const GPtrArray *budgets, nm_budget_scope_t scope,
                                         const char *name);

/* Returns an array of nm_covering_budget_t: the BUDGETS of the fleet, of PAYER's account, of that
 * account's ancestors and of PAYER's user. The `default` account budget applies only if neither the
 * account nor an ancestor has an entry. The caller frees the array. */
GArray *nm_budgets_list_covering_budgets(const GPtrArray *budgets, const nm_payer_t *payer);

/* Returns the configuration key of COVERING for messages, such as "limits.account_budgets.default
 * for account physics". */
char *nm_covering_budget_format_name(const nm_covering_budget_t *covering);

/* Returns the element of AMOUNTS, a list of nm_scoped_amount_t, with SCOPE and NAME, or NULL. */
nm_scoped_amount_t *nm_scoped_amounts_find_entry(const GPtrArray *amounts, nm_budget_scope_t scope,
                                                 const char *name);

/* Returns the end of the PERIOD that contains TIME_S, which is also the start of the next. */
int64_t nm_period_get_end_s(nm_period_t period, int64_t time_s);

/* The total cost of the jobs that the submit hook may accept without a job restriction until the
 * next pass. */
typedef struct {
    /* nm_scoped_amount_t: the allowance of each account, user or the fleet. The allowance of one
     * without an element is default_fraction times its budget's amount. */
    GPtrArray *amounts;
    double default_fraction;
    nm_money_t max_node_price; /* the highest price of the existing and planned nodes */
    int64_t overhead_s;        /* boot and teardown time, added to each job's time limit */
    bool winding_down;         /* true if the fleet is winding down, so no job is restricted */
} nm_allowance_t;
NM_DECLARE_SCHEMA(allowance)
