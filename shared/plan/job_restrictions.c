#include "shared/plan/job_restrictions.h"

#include <string.h>

#include "shared/plan/commitments.h"
#include "shared/plan/job_reach.h"

/* The maximum interval to the next pass while an unassigned job is unrestricted. It is added to
 * that job's claim duration, because Slurm may start the job at any time in the interval. */
constexpr int RECHECK_INTERVAL_S = 120;
/* A restriction that is stored in Slurm is removed only if the exposure stays within this
 * fraction of each balance. This hysteresis prevents repeated job updates. */
constexpr double OPTIONAL_RELAX_FRACTION = 0.5;
constexpr int MAX_OPTIONAL_RELAX_COUNT = 100;
/* The submit hook's allowance is this fraction of the headroom. The remainder is reserved for idle
 * nodes and later job starts. */
constexpr double ALLOWANCE_FRACTION = 0.5;

typedef struct {
    nm_plan_t *plan;
    nm_exposure_t *exposure;
    nm_reach_cache_t *reaches;
    nm_group_use_t *group_uses; /* the current claim's use of each group, by group index */
    bool has_unassigned_claim;
} decider_t;

static int compare_demands(const void *left, const void *right)
{
    const nm_demand_t *a = *(nm_demand_t *const *)left, *b = *(nm_demand_t *const *)right;
    if (a->queue_index != b->queue_index)
        return a->queue_index < b->queue_index ? -1 : 1;
    return (a->first_task > b->first_task) - (a->first_task < b->first_task);
}

/* Returns has_policy and is_account_denied, each true if it is true for any component of DEMAND.
 * must_avoid_spot is not set, because it applies to each component separately. */
static nm_job_access_t get_demand_access(const nm_cluster_state_t *cluster,
                                         const nm_demand_t *demand)
{
    nm_job_access_t combined = {};
    for (guint i = 0; i < nm_demand_count_components(demand); i++) {
        nm_job_access_t access =
            nm_access_policy_check_job(cluster->access, nm_demand_get_component(demand, i));
        combined.has_policy |= access.has_policy;
        combined.is_account_denied |= access.is_account_denied;
    }
    return combined;
}

static GPtrArray *list_policy_demands(const nm_plan_t *plan)
{
    GPtrArray *demands = g_ptr_array_new();
    if (!nm_access_policy_has_rules(plan->cluster->access))
        return demands;
    NM_EACH (nm_demand_t, demand, plan->demands)
        if (demand->job && get_demand_access(plan->cluster, demand).has_policy)
            g_ptr_array_add(demands, demand);
    g_ptr_array_sort(demands, compare_demands);
    return demands;
}

/* Whether the restriction stored in Slurm for any component of DEMAND has site_only or `sizes`.
 * no_spot is ignored. */
static bool has_stored_restriction(const nm_demand_t *demand)
{
    for (guint i = 0; i < nm_demand_count_components(demand); i++) {
        const nm_job_restriction_t *restriction = &nm_demand_get_component(demand, i)->restriction;
        if (restriction->site_only || restriction->sizes)
            return true;
    }
    return false;
}

static int compare_size_names(const void *left, const void *right)
{
    return g_strcmp0(*(const char *const *)left, *(const char *const *)right);
}

/* Returns the sorted, comma-separated sizes of the cloud nodes assigned to DEMAND, or NULL if
 * there are none or DEMAND is rejected. */
static const char *format_assigned_sizes(const nm_plan_t *plan, const nm_demand_t *demand)
{
    if (nm_demand_is_rejected(demand))
        return NULL;
    g_autoptr(GPtrArray) sizes = g_ptr_array_new();
    NM_EACH (const nm_plan_node_t, node, demand->nodes) {
        const char *size = nm_cluster_node_get_size(&node->base);
        if (size && !g_ptr_array_find_with_equal_func(sizes, size, g_str_equal, NULL))
            g_ptr_array_add(sizes, (char *)size);
    }
    g_ptr_array_sort(sizes, compare_size_names);
    g_ptr_array_add(sizes, NULL);
    g_autofree char *list = g_strjoinv(",", (char **)sizes->pdata);
    return nm_arena_intern_string(plan->arena, list);
}

