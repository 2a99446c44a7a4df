/* Searches for the cheapest list of node types that fits a batch's replicas. */
#pragma once

#include "shared/pack/batch.h"

/* Returns the type indexes (int) of the new nodes for BATCH, in first-fit order. Replicas in
 * required_replicas stay unassigned only if their pools are exhausted or BATCH is truncated.
 * ITERATION_LIMIT approximately bounds the number of trial assignments, but the search always
 * completes one solution. Updates each bucket's cost_estimate. */
GArray *nm_search_find_node_types(nm_batch_t *batch, int64_t iteration_limit);
