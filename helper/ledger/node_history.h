/* Reads the history of each node that was billed in a period, one node at a time. */
#pragma once

#include "helper/ledger/attribution.h"
#include "helper/ledger/ledger.h"

/* HISTORY has at least one interval. The visitor may modify HISTORY or retain a reference to its
 * lists. */
typedef bool (*nm_node_visitor_t)(nm_node_history_t *history, void *data, GError **error);

typedef struct {
    int64_t from_s;
    int64_t to_s;
    const char *size;                /* NULL for every size */
    const GPtrArray *open_intervals; /* intervals not yet ended, so not in the ledger */
} nm_node_selection_t;

/* Calls VISIT for each node of SELECTION, with all records that determine the node's charges in
 * SELECTION's period. Stops at the first failure. */
bool nm_node_history_visit_nodes(nm_ledger_t *ledger, const nm_node_selection_t *selection,
                                 nm_node_visitor_t visit, void *data, GError **error);

/* True if CORRECTION applies to any part of INTERVAL. Always false in NM_PHASE_STOPPED. */
bool nm_price_correction_covers_interval(const nm_price_correction_t *correction,
                                         const nm_billing_interval_t *interval);
/* Applies CORRECTION to INTERVALS, and splits each interval that CORRECTION covers only partly. */
void nm_node_history_correct_prices(GPtrArray *intervals, const nm_price_correction_t *correction);

/* Returns the cost of INTERVALS from FROM_S to TO_S. */
nm_exact_cost_t nm_node_history_get_cost(const GPtrArray *intervals, int64_t from_s, int64_t to_s);
