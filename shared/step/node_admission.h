/* Decides when drained nodes are resumed, so that Slurm starts jobs on them as planned. */
#pragma once

#include "shared/plan/plan_state.h"

/* Appends to SLURM_UPDATES an NM_SLURM_SET_WEIGHT for each outdated weight, and at most one
 * NM_SLURM_RESUME. That update lists the joined nodes on which no other job would displace the
 * assigned jobs, and the cordoned nodes that are needed again. Returns the time at which the next
 * node admission delay expires, or NM_UNLIMITED. */
int64_t nm_admit_nodes(const nm_plan_t *plan, GPtrArray *slurm_updates);
