/* Launches a node that fits several jobs of a steadily arriving job class, before all of those
 * jobs are submitted. */
#pragma once

#include "shared/plan/arrival_pattern.h"
#include "shared/plan/node_request.h"

/* Adds to PLAN at most one launch for each class in REQUESTS that can fully utilize a larger node,
 * if the fleet limits and the uncommitted budget also cover all of REQUESTS. Returns whether a
 * launch was added; the demands must then be placed again. */
bool nm_plan_predictive_launches(nm_plan_t *plan, const GArray *requests,
                                 const nm_arrival_patterns_t *patterns);
