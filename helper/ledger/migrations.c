/* The ledger's SQL schema, as the migrations from an empty database to each format. */
#include "helper/ledger/statement.h"

/* The table `pages` holds the state rows, and `spans` the billing intervals. A history table's
 * column names are the keys of its nm_schema_t. */
static const char create_format_1[] =
    "CREATE TABLE pages (number INTEGER PRIMARY KEY, body TEXT NOT NULL, sum TEXT);"
    "CREATE TABLE events (at_s, what, node, size, cause);"
    "CREATE TABLE spans (node, size, phase, price, from_s, to_s);"
    "CREATE TABLE usage (job, uid, user, account, node, share, start_s, end_s,"
    "                    UNIQUE (node, start_s, job));"
    "CREATE INDEX open_usage ON usage (node) WHERE end_s = 0;"
    "CREATE INDEX usage_by_job ON usage (job);"
    "CREATE INDEX spans_by_node ON spans (node);"
    "CREATE INDEX creations ON events (node) WHERE what = 'create';";

/* The new columns of existing rows read as zero or NULL. */
static const char upgrade_to_format_2[] = "ALTER TABLE spans ADD COLUMN cause;"
                                          "ALTER TABLE spans ADD COLUMN charge_limit_s;"
                                          "ALTER TABLE usage ADD COLUMN job_id;"
                                          "ALTER TABLE usage ADD COLUMN parent_accounts;"
                                          "CREATE INDEX spans_by_end ON spans (to_s);";

static const char *const migrations[] = {create_format_1, upgrade_to_format_2};
static_assert(G_N_ELEMENTS(migrations) == NM_LEDGER_VERSION, "each format needs a migration");

bool nm_database_migrate_schema(nm_ledger_t *ledger, int64_t stored_version, GError **error)
{
    if (stored_version > NM_LEDGER_VERSION) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "%s has format %" G_GINT64_FORMAT
                    ", and this nodemgr reads up to %d: install the later release",
                    ledger->path, stored_version, NM_LEDGER_VERSION);
        return false;
    }
    ledger->is_new = stored_version == 0;
    if (stored_version == NM_LEDGER_VERSION)
        return true;
    g_autoptr(GString) sql = g_string_new("BEGIN;");
    for (int64_t version = MAX(stored_version, 0); version < NM_LEDGER_VERSION; version++)
        g_string_append(sql, migrations[version]);
    g_string_append_printf(sql, "PRAGMA user_version = %d; COMMIT;", NM_LEDGER_VERSION);
    if (sqlite3_exec(ledger->db, sql->str, NULL, NULL, NULL) == SQLITE_OK)
        return true;
    nm_database_set_error(ledger, error);
    sqlite3_exec(ledger->db, "ROLLBACK", NULL, NULL, NULL);
    return false;
}
