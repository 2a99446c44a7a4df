#include "shared/step/retire.h"

#include "shared/base/timer.h"
#include "shared/step/messages.h"
#include "shared/step/update_list.h"

typedef struct {
    const nm_cluster_state_t *cluster;
    nm_fleet_update_t *fleet_update;
    GPtrArray *slurm_updates;
    nm_timer_t timer;
} retirer_t;

static const nm_node_reason_t NO_REASON = {};

static nm_drain_reason_t get_drain_reason(const nm_cluster_node_t *node,
                                          const nm_node_reason_t *reason)
{
    switch (reason->code) {
    case NM_NODE_REASON_STORED:
        return node->instance->drain_reason;
    case NM_NODE_REASON_IDLE:
        return NM_DRAIN_IDLE;
    case NM_NODE_REASON_PRIORITY_DRAIN:
        return NM_DRAIN_PRIORITY;
    default:
        return NM_DRAIN_OTHER;
    }
}

/* Adds a transition of NODE's instance to STATE. Adds none if the instance is already in STATE,
 * unless STATE is NM_DRAINING and the message of REASON differs from its state_reason. */
static void add_transition(retirer_t *retirer, const nm_cluster_node_t *node, nm_state_t state,
                           const nm_node_reason_t *reason)
{
    const nm_instance_t *instance = node->instance;
    if (instance->state == state && state != NM_DRAINING)
        return;
    g_autofree char *message = nm_messages_format_node_reason(reason, node);
    if (instance->state == state && g_strcmp0(instance->state_reason, message) == 0)
        return;
    nm_state_transition_t *transition = nm_state_transition_new();
    transition->instance = instance->id;
    transition->from = instance->state;
    transition->to = state;
    transition->reason = g_steal_pointer(&message);
    transition->drain_reason = get_drain_reason(node, reason);
    transition->failure = node->has_failed;
    if (instance->state < NM_JOINING && nm_cluster_node_is_assignable(node) && node->slurm_node) {
        transition->memory_mib = node->slurm_node->memory_mib;
        transition->threads_per_core = node->slurm_node->threads_per_core;
        transition->disk_mib = node->slurm_node->disk_mib;
    }
    g_ptr_array_add(retirer->fleet_update->transitions, transition);
}

/* NODE may be NULL if nm_messages_format_node_reason does not need it for REASON. */
static void add_node_update(retirer_t *retirer, nm_slurm_operation_t operation,
                            const nm_node_t *slurm_node, const nm_cluster_node_t *node,
                            const nm_node_reason_t *reason)
{
    g_autofree char *message = nm_messages_format_node_reason(reason, node);
    g_autofree char *slurm_reason =
        message ? g_strconcat(NM_REASON_PREFIX ": ", message, NULL) : NULL;
    nm_update_list_add_update(retirer->slurm_updates, operation, slurm_node->name, slurm_reason, 0);
}

bool nm_node_has_cordon_reason(const nm_node_t *node)
{
    return node->drained && nm_drain_reason_parse_slurm_reason(node->reason) == NM_DRAIN_CORDON;
}

static void drain_node(retirer_t *retirer, const nm_cluster_node_t *node,
                       const nm_node_reason_t *reason)
{
    add_transition(retirer, node, NM_DRAINING, reason);
    if (!node->slurm_node->drained || nm_node_has_cordon_reason(node->slurm_node))
        add_node_update(retirer, NM_SLURM_DRAIN, node->slurm_node, node, reason);
}

static bool is_releasable(const nm_cluster_state_t *cluster, const nm_instance_t *instance)
{
    return instance->lost || (!instance->listing_stale && !instance->deletion_protected &&
                              (!cluster->freeze_reason.code || instance->deletion_requested));
}

/* Sets NODE to DOWN, which makes Slurm requeue its jobs, and records an interruption for each job
 * that has not ended. Call only if those jobs can no longer run on NODE. */
static void set_node_down(retirer_t *retirer, const nm_cluster_node_t *node,
                          const nm_node_reason_t *reason)
{
    NM_EACH (const nm_job_t, job, node->running_jobs) {
        nm_interruption_t interruption = {.job = nm_job_get_requeue_id(job),
                                          .start_s = job->start_s};
        if (!job->end_s)
            g_ptr_array_add(retirer->fleet_update->interruptions,
                            nm_interruption_copy(&interruption));
    }
    add_node_update(retirer, NM_SLURM_DOWN, node->slurm_node, node, reason);
}

/* Whether the instance of SLURM_NODE, which is in a Slurm reservation, may be released. By default
 * it is kept for the reservation's users. */
