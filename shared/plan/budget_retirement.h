/* Retires empty nodes, including static ones, before their idle cost exceeds a budget. */
#pragma once

#include "shared/plan/plan_state.h"

/* Sets NM_NODE_RETIRING on each node that has no running or assigned job and whose idle cost is
 * charged to a balance that is exhausted within RETIREMENT_LEAD_S. Returns the next time at
 * which a balance is exhausted or a budget period ends, or NM_UNLIMITED. */
int64_t nm_budget_retirement_mark_nodes(nm_plan_t *plan);
