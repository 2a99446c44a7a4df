#include "shared/cluster/scale_down.h"

#include "shared/policy/fleet_limits.h"

/* Lower ranks are retired first. Drained nodes rank lowest, so that the next pass selects the same
 * nodes. */
typedef enum {
    RANK_DRAINED,
    RANK_PROVISIONING,
    RANK_IDLE,
    RANK_BUSY,
    RANK_DELETION_PROTECTED,
} retirement_rank_t;

static retirement_rank_t get_retirement_rank(const nm_cluster_node_t *node)
{
    if (node->instance->deletion_protected)
        return RANK_DELETION_PROTECTED;
    if (node->schedulability == NM_NODE_CORDONED || node->schedulability == NM_NODE_UNAVAILABLE)
        return RANK_DRAINED;
    if (node->schedulability == NM_NODE_PROVISIONING)
        return RANK_PROVISIONING;
    return nm_cluster_node_is_empty(node) ? RANK_IDLE : RANK_BUSY;
}

static double get_cpu_load(const nm_cluster_node_t *node)
{
    const nm_node_t *slurm_node = node->slurm_node;
    return slurm_node ? (double)slurm_node->used_cpus / (double)MAX(slurm_node->cpus, 1) : 0;
}

static int compare_retirement_order(const void *left, const void *right, void *now_s)
{
    const nm_cluster_node_t *a = *(nm_cluster_node_t *const *)left;
    const nm_cluster_node_t *b = *(nm_cluster_node_t *const *)right;
    if (get_retirement_rank(a) != get_retirement_rank(b))
        return get_retirement_rank(a) < get_retirement_rank(b) ? -1 : 1;
    if (get_cpu_load(a) != get_cpu_load(b))
        return get_cpu_load(a) < get_cpu_load(b) ? -1 : 1;
    int64_t a_idle_since_s = nm_cluster_node_get_idle_since_s(a, *(int64_t *)now_s);
    int64_t b_idle_since_s = nm_cluster_node_get_idle_since_s(b, *(int64_t *)now_s);
    if (a_idle_since_s != b_idle_since_s)
        return a_idle_since_s < b_idle_since_s ? -1 : 1;
    return a->instance->id > b->instance->id ? -1 : 1;
}

/* Returns the node reason for the first fleet limit in LIMITS that USAGE exceeds and that NODE
 * counts against, or NM_NODE_REASON_NONE. */
static nm_node_reason_t find_exceeded_limit(const nm_fleet_limits_t *limits,
                                            const nm_fleet_usage_t *usage,
                                            const nm_cluster_node_t *node)
{
    if (nm_fleet_limits_get_remaining_amount(limits, usage, NM_FLEET_LIMIT_SIZE_MAX, node->offer) <
        0)
        return (nm_node_reason_t){NM_NODE_REASON_OVER_SIZE_MAX, .limit = node->offer->max};
    if (nm_fleet_limits_get_remaining_amount(limits, usage, NM_FLEET_LIMIT_NODES, NULL) < 0)
        return (nm_node_reason_t){NM_NODE_REASON_OVER_MAX_NODES, .limit = limits->max_nodes};
    if (nm_fleet_limits_get_remaining_amount(limits, usage, NM_FLEET_LIMIT_PRICE, NULL) < 0 &&
        node->instance->price)
        return (nm_node_reason_t){NM_NODE_REASON_OVER_MAX_PRICE, .limit = limits->max_price};
    return (nm_node_reason_t){};
}

/* Moves nodes from CANDIDATES to EXCESS_NODES, in order, until USAGE is within LIMITS. */
static void select_nodes_over_fleet_limits(const nm_fleet_limits_t *limits, nm_fleet_usage_t *usage,
                                           GPtrArray *candidates, GArray *excess_nodes)
{
    guint retained_count = 0;
    NM_EACH (nm_cluster_node_t, node, candidates) {
        nm_excess_node_t excess = {node->index, find_exceeded_limit(limits, usage, node)};
        if (!excess.reason.code) {
            candidates->pdata[retained_count++] = node;
            continue;
        }
        g_array_append_val(excess_nodes, excess);
        nm_fleet_usage_remove_instance(usage, node->instance, NM_PRICING_AT_MOST_LAUNCH);
    }
    g_ptr_array_set_size(candidates, (int)retained_count);
}

GArray *nm_scale_down_select_excess_nodes(const nm_cluster_state_t *cluster)
{
    GArray *excess_nodes = g_array_new(false, false, sizeof(nm_excess_node_t));
    nm_fleet_limits_t limits = nm_settings_get_fleet_limits(cluster->settings);
    g_autoptr(nm_fleet_usage_t) usage = nm_fleet_usage_new();
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    bool is_over_limit = false;
    NM_EACH (nm_cluster_node_t, node, cluster->nodes) {
        if (!node->offer || node->schedulability == NM_NODE_RETIRING ||
            node->instance->state > NM_DRAINING)
            continue;
        g_ptr_array_add(candidates, node);
        nm_fleet_usage_add_instance(usage, node->instance, NM_PRICING_AT_MOST_LAUNCH);
        is_over_limit |= find_exceeded_limit(&limits, usage, node).code != NM_NODE_REASON_NONE;
    }
    if (!is_over_limit)
        return excess_nodes;
    int64_t now_s = cluster->now_s;
    g_ptr_array_sort_with_data(candidates, compare_retirement_order, &now_s);
    /* Each size's max is enforced first, because that may also satisfy the fleet-wide limits. */
    const nm_fleet_limits_t size_limits_only = {NM_UNLIMITED, NM_UNLIMITED};
    select_nodes_over_fleet_limits(&size_limits_only, usage, candidates, excess_nodes);
    select_nodes_over_fleet_limits(&limits, usage, candidates, excess_nodes);
    return excess_nodes;
}
