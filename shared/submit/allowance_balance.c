#include "shared/submit/allowance_balance.h"

/* The balance of the fleet, one account or one user. */
typedef struct {
    bool is_listed; /* true if `amount` is set from an entry of the allowance's `amounts` */
    nm_money_t amount;
    nm_money_t debited;
} scope_balance_t;

typedef struct {
    int64_t time;
    nm_budget_scope_t scope;
    char *name;
    nm_money_t cost;
} debit_t;

struct nm_allowance_balance {
    GHashTable *balances[NM_SCOPE_USER + 1]; /* per scope, name -> balance; fleet's name is "" */
    double default_fraction;
    GQueue debits; /* debit_t, oldest first */
};

static void debit_free(void *value)
{
    debit_t *debit = value;
    g_free(debit->name);
    g_free(debit);
}

nm_allowance_balance_t *nm_allowance_balance_new(void)
{
    nm_allowance_balance_t *balance = g_new0(nm_allowance_balance_t, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(balance->balances); i++)
        balance->balances[i] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return balance;
}

void nm_allowance_balance_free(nm_allowance_balance_t *balance)
{
    for (size_t i = 0; i < G_N_ELEMENTS(balance->balances); i++)
        g_hash_table_unref(balance->balances[i]);
    g_queue_clear_full(&balance->debits, debit_free);
    g_free(balance);
}

static scope_balance_t *get_scope_balance(nm_allowance_balance_t *balance, nm_budget_scope_t scope,
                                          const char *name)
{
    name = name ?: "";
    scope_balance_t *scope_balance = g_hash_table_lookup(balance->balances[scope], name);
    if (!scope_balance) {
        scope_balance = g_new0(scope_balance_t, 1);
        g_hash_table_insert(balance->balances[scope], g_strdup(name), scope_balance);
    }
    return scope_balance;
}

void nm_allowance_balance_reset_amounts(nm_allowance_balance_t *balance,
                                        const nm_allowance_t *allowance, int64_t snapshot_time)
{
    for (size_t i = 0; i < G_N_ELEMENTS(balance->balances); i++)
        g_hash_table_remove_all(balance->balances[i]);
    balance->default_fraction = allowance->default_fraction;
    NM_EACH (const nm_scoped_amount_t, amount, allowance->amounts)
        *get_scope_balance(balance, amount->scope, amount->name) =
            (scope_balance_t){.is_listed = true, .amount = amount->amount};

    for (debit_t *debit;
         (debit = g_queue_peek_head(&balance->debits)) && debit->time < snapshot_time;)
        debit_free(g_queue_pop_head(&balance->debits));
    for (const GList *link = balance->debits.head; link; link = link->next) {
        const debit_t *debit = link->data;
        get_scope_balance(balance, debit->scope, debit->name)->debited += debit->cost;
    }
}

static nm_money_t get_remaining_amount(nm_allowance_balance_t *balance,
                                       const nm_covering_budget_t *covering)
{
    const nm_budget_t *budget = covering->budget;
    const scope_balance_t *scope_balance =
        get_scope_balance(balance, budget->scope, covering->name);
    nm_money_t amount = scope_balance->is_listed
                            ? scope_balance->amount
                            : (nm_money_t)((double)budget->amount * balance->default_fraction);
    return amount - scope_balance->debited;
}

const nm_covering_budget_t *nm_allowance_balance_debit_cost(nm_allowance_balance_t *balance,
                                                            const GArray *covering, nm_money_t cost,
                                                            int64_t now)
{
    for (guint i = 0; i < covering->len; i++) {
        const nm_covering_budget_t *entry = &g_array_index(covering, nm_covering_budget_t, i);
        if (get_remaining_amount(balance, entry) < cost)
            return entry;
    }
    for (guint i = 0; i < covering->len; i++) {
        const nm_covering_budget_t *entry = &g_array_index(covering, nm_covering_budget_t, i);
        debit_t *debit = g_new(debit_t, 1);
        *debit = (debit_t){now, entry->budget->scope, g_strdup(entry->name), cost};
        g_queue_push_tail(&balance->debits, debit);
        get_scope_balance(balance, debit->scope, debit->name)->debited += cost;
    }
    return NULL;
}
