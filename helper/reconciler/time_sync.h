/* Advances the time-dependent state to the current time, at every entry point of the reconciler and
 * at every provider response. */
#pragma once

#include "helper/reconciler/instance_store.h"
#include "helper/reconciler/pass_history.h"

typedef struct nm_time_sync nm_time_sync_t;

/* Free the result with g_free. */
nm_time_sync_t *nm_time_sync_new(const nm_reconciler_hooks_t *hooks, nm_clock_t *clock,
                                 nm_journal_t *journal, nm_provider_pool_t *providers,
                                 nm_backoffs_t *backoffs, nm_pass_history_t *passes,
                                 nm_cost_meter_t *meter, nm_instance_store_t *instances);

/* Reads the clock, compensates for any wall clock step, and accrues cost. */
void nm_time_sync_advance_time(nm_time_sync_t *sync);
/* Advances the time and requests a run. Every provider callback must call this function first. */
void nm_time_sync_begin_callback(nm_time_sync_t *sync);
