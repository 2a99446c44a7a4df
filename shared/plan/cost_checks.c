#include "shared/plan/cost_checks.h"

#include "shared/base/cache.h"
#include "shared/plan/commitments.h"

static bool has_budgets(const nm_plan_t *plan)
{
    return nm_budget_table_get_balances(plan->cluster->budgets)->len;
}

static nm_money_t get_node_price(const nm_plan_t *plan, const nm_packing_t *packing, int node_index)
{
    return plan->inventory->types[g_array_index(packing->nodes, int, node_index)].price;
}

/* Returns the charge of one job of DEMAND on its assigned nodes and on new ones that cost
 * LAUNCH_PRICE. */
static nm_charge_t get_job_charge(const nm_demand_t *demand, nm_money_t launch_price)
{
    nm_charge_t charge = nm_demand_get_launch_charge(demand, launch_price);
    /* A capacity hold is not charged for the existing nodes that satisfy it. */
    if (demand->job) {
        charge.nodes = (nm_plan_node_t **)demand->nodes->pdata;
        charge.node_count = demand->nodes->len;
    }
    return charge;
}

/* Returns the charge of one job on unshared new nodes. The REQUESTS from FIRST_INDEX up to, but
 * excluding, END_INDEX must be those of the job's demand. */
static nm_charge_t get_unshared_charge(const nm_plan_t *plan, const GArray *requests,
                                       guint first_index, guint end_index)
{
    nm_money_t price = 0;
    for (guint i = first_index; i < end_index; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        price += nm_offer_selector_get_total_price(plan->selector, request->selection, 0,
                                                   nm_node_request_count_job_replicas(request));
    }
    return get_job_charge(nm_node_requests_get_request(requests, first_index)->demand, price);
}

void nm_node_requests_add_unshared_debits(const nm_plan_t *plan, const GArray *requests,
                                          nm_period_costs_t *debits)
{
    for (guint first_index = 0, end_index; first_index < requests->len; first_index = end_index) {
        const nm_demand_t *demand = nm_node_requests_get_request(requests, first_index)->demand;
        end_index = nm_node_requests_find_demand_end(requests, first_index);
        bool is_available = true;
        for (guint i = first_index; i < end_index; i++)
            is_available &= nm_node_requests_get_request(requests, i)->selection->availability ==
                            NM_OFFER_AVAILABLE;
        if (!is_available || !demand->balances->len)
            continue;
        nm_charge_t charge = get_unshared_charge(plan, requests, first_index, end_index);
        nm_commitments_add_debits(plan, debits, &charge, demand->job_count);
    }
}

void nm_cost_reject_jobs_over_budget(nm_plan_t *plan, GArray *requests)
{
    if (!has_budgets(plan))
        return;
    g_autofree nm_period_costs_t *debits = nm_commitments_allocate_debits(plan);
    for (guint i = 0, end_index; i < requests->len; i = end_index) {
        nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        nm_demand_t *demand = request->demand;
        end_index = nm_node_requests_find_demand_end(requests, i);
        nm_charge_t charge = get_unshared_charge(plan, requests, i, end_index);
        nm_rejection_t rejection = {};
        int64_t affordable_count = nm_commitments_count_affordable_charges(
            plan, debits, &charge, demand->job_count, &rejection);
        nm_commitments_add_debits(plan, debits, &charge, affordable_count);
        if (affordable_count == demand->job_count)
            continue;
        if (affordable_count)
            request->demand = nm_plan_split_demand(plan, demand, affordable_count);
        demand->rejection = rejection;
        demand->exceeds_cost_limit = nm_node_request_is_gang(request);
    }
    nm_node_requests_remove_resolved_requests(requests);
}

/* Rejects the last JOB_COUNT jobs of REQUEST, or all jobs of its demand if REQUEST is part of a
 * gang. */
static void reject_jobs(nm_plan_t *plan, nm_node_request_t *request, int64_t job_count,
                        const nm_rejection_t *rejection)
{
    nm_demand_t *demand = request->demand;
    if (!nm_node_request_is_gang(request) && job_count < demand->job_count)
        request->demand = nm_plan_split_demand(plan, demand, demand->job_count - job_count);
    demand->rejection = *rejection;
}

