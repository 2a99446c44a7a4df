/* Idempotent create calls. An operation is stored with its token before it is first sent, and is
 * retried with that token until its outcome is known. */
#pragma once

#include "helper/reconciler/adoption.h"
#include "helper/reconciler/time_sync.h"

typedef struct nm_create_operations nm_create_operations_t;

nm_create_operations_t *nm_create_operations_new(
    nm_global_state_t *state, const nm_reconciler_hooks_t *hooks, nm_clock_t *clock,
    nm_journal_t *journal, const nm_provider_pool_t *providers, const nm_offer_table_t *offers,
    nm_backoffs_t *backoffs, const nm_cost_meter_t *meter, nm_instance_store_t *instances,
    nm_adoption_t *adoption, nm_time_sync_t *time_sync);
void nm_create_operations_free(nm_create_operations_t *operations);

/* Adds an operation for MEMBERS, a list of nm_managed_instance_t with the same client, offer and
 * gang. ZONE may be NULL. */
void nm_create_operations_open_operation(nm_create_operations_t *operations,
                                         const GPtrArray *members, const char *zone);

/* Sends the operations that are due, and closes those that are no longer needed. The caller must
 * first commit the ledger. BLOCK_REASON must be non-NULL if the commit failed or launches are
 * blocked. */
void nm_create_operations_send_calls(nm_create_operations_t *operations, const char *block_reason);

/* Binds the listed MACHINE to an instance of the operation whose token is machine->token. Returns
 * that instance, or NULL if there is none. */
nm_managed_instance_t *nm_create_operations_bind_listed_machine(nm_create_operations_t *operations,
                                                                const nm_machine_t *machine);

/* Returns the reason to cancel the creation of MANAGED's machine, or NULL. */
const char *nm_create_operations_get_cancel_reason(const nm_create_operations_t *operations,
                                                   const nm_managed_instance_t *managed,
                                                   const char *block_reason);

bool nm_create_operations_is_empty(const nm_create_operations_t *operations);
bool nm_create_operations_has_gang(const nm_create_operations_t *operations, const char *gang);
int nm_create_operations_count_client_operations(const nm_create_operations_t *operations,
                                                 const nm_provider_client_t *client);
