#include "shared/plan/placement.h"

#include "shared/plan/candidate.h"
#include "shared/plan/commitments.h"
#include "shared/resources/array_range.h"

/* The maximum number of node requests for one job array in one placement. It bounds the planning
 * time, because multi-node array tasks are placed one at a time. */
constexpr int MAX_REQUESTS_PER_ARRAY = 2000;

typedef struct {
    nm_plan_t *plan;
    GArray *node_requests;
    nm_node_search_t *node_search;
    nm_slurm_limit_usage_t *slurm_usage;
    nm_candidate_search_t candidate_search;
    GPtrArray *cloud_nodes; /* scratch space for check_budgets */
} placer_t;

static bool is_single_node(const nm_placement_t *placement)
{
    return placement->assignments->len + placement->estimate.node_count == 1;
}

static void allocate_assignments(const nm_plan_t *plan, nm_demand_t *demand,
                                 const GArray *assignments)
{
    for (guint i = 0; i < assignments->len; i++) {
        const nm_assignment_t *assignment = nm_assignments_get_assignment(assignments, i);
        nm_assignment_allocate_resources(assignment, plan->cluster->settings, demand->job_count);
        g_ptr_array_add(demand->nodes, assignment->node);
    }
}

/* Allocates the assignments of PLACEMENT to each job of DEMAND, and requests its new nodes. */
static void apply_placement(placer_t *placer, nm_demand_t *demand, const nm_placement_t *placement)
{
    allocate_assignments(placer->plan, demand, placement->assignments);
    if (nm_placement_is_complete(placement)) {
        nm_plan_commit_demand(placer->plan, demand);
        return;
    }
    nm_node_search_exclude_priority_drains(placer->node_search);
    bool is_gang = !is_single_node(placement);
    for (guint i = 0; i < placement->node_groups->len; i++) {
        const nm_node_group_t *group = nm_placement_get_node_group(placement, i);
        nm_node_request_t request = {
            .demand = demand,
            .selection = group->selection,
            .constraints = placement->constraints,
            .gang_replica_count = is_gang ? group->node_count : 0,
            .anti_affinity = is_gang,
        };
        request.constraints.gang_size = placement->estimate.node_count;
        g_array_append_val(placer->node_requests, request);
    }
}

/* Sets the `size` and `price` of DEMAND from PLACEMENT. Returns a rejection if the cost of one
 * job on the nodes of PLACEMENT exceeds a budget. Provisioning checks the job's launches again,
 * together with those of earlier jobs. */
static nm_rejection_t check_budgets(const placer_t *placer, nm_demand_t *demand,
                                    const nm_placement_t *placement)
{
    GPtrArray *cloud_nodes = placer->cloud_nodes;
    g_ptr_array_set_size(cloud_nodes, 0);
    demand->size = NULL;
    demand->price = placement->estimate.price;
    for (guint i = 0; i < placement->assignments->len; i++) {
        nm_plan_node_t *node = nm_assignments_get_assignment(placement->assignments, i)->node;
        if (!nm_cluster_node_is_managed(&node->base))
            continue;
        g_ptr_array_add(cloud_nodes, node);
        demand->size = demand->size ?: nm_cluster_node_get_size(&node->base);
        demand->price += nm_cluster_node_get_price(&node->base);
    }
    if (placement->node_groups->len) {
        int offer_index = nm_placement_get_node_group(placement, 0)->selection->offer_index;
        demand->size = nm_inventory_get_offer(placer->plan->inventory, offer_index)->size;
    }
    if (!cloud_nodes->len && !placement->node_groups->len)
        return (nm_rejection_t){};
    nm_charge_t charge = {demand->balances, demand->budgeted_s,
                          (nm_plan_node_t **)cloud_nodes->pdata, cloud_nodes->len,
                          placement->estimate.price};
    return nm_commitments_check_charge(placer->plan, &charge);
}

/* Returns a rejection if CANDIDATE has no variant, exceeds a budget, or needs new nodes that
 * DEMAND may not request. */
static nm_rejection_t check_candidate(const placer_t *placer, nm_demand_t *demand,
                                      const nm_placement_candidate_t *candidate,
                                      const nm_backoff_verdict_t *verdict)
{
    if (!candidate->variant)
        return candidate->rejection;
    if (nm_placement_is_complete(candidate->placement))
        return check_budgets(placer, demand, candidate->placement);
    nm_rejection_t rejection = nm_job_admission_check_launch(
        placer->candidate_search.admission, demand,
        verdict->launch_rejection.code ? &verdict->launch_rejection : &candidate->rejection,
        &candidate->placement->estimate);
    if (rejection.code == NM_REJECTION_NO_SIZE) {
        rejection.name = candidate->job_partition->partition->name;
        rejection.subrequest = &candidate->variant->combined;
        rejection.value =
            nm_access_policy_check_job(placer->plan->cluster->access, demand->job).must_avoid_spot;
    }
    if (candidate->placement->estimate.availability > NM_OFFER_AT_MAX)
        return rejection;
    nm_rejection_t budget_rejection = check_budgets(placer, demand, candidate->placement);
    return rejection.code ? rejection : budget_rejection;
}