/* Sets decider->group_uses. A group in REACH is set to PINNED_USE if the restriction of DEMAND
 * lists the group's size, and otherwise to OTHER_USE. Returns whether any group is
 * NM_GROUP_CLAIMED. */
static bool select_groups(decider_t *decider, const nm_demand_t *demand,
                          const nm_job_reach_t *reach, nm_group_use_t pinned_use,
                          nm_group_use_t other_use)
{
    const GArray *groups = nm_exposure_get_groups(decider->exposure);
    bool has_claimed_group = false;
    for (guint i = 0; i < groups->len; i++) {
        const char *size = g_array_index(groups, nm_exposed_group_t, i).size;
        nm_group_use_t *use = &decider->group_uses[i];
        if (!reach->has_groups[i])
            *use = NM_GROUP_UNUSED;
        else
            *use = nm_comma_list_has_item(demand->restriction.sizes, size ?: "") ? pinned_use
                                                                                 : other_use;
        has_claimed_group |= *use == NM_GROUP_CLAIMED;
    }
    return has_claimed_group;
}

/* Rejects all but the first ADMITTED_COUNT jobs of an assigned DEMAND. Returns the demand that
 * contains the rejected jobs. */
static nm_demand_t *reject_assigned_jobs(nm_plan_t *plan, nm_demand_t *demand,
                                         int64_t admitted_count, const nm_rejection_t *rejection)
{
    nm_demand_t *rejected = demand;
    if (admitted_count) {
        rejected = nm_plan_add_demand(plan, demand);
        rejected->first_task += admitted_count;
        rejected->job_count -= admitted_count;
        demand->job_count = admitted_count;
    }
    NM_EACH (nm_plan_node_t, node, rejected->nodes)
        g_ptr_array_remove(node->demands, rejected);
    g_ptr_array_set_size(rejected->nodes, 0);
    rejected->rejection = *rejection;
    rejected->restriction = (nm_job_restriction_t){.site_only = true};
    return rejected;
}

/* Whether CONSTRAINT has alternatives with a node count, such as (a|b)*2. Such a constraint
 * cannot store a restriction with `sizes`: see restricted_constraint.h. */
static bool has_counted_alternatives(const char *constraint)
{
    const char *cursor = constraint;
    while (cursor && (cursor = strchr(cursor, '|'))) {
        cursor += strcspn(cursor, "()");
        if (g_str_has_prefix(cursor, ")*"))
            return true;
    }
    return false;
}

/* Whether an assigned DEMAND cannot be restricted by size, so that it must be allowed either
 * every node group in its reach or none. */
static bool requires_all_eligible_groups(const nm_cluster_state_t *cluster,
                                         const nm_demand_t *demand)
{
    for (guint i = 0; i < nm_demand_count_components(demand); i++) {
        const nm_job_request_t *request = &nm_demand_get_component(demand, i)->request;
        if (has_counted_alternatives(request->constraint) ||
            has_counted_alternatives(request->prefer))
            return !get_demand_access(cluster, demand).is_account_denied;
    }
    return false;
}

/* Restricts each of DEMANDS to the sizes of its assigned cloud nodes, or to site_only if it has
 * none. Reserves the exposure of the assigned jobs, and rejects those that exceed a budget. */
static void pin_assigned_demands(decider_t *decider, GPtrArray *demands)
{
    guint demand_count = demands->len;
    for (guint i = 0; i < demand_count; i++) {
        nm_demand_t *demand = demands->pdata[i];
        const char *sizes = format_assigned_sizes(decider->plan, demand);
        demand->restriction = (nm_job_restriction_t){.site_only = !sizes, .sizes = sizes};
        bool is_whole_reach = sizes && requires_all_eligible_groups(decider->plan->cluster, demand);
        if (is_whole_reach)
            demand->restriction.sizes = NULL;
        if (!sizes || !demand->balances->len)
            continue;
        nm_job_reach_t reach = nm_reach_cache_get_reach(decider->reaches, demand);
        select_groups(decider, demand, &reach, NM_GROUP_CLAIMED,
                      is_whole_reach ? NM_GROUP_CLAIMED : NM_GROUP_UNUSED);
        nm_claim_t claim = {demand->balances, demand->budgeted_s,
                            MAX(reach.max_node_count, demand->nodes->len), decider->group_uses, 1};
        nm_rejection_t rejection = {};
        int64_t admitted_count = 0;
        while (admitted_count < demand->job_count &&
               !(rejection = nm_exposure_reserve_claim(decider->exposure, &claim)).code)
            admitted_count++;
        if (!rejection.code)
            continue;
        nm_demand_t *rejected =
            reject_assigned_jobs(decider->plan, demand, admitted_count, &rejection);
        if (rejected != demand)
            g_ptr_array_add(demands, rejected);
    }
    if (demands->len > demand_count)
        g_ptr_array_sort(demands, compare_demands);
}

