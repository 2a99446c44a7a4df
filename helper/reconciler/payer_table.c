#include "helper/reconciler/payer_table.h"

struct nm_payer_table {
    GPtrArray *payers;
    GHashTable *index; /* the elements of `payers`, hashed by user and account */
};

// clang-format off
NM_DEFINE_SCHEMA(payer_spending, "payer_spending",
    NM_FIELD(payer_spending, STRING, user, "user"),
    NM_FIELD(payer_spending, STRING, account, "account"),
    NM_FIELD(payer_spending, STRING, parent_accounts, "parent_accounts"),
    NM_FIELD(payer_spending, INT, uid, "uid"),
    NM_FIELD(payer_spending, INT, settled[NM_PERIOD_DAY], "day"),
    NM_FIELD(payer_spending, INT, settled[NM_PERIOD_MONTH], "month"));
// clang-format on

static guint hash_payer(const void *value)
{
    const nm_payer_spending_t *payer = value;
    return g_str_hash(payer->user ?: "") * 31 + g_str_hash(payer->account ?: "");
}

static gboolean is_same_payer(const void *a, const void *b)
{
    const nm_payer_spending_t *first = a, *second = b;
    return !g_strcmp0(first->user, second->user) && !g_strcmp0(first->account, second->account) &&
           !g_strcmp0(first->parent_accounts, second->parent_accounts);
}

nm_payer_table_t *nm_payer_table_new(GPtrArray *payers)
{
    nm_payer_table_t *table = g_new(nm_payer_table_t, 1);
    *table = (nm_payer_table_t){payers, g_hash_table_new(hash_payer, is_same_payer)};
    NM_EACH (nm_payer_spending_t, payer, payers)
        g_hash_table_add(table->index, payer);
    return table;
}

void nm_payer_table_free(nm_payer_table_t *table)
{
    g_hash_table_unref(table->index);
    g_free(table);
}

nm_payer_spending_t *nm_payer_table_get_payer(nm_payer_table_t *table, const nm_usage_t *usage)
{
    nm_payer_spending_t key = {usage->user, usage->account, usage->parent_accounts,
                               .uid = usage->uid};
    nm_payer_spending_t *payer = g_hash_table_lookup(table->index, &key);
    if (!payer) {
        g_ptr_array_add(table->payers, payer = nm_payer_spending_copy(&key));
        g_hash_table_add(table->index, payer);
    }
    return payer;
}

void nm_payer_table_reset_period(nm_payer_table_t *table, nm_period_t period)
{
    for (guint i = table->payers->len; i-- > 0;) {
        nm_payer_spending_t *payer = table->payers->pdata[i];
        payer->settled[period] = 0;
        if (payer->settled[NM_PERIOD_DAY] || payer->settled[NM_PERIOD_MONTH])
            continue;
        g_hash_table_remove(table->index, payer);
        g_ptr_array_remove_index_fast(table->payers, i);
    }
}
