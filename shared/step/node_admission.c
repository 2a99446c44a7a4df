#include "shared/step/node_admission.h"

#include "shared/base/timer.h"
#include "shared/step/update_list.h"

/* The maximum length of `competitors`, which has one demand per subrequest of the jobs that are
 * assigned to lower-weight nodes that are not admitted yet. */
constexpr int MAX_COMPETING_DEMANDS = 64;
/* Multiplies timeouts.admit_wait if a job without GPUs could start on a GPU node, because that
 * would cause the launch of a second GPU node. */
constexpr int GPU_WAIT_FACTOR = 8;
/* A node with is_contended stays drained for at most this multiple of fleet->boot_s plus
 * timeouts.admit_wait, so that the competing job can start on its own assigned node. */
constexpr int CONTENTION_WAIT_BOOTS = 2;

static bool is_node_ready(const nm_plan_node_t *node)
{
    return node->base.slurm_node && !(node->base.instance && node->base.instance->dns_pending);
}

/* True if a job assigned to NODE also needs a node that is not ready. If NODE were admitted before
 * that node, smaller jobs would start on NODE. */
static bool has_unready_gang_member(const nm_plan_node_t *node)
{
    NM_EACH (const nm_demand_t, demand, node->demands)
        NM_EACH (const nm_plan_node_t, member, demand->nodes)
            if (demand->job && !is_node_ready(member))
                return true;
    return false;
}

/* Whether NODE has a job with a lower priority than COMPETITOR and a different subrequest. */
static bool has_displaceable_job(const nm_plan_node_t *node, const nm_demand_t *competitor)
{
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (demand->job && demand->queue_index > competitor->queue_index &&
            demand->subrequest != competitor->subrequest)
            return true;
    return false;
}

/* Whether the admission of NODE must wait because one of COMPETITORS, whose own node is not
 * admitted yet, could start on NODE and displace a job assigned to NODE. */
static bool is_awaiting_earlier_nodes(const nm_settings_t *settings, const nm_plan_node_t *node,
                                      const GPtrArray *competitors, nm_timer_t *timer)
{
    int64_t wait_s = 0;
    NM_EACH (const nm_demand_t, competitor, competitors) {
        const nm_subrequest_t *subrequest = competitor->subrequest;
        nm_node_requirements_t requirements = nm_subrequest_get_requirements(
            subrequest, nm_integer_divide_round_up(subrequest->units, subrequest->max_nodes));
        bool wastes_gpus =
            nm_cluster_node_has_gpus(&node->base) && !requirements.minimum.amount[NM_GPUS];
        if (nm_cluster_is_profile_feasible(node->base.profile, &requirements, subrequest->usable) &&
            has_displaceable_job(node, competitor))
            wait_s = MAX(wait_s, settings->admit_wait_s * (wastes_gpus ? GPU_WAIT_FACTOR : 1));
    }
    return wait_s &&
           !nm_timer_has_reached_deadline(
               timer, nm_cluster_node_get_join_time_s(&node->base, timer->now_s) + wait_s);
}

/* Adds the demands of NODE's single-node jobs to COMPETITORS, which keeps only the highest-priority
 * demand of each subrequest. */
static void add_competing_demands(GPtrArray *competitors, const nm_plan_node_t *node)
{
    NM_EACH (nm_demand_t, demand, node->demands) {
        if (!demand->job || demand->nodes->len > 1)
            continue;
        nm_demand_t **listed = NULL;
        for (guint i = 0; i < competitors->len && !listed; i++)
            if (((nm_demand_t *)competitors->pdata[i])->subrequest == demand->subrequest)
                listed = (nm_demand_t **)&competitors->pdata[i];
        if (listed && demand->queue_index < (*listed)->queue_index)
            *listed = demand;
        else if (!listed && competitors->len < MAX_COMPETING_DEMANDS)
            g_ptr_array_add(competitors, demand);
    }
}

static bool is_awaiting_competing_job(const nm_cluster_state_t *cluster, const nm_plan_node_t *node,
                                      nm_timer_t *timer)
{
    if (!node->is_contended)
        return false;
    int64_t since_s = node->base.schedulability == NM_NODE_PROVISIONING
                          ? nm_cluster_node_get_join_time_s(&node->base, cluster->now_s)
                          : node->base.instance->state_since_s;
    const nm_demand_t *first = node->demands->len ? node->demands->pdata[0] : NULL;
    if (first && first->job)
        since_s = MAX(since_s, first->job->eligible_s);
    return !nm_timer_has_reached_deadline(timer,
                                          since_s + CONTENTION_WAIT_BOOTS * cluster->fleet->boot_s +
                                              cluster->settings->admit_wait_s);
}

static bool is_uncordon_due(const nm_cluster_state_t *cluster, const nm_plan_node_t *node,
                            nm_timer_t *timer)
{
    if (node->base.schedulability != NM_NODE_CORDONED || node->base.reason.code)
        return false;
    if (node->should_cordon)
        return node->demands->len && !is_awaiting_competing_job(cluster, node, timer);
    return !nm_plan_node_is_spare(node) || node->base.instance->state != NM_DRAINING;
}

/* A draining node that is not resumed is about to be retired, so its weight is irrelevant. */
static bool is_weight_outdated(const nm_cluster_node_t *node, bool is_resumed)
{
    return node->instance && node->slurm_node && nm_cluster_node_is_assignable(node) &&
           (is_resumed || node->instance->state != NM_DRAINING) &&
           node->slurm_node->weight != node->weight;
}

static void add_admissible_nodes(const nm_plan_t *plan, GString *node_names, nm_timer_t *timer)
{
    g_autoptr(GPtrArray) nodes = nm_plan_list_provisioning_nodes(plan);
    g_autoptr(GPtrArray) competitors = g_ptr_array_new();
    NM_EACH (const nm_plan_node_t, node, nodes) {
        if (is_node_ready(node) && !has_unready_gang_member(node) &&
            !is_awaiting_competing_job(plan->cluster, node, timer) &&
            !is_awaiting_earlier_nodes(plan->cluster->settings, node, competitors, timer))
            nm_comma_list_append_item(node_names, node->base.slurm_node->name);
        else
            add_competing_demands(competitors, node);
    }
}

int64_t nm_admit_nodes(const nm_plan_t *plan, GPtrArray *slurm_updates)
{
    nm_timer_t timer = nm_timer_new(plan->cluster->now_s);
    g_autoptr(GString) resumed_names = g_string_new(NULL);
    bool has_ready_node = false;
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        const nm_cluster_node_t *base = &node->base;
        bool is_resumed = is_uncordon_due(plan->cluster, node, &timer);
        if (is_weight_outdated(base, is_resumed))
            nm_update_list_add_update(slurm_updates, NM_SLURM_SET_WEIGHT, base->slurm_node->name,
                                      NULL, base->weight);
        if (is_resumed)
            nm_comma_list_append_item(resumed_names, base->slurm_node->name);
        has_ready_node |= base->schedulability == NM_NODE_PROVISIONING && is_node_ready(node);
    }
    if (has_ready_node)
        add_admissible_nodes(plan, resumed_names, &timer);
    if (resumed_names->len)
        nm_update_list_add_update(slurm_updates, NM_SLURM_RESUME, resumed_names->str, NULL, 0);
    return timer.deadline_s;
}