/* Whether DEMAND may use every cloud node that it fits. If so, reserves its exposure. */
static bool reserve_all_eligible_groups(decider_t *decider, nm_demand_t *demand,
                                        double max_fraction)
{
    if (!nm_job_restriction_is_set(&demand->restriction))
        return true;
    const nm_plan_t *plan = decider->plan;
    bool is_denied = get_demand_access(plan->cluster, demand).is_account_denied;
    nm_job_reach_t reach = nm_reach_cache_get_reach(decider->reaches, demand);
    demand->fits_no_cloud_node = !reach.fits_cloud_node;
    if (!reach.fits_cloud_node || (!is_denied && !demand->balances->len))
        return true;
    if (is_denied || !demand->budgeted_s || plan->cluster->has_schedulable_orphan)
        return false;
    bool is_assigned = demand->restriction.sizes;
    /* A job whose launch cost exceeds a budget would be restricted as soon as such nodes exist. */
    nm_charge_t charge = nm_demand_get_launch_charge(
        demand, (nm_money_t)((double)MAX(demand->price, reach.min_price) / max_fraction));
    if (!is_assigned && nm_commitments_check_charge(plan, &charge).code)
        return false;
    if (!select_groups(decider, demand, &reach, NM_GROUP_RESERVED, NM_GROUP_CLAIMED))
        return true;
    nm_claim_t claim = {
        demand->balances, demand->budgeted_s + (is_assigned ? 0 : RECHECK_INTERVAL_S),
        reach.max_node_count * demand->job_count, decider->group_uses, max_fraction};
    if (nm_exposure_reserve_claim(decider->exposure, &claim).code)
        return false;
    decider->has_unassigned_claim |= !is_assigned;
    return true;
}

/* Clears the restriction of each of DEMANDS that may use every cloud node that it fits. Demands
 * without a stored restriction are checked first, because leaving them unrestricted needs no
 * Slurm update. */
static void remove_restrictions(decider_t *decider, const GPtrArray *demands)
{
    NM_EACH (nm_demand_t, demand, demands)
        if (!has_stored_restriction(demand) && reserve_all_eligible_groups(decider, demand, 1))
            demand->restriction = (nm_job_restriction_t){};
    int relax_count = 0;
    NM_EACH (nm_demand_t, demand, demands) {
        bool is_update_required = demand->restriction.sizes && demand->job->restriction.site_only;
        bool is_blocked = nm_rejection_get_category(&demand->rejection) == NM_REASON_BUDGET ||
                          demand->rejection.code == NM_REJECTION_BURST_ACCOUNT;
        if (!has_stored_restriction(demand) || is_blocked ||
            (relax_count >= MAX_OPTIONAL_RELAX_COUNT && !is_update_required) ||
            !reserve_all_eligible_groups(decider, demand, OPTIONAL_RELAX_FRACTION))
            continue;
        demand->restriction = (nm_job_restriction_t){};
        relax_count += !is_update_required;
    }
}

/* Rejects a restricted DEMAND that is assigned a site node without NM_SITE_FEATURE. Slurm cannot
 * start the job on that node, but placement does not check the feature. */
