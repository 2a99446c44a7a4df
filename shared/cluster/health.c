#include "shared/cluster/health.h"

/* Timeout for nodes to register again after slurmctld starts. */
constexpr int REREGISTER_TIMEOUT_S = 60;
/* Slurm reports a node as unresponsive for a few seconds after it is resumed. */
constexpr int UNRESPONSIVE_GRACE_S = 10;
/* Timeout for the join script to set the node's Comment, which requires a registered node. */
constexpr int COMMENT_TIMEOUT_S = 5;
constexpr int MIN_OUTAGE_NODES = 3;

/* Returns false if SINCE_S or DURATION_S is NM_UNLIMITED. */
static bool has_duration_elapsed(nm_timer_t *timer, int64_t since_s, int64_t duration_s)
{
    return since_s != NM_UNLIMITED && duration_s != NM_UNLIMITED &&
           nm_timer_has_reached_deadline(timer, since_s + duration_s);
}

static nm_node_health_t build_retiring_health(nm_node_reason_t reason, bool has_failed)
{
    return (nm_node_health_t){NM_NODE_RETIRING, reason, .has_failed = has_failed};
}

/* Preserves the state_reason of an instance that is already draining. */
static nm_node_health_t classify_draining_node(const nm_cluster_node_t *node)
{
    bool needs_reason = !node->instance->state_reason && node->slurm_node;
    return build_retiring_health(
        (nm_node_reason_t){.code = needs_reason ? NM_NODE_REASON_IDLE : NM_NODE_REASON_STORED},
        false);
}

static bool has_interruption_notice(const nm_cluster_node_t *node)
{
    const char *reason = node->slurm_node ? node->slurm_node->reason : NULL;
    return node->instance->interruption_notified ||
           (reason && g_str_has_prefix(reason, NM_NOTICE_REASON));
}

/* Returns why the instance of NODE must be retired even if it is healthy. */
static nm_node_reason_t find_removal_reason(const nm_cluster_state_t *cluster,
                                            const nm_cluster_node_t *node, nm_timer_t *timer)
{
    const nm_instance_t *instance = node->instance;
    if (has_interruption_notice(node))
        return (nm_node_reason_t){.code = NM_NODE_REASON_INTERRUPTION_NOTICE};
    if (instance->deletion_requested)
        return (nm_node_reason_t){NM_NODE_REASON_DELETION_REQUESTED,
                                  .detail = instance->state_reason};
    if (instance->outdated || !node->offer)
        return (nm_node_reason_t){.code = NM_NODE_REASON_OUTDATED};
    if (node->offer->ends_s && nm_timer_has_reached_deadline(timer, node->offer->ends_s))
        return (nm_node_reason_t){.code = NM_NODE_REASON_RESERVATION_ENDED};
    if (nm_budget_is_exhausted(cluster->fleet))
        return (nm_node_reason_t){.code = NM_NODE_REASON_BUDGET_SPENT};
    const char *partition = nm_access_policy_find_disabling_partition(cluster->access, node->offer);
    if (partition)
        return (nm_node_reason_t){NM_NODE_REASON_UNMARKED_PARTITION, .detail = partition};
    return (nm_node_reason_t){};
}

