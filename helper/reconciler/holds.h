/* The capacity holds that administrators have created. */
#pragma once

#include "helper/reconciler/global_state.h"
#include "helper/reconciler/journal.h"

typedef struct nm_holds nm_holds_t;

nm_holds_t *nm_holds_new(nm_global_state_t *state, nm_clock_t *clock, nm_journal_t *journal);
void nm_holds_free(nm_holds_t *holds);

/* Fails with NM_ERROR_INPUT if HOLD is invalid under SETTINGS, or if HOLDS already has
 * MAX_HOLD_COUNT entries. */
bool nm_holds_validate_hold(const nm_holds_t *holds, const nm_hold_t *hold,
                            const nm_settings_t *settings, GError **error);
/* Stores a copy of HOLD. Returns true if it replaced a capacity hold of the same name. */
bool nm_holds_add_hold(nm_holds_t *holds, const nm_hold_t *hold);
/* Removes the capacity hold NAME and logs REASON. Returns false if there is no such hold. */
bool nm_holds_remove_hold(nm_holds_t *holds, const char *name, const char *reason);
void nm_holds_remove_all_holds(nm_holds_t *holds, const char *reason);
void nm_holds_remove_expired_holds(nm_holds_t *holds);

/* Returns all capacity holds, as a list of nm_hold_t. */
const GPtrArray *nm_holds_list_holds(const nm_holds_t *holds);
