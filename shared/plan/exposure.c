#include "shared/plan/exposure.h"

#include "shared/plan/commitments.h"

/* The nodes of a group whose commitments end at the same time. */
typedef struct {
    int64_t end_s;
    int64_t node_count;
} end_bucket_t;

/* One balance's commitments in one group. A booting node counts as if it could start a job now. */
typedef struct {
    /* end_bucket_t by ascending end_s, including the reserved claims; NULL until first use */
    GArray *buckets;
    int64_t first_end_s; /* the earliest commitment end time, before any claim */
} group_ends_t;

typedef struct {
    nm_period_costs_t per_job;
    nm_period_costs_t per_node;
} cost_bounds_t;

struct nm_exposure {
    const nm_plan_t *plan;
    GArray *groups;
    guint balance_count;
    group_ends_t *ends;       /* commitment end times, indexed by balance, then by group */
    cost_bounds_t *bounds;    /* the cost bounds, indexed by balance */
    cost_bounds_t *tentative; /* the bounds including the claim being checked, by balance index */
};

static nm_exposed_group_t *get_group(const nm_exposure_t *exposure, guint index)
{
    return &g_array_index(exposure->groups, nm_exposed_group_t, index);
}

static end_bucket_t *get_bucket(const GArray *buckets, guint index)
{
    return &g_array_index(buckets, end_bucket_t, index);
}

static group_ends_t *get_group_end_times(const nm_exposure_t *exposure, const nm_balance_t *balance,
                                         guint group_index)
{
    group_ends_t *ends =
        &exposure->ends[(size_t)balance->index * exposure->groups->len + group_index];
    if (!ends->buckets) {
        ends->first_end_s = exposure->plan->cluster->now_s;
        end_bucket_t bucket = {ends->first_end_s, get_group(exposure, group_index)->node_count};
        ends->buckets = g_array_new(false, false, sizeof bucket);
        g_array_append_val(ends->buckets, bucket);
    }
    return ends;
}

/* Moves up to NODE_COUNT nodes from the earliest BUCKETS that end before END_S to the bucket for
 * END_S. */
static void extend_earliest_nodes(GArray *buckets, int64_t node_count, int64_t end_s)
{
    end_bucket_t extended = {end_s, 0};
    guint emptied_count = 0;
    for (guint i = 0; i < buckets->len && extended.node_count < node_count; i++) {
        end_bucket_t *bucket = get_bucket(buckets, i);
        if (bucket->end_s >= end_s)
            break;
        int64_t moved_count = MIN(bucket->node_count, node_count - extended.node_count);
        extended.node_count += moved_count;
        bucket->node_count -= moved_count;
        emptied_count += !bucket->node_count;
    }
    if (!extended.node_count)
        return;
    g_array_remove_range(buckets, 0, emptied_count);
    guint low = 0;
    for (guint high = buckets->len; low < high;) {
        guint middle = (low + high) / 2;
        if (get_bucket(buckets, middle)->end_s < end_s)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < buckets->len && get_bucket(buckets, low)->end_s == end_s)
        get_bucket(buckets, low)->node_count += extended.node_count;
    else
        g_array_insert_val(buckets, low, extended);
}

static bool is_node_exposed(const nm_cluster_node_t *node)
{
    return nm_cluster_node_is_managed(node) && node->profile &&
           nm_cluster_node_may_accept_jobs(node);
}

/* Creates the node groups of EXPOSURE. Sets GROUP_NUMBERS, which is indexed by node profile, to
 * the group index plus 1 for each profile that has a group. */
static void add_groups(nm_exposure_t *exposure, guint *group_numbers)
{
    NM_EACH (const nm_plan_node_t, node, exposure->plan->nodes) {
        const nm_cluster_node_t *base = &node->base;
        if (!is_node_exposed(base))
            continue;
        guint *number = &group_numbers[base->profile->index];
        if (!*number) {
            nm_exposed_group_t group = {base->profile, .size = nm_cluster_node_get_size(base)};
            *number = g_array_append_val(exposure->groups, group)->len;
        }
        nm_exposed_group_t *group = get_group(exposure, *number - 1);
        group->max_price = MAX(group->max_price, nm_cluster_node_get_price(base));
        group->node_count++;
    }
}

static void add_unconditional_end_times(nm_exposure_t *exposure, const nm_plan_node_t *node,
                                        guint group_index)
{
    const nm_plan_t *plan = exposure->plan;
    int64_t boot_s = nm_commitments_get_start_s(plan, node) - plan->cluster->now_s;
    for (const nm_node_commitment_t *entry = node->commitments; entry; entry = entry->next) {
        group_ends_t *ends = get_group_end_times(exposure, entry->balance, group_index);
        extend_earliest_nodes(ends->buckets, 1, entry->unconditional_end_s - boot_s);
        ends->first_end_s = get_bucket(ends->buckets, 0)->end_s;
    }
}

nm_exposure_t *nm_exposure_new(const nm_plan_t *plan)
{
    nm_exposure_t *exposure = g_new(nm_exposure_t, 1);
    guint balance_count = nm_budget_table_get_balances(plan->cluster->budgets)->len;
    *exposure = (nm_exposure_t){
        .plan = plan,
        .groups = g_array_new(false, false, sizeof(nm_exposed_group_t)),
        .balance_count = balance_count,
        .bounds = g_new0(cost_bounds_t, balance_count),
        .tentative = g_new(cost_bounds_t, balance_count),
    };
    g_autofree guint *group_numbers = g_new0(guint, plan->cluster->profiles->list->len);
    add_groups(exposure, group_numbers);
    exposure->ends = g_new0(group_ends_t, (size_t)balance_count * exposure->groups->len);
    NM_EACH (const nm_plan_node_t, node, plan->nodes)
        if (is_node_exposed(&node->base))
            add_unconditional_end_times(exposure, node,
                                        group_numbers[node->base.profile->index] - 1);
    return exposure;
}