static nm_node_reason_t find_boot_failure_reason(const nm_cluster_node_t *node)
{
    const nm_node_t *slurm_node = node->slurm_node;
    const nm_offer_t *offer = node->offer;
    if (nm_comma_list_has_item(slurm_node->features, NM_FAILED_FEATURE))
        return (nm_node_reason_t){NM_NODE_REASON_BOOT_FAILED, .detail = slurm_node->comment};
    if (nm_comma_list_has_item(slurm_node->features, NM_SITE_FEATURE))
        return (nm_node_reason_t){.code = NM_NODE_REASON_SITE_FEATURE};
    if (slurm_node->cpus < offer->cpus)
        return (nm_node_reason_t){NM_NODE_REASON_MISSING_RESOURCE, "CPUs", slurm_node->cpus,
                                  offer->cpus};
    NM_EACH (const nm_gres_t, gres, offer->gres) {
        int64_t found_count = nm_gres_get_count(node->profile->gres, gres->name, NULL);
        if (found_count < gres->count)
            return (nm_node_reason_t){NM_NODE_REASON_MISSING_RESOURCE,
                                      g_str_equal(gres->name, "gpu") ? "GPUs" : gres->name,
                                      found_count, gres->count};
    }
    if (slurm_node->invalid || slurm_node->down)
        return (nm_node_reason_t){slurm_node->invalid ? NM_NODE_REASON_INVALID
                                                      : NM_NODE_REASON_DOWN,
                                  .detail = slurm_node->reason};
    return (nm_node_reason_t){};
}

/* Returns when the last job of a COMPLETING node ended, or NM_UNLIMITED if NODE is not
 * COMPLETING or a job still runs. The result is at least last_busy_s, because the end_s of a job
 * that is cancelled while suspended is its suspension time. */
static int64_t get_completing_since_s(const nm_cluster_node_t *node)
{
    int64_t since_s = node->slurm_node->last_busy_s;
    NM_EACH (const nm_job_t, job, node->running_jobs)
        since_s = MAX(since_s, job->end_s ? job->end_s : NM_UNLIMITED);
    return node->slurm_node->completing && since_s ? since_s : NM_UNLIMITED;
}

/* Whether NODE was drained or set DOWN within timeouts.boot of its launch. The circuit breaker must
 * count such nodes: a broken prolog drains every new node, and each would be replaced at once. */
static bool has_failed_within_boot_timeout(const nm_cluster_state_t *cluster,
                                           const nm_cluster_node_t *node)
{
    return node->slurm_node->reason_s <
           node->instance->requested_s + cluster->settings->boot_timeout_s;
}

static bool has_nodemgr_reason(const nm_node_t *slurm_node)
{
    return slurm_node->reason && g_str_has_prefix(slurm_node->reason, NM_REASON_PREFIX);
}

static nm_node_health_t classify_drained_node(const nm_cluster_state_t *cluster,
                                              const nm_cluster_node_t *node, nm_timer_t *timer)
{
    const nm_node_t *slurm_node = node->slurm_node;
    /* Slurm 22.05 discards the reason with which a node registers. */
    if (!slurm_node->reason || has_nodemgr_reason(slurm_node))
        return (nm_node_health_t){.schedulability = node->instance->state <= NM_JOINING
                                                        ? NM_NODE_PROVISIONING
                                                        : NM_NODE_CORDONED};
    int64_t timeout_s = cluster->settings->drain_timeout_s;
    if (nm_cluster_node_is_empty(node) &&
        has_duration_elapsed(timer, MAX(slurm_node->reason_s, slurm_node->last_busy_s), timeout_s))
        return build_retiring_health((nm_node_reason_t){NM_NODE_REASON_DRAIN_TIMEOUT,
                                                        slurm_node->reason, .limit = timeout_s},
                                     true);
    return (nm_node_health_t){NM_NODE_UNAVAILABLE,
                              {NM_NODE_REASON_DRAINED_EXTERNALLY, .detail = slurm_node->reason},
                              .has_failed = has_failed_within_boot_timeout(cluster, node)};
}

/* A reconfigure makes Slurm 22.05 count a dynamic node's jobs twice. After they end, the node stays
 * allocated without a job, and cannot be deleted until it is DOWN. */
static bool is_allocated_without_jobs(const nm_cluster_node_t *node)
{
    const nm_node_t *slurm_node = node->slurm_node;
    return slurm_node->allocated && slurm_node->drained && !slurm_node->used_cpus &&
           !node->running_jobs->len;
}

/* Whether the failure of NODE counts towards its offer's circuit breaker. False if the node
 * responds again after an outage, or if an admin set it DOWN or rebooted it later than
 * timeouts.boot after its launch. */