bool nm_cost_reject_jobs_over_price_factor(nm_plan_t *plan, GArray *requests,
                                           const nm_packing_t *packing, bool reject_all)
{
    double price_factor = plan->cluster->settings->max_price_factor;
    g_autofree double *max_node_prices = g_new0(double, packing->nodes->len);
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        const nm_node_request_t *request = nm_node_requests_get_request(requests, assignment->item);
        max_node_prices[assignment->node] +=
            (double)(assignment->count * request->selection->baseline_price) * price_factor;
    }
    bool has_rejected = false;
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        nm_node_request_t *request = nm_node_requests_get_request(requests, assignment->item);
        if (request->selection->baseline_price == request->selection->price ||
            (double)get_node_price(plan, packing, assignment->node) <=
                max_node_prices[assignment->node] + 0.5)
            continue;
        has_rejected = true;
        reject_jobs(plan, request, reject_all ? request->demand->job_count : assignment->count,
                    &request->selection->rejection);
    }
    if (!has_rejected)
        return false;
    for (guint i = 0; reject_all && i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        const nm_offer_selection_t *selection = request->selection;
        if ((double)selection->price > (double)selection->baseline_price * price_factor)
            request->demand->rejection = selection->rejection;
    }
    nm_node_requests_remove_resolved_requests(requests);
    return true;
}

double *nm_packing_compute_share_fractions(const nm_packing_t *packing, const GArray *requests)
{
    g_autofree double *node_totals = g_new0(double, packing->nodes->len);
    double *fractions = g_new(double, packing->assignments->len);
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        const nm_node_request_t *request = nm_node_requests_get_request(requests, assignment->item);
        fractions[i] = (double)MAX(request->selection->price, 1);
        node_totals[assignment->node] += (double)assignment->count * fractions[i];
    }
    for (guint i = 0; i < packing->assignments->len; i++)
        fractions[i] /= node_totals[nm_packing_get_assignment(packing, i)->node];
    return fractions;
}

/* Returns the summed price of DEMAND's job_shares in the launches of earlier replan iterations.
 * The helper checks that sum plus the demand's new launches against the job price limit. */
static nm_money_t sum_earlier_share_prices(const nm_demand_t *demand)
{
    nm_money_t price = 0;
    NM_EACH (const nm_plan_node_t, node, demand->nodes) {
        if (!node->launch.job_shares)
            continue;
        NM_EACH (const nm_job_share_t, share, node->launch.job_shares)
            if (nm_demand_has_job_share(demand, share))
                price += nm_fleet_limits_get_share_price(node->base.offer->price, share->fraction);
    }
    return price;
}

/* Rejects each request after INDEX that selected the same offer as the request at INDEX. If
 * BALANCE is not NULL, rejects only the demands that are charged to BALANCE. */
static void reject_later_requests_for_offer(const GArray *requests, guint index,
                                            const nm_balance_t *balance,
                                            const nm_rejection_t *rejection)
{
    int offer_index = nm_node_requests_get_request(requests, index)->selection->offer_index;
    for (guint i = index + 1; i < requests->len; i++) {
        const nm_node_request_t *request = nm_node_requests_get_request(requests, i);
        if (request->selection->offer_index == offer_index &&
            (!balance || g_ptr_array_find((GPtrArray *)request->demand->balances, balance, NULL)))
            request->demand->rejection = *rejection;
    }
}

