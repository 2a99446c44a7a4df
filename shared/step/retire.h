/* Keeps each instance's state in the ledger current, and retires instances one step per pass: drain
 * the node, confirm that it is empty, delete it from Slurm, confirm the deletion, and release the
 * instance by a transition to NM_DESTROYING or NM_STOPPED. */
#pragma once

#include "shared/model/fleet_update.h"
#include "shared/plan/plan_state.h"

/* Appends state transitions and interruptions to FLEET_UPDATE, and drain, down and delete updates
 * to SLURM_UPDATES. Returns when the next idle timeout expires, or NM_UNLIMITED. */
int64_t nm_retire_nodes(const nm_plan_t *plan, nm_fleet_update_t *fleet_update,
                        GPtrArray *slurm_updates);

/* Whether NODE is drained in Slurm with the Reason of NM_DRAIN_CORDON. */
bool nm_node_has_cordon_reason(const nm_node_t *node);
