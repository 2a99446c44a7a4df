/* Static capacity: the nodes that each size's `min` and the capacity holds keep even without
 * jobs. Busy nodes count towards it, and it is planned before any job. */
#pragma once

#include "shared/plan/plan_state.h"

/* Returns the initial plan of a pass, which borrows CLUSTER and INVENTORY. Sets is_static on the
 * nodes that satisfy each size's `min` and each capacity hold, and adds launches for the missing
 * nodes. */
nm_plan_t *nm_plan_static_capacity(const nm_cluster_state_t *cluster,
                                   const nm_offer_inventory_t *inventory);

/* Whether HOLD has an until_job that has ended, in which case HOLD keeps no capacity. */
bool nm_hold_has_ended(const nm_hold_t *hold, const nm_snapshot_t *snapshot);
