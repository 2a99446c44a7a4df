#include "helper/reconciler/history_queries.h"

constexpr int DEFAULT_EVENT_COUNT = 100;
constexpr int MAX_ALLOCATION_COUNT = 1000;
/* The maximum number of history rows that a cost report reads for an untrusted client. */
constexpr int MAX_UNPRIVILEGED_ROWS = 100'000;

struct nm_history_queries {
    nm_ledger_t *ledger;
    const nm_clock_t *clock;
    const nm_offer_table_t *offers;
    const nm_pass_history_t *passes;
    const nm_cost_meter_t *meter;
    const nm_instance_store_t *instances;
    nm_persistence_t *persistence;
};

nm_history_queries_t *
nm_history_queries_new(nm_ledger_t *ledger, const nm_clock_t *clock, const nm_offer_table_t *offers,
                       const nm_pass_history_t *passes, const nm_cost_meter_t *meter,
                       const nm_instance_store_t *instances, nm_persistence_t *persistence)
{
    nm_history_queries_t *queries = g_new(nm_history_queries_t, 1);
    *queries = (nm_history_queries_t){ledger, clock, offers, passes, meter, instances, persistence};
    return queries;
}

/* Returns the uid whose jobs are visible to UID, or NM_ALL_USERS. */
static int64_t get_visible_uid(const nm_history_queries_t *queries, int64_t uid)
{
    return nm_pass_history_has_hidden_jobs(queries->passes, uid) ? uid : NM_ALL_USERS;
}

nm_history_t *nm_history_queries_read_events(nm_history_queries_t *queries, const nm_query_t *query,
                                             int64_t uid, GError **error)
{
    if (nm_pass_history_has_hidden_jobs(queries->passes, uid) ||
        nm_pass_history_has_hidden_nodes(queries->passes, uid)) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "events name jobs and nodes, which Slurm's PrivateData hides from you");
        return NULL;
    }
    nm_persistence_commit_changes(queries->persistence);
    int64_t limit = query->limit > 0 ? MIN(query->limit, nm_cost_report_get_max_lines(uid))
                                     : DEFAULT_EVENT_COUNT;
    GPtrArray *events =
        nm_ledger_read_events(queries->ledger, query->from_s, query->name, limit, error);
    if (!events)
        return NULL;
    nm_history_t *history = nm_history_new();
    g_ptr_array_unref(history->events);
    history->events = events;
    return history;
}

/* An allocation that began in an open billing interval has no price or size in the ledger. */
static void fill_missing_prices(const nm_history_queries_t *queries, GPtrArray *allocations)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (const nm_managed_instance_t, managed,
             nm_instance_store_get_instances(queries->instances))
        if (managed->instance->name)
            g_hash_table_insert(by_name, managed->instance->name, managed->instance);
    NM_EACH (nm_job_allocation_t, allocation, allocations) {
        const nm_instance_t *instance = g_hash_table_lookup(by_name, allocation->node);
        if (instance && !allocation->price) {
            allocation->price = instance->price;
            nm_string_replace_value(&allocation->size, instance->size);
        }
    }
}

nm_history_t *nm_history_queries_read_allocations(nm_history_queries_t *queries,
                                                  const nm_query_t *query, int64_t uid,
                                                  GError **error)
{
    if (nm_pass_history_has_hidden_nodes(queries->passes, uid))
        return nm_history_new();
    nm_persistence_commit_changes(queries->persistence);
    GPtrArray *allocations = nm_ledger_read_job_allocations(
        queries->ledger, query->job, get_visible_uid(queries, uid), MAX_ALLOCATION_COUNT, error);
    if (!allocations)
        return NULL;
    fill_missing_prices(queries, allocations);
    nm_history_t *history = nm_history_new();
    g_ptr_array_unref(history->job_allocations);
    history->job_allocations = allocations;
    return history;
}

nm_cost_report_t *nm_history_queries_build_cost_report(nm_history_queries_t *queries,
                                                       const nm_query_t *query, int64_t uid,
                                                       GError **error)
{
    nm_persistence_commit_changes(queries->persistence);
    g_autoptr(GPtrArray) open_intervals = nm_cost_meter_list_open_intervals(
        queries->meter, nm_instance_store_get_instances(queries->instances));
    int64_t now_s = nm_clock_get_time_s(queries->clock);
    nm_cost_report_scope_t scope = {
        .from_s = MAX(query->from_s, nm_cost_meter_get_history_start_s(queries->meter)),
        .to_s = query->to_s > 0 ? MIN(query->to_s, now_s) : now_s,
        .group_by = query->group_by,
        .uid = get_visible_uid(queries, uid),
        .account = query->account,
        .max_lines = nm_cost_report_get_max_lines(uid),
        .max_rows = uid == NM_ALL_USERS ? NM_UNLIMITED : MAX_UNPRIVILEGED_ROWS,
    };
    scope.from_s = MIN(scope.from_s, scope.to_s);
    nm_cost_report_t *report =
        nm_ledger_build_cost_report(queries->ledger, open_intervals, &scope, error);
    if (report)
        report->currency = g_strdup(nm_offer_table_get_config(queries->offers)->currency);
    return report;
}