static bool is_offer_failure(const nm_cluster_state_t *cluster, const nm_cluster_node_t *node)
{
    const nm_node_t *slurm_node = node->slurm_node;
    if (!slurm_node->down || slurm_node->invalid)
        return true;
    if (g_strcmp0(slurm_node->reason, "Not responding") == 0)
        return slurm_node->unresponsive;
    return has_failed_within_boot_timeout(cluster, node) ||
           g_strcmp0(slurm_node->reason, "Node unexpectedly rebooted") == 0;
}

static bool is_awaiting_failure_comment(const nm_cluster_node_t *node, nm_timer_t *timer)
{
    return nm_comma_list_has_item(node->slurm_node->features, NM_FAILED_FEATURE) &&
           !node->slurm_node->comment && node->instance->state <= NM_JOINING &&
           !has_duration_elapsed(timer, nm_cluster_node_get_join_time_s(node, timer->now_s),
                                 COMMENT_TIMEOUT_S);
}

static nm_node_health_t classify_registered_node(const nm_cluster_state_t *cluster,
                                                 const nm_cluster_node_t *node, nm_timer_t *timer)
{
    const nm_node_t *slurm_node = node->slurm_node;
    nm_node_reason_t removal_reason = find_removal_reason(cluster, node, timer);
    int64_t timeout_s = cluster->settings->drain_timeout_s;
    if (has_duration_elapsed(timer, get_completing_since_s(node), timeout_s))
        return (nm_node_health_t){NM_NODE_RETIRING,
                                  {NM_NODE_REASON_COMPLETING_TIMEOUT, .limit = timeout_s},
                                  .has_failed = true,
                                  .is_stuck = true};
    /* A DOWN state that nodemgr set is not a new failure: any failure was counted when the node
     * was drained. */
    if (node->instance->state == NM_DRAINING &&
        (is_allocated_without_jobs(node) || (slurm_node->down && has_nodemgr_reason(slurm_node)))) {
        nm_node_health_t health = classify_draining_node(node);
        health.is_stuck = is_allocated_without_jobs(node);
        return health;
    }
    if (removal_reason.code)
        return build_retiring_health(removal_reason, false);
    if (is_awaiting_failure_comment(node, timer) ||
        (cluster->freeze_reason.code && slurm_node->unresponsive))
        return (nm_node_health_t){.schedulability = NM_NODE_UNAVAILABLE};
    nm_node_reason_t defect = find_boot_failure_reason(node);
    if (defect.code)
        return build_retiring_health(defect, is_offer_failure(cluster, node));
    if (slurm_node->drained)
        return classify_drained_node(cluster, node, timer);
    return (nm_node_health_t){.schedulability = NM_NODE_SCHEDULABLE};
}

static nm_node_health_t classify_unregistered_node(const nm_cluster_state_t *cluster,
                                                   const nm_cluster_node_t *node, nm_timer_t *timer)
{
    const nm_instance_t *instance = node->instance;
    int64_t timeout_s = cluster->settings->boot_timeout_s;
    int64_t controller_started_s = cluster->snapshot->controller_started_s;
    nm_node_reason_t removal_reason = find_removal_reason(cluster, node, timer);
    if (instance->state == NM_DRAINING)
        return classify_draining_node(node);
    if (instance->state >= NM_JOINING) {
        if (!has_duration_elapsed(timer, controller_started_s, REREGISTER_TIMEOUT_S))
            return (nm_node_health_t){.schedulability = NM_NODE_UNAVAILABLE};
        return build_retiring_health((nm_node_reason_t){.code = NM_NODE_REASON_MISSING_IN_SLURM},
                                     false);
    }
    /* A Slurm node with the instance's name runs a job, but lacks NM_FEATURE. */
    if (node->running_jobs->len)
        return (nm_node_health_t){.schedulability = NM_NODE_UNAVAILABLE};
    if (removal_reason.code)
        return build_retiring_health(removal_reason, false);
    if (!has_duration_elapsed(timer, instance->requested_s, timeout_s) ||
        !has_duration_elapsed(timer, controller_started_s, MIN(timeout_s, REREGISTER_TIMEOUT_S)))
        return (nm_node_health_t){.schedulability = NM_NODE_PROVISIONING};
    nm_node_reason_code_t code = instance->state == NM_REQUESTED ? NM_NODE_REASON_CREATE_TIMEOUT
                                                                 : NM_NODE_REASON_BOOT_TIMEOUT;
    return build_retiring_health((nm_node_reason_t){code, .limit = timeout_s}, true);
}

