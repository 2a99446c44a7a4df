#include "shared/step/step.h"

#include "shared/step/fleet_update_builder.h"
#include "shared/step/job_comments.h"
#include "shared/step/node_admission.h"
#include "shared/step/placeholder_nodes.h"
#include "shared/step/report_builder.h"
#include "shared/step/restriction_updates.h"
#include "shared/step/retire.h"
#include "shared/step/update_list.h"

/* Launches are not deferred if the pass has more Slurm updates than this, excluding job comments
 * and job costs, because applying the updates delays the next pass. */
constexpr guint MAX_UPDATES_FOR_DEFERRAL = 10;

static int compare_operations(const void *left, const void *right)
{
    const nm_slurm_update_t *a = *(nm_slurm_update_t *const *)left;
    const nm_slurm_update_t *b = *(nm_slurm_update_t *const *)right;
    return (int)a->operation - (int)b->operation;
}

static void end_requeue_delays(const nm_queue_t *queue, GPtrArray *slurm_updates)
{
    NM_EACH (const nm_job_t, job, queue->undelayed_jobs)
        nm_update_list_add_update(slurm_updates, NM_SLURM_END_REQUEUE_DELAY, NULL, NULL, job->id);
}

static void release_bad_constraints_jobs(const nm_plan_t *plan, GPtrArray *slurm_updates)
{
    NM_EACH (const nm_demand_t, demand, plan->demands)
        if (demand->rejection.code == NM_REJECTION_BAD_CONSTRAINTS)
            nm_update_list_add_update(slurm_updates, NM_SLURM_RELEASE_JOB, NULL, NULL,
                                      demand->job->id);
}

nm_actions_t *nm_step(const nm_snapshot_t *snapshot, const nm_fleet_t *fleet,
                      const nm_settings_t *settings, int64_t now_s)
{
    GPtrArray *slurm_updates = g_ptr_array_new_with_free_func(nm_slurm_update_free);
    bool placeholders_complete = nm_repair_placeholder_nodes(snapshot, settings, slurm_updates);

    g_autoptr(nm_cluster_state_t) cluster =
        nm_build_cluster_state(snapshot, fleet, settings, now_s);
    g_autoptr(nm_offer_inventory_t) inventory = nm_build_offer_inventory(cluster);
    g_autoptr(nm_queue_t) queue = nm_build_queue(cluster);
    g_autoptr(nm_plan_result_t) result =
        nm_plan_build_result(cluster, inventory, queue, placeholders_complete);

    nm_fleet_update_t *fleet_update = nm_plan_result_build_fleet_update(result);
    int64_t admission_deadline_s = nm_admit_nodes(result->plan, slurm_updates);
    int64_t retirement_deadline_s = nm_retire_nodes(result->plan, fleet_update, slurm_updates);
    nm_restriction_updates_append_planned_changes(result, slurm_updates);
    int64_t comment_deadline_s = nm_job_comments_append_updates(result, slurm_updates);
    end_requeue_delays(queue, slurm_updates);
    /* While placeholder nodes are missing, Slurm would hold a released job again with the reason
     * BadConstraints. */
    if (placeholders_complete)
        release_bad_constraints_jobs(result->plan, slurm_updates);
    g_ptr_array_sort(slurm_updates, compare_operations);

    nm_actions_t *actions = g_new(nm_actions_t, 1);
    *actions = (nm_actions_t){fleet_update, nm_build_report(result->plan), slurm_updates,
                              nm_allowance_copy(result->restrictions.allowance), NM_UNLIMITED};
    const int64_t deadlines_s[] = {
        cluster->deadline_s,  inventory->deadline_s, queue->deadline_s, result->deadline_s,
        admission_deadline_s, retirement_deadline_s, comment_deadline_s};
    for (size_t i = 0; i < G_N_ELEMENTS(deadlines_s); i++)
        actions->next_pass_s = MIN(actions->next_pass_s, deadlines_s[i]);
    return actions;
}

void nm_actions_defer_launches(nm_actions_t *actions)
{
    guint required_count = 0;
    NM_EACH (const nm_slurm_update_t, update, actions->slurm_updates)
        required_count += update->operation < NM_SLURM_COMMENT_JOB;
    /* A new job backoff would prevent the next pass from launching nodes for its job. */
    if (required_count <= MAX_UPDATES_FOR_DEFERRAL && !actions->fleet_update->job_backoffs->len)
        g_ptr_array_set_size(actions->fleet_update->launches, 0);
}

void nm_actions_free(nm_actions_t *actions)
{
    if (!actions)
        return;
    nm_fleet_update_free(actions->fleet_update);
    nm_report_free(actions->report);
    nm_allowance_free(actions->allowance);
    g_ptr_array_unref(actions->slurm_updates);
    g_free(actions);
}

GPtrArray *nm_step_build_fallback_updates(const nm_snapshot_t *snapshot,
                                          const nm_settings_t *settings)
{
    GPtrArray *slurm_updates = g_ptr_array_new_with_free_func(nm_slurm_update_free);
    g_autofree char *cordon_reason =
        g_strconcat(NM_REASON_PREFIX ": ", nm_drain_reason_get_message(NM_DRAIN_CORDON), NULL);
    bool has_budget = settings && settings->budgets->len, has_schedulable_node = false;
    NM_EACH (const nm_node_t, node, snapshot->nodes) {
        if (!nm_comma_list_has_item(node->features, NM_FEATURE) || node->down)
            continue;
        bool is_resumed = !has_budget && nm_node_has_cordon_reason(node);
        if (is_resumed)
            nm_update_list_add_update(slurm_updates, NM_SLURM_RESUME, node->name, NULL, 0);
        else if (has_budget && !node->drained && nm_node_is_instance(node, settings))
            nm_update_list_add_update(slurm_updates, NM_SLURM_DRAIN, node->name, cordon_reason, 0);
        has_schedulable_node |= is_resumed || !(node->drained || node->future);
    }
    if (settings && has_schedulable_node)
        nm_restriction_updates_enforce_access_rules(snapshot, settings, slurm_updates);
    g_ptr_array_sort(slurm_updates, compare_operations);
    return slurm_updates;
}
