/* The recent history of one node, kept in memory until its cost is settled. The timeline mirrors
 * the ledger's rows, and also works without a ledger. */
#pragma once

#include "helper/ledger/node_history.h"
#include "helper/reconciler/job_costs.h"

typedef struct nm_node_timeline nm_node_timeline_t;

/* Borrows JOB_COSTS, which must outlive the timeline. */
nm_node_timeline_t *nm_node_timeline_new(nm_job_costs_t *job_costs);
void nm_node_timeline_free(void *value);

/* Ends the open interval, if any, at INTERVAL's start. INTERVAL becomes the open interval, unless
 * its price is 0. Takes ownership of INTERVAL. */
void nm_node_timeline_begin_interval(nm_node_timeline_t *timeline, nm_billing_interval_t *interval);
/* Replaces the intervals with those of HISTORY, and adds its usages. */
void nm_node_timeline_load_history(nm_node_timeline_t *timeline, const nm_node_history_t *history,
                                   int64_t settled_s, int64_t billed_s);
/* Adds a copy of USAGE, or replaces the usage with the same job and start time. */
void nm_node_timeline_add_usage(nm_node_timeline_t *timeline, const nm_usage_t *usage,
                                int64_t settled_s);
void nm_node_timeline_end_usages(nm_node_timeline_t *timeline, int64_t end_s);
/* Queues TIMELINE's usages for LEDGER's next commit, with the start times that Slurm reported. */
void nm_node_timeline_store_usages(const nm_node_timeline_t *timeline, nm_ledger_t *ledger);

/* Returns the history, with the open interval extended to TIME_S. */
const nm_node_history_t *nm_node_timeline_get_history(nm_node_timeline_t *timeline, int64_t time_s);
/* Adds each usage's charge from FROM_S to TO_S to the `settled` cost of its nm_job_run_t. */
void nm_node_timeline_settle_jobs(nm_node_timeline_t *timeline, int64_t from_s, int64_t to_s);
/* Queues the cost of the jobs whose charges are final. All job starts and ends before
 * KNOWN_S have been reported. */
void nm_node_timeline_finalize_jobs(nm_node_timeline_t *timeline, int64_t settled_s,
                                    int64_t known_s, int64_t billed_s);
/* Removes the records that affect no cost after SETTLED_S. Returns true if TIMELINE still has an
 * interval. */
bool nm_node_timeline_remove_settled_records(nm_node_timeline_t *timeline, int64_t settled_s);

void nm_node_timeline_correct_prices(nm_node_timeline_t *timeline,
                                     const nm_price_correction_t *correction);
void nm_node_timeline_shift_times(nm_node_timeline_t *timeline, int64_t step_s);
