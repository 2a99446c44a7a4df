/* Selects the nodes to retire when the fleet exceeds a lowered fleet limit. */
#pragma once

#include "shared/cluster/cluster_state.h"

typedef struct {
    guint node_index;
    nm_node_reason_t reason;
} nm_excess_node_t;

/* Returns an nm_excess_node_t for each node to retire. Nodes are selected in this order:
 * drained, not admitted yet, idle (longest idle first), busy (lowest CPU load first),
 * deletion-protected. Call it after the health checks. */
GArray *nm_scale_down_select_excess_nodes(const nm_cluster_state_t *cluster);