static bool may_release_reserved_node(const nm_cluster_state_t *cluster,
                                      const nm_node_t *slurm_node, const nm_node_reason_t *reason)
{
    return nm_node_is_instance(slurm_node, cluster->settings) &&
           (slurm_node->in_maintenance || cluster->fleet->winding_down ||
            reason->code == NM_NODE_REASON_BUDGET_SPENT);
}

/* NODE must be drained or down, or its instance lost. Slurm rejects the deletion of a node that is
 * reserved or in use. A node with referenced_by_job is set DOWN instead of deleted, provided that
 * remove_orphan_nodes can identify and delete it later. */
static void remove_slurm_node(retirer_t *retirer, const nm_cluster_node_t *node,
                              const nm_node_reason_t *reason)
{
    const nm_cluster_state_t *cluster = retirer->cluster;
    const nm_node_t *slurm_node = node->slurm_node;
    bool is_lost = node->instance->lost;
    bool is_in_use =
        !slurm_node->down && (slurm_node->allocated || !nm_cluster_node_is_empty(node));
    bool may_set_down = !cluster->down_may_requeue_other_jobs || (is_lost && is_in_use);
    if (is_in_use && !((is_lost || node->is_stuck) && may_set_down))
        return;
    bool is_deletion_deferred = slurm_node->referenced_by_job &&
                                nm_node_is_instance(slurm_node, cluster->settings) &&
                                (slurm_node->down || may_set_down);
    bool is_released_undeleted = slurm_node->reservation
                                     ? may_release_reserved_node(cluster, slurm_node, reason)
                                     : is_deletion_deferred;
    if (!slurm_node->down && may_set_down && (is_lost || is_in_use || is_released_undeleted))
        set_node_down(retirer, node, reason);
    if (!is_deletion_deferred && !slurm_node->reservation)
        add_node_update(retirer, NM_SLURM_DELETE, slurm_node, node, &NO_REASON);
}

/* Performs the next step of retiring NODE. */
static void advance_retirement(retirer_t *retirer, const nm_cluster_node_t *node,
                               const nm_node_reason_t *reason)
{
    const nm_instance_t *instance = node->instance;
    const nm_node_t *slurm_node = node->slurm_node;
    bool may_release = is_releasable(retirer->cluster, instance);
    if (!slurm_node) {
        bool should_stop = node->offer && node->offer->stop_when_idle && !instance->outdated &&
                           !instance->deletion_requested &&
                           get_drain_reason(node, reason) == NM_DRAIN_IDLE;
        if (may_release)
            add_transition(retirer, node, should_stop ? NM_STOPPED : NM_DESTROYING, reason);
        return;
    }
    /* No job can run or start on a node that is down and drained, so its machine can be destroyed
     * before the node is deleted. nm_node_is_instance identifies the node without its instance. */
    if (may_release && slurm_node->down && slurm_node->drained &&
        nm_node_is_instance(slurm_node, retirer->cluster->settings))
        add_transition(retirer, node, NM_DESTROYING, reason);
    else
        drain_node(retirer, node, reason);
    /* Unless the instance is lost, wait until the snapshot shows the node as drained or down, so
     * that DOWN cannot end a job that started after the snapshot was taken. */
    if (may_release && (instance->lost || slurm_node->down || slurm_node->drained))
        remove_slurm_node(retirer, node, reason);
}

static bool has_idle_timeout_expired(retirer_t *retirer, const nm_plan_node_t *node)
{
    const nm_instance_t *instance = node->base.instance;
    if (!nm_plan_node_is_spare(node) || instance->state < NM_IDLE ||
        !is_releasable(retirer->cluster, instance))
        return false;
    int64_t timeout_s = node->base.offer->idle_s;
    if (timeout_s == NM_IDLE_AUTO)
        timeout_s = instance->auto_idle_s;
    int64_t idle_since_s = nm_cluster_node_get_idle_since_s(&node->base, retirer->cluster->now_s);
    return timeout_s != NM_UNLIMITED &&
           nm_timer_has_reached_deadline(&retirer->timer, idle_since_s + timeout_s);
}

static void keep_node_in_service(retirer_t *retirer, const nm_plan_node_t *node)
{
    const nm_cluster_node_t *base = &node->base;
    /* With awaits_relaxed_job, the assigned job's stored restriction still excludes this node.
     * Report NM_BUSY until that restriction is relaxed, so that this time does not count as idle
     * time toward a job backoff. */
    bool is_idle = nm_cluster_node_is_empty(base) && !node->awaits_relaxed_job;
    add_transition(retirer, base, is_idle ? NM_IDLE : NM_BUSY, &NO_REASON);
    if (node->should_cordon && !nm_node_has_cordon_reason(base->slurm_node) && !node->demands->len)
        add_node_update(retirer, NM_SLURM_DRAIN, base->slurm_node, base,
                        &(nm_node_reason_t){.code = NM_NODE_REASON_CORDON});
}

