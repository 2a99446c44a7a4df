#include "shared/model/budget.h"

#include <time.h>

// clang-format off
const char *const nm_budget_scope_names[] = {
    [NM_SCOPE_FLEET] = "fleet",
    [NM_SCOPE_ACCOUNT] = "account",
    [NM_SCOPE_USER] = "user",
    NULL,
};

const char *const nm_period_names[] = {
    [NM_PERIOD_DAY] = "day",
    [NM_PERIOD_MONTH] = "month",
    NULL,
};

NM_DEFINE_SCHEMA(budget, "budget",
    NM_FIELD(budget, ENUM, scope, "scope", .detail = nm_budget_scope_names),
    NM_FIELD(budget, STRING, name, "name"),
    NM_FIELD(budget, INT, amount, "amount"),
    NM_FIELD(budget, ENUM, period, "period", .detail = nm_period_names));

NM_DEFINE_SCHEMA(scoped_amount, "scoped_amount",
    NM_FIELD(scoped_amount, ENUM, scope, "scope", .detail = nm_budget_scope_names),
    NM_FIELD(scoped_amount, STRING, name, "name"),
    NM_FIELD(scoped_amount, INT, amount, "amount"));

NM_DEFINE_SCHEMA(allowance, "allowance",
    NM_FIELD(allowance, LIST, amounts, "amounts", .detail = &nm_scoped_amount_schema),
    NM_FIELD(allowance, DOUBLE, default_fraction, "default_fraction"),
    NM_FIELD(allowance, INT, max_node_price, "max_node_price"),
    NM_FIELD(allowance, INT, overhead_s, "overhead_s"),
    NM_FIELD(allowance, BOOL, winding_down, "winding_down"));
// clang-format on

const nm_budget_t *nm_budgets_find_entry(const GPtrArray *budgets, nm_budget_scope_t scope,
                                         const char *name)
{
    NM_EACH (const nm_budget_t, budget, budgets)
        if (budget->scope == scope && g_strcmp0(budget->name, name) == 0)
            return budget;
    return NULL;
}

/* Appends the entry of BUDGETS for SCOPE and NAME to COVERING, unless its amount is NM_UNLIMITED.
 * Returns whether the entry exists, even if it is unlimited. */
static bool append_covering_budget(GArray *covering, const GPtrArray *budgets,
                                   nm_budget_scope_t scope, const char *name)
{
    const nm_budget_t *budget = nm_budgets_find_entry(budgets, scope, name);
    if (budget && budget->amount != INT64_MAX)
        g_array_append_vals(covering, &(nm_covering_budget_t){budget, budget->name}, 1);
    return budget;
}

static void append_default_budget(GArray *covering, const GPtrArray *budgets,
                                  nm_budget_scope_t scope, const char *name)
{
    const nm_budget_t *budget = nm_budgets_find_entry(budgets, scope, NM_DEFAULT_BUDGET_NAME);
    if (budget)
        g_array_append_vals(covering, &(nm_covering_budget_t){budget, name}, 1);
}

GArray *nm_budgets_list_covering_budgets(const GPtrArray *budgets, const nm_payer_t *payer)
{
    GArray *covering = g_array_new(false, false, sizeof(nm_covering_budget_t));
    append_covering_budget(covering, budgets, NM_SCOPE_FLEET, NULL);

    /* All jobs without an account are charged to one balance of the `default` budget, named "". */
    const char *account = payer->account ?: "";
    bool has_entry = append_covering_budget(covering, budgets, NM_SCOPE_ACCOUNT, account);
    g_auto(GStrv) parents = g_strsplit(payer->parent_accounts ?: "", ",", -1);
    for (char **parent = parents; *parent; parent++)
        has_entry |= append_covering_budget(covering, budgets, NM_SCOPE_ACCOUNT, *parent);
    if (!has_entry)
        append_default_budget(covering, budgets, NM_SCOPE_ACCOUNT, account);

    const char *user = payer->user ?: "";
    if (!append_covering_budget(covering, budgets, NM_SCOPE_USER, user))
        append_default_budget(covering, budgets, NM_SCOPE_USER, user);
    return covering;
}

char *nm_covering_budget_format_name(const nm_covering_budget_t *covering)
{
    const nm_budget_t *budget = covering->budget;
    if (budget->scope == NM_SCOPE_FLEET)
        return g_strdup("limits.budget");
    const char *scope = nm_budget_scope_names[budget->scope];
    if (g_str_equal(budget->name, covering->name))
        return g_strdup_printf("limits.%s_budgets.%s", scope, budget->name);
    return g_strdup_printf("limits.%s_budgets.%s for %s %s", scope, budget->name, scope,
                           *covering->name ? covering->name : "(none)");
}

nm_scoped_amount_t *nm_scoped_amounts_find_entry(const GPtrArray *amounts, nm_budget_scope_t scope,
                                                 const char *name)
{
    NM_EACH (nm_scoped_amount_t, amount, amounts)
        if (amount->scope == scope && g_strcmp0(amount->name, name) == 0)
            return amount;
    return NULL;
}

int64_t nm_period_get_end_s(nm_period_t period, int64_t time_s)
{
    struct tm now = {};
    gmtime_r(&(time_t){time_s}, &now);
    struct tm end = {.tm_year = now.tm_year,
                     .tm_mon = now.tm_mon + (period == NM_PERIOD_MONTH),
                     .tm_mday = period == NM_PERIOD_MONTH ? 1 : now.tm_mday + 1};
    return timegm(&end);
}
