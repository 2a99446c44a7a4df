#include "shared/plan/plan.h"

#include "shared/plan/budget_retirement.h"
#include "shared/plan/launch_deferral.h"
#include "shared/plan/placement.h"
#include "shared/plan/predictive_launch.h"
#include "shared/plan/priority_drain.h"
#include "shared/plan/provision.h"
#include "shared/plan/static_capacity.h"

constexpr int MAX_PROVISIONING_ROUNDS = 6;

/* The reason to place the queue again, on the existing nodes plus the launches already planned.
 * NM_REPLAN_PREDICTIVE_LAUNCH and NM_REPLAN_CORDON_BLOCKS_JOB each occur at most once in a pass,
 * and MAX_PROVISIONING_ROUNDS bounds the other reasons. */
typedef enum {
    NM_REPLAN_NONE,
    NM_REPLAN_PREDICTIVE_LAUNCH, /* a larger node was launched for a steadily arriving job class */
    NM_REPLAN_CORDON_BLOCKS_JOB, /* a job was denied both a cordoned node and a launch */
    /* A gang rejected for its cost was assigned resources that later jobs could use. */
    NM_REPLAN_COST_LIMIT,
    NM_REPLAN_FREE_TASKS, /* Slurm's task distribution may differ from the solver's */
} nm_replan_reason_t;

/* The state that persists between iterations of the replan loop, excluding the launches. */
typedef struct {
    nm_placement_policy_t policy;
    nm_cost_rejections_t *cost_rejections;
    int provisioning_round_count;
    bool has_free_tasks; /* has_flexible_placement() in the first provisioning round */
    int64_t deadline_s;
} replan_state_t;

/* Whether Slurm may place the jobs of REQUESTS differently from the solver. The solver keeps the
 * task counts of each node request, but Slurm spreads the tasks of a job with a variable node
 * count over any free resources. Also, an exclusive user's later jobs may fit on the nodes of
 * that user's earlier jobs, although the solver packs them separately. */
static bool has_flexible_placement(const nm_cluster_state_t *cluster, const GArray *requests)
{
    for (guint i = 0; i < requests->len; i++) {
        const nm_subrequest_t *subrequest =
            nm_node_requests_get_request(requests, i)->demand->subrequest;
        if (subrequest->max_nodes > 1 && subrequest->units > subrequest->min_nodes)
            return true;
    }
    return cluster->has_exclusive_users;
}

/* Runs launch deferral and predictive launch, which apply only to the first placement of a pass. */
static nm_replan_reason_t defer_or_predict_launches(replan_state_t *state,
                                                    nm_placement_result_t *placement)
{
    GArray *requests = placement->node_requests;
    int64_t deferral_end_s = nm_launch_deferral_get_end_s(placement->plan, requests);
    if (deferral_end_s != NM_UNLIMITED) {
        state->deadline_s = MIN(state->deadline_s, deferral_end_s);
        for (guint i = 0; i < requests->len; i++)
            nm_node_requests_get_request(requests, i)->demand->rejection.code =
                NM_REJECTION_LAUNCH_DEFERRED;
        nm_node_requests_remove_resolved_requests(requests);
    }
    return nm_plan_predictive_launches(placement->plan, requests, state->policy.arrival_patterns)
               ? NM_REPLAN_PREDICTIVE_LAUNCH
               : NM_REPLAN_NONE;
}

static nm_replan_reason_t run_provisioning_round(replan_state_t *state,
                                                 nm_placement_result_t *placement)
{
    nm_plan_t *plan = placement->plan;
    if (state->provisioning_round_count++ == 0)
        state->has_free_tasks = has_flexible_placement(plan->cluster, placement->node_requests);
    guint initial_node_count = plan->nodes->len;
    nm_provision_nodes(plan, placement->node_requests);

    bool has_rounds_left = state->provisioning_round_count < MAX_PROVISIONING_ROUNDS;
    bool has_new_cost_rejection =
        has_rounds_left && nm_cost_rejections_add_rejected_demands(state->cost_rejections, plan);
    if (nm_cordon_has_blocked_job(placement->cordon))
        return NM_REPLAN_CORDON_BLOCKS_JOB;
    if (has_new_cost_rejection)
        return NM_REPLAN_COST_LIMIT;
    if (has_rounds_left && state->has_free_tasks && plan->nodes->len > initial_node_count)
        return NM_REPLAN_FREE_TASKS;
    return NM_REPLAN_NONE;
}

