#include "shared/plan/predictive_launch.h"

#include "shared/plan/commitments.h"
#include "shared/plan/cost_checks.h"
#include "shared/plan/exclusive_user.h"

/* An offer's cost per slot is multiplied by 1 + SLOT_COUNT_PENALTY * slot_count, so that the
 * smaller of two offers with equal cost per slot is selected. A slot is the resources for one
 * job. */
constexpr double SLOT_COUNT_PENALTY = 1e-3;

typedef struct {
    int64_t pending_job_count;
    bool is_evaluated;
} class_state_t;

/* Returns the index of the offer with the lowest cost per slot among those that have more slots
 * than PENDING_JOB_COUNT and that PATTERN can keep fully utilized, or -1. */
static int select_larger_offer(const nm_plan_t *plan, const nm_arrival_pattern_t *pattern,
                               int64_t pending_job_count, const nm_offer_selection_t *selection)
{
    int best_index = -1;
    double best_cost = 0;
    for (int i = 0; i < plan->inventory->offer_count; i++) {
        const nm_pack_type_t *type = &plan->inventory->types[i];
        if (!selection->pack_class.may_launch[i])
            continue;
        int64_t slot_count = nm_offer_selection_count_slots(selection, &type->capacity);
        if (slot_count <= pending_job_count ||
            !nm_arrival_is_rate_sufficient(pattern->unshared_job_count, slot_count) ||
            plan->remaining.pool_counts[type->pool_index] < 1 ||
            !nm_arrival_is_shared_node_cheaper(selection, type->price, slot_count))
            continue;
        double cost =
            (double)type->cost / (double)slot_count * (1 + SLOT_COUNT_PENALTY * (double)slot_count);
        if (best_index < 0 || cost < best_cost) {
            best_index = i;
            best_cost = cost;
        }
    }
    return best_index;
}

/* A job with --exclusive=user has no pattern, because the next job of its class may belong to
 * another user, who could not share the node. */
static const nm_arrival_pattern_t *find_request_pattern(const nm_arrival_patterns_t *patterns,
                                                        const nm_node_request_t *request)
{
    const nm_demand_t *demand = request->demand;
    if (nm_node_request_is_gang(request) || !demand->job ||
        nm_demand_get_exclusive_uid(demand) != NM_NO_EXCLUSIVE_USER)
        return NULL;
    return nm_arrival_patterns_match_pending_job(patterns, demand->job, request->selection);
}

/* Returns the maximum budgeted_s in REQUESTS, because any of their jobs may be placed on a
 * predictive launch. */
static int64_t get_max_budgeted_s(const GArray *requests)
{
    int64_t budgeted_s = 0;
    for (guint i = 0; i < requests->len; i++)
        budgeted_s = MAX(budgeted_s, nm_node_requests_get_request(requests, i)->demand->budgeted_s);
    return budgeted_s;
}

/* Adds a launch of the offer at OFFER_INDEX. Each job of REQUEST is attributed 1 / slot_count of
 * the node's price, because later jobs are expected to use the other slots. */
static void add_predictive_launch(nm_plan_t *plan, const nm_node_request_t *request,
                                  int offer_index)
{
    nm_plan_node_t *node =
        nm_plan_add_launch(plan, &(nm_planned_launch_t){NM_LAUNCH_PREDICTIVE, offer_index,
                                                        .job = request->demand->job});
    int64_t slot_count =
        nm_offer_selection_count_slots(request->selection, &node->base.profile->capacity);
    nm_plan_add_job_share(plan, node, request->demand, 1.0 / (double)slot_count);
}

bool nm_plan_predictive_launches(nm_plan_t *plan, const GArray *requests,
                                 const nm_arrival_patterns_t *patterns)
{
    guint class_count = nm_arrival_patterns_count_classes(patterns);
    if (!class_count || !requests->len)
        return false;
    g_autofree class_state_t *classes = g_new0(class_state_t, class_count);
    for (guint i = 0; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        const nm_arrival_pattern_t *pattern = find_request_pattern(patterns, request);
        if (pattern)
            classes[pattern->index].pending_job_count += request->demand->job_count;
    }

    guint initial_node_count = plan->nodes->len;
    /* The budgets must cover every job of REQUESTS, and then the predictive launches. */
    g_autofree nm_period_costs_t *debits = nm_commitments_allocate_debits(plan);
    nm_node_requests_add_unshared_debits(plan, requests, debits);
    int64_t budgeted_s = get_max_budgeted_s(requests);
    for (guint i = 0; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        const nm_offer_selection_t *selection = request->selection;
        const nm_arrival_pattern_t *pattern = find_request_pattern(patterns, request);
        class_state_t *state = pattern ? &classes[pattern->index] : NULL;
        if (!state || state->is_evaluated || selection->baseline_price != selection->price)
            continue;
        state->is_evaluated = true;
        int offer_index = select_larger_offer(plan, pattern, state->pending_job_count, selection);
        if (offer_index < 0)
            continue;
        nm_money_t price = plan->inventory->types[offer_index].price;
        nm_charge_t charge = {request->demand->balances, budgeted_s, .launch_price = price};
        if ((double)price > nm_node_requests_get_spare_price(requests, &plan->remaining) ||
            !nm_commitments_count_affordable_charges(plan, debits, &charge, 1, &(nm_rejection_t){}))
            continue;
        nm_commitments_add_debits(plan, debits, &charge, 1);
        add_predictive_launch(plan, request, offer_index);
    }
    return plan->nodes->len > initial_node_count;
}
