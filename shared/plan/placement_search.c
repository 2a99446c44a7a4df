#include "shared/plan/placement_search.h"

#include "shared/base/cache.h"

struct nm_placement_search {
    const nm_plan_t *plan;
    nm_node_search_t *node_search;
    nm_arena_t *arena;
    GHashTable *distributions; /* distribution_key_t -> nm_task_distribution_t */
    nm_placement_t placement;
};

typedef struct {
    const nm_subrequest_t *subrequest;
    int64_t assigned_node_count;
    int64_t assigned_units;
    nm_launch_constraints_t constraints;
} distribution_key_t;

nm_placement_search_t *nm_placement_search_new(const nm_plan_t *plan, nm_node_search_t *node_search)
{
    nm_placement_search_t *search = g_new(nm_placement_search_t, 1);
    *search = (nm_placement_search_t){
        .plan = plan,
        .node_search = node_search,
        .arena = nm_arena_new(),
        .distributions = nm_cache_new(),
        .placement.assignments = g_array_new(false, false, sizeof(nm_assignment_t)),
        .placement.node_groups = g_array_new(false, false, sizeof(nm_node_group_t)),
    };
    return search;
}

void nm_placement_search_free(nm_placement_search_t *search)
{
    g_array_unref(search->placement.assignments);
    g_array_unref(search->placement.node_groups);
    g_hash_table_unref(search->distributions);
    nm_arena_free(search->arena);
    g_free(search);
}

static distribution_key_t build_distribution_key(const nm_placement_t *placement,
                                                 const nm_subrequest_t *subrequest)
{
    distribution_key_t key = {.subrequest = subrequest, .constraints = placement->constraints};
    for (guint i = 0; i < placement->assignments->len; i++) {
        const nm_assignment_t *assignment =
            nm_assignments_get_assignment(placement->assignments, i);
        if (assignment->subrequest == subrequest) {
            key.assigned_node_count++;
            key.assigned_units += assignment->units;
        }
    }
    return key;
}

/* Returns the units that new nodes must run, including one for each node still missing from the
 * subrequest's min_nodes. */
static int64_t count_unassigned_units(const distribution_key_t *key)
{
    int64_t missing_node_count = MAX(key->subrequest->min_nodes - key->assigned_node_count, 0);
    return MAX(key->subrequest->units - key->assigned_units, missing_node_count);
}

static const nm_task_distribution_t *get_distribution(nm_placement_search_t *search,
                                                      const distribution_key_t *key)
{
    nm_task_distribution_t *distribution =
        nm_cache_find_value(search->distributions, key, sizeof *key);
    if (distribution)
        return distribution;
    nm_subrequest_t remainder = *key->subrequest;
    remainder.units = count_unassigned_units(key);
    remainder.min_nodes = MAX(remainder.min_nodes - key->assigned_node_count, 1);
    remainder.max_nodes = MIN(remainder.max_nodes - key->assigned_node_count, remainder.units);
    distribution = NM_ARENA_NEW(search->arena, nm_task_distribution_t, 1);
    *distribution = nm_task_distribution_assign_tasks(search->plan, &remainder, &key->constraints);
    nm_cache_insert_value(search->distributions, key, sizeof *key, distribution);
    return distribution;
}

/* Whether the summed node count of PLACEMENT's node groups exceeds the max of a size that they
 * share. Every group must have an available offer. */
static bool is_over_shared_size_max(const nm_placement_t *placement, const nm_pack_type_t *types)
{
    for (guint i = 0; i < placement->node_groups->len; i++) {
        const nm_offer_selection_t *selection =
            nm_placement_get_node_group(placement, i)->selection;
        int64_t node_count = 0;
        for (guint k = 0; k < placement->node_groups->len; k++) {
            const nm_node_group_t *group = nm_placement_get_node_group(placement, k);
            if (types[group->selection->offer_index].pool_index ==
                types[selection->offer_index].pool_index)
                node_count += group->node_count;
        }
        if (node_count > selection->max_node_count)
            return true;
    }
    return false;
}