static void reject_demand_on_unmarked_node(nm_plan_t *plan, nm_demand_t *demand)
{
    if (nm_demand_is_rejected(demand) || !nm_job_restriction_is_set(&demand->restriction))
        return;
    const nm_partition_t *partition =
        nm_access_policy_check_job(plan->cluster->access, demand->job).unmarked_partition;
    NM_EACH (const nm_plan_node_t, node, demand->nodes)
        if (partition && !nm_cluster_node_is_managed(&node->base) &&
            !g_hash_table_contains(node->base.profile->features, NM_SITE_FEATURE))
            reject_assigned_jobs(
                plan, demand, 0,
                &(nm_rejection_t){NM_REJECTION_UNMARKED_NODE, .name = partition->name});
}

static void mark_nodes_awaiting_relaxation(const nm_demand_t *demand,
                                           const nm_job_restriction_t *current)
{
    NM_EACH (nm_plan_node_t, node, demand->nodes) {
        const char *size = nm_cluster_node_get_size(&node->base);
        node->awaits_relaxed_job |=
            size && (current->site_only ||
                     (current->sizes && !nm_comma_list_has_item(current->sizes, size)));
    }
}

static nm_allowance_t *build_allowance(const nm_plan_t *plan, const nm_exposure_t *exposure)
{
    const nm_cluster_state_t *cluster = plan->cluster;
    nm_allowance_t *allowance = nm_allowance_new();
    allowance->default_fraction = cluster->has_schedulable_orphan ? 0 : ALLOWANCE_FRACTION;
    allowance->overhead_s = nm_budget_get_boot_s(cluster->fleet) + NM_BUDGET_TEARDOWN_S;
    allowance->winding_down = cluster->is_wound_down;
    const GArray *groups = nm_exposure_get_groups(exposure);
    for (guint i = 0; i < groups->len; i++)
        allowance->max_node_price =
            MAX(allowance->max_node_price, g_array_index(groups, nm_exposed_group_t, i).max_price);
    NM_EACH (const nm_balance_t, balance, nm_budget_table_get_balances(cluster->budgets)) {
        double headroom = (double)nm_exposure_get_headroom(exposure, balance);
        nm_scoped_amount_t amount = {balance->budget->scope, (char *)balance->name,
                                     (nm_money_t)(headroom * allowance->default_fraction)};
        g_ptr_array_add(allowance->amounts, nm_scoped_amount_copy(&amount));
    }
    return allowance;
}

nm_restriction_result_t nm_plan_decide_job_restrictions(nm_plan_t *plan)
{
    const nm_cluster_state_t *cluster = plan->cluster;
    g_autoptr(nm_exposure_t) exposure = nm_exposure_new(plan);
    GPtrArray *demands = cluster->is_wound_down ? g_ptr_array_new() : list_policy_demands(plan);
    const GArray *groups = nm_exposure_get_groups(exposure);
    g_autoptr(nm_reach_cache_t) reaches = nm_reach_cache_new(cluster, groups);
    g_autofree nm_group_use_t *group_uses = g_new(nm_group_use_t, groups->len);
    decider_t decider = {plan, exposure, reaches, group_uses, false};
    pin_assigned_demands(&decider, demands);
    remove_restrictions(&decider, demands);
    NM_EACH (nm_demand_t, demand, demands)
        reject_demand_on_unmarked_node(plan, demand);
    NM_EACH (const nm_demand_t, demand, demands)
        for (guint i = 0; !nm_demand_is_rejected(demand) && i < nm_demand_count_components(demand);
             i++)
            mark_nodes_awaiting_relaxation(demand,
                                           &nm_demand_get_component(demand, i)->restriction);
    return (nm_restriction_result_t){
        demands, build_allowance(plan, exposure),
        decider.has_unassigned_claim ? cluster->now_s + RECHECK_INTERVAL_S : NM_UNLIMITED};
}

nm_job_restriction_t nm_demand_get_job_restriction(const nm_cluster_state_t *cluster,
                                                   const nm_demand_t *demand, const nm_job_t *job)
{
    nm_job_access_t access = nm_access_policy_check_job(cluster->access, job);
    if (!access.is_restrictable)
        return (nm_job_restriction_t){};
    nm_job_restriction_t restriction = demand->restriction;
    restriction.no_spot = !restriction.site_only && access.must_avoid_spot &&
                          (!demand->fits_no_cloud_node || job->restriction.no_spot);
    return restriction;
}
