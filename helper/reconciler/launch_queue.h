/* Batches queued instances into create operations, each in a zone without an active backoff. */
#pragma once

#include "helper/reconciler/create_operations.h"

typedef struct nm_launch_queue nm_launch_queue_t;

/* Free the result with g_free. */
nm_launch_queue_t *nm_launch_queue_new(const nm_offer_table_t *offers,
                                       const nm_backoffs_t *backoffs,
                                       nm_instance_store_t *instances,
                                       nm_create_operations_t *creates);

/* Adds each queued instance to a create operation, cancels it, or defers it to a later iteration.
 * If BLOCK_REASON is not NULL, cancels every queued instance. Makes no provider call. */
void nm_launch_queue_open_operations(nm_launch_queue_t *queue, const char *block_reason);
