#include "shared/cluster/cluster_state.h"

#include "shared/cluster/health.h"
#include "shared/cluster/scale_down.h"
#include "shared/policy/runtime.h"
#include "shared/resources/tres.h"

static void cluster_node_free(void *value)
{
    nm_cluster_node_t *node = value;
    g_ptr_array_unref(node->running_jobs);
    g_free(node);
}

static nm_cluster_node_t *add_node(nm_cluster_state_t *cluster)
{
    nm_cluster_node_t *node = g_new0(nm_cluster_node_t, 1);
    node->index = cluster->nodes->len;
    node->running_jobs = g_ptr_array_new();
    g_ptr_array_add(cluster->nodes, node);
    return node;
}

static void add_instances(nm_cluster_state_t *cluster)
{
    const GPtrArray *offers = cluster->settings->offers;
    g_autoptr(GHashTable) profiles_by_offer = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < offers->len; i++) {
        const nm_offer_t *offer = offers->pdata[i];
        g_hash_table_insert(profiles_by_offer, offer->id, cluster->profiles->list->pdata[i]);
    }
    NM_EACH (const nm_instance_t, instance, cluster->fleet->instances) {
        nm_cluster_node_t *node = add_node(cluster);
        node->instance = instance;
        if (instance->offer)
            node->profile = g_hash_table_lookup(profiles_by_offer, instance->offer);
        if (node->profile) {
            node->offer = offers->pdata[node->profile->index];
            node->free_resources = node->profile->capacity.total;
        }
        /* An adopted instance has no planned weight. */
        node->weight =
            instance->weight ?: nm_cluster_node_compute_weight(node->profile, NM_FIRST_WEIGHT);
        if (instance->name)
            g_hash_table_insert(cluster->nodes_by_name, instance->name, node);
    }
}

static void attach_slurm_node(nm_cluster_state_t *cluster, nm_cluster_node_t *node,
                              const nm_node_t *slurm_node)
{
    node->slurm_node = slurm_node;
    node->profile = nm_node_profiles_add_node(cluster->profiles, cluster->snapshot, slurm_node);
    node->free_resources = node->profile->capacity.total;
    node->free_resources.amount[NM_CPUS] -= slurm_node->used_cpus;
    node->free_resources.amount[NM_MEMORY] -=
        MIN(slurm_node->used_memory_mib, slurm_node->memory_mib);
}

/* Whether SLURM_NODE, which has the name of INSTANCE, belongs to INSTANCE. From NM_JOINING to
 * NM_DRAINING, NM_FEATURE is not required, because an admin may replace the node's features. */
static bool is_instance_node(const nm_instance_t *instance, const nm_node_t *slurm_node)
{
    return nm_comma_list_has_item(slurm_node->features, NM_FEATURE) ||
           (instance->state >= NM_JOINING && instance->state <= NM_DRAINING);
}

static void add_site_node(nm_cluster_state_t *cluster, const nm_node_t *slurm_node)
{
    nm_cluster_node_t *node = add_node(cluster);
    attach_slurm_node(cluster, node, slurm_node);
    node->weight = slurm_node->weight;
    bool is_unavailable =
        slurm_node->drained || slurm_node->down || slurm_node->invalid || slurm_node->unresponsive;
    node->schedulability = is_unavailable ? NM_NODE_UNAVAILABLE : NM_NODE_SCHEDULABLE;
    if (!g_hash_table_contains(cluster->nodes_by_name, slurm_node->name))
        g_hash_table_insert(cluster->nodes_by_name, (char *)slurm_node->name, node);
}

static void add_slurm_nodes(nm_cluster_state_t *cluster)
{
    NM_EACH (const nm_node_t, slurm_node, cluster->snapshot->nodes) {
        nm_cluster_node_t *node = g_hash_table_lookup(cluster->nodes_by_name, slurm_node->name);
        if (node && node->instance && is_instance_node(node->instance, slurm_node))
            attach_slurm_node(cluster, node, slurm_node);
        else if (nm_node_is_instance(slurm_node, cluster->settings))
            cluster->has_schedulable_orphan |= !slurm_node->drained && !slurm_node->down;
        else if (!slurm_node->future && !nm_node_is_placeholder(slurm_node, cluster->settings))
            add_site_node(cluster, slurm_node);
    }
}

static void add_running_jobs(nm_cluster_state_t *cluster)
{
    NM_EACH (nm_job_t, job, cluster->snapshot->jobs) {
        if (job->state != NM_JOB_RUNNING || !job->nodes)
            continue;
        int64_t end_s = nm_runtime_get_latest_end_s(job->start_s, job->time_limit_s);
        g_auto(GStrv) names = g_strsplit(job->nodes, ",", -1);
        for (char **name = names; *name; name++) {
            nm_cluster_node_t *node = g_hash_table_lookup(cluster->nodes_by_name, *name);
            if (!node)
                continue;
            g_ptr_array_add(node->running_jobs, job);
            node->latest_end_s = MAX(node->latest_end_s, end_s);
        }
    }
}

/* Call after add_running_jobs: a suspended job releases its CPUs but keeps its GPUs, so only
 * running_jobs shows that its node is not empty. */
