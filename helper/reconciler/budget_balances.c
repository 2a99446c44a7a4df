#include "helper/reconciler/budget_balances.h"

#include "helper/ledger/cost_report.h"

typedef struct {
    nm_budget_balance_t *balance;
    nm_exact_cost_t spent;
    bool is_visible;  /* the balance is visible to filter->uid */
    bool is_selected; /* filter->account selects the balance */
} entry_t;

typedef struct {
    const nm_cost_meter_t *meter;
    const GPtrArray *budgets;
    /* For each scope, maps a name to its entry_t. The fleet's name is the empty string. */
    GHashTable *entries[NM_SCOPE_USER + 1];
    GHashTable *parents_by_account;
} builder_t;

bool nm_budget_balances_has_payer_budget(const GPtrArray *budgets)
{
    NM_EACH (const nm_budget_t, budget, budgets)
        if (budget->scope != NM_SCOPE_FLEET)
            return true;
    return false;
}

/* Returns a new table that maps each account in PAYERS to its parent_accounts. An account's
 * ancestors are known only from its jobs, and ledger format 1 did not record them. */
static GHashTable *index_parent_accounts(const GPtrArray *payers)
{
    GHashTable *parents_by_account = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (const nm_payer_spending_t, payer, payers)
        if (payer->account && payer->parent_accounts)
            g_hash_table_insert(parents_by_account, payer->account, payer->parent_accounts);
    return parents_by_account;
}

static const nm_budget_t *find_budget(const GPtrArray *budgets, GHashTable *parents_by_account,
                                      nm_budget_scope_t scope, const char *name)
{
    nm_payer_t payer = {name, name, name ? g_hash_table_lookup(parents_by_account, name) : NULL};
    g_autoptr(GArray) covering = nm_budgets_list_covering_budgets(budgets, &payer);
    for (guint i = 0; i < covering->len; i++) {
        const nm_covering_budget_t *candidate = &g_array_index(covering, nm_covering_budget_t, i);
        if (candidate->budget->scope == scope && g_strcmp0(candidate->name, name) == 0)
            return candidate->budget;
    }
    return NULL;
}

const nm_budget_t *nm_budget_balances_find_budget(const nm_cost_meter_t *meter,
                                                  const GPtrArray *budgets, nm_budget_scope_t scope,
                                                  const char *name)
{
    g_autoptr(GHashTable) parents_by_account =
        index_parent_accounts(nm_chargeback_get_payers(nm_cost_meter_get_chargeback(meter)));
    return find_budget(budgets, parents_by_account, scope, name);
}

static entry_t *get_or_add_entry(builder_t *builder, const nm_budget_t *budget, const char *name)
{
    entry_t *entry = g_hash_table_lookup(builder->entries[budget->scope], name ?: "");
    if (entry)
        return entry;
    entry = g_new0(entry_t, 1);
    entry->balance = nm_budget_balance_copy(&(nm_budget_balance_t){
        .scope = budget->scope,
        .name = (char *)name,
        .is_default = g_strcmp0(budget->name, NM_DEFAULT_BUDGET_NAME) == 0,
        .period = budget->period,
        .amount = budget->amount,
        .end_s = nm_cost_meter_get_period_end_s(builder->meter, budget->period),
    });
    entry->is_visible = !name || g_str_equal(name, NM_DEFAULT_BUDGET_NAME);
    entry->is_selected = !name;
    g_hash_table_insert(builder->entries[budget->scope], entry->balance->name ?: "", entry);
    return entry;
}

/* Returns NULL if NAME has no balance of its own in SCOPE. */
static entry_t *get_named_entry(builder_t *builder, nm_budget_scope_t scope, const char *name)
{
    entry_t *entry = g_hash_table_lookup(builder->entries[scope], name ?: "");
    const nm_budget_t *budget =
        entry ? NULL : find_budget(builder->budgets, builder->parents_by_account, scope, name);
    return budget ? get_or_add_entry(builder, budget, name) : entry;
}

static void add_payer(builder_t *builder, const nm_payer_spending_t *spending,
                      const nm_balance_filter_t *filter)
{
    nm_payer_t payer = {spending->user, spending->account, spending->parent_accounts};
    if (payer.account && !payer.parent_accounts)
        payer.parent_accounts = g_hash_table_lookup(builder->parents_by_account, payer.account);
    bool is_selected =
        filter->account &&
        nm_attribution_is_within_account(payer.account, payer.parent_accounts, filter->account);
    g_autoptr(GArray) covering = nm_budgets_list_covering_budgets(builder->budgets, &payer);
    for (guint i = 0; i < covering->len; i++) {
        const nm_covering_budget_t *cover = &g_array_index(covering, nm_covering_budget_t, i);
        entry_t *entry = get_or_add_entry(builder, cover->budget, cover->name);
        nm_period_t period = cover->budget->period;
        entry->spent += spending->settled[period] + spending->unsettled[period];
        entry->is_visible |= spending->uid == filter->uid;
        entry->is_selected |= is_selected && cover->budget->scope == NM_SCOPE_ACCOUNT;
    }
}

