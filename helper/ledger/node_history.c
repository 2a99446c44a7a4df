#include "helper/ledger/node_history.h"

/* OPEN_INTERVAL may be NULL. */
static bool visit_node(nm_ledger_t *ledger, const nm_node_selection_t *selection, const char *node,
                       const nm_billing_interval_t *open_interval, nm_node_visitor_t visit,
                       void *data, GError **error)
{
    g_autoptr(GPtrArray) intervals = nm_ledger_read_billing_intervals(ledger, node, error);
    if (!intervals)
        return false;
    if (open_interval)
        g_ptr_array_add(intervals, nm_billing_interval_copy(open_interval));
    int64_t context_s = nm_attribution_get_context_window_s(intervals);
    g_autoptr(GPtrArray) usages =
        nm_ledger_read_usage(ledger, node, selection->from_s - context_s,
                             MIN(selection->to_s, NM_UNLIMITED - context_s) + context_s, error);
    return usages &&
           (!intervals->len || visit(&(nm_node_history_t){intervals, usages}, data, error));
}

bool nm_node_history_visit_nodes(nm_ledger_t *ledger, const nm_node_selection_t *selection,
                                 nm_node_visitor_t visit, void *data, GError **error)
{
    g_autoptr(GPtrArray) billed_nodes = nm_ledger_list_billed_nodes(
        ledger, selection->size, selection->from_s, selection->to_s, error);
    if (!billed_nodes)
        return false;
    g_autoptr(GHashTable) open_by_node = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (nm_billing_interval_t, interval, selection->open_intervals)
        g_hash_table_insert(open_by_node, interval->node, interval);

    NM_EACH (const char, node, billed_nodes) {
        if (!visit_node(ledger, selection, node, g_hash_table_lookup(open_by_node, node), visit,
                        data, error))
            return false;
        g_hash_table_remove(open_by_node, node);
    }
    NM_EACH (const nm_billing_interval_t, interval, selection->open_intervals) {
        bool is_selected = interval->to_s >= selection->from_s &&
                           interval->from_s < selection->to_s &&
                           (!selection->size || g_str_equal(selection->size, interval->size));
        if (is_selected && g_hash_table_contains(open_by_node, interval->node) &&
            !visit_node(ledger, selection, interval->node, interval, visit, data, error))
            return false;
    }
    return true;
}

bool nm_price_correction_covers_interval(const nm_price_correction_t *correction,
                                         const nm_billing_interval_t *interval)
{
    return interval->phase != NM_PHASE_STOPPED &&
           g_strcmp0(interval->size, correction->size) == 0 &&
           interval->to_s > correction->from_s && interval->from_s < correction->to_s;
}

void nm_node_history_correct_prices(GPtrArray *intervals, const nm_price_correction_t *correction)
{
    for (guint i = 0; i < intervals->len; i++) {
        nm_billing_interval_t *interval = intervals->pdata[i];
        if (!nm_price_correction_covers_interval(correction, interval))
            continue;
        bool starts_earlier = interval->from_s < correction->from_s;
        if (starts_earlier || interval->to_s > correction->to_s) {
            nm_billing_interval_t *rest = nm_billing_interval_copy(interval);
            rest->from_s = interval->to_s = starts_earlier ? correction->from_s : correction->to_s;
            g_ptr_array_insert(intervals, (int)i + 1, rest);
        }
        if (!starts_earlier)
            interval->price = correction->price;
    }
}

nm_exact_cost_t nm_node_history_get_cost(const GPtrArray *intervals, int64_t from_s, int64_t to_s)
{
    nm_exact_cost_t cost = 0;
    NM_EACH (const nm_billing_interval_t, interval, intervals)
        cost += interval->price * MAX(MIN(interval->to_s, to_s) - MAX(interval->from_s, from_s), 0);
    return cost;
}
