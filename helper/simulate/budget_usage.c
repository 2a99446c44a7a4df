#include "helper/simulate/budget_usage.h"

typedef struct {
    int64_t end_s;
    double spent;
    bool has_waiting_job;
} period_t;

typedef struct {
    /* Must be the first member, so that an nm_budget_usage_t can be a lookup key for
     * meter->entries. */
    nm_budget_usage_t usage;
    GArray *periods; /* a period_t for each period that has ended */
    period_t current_period;
} entry_t;

struct nm_budget_meter {
    nm_simulation_t *simulation;
    GTree *entries;          /* entry_t, as both key and value */
    double prior_fleet_cost; /* fleet cost before the fleet budget's current period */
};

static int compare_usages(const void *a, const void *b, void *)
{
    const nm_budget_usage_t *left = a, *right = b;
    return (int)left->scope - (int)right->scope ?: g_strcmp0(left->name, right->name);
}

static void entry_free(void *data)
{
    entry_t *entry = data;
    g_free(entry->usage.name);
    g_array_unref(entry->periods);
    g_free(entry);
}

static void usage_free(void *data)
{
    g_free(((nm_budget_usage_t *)data)->name);
    g_free(data);
}

nm_budget_meter_t *nm_budget_meter_new(nm_simulation_t *simulation)
{
    nm_budget_meter_t *meter = g_new0(nm_budget_meter_t, 1);
    meter->simulation = simulation;
    meter->entries = g_tree_new_full(compare_usages, NULL, entry_free, NULL);
    return meter;
}

void nm_budget_meter_free(nm_budget_meter_t *meter)
{
    if (!meter)
        return;
    g_tree_unref(meter->entries);
    g_free(meter);
}

/* Returns the entry for SCOPE and NAME, and creates it if absent. Returns NULL if no budget applies
 * to NAME or its amount is NM_UNLIMITED. */
static entry_t *ensure_entry(nm_budget_meter_t *meter, nm_budget_scope_t scope, const char *name)
{
    entry_t *entry =
        g_tree_lookup(meter->entries, &(nm_budget_usage_t){.scope = scope, .name = (char *)name});
    if (entry)
        return entry;
    const GPtrArray *budgets = meter->simulation->config->settings->budgets;
    const nm_budget_t *budget =
        nm_budgets_find_entry(budgets, scope, name)
            ?: nm_budgets_find_entry(budgets, scope, NM_DEFAULT_BUDGET_NAME);
    if (!budget || budget->amount == NM_UNLIMITED)
        return NULL;
    entry = g_new(entry_t, 1);
    *entry = (entry_t){
        {.scope = scope,
         .name = g_strdup(name),
         .amount = budget->amount,
         .period = budget->period},
        g_array_new(false, false, sizeof(period_t)),
        {},
    };
    g_tree_insert(meter->entries, entry, entry);
    return entry;
}

void nm_budget_meter_record_report(nm_budget_meter_t *meter, const nm_report_t *report)
{
    NM_EACH (const nm_scoped_amount_t, budget, report->binding_budgets) {
        entry_t *entry = ensure_entry(meter, budget->scope, budget->name);
        if (entry)
            entry->current_period.has_waiting_job = true;
    }
}

static void read_balances(nm_budget_meter_t *meter)
{
    g_autoptr(nm_status_t) status =
        nm_reconciler_get_status(meter->simulation->reconciler, &(nm_query_t){}, NM_ALL_USERS);
    NM_EACH (const nm_budget_balance_t, balance, status->budgets) {
        bool is_template = g_strcmp0(balance->name, NM_DEFAULT_BUDGET_NAME) == 0;
        entry_t *entry = is_template ? NULL : ensure_entry(meter, balance->scope, balance->name);
        if (entry)
            entry->current_period.spent = nm_money_to_double(balance->spent);
    }
}

/* Moves each entry's current_period to its `periods` if that period ends at simulation->now_s, or
 * unconditionally if IS_FINAL. */
static void close_periods(nm_budget_meter_t *meter, bool is_final)
{
    int64_t now_s = meter->simulation->now_s;
    for (GTreeNode *node = g_tree_node_first(meter->entries); node; node = g_tree_node_next(node)) {
        entry_t *entry = g_tree_node_value(node);
        entry->current_period.end_s = nm_period_get_end_s(entry->usage.period, now_s - 1);
        if (!is_final && entry->current_period.end_s != now_s)
            continue;
        if (entry->usage.scope == NM_SCOPE_FLEET) {
            double cost = nm_fake_cloud_get_cost(meter->simulation->cloud);
            entry->current_period.spent = cost - meter->prior_fleet_cost;
            meter->prior_fleet_cost = cost;
        }
        g_array_append_val(entry->periods, entry->current_period);
        entry->current_period = (period_t){};
    }
}

void nm_budget_meter_run_simulation_until(nm_budget_meter_t *meter, int64_t until_s)
{
    nm_simulation_t *simulation = meter->simulation;
    while (simulation->config->settings->budgets->len) {
        int64_t day_end_s = nm_period_get_end_s(NM_PERIOD_DAY, simulation->now_s);
        if (day_end_s > until_s)
            break;
        /* Read the balances at day_end_s - 1, because at day_end_s they belong to the next
         * period. */
        nm_simulation_run_events_until(simulation, day_end_s - 1);
        read_balances(meter);
        nm_simulation_run_events_until(simulation, day_end_s);
        close_periods(meter, false);
    }
    nm_simulation_run_events_until(simulation, until_s);
}

static nm_budget_usage_t *summarize_entry(const entry_t *entry, int64_t end_s)
{
    nm_budget_usage_t *usage = g_memdup2(&entry->usage, sizeof entry->usage);
    usage->name = g_strdup(usage->name);
    for (guint i = 0; i < entry->periods->len; i++) {
        const period_t *period = &g_array_index(entry->periods, period_t, i);
        if (period->end_s > nm_period_get_end_s(usage->period, end_s - 1))
            break;
        double share = period->spent / nm_money_to_double(MAX(usage->amount, 1));
        usage->max_share = MAX(usage->max_share, share);
        usage->waiting_period_count += period->has_waiting_job;
        usage->mean_waiting_share += period->has_waiting_job ? share : 0;
    }
    usage->mean_waiting_share /= (double)MAX(usage->waiting_period_count, 1);
    return usage;
}

GPtrArray *nm_budget_meter_list_usage(nm_budget_meter_t *meter, int64_t end_s)
{
    read_balances(meter);
    close_periods(meter, true);
    GPtrArray *usages = g_ptr_array_new_with_free_func(usage_free);
    for (GTreeNode *node = g_tree_node_first(meter->entries); node; node = g_tree_node_next(node))
        g_ptr_array_add(usages, summarize_entry(g_tree_node_value(node), end_s));
    return usages;
}
