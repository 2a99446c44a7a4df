/* Opens, locks and replaces the ledger's database file. */
#include "helper/ledger/database.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "helper/ledger/statement.h"

/* With exclusive locking, a write-ahead log needs no shared memory, so it is safe on NFS too. */
static const char pragmas[] = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                              "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;";

static bool set_errno_error(const char *path, GError **error)
{
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%s: %s", path, g_strerror(errno));
    return false;
}

static char *build_sibling_path(const nm_ledger_t *ledger, const char *suffix)
{
    return g_strconcat(ledger->path, suffix, NULL);
}

static bool request_handover(const nm_ledger_t *ledger, GError **error)
{
    g_autofree char *request_path = build_sibling_path(ledger, ".wanted");
    g_file_set_contents(request_path, "", 0, NULL);
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                "another nodemgr-helper has locked %s, and releases it when its controller "
                "is no longer the primary",
                ledger->path);
    return false;
}

static bool acquire_lock(nm_ledger_t *ledger, GError **error)
{
    g_autofree char *path = build_sibling_path(ledger, ".lock");
    ledger->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ledger->lock_fd < 0)
        return set_errno_error(path, error);
    if (flock(ledger->lock_fd, LOCK_EX | LOCK_NB) == 0) {
        ledger->was_used = lseek(ledger->lock_fd, 0, SEEK_END) > 0;
        nm_ledger_consume_handover_request(ledger);
        return true;
    }
    return errno == EWOULDBLOCK ? request_handover(ledger, error) : set_errno_error(path, error);
}

static int copy_first_column(void *result, [[maybe_unused]] int column_count, char **values,
                             [[maybe_unused]] char **names)
{
    g_free(*(char **)result);
    *(char **)result = g_strdup(values[0]);
    return 0;
}

static bool connect_database(nm_ledger_t *ledger, GError **error)
{
    g_autofree char *check_result = NULL;
    g_autofree char *version = NULL;
    if (sqlite3_open(ledger->path, &ledger->db) ||
        (ledger->lock_fd >= 0 && g_chmod(ledger->path, 0600) < 0) ||
        sqlite3_exec(ledger->db, pragmas, NULL, NULL, NULL) ||
        sqlite3_exec(ledger->db, "PRAGMA user_version", copy_first_column, &version, NULL) ||
        sqlite3_exec(ledger->db, "PRAGMA quick_check(1)", copy_first_column, &check_result, NULL))
        /* SQLITE_BUSY means that another helper has the database open and that its lock file was
         * removed. */
        return sqlite3_errcode(ledger->db) == SQLITE_BUSY ? request_handover(ledger, error)
                                                          : nm_database_set_error(ledger, error);

    ledger->corrupt = g_strcmp0(check_result, "ok") != 0;
    if (ledger->corrupt) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%s: %s", ledger->path, check_result);
        return false;
    }
    ledger->connected =
        nm_database_migrate_schema(ledger, g_ascii_strtoll(version, NULL, 10), error);
    return ledger->connected;
}

static void disconnect_database(nm_ledger_t *ledger)
{
    g_hash_table_remove_all(ledger->statements);
    sqlite3_close(g_steal_pointer(&ledger->db));
    ledger->connected = false;
}

bool nm_ledger_quarantine_file(nm_ledger_t *ledger, GError **error)
{
    static const char *const renames[][2] = {{"-wal", ".corrupt-wal"}, {"", ".corrupt"}};

    disconnect_database(ledger);
    ledger->was_used = ledger->corrupt = true;
    for (size_t i = 0; ledger->lock_fd >= 0 && i < G_N_ELEMENTS(renames); i++) {
        g_autofree char *old_path = build_sibling_path(ledger, renames[i][0]);
        g_autofree char *new_path = build_sibling_path(ledger, renames[i][1]);
        if (g_rename(old_path, new_path) < 0 && errno != ENOENT)
            return set_errno_error(old_path, error);
    }
    ledger->corrupt = false;
    return connect_database(ledger, error);
}

static bool connect_or_quarantine_database(nm_ledger_t *ledger, GError **error)
{
    g_autoptr(GError) connect_error = NULL;
    if (!ledger->corrupt && connect_database(ledger, &connect_error))
        return true;
    if (ledger->corrupt)
        return nm_ledger_quarantine_file(ledger, error);
    g_propagate_error(error, g_steal_pointer(&connect_error));
    return false;
}

bool nm_ledger_reopen_database(nm_ledger_t *ledger, GError **error)
{
    disconnect_database(ledger);
    ledger->replaces_state_rows = true;
    return connect_or_quarantine_database(ledger, error);
}

static void finalize_statement(void *statement)
{
    sqlite3_finalize(statement);
}

nm_ledger_t *nm_ledger_open_database(const char *path, GError **error)
{
    g_autoptr(nm_ledger_t) ledger = g_new0(nm_ledger_t, 1);
    ledger->path = g_strdup(path);
    ledger->lock_fd = -1;
    ledger->statements = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, finalize_statement);
    ledger->queued_state_rows =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, nm_state_row_free);
    if (!g_str_equal(path, ":memory:") && !acquire_lock(ledger, error))
        return NULL;
    return connect_or_quarantine_database(ledger, error) ? g_steal_pointer(&ledger) : NULL;
}

void nm_ledger_free(nm_ledger_t *ledger)
{
    if (!ledger)
        return;
    nm_database_discard_queued_rows(ledger);
    disconnect_database(ledger);
    if (ledger->lock_fd >= 0)
        close(ledger->lock_fd);
    g_hash_table_unref(ledger->statements);
    g_hash_table_unref(ledger->queued_state_rows);
    g_free(ledger->path);
    g_free(ledger);
}

bool nm_ledger_was_used(const nm_ledger_t *ledger)
{
    return ledger->was_used;
}

/* Detects a request by deleting PATH.wanted, not by comparing that file's mtime, which comes from
 * the file server's clock. */
bool nm_ledger_consume_handover_request(const nm_ledger_t *ledger)
{
    g_autofree char *request_path = build_sibling_path(ledger, ".wanted");
    return g_unlink(request_path) == 0;
}

bool nm_ledger_is_unusable(const nm_ledger_t *ledger)
{
    int moved = 0;
    if (!ledger->corrupt && ledger->connected)
        sqlite3_file_control(ledger->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return ledger->corrupt || !ledger->connected || moved;
}

bool nm_ledger_is_new(const nm_ledger_t *ledger)
{
    return ledger->is_new;
}
