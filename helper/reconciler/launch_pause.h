/* The stored pause of all launches, which lasts until `nodemgr resume`. */
#pragma once

#include "helper/reconciler/global_state.h"
#include "helper/reconciler/journal.h"

typedef enum {
    NM_PAUSE_ADMIN, /* `nodemgr pause` or `nodemgr wind-down` */
    NM_PAUSE_FAULT, /* set by the reconciler; the status lists it as a problem */
} nm_pause_reason_t;

typedef struct nm_launch_pause nm_launch_pause_t;

nm_launch_pause_t *nm_launch_pause_new(nm_global_state_t *state, nm_journal_t *journal);
void nm_launch_pause_free(nm_launch_pause_t *pause);

/* Pauses launches with REASON and MESSAGE, which replace those of any earlier pause. */
void nm_launch_pause_set_reason(nm_launch_pause_t *pause, nm_pause_reason_t reason,
                                const char *message);
void nm_launch_pause_begin_wind_down(nm_launch_pause_t *pause);
/* Ends the pause and any wind-down. */
void nm_launch_pause_clear_reason(nm_launch_pause_t *pause);

/* Returns NULL unless launches are paused. */
const char *nm_launch_pause_get_message(const nm_launch_pause_t *pause);
bool nm_launch_pause_is_fault(const nm_launch_pause_t *pause);
bool nm_launch_pause_is_winding_down(const nm_launch_pause_t *pause);
