/* The state rows: numbered JSON documents with checksums, in the table `pages`. */
#include "helper/ledger/statement.h"

typedef struct {
    int64_t number;
    char *body;
    char *checksum;
} nm_stored_row_t;
NM_DECLARE_SCHEMA(stored_row)

// clang-format off
NM_DEFINE_SCHEMA(stored_row, "pages",
    NM_FIELD(stored_row, INT, number, "number"),
    NM_FIELD(stored_row, STRING, body, "body"),
    NM_FIELD(stored_row, STRING, checksum, "sum"));
// clang-format on

/* SQLite detects only structural corruption, and a corrupted digit in a stored cost could let
 * spending exceed a budget. */
static char *compute_checksum(int64_t number, const char *body)
{
    g_autofree char *input = g_strdup_printf("%" G_GINT64_FORMAT " %s", number, body);
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, input, -1);
}

/* Returns NULL if STORED is corrupt. A manually written row may have a NULL checksum. */
static json_object *parse_row(const nm_stored_row_t *stored)
{
    if (!stored->body)
        return NULL;
    g_autofree char *checksum = compute_checksum(stored->number, stored->body);
    return !stored->checksum || g_str_equal(stored->checksum, checksum)
               ? json_tokener_parse(stored->body)
               : NULL;
}

void nm_state_row_free(void *row)
{
    json_object_put(row);
}

static GPtrArray *read_row_range(nm_ledger_t *ledger, int64_t first_number, int64_t last_number,
                                 GError **error)
{
    sqlite3_stmt *query =
        nm_database_get_statement(ledger, "SELECT number, body, sum FROM pages"
                                          " WHERE number BETWEEN :first AND :last ORDER BY number");
    nm_statement_bind_int(query, ":first", first_number);
    nm_statement_bind_int(query, ":last", last_number);
    g_autoptr(GPtrArray) stored_rows =
        nm_statement_read_rows(ledger, query, &nm_stored_row_schema, error);
    if (!stored_rows)
        return NULL;
    GPtrArray *rows = g_ptr_array_new_with_free_func(nm_state_row_free);
    NM_EACH (const nm_stored_row_t, stored, stored_rows)
        g_ptr_array_add(rows, parse_row(stored) ?: json_object_new_array());
    return rows;
}

GPtrArray *nm_ledger_read_state_rows(nm_ledger_t *ledger, GError **error)
{
    return read_row_range(ledger, 0, INT64_MAX, error);
}

json_object *nm_ledger_read_state_row(nm_ledger_t *ledger, int64_t number)
{
    g_autoptr(GPtrArray) rows = read_row_range(ledger, number, number, NULL);
    return rows && rows->len ? json_object_get(rows->pdata[0]) : NULL;
}

void nm_ledger_put_state_row(nm_ledger_t *ledger, int64_t number, json_object *row)
{
    g_hash_table_insert(ledger->queued_state_rows, g_memdup2(&number, sizeof number), row);
}

static bool write_row(nm_ledger_t *ledger, int64_t number, json_object *row, GError **error)
{
    sqlite3_stmt *command = nm_database_get_statement(
        ledger, row ? "REPLACE INTO pages (number, body, sum) VALUES (:number, :body, :sum)"
                    : "DELETE FROM pages WHERE number = :number");
    const char *body = row ? json_object_to_json_string_ext(row, JSON_C_TO_STRING_PLAIN) : NULL;
    g_autofree char *checksum = row ? compute_checksum(number, body) : NULL;
    nm_stored_row_t stored = {.number = number, .body = (char *)body, .checksum = checksum};
    nm_statement_bind_fields(command, &nm_stored_row_schema, &stored);
    return nm_statement_execute_command(ledger, command, error);
}

bool nm_database_write_state_rows(nm_ledger_t *ledger, GError **error)
{
    if (ledger->replaces_state_rows &&
        !nm_statement_execute_command(
            ledger, nm_database_get_statement(ledger, "DELETE FROM pages"), error))
        return false;
    GHashTableIter iterator;
    void *number, *row;
    g_hash_table_iter_init(&iterator, ledger->queued_state_rows);
    while (g_hash_table_iter_next(&iterator, &number, &row))
        if (!write_row(ledger, *(int64_t *)number, row, error))
            return false;
    return true;
}
