/* The Slurm state reported by passes: the latest report, the PrivateData settings and the jobs that
 * were interrupted by the loss of a node. */
#pragma once

#include "helper/reconciler/global_state.h"
#include "helper/reconciler/journal.h"

typedef struct nm_pass_history nm_pass_history_t;

nm_pass_history_t *nm_pass_history_new(nm_global_state_t *state, nm_clock_t *clock,
                                       nm_journal_t *journal);
void nm_pass_history_free(nm_pass_history_t *history);

/* Takes ownership of REPORT. */
void nm_pass_history_set_report(nm_pass_history_t *history, nm_report_t *report);
/* Returns an empty report until a pass has sent one. */
const nm_report_t *nm_pass_history_get_report(const nm_pass_history_t *history);

/* True if Slurm's PrivateData hides other users' jobs, or all nodes, from UID. */
bool nm_pass_history_has_hidden_jobs(const nm_pass_history_t *history, int64_t uid);
bool nm_pass_history_has_hidden_nodes(const nm_pass_history_t *history, int64_t uid);

/* Returns the time before which the ledger has every job start and end. */
int64_t nm_pass_history_get_usage_end_s(const nm_pass_history_t *history);
/* Clamps usage_through_s to the current time. Call after a clock step. */
void nm_pass_history_clamp_usage_time(nm_pass_history_t *history);

/* Adds INTERRUPTION, or updates the existing entry for the same job. */
void nm_pass_history_record_interruption(nm_pass_history_t *history,
                                         const nm_interruption_t *interruption);
void nm_pass_history_expire_interruptions(nm_pass_history_t *history);
const GPtrArray *nm_pass_history_get_interruptions(const nm_pass_history_t *history);