/* Sets the placement's node groups and estimate for its current assignments and constraints. */
static void distribute_unassigned_units(nm_placement_search_t *search, const GPtrArray *subrequests)
{
    nm_placement_t *placement = &search->placement;
    g_array_set_size(placement->node_groups, 0);
    placement->estimate = (nm_launch_estimate_t){};
    int distribution_count = 0;
    NM_EACH (const nm_subrequest_t, subrequest, subrequests) {
        distribution_key_t key = build_distribution_key(placement, subrequest);
        if (!count_unassigned_units(&key))
            continue;
        const nm_task_distribution_t *distribution = get_distribution(search, &key);
        for (int i = 0; i < NM_MAX_NODE_GROUPS; i++)
            if (distribution->groups[i].node_count)
                g_array_append_val(placement->node_groups, distribution->groups[i]);
        nm_launch_estimate_add_totals(&placement->estimate, &distribution->estimate);
        distribution_count++;
    }
    if (distribution_count > 1 && placement->estimate.availability == NM_OFFER_AVAILABLE &&
        is_over_shared_size_max(placement, search->plan->inventory->types))
        nm_launch_estimate_set_size_max_rejection(&placement->estimate);
}

static void select_best_provider(nm_placement_search_t *search, const GPtrArray *subrequests)
{
    const nm_plan_t *plan = search->plan;
    nm_placement_t *placement = &search->placement;
    const char *best_provider = NULL;
    nm_launch_estimate_t best_estimate = {};
    NM_EACH (const char, provider, plan->inventory->providers) {
        placement->constraints.provider = nm_arena_intern_string(plan->arena, provider);
        distribute_unassigned_units(search, subrequests);
        if (!best_provider ||
            nm_launch_estimate_is_better(&placement->estimate, &best_estimate, &plan->remaining)) {
            best_provider = placement->constraints.provider;
            best_estimate = placement->estimate;
        }
    }
    placement->constraints.provider = best_provider;
    distribute_unassigned_units(search, subrequests);
}

/* A job's new nodes all come from one provider. If the job has an assignment on an instance, they
 * come from the provider and zone of that instance. */
static void select_new_nodes(nm_placement_search_t *search, const GPtrArray *subrequests)
{
    const nm_plan_t *plan = search->plan;
    nm_placement_t *placement = &search->placement;
    nm_launch_constraints_t *constraints = &placement->constraints;
    const nm_subrequest_t *first = subrequests->pdata[0];
    *constraints = (nm_launch_constraints_t){.reservation_end_s = first->reservation_end_s};
    int64_t existing_count = 0;
    nm_money_t existing_price = 0;
    for (guint i = 0; i < placement->assignments->len; i++) {
        const nm_plan_node_t *node = nm_assignments_get_assignment(placement->assignments, i)->node;
        const nm_instance_t *instance = node->base.instance;
        if (instance && !constraints->provider) {
            constraints->provider = nm_arena_intern_string(plan->arena, instance->provider);
            constraints->zone = nm_arena_intern_string(plan->arena, instance->zone);
        }
        if (nm_cluster_node_is_managed(&node->base) && !node->is_static) {
            existing_count++;
            existing_price += nm_cluster_node_get_price(&node->base);
        }
    }
    distribute_unassigned_units(search, subrequests);
    if (!constraints->provider && placement->estimate.node_count > 1 &&
        plan->inventory->providers->len > 1)
        select_best_provider(search, subrequests);
    if (placement->estimate.node_count)
        nm_launch_estimate_apply_limits(&placement->estimate, plan, existing_count, existing_price);
}

/* Reduces the `units` of PLACEMENT's assignments, last assignment first, until each of
 * SUBREQUESTS has exactly its `units` on existing and new nodes together. Each assignment
 * initially has the maximum unit count that fits its node, and keeps at least 1. */
