#include "shared/policy/budget.h"

#include "shared/base/arena.h"
#include "shared/base/cache.h"

/* The tolerance for rounding errors in sums of costs: the smallest positive nm_money_t. */
constexpr double COST_TOLERANCE = 1;

struct nm_budget_table {
    const nm_fleet_t *fleet;
    const GPtrArray *budgets;
    int64_t now_s;
    nm_arena_t *arena;
    GPtrArray *balances;
    GPtrArray *fleet_balances;
    GHashTable *by_name[NM_SCOPE_USER + 1]; /* name -> nm_balance_t; the fleet's name is "" */
    GHashTable *by_payer;                   /* nm_payer_t of a job -> list of nm_balance_t */
    GHashTable *by_idle_instance;           /* instance id -> list of nm_balance_t */
};

static nm_balance_t *get_balance(nm_budget_table_t *table, const nm_covering_budget_t *covering)
{
    const nm_budget_t *budget = covering->budget;
    const char *key = covering->name ?: "";
    nm_balance_t *balance = g_hash_table_lookup(table->by_name[budget->scope], key);
    if (balance)
        return balance;
    g_autofree char *setting_name = nm_covering_budget_format_name(covering);
    balance = NM_ARENA_NEW(table->arena, nm_balance_t, 1);
    *balance = (nm_balance_t){table->balances->len, budget, covering->name,
                              .setting_name = nm_arena_intern_string(table->arena, setting_name)};
    /* If the clock stepped back, the helper still counts the period that ends at
     * fleet->budget_ends_s, so that period is the fleet's current one. */
    int64_t time_s = table->now_s;
    if (budget->scope == NM_SCOPE_FLEET)
        time_s = MAX(time_s, table->fleet->budget_ends_s - 1);
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT; i++) {
        time_s = balance->period_ends_s[i] = nm_period_get_end_s(budget->period, time_s);
        balance->unspent.amounts[i] = (double)budget->amount;
    }
    g_ptr_array_add(table->balances, balance);
    g_hash_table_insert(table->by_name[budget->scope], (char *)key, balance);
    return balance;
}

static void add_payer_balances(nm_budget_table_t *table, const nm_payer_t *payer,
                               GPtrArray *balances)
{
    g_autoptr(GArray) covering = nm_budgets_list_covering_budgets(table->budgets, payer);
    for (guint i = 0; i < covering->len; i++) {
        nm_balance_t *balance =
            get_balance(table, &g_array_index(covering, nm_covering_budget_t, i));
        if (!g_ptr_array_find(balances, balance, NULL))
            g_ptr_array_add(balances, balance);
    }
}

static void add_recorded_balances(nm_budget_table_t *table)
{
    const nm_budget_t *fleet_budget = nm_budgets_find_entry(table->budgets, NM_SCOPE_FLEET, NULL);
    if (fleet_budget) {
        nm_balance_t *balance = get_balance(table, &(nm_covering_budget_t){fleet_budget, NULL});
        if (table->fleet->has_budget)
            balance->unspent.amounts[0] = (double)table->fleet->budget_remaining;
        g_ptr_array_add(table->fleet_balances, balance);
    }
    NM_EACH (const nm_scoped_amount_t, recorded, table->fleet->scope_balances) {
        const char *name = recorded->name ?: "";
        const nm_budget_t *budget =
            nm_budgets_find_entry(table->budgets, recorded->scope, name)
                ?: nm_budgets_find_entry(table->budgets, recorded->scope, NM_DEFAULT_BUDGET_NAME);
        if (budget && budget->amount != NM_UNLIMITED)
            get_balance(table, &(nm_covering_budget_t){budget, name})->unspent.amounts[0] =
                (double)recorded->amount;
    }
}

static void add_job_balances(nm_budget_table_t *table, const nm_snapshot_t *snapshot)
{
    NM_EACH (const nm_job_t, job, snapshot->jobs) {
        nm_payer_t payer = nm_job_get_payer(job);
        if (job->state == NM_JOB_ENDED ||
            nm_cache_find_value(table->by_payer, &payer, sizeof payer))
            continue;
        GPtrArray *balances = nm_arena_alloc_list(table->arena);
        add_payer_balances(table, &payer, balances);
        nm_cache_insert_value(table->by_payer, &payer, sizeof payer, balances);
    }
}