static void update_instance_state(retirer_t *retirer, const nm_plan_node_t *node)
{
    const nm_cluster_node_t *base = &node->base;
    nm_state_t state = base->instance->state;
    bool is_admitted = base->schedulability <= NM_NODE_CORDONED;
    if (base->schedulability == NM_NODE_RETIRING)
        advance_retirement(retirer, base, &base->reason);
    else if (base->schedulability == NM_NODE_CORDONED && nm_plan_node_is_spare(node) &&
             state == NM_DRAINING)
        advance_retirement(retirer, base, &(nm_node_reason_t){.code = NM_NODE_REASON_STORED});
    else if (base->slurm_node && base->schedulability != NM_NODE_PROVISIONING && base->reason.code)
        drain_node(retirer, base, &base->reason);
    else if (is_admitted && has_idle_timeout_expired(retirer, node))
        drain_node(retirer, base, &(nm_node_reason_t){.code = NM_NODE_REASON_IDLE});
    else if (is_admitted)
        keep_node_in_service(retirer, node);
    else if (base->slurm_node && state < NM_JOINING)
        add_transition(retirer, base, NM_JOINING, &NO_REASON);
}

static bool has_unnamed_instance(const nm_fleet_t *fleet)
{
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        if (!instance->name && instance->state == NM_REQUESTED)
            return true;
    return false;
}

/* Whether MaxNodeCount is too low for Slurm's nodes plus those that have yet to register. A
 * requeued job's former nodes would then prevent its new nodes from registering. */
static bool is_node_table_full(const nm_plan_t *plan)
{
    const nm_snapshot_t *snapshot = plan->cluster->snapshot;
    int64_t node_count = snapshot->nodes->len;
    NM_EACH (const nm_plan_node_t, node, plan->nodes)
        node_count += node->base.schedulability == NM_NODE_PROVISIONING && !node->base.slurm_node;
    return snapshot->max_node_count && node_count > snapshot->max_node_count;
}

static void remove_orphan_node(retirer_t *retirer, const nm_node_t *slurm_node, bool is_table_full)
{
    const nm_node_reason_t reason = {.code = NM_NODE_REASON_ORPHAN};
    if (!slurm_node->drained) {
        add_node_update(retirer, NM_SLURM_DRAIN, slurm_node, NULL, &reason);
        return;
    }
    bool is_deletion_deferred =
        slurm_node->referenced_by_job && !(slurm_node->down && is_table_full);
    if (slurm_node->used_cpus || slurm_node->completing || slurm_node->reservation ||
        is_deletion_deferred ||
        (slurm_node->allocated && retirer->cluster->down_may_requeue_other_jobs))
        return;
    /* Slurm deletes a node that is allocated without a job only after it is DOWN. */
    if (slurm_node->allocated)
        add_node_update(retirer, NM_SLURM_DOWN, slurm_node, NULL, &reason);
    add_node_update(retirer, NM_SLURM_DELETE, slurm_node, NULL, &NO_REASON);
}

/* An orphan is a managed Slurm node without a live instance: a deleted node whose slurmd registered
 * again, a node that slurmctld restored after a crash, or the node of a machine that is not in the
 * ledger. An orphan is never admitted, and its running jobs are allowed to finish. */
static void remove_orphan_nodes(retirer_t *retirer, bool is_table_full)
{
    const nm_cluster_state_t *cluster = retirer->cluster;
    bool ledger_has_all_names =
        cluster->fleet->initial_sync_done && !has_unnamed_instance(cluster->fleet);
    NM_EACH (const nm_node_t, slurm_node, cluster->snapshot->nodes) {
        const nm_cluster_node_t *node = nm_cluster_find_node(cluster, slurm_node->name);
        bool is_orphan =
            node && node->instance
                ? node->slurm_node && node->instance->state > NM_DRAINING
                : ledger_has_all_names && nm_node_is_instance(slurm_node, cluster->settings);
        if (is_orphan)
            remove_orphan_node(retirer, slurm_node, is_table_full);
    }
}

int64_t nm_retire_nodes(const nm_plan_t *plan, nm_fleet_update_t *fleet_update,
                        GPtrArray *slurm_updates)
{
    retirer_t retirer = {plan->cluster, fleet_update, slurm_updates,
                         nm_timer_new(plan->cluster->now_s)};
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        const nm_instance_t *instance = node->base.instance;
        if (instance && !(node->base.slurm_node && instance->state > NM_DRAINING))
            update_instance_state(&retirer, node);
    }
    remove_orphan_nodes(&retirer, is_node_table_full(plan));
    return retirer.timer.deadline_s;
}