static void add_grants(builder_t *builder, nm_period_t period)
{
    NM_EACH (const nm_scoped_amount_t, grant, nm_cost_meter_get_grants(builder->meter, period)) {
        entry_t *entry = get_named_entry(builder, grant->scope, grant->name);
        if (entry && entry->balance->period == period)
            entry->balance->granted = grant->amount;
    }
}

static void add_commitments(builder_t *builder, const GPtrArray *commitments)
{
    NM_EACH (const nm_scoped_amount_t, commitment, commitments) {
        entry_t *entry = get_named_entry(builder, commitment->scope, commitment->name);
        if (entry)
            entry->balance->committed = commitment->amount;
    }
}

/* filter->user and filter->account have a balance even with zero spending. */
static void add_filter_names(builder_t *builder, const nm_balance_filter_t *filter)
{
    entry_t *user = filter->user ? get_named_entry(builder, NM_SCOPE_USER, filter->user) : NULL;
    if (user)
        user->is_visible = true;
    entry_t *account =
        filter->account ? get_named_entry(builder, NM_SCOPE_ACCOUNT, filter->account) : NULL;
    if (account)
        account->is_selected = true;
}

static int compare_balances(const void *a, const void *b)
{
    const nm_budget_balance_t *first = *(nm_budget_balance_t *const *)a;
    const nm_budget_balance_t *second = *(nm_budget_balance_t *const *)b;
    return (int)first->scope - (int)second->scope ?: g_strcmp0(first->name, second->name);
}

/* Frees the entries of SCOPE, and moves the balances that pass FILTER to BALANCES. */
static void move_balances(builder_t *builder, nm_budget_scope_t scope,
                          const nm_balance_filter_t *filter, GPtrArray *balances)
{
    nm_spending_t fleet_spending = nm_cost_meter_get_spending(builder->meter);
    g_autoptr(GList) entries = g_hash_table_get_values(builder->entries[scope]);
    for (const GList *link = entries; link; link = link->next) {
        const entry_t *entry = link->data;
        nm_budget_balance_t *balance = entry->balance;
        balance->spent = scope == NM_SCOPE_FLEET ? fleet_spending.by_period[balance->period]
                                                 : nm_exact_cost_to_money(entry->spent);
        if ((filter->uid == NM_ALL_USERS || entry->is_visible) &&
            (!filter->account || entry->is_selected))
            g_ptr_array_add(balances, balance);
        else
            nm_budget_balance_free(balance);
    }
    g_hash_table_unref(builder->entries[scope]);
}

GPtrArray *nm_budget_balances_build_list(const nm_cost_meter_t *meter, const GPtrArray *budgets,
                                         const GPtrArray *commitments,
                                         const nm_balance_filter_t *filter)
{
    g_autoptr(GPtrArray) no_payers = g_ptr_array_new();
    const GPtrArray *payers = nm_budget_balances_has_payer_budget(budgets)
                                  ? nm_chargeback_get_payers(nm_cost_meter_get_chargeback(meter))
                                  : no_payers;
    g_autoptr(GHashTable) parents_by_account = index_parent_accounts(payers);
    builder_t builder = {meter, budgets, .parents_by_account = parents_by_account};
    for (nm_budget_scope_t scope = 0; scope <= NM_SCOPE_USER; scope++)
        builder.entries[scope] = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);

    NM_EACH (const nm_budget_t, budget, budgets)
        if (budget->amount != NM_UNLIMITED)
            get_or_add_entry(&builder, budget, budget->name);
    NM_EACH (const nm_payer_spending_t, payer, payers)
        add_payer(&builder, payer, filter);
    for (nm_period_t period = 0; period < NM_PERIOD_COUNT; period++)
        add_grants(&builder, period);
    if (commitments)
        add_commitments(&builder, commitments);
    add_filter_names(&builder, filter);

    GPtrArray *balances = g_ptr_array_new_with_free_func(nm_budget_balance_free);
    for (nm_budget_scope_t scope = 0; scope <= NM_SCOPE_USER; scope++)
        move_balances(&builder, scope, filter, balances);
    g_ptr_array_sort(balances, compare_balances);
    return balances;
}