/* Repeats placement and provisioning while there is a replan reason, and returns the last
 * placement. The launches of earlier iterations accumulate in CHECKPOINT. */
static nm_placement_result_t *run_replan_loop(replan_state_t *state, nm_plan_t *checkpoint,
                                              const nm_queue_t *queue)
{
    for (bool is_first = true;; is_first = false) {
        g_autoptr(nm_placement_result_t) placement =
            nm_place_demands(checkpoint, queue, &state->policy);
        state->deadline_s = MIN(state->deadline_s, placement->deadline_s);
        nm_replan_reason_t reason =
            is_first ? defer_or_predict_launches(state, placement) : NM_REPLAN_NONE;
        if (reason == NM_REPLAN_NONE)
            reason = run_provisioning_round(state, placement);
        if (reason == NM_REPLAN_NONE)
            return g_steal_pointer(&placement);
        if (reason == NM_REPLAN_CORDON_BLOCKS_JOB)
            state->policy.is_cordon_enabled = false;
        nm_plan_copy_new_launches(checkpoint, placement->plan);
    }
}

static void apply_cordons(nm_plan_t *plan, const GArray *decisions)
{
    for (guint i = 0; i < decisions->len; i++) {
        const nm_cordon_decision_t *decision = &g_array_index(decisions, nm_cordon_decision_t, i);
        nm_plan_node_t *node = plan->nodes->pdata[decision->node_index];
        node->should_cordon = decision->should_cordon;
        node->is_contended = decision->is_contended;
    }
}

static void drain_aborted_nodes(nm_plan_t *plan, const GArray *node_indexes)
{
    for (guint i = 0; i < node_indexes->len; i++) {
        nm_plan_node_t *node = plan->nodes->pdata[g_array_index(node_indexes, guint, i)];
        node->base.reason.code = NM_NODE_REASON_ABORTED_START;
    }
}

nm_plan_result_t *nm_plan_build_result(const nm_cluster_state_t *cluster,
                                       const nm_offer_inventory_t *inventory,
                                       const nm_queue_t *queue, bool placeholders_complete)
{
    g_autoptr(nm_plan_t) checkpoint = nm_plan_static_capacity(cluster, inventory);
    nm_cordon_deprioritize_idle_nodes(checkpoint);
    guint static_plan_node_count = checkpoint->nodes->len;

    g_autoptr(nm_arrival_patterns_t) patterns = nm_arrival_detect_patterns(cluster, inventory);
    g_autoptr(nm_cost_rejections_t) cost_rejections = nm_cost_rejections_new();
    replan_state_t state = {
        .policy = {patterns, cost_rejections, .is_cordon_enabled = true,
                   .placeholders_complete = placeholders_complete},
        .cost_rejections = cost_rejections,
        .deadline_s = NM_UNLIMITED,
    };
    g_autoptr(nm_placement_result_t) placement = run_replan_loop(&state, checkpoint, queue);
    nm_plan_t *plan = g_steal_pointer(&placement->plan);
    nm_plan_cancel_unused_launches(plan, static_plan_node_count);
    nm_restriction_result_t restrictions = nm_plan_decide_job_restrictions(plan);
    nm_plan_cancel_unused_launches(plan, static_plan_node_count);
    state.deadline_s = MIN(state.deadline_s, restrictions.deadline_s);
    int64_t funding_deadline_s = nm_budget_retirement_mark_nodes(plan);
    state.deadline_s = MIN(state.deadline_s, funding_deadline_s);

    g_autoptr(GArray) drains = nm_select_priority_drains(plan, placement->node_requests);
    nm_plan_apply_priority_drains(plan, drains);
    g_autoptr(GArray) cordons = nm_select_cordons(placement->cordon);
    apply_cordons(plan, cordons);
    g_autoptr(nm_backoff_detection_t) detection = nm_detect_job_backoffs(plan);
    drain_aborted_nodes(plan, detection->aborted_node_indexes);

    nm_plan_result_t *result = g_new(nm_plan_result_t, 1);
    *result = (nm_plan_result_t){plan, g_array_ref(detection->backoffs), restrictions,
                                 MIN(state.deadline_s, detection->deadline_s)};
    return result;
}

void nm_plan_result_free(nm_plan_result_t *result)
{
    nm_plan_free(result->plan);
    g_array_unref(result->job_backoffs);
    g_ptr_array_unref(result->restrictions.demands);
    nm_allowance_free(result->restrictions.allowance);
    g_free(result);
}
