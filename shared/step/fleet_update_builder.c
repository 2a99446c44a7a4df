#include "shared/step/fleet_update_builder.h"

#include "shared/plan/static_capacity.h"
#include "shared/step/messages.h"

/* True if SHARE's job is assigned to NODE. Replanning can move a job away from the node whose
 * launch was planned for it. */
static bool is_share_assigned(const nm_plan_node_t *node, const nm_job_share_t *share)
{
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (nm_demand_has_job_share(demand, share))
            return true;
    return false;
}

static nm_launch_t *build_launch(const nm_plan_node_t *node)
{
    const nm_planned_launch_t *planned = &node->launch;
    nm_launch_t *launch = nm_launch_new();
    launch->offer = g_strdup(node->base.offer->id);
    launch->weight = node->base.weight;
    launch->reason = nm_messages_format_launch_reason(planned);
    if (planned->job) {
        launch->job = nm_job_get_parent_id(planned->job);
        launch->uid = planned->job->uid;
        launch->user = g_strdup(planned->job->user);
        launch->account = g_strdup(planned->job->account);
        launch->parent_accounts = g_strdup(planned->job->parent_accounts);
    }
    launch->gang = planned->is_gang ? g_strdup(launch->reason) : NULL;
    launch->zone = g_strdup(planned->zone);
    if (planned->job_shares)
        NM_EACH (const nm_job_share_t, share, planned->job_shares)
            if (is_share_assigned(node, share))
                g_ptr_array_add(launch->job_shares, nm_job_share_copy(share));
    return launch;
}

static nm_job_backoff_t *build_job_backoff(const nm_detected_backoff_t *detected)
{
    nm_job_backoff_t *backoff = nm_job_backoff_new();
    backoff->job_class_key = g_strdup(detected->key);
    backoff->message = nm_messages_format_job_backoff(detected);
    return backoff;
}

static GStrv list_ended_holds(const nm_cluster_state_t *cluster)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    NM_EACH (const nm_hold_t, hold, cluster->fleet->holds)
        if (nm_hold_has_ended(hold, cluster->snapshot))
            g_strv_builder_add(names, hold->name);
    return g_strv_builder_end(names);
}

static GStrv list_warm_nodes(const nm_plan_t *plan)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    NM_EACH (const nm_plan_node_t, node, plan->nodes)
        if (node->is_static && node->base.instance && node->base.instance->name)
            g_strv_builder_add(names, node->base.instance->name);
    return g_strv_builder_end(names);
}

nm_fleet_update_t *nm_plan_result_build_fleet_update(const nm_plan_result_t *result)
{
    const nm_cluster_state_t *cluster = result->plan->cluster;
    nm_fleet_update_t *update = nm_fleet_update_new();
    update->epoch = cluster->fleet->epoch;
    update->settings_digest = cluster->settings->digest;
    NM_EACH (const nm_plan_node_t, node, result->plan->nodes)
        if (node->launch.purpose)
            g_ptr_array_add(update->launches, build_launch(node));
    for (guint i = 0; i < result->job_backoffs->len; i++)
        g_ptr_array_add(update->job_backoffs, build_job_backoff(&g_array_index(
                                                  result->job_backoffs, nm_detected_backoff_t, i)));
    g_strfreev(update->ended_holds);
    update->ended_holds = list_ended_holds(cluster);
    g_strfreev(update->warm_nodes);
    update->warm_nodes = list_warm_nodes(result->plan);
    return update;
}