static void trim_assignments(nm_placement_t *placement, const GPtrArray *subrequests)
{
    NM_EACH (const nm_subrequest_t, subrequest, subrequests) {
        distribution_key_t key = build_distribution_key(placement, subrequest);
        int64_t excess = key.assigned_units + count_unassigned_units(&key) - subrequest->units;
        for (guint i = placement->assignments->len; i-- > 0 && excess > 0;) {
            nm_assignment_t *assignment = nm_assignments_get_assignment(placement->assignments, i);
            if (assignment->subrequest != subrequest)
                continue;
            int64_t reduction = MIN(excess, assignment->units - 1);
            assignment->units -= reduction;
            excess -= reduction;
        }
    }
}

const nm_placement_t *nm_placement_search_find_nodes(nm_placement_search_t *search,
                                                     const nm_demand_t *demand,
                                                     const GPtrArray *subrequests)
{
    nm_placement_t *placement = &search->placement;
    if (!nm_node_search_find_assignments(search->node_search, demand,
                                         (nm_subrequest_t *const *)subrequests->pdata,
                                         subrequests->len, placement->assignments)) {
        g_array_set_size(placement->node_groups, 0);
        placement->estimate = (nm_launch_estimate_t){.availability = NM_OFFER_INFEASIBLE,
                                                     .rejection.code = NM_REJECTION_REQUIRED_NODE};
        return placement;
    }
    select_new_nodes(search, subrequests);
    /* Assignments on small existing nodes can exhaust the job's max_nodes or the fleet limits,
     * so that the remaining units fit on no new nodes. Remove the smallest assignments, in
     * exponentially growing batches, until the estimate is not NM_OFFER_INFEASIBLE. */
    for (guint batch_size = 1;
         placement->estimate.availability == NM_OFFER_INFEASIBLE &&
         nm_assignments_remove_smallest_assignment(placement->assignments, 0).node;
         batch_size *= 2) {
        for (guint i = 2; i < batch_size; i++)
            nm_assignments_remove_smallest_assignment(placement->assignments, 0);
        select_new_nodes(search, subrequests);
    }
    trim_assignments(placement, subrequests);
    return placement;
}

/* CAPACITY is NULL if no size fits REQUIREMENTS. */
static void add_node_tres(nm_tres_usage_t *usage, const nm_node_requirements_t *requirements,
                          const nm_capacity_t *capacity, int64_t node_count)
{
    nm_resources_t per_node =
        capacity ? nm_requirements_get_allocation(requirements, capacity) : requirements->minimum;
    if (capacity && requirements->exclusive)
        for (int dimension = NM_GPUS; dimension < NM_DIMENSION_COUNT; dimension++)
            per_node.amount[dimension] = capacity->total.amount[dimension];
    nm_resources_add_scaled_vector(&usage->total, &per_node, node_count);
    usage->node_count += node_count;
}

nm_tres_usage_t nm_placement_get_tres_usage(const nm_placement_t *placement,
                                            const nm_offer_inventory_t *inventory,
                                            const nm_subrequest_t *combined)
{
    nm_tres_usage_t usage = {};
    for (guint i = 0; i < placement->assignments->len; i++) {
        const nm_assignment_t *assignment =
            nm_assignments_get_assignment(placement->assignments, i);
        nm_node_requirements_t requirements =
            nm_subrequest_get_requirements(assignment->subrequest, assignment->units);
        add_node_tres(&usage, &requirements, &assignment->node->base.profile->capacity, 1);
    }
    for (guint i = 0; i < placement->node_groups->len; i++) {
        const nm_node_group_t *group = nm_placement_get_node_group(placement, i);
        int offer_index = group->selection->offer_index;
        add_node_tres(&usage, &group->selection->pack_class.requirements,
                      offer_index < 0 ? NULL : &inventory->types[offer_index].capacity,
                      group->node_count);
    }
    /* The per-node count of a per-job GRES was rounded up, so the exact per_job amount replaces
     * the sum over the nodes. */
    for (int dimension = NM_GPUS; dimension < NM_DIMENSION_COUNT; dimension++)
        if (combined->per_job.amount[dimension] && !(combined->request->flags & NM_EXCLUSIVE))
            usage.total.amount[dimension] = combined->per_job.amount[dimension];
    return usage;
}
