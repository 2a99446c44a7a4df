#include "shared/cluster/cluster_node.h"

int64_t nm_cluster_node_compute_weight(const nm_node_profile_t *profile, int64_t base_weight)
{
    bool has_gpus = profile && profile->capacity.total.amount[NM_GPUS] > 0;
    return base_weight + (has_gpus ? NM_GPU_WEIGHT : 0);
}

int64_t nm_cluster_node_get_join_time_s(const nm_cluster_node_t *node, int64_t now_s)
{
    return node->instance->state == NM_JOINING ? node->instance->state_since_s : now_s;
}

int64_t nm_cluster_node_get_idle_since_s(const nm_cluster_node_t *node, int64_t now_s)
{
    nm_state_t state = node->instance->state;
    if (!node->slurm_node || (state != NM_IDLE && state != NM_DRAINING))
        return now_s;
    /* Only last_busy_s shows a job that started and ended between two passes. */
    return MIN(MAX(node->instance->state_since_s, node->slurm_node->last_busy_s), now_s);
}

bool nm_cluster_is_profile_feasible(const nm_node_profile_t *profile,
                                    const nm_node_requirements_t *requirements, const bool *usable)
{
    return profile && usable[profile->index] &&
           nm_requirements_can_fit(requirements, &profile->capacity, &profile->capacity.total);
}
