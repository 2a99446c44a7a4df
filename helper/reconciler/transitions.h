/* Converts the state transitions that a pass requests to events of the instance state machine. */
#pragma once

#include "helper/reconciler/offer_observations.h"

typedef struct nm_transitions nm_transitions_t;

/* Free the result with g_free. */
nm_transitions_t *nm_transitions_new(nm_idle_timeout_t *idle_timeout, nm_cost_meter_t *meter,
                                     nm_instance_store_t *instances,
                                     nm_offer_observations_t *observations);

/* Applies REQUEST. Ignores it if the instance is no longer in the state request->from, if the
 * transition table does not allow it, or if it would release a deletion-protected instance that is
 * not lost. */
void nm_transitions_apply_request(nm_transitions_t *transitions,
                                  const nm_state_transition_t *request);
