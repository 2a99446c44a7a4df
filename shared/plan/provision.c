#include "shared/plan/provision.h"

#include "shared/plan/commitments.h"
#include "shared/plan/cost_checks.h"
#include "shared/plan/exclusive_user.h"

/* The maximum number of priority tiers for one batch of requests. Each tier launches the sizes
 * with the highest `priority` that are still below their `max`. */
constexpr int MAX_PRIORITY_TIERS = 8;
/* Once packing_count reaches this value within a tier, the cost checks run with reject_all,
 * which bounds the number of repackings. */
constexpr int REJECT_ALL_PACKING = 3;

typedef struct {
    nm_plan_t *plan;
    GArray *requests; /* the unresolved nm_node_request_t */
    /* The first demand that limits.max_nodes or limits.max_price_per_hour rejected, or NULL. */
    const nm_demand_t *first_over_limit;
} provisioner_t;

/* Selects each request's offer again, because launches have changed the remaining fleet limits. */
static void refresh_selections(provisioner_t *provisioner)
{
    const nm_demand_t *first_over_limit = provisioner->first_over_limit;
    for (guint i = 0; i < provisioner->requests->len; i++) {
        nm_node_request_t *request = nm_node_requests_get_request(provisioner->requests, i);
        const nm_pack_class_t *pack_class = &request->selection->pack_class;
        request->selection =
            nm_offer_selector_select_offer(provisioner->plan->selector, &pack_class->requirements,
                                           pack_class->may_use, &request->constraints);
        if (request->selection->availability != NM_OFFER_AVAILABLE)
            request->demand->rejection = request->selection->rejection;
        else if (first_over_limit && request->demand->queue_index > first_over_limit->queue_index)
            request->demand->rejection = first_over_limit->rejection;
    }
    nm_node_requests_remove_resolved_requests(provisioner->requests);
}

static nm_packing_t *pack_requests(const nm_plan_t *plan, const GArray *requests, bool share_nodes)
{
    g_autoptr(GHashTable) class_numbers = g_hash_table_new(NULL, NULL); /* selection -> index + 1 */
    g_autoptr(GArray) classes = g_array_new(false, false, sizeof(nm_pack_class_t));
    g_autofree nm_pack_item_t *items = g_new(nm_pack_item_t, requests->len);
    int demand_number = 0;
    for (guint i = 0; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        const nm_offer_selection_t *selection = request->selection;
        int class_number = GPOINTER_TO_INT(g_hash_table_lookup(class_numbers, selection));
        if (!class_number) {
            class_number = (int)g_array_append_vals(classes, &selection->pack_class, 1)->len;
            g_hash_table_insert(class_numbers, (void *)selection, GINT_TO_POINTER(class_number));
        }
        demand_number += i == 0 || request[-1].demand != request->demand;
        items[i] = (nm_pack_item_t){
            .class_index = class_number - 1,
            .count = nm_node_request_count_replicas(request),
            .time_limit_s = nm_demand_get_time_limit_s(request->demand),
            .gang = nm_node_request_is_gang(request) ? demand_number : 0,
            .anti_affinity = request->anti_affinity,
        };
    }
    return nm_pack_solve_problem(&(nm_pack_problem_t){
        .types = plan->inventory->types,
        .type_count = plan->inventory->offer_count,
        .classes = (nm_pack_class_t *)(void *)classes->data,
        .class_count = (int)classes->len,
        .items = items,
        .item_count = (int)requests->len,
        .pool_limits = plan->remaining.pool_counts,
        .pool_count = plan->inventory->pool_count,
        .max_nodes = MAX(plan->remaining.node_count, 0),
        .max_price = MAX(plan->remaining.price, 0),
        .share_nodes = share_nodes,
    });
}

/* Returns a packing of the requests that pass the cost checks, or NULL if none does. Each iteration
 * rejects at least one job or turns node sharing off. */
