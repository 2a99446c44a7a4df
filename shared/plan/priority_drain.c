#include "shared/plan/priority_drain.h"

typedef struct {
    const nm_plan_t *plan;
    GArray *drains;
    bool *is_nominated; /* indexed by node: true if the node is nominated */

    /* The starved demand and its node requests. */
    const nm_demand_t *demand;
    const nm_node_request_t *requests;
    guint request_count;
} drain_selector_t;

/* Sorts priority-drained nodes first, then empty nodes, then by ascending latest_end_s and
 * running job count. */
static int compare_drain_order(const void *left, const void *right)
{
    const nm_cluster_node_t *a = &(*(nm_plan_node_t *const *)left)->base;
    const nm_cluster_node_t *b = &(*(nm_plan_node_t *const *)right)->base;
    /* If each pass selected different nodes, no node would finish draining. */
    if (nm_cluster_node_is_priority_drained(a) != nm_cluster_node_is_priority_drained(b))
        return nm_cluster_node_is_priority_drained(a) ? -1 : 1;
    if (nm_cluster_node_is_empty(a) != nm_cluster_node_is_empty(b))
        return nm_cluster_node_is_empty(a) ? -1 : 1;
    if (a->latest_end_s != b->latest_end_s)
        return a->latest_end_s < b->latest_end_s ? -1 : 1;
    return (int)a->running_jobs->len - (int)b->running_jobs->len;
}

/* Returns the managed nodes that may be drained for DEMAND, in drain order. */
static GPtrArray *list_candidate_nodes(const nm_plan_t *plan, const nm_demand_t *demand)
{
    g_autofree bool *is_assigned = g_new0(bool, plan->nodes->len);
    NM_EACH (const nm_plan_node_t, node, demand->nodes)
        is_assigned[node->base.index] = true;
    GPtrArray *candidates = g_ptr_array_new();
    NM_EACH (nm_plan_node_t, node, plan->nodes) {
        const nm_cluster_node_t *base = &node->base;
        if (nm_cluster_node_is_managed(base) && nm_cluster_node_is_assignable(base) &&
            !is_assigned[base->index] && !(base->slurm_node && base->slurm_node->reservation))
            g_ptr_array_add(candidates, node);
    }
    g_ptr_array_sort(candidates, compare_drain_order);
    return candidates;
}

static bool has_higher_priority_job(const nm_plan_node_t *node, const nm_demand_t *starved)
{
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (demand->job && demand->queue_index < starved->queue_index)
            return true;
    return false;
}

/* Whether a job of lower priority than STARVED has started on NODE while STARVED was eligible or
 * is assigned to NODE, or NODE is already priority-drained. Backfill starts such jobs while
 * STARVED cannot start, which can continue indefinitely if jobs have no time limits. */
static bool has_backfilled_lower_priority_job(const nm_plan_node_t *node,
                                              const nm_demand_t *starved)
{
    const nm_job_t *starved_job = starved->job;
    NM_EACH (const nm_job_t, job, node->base.running_jobs)
        if (job->start_s > starved_job->eligible_s &&
            (job->priority != starved_job->priority ? job->priority < starved_job->priority
                                                    : job->submit_s > starved_job->submit_s))
            return true;
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (demand->job && demand->queue_index > starved->queue_index)
            return true;
    return nm_cluster_node_is_priority_drained(&node->base);
}

static void add_priority_action(drain_selector_t *selector, const nm_plan_node_t *node,
                                nm_priority_action_t action)
{
    nm_priority_drain_t drain = {node->base.index, action, selector->demand};
    g_array_append_val(selector->drains, drain);
    selector->is_nominated[node->base.index] |= action == NM_PRIORITY_NOMINATE;
}

/* Nominates nodes that could run the starved job once empty, and drains them if lower-priority jobs
 * start on them first. Returns false, and selects nothing, if CANDIDATES has too few such nodes. */
static bool nominate_feasible_nodes(drain_selector_t *selector, const GPtrArray *candidates)
{
    const nm_demand_t *demand = selector->demand;
    g_autoptr(GPtrArray) selected = g_ptr_array_new();
    g_autofree bool *is_selected = g_new0(bool, selector->plan->nodes->len);
    bool is_overtaken = false;
    for (guint i = 0; i < selector->request_count; i++) {
        const nm_pack_class_t *pack_class = &selector->requests[i].selection->pack_class;
        int64_t missing_count = nm_node_request_count_job_replicas(&selector->requests[i]);
        NM_EACH (nm_plan_node_t, node, candidates) {
            if (is_selected[node->base.index] ||
                !nm_cluster_is_profile_feasible(node->base.profile, &pack_class->requirements,
                                                pack_class->may_use))
                continue;
            is_overtaken |= has_backfilled_lower_priority_job(node, demand);
            if (missing_count) {
                is_selected[node->base.index] = true;
                g_ptr_array_add(selected, node);
                missing_count--;
            }
        }
        if (missing_count)
            return false;
    }
    NM_EACH (nm_plan_node_t, node, demand->nodes)
        if (node->base.instance)
            g_ptr_array_add(selected, node);
    NM_EACH (const nm_plan_node_t, node, selected) {
        add_priority_action(selector, node, NM_PRIORITY_NOMINATE);
        if (is_overtaken && node->base.schedulability != NM_NODE_PROVISIONING &&
            !has_higher_priority_job(node, demand))
            add_priority_action(selector, node, NM_PRIORITY_DRAIN);
    }
    return true;
}

/* Returns the plan's fleet usage, plus the launches for one job of the starved demand, minus the
 * instances that are retiring or NM_DESTROYING. */
