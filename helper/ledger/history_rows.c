/* The history tables: events, billing intervals and job usage. */
#include "helper/ledger/statement.h"

constexpr int RETENTION_S = 400 * 86400;
/* The maximum number of queued rows per table while commits fail; the oldest are dropped. */
constexpr int MAX_QUEUED_ROWS = 100000;

static const struct {
    const nm_schema_t *schema;
    const char *insert;
    /* SQL that selects the timestamp of the newest row beyond the table's maximum row count. */
    const char *select_cutoff;
    const char *delete_before;
} tables[] = {
    [NM_TABLE_EVENTS] =
        {
            &nm_event_schema,
            "INSERT INTO events (at_s, what, node, size, cause)"
            " VALUES (:at_s, :what, :node, :size, :cause)",
            "SELECT at_s FROM events ORDER BY rowid DESC LIMIT 1 OFFSET 200000",
            "DELETE FROM events WHERE at_s < :cutoff_s",
        },
    [NM_TABLE_BILLING_INTERVALS] =
        {
            &nm_billing_interval_schema,
            "INSERT INTO spans (node, size, phase, cause, charge_limit_s, price, from_s, to_s)"
            " VALUES (:node, :size, :phase, :cause, :charge_limit_s, :price, :from_s, :to_s)",
            "SELECT to_s FROM spans ORDER BY to_s DESC LIMIT 1 OFFSET 1000000",
            "DELETE FROM spans WHERE to_s < :cutoff_s",
        },
    [NM_TABLE_USAGE] =
        {
            &nm_usage_schema,
            "REPLACE INTO usage (job, job_id, uid, user, account, parent_accounts, node, share,"
            " start_s, end_s) VALUES (:job, :job_id, :uid, :user, :account, :parent_accounts,"
            " :node, :share, :start_s, :end_s)",
            "SELECT max(start_s, end_s) FROM usage ORDER BY rowid DESC LIMIT 1 OFFSET 1000000",
            "DELETE FROM usage WHERE end_s BETWEEN 1 AND :cutoff_s",
        },
};

static void queue_row(nm_ledger_t *ledger, nm_history_table_t table, void *row)
{
    GQueue *queue = &ledger->queued_history_rows[table];
    g_queue_push_tail(queue, row);
    if (ledger->commit_failed && queue->length > MAX_QUEUED_ROWS)
        tables[table].schema->free(g_queue_pop_head(queue));
}

void nm_ledger_add_event(nm_ledger_t *ledger, nm_event_t *event)
{
    queue_row(ledger, NM_TABLE_EVENTS, event);
}

void nm_ledger_add_billing_interval(nm_ledger_t *ledger, nm_billing_interval_t *interval)
{
    queue_row(ledger, NM_TABLE_BILLING_INTERVALS, interval);
}

void nm_ledger_add_usage(nm_ledger_t *ledger, nm_usage_t *usage)
{
    queue_row(ledger, NM_TABLE_USAGE, usage);
}

void nm_ledger_add_price_correction(nm_ledger_t *ledger, nm_price_correction_t *correction)
{
    g_queue_push_tail(&ledger->queued_price_corrections, correction);
}

void nm_database_discard_history_rows(nm_ledger_t *ledger)
{
    g_queue_clear_full(&ledger->queued_price_corrections, nm_price_correction_free);
    for (nm_history_table_t table = 0; table < NM_TABLE_COUNT; table++)
        g_queue_clear_full(&ledger->queued_history_rows[table], tables[table].schema->free);
}

static bool write_row(nm_ledger_t *ledger, nm_history_table_t table, const void *row,
                      GError **error)
{
    bool ends_node_usage = table == NM_TABLE_USAGE && !((const nm_usage_t *)row)->job;
    sqlite3_stmt *command = nm_database_get_statement(
        ledger, ends_node_usage ? "UPDATE usage SET end_s = :end_s WHERE node = :node AND end_s = 0"
                                : tables[table].insert);
    nm_statement_bind_fields(command, tables[table].schema, row);
    return nm_statement_execute_command(ledger, command, error);
}

