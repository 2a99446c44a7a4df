#include "shared/plan/task_distribution.h"

typedef struct {
    const nm_plan_t *plan;
    const nm_subrequest_t *subrequest;
    nm_launch_constraints_t constraints;
} distribution_search_t;

void nm_launch_estimate_add_totals(nm_launch_estimate_t *sum, const nm_launch_estimate_t *addend)
{
    sum->node_count += addend->node_count;
    sum->price += addend->price;
    sum->fallback_surcharge += addend->fallback_surcharge;
    sum->wastes_gpus |= addend->wastes_gpus;
    if (addend->availability > sum->availability || nm_launch_estimate_has_no_size(addend)) {
        sum->availability = addend->availability;
        sum->rejection = addend->rejection;
    }
}

void nm_launch_estimate_set_size_max_rejection(nm_launch_estimate_t *estimate)
{
    estimate->availability = NM_OFFER_AT_MAX;
    estimate->rejection = (nm_rejection_t){.code = NM_REJECTION_SIZE_MAX_TOO_LOW};
}

void nm_launch_estimate_apply_limits(nm_launch_estimate_t *estimate, const nm_plan_t *plan,
                                     int64_t existing_count, nm_money_t existing_price)
{
    if (estimate->availability == NM_OFFER_INFEASIBLE)
        return;
    const nm_settings_t *settings = plan->cluster->settings;
    int64_t node_count = estimate->node_count + existing_count;
    nm_money_t price = estimate->price + existing_price;
    if (node_count > plan->remaining.attainable_node_count) {
        estimate->availability = NM_OFFER_INFEASIBLE;
        estimate->rejection = (nm_rejection_t){NM_REJECTION_TOO_MANY_NODES, .value = node_count,
                                               .limit = plan->remaining.attainable_node_count};
    } else if (price > plan->remaining.attainable_price) {
        estimate->availability = NM_OFFER_INFEASIBLE;
        estimate->rejection = (nm_rejection_t){NM_REJECTION_NODES_OVER_FLEET_PRICE, .value = price,
                                               .limit = plan->inventory->limits.max_price};
    } else if (!nm_fleet_limits_is_job_price_allowed(settings, estimate->price)) {
        estimate->availability = NM_OFFER_INFEASIBLE;
        estimate->rejection = (nm_rejection_t){NM_REJECTION_NODES_OVER_JOB_PRICE, .value = price,
                                               .limit = settings->max_job_price};
    } else if (estimate->availability == NM_OFFER_AVAILABLE &&
               !nm_fleet_limits_is_job_price_allowed(settings, estimate->price +
                                                                   estimate->fallback_surcharge)) {
        estimate->availability = NM_OFFER_BACKING_OFF;
        estimate->rejection = (nm_rejection_t){NM_REJECTION_FALLBACK_OVER_JOB_PRICE,
                                               .limit = settings->max_job_price};
    }
}

bool nm_launch_estimate_is_better(const nm_launch_estimate_t *a, const nm_launch_estimate_t *b,
                                  const nm_remaining_limits_t *remaining)
{
    if (nm_launch_estimate_has_no_size(a) != nm_launch_estimate_has_no_size(b))
        return nm_launch_estimate_has_no_size(b);
    if (a->wastes_gpus != b->wastes_gpus)
        return b->wastes_gpus;
    if (a->availability != b->availability)
        return a->availability < b->availability;
    if ((a->node_count > remaining->node_count) != (b->node_count > remaining->node_count))
        return b->node_count > remaining->node_count;
    nm_money_t difference = a->price + a->fallback_surcharge - (b->price + b->fallback_surcharge);
    return difference ? difference < 0 : a->node_count < b->node_count;
}

/* Returns the node count of OFFER_INDEX in the groups before GROUP_INDEX. */
static int64_t count_earlier_nodes(const nm_task_distribution_t *distribution, int group_index,
                                   int offer_index)
{
    int64_t node_count = 0;
    for (int i = 0; i < group_index; i++) {
        const nm_node_group_t *group = &distribution->groups[i];
        if (group->node_count && group->selection->offer_index == offer_index)
            node_count += group->node_count;
    }
    return node_count;
}

