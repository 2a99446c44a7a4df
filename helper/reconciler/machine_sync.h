/* Lists each provider's machines, compares them with the stored instances, and applies an
 * nm_instance_event_t for each difference. */
#pragma once

#include "helper/reconciler/create_operations.h"
#include "helper/reconciler/offer_observations.h"

typedef struct nm_machine_sync nm_machine_sync_t;

/* Free the result with g_free. */
nm_machine_sync_t *nm_machine_sync_new(const nm_clock_t *clock, nm_journal_t *journal,
                                       nm_backoffs_t *backoffs, nm_instance_store_t *instances,
                                       nm_offer_observations_t *observations,
                                       nm_adoption_t *adoption, nm_create_operations_t *creates,
                                       nm_time_sync_t *time_sync);

/* Starts a listing if one is due. nm_provider_client_prepare_listing must have returned true. */
void nm_machine_sync_request_listing(nm_machine_sync_t *sync, nm_provider_client_t *client);
