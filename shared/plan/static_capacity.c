#include "shared/plan/static_capacity.h"

#include "shared/plan/commitments.h"
#include "shared/plan/provision.h"

typedef struct {
    nm_node_requirements_t requirements;
    bool *usable; /* indexed by node profile: true if the bundle can use the profile */
    int64_t replica_count;
} bundle_request_t;

static int compare_retention_order(const void *left, const void *right)
{
    const nm_plan_node_t *a = *(nm_plan_node_t *const *)left, *b = *(nm_plan_node_t *const *)right;
    if (a->is_static != b->is_static)
        return a->is_static ? -1 : 1;
    return nm_cluster_node_is_empty(&a->base) - nm_cluster_node_is_empty(&b->base);
}

/* Returns the assignable nodes of PLAN that have an offer: static nodes first, and busy nodes
 * before empty ones, so that idle nodes can still be retired. */
static GPtrArray *list_candidate_nodes(const nm_plan_t *plan)
{
    GPtrArray *nodes = g_ptr_array_new();
    NM_EACH (nm_plan_node_t, node, plan->nodes)
        if (node->base.offer && nm_cluster_node_is_assignable(&node->base))
            g_ptr_array_add(nodes, node);
    g_ptr_array_sort(nodes, compare_retention_order);
    return nodes;
}

static bool is_offer_launchable(const nm_plan_t *plan, int offer_index)
{
    const nm_offer_inventory_t *inventory = plan->inventory;
    const nm_offer_t *offer = nm_inventory_get_offer(inventory, offer_index);
    nm_charge_t charge = {nm_budget_table_get_fleet_balances(plan->cluster->budgets),
                          NM_MIN_WARM_TIME_S, .launch_price = offer->price};
    return !nm_commitments_check_charge(plan, &charge).code &&
           !nm_access_policy_find_disabling_partition(plan->cluster->access, offer) &&
           nm_fleet_limits_check_launch(&inventory->limits, plan->usage, offer) ==
               NM_FLEET_LIMIT_NONE &&
           !nm_inventory_find_backoff(inventory, offer_index, &(nm_launch_constraints_t){}) &&
           (!offer->ends_s || offer->ends_s > plan->cluster->now_s);
}

/* Returns the index of the launchable offer with the lowest `rank` in the pool at POOL_INDEX, or
 * -1. Ties follow preference_order. */
static int select_pool_offer(const nm_plan_t *plan, int pool_index)
{
    const nm_offer_inventory_t *inventory = plan->inventory;
    if (plan->cluster->launch_block_reason.code)
        return -1;
    int best_index = -1;
    for (int i = 0; i < inventory->offer_count; i++) {
        int offer_index = inventory->preference_order[i];
        if (inventory->types[offer_index].pool_index == pool_index &&
            is_offer_launchable(plan, offer_index) &&
            (best_index < 0 || nm_inventory_get_offer(inventory, offer_index)->rank <
                                   nm_inventory_get_offer(inventory, best_index)->rank))
            best_index = offer_index;
    }
    return best_index;
}

static void satisfy_size_minimums(nm_plan_t *plan)
{
    g_autoptr(GPtrArray) candidates = NULL;
    for (int pool_index = 0; pool_index < plan->inventory->pool_count; pool_index++) {
        const nm_offer_t *offer = plan->inventory->first_pool_offers[pool_index];
        int64_t missing_count = offer->min;
        if (!missing_count)
            continue;
        if (!candidates)
            candidates = list_candidate_nodes(plan);
        NM_EACH (nm_plan_node_t, node, candidates) {
            if (missing_count && g_str_equal(node->base.offer->size, offer->size)) {
                nm_plan_mark_node_static(plan, node);
                missing_count--;
            }
        }
        for (; missing_count > 0; missing_count--) {
            nm_planned_launch_t launch = {NM_LAUNCH_FOR_SIZE_MIN,
                                          .offer_index = select_pool_offer(plan, pool_index)};
            if (launch.offer_index < 0)
                break;
            nm_plan_node_t *node = nm_plan_add_launch(plan, &launch);
            nm_plan_mark_node_static(plan, node);
            nm_commitments_extend_node(plan, node,
                                       nm_budget_table_get_fleet_balances(plan->cluster->budgets),
                                       NM_MIN_WARM_TIME_S);
        }
    }
}

