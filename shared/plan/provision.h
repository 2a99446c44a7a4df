/* Converts node requests to launches, within the fleet limits, the budget and max_price_factor. */
#pragma once

#include "shared/plan/node_request.h"

/* Adds launches to PLAN, and either commits or rejects the demand of each of REQUESTS. */
void nm_provision_nodes(nm_plan_t *plan, const GArray *requests);
