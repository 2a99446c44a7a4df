/* New nodes that a demand needs: the output of placement and the input of provisioning. In a GArray
 * of node requests, requests are in descending priority, and consecutive for each demand. */
#pragma once

#include "shared/plan/plan_state.h"

typedef struct {
    nm_demand_t *demand;
    const nm_offer_selection_t *selection;
    nm_launch_constraints_t constraints;
    /* The replicas that must be provisioned together with the demand's other requests. If 0, each
     * job of the demand is one replica and is provisioned independently. */
    int64_t gang_replica_count;
    bool anti_affinity; /* no two replicas of the demand may share a node */
} nm_node_request_t;

static inline nm_node_request_t *nm_node_requests_get_request(const GArray *requests, guint index)
{
    return &g_array_index(requests, nm_node_request_t, index);
}

static inline bool nm_node_request_is_gang(const nm_node_request_t *request)
{
    return request->gang_replica_count > 0;
}

static inline int64_t nm_node_request_count_replicas(const nm_node_request_t *request)
{
    return request->gang_replica_count ?: request->demand->job_count;
}

/* Returns the replicas that a single job of the demand needs. */
static inline int64_t nm_node_request_count_job_replicas(const nm_node_request_t *request)
{
    return MAX(request->gang_replica_count, 1);
}

/* Returns the index after the last request that has the same demand as the one at INDEX. */
guint nm_node_requests_find_demand_end(const GArray *requests, guint index);

/* Removes the requests whose demand is rejected or NULL. */
void nm_node_requests_remove_resolved_requests(GArray *requests);

/* Returns remaining->price minus the price of one node for each replica in REQUESTS. The result
 * is negative if those nodes exceed remaining->price or remaining->node_count. */
double nm_node_requests_get_spare_price(const GArray *requests,
                                        const nm_remaining_limits_t *remaining);
