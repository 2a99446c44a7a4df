/* Observations from each offer's nodes: the measured memory, threads and disk, and the failure
 * counts of its circuit breaker. A change of the offer's digest discards the measurements and the
 * counts. */
#pragma once

#include "helper/reconciler/instance_store.h"
#include "shared/model/fleet_update.h"

typedef struct nm_offer_observations nm_offer_observations_t;

nm_offer_observations_t *nm_offer_observations_new(nm_global_state_t *state, nm_clock_t *clock,
                                                   nm_journal_t *journal, nm_offer_table_t *offers,
                                                   nm_backoffs_t *backoffs,
                                                   const nm_instance_store_t *instances);
void nm_offer_observations_free(nm_offer_observations_t *observations);

/* Rebuilds the offer table's settings with the measured values. Invalidates all offer pointers. */
void nm_offer_observations_rebuild_settings(nm_offer_observations_t *observations);

/* Records TRANSITION's resource measurements, which can rebuild the settings, and any node failure
 * or node admission. Call before TRANSITION is applied to MANAGED. */
void nm_offer_observations_record_transition(nm_offer_observations_t *observations,
                                             nm_managed_instance_t *managed,
                                             const nm_state_transition_t *transition);
/* Counts a failure of MANAGED's offer unless managed->failed is already set. Opens the circuit
 * breaker when the count reaches backoff.breaker_failures. */
void nm_offer_observations_record_failure(nm_offer_observations_t *observations,
                                          nm_managed_instance_t *managed, const char *reason);
/* Resets an offer's node_failure_count, which counts failures of admitted nodes such as prolog
 * errors, once a node launched since the last failure has been busy for RECOVERY_BUSY_S. Node
 * admission confirms only that the offer's machines boot. */
void nm_offer_observations_check_recovery(nm_offer_observations_t *observations);

/* Appends to BACKOFFS an expired nm_offer_backoff_t for each offer whose last failure was after
 * SINCE_S and did not open its breaker. */
void nm_offer_observations_list_failures(const nm_offer_observations_t *observations,
                                         int64_t since_s, GPtrArray *backoffs);