static void add_idle_balances(nm_budget_table_t *table)
{
    NM_EACH (const nm_idle_charge_t, charge, table->fleet->idle_charges) {
        if (charge->until_s <= table->now_s)
            continue;
        GPtrArray *balances = nm_arena_alloc_list(table->arena);
        nm_balances_add_distinct_entries(balances, table->fleet_balances);
        NM_EACH (const nm_payer_share_t, share, charge->shares)
            add_payer_balances(table,
                               &(nm_payer_t){share->user, share->account, share->parent_accounts},
                               balances);
        g_hash_table_insert(table->by_idle_instance, GSIZE_TO_POINTER(charge->instance), balances);
    }
}

nm_budget_table_t *nm_budget_table_new(const nm_snapshot_t *snapshot, const nm_fleet_t *fleet,
                                       const nm_settings_t *settings, int64_t now_s)
{
    nm_budget_table_t *table = g_new(nm_budget_table_t, 1);
    nm_arena_t *arena = nm_arena_new();
    *table = (nm_budget_table_t){
        .fleet = fleet,
        .budgets = settings->budgets,
        .now_s = now_s,
        .arena = arena,
        .balances = nm_arena_alloc_list(arena),
        .fleet_balances = nm_arena_alloc_list(arena),
        .by_payer = nm_cache_new(),
        .by_idle_instance = g_hash_table_new(NULL, NULL),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(table->by_name); i++)
        table->by_name[i] = g_hash_table_new(g_str_hash, g_str_equal);
    add_recorded_balances(table);
    if (settings->budgets->len > table->fleet_balances->len) {
        add_job_balances(table, snapshot);
        add_idle_balances(table);
    }
    return table;
}

void nm_budget_table_free(nm_budget_table_t *table)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table->by_name); i++)
        g_hash_table_unref(table->by_name[i]);
    g_hash_table_unref(table->by_payer);
    g_hash_table_unref(table->by_idle_instance);
    nm_arena_free(table->arena);
    g_free(table);
}

const GPtrArray *nm_budget_table_get_balances(const nm_budget_table_t *table)
{
    return table->balances;
}

const GPtrArray *nm_budget_table_get_fleet_balances(const nm_budget_table_t *table)
{
    return table->fleet_balances;
}

const GPtrArray *nm_budget_table_get_job_balances(const nm_budget_table_t *table,
                                                  const nm_job_t *job)
{
    if (!g_hash_table_size(table->by_payer))
        return table->fleet_balances;
    nm_payer_t payer = nm_job_get_payer(job);
    return nm_cache_find_value(table->by_payer, &payer, sizeof payer);
}

const GPtrArray *nm_budget_table_get_idle_balances(const nm_budget_table_t *table,
                                                   const nm_instance_t *instance)
{
    return g_hash_table_lookup(table->by_idle_instance, GSIZE_TO_POINTER(instance->id))
               ?: table->fleet_balances;
}

void nm_balances_add_distinct_entries(GPtrArray *balances, const GPtrArray *added)
{
    NM_EACH (nm_balance_t, balance, added)
        if (!g_ptr_array_find(balances, balance, NULL))
            g_ptr_array_add(balances, balance);
}

nm_period_costs_t nm_balance_split_cost(const nm_balance_t *balance, double price, int64_t start_s,
                                        int64_t end_s)
{
    nm_period_costs_t cost = {};
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT && start_s < end_s; i++) {
        int64_t split_s = CLAMP(balance->period_ends_s[i], start_s, end_s);
        cost.amounts[i] = price * (double)(split_s - start_s) / 3600;
        start_s = split_s;
    }
    return cost;
}

int nm_period_costs_find_exceeded_period(const nm_period_costs_t *cost,
                                         const nm_period_costs_t *available)
{
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT; i++)
        if ((i == 0 || cost->amounts[i] > 0) &&
            cost->amounts[i] > available->amounts[i] + COST_TOLERANCE)
            return i;
    return -1;
}
