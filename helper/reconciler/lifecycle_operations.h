/* Destroy, stop and start calls: batched, and retried until a listing confirms them. */
#pragma once

#include "helper/reconciler/time_sync.h"

/* An accepted operation that no listing has confirmed is repeated after this time. */
constexpr int NM_OPERATION_TIMEOUT_S = 60;

typedef struct nm_lifecycle_operations nm_lifecycle_operations_t;

/* Free the result with g_free. */
nm_lifecycle_operations_t *nm_lifecycle_operations_new(nm_clock_t *clock, nm_backoffs_t *backoffs,
                                                       nm_instance_store_t *instances,
                                                       nm_time_sync_t *time_sync);

/* Sends CLIENT's due operations, with at most one call of each type in flight. Sends nothing if
 * CLIENT's listing is stale, and no start unless ALLOW_START. */
void nm_lifecycle_operations_send_calls(nm_lifecycle_operations_t *operations,
                                        nm_provider_client_t *client, bool allow_start);
