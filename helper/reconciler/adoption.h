/* Handles machines that have this cluster's tags and no instance in the ledger. */
#pragma once

#include "helper/reconciler/instance_store.h"

typedef struct nm_adoption nm_adoption_t;

/* Free the result with g_free. */
nm_adoption_t *nm_adoption_new(nm_journal_t *journal, const nm_offer_table_t *offers,
                               nm_launch_pause_t *pause, nm_instance_store_t *instances);

/* Returns true if another provider's machine has MACHINE's id, and then pauses launches unless
 * MACHINE is being destroyed. The two machines would have the same node name, so the caller must
 * ignore MACHINE, which is adopted after the other machine is destroyed. */
bool nm_adoption_detect_duplicate_id(nm_adoption_t *adoption, const nm_provider_client_t *client,
                                     const nm_machine_t *machine);

/* Creates an instance for MACHINE from its tags. */
nm_managed_instance_t *nm_adoption_adopt_machine(nm_adoption_t *adoption,
                                                 nm_provider_client_t *client,
                                                 const nm_machine_t *machine);