/* Places the first jobs of DEMAND, at most MAX_JOB_COUNT, that can use the same placement, or
 * rejects DEMAND. Returns whether DEMAND still has jobs to place. */
static bool place_next_jobs(placer_t *placer, nm_demand_t *demand, int64_t max_job_count,
                            const nm_backoff_verdict_t *verdict)
{
    nm_placement_candidate_t candidate = nm_candidate_select_best_placement(
        &placer->candidate_search, demand, demand->job, max_job_count);
    demand->subrequest = candidate.variant ? candidate.variant->subrequests->pdata[0] : NULL;
    demand->rejection = check_candidate(placer, demand, &candidate, verdict);
    if (nm_demand_is_rejected(demand))
        return false;
    const nm_placement_t *placement = candidate.placement;
    int64_t job_count = candidate.allowed_job_count;
    if (!is_single_node(placement)) {
        job_count = 1;
    } else if (placement->assignments->len) {
        int64_t fitting_count = nm_assignment_count_fitting_jobs(
            nm_assignments_get_assignment(placement->assignments, 0),
            placer->plan->cluster->settings);
        job_count = MIN(job_count, fitting_count);
    }
    nm_demand_t *placed = nm_plan_split_demand(placer->plan, demand, job_count);
    nm_slurm_limit_usage_add_jobs(placer->slurm_usage, demand->job, candidate.job_partition,
                                  &candidate.tres, job_count);
    apply_placement(placer, placed, placement);
    return placed != demand;
}

static void place_job_or_array(placer_t *placer, nm_demand_t *demand,
                               const nm_backoff_verdict_t *verdict)
{
    if (verdict->probe_rejection.code) {
        if (place_next_jobs(placer, demand, 1, verdict))
            demand->rejection = verdict->probe_rejection;
        return;
    }
    guint first_request_index = placer->node_requests->len;
    while (place_next_jobs(placer, demand, demand->job_count, verdict)) {
        if (placer->node_requests->len - first_request_index >= MAX_REQUESTS_PER_ARRAY) {
            demand->rejection = (nm_rejection_t){NM_REJECTION_ARRAY_TASKS_DEFERRED,
                                                 .limit = MAX_REQUESTS_PER_ARRAY};
            return;
        }
    }
}

/* An earlier component with NM_TAKES_EVERY_WEIGHT would be allocated any node that fits one of its
 * units, so those node profiles are excluded from SUBREQUEST. */
static void exclude_contested_profiles(nm_plan_t *plan, nm_subrequest_t *subrequest,
                                       const GPtrArray *earlier_subrequests)
{
    const GPtrArray *profiles = plan->cluster->profiles->list;
    NM_EACH (const nm_subrequest_t, earlier, earlier_subrequests) {
        if (!(earlier->request->flags & NM_TAKES_EVERY_WEIGHT))
            continue;
        nm_node_requirements_t one_unit = nm_subrequest_get_requirements(earlier, 1);
        bool *usable = NM_ARENA_NEW(plan->arena, bool, profiles->len);
        NM_EACH (const nm_node_profile_t, profile, profiles)
            usable[profile->index] =
                subrequest->usable[profile->index] &&
                !nm_cluster_is_profile_feasible(profile, &one_unit, earlier->usable);
        subrequest->usable = usable;
    }
}

/* Appends a copy of each subrequest of VARIANT to SUBREQUESTS. Copies are required because
 * identical components share subrequests, and a placement identifies each subrequest by its
 * address. */
static void append_component_subrequests(nm_plan_t *plan, GPtrArray *subrequests,
                                         const nm_request_variant_t *variant)
{
    NM_EACH (const nm_subrequest_t, subrequest, variant->subrequests) {
        nm_subrequest_t *copy = NM_ARENA_NEW(plan->arena, nm_subrequest_t, 1);
        *copy = *subrequest;
        exclude_contested_profiles(plan, copy, subrequests);
        g_ptr_array_add(subrequests, copy);
    }
}

