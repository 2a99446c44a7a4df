#include "helper/ledger/cost_report.h"

#include "helper/ledger/node_history.h"

/* The cost fields of report->items contain nm_exact_cost_t values until convert_costs_to_money is
 * called, so that rounding errors do not accumulate. */
typedef struct {
    const nm_cost_report_scope_t *scope;
    nm_cost_report_t *report;
    GHashTable *items_by_name; /* name -> nm_cost_item_t */
    nm_cost_item_t *unattributed;
    int64_t row_count;
} report_builder_t;

static nm_cost_item_t *get_or_add_cost_item(report_builder_t *builder, const char *name)
{
    nm_cost_item_t *item =
        name ? g_hash_table_lookup(builder->items_by_name, name) : builder->unattributed;
    if (!item) {
        item = nm_cost_item_new();
        item->name = g_strdup(name);
        g_hash_table_insert(builder->items_by_name, item->name, item);
        g_ptr_array_add(builder->report->items, item);
    }
    return item;
}

static bool is_usage_visible(const nm_cost_report_scope_t *scope, const nm_usage_t *usage)
{
    return usage && (scope->uid == NM_ALL_USERS || scope->uid == usage->uid);
}

/* USAGE is NULL for unattributed cost. */
static nm_cost_item_t *get_usage_item(report_builder_t *builder, const nm_usage_t *usage,
                                      const char *size)
{
    const nm_cost_report_scope_t *scope = builder->scope;
    if (scope->group_by == NM_GROUP_BY_SIZE)
        return get_or_add_cost_item(builder, size);
    if (!is_usage_visible(scope, usage))
        return builder->unattributed;
    if (scope->group_by != NM_GROUP_BY_JOB)
        return get_or_add_cost_item(builder, scope->group_by == NM_GROUP_BY_USER ? usage->user
                                                                                 : usage->account);
    nm_cost_item_t *item = get_or_add_cost_item(builder, usage->job);
    if (!item->user && !item->account) {
        item->user = g_strdup(usage->user);
        item->account = g_strdup(usage->account);
    }
    return item;
}

static nm_money_t *get_column(nm_cost_item_t *item, nm_cost_category_t category)
{
    nm_money_t *columns[] = {
        [NM_COST_JOBS] = &item->jobs,       [NM_COST_UNUSED] = &item->unused,
        [NM_COST_IDLE] = &item->idle,       [NM_COST_BOOT] = &item->boot,
        [NM_COST_STOPPED] = &item->stopped,
    };
    return columns[category];
}

/* A usage that is hidden from scope->uid never matches scope->account, so that the account filter
 * reveals nothing about other users' jobs. */
static bool is_usage_selected(const nm_cost_report_scope_t *scope, const nm_usage_t *usage)
{
    return !scope->account || (is_usage_visible(scope, usage) &&
                               nm_attribution_is_within_account(
                                   usage->account, usage->parent_accounts, scope->account));
}

static int compare_cost_items(const void *a, const void *b)
{
    const nm_cost_item_t *first = *(nm_cost_item_t *const *)a,
                         *second = *(nm_cost_item_t *const *)b;
    if (!first->name || !second->name)
        return !first->name - !second->name;
    if (first->total != second->total)
        return first->total > second->total ? -1 : 1;
    return g_strcmp0(first->name, second->name);
}

/* Converts REPORT's costs from nm_exact_cost_t to nm_money_t. Each division's remainder is carried
 * to the next cost, so report->total is rounded only once. */
static void convert_costs_to_money(nm_cost_report_t *report)
{
    int64_t carry = 0;
    NM_EACH (nm_cost_item_t, item, report->items) {
        for (nm_cost_category_t category = 0; category < NM_COST_CATEGORY_COUNT; category++) {
            nm_money_t *amount = get_column(item, category);
            carry += *amount;
            *amount = carry / 3600;
            carry %= 3600;
            item->total += *amount;
        }
        report->total += item->total;
    }
    g_ptr_array_sort(report->items, compare_cost_items);
}

static bool is_within_report_limits(const report_builder_t *builder, GError **error)
{
    const nm_cost_report_scope_t *scope = builder->scope;
    bool too_many_lines = builder->report->items->len > scope->max_lines;
    if (!too_many_lines && builder->row_count <= scope->max_rows)
        return true;
    g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                "the report would exceed your limit of %" G_GINT64_FORMAT
                " %s; choose a shorter period with --since and --until",
                too_many_lines ? scope->max_lines : scope->max_rows,
                too_many_lines ? "lines" : "records of jobs and nodes");
    return false;
}

static bool add_node_costs(nm_node_history_t *history, void *data, GError **error)
{
    report_builder_t *builder = data;
    const nm_cost_report_scope_t *scope = builder->scope;
    const char *size = ((nm_billing_interval_t *)history->intervals->pdata[0])->size;
    g_autofree nm_cost_breakdown_t *charges =
        nm_attribution_compute_charges(history, scope->from_s, scope->to_s);
    for (guint i = 0; i <= history->usages->len; i++) {
        const nm_usage_t *usage = i < history->usages->len ? history->usages->pdata[i] : NULL;
        if (!nm_cost_breakdown_get_total(&charges[i]) || !is_usage_selected(scope, usage))
            continue;
        nm_cost_item_t *item = get_usage_item(builder, usage, size);
        for (nm_cost_category_t category = 0; category < NM_COST_CATEGORY_COUNT; category++)
            *get_column(item, category) += charges[i].costs[category];
    }
    builder->row_count += history->intervals->len + history->usages->len;
    return is_within_report_limits(builder, error);
}

nm_cost_report_t *nm_ledger_build_cost_report(nm_ledger_t *ledger, const GPtrArray *open_intervals,
                                              const nm_cost_report_scope_t *scope, GError **error)
{
    g_autoptr(nm_cost_report_t) report = nm_cost_report_new();
    g_autoptr(GHashTable) items_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    report_builder_t builder = {scope, report, items_by_name, .unattributed = nm_cost_item_new()};
    g_ptr_array_add(report->items, builder.unattributed);
    nm_node_selection_t selection = {scope->from_s, scope->to_s, .open_intervals = open_intervals};
    if (!nm_node_history_visit_nodes(ledger, &selection, add_node_costs, &builder, error))
        return NULL;
    report->from_s = scope->from_s;
    report->to_s = scope->to_s;
    convert_costs_to_money(report);
    if (!builder.unattributed->total)
        g_ptr_array_remove(report->items, builder.unattributed);
    return g_steal_pointer(&report);
}
