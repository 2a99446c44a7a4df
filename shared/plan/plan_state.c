#include "shared/plan/plan_state.h"

#include "shared/plan/commitments.h"
#include "shared/policy/runtime.h"

static nm_plan_t *allocate_plan(const nm_cluster_state_t *cluster,
                                const nm_offer_inventory_t *inventory)
{
    nm_plan_t *plan = g_new(nm_plan_t, 1);
    nm_arena_t *arena = nm_arena_new();
    *plan = (nm_plan_t){
        .cluster = cluster,
        .inventory = inventory,
        .nodes = nm_arena_alloc_list(arena),
        .demands = nm_arena_alloc_list(arena),
        .next_weight = NM_FIRST_WEIGHT,
        .remaining.pool_counts = NM_ARENA_NEW(arena, int64_t, inventory->pool_count),
        .selector = nm_offer_selector_new(inventory, &plan->remaining, arena),
        .commitments = NM_ARENA_NEW(arena, nm_balance_commitment_t,
                                    nm_budget_table_get_balances(cluster->budgets)->len),
        .arena = arena,
    };
    return plan;
}

void nm_plan_free(nm_plan_t *plan)
{
    if (!plan)
        return;
    nm_offer_selector_free(plan->selector);
    nm_fleet_usage_free(plan->usage);
    nm_fleet_usage_free(plan->static_usage);
    nm_arena_free(plan->arena);
    g_free(plan);
}

static void append_job_share(nm_arena_t *arena, nm_planned_launch_t *launch,
                             const nm_job_share_t *share)
{
    nm_job_share_t *copy = NM_ARENA_NEW(arena, nm_job_share_t, 1);
    *copy = *share;
    if (!launch->job_shares)
        launch->job_shares = nm_arena_alloc_list(arena);
    g_ptr_array_add(launch->job_shares, copy);
}

/* Adds a copy of PROTOTYPE to PLAN, without its `demands` and `commitments`. */
static nm_plan_node_t *add_node(nm_plan_t *plan, const nm_plan_node_t *prototype)
{
    nm_plan_node_t *node = NM_ARENA_NEW(plan->arena, nm_plan_node_t, 1);
    *node = *prototype;
    node->base.index = plan->nodes->len;
    node->demands = nm_arena_alloc_list(plan->arena);
    if (node->launch.purpose) {
        node->base.running_jobs = nm_arena_alloc_list(plan->arena);
        node->launch.zone = nm_arena_intern_string(plan->arena, node->launch.zone);
    }
    node->commitments = NULL;
    node->launch.job_shares = NULL;
    if (prototype->launch.job_shares)
        NM_EACH (const nm_job_share_t, share, prototype->launch.job_shares)
            append_job_share(plan->arena, &node->launch, share);
    g_ptr_array_add(plan->nodes, node);
    return node;
}

static void add_node_usage(nm_fleet_usage_t *usage, const nm_plan_node_t *node)
{
    if (node->base.instance)
        nm_fleet_usage_add_instance(usage, node->base.instance, NM_PRICING_CURRENT);
    else if (node->launch.purpose)
        nm_fleet_usage_add_launch(usage, node->base.offer);
}

static void update_remaining_totals(nm_plan_t *plan)
{
    const nm_fleet_limits_t *limits = &plan->inventory->limits;
    nm_remaining_limits_t *remaining = &plan->remaining;
    remaining->node_count =
        nm_fleet_limits_get_remaining_amount(limits, plan->usage, NM_FLEET_LIMIT_NODES, NULL);
    remaining->price =
        nm_fleet_limits_get_remaining_amount(limits, plan->usage, NM_FLEET_LIMIT_PRICE, NULL);
    remaining->attainable_node_count = nm_fleet_limits_get_remaining_amount(
        limits, plan->static_usage, NM_FLEET_LIMIT_NODES, NULL);
    remaining->attainable_price = nm_fleet_limits_get_remaining_amount(limits, plan->static_usage,
                                                                       NM_FLEET_LIMIT_PRICE, NULL);
    nm_offer_selector_clear_cache(plan->selector);
}

