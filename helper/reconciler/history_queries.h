/* Reads events, job allocations and costs from the ledger, filtered to the rows that are visible to
 * one user. Each query first commits the queued history. UID may be NM_ALL_USERS. */
#pragma once

#include "helper/ledger/cost_report.h"
#include "helper/reconciler/pass_history.h"
#include "helper/reconciler/persistence.h"

typedef struct nm_history_queries nm_history_queries_t;

/* Free the result with g_free. */
nm_history_queries_t *
nm_history_queries_new(nm_ledger_t *ledger, const nm_clock_t *clock, const nm_offer_table_t *offers,
                       const nm_pass_history_t *passes, const nm_cost_meter_t *meter,
                       const nm_instance_store_t *instances, nm_persistence_t *persistence);

/* Fails if Slurm's PrivateData hides jobs or nodes from UID. */
nm_history_t *nm_history_queries_read_events(nm_history_queries_t *queries, const nm_query_t *query,
                                             int64_t uid, GError **error);
/* Returns an empty history if PrivateData hides nodes from UID. */
nm_history_t *nm_history_queries_read_allocations(nm_history_queries_t *queries,
                                                  const nm_query_t *query, int64_t uid,
                                                  GError **error);
nm_cost_report_t *nm_history_queries_build_cost_report(nm_history_queries_t *queries,
                                                       const nm_query_t *query, int64_t uid,
                                                       GError **error);
