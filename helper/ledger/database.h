/* The ledger's private state, and the functions that the files of this directory share. */
#pragma once

#include <sqlite3.h>

#include "helper/ledger/ledger.h"

typedef enum {
    NM_TABLE_EVENTS,
    NM_TABLE_BILLING_INTERVALS,
    NM_TABLE_USAGE,
    NM_TABLE_COUNT,
} nm_history_table_t;

struct nm_ledger {
    char *path;
    int lock_fd;       /* -1 for an in-memory database */
    bool was_used;     /* an earlier ledger was committed at `path` */
    bool usage_marked; /* this process has made the lock file non-empty after a commit */
    bool commit_failed;
    bool corrupt;
    bool connected;
    bool is_new;
    bool replaces_state_rows; /* the next commit first deletes all state rows */

    sqlite3 *db;
    GHashTable *statements; /* SQL text -> cached sqlite3_stmt */

    GHashTable *queued_state_rows; /* row number -> json_object, or NULL to delete the row */
    GQueue queued_history_rows[NM_TABLE_COUNT];
    GQueue queued_price_corrections;
};

/* Migrates the tables from STORED_VERSION, the database's user_version, to NM_LEDGER_VERSION in one
 * transaction. Fails if STORED_VERSION is newer. */
bool nm_database_migrate_schema(nm_ledger_t *ledger, int64_t stored_version, GError **error);

/* These functions write the queued changes inside the caller's transaction, and leave them
 * queued. */
bool nm_database_write_state_rows(nm_ledger_t *ledger, GError **error);
bool nm_database_write_history_rows(nm_ledger_t *ledger, GError **error);

/* Frees the queued history rows. */
void nm_database_discard_history_rows(nm_ledger_t *ledger);
/* Frees all queued changes. */
void nm_database_discard_queued_rows(nm_ledger_t *ledger);
void nm_state_row_free(void *row);