static void update_remaining_pool_count(nm_plan_t *plan, int pool_index)
{
    const nm_offer_inventory_t *inventory = plan->inventory;
    int64_t node_count = nm_fleet_limits_get_remaining_amount(
        &inventory->limits, plan->usage, NM_FLEET_LIMIT_SIZE_MAX,
        inventory->first_pool_offers[pool_index]);
    plan->remaining.pool_counts[pool_index] = MAX(node_count, 0);
}

/* Recomputes the `usage`, `static_usage` and `remaining` of PLAN from its nodes. */
static void recompute_fleet_usage(nm_plan_t *plan)
{
    nm_fleet_usage_free(plan->usage);
    nm_fleet_usage_free(plan->static_usage);
    plan->usage = nm_fleet_usage_new();
    plan->static_usage = nm_fleet_usage_new();
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        add_node_usage(plan->usage, node);
        if (node->is_static)
            add_node_usage(plan->static_usage, node);
    }
    for (int i = 0; i < plan->inventory->pool_count; i++)
        update_remaining_pool_count(plan, i);
    update_remaining_totals(plan);
}

static bool is_protected_or_reserved(const nm_cluster_node_t *node)
{
    return node->instance && node->instance->state != NM_STOPPED &&
           (node->instance->deletion_protected ||
            (node->slurm_node && node->slurm_node->reservation &&
             !node->slurm_node->in_maintenance));
}

nm_plan_t *nm_plan_new(const nm_cluster_state_t *cluster, const nm_offer_inventory_t *inventory)
{
    nm_plan_t *plan = allocate_plan(cluster, inventory);
    NM_EACH (const nm_cluster_node_t, node, cluster->nodes) {
        add_node(plan,
                 &(nm_plan_node_t){.base = *node, .is_static = is_protected_or_reserved(node)});
        if (node->instance)
            plan->next_weight = MAX(plan->next_weight, node->weight % NM_GPU_WEIGHT + 1);
    }
    recompute_fleet_usage(plan);
    nm_commitments_recompute_totals(plan);
    return plan;
}

nm_plan_t *nm_plan_copy(const nm_plan_t *plan)
{
    nm_plan_t *copy = allocate_plan(plan->cluster, plan->inventory);
    copy->next_weight = plan->next_weight;
    NM_EACH (const nm_plan_node_t, node, plan->nodes)
        add_node(copy, node);
    recompute_fleet_usage(copy);

    g_autoptr(GHashTable) demand_copies = g_hash_table_new(NULL, NULL);
    NM_EACH (nm_demand_t, demand, plan->demands) {
        nm_demand_t *demand_copy = nm_plan_add_demand(copy, demand);
        g_hash_table_insert(demand_copies, demand, demand_copy);
        NM_EACH (const nm_plan_node_t, node, demand->nodes)
            g_ptr_array_add(demand_copy->nodes, copy->nodes->pdata[node->base.index]);
    }
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        nm_plan_node_t *node_copy = copy->nodes->pdata[node->base.index];
        NM_EACH (const nm_demand_t, demand, node->demands)
            g_ptr_array_add(node_copy->demands, g_hash_table_lookup(demand_copies, demand));
    }
    nm_commitments_recompute_totals(copy);
    return copy;
}

nm_plan_node_t *nm_plan_add_launch(nm_plan_t *plan, const nm_planned_launch_t *launch)
{
    const nm_node_profile_t *profile = plan->cluster->profiles->list->pdata[launch->offer_index];
    nm_cluster_node_t base = {
        .offer = nm_inventory_get_offer(plan->inventory, launch->offer_index),
        .profile = profile,
        .weight = nm_cluster_node_compute_weight(profile, plan->next_weight++),
        .schedulability = NM_NODE_PROVISIONING,
        .free_resources = profile->capacity.total,
    };
    nm_plan_node_t *node = add_node(plan, &(nm_plan_node_t){.base = base, .launch = *launch});
    nm_commitments_add_node(plan, node);
    add_node_usage(plan->usage, node);
    update_remaining_pool_count(plan, plan->inventory->types[launch->offer_index].pool_index);
    update_remaining_totals(plan);
    return node;
}

