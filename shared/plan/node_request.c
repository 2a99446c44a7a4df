#include "shared/plan/node_request.h"

guint nm_node_requests_find_demand_end(const GArray *requests, guint index)
{
    const nm_demand_t *demand = nm_node_requests_get_request(requests, index)->demand;
    while (index < requests->len && nm_node_requests_get_request(requests, index)->demand == demand)
        index++;
    return index;
}

void nm_node_requests_remove_resolved_requests(GArray *requests)
{
    guint open_count = 0;
    for (guint i = 0; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        if (request->demand && !nm_demand_is_rejected(request->demand))
            *nm_node_requests_get_request(requests, open_count++) = *request;
    }
    g_array_set_size(requests, open_count);
}

double nm_node_requests_get_spare_price(const GArray *requests,
                                        const nm_remaining_limits_t *remaining)
{
    /* The sums are doubles because a large array's total can overflow int64_t. */
    double node_count = (double)remaining->node_count, price = (double)remaining->price;
    for (guint i = 0; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        double replica_count = (double)nm_node_request_count_replicas(request);
        node_count -= replica_count;
        price -= replica_count * (double)request->selection->price;
    }
    return node_count < 0 ? node_count : price;
}