bool nm_cost_reject_expensive_fallbacks(nm_plan_t *plan, GArray *requests,
                                        const nm_packing_t *packing, bool reject_all)
{
    const nm_settings_t *settings = plan->cluster->settings;
    if (!has_budgets(plan) && settings->max_job_price == NM_UNLIMITED)
        return false;
    g_autofree nm_period_costs_t *debits = nm_commitments_allocate_debits(plan);
    g_autofree double *fractions = nm_packing_compute_share_fractions(packing, requests);
    nm_money_t job_price = 0;
    bool has_fallback = false, has_rejected = false;
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        nm_node_request_t *request = nm_node_requests_get_request(requests, assignment->item);
        nm_demand_t *demand = request->demand;
        bool is_gang = nm_node_request_is_gang(request);
        nm_money_t share_price = nm_fleet_limits_get_share_price(
            get_node_price(plan, packing, assignment->node), fractions[i]);
        bool is_same_job =
            is_gang && i &&
            nm_node_requests_get_request(requests, assignment[-1].item)->demand == demand;
        job_price = share_price + (is_same_job ? job_price : sum_earlier_share_prices(demand));
        has_fallback |= share_price > request->selection->price;
        nm_charge_t charge = (is_same_job ? nm_demand_get_launch_charge : get_job_charge)(
            demand, share_price * assignment->count);
        nm_rejection_t rejection = {};
        bool is_over_price =
            demand->job && !nm_fleet_limits_is_job_price_allowed(settings, job_price);
        /* Without a fallback, nm_cost_reject_jobs_over_budget has already checked the cost. */
        if (!is_over_price && (!has_fallback || nm_commitments_count_affordable_charges(
                                                    plan, debits, &charge, 1, &rejection))) {
            nm_commitments_add_debits(plan, debits, &charge, 1);
            continue;
        }
        has_rejected = true;
        if (is_over_price)
            rejection = (nm_rejection_t){NM_REJECTION_FALLBACK_OVER_JOB_PRICE,
                                         .limit = settings->max_job_price};
        demand->exceeds_cost_limit = is_gang;
        reject_jobs(plan, request, assignment->count, &rejection);
        if (reject_all)
            reject_later_requests_for_offer(requests, (guint)assignment->item,
                                            nm_demand_find_exceeded_balance(demand), &rejection);
        /* A rejected gang frees its cheaper nodes, which repacking may assign to later jobs. */
        if (reject_all || is_gang)
            break;
    }
    nm_node_requests_remove_resolved_requests(requests);
    return has_rejected;
}

/* Adds to DEBITS the amount by which DEMAND increases the commitment to the new node at
 * NODE_INDEX, which costs PRICE. LONGEST maps each node index and balance index to the demand
 * with the largest budgeted_s so far. */
static void debit_shared_node(const nm_plan_t *plan, nm_period_costs_t *debits, GHashTable *longest,
                              const nm_demand_t *demand, int node_index, nm_money_t price)
{
    NM_EACH (const nm_balance_t, balance, demand->balances) {
        const int64_t key[] = {node_index, balance->index};
        const nm_demand_t *previous = nm_cache_find_value(longest, key, sizeof key);
        if (previous && previous->budgeted_s >= demand->budgeted_s)
            continue;
        nm_cache_insert_value(longest, key, sizeof key, (void *)demand);
        nm_period_costs_t cost =
            nm_commitments_get_launch_cost(plan, balance, price, demand->budgeted_s);
        nm_period_costs_add_scaled_costs(&debits[balance->index], &cost, 1);
        if (!previous)
            continue;
        cost = nm_commitments_get_launch_cost(plan, balance, price, previous->budgeted_s);
        nm_period_costs_add_scaled_costs(&debits[balance->index], &cost, -1);
    }
}

bool nm_packing_is_within_budget(const nm_plan_t *plan, const GArray *requests,
                                 const nm_packing_t *packing)
{
    if (!has_budgets(plan))
        return true;
    g_autofree nm_period_costs_t *debits = nm_commitments_allocate_debits(plan);
    g_autoptr(GHashTable) longest = nm_cache_new();
    const nm_demand_t *previous = NULL;
    for (guint i = 0; i < packing->assignments->len; i++) {
        const nm_pack_assignment_t *assignment = nm_packing_get_assignment(packing, i);
        const nm_demand_t *demand =
            nm_node_requests_get_request(requests, assignment->item)->demand;
        nm_charge_t assigned_charge = get_job_charge(demand, 0);
        nm_commitments_add_debits(plan, debits, &assigned_charge, demand != previous);
        debit_shared_node(plan, debits, longest, demand, assignment->node,
                          get_node_price(plan, packing, assignment->node));
        previous = demand;
    }
    NM_EACH (const nm_balance_t, balance, nm_budget_table_get_balances(plan->cluster->budgets)) {
        nm_period_costs_t uncommitted = nm_commitments_get_uncommitted_amounts(plan, balance);
        const nm_period_costs_t *cost = &debits[balance->index];
        if (cost->amounts[0] > 0 && nm_period_costs_find_exceeded_period(cost, &uncommitted) >= 0)
            return false;
    }
    return true;
}
