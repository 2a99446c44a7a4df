/* The first listing of every provider after a ledger is created. Launches are blocked until it
 * completes, because the providers may run machines that a lost ledger had recorded. */
#pragma once

#include "helper/reconciler/instance_store.h"

typedef struct nm_initial_sync nm_initial_sync_t;

/* LEDGER may be NULL. */
nm_initial_sync_t *nm_initial_sync_new(nm_global_state_t *state, const nm_ledger_t *ledger,
                                       const nm_clock_t *clock, nm_journal_t *journal,
                                       const nm_provider_pool_t *providers,
                                       const nm_offer_table_t *offers, nm_launch_pause_t *pause,
                                       const nm_instance_store_t *instances);
void nm_initial_sync_free(nm_initial_sync_t *sync);

/* Completes the sync once every provider is listed. Pauses launches if a budget is configured and
 * an earlier ledger was lost. */
void nm_initial_sync_update_progress(nm_initial_sync_t *sync);
bool nm_initial_sync_is_done(const nm_initial_sync_t *sync);
/* Returns a new message that names a provider that is not listed yet, or NULL if there is none. */
char *nm_initial_sync_format_wait_reason(const nm_initial_sync_t *sync);
