/* Health checks, which decide before any job is planned whether an instance may accept jobs or must
 * be retired. Each function records in TIMER the time at which its result would next change. */
#pragma once

#include "shared/base/timer.h"
#include "shared/cluster/cluster_state.h"

/* The fields have the same meaning as in nm_cluster_node_t. */
typedef struct {
    nm_schedulability_t schedulability;
    nm_node_reason_t reason;
    bool has_failed;
    bool is_stuck;
} nm_node_health_t;

/* Returns NM_REJECTION_FROZEN if at least MIN_OUTAGE_NODES admitted nodes, and at least half of
 * them, are unresponsive although their machines are not lost. That indicates a network outage
 * rather than node failures. */
nm_rejection_t nm_health_detect_outage(const nm_cluster_state_t *cluster, nm_timer_t *timer);

/* NODE must have an instance, and the freeze_reason of CLUSTER must already be set. */
nm_node_health_t nm_health_classify_node(const nm_cluster_state_t *cluster,
                                         const nm_cluster_node_t *node, nm_timer_t *timer);