void nm_plan_add_job_share(nm_plan_t *plan, nm_plan_node_t *node, const nm_demand_t *demand,
                           double fraction)
{
    if (!demand->job || plan->cluster->settings->max_job_price == NM_UNLIMITED)
        return;
    nm_job_share_t share = {
        .job_id = demand->job->id, .task_index = demand->first_task, .fraction = fraction};
    append_job_share(plan->arena, &node->launch, &share);
}

void nm_plan_copy_new_launches(nm_plan_t *checkpoint, const nm_plan_t *plan)
{
    for (guint i = checkpoint->nodes->len; i < plan->nodes->len; i++) {
        const nm_plan_node_t *node = plan->nodes->pdata[i];
        nm_plan_add_launch(checkpoint, &node->launch);
    }
}

/* A rejected multi-node demand keeps its partial assignment in `nodes`, which may include launches
 * that are no longer in PLAN and whose `index` is stale. */
static void remove_cancelled_nodes(const nm_plan_t *plan, nm_demand_t *demand)
{
    for (guint i = demand->nodes->len; i-- > 0;) {
        const nm_plan_node_t *node = demand->nodes->pdata[i];
        if (node->base.index >= plan->nodes->len || plan->nodes->pdata[node->base.index] != node)
            g_ptr_array_remove_index(demand->nodes, i);
    }
}

void nm_plan_cancel_unused_launches(nm_plan_t *plan, guint first_node_index)
{
    guint node_count = first_node_index;
    for (guint i = first_node_index; i < plan->nodes->len; i++) {
        nm_plan_node_t *node = plan->nodes->pdata[i];
        if (!node->demands->len)
            continue;
        node->base.index = node_count;
        plan->nodes->pdata[node_count++] = node;
    }
    if (node_count < plan->nodes->len) {
        g_ptr_array_set_size(plan->nodes, (int)node_count);
        NM_EACH (nm_demand_t, demand, plan->demands)
            remove_cancelled_nodes(plan, demand);
        recompute_fleet_usage(plan);
    }
    nm_commitments_recompute_totals(plan);
}

void nm_plan_mark_node_static(nm_plan_t *plan, nm_plan_node_t *node)
{
    if (node->is_static)
        return;
    node->is_static = true;
    add_node_usage(plan->static_usage, node);
    update_remaining_totals(plan);
}

nm_demand_t *nm_plan_add_demand(nm_plan_t *plan, const nm_demand_t *prototype)
{
    nm_demand_t *demand = NM_ARENA_NEW(plan->arena, nm_demand_t, 1);
    *demand = *prototype;
    demand->nodes = nm_arena_alloc_list(plan->arena);
    g_ptr_array_add(plan->demands, demand);
    return demand;
}

nm_demand_t *nm_plan_split_demand(nm_plan_t *plan, nm_demand_t *demand, int64_t job_count)
{
    if (job_count >= demand->job_count)
        return demand;
    nm_demand_t *head = nm_plan_add_demand(plan, demand);
    head->job_count = job_count;
    demand->first_task += job_count;
    demand->job_count -= job_count;
    return head;
}

void nm_plan_commit_demand(nm_plan_t *plan, nm_demand_t *demand)
{
    NM_EACH (nm_plan_node_t, node, demand->nodes) {
        g_ptr_array_add(node->demands, demand);
        nm_commitments_extend_node(plan, node, demand->balances, demand->budgeted_s);
        if (!demand->job)
            continue;
        int64_t end_s = nm_runtime_get_latest_end_s(
            nm_cluster_get_job_start_s(plan->cluster, &node->base), demand->job->time_limit_s);
        node->base.latest_end_s = MAX(node->base.latest_end_s, end_s);
    }
}

static int compare_weights(const void *left, const void *right)
{
    const nm_plan_node_t *a = *(nm_plan_node_t *const *)left, *b = *(nm_plan_node_t *const *)right;
    return (a->base.weight > b->base.weight) - (a->base.weight < b->base.weight);
}

GPtrArray *nm_plan_list_provisioning_nodes(const nm_plan_t *plan)
{
    GPtrArray *nodes = g_ptr_array_new();
    NM_EACH (nm_plan_node_t, node, plan->nodes)
        if (node->base.schedulability == NM_NODE_PROVISIONING)
            g_ptr_array_add(nodes, node);
    g_ptr_array_sort(nodes, compare_weights);
    return nodes;
}
