#include "shared/plan/job_backoff.h"

#include <inttypes.h>

#include "shared/base/timer.h"

/* The job start timeout is two backfill intervals plus this margin, because only backfill starts
 * a job that is not first in the queue. */
constexpr int JOB_START_MARGIN_S = 20;
/* Upper bound on the time for which an aborted job start keeps a node busy. */
constexpr int MAX_ABORTED_START_S = 5;

static guint hash_string(guint hash, const char *string)
{
    return hash * 31 + (string ? g_str_hash(string) : 0);
}

static void format_job_key(const nm_job_t *job, char key[NM_JOB_BACKOFF_KEY_BYTES])
{
    g_snprintf(key, NM_JOB_BACKOFF_KEY_BYTES, "job-%" PRId64, nm_job_get_parent_id(job));
}

/* Writes the job_class_key of JOB to KEY. The key is equal for identical jobs of one user in
 * every pass and process, because the ledger stores it. */
static void format_class_key(const nm_job_t *job, char key[NM_JOB_BACKOFF_KEY_BYTES])
{
    /* Use het_id instead of a hash of the request, because backfill modifies the requests of a
     * heterogeneous job's components. */
    if (job->het_id) {
        g_snprintf(key, NM_JOB_BACKOFF_KEY_BYTES, "components-%" PRId64, job->het_id);
        return;
    }
    const nm_job_request_t *request = &job->request;
    const char *strings[] = {job->account,
                             job->qos,
                             request->gres_per_job,
                             request->gres_per_node,
                             request->gres_per_task,
                             request->constraint,
                             request->prefer,
                             request->required_nodes,
                             request->excluded_nodes,
                             request->reservation,
                             request->licenses};
    guint hash = (guint)job->time_limit_s;
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        hash = hash_string(hash, strings[i]);
    for (size_t offset = 0; offset < offsetof(nm_job_request_t, gres_per_job); offset++)
        hash = hash * 31 + ((const guchar *)request)[offset];
    NM_EACH (const nm_job_partition_t, job_partition, job->partitions)
        hash = hash_string(hash, job_partition->partition->name);
    g_snprintf(key, NM_JOB_BACKOFF_KEY_BYTES, "%" PRId64 "-%08x", job->uid, hash);
}

static const nm_job_backoff_t *find_backoff_by_key(const nm_fleet_t *fleet, const char *key)
{
    NM_EACH (const nm_job_backoff_t, backoff, fleet->job_backoffs)
        if (g_strcmp0(backoff->job_class_key, key) == 0)
            return backoff;
    return NULL;
}

/* Whether JOB is heterogeneous and may launch nodes despite BACKOFF: failure_count is 1, and an
 * instance launched for JOB has not reached NM_DRAINING. Backfill may need several attempts to
 * select a heterogeneous job's nodes. */
static bool is_exempt_het_job(const nm_fleet_t *fleet, const nm_job_t *job,
                              const nm_job_backoff_t *backoff)
{
    if (backoff->failure_count != 1 || !job->het_id)
        return false;
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        if (instance->job == job->het_id && instance->state < NM_DRAINING)
            return true;
    return false;
}

nm_matching_backoffs_t nm_job_backoff_find_matches(const nm_fleet_t *fleet, const nm_job_t *job)
{
    if (!fleet->job_backoffs->len)
        return (nm_matching_backoffs_t){};
    char class_key[NM_JOB_BACKOFF_KEY_BYTES], job_key[NM_JOB_BACKOFF_KEY_BYTES];
    format_class_key(job, class_key);
    format_job_key(job, job_key);
    nm_matching_backoffs_t backoffs = {find_backoff_by_key(fleet, class_key),
                                       find_backoff_by_key(fleet, job_key)};
    if (backoffs.unused_node && is_exempt_het_job(fleet, job, backoffs.unused_node))
        backoffs.unused_node = NULL;
    return backoffs;
}