static bool write_price_correction(nm_ledger_t *ledger, const nm_price_correction_t *correction,
                                   GError **error)
{
    static_assert(NM_PHASE_STOPPED == 2);
#define COVERED_SPANS " WHERE size = :size AND phase != 2 AND to_s > :from_s AND from_s < :to_s"
#define COPY_SPANS                                                                                 \
    "INSERT INTO spans (node, size, phase, cause, charge_limit_s, price, from_s, to_s)"            \
    " SELECT node, size, phase, cause, charge_limit_s, price, "
    /* The parts of an interval before correction->from_s and after correction->to_s become separate
     * rows with the original price. */
    static const char *const commands[] = {
        (COPY_SPANS "from_s, :from_s FROM spans" COVERED_SPANS " AND from_s < :from_s"),
        (COPY_SPANS ":to_s, to_s FROM spans" COVERED_SPANS " AND to_s > :to_s"),
        ("UPDATE spans SET price = :price, from_s = max(from_s, :from_s),"
         " to_s = min(to_s, :to_s)" COVERED_SPANS),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        sqlite3_stmt *command = nm_database_get_statement(ledger, commands[i]);
        nm_statement_bind_fields(command, &nm_price_correction_schema, correction);
        if (!nm_statement_execute_command(ledger, command, error))
            return false;
    }
    return true;
}

bool nm_database_write_history_rows(nm_ledger_t *ledger, GError **error)
{
    for (nm_history_table_t table = 0; table < NM_TABLE_COUNT; table++)
        for (GList *link = ledger->queued_history_rows[table].head; link; link = link->next)
            if (!write_row(ledger, table, link->data, error))
                return false;
    for (GList *link = ledger->queued_price_corrections.head; link; link = link->next)
        if (!write_price_correction(ledger, link->data, error))
            return false;
    return true;
}

/* Returns the time before which TABLE's rows are to be deleted, which is at least MIN_CUTOFF_S. */
static int64_t find_cutoff_s(nm_ledger_t *ledger, nm_history_table_t table, int64_t min_cutoff_s)
{
    sqlite3_stmt *query = nm_database_get_statement(ledger, tables[table].select_cutoff);
    int64_t cutoff_s = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return MAX(cutoff_s, min_cutoff_s);
}

int64_t nm_ledger_prune_history(nm_ledger_t *ledger, int64_t now_s)
{
    int64_t event_cutoff_s = find_cutoff_s(ledger, NM_TABLE_EVENTS, now_s - RETENTION_S);
    int64_t usage_cutoff_s = find_cutoff_s(ledger, NM_TABLE_USAGE, now_s - RETENTION_S);
    int64_t cost_cutoff_s = find_cutoff_s(ledger, NM_TABLE_BILLING_INTERVALS, usage_cutoff_s);
    for (nm_history_table_t table = 0; table < NM_TABLE_COUNT; table++) {
        sqlite3_stmt *command = nm_database_get_statement(ledger, tables[table].delete_before);
        nm_statement_bind_int(command, ":cutoff_s",
                              table == NM_TABLE_EVENTS ? event_cutoff_s : cost_cutoff_s);
        /* An error is ignored, because the next call deletes the same rows. */
        nm_statement_execute_command(ledger, command, NULL);
    }
    return cost_cutoff_s;
}

GPtrArray *nm_ledger_read_events(nm_ledger_t *ledger, int64_t from_s, const char *name,
                                 int64_t limit, GError **error)
{
    sqlite3_stmt *query = nm_database_get_statement(
        ledger, "SELECT at_s, what, node, size, cause FROM ("
                " SELECT *, rowid AS row_index FROM events"
                " WHERE at_s >= :from_s AND (:name IS NULL OR :name IN (node, size))"
                " ORDER BY rowid DESC LIMIT :limit) ORDER BY row_index");
    nm_statement_bind_int(query, ":from_s", from_s);
    nm_statement_bind_string(query, ":name", name);
    nm_statement_bind_int(query, ":limit", limit);
    return nm_statement_read_rows(ledger, query, &nm_event_schema, error);
}

