/* Owns all instances, their indexes and the fleet's epoch. Only nm_instance_store_apply_event
 * changes an instance's state. */
#pragma once

#include "helper/reconciler/backoffs.h"
#include "helper/reconciler/cost_meter.h"
#include "helper/reconciler/idle_timeout.h"
#include "helper/reconciler/launch_pause.h"

typedef struct nm_instance_store nm_instance_store_t;

nm_instance_store_t *nm_instance_store_new(nm_global_state_t *state, const nm_clock_t *clock,
                                           nm_journal_t *journal, const nm_offer_table_t *offers,
                                           const nm_launch_pause_t *pause, nm_backoffs_t *backoffs,
                                           nm_idle_timeout_t *idle_timeout, nm_cost_meter_t *meter);
void nm_instance_store_free(nm_instance_store_t *store);

/* Takes ownership of MANAGED, which was decoded from the ledger. Instances must be added in
 * ascending order of id. */
void nm_instance_store_add_loaded_instance(nm_instance_store_t *store,
                                           nm_managed_instance_t *managed);
/* Adds an instance in NM_INSTANCE_NONE. The caller must then apply NM_EVENT_LAUNCH_ACCEPTED or call
 * nm_instance_store_bind_machine. */
nm_managed_instance_t *nm_instance_store_create_instance(nm_instance_store_t *store,
                                                         nm_provider_client_t *client,
                                                         const nm_offer_t *offer,
                                                         const char *reason);
/* Frees the instances in NM_INSTANCE_DELETED. */
void nm_instance_store_remove_deleted_instances(nm_instance_store_t *store);

/* Returns all instances, oldest first, including those deleted since the last commit. */
const GPtrArray *nm_instance_store_get_instances(const nm_instance_store_t *store);
/* These functions return NULL if there is no such instance, or if it is deleted. */
nm_managed_instance_t *nm_instance_store_find_instance_by_id(const nm_instance_store_t *store,
                                                             int64_t id);
nm_managed_instance_t *nm_instance_store_find_instance_by_machine(const nm_instance_store_t *store,
                                                                  const char *machine_id);
bool nm_instance_store_has_client(const nm_instance_store_t *store,
                                  const nm_provider_client_t *client);

/* Moves MANAGED to the state that nm_instance_state_get_next_state returns for EVENT, which must be
 * valid. REASON may be NULL; it is used only if the external state changes or MANAGED is deleted.
 * If MANAGED enters NM_INSTANCE_DESTROYING and cannot have a machine, it is deleted immediately. */
void nm_instance_store_apply_event(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                   nm_instance_event_t event, const char *reason);
/* Binds MACHINE to MANAGED, which must have no machine, and sets the node name. */
void nm_instance_store_bind_machine(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                    const nm_machine_t *machine);
void nm_instance_store_set_presence(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                    nm_machine_presence_t presence);
/* Records and logs the loss of a machine that is not released. PRESENCE must be NM_PRESENCE_FAILED,
 * NM_PRESENCE_MISSING or NM_PRESENCE_GONE. */
void nm_instance_store_mark_instance_lost(nm_instance_store_t *store,
                                          nm_managed_instance_t *managed,
                                          nm_machine_presence_t presence, const char *reason);
/* Sets deletion_requested, so that a pass retires the node. */
void nm_instance_store_request_deletion(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                        const char *reason);
/* Sets `warm` for each idle instance: true if NODE_NAMES includes its node name, otherwise
 * false. */
void nm_instance_store_set_warm_nodes(nm_instance_store_t *store, char *const *node_names);
/* Call after changing a stored member of MANAGED directly. */
void nm_instance_store_record_change(nm_instance_store_t *store, nm_managed_instance_t *managed);

/* True if MANAGED's offer was removed or has another digest, or its node has an old prefix. */
bool nm_instance_store_is_outdated(const nm_instance_store_t *store,
                                   const nm_managed_instance_t *managed);
/* Updates every instance's price from its offer. Call after the settings change. */
void nm_instance_store_update_prices(nm_instance_store_t *store);
void nm_instance_store_shift_times(nm_instance_store_t *store, int64_t step_s);

/* The epoch is incremented whenever instances are added or restarted, which invalidates launches
 * planned with an earlier epoch. */
int64_t nm_instance_store_get_epoch(const nm_instance_store_t *store);
void nm_instance_store_advance_epoch(nm_instance_store_t *store);
/* True if EPOCH belongs to this store, and not to an earlier helper process. */
bool nm_instance_store_has_epoch(const nm_instance_store_t *store, int64_t epoch);

/* These functions return machine counts since the ledger was created. */
int64_t nm_instance_store_get_created_count(const nm_instance_store_t *store);
int64_t nm_instance_store_get_destroyed_count(const nm_instance_store_t *store);