static void subtract_used_gres(nm_cluster_state_t *cluster)
{
    NM_EACH (nm_cluster_node_t, node, cluster->nodes) {
        if (!node->slurm_node || !node->slurm_node->used_gres || nm_cluster_node_is_empty(node))
            continue;
        g_autoptr(GPtrArray) gres = nm_tres_parse_list(node->slurm_node->used_gres);
        nm_resources_t used = nm_node_profiles_convert_gres(cluster->profiles, gres);
        nm_resources_add_scaled_vector(&node->free_resources, &used, -1);
    }
}

static void apply_health_checks(nm_cluster_state_t *cluster)
{
    nm_timer_t timer = nm_timer_new(cluster->now_s);
    cluster->freeze_reason = nm_health_detect_outage(cluster, &timer);
    NM_EACH (nm_cluster_node_t, node, cluster->nodes) {
        if (!node->instance)
            continue;
        nm_node_health_t health = nm_health_classify_node(cluster, node, &timer);
        node->schedulability = health.schedulability;
        node->reason = health.reason;
        node->has_failed = health.has_failed;
        node->is_stuck = health.is_stuck;
    }
    cluster->deadline_s = timer.deadline_s;
}

static void apply_scale_down(nm_cluster_state_t *cluster)
{
    g_autoptr(GArray) excess_nodes = nm_scale_down_select_excess_nodes(cluster);
    for (guint i = 0; i < excess_nodes->len; i++) {
        const nm_excess_node_t *excess = &g_array_index(excess_nodes, nm_excess_node_t, i);
        nm_cluster_node_t *node = cluster->nodes->pdata[excess->node_index];
        node->schedulability = NM_NODE_RETIRING;
        node->reason = excess->reason;
    }
}

static nm_rejection_t get_launch_block_reason(const nm_cluster_state_t *cluster)
{
    if (cluster->freeze_reason.code)
        return cluster->freeze_reason;
    if (cluster->fleet->pause_reason)
        return (nm_rejection_t){NM_REJECTION_PAUSED, .detail = cluster->fleet->pause_reason};
    if (nm_budget_is_exhausted(cluster->fleet))
        return (nm_rejection_t){.code = NM_REJECTION_BUDGET_SPENT};
    return (nm_rejection_t){};
}

static bool has_usable_cloud_node(const nm_cluster_state_t *cluster)
{
    NM_EACH (const nm_cluster_node_t, node, cluster->nodes)
        if (node->instance && nm_cluster_node_may_accept_jobs(node))
            return true;
    return false;
}

static bool has_exclusive_users(const nm_snapshot_t *snapshot)
{
    NM_EACH (const nm_partition_t, partition, snapshot->partitions)
        if (partition->exclusive_user)
            return true;
    NM_EACH (const nm_node_t, slurm_node, snapshot->nodes)
        if (slurm_node->owned)
            return true;
    NM_EACH (const nm_job_t, job, snapshot->jobs)
        if (job->request.flags & NM_EXCLUSIVE_USER)
            return true;
    return false;
}

/* Slurm requeues a running heterogeneous job if the node of an ended component is set DOWN, and
 * also if a node that has reused that node's index in Slurm's node table is set DOWN. */
static bool has_partly_ended_het_job(const nm_snapshot_t *snapshot)
{
    g_autoptr(GHashTable) running_het_ids = g_hash_table_new(NULL, NULL);
    NM_EACH (const nm_job_t, job, snapshot->jobs)
        if (job->het_id && job->state == NM_JOB_RUNNING && !job->end_s)
            g_hash_table_add(running_het_ids, GSIZE_TO_POINTER(job->het_id));
    NM_EACH (const nm_job_t, job, snapshot->jobs)
        if (job->end_s && g_hash_table_contains(running_het_ids, GSIZE_TO_POINTER(job->het_id)))
            return true;
    return false;
}

nm_cluster_state_t *nm_build_cluster_state(const nm_snapshot_t *snapshot, const nm_fleet_t *fleet,
                                           const nm_settings_t *settings, int64_t now_s)
{
    nm_cluster_state_t *cluster = g_new(nm_cluster_state_t, 1);
    *cluster = (nm_cluster_state_t){
        .snapshot = snapshot,
        .fleet = fleet,
        .settings = settings,
        .now_s = now_s,
        .budgets = nm_budget_table_new(snapshot, fleet, settings, now_s),
        .access = nm_access_policy_new(snapshot, settings),
        .profiles = nm_node_profiles_new(snapshot, settings),
        .nodes = g_ptr_array_new_with_free_func(cluster_node_free),
        .nodes_by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .has_exclusive_users = has_exclusive_users(snapshot),
        .down_may_requeue_other_jobs = has_partly_ended_het_job(snapshot),
    };
    add_instances(cluster);
    add_slurm_nodes(cluster);
    add_running_jobs(cluster);
    subtract_used_gres(cluster);
    apply_health_checks(cluster);
    apply_scale_down(cluster);
    cluster->launch_block_reason = get_launch_block_reason(cluster);
    cluster->is_wound_down = fleet->winding_down && !has_usable_cloud_node(cluster);
    return cluster;
}

void nm_cluster_state_free(nm_cluster_state_t *cluster)
{
    g_hash_table_unref(cluster->nodes_by_name);
    g_ptr_array_unref(cluster->nodes);
    nm_node_profiles_free(cluster->profiles);
    nm_access_policy_free(cluster->access);
    nm_budget_table_free(cluster->budgets);
    g_free(cluster);
}