static void add_node_group(const distribution_search_t *search,
                           nm_task_distribution_t *distribution, int group_index,
                           int64_t node_count, int64_t units_per_node)
{
    if (node_count <= 0)
        return;
    const nm_plan_t *plan = search->plan;
    nm_node_requirements_t requirements =
        nm_subrequest_get_requirements(search->subrequest, units_per_node);
    const nm_offer_selection_t *selection = nm_offer_selector_select_offer(
        plan->selector, &requirements, search->subrequest->usable, &search->constraints);
    distribution->groups[group_index] = (nm_node_group_t){selection, node_count};

    int offer_index = selection->offer_index;
    nm_launch_estimate_t estimate = {
        .node_count = node_count,
        .price = node_count * selection->price,
        .wastes_gpus = offer_index >= 0 && !requirements.minimum.amount[NM_GPUS] &&
                       plan->inventory->types[offer_index].capacity.total.amount[NM_GPUS],
        .availability = selection->availability,
    };
    if (selection->availability != NM_OFFER_AVAILABLE) {
        estimate.rejection = selection->rejection;
    } else if (distribution->estimate.node_count + node_count > selection->max_node_count) {
        nm_launch_estimate_set_size_max_rejection(&estimate);
    } else {
        int64_t earlier_count = count_earlier_nodes(distribution, group_index, offer_index);
        estimate.fallback_surcharge = nm_offer_selector_get_total_price(plan->selector, selection,
                                                                        earlier_count, node_count) -
                                      estimate.price;
    }
    nm_launch_estimate_add_totals(&distribution->estimate, &estimate);
}

static nm_task_distribution_t distribute_units_evenly(distribution_search_t *search,
                                                      int64_t node_count)
{
    search->constraints.gang_size = node_count;
    int64_t units_per_node = search->subrequest->units / node_count;
    int64_t remainder = search->subrequest->units % node_count;
    nm_task_distribution_t distribution = {};
    add_node_group(search, &distribution, 0, remainder, units_per_node + 1);
    add_node_group(search, &distribution, 1, node_count - remainder, units_per_node);
    nm_launch_estimate_apply_limits(&distribution.estimate, search->plan, 0, 0);
    return distribution;
}

/* Assigns one unit to each of NODE_COUNT nodes, and then fills the nodes in order, up to
 * MAX_UNITS each, with the subrequest's remaining units. */
static nm_task_distribution_t distribute_units_greedily(distribution_search_t *search,
                                                        int64_t node_count, int64_t max_units)
{
    search->constraints.gang_size = node_count;
    int64_t extra_units = search->subrequest->units - node_count;
    int64_t full_count = extra_units / (max_units - 1), remainder = extra_units % (max_units - 1);
    nm_task_distribution_t distribution = {};
    add_node_group(search, &distribution, 0, full_count, max_units);
    add_node_group(search, &distribution, 1, MIN(node_count - full_count, 1), remainder + 1);
    add_node_group(search, &distribution, 2, node_count - full_count - 1, 1);
    nm_launch_estimate_apply_limits(&distribution.estimate, search->plan, 0, 0);
    return distribution;
}

nm_task_distribution_t nm_task_distribution_assign_tasks(const nm_plan_t *plan,
                                                         const nm_subrequest_t *subrequest,
                                                         const nm_launch_constraints_t *constraints)
{
    distribution_search_t search = {plan, subrequest, *constraints};
    int64_t min_node_count =
        MAX(subrequest->min_nodes,
            nm_integer_divide_round_up(subrequest->units, subrequest->max_units));
    if (min_node_count > subrequest->max_nodes)
        return (nm_task_distribution_t){.estimate.availability = NM_OFFER_INFEASIBLE,
                                        .estimate.rejection.code = NM_REJECTION_NO_SIZE};
    nm_task_distribution_t best = distribute_units_evenly(&search, min_node_count);
    if (subrequest->max_nodes == 1 || subrequest->units == min_node_count)
        return best;

    g_autoptr(GHashTable) tried_unit_counts = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < plan->inventory->offer_count; i++) {
        const nm_capacity_t *capacity = &plan->inventory->types[i].capacity;
        if (!subrequest->usable[i])
            continue;
        int64_t max_units =
            nm_subrequest_count_fitting_units(subrequest, capacity, &capacity->total);
        if (!max_units || !g_hash_table_add(tried_unit_counts, GSIZE_TO_POINTER(max_units)))
            continue;
        int64_t node_count =
            MAX(min_node_count, nm_integer_divide_round_up(subrequest->units, max_units));
        if (node_count > subrequest->max_nodes)
            continue;
        nm_task_distribution_t even = distribute_units_evenly(&search, node_count);
        nm_task_distribution_t greedy =
            max_units > 1 ? distribute_units_greedily(&search, node_count, max_units) : even;
        if (nm_launch_estimate_is_better(&even.estimate, &best.estimate, &plan->remaining))
            best = even;
        if (nm_launch_estimate_is_better(&greedy.estimate, &best.estimate, &plan->remaining))
            best = greedy;
    }
    return best;
}