/* Whether the provider's listing omits the machine of NODE, but Slurm has not confirmed the
 * loss. A listing also omits a running machine whose tags were removed or that the credentials
 * cannot access. Confirmation requires the node to be unresponsive after UNRESPONSIVE_GRACE_S,
 * because a resume or a slurmctld restart makes a node unresponsive briefly. */
static bool is_loss_unconfirmed(const nm_cluster_state_t *cluster, const nm_cluster_node_t *node,
                                nm_timer_t *timer)
{
    const nm_instance_t *instance = node->instance;
    const nm_node_t *slurm_node = node->slurm_node;
    if (!instance->unlisted || !slurm_node || has_interruption_notice(node) ||
        cluster->snapshot->pings_disabled ||
        (instance->deletion_requested && slurm_node->drained && nm_cluster_node_is_empty(node)))
        return false;
    return !slurm_node->unresponsive || instance->state != NM_DRAINING ||
           !has_duration_elapsed(timer,
                                 MAX(slurm_node->reason_s, cluster->snapshot->controller_started_s),
                                 UNRESPONSIVE_GRACE_S);
}

nm_node_health_t nm_health_classify_node(const nm_cluster_state_t *cluster,
                                         const nm_cluster_node_t *node, nm_timer_t *timer)
{
    const nm_instance_t *instance = node->instance;
    if (instance->state == NM_DESTROYING)
        return (nm_node_health_t){.schedulability = NM_NODE_UNAVAILABLE};
    if (instance->state == NM_STOPPED) {
        nm_node_reason_t reason = find_removal_reason(cluster, node, timer);
        return (nm_node_health_t){reason.code ? NM_NODE_RETIRING : NM_NODE_UNAVAILABLE,
                                  .reason = reason};
    }
    if (is_loss_unconfirmed(cluster, node, timer))
        return (nm_node_health_t){NM_NODE_UNAVAILABLE, .reason.code = NM_NODE_REASON_UNLISTED};
    /* The helper has stored why the machine was lost, and has already counted any failure. */
    if (instance->lost)
        return build_retiring_health(
            (nm_node_reason_t){NM_NODE_REASON_LOST, .detail = instance->state_reason}, false);
    return node->slurm_node ? classify_registered_node(cluster, node, timer)
                            : classify_unregistered_node(cluster, node, timer);
}

nm_rejection_t nm_health_detect_outage(const nm_cluster_state_t *cluster, nm_timer_t *timer)
{
    int admitted_count = 0, unreachable_count = 0;
    NM_EACH (const nm_cluster_node_t, node, cluster->nodes) {
        const nm_instance_t *instance = node->instance;
        const nm_node_t *slurm_node = node->slurm_node;
        if (!instance || !slurm_node || instance->lost || instance->state < NM_IDLE ||
            instance->state > NM_DRAINING)
            continue;
        admitted_count++;
        unreachable_count +=
            slurm_node->unresponsive &&
            (slurm_node->down || instance->state == NM_DRAINING ||
             has_duration_elapsed(timer, instance->state_since_s, UNRESPONSIVE_GRACE_S));
    }
    if (unreachable_count < MIN_OUTAGE_NODES || 2 * unreachable_count < admitted_count)
        return (nm_rejection_t){};
    return (nm_rejection_t){NM_REJECTION_FROZEN, .value = unreachable_count,
                            .limit = admitted_count};
}
