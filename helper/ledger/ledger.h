/* The helper's SQLite database: numbered JSON rows for the current state, and size-limited history
 * tables. */
#pragma once

#include "helper/ledger/history.h"
#include "shared/model/report.h"

/* The format version, stored in PRAGMA user_version. Every release must read all earlier formats. A
 * state row may gain a key without a new format, because a missing key reads as zero. */
#define NM_LEDGER_VERSION 2

typedef struct nm_ledger nm_ledger_t;

/* PATH may be ":memory:". A corrupt file is quarantined. Fails if another helper has locked the
 * ledger, or if its format is newer than NM_LEDGER_VERSION. */
nm_ledger_t *nm_ledger_open_database(const char *path, GError **error);
void nm_ledger_free(nm_ledger_t *ledger); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_ledger_t, nm_ledger_free)

/* True if an earlier ledger was committed at LEDGER's path, in which case an empty LEDGER means
 * that state was lost. */
bool nm_ledger_was_used(const nm_ledger_t *ledger);
/* Returns whether another helper has tried to open the ledger since the last call. */
bool nm_ledger_consume_handover_request(const nm_ledger_t *ledger);
/* True if LEDGER's file has been moved, deleted or found corrupt since it was opened. */
bool nm_ledger_is_unusable(const nm_ledger_t *ledger);
/* Opens the file that is now at LEDGER's path, which may be the same file after a storage outage.
 * The next commit replaces all state rows. */
bool nm_ledger_reopen_database(nm_ledger_t *ledger, GError **error);
/* True if the last open or reopen created the database, which then has no earlier history. */
bool nm_ledger_is_new(const nm_ledger_t *ledger);
/* Appends ".corrupt" to the name of LEDGER's file, and creates an empty database. */
bool nm_ledger_quarantine_file(nm_ledger_t *ledger, GError **error);

/* Returns the state rows whose number is at least 0 as json_object, in ascending order. A corrupt
 * row is returned as an empty JSON array. */
GPtrArray *nm_ledger_read_state_rows(nm_ledger_t *ledger, GError **error);
/* Returns the state row NUMBER, which may be negative, or NULL if it is missing or unreadable. */
json_object *nm_ledger_read_state_row(nm_ledger_t *ledger, int64_t number);

/* These functions only queue a change, and take ownership of their last argument. A NULL ROW
 * deletes the state row NUMBER. */
void nm_ledger_put_state_row(nm_ledger_t *ledger, int64_t number, json_object *row);
void nm_ledger_add_event(nm_ledger_t *ledger, nm_event_t *event);
void nm_ledger_add_billing_interval(nm_ledger_t *ledger, nm_billing_interval_t *interval);
/* Replaces the row with the same job, node and start_s. If usage->job is NULL, instead sets end_s
 * in every open row of usage->node. */
void nm_ledger_add_usage(nm_ledger_t *ledger, nm_usage_t *usage);
/* Queues CORRECTION. The commit applies it to both stored and queued billing intervals, in the same
 * way as nm_node_history_correct_prices. */
void nm_ledger_add_price_correction(nm_ledger_t *ledger, nm_price_correction_t *correction);

/* Commits all queued changes atomically. After a failure the changes stay queued. */
bool nm_ledger_commit_changes(nm_ledger_t *ledger, GError **error);

/* Deletes the history rows that are older than RETENTION_S or exceed their table's maximum row
 * count. Returns the time from which the cost history is complete. */
int64_t nm_ledger_prune_history(nm_ledger_t *ledger, int64_t now_s);

/* Returns the latest LIMIT events since FROM_S. NAME, unless NULL, filters by node or size. */
GPtrArray *nm_ledger_read_events(nm_ledger_t *ledger, int64_t from_s, const char *name,
                                 int64_t limit, GError **error);

/* Returns the latest LIMIT allocations of JOB and its array tasks or components. UID, unless
 * negative, filters by owner. An allocation that started in a billing interval that is still open
 * has price 0. */
GPtrArray *nm_ledger_read_job_allocations(nm_ledger_t *ledger, const char *job, int64_t uid,
                                          int64_t limit, GError **error);

/* Returns the names of the nodes with a billing interval that overlaps the period from FROM_S to
 * TO_S. If SIZE is not NULL, returns only nodes of that size. */
GPtrArray *nm_ledger_list_billed_nodes(nm_ledger_t *ledger, const char *size, int64_t from_s,
                                       int64_t to_s, GError **error);
/* Returns all billing intervals of NODE, oldest first. */
GPtrArray *nm_ledger_read_billing_intervals(nm_ledger_t *ledger, const char *node, GError **error);
/* Returns NODE's nm_usage_t rows that overlap FROM_S to TO_S. */
GPtrArray *nm_ledger_read_usage(nm_ledger_t *ledger, const char *node, int64_t from_s, int64_t to_s,
                                GError **error);