static nm_packing_t *pack_requests_within_cost_limits(provisioner_t *provisioner)
{
    nm_plan_t *plan = provisioner->plan;
    GArray *requests = provisioner->requests;
    bool share_nodes = plan->cluster->settings->packing;
    nm_cost_reject_jobs_over_budget(plan, requests);
    for (int packing_count = 1; requests->len; packing_count++) {
        g_autoptr(nm_packing_t) packing = pack_requests(plan, requests, share_nodes);
        bool reject_all = packing_count >= REJECT_ALL_PACKING;
        if (nm_cost_reject_jobs_over_price_factor(plan, requests, packing, reject_all) ||
            nm_cost_reject_expensive_fallbacks(plan, requests, packing, reject_all))
            continue;
        if (!share_nodes || nm_packing_is_within_budget(plan, requests, packing))
            return g_steal_pointer(&packing);
        share_nodes = false;
    }
    return NULL;
}

/* Adds the nodes of PACKING to the plan, in order. Each launch is attributed to the first
 * multi-node job on its node, or to the first job if there is none. */
static void add_launches(provisioner_t *provisioner, const nm_packing_t *packing)
{
    g_autofree nm_planned_launch_t *launches = g_new0(nm_planned_launch_t, packing->nodes->len);
    int64_t task_offset = 0;
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        const nm_node_request_t *request =
            nm_node_requests_get_request(provisioner->requests, assignment->item);
        const nm_demand_t *demand = request->demand;
        bool is_gang = nm_node_request_is_gang(request);
        bool continues_array = i && assignment[-1].item == assignment->item && !is_gang;
        task_offset = continues_array ? task_offset + assignment[-1].count : 0;
        nm_planned_launch_t *launch = &launches[assignment->node];
        if (launch->purpose && (launch->is_gang || !is_gang))
            continue;
        *launch = (nm_planned_launch_t){
            .purpose = demand->job ? NM_LAUNCH_FOR_JOB : NM_LAUNCH_FOR_HOLD,
            .offer_index = g_array_index(packing->nodes, int, assignment->node),
            .job = demand->job,
            .task_index = demand->first_task + task_offset,
            .hold = demand->hold,
            .is_gang = is_gang,
            .zone = request->constraints.zone,
        };
    }
    for (guint i = 0; i < packing->nodes->len; i++)
        nm_plan_add_launch(provisioner->plan, &launches[i]);
}

static nm_rejection_t build_fleet_limit_rejection(const nm_plan_t *plan, nm_pack_outcome_t outcome)
{
    const nm_fleet_limits_t *limits = &plan->inventory->limits;
    if (outcome == NM_PACK_MAX_PRICE)
        return (nm_rejection_t){NM_REJECTION_QUEUED_FOR_MAX_PRICE, .limit = limits->max_price};
    if (limits->max_nodes == plan->cluster->settings->max_nodes)
        return (nm_rejection_t){NM_REJECTION_QUEUED_FOR_MAX_NODES, .limit = limits->max_nodes};
    return (nm_rejection_t){NM_REJECTION_QUEUED_FOR_SLURM_NODES,
                            .limit = plan->cluster->snapshot->max_node_count};
}

static void reject_demand_over_fleet_limit(provisioner_t *provisioner, nm_demand_t *demand,
                                           nm_pack_outcome_t outcome)
{
    const nm_demand_t *first_over_limit = provisioner->first_over_limit;
    if (first_over_limit && first_over_limit->queue_index <= demand->queue_index) {
        demand->rejection = first_over_limit->rejection;
        return;
    }
    provisioner->first_over_limit = demand;
    demand->is_first_over_limit = true;
    demand->rejection = build_fleet_limit_rejection(provisioner->plan, outcome);
}

/* Adds a launch for each node of PACKING, and commits or rejects the demand of each request.
 * Requests with NM_PACK_POOL_EXHAUSTED stay in provisioner->requests for the next priority tier. */