static nm_fleet_usage_t *compute_projected_usage(const drain_selector_t *selector)
{
    nm_fleet_usage_t *usage = nm_fleet_usage_copy(selector->plan->usage);
    for (guint i = 0; i < selector->request_count; i++) {
        const nm_node_request_t *request = &selector->requests[i];
        int64_t node_count = nm_node_request_count_job_replicas(request);
        nm_fleet_usage_add_nodes(usage, NULL, NM_REQUESTED, node_count,
                                 node_count * request->selection->price);
    }
    NM_EACH (const nm_plan_node_t, node, selector->plan->nodes) {
        const nm_instance_t *instance = node->base.instance;
        if (instance &&
            (node->base.schedulability == NM_NODE_RETIRING || instance->state == NM_DESTROYING))
            nm_fleet_usage_remove_instance(usage, instance, NM_PRICING_CURRENT);
    }
    return usage;
}

static bool is_fleet_limit_exceeded(const nm_plan_t *plan, const nm_fleet_usage_t *usage,
                                    nm_fleet_limit_t limit)
{
    return nm_fleet_limits_get_remaining_amount(&plan->inventory->limits, usage, limit, NULL) < 0;
}

static void retire_instance(drain_selector_t *selector, const nm_plan_node_t *node,
                            nm_fleet_usage_t *usage)
{
    add_priority_action(selector, node, NM_PRIORITY_RETIRE);
    nm_fleet_usage_remove_instance(usage, node->base.instance, NM_PRICING_CURRENT);
}

/* Retires instances until the fleet limits allow the starved job's launches. Stopped instances
 * are retired first, because their disks count against limits.max_price_per_hour. */
static void retire_instances_for_launch(drain_selector_t *selector, const GPtrArray *candidates)
{
    const nm_plan_t *plan = selector->plan;
    g_autoptr(nm_fleet_usage_t) usage = compute_projected_usage(selector);
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        const nm_instance_t *instance = node->base.instance;
        if (instance && instance->state == NM_STOPPED && instance->price &&
            node->base.schedulability != NM_NODE_RETIRING &&
            is_fleet_limit_exceeded(plan, usage, NM_FLEET_LIMIT_PRICE))
            retire_instance(selector, node, usage);
    }
    NM_EACH (const nm_plan_node_t, node, selector->demand->nodes)
        add_priority_action(selector, node, NM_PRIORITY_NOMINATE);
    NM_EACH (const nm_plan_node_t, node, candidates) {
        const nm_instance_t *instance = node->base.instance;
        if (!instance || node->is_static || selector->is_nominated[node->base.index] ||
            has_higher_priority_job(node, selector->demand))
            continue;
        if (is_fleet_limit_exceeded(plan, usage, NM_FLEET_LIMIT_NODES) ||
            (instance->price && is_fleet_limit_exceeded(plan, usage, NM_FLEET_LIMIT_PRICE)))
            retire_instance(selector, node, usage);
    }
}

static bool is_blocked_by_fleet_limit(const nm_demand_t *demand)
{
    nm_reason_t category = nm_rejection_get_category(&demand->rejection);
    return nm_demand_is_rejected(demand) &&
           (category == NM_REASON_NODE_CAP || category == NM_REASON_PRICE_CAP);
}

GArray *nm_select_priority_drains(const nm_plan_t *plan, const GArray *requests)
{
    GArray *drains = g_array_new(false, false, sizeof(nm_priority_drain_t));
    g_autofree bool *is_nominated = g_new0(bool, plan->nodes->len);
    bool has_handled_size_max = false;
    for (guint i = 0, end_index; i < requests->len; i = end_index) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        const nm_demand_t *demand = request->demand;
        end_index = nm_node_requests_find_demand_end(requests, i);
        /* A size's max blocks only the jobs that need that size. So the loop selects nodes for
         * the first such job, and then continues to the demand with is_first_over_limit. */
        if (!is_blocked_by_fleet_limit(demand) ||
            (has_handled_size_max && !demand->is_first_over_limit))
            continue;
        drain_selector_t selector = {plan, drains, is_nominated, demand, request, end_index - i};
        g_autoptr(GPtrArray) candidates = list_candidate_nodes(plan, demand);
        bool is_nominee_found = nominate_feasible_nodes(&selector, candidates);
        if (demand->is_first_over_limit) {
            if (!is_nominee_found)
                retire_instances_for_launch(&selector, candidates);
            break;
        }
        has_handled_size_max = true;
    }
    return drains;
}

void nm_plan_apply_priority_drains(nm_plan_t *plan, const GArray *drains)
{
    for (guint i = 0; i < drains->len; i++) {
        const nm_priority_drain_t *drain = &g_array_index(drains, nm_priority_drain_t, i);
        const nm_demand_t *starved = drain->starved_demand;
        nm_plan_node_t *node = plan->nodes->pdata[drain->node_index];
        if (drain->action == NM_PRIORITY_NOMINATE) {
            node->is_nominated = true;
            continue;
        }
        if (drain->action == NM_PRIORITY_RETIRE)
            node->base.schedulability = NM_NODE_RETIRING;
        node->base.reason = (nm_node_reason_t){.code = NM_NODE_REASON_PRIORITY_DRAIN};
        NM_EACH (nm_demand_t, demand, node->demands)
            if (demand->job && demand->queue_index > starved->queue_index)
                demand->rejection =
                    (nm_rejection_t){NM_REJECTION_PRIORITY_DRAIN,
                                     .category = nm_rejection_get_category(&starved->rejection)};
    }
}
