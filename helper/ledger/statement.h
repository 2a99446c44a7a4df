/* Prepared statements whose parameters and result columns are matched by name. */
#pragma once

#include "helper/ledger/database.h"

/* Sets ERROR from SQLite's last error and returns false. Sets ledger->corrupt if the error is
 * SQLITE_CORRUPT or SQLITE_NOTADB. */
bool nm_database_set_error(nm_ledger_t *ledger, GError **error);

/* Returns the cached statement for SQL, which must be a static string, or NULL if SQL cannot be
 * prepared. The functions below accept a NULL statement; executing a NULL statement reports the
 * error. */
sqlite3_stmt *nm_database_get_statement(nm_ledger_t *ledger, const char *sql);

/* PARAMETER includes its prefix, as in ":node". VALUE is borrowed, and may be NULL. */
void nm_statement_bind_string(sqlite3_stmt *statement, const char *parameter, const char *value);
void nm_statement_bind_int(sqlite3_stmt *statement, const char *parameter, int64_t value);
/* Binds each parameter ":KEY" to the field of VALUE that has that key in SCHEMA. */
void nm_statement_bind_fields(sqlite3_stmt *statement, const nm_schema_t *schema,
                              const void *value);

/* Runs a statement that returns no rows. */
bool nm_statement_execute_command(nm_ledger_t *ledger, sqlite3_stmt *statement, GError **error);
/* Returns a SCHEMA value for each result row. Each column is stored in the field whose key equals
 * the column's name. */
GPtrArray *nm_statement_read_rows(nm_ledger_t *ledger, sqlite3_stmt *statement,
                                  const nm_schema_t *schema, GError **error);
