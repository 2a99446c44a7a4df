/* Change tracking: the event log, whether a ledger commit is due, and the revision number that
 * triggers a pass. */
#pragma once

#include "helper/ledger/ledger.h"
#include "helper/reconciler/clock.h"
#include "shared/model/fleet.h"

typedef struct nm_journal nm_journal_t;

/* Borrows its arguments; LEDGER may be NULL. Free the result with g_free. */
nm_journal_t *nm_journal_new(const nm_reconciler_hooks_t *hooks, nm_ledger_t *ledger,
                             const nm_clock_t *clock);

/* Sends an event of TYPE to the log_event hook and to the ledger. INSTANCE may be NULL. */
void nm_journal_log_event(nm_journal_t *journal, const char *type, const nm_instance_t *instance,
                          const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Records a change that needs both a commit and a pass. */
void nm_journal_record_change(nm_journal_t *journal);

/* Requests a pass, for a change that is not stored in the ledger. */
void nm_journal_increment_revision(nm_journal_t *journal);
int64_t nm_journal_get_revision(const nm_journal_t *journal);

/* Requests a commit, for a change that does not affect planning. */
void nm_journal_mark_dirty(nm_journal_t *journal);
void nm_journal_mark_committed(nm_journal_t *journal);
bool nm_journal_is_dirty(const nm_journal_t *journal);