void nm_exposure_free(nm_exposure_t *exposure)
{
    for (size_t i = 0; i < (size_t)exposure->balance_count * exposure->groups->len; i++)
        if (exposure->ends[i].buckets)
            g_array_unref(exposure->ends[i].buckets);
    g_array_unref(exposure->groups);
    g_free(exposure->ends);
    g_free(exposure->bounds);
    g_free(exposure->tentative);
    g_free(exposure);
}

const GArray *nm_exposure_get_groups(const nm_exposure_t *exposure)
{
    return exposure->groups;
}

static int64_t get_claim_end_s(const nm_exposure_t *exposure, const nm_claim_t *claim)
{
    return exposure->plan->cluster->now_s + claim->duration_s + NM_BUDGET_TEARDOWN_S;
}

static void update_max_costs(nm_period_costs_t *maximum, const nm_period_costs_t *cost)
{
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT; i++)
        maximum->amounts[i] = MAX(maximum->amounts[i], cost->amounts[i]);
}

/* Returns the per_job and per_node cost bounds that BALANCE would have if CLAIM were added. */
static cost_bounds_t compute_bounds(const nm_exposure_t *exposure, const nm_claim_t *claim,
                                    const nm_balance_t *balance)
{
    cost_bounds_t bounds = exposure->bounds[balance->index];
    int64_t end_s = get_claim_end_s(exposure, claim);
    nm_period_costs_t max_cost = {}, max_reserved_cost = {};
    for (guint i = 0; i < exposure->groups->len; i++) {
        if (claim->group_uses[i] == NM_GROUP_UNUSED)
            continue;
        const group_ends_t *ends = get_group_end_times(exposure, balance, i);
        double price = (double)get_group(exposure, i)->max_price;
        nm_period_costs_t cost = nm_balance_split_cost(balance, price, ends->first_end_s, end_s);
        update_max_costs(&max_cost, &cost);
        if (claim->group_uses[i] == NM_GROUP_RESERVED) {
            update_max_costs(&max_reserved_cost, &cost);
            continue;
        }
        int64_t missing_count = claim->node_count;
        for (guint k = 0; k < ends->buckets->len && missing_count > 0; k++) {
            const end_bucket_t *bucket = get_bucket(ends->buckets, k);
            if (bucket->end_s >= end_s)
                break;
            cost = nm_balance_split_cost(balance, price, bucket->end_s, end_s);
            nm_period_costs_add_scaled_costs(&bounds.per_node, &cost,
                                             (double)MIN(bucket->node_count, missing_count));
            missing_count -= bucket->node_count;
        }
    }
    nm_period_costs_add_scaled_costs(&max_cost, &max_reserved_cost, -1);
    nm_period_costs_add_scaled_costs(&bounds.per_job, &max_cost, (double)claim->node_count);
    return bounds;
}

static nm_period_costs_t get_min_upper_bound(const cost_bounds_t *bounds)
{
    nm_period_costs_t cost;
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT; i++)
        cost.amounts[i] = MIN(bounds->per_job.amounts[i], bounds->per_node.amounts[i]);
    return cost;
}

static nm_period_costs_t get_available_amounts(const nm_exposure_t *exposure,
                                               const nm_balance_t *balance, double fraction)
{
    nm_period_costs_t available = {};
    nm_period_costs_add_scaled_costs(&available, &balance->unspent, fraction);
    nm_period_costs_add_scaled_costs(
        &available, &exposure->plan->commitments[balance->index].unconditional_cost, -fraction);
    return available;
}

nm_rejection_t nm_exposure_reserve_claim(nm_exposure_t *exposure, const nm_claim_t *claim)
{
    NM_EACH (const nm_balance_t, balance, claim->balances) {
        exposure->tentative[balance->index] = compute_bounds(exposure, claim, balance);
        nm_period_costs_t cost = get_min_upper_bound(&exposure->tentative[balance->index]);
        nm_period_costs_t available = get_available_amounts(exposure, balance, claim->max_fraction);
        int period_index = nm_period_costs_find_exceeded_period(&cost, &available);
        if (period_index >= 0)
            return nm_commitments_build_rejection(balance, period_index);
    }
    NM_EACH (const nm_balance_t, balance, claim->balances) {
        exposure->bounds[balance->index] = exposure->tentative[balance->index];
        for (guint i = 0; i < exposure->groups->len; i++)
            if (claim->group_uses[i] == NM_GROUP_CLAIMED)
                extend_earliest_nodes(get_group_end_times(exposure, balance, i)->buckets,
                                      claim->node_count, get_claim_end_s(exposure, claim));
    }
    return (nm_rejection_t){};
}

nm_money_t nm_exposure_get_headroom(const nm_exposure_t *exposure, const nm_balance_t *balance)
{
    nm_period_costs_t cost = get_min_upper_bound(&exposure->bounds[balance->index]);
    nm_period_costs_t available = get_available_amounts(exposure, balance, 1);
    nm_period_costs_t uncommitted = nm_commitments_get_uncommitted_amounts(exposure->plan, balance);
    double headroom = uncommitted.amounts[0];
    for (int i = 0; i < NM_BUDGET_PERIOD_COUNT; i++)
        headroom =
            MIN(headroom, MIN(uncommitted.amounts[i], available.amounts[i] - cost.amounts[i]));
    return (nm_money_t)MAX(headroom, 0);
}
