#include "helper/ledger/statement.h"

bool nm_database_set_error(nm_ledger_t *ledger, GError **error)
{
    int code = sqlite3_errcode(ledger->db);
    ledger->corrupt |= code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%s: %s", ledger->path,
                sqlite3_errmsg(ledger->db));
    return false;
}

sqlite3_stmt *nm_database_get_statement(nm_ledger_t *ledger, const char *sql)
{
    sqlite3_stmt *statement = g_hash_table_lookup(ledger->statements, sql);
    if (!statement && sqlite3_prepare_v2(ledger->db, sql, -1, &statement, NULL) == SQLITE_OK)
        g_hash_table_insert(ledger->statements, (char *)sql, statement);
    return statement;
}

void nm_statement_bind_string(sqlite3_stmt *statement, const char *parameter, const char *value)
{
    sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, parameter), value, -1,
                      SQLITE_STATIC);
}

void nm_statement_bind_int(sqlite3_stmt *statement, const char *parameter, int64_t value)
{
    sqlite3_bind_int64(statement, sqlite3_bind_parameter_index(statement, parameter), value);
}

/* KEY comes from an SQL literal in this directory, so an unknown KEY is a programming error. */
static const nm_field_t *find_field(const nm_schema_t *schema, const char *key)
{
    for (const nm_field_t *field = schema->fields; field->key; field++)
        if (g_strcmp0(field->key, key) == 0)
            return field;
    g_error("schema %s has no field for the SQL column %s", schema->key, key);
}

void nm_statement_bind_fields(sqlite3_stmt *statement, const nm_schema_t *schema, const void *value)
{
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); index++) {
        const char *key = sqlite3_bind_parameter_name(statement, index) + 1;
        const nm_field_t *field = find_field(schema, key);
        const void *member = (const char *)value + field->offset;
        if (field->type == NM_FIELD_STRING)
            sqlite3_bind_text(statement, index, *(char *const *)member, -1, SQLITE_STATIC);
        else if (field->type == NM_FIELD_DOUBLE)
            sqlite3_bind_double(statement, index, *(const double *)member);
        else
            sqlite3_bind_int64(statement, index, *(const int64_t *)member);
    }
}

/* STEP_RESULT is the last result of sqlite3_step. Returns whether the statement completed. */
static bool reset_statement(nm_ledger_t *ledger, sqlite3_stmt *statement, int step_result,
                            GError **error)
{
    bool completed = step_result == SQLITE_DONE || nm_database_set_error(ledger, error);
    sqlite3_reset(statement);
    return completed;
}

bool nm_statement_execute_command(nm_ledger_t *ledger, sqlite3_stmt *statement, GError **error)
{
    return reset_statement(ledger, statement, sqlite3_step(statement), error);
}

static void read_column(sqlite3_stmt *statement, int column, const nm_field_t *field, void *value)
{
    void *member = (char *)value + field->offset;
    if (field->type == NM_FIELD_STRING)
        *(char **)member = g_strdup((const char *)sqlite3_column_text(statement, column));
    else if (field->type == NM_FIELD_DOUBLE)
        *(double *)member = sqlite3_column_double(statement, column);
    else
        *(int64_t *)member = sqlite3_column_int64(statement, column);
}

GPtrArray *nm_statement_read_rows(nm_ledger_t *ledger, sqlite3_stmt *statement,
                                  const nm_schema_t *schema, GError **error)
{
    int column_count = sqlite3_column_count(statement);
    g_autofree const nm_field_t **fields = g_new(const nm_field_t *, column_count);
    for (int column = 0; column < column_count; column++)
        fields[column] = find_field(schema, sqlite3_column_name(statement, column));

    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(schema->free);
    int step_result;
    while ((step_result = sqlite3_step(statement)) == SQLITE_ROW) {
        void *row = nm_schema_new_value(schema);
        for (int column = 0; column < column_count; column++)
            read_column(statement, column, fields[column], row);
        g_ptr_array_add(rows, row);
    }
    return reset_statement(ledger, statement, step_result, error) ? g_steal_pointer(&rows) : NULL;
}