static bool is_profile_usable(const nm_node_profile_t *profile, const nm_hold_t *hold,
                              const nm_bundle_t *bundle)
{
    for (char **feature = hold->with_features; *feature; feature++)
        if (!g_hash_table_contains(profile->features, *feature))
            return false;
    for (char **feature = hold->without_features; *feature; feature++)
        if (g_hash_table_contains(profile->features, *feature))
            return false;
    NM_EACH (const nm_gres_t, gres, bundle->gres)
        if (!nm_gres_get_count(profile->gres, gres->name, gres->type))
            return false;
    return !hold->partition || nm_strv_contains(profile->partitions, hold->partition);
}

/* Returns a bundle_request_t for each bundle of HOLD. With NM_STRICT_PACK, returns a single
 * request for the sum of all bundles. */
static GArray *list_bundle_requests(nm_plan_t *plan, const nm_hold_t *hold)
{
    const nm_node_profiles_t *profiles = plan->cluster->profiles;
    GArray *requests = g_array_new(false, true, sizeof(bundle_request_t));
    bool is_merged = hold->strategy == NM_STRICT_PACK;
    NM_EACH (const nm_bundle_t, bundle, hold->bundles) {
        bool is_new = !is_merged || !requests->len;
        g_array_set_size(requests, requests->len + is_new);
        bundle_request_t *request = &g_array_index(requests, bundle_request_t, requests->len - 1);
        nm_resources_t resources = nm_node_profiles_convert_gres(profiles, bundle->gres);
        resources.amount[NM_CPUS] = MAX(bundle->cpus, 1);
        resources.amount[NM_MEMORY] = bundle->memory_mib;
        nm_resources_add_scaled_vector(&request->requirements.minimum, &resources,
                                       is_merged ? bundle->count : 1);
        request->replica_count = is_merged ? 1 : bundle->count;
        if (is_new)
            request->usable = NM_ARENA_NEW(plan->arena, bool, profiles->list->len);
        NM_EACH (const nm_node_profile_t, profile, profiles->list)
            request->usable[profile->index] = (is_new || request->usable[profile->index]) &&
                                              is_profile_usable(profile, hold, bundle);
    }
    return requests;
}

/* Assigns replicas of BUNDLE to CANDIDATES, and returns the unassigned replica count. NEWLY_HELD
 * accumulates, by candidate, the resources assigned to DEMAND. */
static int64_t assign_bundle_to_existing_nodes(nm_demand_t *demand, const bundle_request_t *bundle,
                                               const GPtrArray *candidates,
                                               nm_resources_t *newly_held, bool anti_affinity)
{
    int64_t missing_count = bundle->replica_count;
    for (guint i = 0; i < candidates->len && missing_count; i++) {
        nm_plan_node_t *node = candidates->pdata[i];
        const nm_node_profile_t *profile = node->base.profile;
        nm_resources_t unheld = profile->capacity.total;
        nm_resources_add_scaled_vector(&unheld, &node->held, -1);
        nm_resources_add_scaled_vector(&unheld, &newly_held[i], -1);
        nm_resources_t allocation =
            nm_requirements_get_allocation(&bundle->requirements, &profile->capacity);
        int64_t max_count = anti_affinity ? !newly_held[i].amount[NM_CPUS] : missing_count;
        int64_t replica_count =
            MIN(nm_resources_count_fitting_allocations(&allocation, &unheld), max_count);
        if (!replica_count || !bundle->usable[profile->index])
            continue;
        nm_resources_add_scaled_vector(&newly_held[i], &allocation, replica_count);
        g_ptr_array_add(demand->nodes, node);
        missing_count -= replica_count;
    }
    return missing_count;
}

