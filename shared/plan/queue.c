#include "shared/plan/queue.h"

#include "shared/base/timer.h"

/* Slurm takes up to 30 s to abandon a job launch on a dead node, and then requeues the job even if
 * it has restarted on another node. */
constexpr int JOB_LAUNCH_TIMEOUT_S = 35;
/* A job fails if it restarts in the same second in which it was requeued. */
constexpr int MIN_REQUEUE_DELAY_S = 2;

typedef struct {
    int64_t tier; /* the highest PriorityTier of the job's partitions */
    const nm_job_t *job;
} pending_job_t;

static int compare_integers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int64_t get_first_task_index(const nm_job_t *job)
{
    return job->array_tasks ? g_ascii_strtoll(job->array_tasks, NULL, 10) : 0;
}

static int compare_scheduling_order(const void *left, const void *right)
{
    const pending_job_t *a = left, *b = right;
    if (a->tier != b->tier)
        return compare_integers(b->tier, a->tier);
    if (a->job->priority != b->job->priority)
        return compare_integers(b->job->priority, a->job->priority);
    if (a->job->submit_s != b->job->submit_s)
        return compare_integers(a->job->submit_s, b->job->submit_s);
    /* Slurm tests an array's tasks in index order, and skips the remaining tasks once one cannot
     * start. Compare array_id and the task index, because a task with its own job record has a
     * higher job id than the record of the later tasks. */
    return compare_integers(a->job->array_id ?: a->job->id, b->job->array_id ?: b->job->id)
               ?: compare_integers(get_first_task_index(a->job), get_first_task_index(b->job));
}

/* Returns the sorted pending_job_t of the cloud partitions. Fills COMPONENTS_BY_HET_ID with the
 * pending components of every heterogeneous job, in any partition. */
static GArray *list_pending_jobs(const nm_cluster_state_t *cluster, nm_arena_t *arena,
                                 GHashTable *components_by_het_id)
{
    GArray *pending_jobs = g_array_new(false, false, sizeof(pending_job_t));
    NM_EACH (nm_job_t, job, cluster->snapshot->jobs) {
        if (job->state != NM_JOB_PENDING || !job->partitions)
            continue;
        pending_job_t pending = {.job = job};
        bool has_cloud_partition = false;
        NM_EACH (const nm_job_partition_t, job_partition, job->partitions) {
            const nm_partition_t *partition = job_partition->partition;
            pending.tier = MAX(pending.tier, partition->tier);
            has_cloud_partition |=
                nm_settings_find_partition(cluster->settings, partition->name) != NULL;
        }
        if (has_cloud_partition || nm_access_policy_check_job(cluster->access, job).is_restrictable)
            g_array_append_val(pending_jobs, pending);
        if (!job->het_id)
            continue;
        void *key = GSIZE_TO_POINTER(job->het_id);
        if (!g_hash_table_contains(components_by_het_id, key))
            g_hash_table_insert(components_by_het_id, key, nm_arena_alloc_list(arena));
        g_ptr_array_add(g_hash_table_lookup(components_by_het_id, key), job);
    }
    g_array_sort(pending_jobs, compare_scheduling_order);
    return pending_jobs;
}

/* Returns the interruption for which Slurm requeued JOB, or NULL. */
static const nm_interruption_t *find_interruption(const nm_fleet_t *fleet, const nm_job_t *job)
{
    if (!job->requeued)
        return NULL;
    NM_EACH (const nm_interruption_t, interruption, fleet->interruptions)
        if (interruption->job == nm_job_get_requeue_id(job))
            return interruption;
    return NULL;
}

/* Returns a rejection if JOB is not eligible to start. A job whose node was lost counts as
 * eligible during Slurm's requeue delay, and is added to the undelayed_jobs of QUEUE once
 * JOB_LAUNCH_TIMEOUT_S and MIN_REQUEUE_DELAY_S have elapsed. */