/* Selects a candidate for each component separately, and then places them all together. */
static void place_het_job(placer_t *placer, nm_demand_t *demand,
                          const nm_backoff_verdict_t *verdict)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(nm_placement_candidate_t));
    g_autoptr(GPtrArray) subrequests = g_ptr_array_new();
    nm_placement_candidate_t candidate = {};
    NM_EACH (const nm_job_t, component, demand->components) {
        candidate =
            nm_candidate_select_best_placement(&placer->candidate_search, demand, component, 1);
        demand->rejection = check_candidate(placer, demand, &candidate, verdict);
        if (nm_demand_is_rejected(demand))
            break;
        nm_slurm_limit_usage_add_jobs(placer->slurm_usage, component, candidate.job_partition,
                                      &candidate.tres, 1);
        g_array_append_val(candidates, candidate);
        append_component_subrequests(placer->plan, subrequests, candidate.variant);
    }
    if (!nm_demand_is_rejected(demand)) {
        demand->subrequest = subrequests->pdata[0];
        candidate.placement = nm_placement_search_find_nodes(placer->candidate_search.placements,
                                                             demand, subrequests);
        demand->rejection = check_candidate(placer, demand, &candidate, verdict);
    }
    if (!nm_demand_is_rejected(demand)) {
        apply_placement(placer, demand, candidate.placement);
        return;
    }
    for (guint i = 0; i < candidates->len; i++) {
        const nm_placement_candidate_t *counted =
            &g_array_index(candidates, nm_placement_candidate_t, i);
        nm_slurm_limit_usage_add_jobs(placer->slurm_usage, demand->components->pdata[i],
                                      counted->job_partition, &counted->tres, -1);
    }
}

/* Slurm holds a job as BadConstraints if it evaluates the job while placeholder nodes are missing.
 * Returns NM_REJECTION_BAD_CONSTRAINTS, which makes the pass release the job, unless the job has a
 * backoff or is infeasible. */
static nm_rejection_t check_bad_constraints_job(placer_t *placer, nm_demand_t *demand,
                                                const nm_backoff_verdict_t *verdict)
{
    if (verdict->launch_rejection.code)
        return verdict->launch_rejection;
    nm_placement_candidate_t candidate =
        nm_candidate_select_best_placement(&placer->candidate_search, demand, demand->job, 1);
    if (candidate.variant && candidate.placement->estimate.availability == NM_OFFER_INFEASIBLE)
        return check_candidate(placer, demand, &candidate, verdict);
    return (nm_rejection_t){.code = NM_REJECTION_BAD_CONSTRAINTS};
}

static void place_demand(placer_t *placer, nm_demand_t *demand)
{
    nm_backoff_verdict_t verdict =
        nm_job_admission_check_backoffs(placer->candidate_search.admission, demand->job);
    if (verdict.rejection.code)
        demand->rejection = verdict.rejection;
    else if (demand->job->bad_constraints)
        demand->rejection = check_bad_constraints_job(placer, demand, &verdict);
    else if (demand->components)
        place_het_job(placer, demand, &verdict);
    else
        place_job_or_array(placer, demand, &verdict);
}

/* Assigns as many jobs of a single-node DEMAND as possible to free resources. Returns whether all
 * of them were assigned. ASSIGNMENTS is scratch space. */
static bool assign_jobs_to_free_resources(placer_t *placer, nm_demand_t *demand,
                                          GArray *assignments)
{
    nm_plan_t *plan = placer->plan;
    for (nm_demand_t *placed = NULL; placed != demand;) {
        nm_node_search_find_assignments(placer->node_search, demand, &demand->subrequest, 1,
                                        assignments);
        if (!assignments->len)
            return false;
        int64_t job_count = nm_assignment_count_fitting_jobs(
            nm_assignments_get_assignment(assignments, 0), plan->cluster->settings);
        placed = nm_plan_split_demand(plan, demand, job_count);
        allocate_assignments(plan, placed, assignments);
        nm_plan_commit_demand(plan, placed);
    }
    return true;
}

/* Jobs without GPUs are assigned a GPU node that is not admitted yet only after all queued jobs are
 * placed, so that they cannot displace the jobs for which the node was launched. */
static void place_jobs_on_spare_gpu_nodes(placer_t *placer)
{
    if (!nm_node_search_include_gpu_nodes(placer->node_search))
        return;
    g_autoptr(GArray) assignments = g_array_new(false, false, sizeof(nm_assignment_t));
    for (guint i = 0; i < placer->node_requests->len; i++) {
        nm_node_request_t *request = nm_node_requests_get_request(placer->node_requests, i);
        if (!nm_node_request_is_gang(request) && request->demand->subrequest->max_nodes == 1 &&
            assign_jobs_to_free_resources(placer, request->demand, assignments))
            request->demand = NULL;
    }
    nm_node_requests_remove_resolved_requests(placer->node_requests);
}