/* Assigns all bundles of DEMAND's capacity hold to existing nodes and launches, or rejects
 * DEMAND. */
static void satisfy_hold(nm_plan_t *plan, nm_demand_t *demand, bool anti_affinity)
{
    g_autoptr(GPtrArray) candidates = list_candidate_nodes(plan);
    g_autofree nm_resources_t *newly_held = g_new0(nm_resources_t, candidates->len);
    g_autoptr(GArray) bundles = list_bundle_requests(plan, demand->hold);
    g_autoptr(GArray) requests = g_array_new(false, false, sizeof(nm_node_request_t));
    demand->rejection = (nm_rejection_t){};
    g_ptr_array_set_size(demand->nodes, 0);
    int64_t gang_size = 0;
    for (guint i = 0; i < bundles->len; i++) {
        const bundle_request_t *bundle = &g_array_index(bundles, bundle_request_t, i);
        nm_node_request_t request = {.demand = demand, .anti_affinity = anti_affinity};
        request.gang_replica_count =
            assign_bundle_to_existing_nodes(demand, bundle, candidates, newly_held, anti_affinity);
        if (!request.gang_replica_count)
            continue;
        request.selection = nm_offer_selector_select_offer(plan->selector, &bundle->requirements,
                                                           bundle->usable, &request.constraints);
        gang_size += request.gang_replica_count;
        g_array_append_val(requests, request);
    }
    for (guint i = 0; i < requests->len; i++)
        nm_node_requests_get_request(requests, i)->constraints.gang_size = gang_size;
    if (requests->len && plan->cluster->launch_block_reason.code)
        demand->rejection = plan->cluster->launch_block_reason;
    else
        nm_provision_nodes(plan, requests);
    if (nm_demand_is_rejected(demand))
        return;

    for (guint i = 0; i < candidates->len; i++) {
        nm_plan_node_t *node = candidates->pdata[i];
        nm_resources_add_scaled_vector(&node->held, &newly_held[i], 1);
    }
    NM_EACH (nm_plan_node_t, node, demand->nodes) {
        nm_plan_mark_node_static(plan, node);
        /* Sets held to capacity.total for a new node; the next pass computes its free resources. */
        if (!node->held.amount[NM_CPUS])
            node->held = node->base.profile->capacity.total;
    }
}

bool nm_hold_has_ended(const nm_hold_t *hold, const nm_snapshot_t *snapshot)
{
    if (!hold->until_job)
        return false;
    NM_EACH (const nm_job_t, job, snapshot->jobs)
        if (job->state != NM_JOB_ENDED &&
            (job->id == hold->until_job || job->array_id == hold->until_job ||
             job->het_id == hold->until_job))
            return false;
    return true;
}

nm_plan_t *nm_plan_static_capacity(const nm_cluster_state_t *cluster,
                                   const nm_offer_inventory_t *inventory)
{
    nm_plan_t *plan = nm_plan_new(cluster, inventory);
    satisfy_size_minimums(plan);
    NM_EACH (const nm_hold_t, hold, cluster->fleet->holds) {
        if (nm_hold_has_ended(hold, cluster->snapshot))
            continue;
        nm_demand_t *demand = nm_plan_add_demand(
            plan, &(nm_demand_t){.hold = hold,
                                 .job_count = 1,
                                 .balances = nm_budget_table_get_fleet_balances(cluster->budgets),
                                 .budgeted_s = NM_MIN_WARM_TIME_S});
        satisfy_hold(plan, demand,
                     hold->strategy == NM_SPREAD || hold->strategy == NM_STRICT_SPREAD);
        if (nm_demand_is_rejected(demand) && hold->strategy == NM_SPREAD)
            satisfy_hold(plan, demand, false);
    }
    return plan;
}