static nm_rejection_t check_eligibility(const nm_fleet_t *fleet, const nm_job_t *job,
                                        nm_queue_t *queue, nm_timer_t *timer)
{
    if (job->bad_constraints)
        return (nm_rejection_t){};
    if (job->ineligible_reason)
        return (nm_rejection_t){NM_REJECTION_INELIGIBLE, .detail = job->ineligible_reason};
    const nm_interruption_t *interruption =
        job->eligible_s > timer->now_s ? find_interruption(fleet, job) : NULL;
    if (!interruption)
        return (nm_rejection_t){.code = nm_timer_has_reached_deadline(timer, job->eligible_s)
                                            ? NM_REJECTION_NONE
                                            : NM_REJECTION_BEGIN_TIME};
    if (nm_timer_has_reached_deadline(timer, MAX(interruption->start_s + JOB_LAUNCH_TIMEOUT_S,
                                                 job->submit_s + MIN_REQUEUE_DELAY_S)))
        g_ptr_array_add(queue->undelayed_jobs, (void *)job);
    return (nm_rejection_t){};
}

/* Replaces each of COMPONENTS except the last with a copy whose min_nodes is raised to its
 * maximum node count, because Slurm allocates that many nodes even if later components need
 * them. */
static void increase_component_min_nodes(nm_arena_t *arena, GPtrArray *components)
{
    for (guint i = 0; i + 1 < components->len; i++) {
        nm_job_t *copy = NM_ARENA_NEW(arena, nm_job_t, 1);
        *copy = *(nm_job_t *)components->pdata[i];
        nm_job_request_t *request = &copy->request;
        int64_t max_nodes = request->max_nodes;
        if (request->tasks &&
            (max_nodes ? max_nodes > request->tasks : request->flags & NM_SPREAD_JOB))
            max_nodes = request->tasks;
        /* With GRES per job or per task, Slurm stops adding nodes once it has all the devices. */
        if (!request->gres_per_job && !request->gres_per_task)
            request->min_nodes = MAX(request->min_nodes, max_nodes);
        components->pdata[i] = copy;
    }
}

static int compare_het_offsets(const void *left, const void *right)
{
    return compare_integers((*(nm_job_t *const *)left)->het_offset,
                            (*(nm_job_t *const *)right)->het_offset);
}

static void fill_het_entry(const nm_fleet_t *fleet, nm_queue_entry_t *entry, GPtrArray *components,
                           nm_queue_t *queue, nm_timer_t *timer)
{
    g_ptr_array_sort(components, compare_het_offsets);
    increase_component_min_nodes(queue->arena, components);
    entry->components = components;
    NM_EACH (const nm_job_t, component, components) {
        if (!entry->rejection.code)
            entry->rejection = check_eligibility(fleet, component, queue, timer);
        /* With this component as entry->job, placement requests no launch, and the pass releases
         * the component's BadConstraints job hold. */
        if (component->bad_constraints)
            entry->job = component;
    }
}

nm_queue_t *nm_build_queue(const nm_cluster_state_t *cluster)
{
    nm_arena_t *arena = nm_arena_new();
    g_autoptr(GHashTable) components_by_het_id = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) pending_jobs = list_pending_jobs(cluster, arena, components_by_het_id);
    nm_queue_t *queue = g_new(nm_queue_t, 1);
    *queue = (nm_queue_t){
        .entries = g_array_sized_new(false, false, sizeof(nm_queue_entry_t), pending_jobs->len),
        .undelayed_jobs = nm_arena_alloc_list(arena),
        .arena = arena,
    };
    nm_timer_t timer = nm_timer_new(cluster->now_s);
    for (guint i = 0; i < pending_jobs->len; i++) {
        const nm_job_t *job = g_array_index(pending_jobs, pending_job_t, i).job;
        nm_queue_entry_t entry = {.job = job, .queue_index = i + 1};
        void *components;
        if (!job->het_id)
            entry.rejection = check_eligibility(cluster->fleet, job, queue, &timer);
        else if (g_hash_table_steal_extended(components_by_het_id, GSIZE_TO_POINTER(job->het_id),
                                             NULL, &components))
            fill_het_entry(cluster->fleet, &entry, components, queue, &timer);
        else
            continue; /* An earlier component already has the entry of this heterogeneous job. */
        g_array_append_val(queue->entries, entry);
    }
    queue->deadline_s = timer.deadline_s;
    return queue;
}

void nm_queue_free(nm_queue_t *queue)
{
    g_array_unref(queue->entries);
    nm_arena_free(queue->arena);
    g_free(queue);
}