static void commit_packing(provisioner_t *provisioner, const nm_packing_t *packing)
{
    nm_plan_t *plan = provisioner->plan;
    GArray *requests = provisioner->requests;
    guint first_node_index = plan->nodes->len;
    add_launches(provisioner, packing);
    g_autofree double *fractions = nm_packing_compute_share_fractions(packing, requests);
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        const nm_node_request_t *request = nm_node_requests_get_request(requests, assignment->item);
        nm_demand_t *demand = nm_node_request_is_gang(request)
                                  ? request->demand
                                  : nm_plan_split_demand(plan, request->demand, assignment->count);
        nm_plan_node_t *node = plan->nodes->pdata[first_node_index + assignment->node];
        g_ptr_array_add(demand->nodes, node);
        nm_plan_add_job_share(plan, node, demand, fractions[i]);
        if (demand != request->demand)
            nm_plan_commit_demand(plan, demand);
    }
    for (guint i = 0; i < requests->len; i++) {
        nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        if (packing->outcomes[i] == NM_PACK_POOL_EXHAUSTED) {
            request->constraints.allow_any_priority = nm_node_request_is_gang(request);
        } else if (packing->outcomes[i] != NM_PACK_ASSIGNED) {
            reject_demand_over_fleet_limit(provisioner, request->demand, packing->outcomes[i]);
        } else {
            if (nm_node_requests_find_demand_end(requests, i) == i + 1)
                nm_plan_commit_demand(plan, request->demand);
            request->demand = NULL;
        }
    }
    nm_node_requests_remove_resolved_requests(requests);
}

static void provision_nodes_by_priority_tier(provisioner_t *provisioner)
{
    GArray *requests = provisioner->requests;
    for (int tier = 0; tier < MAX_PRIORITY_TIERS && requests->len; tier++) {
        refresh_selections(provisioner);
        g_autoptr(nm_packing_t) packing = pack_requests_within_cost_limits(provisioner);
        if (!packing)
            break;
        commit_packing(provisioner, packing);
        if (tier > 0 && !packing->nodes->len)
            break;
    }
    for (guint i = 0; i < requests->len; i++)
        nm_node_requests_get_request(requests, i)->demand->rejection =
            (nm_rejection_t){.code = NM_REJECTION_SIZE_MAX_TOO_LOW};
}

/* Returns the index of the first request after FIRST_INDEX whose exclusive uid differs from that
 * of the request at FIRST_INDEX, or the length of REQUESTS. */
static guint find_exclusive_user_end(const GArray *requests, guint first_index)
{
    int64_t uid =
        nm_demand_get_exclusive_uid(nm_node_requests_get_request(requests, first_index)->demand);
    guint index = first_index + 1;
    while (index < requests->len &&
           nm_demand_get_exclusive_uid(nm_node_requests_get_request(requests, index)->demand) ==
               uid)
        index++;
    return index;
}

/* Replaces a job's budget rejection with the rejection of first_over_limit if the job fits the
 * uncommitted balances. The budget check also debited earlier requests that a fleet limit then
 * rejected, so such a job is blocked by the fleet limit and not by its budget. */
static void correct_budget_rejections(const provisioner_t *provisioner, const GArray *requests)
{
    const nm_demand_t *first_over_limit = provisioner->first_over_limit;
    for (guint i = 0; first_over_limit && i < requests->len; i++) {
        nm_demand_t *demand = nm_node_requests_get_request(requests, i)->demand;
        nm_charge_t charge = nm_demand_get_launch_charge(demand, demand->price);
        if (!demand->job || demand->queue_index < first_over_limit->queue_index ||
            !nm_demand_find_exceeded_balance(demand) ||
            nm_commitments_check_charge(provisioner->plan, &charge).code)
            continue;
        demand->rejection = first_over_limit->rejection;
        demand->exceeds_cost_limit = false;
    }
}

void nm_provision_nodes(nm_plan_t *plan, const GArray *requests)
{
    if (!requests->len)
        return;
    g_autoptr(GArray) batch = g_array_new(false, false, sizeof(nm_node_request_t));
    provisioner_t provisioner = {plan, batch, NULL};
    /* Only consecutive requests with the same exclusive user are packed together, so that the fleet
     * limits are still allocated in queue order. */
    for (guint first_index = 0, end_index; first_index < requests->len; first_index = end_index) {
        end_index = find_exclusive_user_end(requests, first_index);
        g_array_set_size(batch, 0);
        g_array_append_vals(batch, nm_node_requests_get_request(requests, first_index),
                            end_index - first_index);
        provision_nodes_by_priority_tier(&provisioner);
    }
    correct_budget_rejections(&provisioner, requests);
}