static int64_t get_job_start_timeout_s(const nm_snapshot_t *snapshot)
{
    return 2 * snapshot->backfill_interval_s + JOB_START_MARGIN_S;
}

bool nm_demand_is_overdue(const nm_demand_t *demand, const nm_cluster_state_t *cluster)
{
    return demand->job &&
           demand->job->eligible_s + get_job_start_timeout_s(cluster->snapshot) <= cluster->now_s;
}

static void add_backoff(GArray *backoffs, nm_job_backoff_type_t type, const nm_job_t *job)
{
    nm_detected_backoff_t backoff = {type, .job = job};
    if (type == NM_JOB_BACKOFF_NOT_STARTED)
        format_class_key(job, backoff.key);
    else
        format_job_key(job, backoff.key);
    for (guint i = 0; i < backoffs->len; i++)
        if (g_str_equal(g_array_index(backoffs, nm_detected_backoff_t, i).key, backoff.key))
            return;
    g_array_append_val(backoffs, backoff);
}

/* Returns the earliest time at which Slurm could have started DEMAND on its assigned nodes.
 * Returns NM_UNLIMITED if any of them cannot start the job now, or if none is an empty cloud
 * node. */
static int64_t get_startable_since_s(const nm_cluster_state_t *cluster, const nm_demand_t *demand)
{
    int64_t since_s = 0;
    NM_EACH (const nm_plan_node_t, node, demand->nodes) {
        const nm_cluster_node_t *base = &node->base;
        const nm_instance_t *instance = base->instance;
        if (base->schedulability != NM_NODE_SCHEDULABLE || base->slurm_node->unresponsive ||
            base->slurm_node->completing || node->awaits_relaxed_job ||
            (instance && instance->state != NM_IDLE && instance->state != NM_BUSY))
            return NM_UNLIMITED;
        if (instance && nm_cluster_node_is_empty(base))
            since_s = MAX(since_s, nm_cluster_node_get_idle_since_s(base, cluster->now_s));
    }
    if (!since_s)
        return NM_UNLIMITED;
    return MAX(MAX(since_s, demand->job->eligible_s), cluster->snapshot->controller_started_s);
}

static bool has_start_timed_out(const nm_cluster_state_t *cluster, const nm_demand_t *demand,
                                nm_timer_t *timer)
{
    if (nm_demand_is_rejected(demand))
        return false;
    int64_t since_s = get_startable_since_s(cluster, demand);
    return since_s != NM_UNLIMITED &&
           nm_timer_has_reached_deadline(timer,
                                         since_s + get_job_start_timeout_s(cluster->snapshot));
}

static bool is_unused_launch(const nm_plan_node_t *node)
{
    const nm_instance_t *instance = node->base.instance;
    return instance && instance->job && instance->busy_s < MAX_ABORTED_START_S &&
           (instance->state == NM_IDLE || instance->state == NM_DRAINING) &&
           node->base.schedulability <= NM_NODE_CORDONED && nm_plan_node_is_spare(node);
}

/* Returns a table from job id to the list of nm_plan_node_t that were launched for that job and
 * satisfy is_unused_launch. A job array is omitted if one of its tasks has started since the
 * first such node was requested. */
static GHashTable *group_unused_nodes(const nm_plan_t *plan)
{
    GHashTable *nodes_by_job =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    NM_EACH (nm_plan_node_t, node, plan->nodes) {
        if (!is_unused_launch(node))
            continue;
        void *key = GSIZE_TO_POINTER(node->base.instance->job);
        if (!g_hash_table_contains(nodes_by_job, key))
            g_hash_table_insert(nodes_by_job, key, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(nodes_by_job, key), node);
    }
    NM_EACH (const nm_job_t, job, plan->cluster->snapshot->jobs) {
        void *key = GSIZE_TO_POINTER(job->array_id);
        const GPtrArray *nodes = job->array_id ? g_hash_table_lookup(nodes_by_job, key) : NULL;
        const nm_plan_node_t *first = nodes ? nodes->pdata[0] : NULL;
        if (first && job->start_s >= first->base.instance->requested_s)
            g_hash_table_remove(nodes_by_job, key);
    }
    return nodes_by_job;
}

