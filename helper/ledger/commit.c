/* Commits the queued state rows and history rows in one transaction. */
#include "helper/ledger/statement.h"

#include <unistd.h>

static bool execute_sql(nm_ledger_t *ledger, const char *sql, GError **error)
{
    return nm_statement_execute_command(ledger, nm_database_get_statement(ledger, sql), error);
}

void nm_database_discard_queued_rows(nm_ledger_t *ledger)
{
    g_hash_table_remove_all(ledger->queued_state_rows);
    nm_database_discard_history_rows(ledger);
}

bool nm_ledger_commit_changes(nm_ledger_t *ledger, GError **error)
{
    bool committed =
        execute_sql(ledger, "BEGIN", error) && nm_database_write_state_rows(ledger, error) &&
        nm_database_write_history_rows(ledger, error) && execute_sql(ledger, "COMMIT", error);
    ledger->commit_failed = !committed;
    if (!committed) {
        sqlite3_exec(ledger->db, "ROLLBACK", NULL, NULL, NULL);
        return false;
    }
    nm_database_discard_queued_rows(ledger);
    ledger->replaces_state_rows = false;
    /* A non-empty lock file records that a ledger existed, even after the database is deleted. */
    if (ledger->lock_fd >= 0 && !ledger->usage_marked)
        ledger->usage_marked = ftruncate(ledger->lock_fd, 1) == 0;
    return true;
}
