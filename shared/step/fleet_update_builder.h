/* Converts an nm_plan_result_t into the nm_fleet_update_t that a pass sends to the helper. */
#pragma once

#include "shared/model/fleet_update.h"
#include "shared/plan/plan.h"

/* Returns an update with the launches, job backoffs, ended capacity holds and warm nodes of RESULT;
 * nm_retire_nodes adds the state transitions. The update keeps no pointer to RESULT. */
nm_fleet_update_t *nm_plan_result_build_fleet_update(const nm_plan_result_t *result);
