#include "shared/plan/launch_deferral.h"

/* Launches are deferred only if provisioning nodes have at least this many assigned demands per
 * node request. A lower ratio indicates insufficient capacity. */
constexpr int ASSIGNED_DEMANDS_PER_REQUEST = 4;

int64_t nm_launch_deferral_get_end_s(const nm_plan_t *plan, const GArray *requests)
{
    const nm_cluster_state_t *cluster = plan->cluster;
    if (!requests->len || cluster->fleet->offer_backoffs->len)
        return NM_UNLIMITED;
    int64_t last_eligible_s = 0;
    for (guint i = 0; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        if (nm_node_request_is_gang(request) ||
            request->selection->availability != NM_OFFER_AVAILABLE)
            return NM_UNLIMITED;
        last_eligible_s = MAX(last_eligible_s, request->demand->job->eligible_s);
    }

    /* Count only the instances requested at or after last_eligible_s, when every job of REQUESTS
     * was eligible. */
    int64_t assigned_count = 0, last_join_s = 0;
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        const nm_instance_t *instance = node->base.instance;
        if (!instance || instance->requested_s < last_eligible_s)
            continue;
        if (node->base.schedulability == NM_NODE_PROVISIONING)
            assigned_count += node->demands->len;
        if (node->base.slurm_node && nm_cluster_node_is_assignable(&node->base))
            last_join_s = MAX(last_join_s, instance->state < NM_JOINING ? cluster->now_s
                                                                        : instance->state_since_s);
    }
    int64_t end_s = last_join_s + cluster->settings->admit_wait_s;
    bool should_defer = requests->len <= assigned_count / ASSIGNED_DEMANDS_PER_REQUEST &&
                        nm_node_requests_get_spare_price(requests, &plan->remaining) >= 0 &&
                        end_s > cluster->now_s;
    return should_defer ? end_s : NM_UNLIMITED;
}
