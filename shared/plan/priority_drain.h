/* Prevents small jobs from starving a large job while the fleet is at a fleet limit. */
#pragma once

#include "shared/plan/node_request.h"

typedef enum {
    NM_PRIORITY_NOMINATE, /* keep the node, even when idle, for the starved job */
    NM_PRIORITY_DRAIN,    /* drain the node until it is empty */
    NM_PRIORITY_RETIRE,   /* retire the node, to reduce the fleet's node count and price */
} nm_priority_action_t;

typedef struct {
    guint node_index;
    nm_priority_action_t action;
    const nm_demand_t *starved_demand;
} nm_priority_drain_t;

/* Finds the highest-priority demand in REQUESTS that only a fleet limit blocks (the starved
 * demand), and returns an array of nm_priority_drain_t for it. The array lists the nodes that
 * could run the demand once empty or, if there are too few, the nodes to retire so that its
 * launches fit the fleet limits. */
GArray *nm_select_priority_drains(const nm_plan_t *plan, const GArray *requests);

/* Applies each action of DRAINS to its node in PLAN. On a drained or retired node, rejects the
 * assigned jobs that follow starved_demand in the queue. */
void nm_plan_apply_priority_drains(nm_plan_t *plan, const GArray *drains);