/* A heterogeneous job's total cost is charged to the budgets of every component. */
static void set_budget_fields(nm_plan_t *plan, nm_demand_t *demand)
{
    const nm_budget_table_t *budgets = plan->cluster->budgets;
    demand->balances = nm_budget_table_get_job_balances(budgets, demand->job);
    demand->budgeted_s = demand->job->time_limit_s;
    if (!demand->components)
        return;
    GPtrArray *balances = nm_arena_alloc_list(plan->arena);
    NM_EACH (const nm_job_t, component, demand->components) {
        nm_balances_add_distinct_entries(balances,
                                         nm_budget_table_get_job_balances(budgets, component));
        bool has_limit = demand->budgeted_s && component->time_limit_s;
        demand->budgeted_s = has_limit ? MAX(demand->budgeted_s, component->time_limit_s) : 0;
    }
    demand->balances = balances;
}

/* Adds a demand for each queue entry, and returns the eligible ones in a list that PLAN owns. */
static GPtrArray *add_queue_demands(nm_plan_t *plan, const nm_queue_t *queue)
{
    GPtrArray *eligible_demands = nm_arena_alloc_list(plan->arena);
    for (guint i = 0; i < queue->entries->len; i++) {
        const nm_queue_entry_t *entry = &g_array_index(queue->entries, nm_queue_entry_t, i);
        nm_demand_t prototype = {
            .job = entry->job,
            .components = entry->components,
            .job_count = nm_job_count_array_tasks(entry->job),
            .queue_index = entry->queue_index,
            .rejection = entry->rejection,
        };
        set_budget_fields(plan, &prototype);
        nm_demand_t *demand = nm_plan_add_demand(plan, &prototype);
        if (!nm_demand_is_rejected(demand))
            g_ptr_array_add(eligible_demands, demand);
    }
    return eligible_demands;
}

/* Places DEMANDS, and sets the node_requests and deadline_s of RESULT. */
static void place_eligible_demands(nm_placement_result_t *result, const GPtrArray *demands,
                                   const nm_placement_policy_t *policy)
{
    nm_plan_t *plan = result->plan;
    const nm_cluster_state_t *cluster = plan->cluster;
    g_autoptr(nm_node_search_t) node_search = nm_node_search_new(plan, result->cordon);
    g_autoptr(nm_placement_search_t) placements = nm_placement_search_new(plan, node_search);
    g_autoptr(nm_variant_cache_t) variants = nm_variant_cache_new(cluster, plan->arena);
    g_autoptr(nm_slurm_limit_usage_t) slurm_usage =
        nm_slurm_limit_usage_new(cluster->snapshot, cluster->profiles);
    g_autoptr(nm_job_admission_t) admission =
        nm_job_admission_new(cluster, policy->cost_rejections, policy->placeholders_complete);
    placer_t placer = {
        .plan = plan,
        .node_requests = result->node_requests,
        .node_search = node_search,
        .slurm_usage = slurm_usage,
        .candidate_search = {plan, variants, placements, admission, slurm_usage},
        .cloud_nodes = nm_arena_alloc_list(plan->arena),
    };
    NM_EACH (nm_demand_t, demand, demands)
        place_demand(&placer, demand);
    place_jobs_on_spare_gpu_nodes(&placer);
    result->deadline_s = nm_job_admission_get_deadline_s(admission);
}

nm_placement_result_t *nm_place_demands(const nm_plan_t *checkpoint, const nm_queue_t *queue,
                                        const nm_placement_policy_t *policy)
{
    nm_plan_t *plan = nm_plan_copy(checkpoint);
    const GPtrArray *demands = add_queue_demands(plan, queue);
    nm_placement_result_t *result = g_new(nm_placement_result_t, 1);
    *result = (nm_placement_result_t){
        .plan = plan,
        .node_requests = g_array_new(false, false, sizeof(nm_node_request_t)),
        .cordon = nm_cordon_new(plan, demands, policy->arrival_patterns, policy->is_cordon_enabled),
        .deadline_s = NM_UNLIMITED,
    };
    if (demands->len)
        place_eligible_demands(result, demands, policy);
    return result;
}

void nm_placement_result_free(nm_placement_result_t *result)
{
    nm_cordon_free(result->cordon);
    g_array_unref(result->node_requests);
    nm_plan_free(result->plan);
    g_free(result);
}