/* A requeue resets submit_s, so if submit_s is later than the requested_s of INSTANCE, JOB has
 * started and been requeued since the launch. */
static bool has_started_since_launch(const nm_job_t *job, const nm_instance_t *instance)
{
    return job->submit_s > instance->requested_s;
}

/* If one component of a heterogeneous job cannot start, Slurm requeues the earlier components with
 * a delay. */
static bool has_aborted_start(const nm_demand_t *demand, const nm_instance_t *instance)
{
    return demand->components && nm_demand_is_rejected(demand) &&
           has_started_since_launch(demand->components->pdata[0], instance);
}

/* Whether the job of DEMAND has an ineligible_reason, such as a job hold, or is rejected for a
 * reason such as a cloud failure, a fleet limit or a backoff. NM_REASON_NOT_ELIGIBLE and
 * NM_REASON_SLURM_LIMIT rejections do not count. */
static bool has_other_pending_reason(const nm_demand_t *demand)
{
    nm_reason_t category = nm_rejection_get_category(&demand->rejection);
    return demand->job->ineligible_reason ||
           (nm_demand_is_rejected(demand) && category != NM_REASON_NOT_ELIGIBLE &&
            category != NM_REASON_SLURM_LIMIT);
}

/* Adds an NM_JOB_BACKOFF_UNUSED_NODE for the job of DEMAND if one of UNUSED_NODES is being
 * retired or had an aborted start, unless the job has another pending reason. Without the
 * backoff, the next pass would launch another node for the job. */
static void check_unused_nodes(nm_backoff_detection_t *detection, const nm_demand_t *demand,
                               const GPtrArray *unused_nodes)
{
    NM_EACH (const nm_plan_node_t, node, unused_nodes) {
        const nm_instance_t *instance = node->base.instance;
        bool is_aborted = has_aborted_start(demand, instance);
        /* Each aborted start resets the node's idle time, so it would never be retired as idle. */
        if (is_aborted && !node->base.reason.code && instance->state == NM_IDLE)
            g_array_append_val(detection->aborted_node_indexes, node->base.index);
        bool is_retired_unused =
            instance->state == NM_DRAINING && !has_started_since_launch(demand->job, instance);
        if ((is_aborted || is_retired_unused) && !has_other_pending_reason(demand))
            add_backoff(detection->backoffs, NM_JOB_BACKOFF_UNUSED_NODE, demand->job);
    }
}

nm_backoff_detection_t *nm_detect_job_backoffs(const nm_plan_t *plan)
{
    nm_backoff_detection_t *detection = g_new(nm_backoff_detection_t, 1);
    detection->backoffs = g_array_new(false, false, sizeof(nm_detected_backoff_t));
    detection->aborted_node_indexes = g_array_new(false, false, sizeof(guint));
    g_autoptr(GHashTable) unused_nodes_by_job = group_unused_nodes(plan);
    nm_timer_t timer = nm_timer_new(plan->cluster->now_s);
    NM_EACH (const nm_demand_t, demand, plan->demands) {
        if (!demand->job)
            continue;
        if (has_start_timed_out(plan->cluster, demand, &timer))
            add_backoff(detection->backoffs, NM_JOB_BACKOFF_NOT_STARTED, demand->job);
        const GPtrArray *unused_nodes = g_hash_table_lookup(
            unused_nodes_by_job, GSIZE_TO_POINTER(nm_job_get_parent_id(demand->job)));
        if (unused_nodes)
            check_unused_nodes(detection, demand, unused_nodes);
    }
    detection->deadline_s = timer.deadline_s;
    return detection;
}

void nm_backoff_detection_free(nm_backoff_detection_t *detection)
{
    g_array_unref(detection->backoffs);
    g_array_unref(detection->aborted_node_indexes);
    g_free(detection);
}
