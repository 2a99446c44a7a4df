/* The accumulated charges of each payer and job.
 *
 * Slurm's reports arrive late, and a boot is attributed only when a job starts. Cost is therefore
 * settled (added to the stored totals) only up to settled_s, before which no report can change a
 * charge. Later cost is computed on demand from the nodes' timelines, which are reloaded from the
 * ledger after a restart. */
#pragma once

#include "helper/reconciler/journal.h"
#include "helper/reconciler/node_timeline.h"
#include "helper/reconciler/payer_table.h"

typedef struct {
    int64_t billed_s;                        /* cost has been accrued up to this time */
    int64_t period_start_s[NM_PERIOD_COUNT]; /* the value of billed_s when each period began */
} nm_billing_time_t;

typedef struct nm_chargeback nm_chargeback_t;

/* Borrows its arguments; LEDGER may be NULL. The caller advances TIME. */
nm_chargeback_t *nm_chargeback_new(nm_ledger_t *ledger, nm_journal_t *journal,
                                   const nm_billing_time_t *time);
void nm_chargeback_free(nm_chargeback_t *chargeback);

/* Loads the unsettled history from the ledger. If the ledger has no valid totals, as in ledger
 * format 1, computes them from its history. Call once, after each of OPEN_INTERVALS was passed to
 * nm_chargeback_begin_interval. */
void nm_chargeback_load_history(nm_chargeback_t *chargeback, const GPtrArray *open_intervals,
                                int64_t usage_through_s);
/* Queues the totals for the next ledger commit, if they have changed. */
void nm_chargeback_queue_state(nm_chargeback_t *chargeback);
/* Makes the next commit store the totals and the unsettled usages. Call after the ledger is
 * reopened. */
void nm_chargeback_rewrite_state(nm_chargeback_t *chargeback);

/* Calls nm_node_timeline_begin_interval on the timeline of INTERVAL's node. */
void nm_chargeback_begin_interval(nm_chargeback_t *chargeback, nm_billing_interval_t *interval);
/* Records a copy of USAGE in the node's timeline and in the ledger; see nm_ledger_add_usage. */
void nm_chargeback_add_usage(nm_chargeback_t *chargeback, const nm_usage_t *usage);
/* Records report->usage, and removes report->written_job_costs from the job cost queue. */
void nm_chargeback_add_report(nm_chargeback_t *chargeback, const nm_report_t *report);
/* Queues the job costs that have become final, and settles cost every SETTLE_INTERVAL_S. */
void nm_chargeback_update_totals(nm_chargeback_t *chargeback);
/* Shifts CHARGEBACK's timestamps by STEP_S. Call before the nm_billing_time_t is shifted. */
void nm_chargeback_shift_times(nm_chargeback_t *chargeback, int64_t step_s);

/* Applies CORRECTION to the totals and the timelines. The ledger's queued rows must be committed,
 * and CORRECTION must not yet have been applied to the ledger. */
bool nm_chargeback_correct_prices(nm_chargeback_t *chargeback,
                                  const nm_price_correction_t *correction, GError **error);

/* Returns every nm_payer_spending_t, with its unsettled cost up to billed_s. The list is valid
 * until the next call with CHARGEBACK. */
const GPtrArray *nm_chargeback_get_payers(nm_chargeback_t *chargeback);
/* Returns every queued nm_job_cost_t, oldest first. */
const GPtrArray *nm_chargeback_get_job_costs(const nm_chargeback_t *chargeback);
/* Returns a new nm_idle_charge_t with the payers that are charged for INSTANCE's idle time, or NULL
 * if INSTANCE's node runs a job or its cost is unattributed. */
nm_idle_charge_t *nm_chargeback_build_idle_charge(nm_chargeback_t *chargeback,
                                                  const nm_instance_t *instance);
