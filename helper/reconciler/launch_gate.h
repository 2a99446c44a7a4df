/* Combines the conditions that block all launches. */
#pragma once

#include "helper/reconciler/initial_sync.h"
#include "helper/reconciler/persistence.h"

typedef struct nm_launch_gate nm_launch_gate_t;

/* Free the result with g_free. */
nm_launch_gate_t *nm_launch_gate_new(const nm_offer_table_t *offers, const nm_launch_pause_t *pause,
                                     const nm_persistence_t *persistence,
                                     const nm_initial_sync_t *initial_sync);

/* Returns a new message with the reason why launches are blocked, or NULL if they are allowed. The
 * budget is checked separately. */
char *nm_launch_gate_format_block_reason(const nm_launch_gate_t *gate);