/* A node with price 0 has no billing interval, so its size comes from its `create` event. The
 * BETWEEN ranges match the ids JOB_N and JOB+N, because ':' follows '9' in ASCII. */
GPtrArray *nm_ledger_read_job_allocations(nm_ledger_t *ledger, const char *job, int64_t uid,
                                          int64_t limit, GError **error)
{
    sqlite3_stmt *query = nm_database_get_statement(
        ledger, "SELECT job, node, start_s, end_s,"
                " coalesce((SELECT size FROM spans WHERE node = u.node),"
                "  (SELECT size FROM events WHERE node = u.node AND what = 'create')) AS size,"
                " (SELECT price FROM spans WHERE node = u.node AND to_s >= u.start_s"
                "  AND phase != :stopped_phase ORDER BY to_s) AS price "
                "FROM (SELECT * FROM usage WHERE share > 0 AND (:uid < 0 OR uid = :uid)"
                " AND (job = :job OR job BETWEEN :job || '_0' AND :job || '_:'"
                " OR job BETWEEN :job || '+0' AND :job || '+:')"
                " ORDER BY start_s DESC LIMIT :limit) AS u ORDER BY start_s, job, node");
    nm_statement_bind_string(query, ":job", job);
    nm_statement_bind_int(query, ":uid", uid);
    nm_statement_bind_int(query, ":limit", limit);
    nm_statement_bind_int(query, ":stopped_phase", NM_PHASE_STOPPED);
    return nm_statement_read_rows(ledger, query, &nm_job_allocation_schema, error);
}

GPtrArray *nm_ledger_list_billed_nodes(nm_ledger_t *ledger, const char *size, int64_t from_s,
                                       int64_t to_s, GError **error)
{
    sqlite3_stmt *query = nm_database_get_statement(
        ledger, "SELECT DISTINCT +node AS node FROM spans"
                " WHERE to_s > :from_s AND from_s < :to_s AND (:size IS NULL OR size = :size)");
    nm_statement_bind_string(query, ":size", size);
    nm_statement_bind_int(query, ":from_s", from_s);
    nm_statement_bind_int(query, ":to_s", to_s);
    g_autoptr(GPtrArray) rows =
        nm_statement_read_rows(ledger, query, &nm_billing_interval_schema, error);
    if (!rows)
        return NULL;
    GPtrArray *nodes = g_ptr_array_new_with_free_func(g_free);
    NM_EACH (nm_billing_interval_t, row, rows)
        if (row->node)
            g_ptr_array_add(nodes, g_steal_pointer(&row->node));
    return nodes;
}

GPtrArray *nm_ledger_read_billing_intervals(nm_ledger_t *ledger, const char *node, GError **error)
{
    sqlite3_stmt *query = nm_database_get_statement(
        ledger, "SELECT node, size, phase, cause, charge_limit_s, price, from_s, to_s FROM spans"
                " WHERE node = :node ORDER BY from_s");
    nm_statement_bind_string(query, ":node", node);
    return nm_statement_read_rows(ledger, query, &nm_billing_interval_schema, error);
}

GPtrArray *nm_ledger_read_usage(nm_ledger_t *ledger, const char *node, int64_t from_s, int64_t to_s,
                                GError **error)
{
    sqlite3_stmt *query = nm_database_get_statement(
        ledger, "SELECT job, job_id, uid, user, account, parent_accounts, node, share, start_s,"
                " end_s FROM usage"
                " WHERE node = :node AND (end_s = 0 OR end_s > :from_s) AND start_s < :to_s");
    nm_statement_bind_string(query, ":node", node);
    nm_statement_bind_int(query, ":from_s", from_s);
    nm_statement_bind_int(query, ":to_s", to_s);
    return nm_statement_read_rows(ledger, query, &nm_usage_schema, error);
}
