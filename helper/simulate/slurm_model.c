#include "helper/simulate/slurm_model.h"

#include "shared/base/cache.h"

constexpr int FIRST_UID = 1000;
constexpr int REQUEUE_DELAY_S = 121;
/* Delay from NM_SLURM_RESUME, or from an update of a pending job, to the next scheduling cycle. */
constexpr int RESUME_DELAY_S = 1;

/* The key of job_classes_by_key. It is compared bytewise, so it must have no padding bytes. */
typedef struct {
    nm_job_request_t request;
    int64_t time_limit_s;
    int64_t priority;
    int64_t no_requeue;
    const char *user;
    const char *account;
} job_class_key_t;

typedef struct nm_job_class {
    GQueue deferred_jobs;
    /* Count of this class's pending site_only jobs during nm_slurm_model_enqueue_deferred_jobs;
     * otherwise 0. */
    guint blocked_count;
} job_class_t;

static void job_class_free(void *data)
{
    job_class_t *job_class = data;
    g_queue_clear_full(&job_class->deferred_jobs, g_free);
    g_free(job_class);
}

nm_slurm_model_t *nm_slurm_model_new(const char *partition, int64_t now_s)
{
    nm_slurm_model_t *slurm = g_new0(nm_slurm_model_t, 1);
    nm_snapshot_t *snapshot = slurm->snapshot = nm_snapshot_new();
    slurm->backfill_interval_s = 2;
    slurm->slurmd_timeout_s = 300;
    slurm->pending = g_ptr_array_new();
    slurm->running = g_ptr_array_new();
    slurm->now_s = now_s;
    slurm->schedule_due_s = slurm->backfill_due_s = NM_UNLIMITED;
    slurm->nodes_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    slurm->parent_accounts = g_hash_table_new(NULL, NULL);
    slurm->job_classes_by_key = nm_cache_new();
    slurm->job_classes = g_ptr_array_new_with_free_func(job_class_free);
    slurm->uids = g_hash_table_new(NULL, NULL);

    nm_partition_t *default_partition = nm_snapshot_add_partition(snapshot);
    default_partition->name = nm_snapshot_intern_string(snapshot, partition);
    default_partition->is_default = true;
    nm_job_partition_t *job_partition = nm_snapshot_alloc_array(snapshot, sizeof *job_partition);
    job_partition->partition = default_partition;
    slurm->job_partitions = nm_snapshot_alloc_list(snapshot);
    g_ptr_array_add(slurm->job_partitions, job_partition);
    return slurm;
}

void nm_slurm_model_free(nm_slurm_model_t *slurm)
{
    if (!slurm)
        return;
    NM_EACH (nm_simulated_job_t, job, slurm->running)
        g_ptr_array_unref(job->nodes);
    g_ptr_array_unref(slurm->pending);
    g_ptr_array_unref(slurm->running);
    g_hash_table_unref(slurm->nodes_by_name);
    g_hash_table_unref(slurm->parent_accounts);
    g_hash_table_unref(slurm->uids);
    g_hash_table_unref(slurm->job_classes_by_key);
    g_ptr_array_unref(slurm->job_classes);
    nm_snapshot_free(slurm->snapshot);
    g_free(slurm);
}

/* Increments slurm->change_count, and requests a scheduling cycle no later than SCHEDULE_DUE_S. */
static void record_change(nm_slurm_model_t *slurm, int64_t schedule_due_s)
{
    slurm->change_count++;
    slurm->schedule_due_s = MIN(slurm->schedule_due_s, schedule_due_s);
}

static const char *intern_gpu_gres(nm_slurm_model_t *slurm, int64_t gpu_count)
{
    char gres[32];
    g_snprintf(gres, sizeof gres, "gpu:%" G_GINT64_FORMAT, gpu_count);
    return gpu_count ? nm_snapshot_intern_string(slurm->snapshot, gres) : NULL;
}

static const char *intern_comma_list(nm_slurm_model_t *slurm, char **items)
{
    g_autofree char *list = g_strjoinv(",", items);
    return nm_snapshot_intern_string(slurm->snapshot, list);
}

void nm_slurm_model_add_account(nm_slurm_model_t *slurm, const char *account, const char *parent)
{
    nm_snapshot_t *snapshot = slurm->snapshot;
    const char *ancestors =
        g_hash_table_lookup(slurm->parent_accounts, nm_snapshot_intern_string(snapshot, parent));
    g_autofree char *list = g_strjoin(",", parent, ancestors, NULL);
    g_hash_table_insert(slurm->parent_accounts,
                        (char *)nm_snapshot_intern_string(snapshot, account),
                        (char *)nm_snapshot_intern_string(snapshot, list));
}

/* Returns the uid of USER, an interned string, and assigns one on first use. Returns 0 if USER is
 * NULL. */
static int64_t ensure_uid(nm_slurm_model_t *slurm, const char *user)
{
    if (user && !g_hash_table_contains(slurm->uids, user))
        g_hash_table_insert(slurm->uids, (char *)user,
                            GUINT_TO_POINTER(FIRST_UID + g_hash_table_size(slurm->uids)));
    return GPOINTER_TO_UINT(g_hash_table_lookup(slurm->uids, user));
}

static job_class_t *ensure_job_class(nm_slurm_model_t *slurm, const nm_job_t *job)
{
    job_class_key_t key = {job->request,  job->time_limit_s,
                           job->priority, job->is_interruption_fatal,
                           job->user,     job->account};
    job_class_t *job_class = nm_cache_find_value(slurm->job_classes_by_key, &key, sizeof key);
    if (!job_class) {
        job_class = g_new0(job_class_t, 1);
        g_ptr_array_add(slurm->job_classes, job_class);
        nm_cache_insert_value(slurm->job_classes_by_key, &key, sizeof key, job_class);
    }
    return job_class;
}

static void set_job_restriction(nm_slurm_model_t *slurm, nm_simulated_job_t *job,
                                const nm_job_restriction_t *restriction)
{
    job->job.restriction = *restriction;
    job->job.restriction.sizes = nm_snapshot_intern_string(slurm->snapshot, restriction->sizes);
}

static void enqueue_job(nm_slurm_model_t *slurm, nm_simulated_job_t *job)
{
    guint index = slurm->pending->len;
    for (; index > 0; index--) {
        const nm_job_t *previous = slurm->pending->pdata[index - 1];
        if (previous->priority > job->job.priority ||
            (previous->priority == job->job.priority && previous->id < job->job.id))
            break;
    }
    g_ptr_array_insert(slurm->pending, (int)index, job);
    job->job.state = NM_JOB_PENDING;
    record_change(slurm, slurm->now_s);
}

/* Inserts JOB into slurm->pending in priority order, and into snapshot->jobs in id order. */
static void publish_job(nm_slurm_model_t *slurm, nm_simulated_job_t *job)
{
    GPtrArray *jobs = slurm->snapshot->jobs;
    guint index = jobs->len;
    while (index > 0 && ((nm_job_t *)jobs->pdata[index - 1])->id > job->job.id)
        index--;
    g_ptr_array_insert(jobs, (int)index, job);
    enqueue_job(slurm, job);
}

int64_t nm_slurm_model_submit_job(nm_slurm_model_t *slurm, const nm_trace_job_t *spec)
{
    nm_simulated_job_t *job = g_new0(nm_simulated_job_t, 1);
    job->spec = *spec;
    job->spec.node_count = MAX(1, spec->node_count);
    job->spec.feature = nm_snapshot_intern_string(slurm->snapshot, spec->feature);
    job->spec.user = nm_snapshot_intern_string(slurm->snapshot, spec->user);
    job->spec.account = nm_snapshot_intern_string(slurm->snapshot, spec->account);
    job->job = (nm_job_t){
        .id = slurm->last_job_id + 1,
        .priority = MAX(1, spec->priority),
        .submit_s = slurm->now_s,
        .eligible_s = slurm->now_s,
        .time_limit_s = spec->time_limit_s,
        .uid = ensure_uid(slurm, job->spec.user),
        .user = job->spec.user,
        .account = job->spec.account,
        .parent_accounts = g_hash_table_lookup(slurm->parent_accounts, job->spec.account),
        .is_interruption_fatal = spec->no_requeue,
        .partitions = slurm->job_partitions,
        .request = {.min_nodes = job->spec.node_count,
                    .max_nodes = job->spec.node_count,
                    .cpus_per_task = spec->cpus,
                    .min_cpus_per_node = spec->cpus,
                    .memory_per_node_mib = spec->memory_mib,
                    .flags = spec->exclusive ? NM_EXCLUSIVE : 0,
                    .gres_per_node = intern_gpu_gres(slurm, spec->gpus),
                    .constraint = job->spec.feature},
    };
    job->job_class = ensure_job_class(slurm, &job->job);
    if (slurm->submit_hook) {
        nm_job_restriction_t restriction = slurm->submit_hook(&job->job, slurm->submit_hook_data);
        set_job_restriction(slurm, job, &restriction);
    }
    slurm->last_job_id = job->job.id;
    if (slurm->max_blocked_jobs_per_class && job->job.restriction.site_only) {
        slurm->change_count += !job->job_class->deferred_jobs.length;
        g_queue_push_tail(&job->job_class->deferred_jobs, job);
        slurm->deferred_job_count++;
    } else {
        publish_job(slurm, job);
    }
    return job->job.id;
}

static int compare_id_to_job(const void *key, const void *element)
{
    int64_t id = *(const int64_t *)key, job_id = (*(nm_job_t *const *)element)->id;
    return (id > job_id) - (id < job_id);
}

nm_simulated_job_t *nm_slurm_model_find_job(const nm_slurm_model_t *slurm, int64_t id)
{
    const GPtrArray *jobs = slurm->snapshot->jobs; /* sorted by id */
    void **element =
        jobs->len ? bsearch(&id, jobs->pdata, jobs->len, sizeof(void *), compare_id_to_job) : NULL;
    return element ? *element : NULL;
}

void nm_slurm_model_purge_ended_jobs(nm_slurm_model_t *slurm, int64_t before_s)
{
    GPtrArray *jobs = slurm->snapshot->jobs;
    for (guint i = jobs->len; i-- > 0;) {
        const nm_job_t *job = jobs->pdata[i];
        if (job->state == NM_JOB_ENDED && job->end_s < before_s)
            g_ptr_array_remove_index(jobs, i);
    }
}

void nm_slurm_model_enqueue_deferred_jobs(nm_slurm_model_t *slurm)
{
    if (!slurm->deferred_job_count)
        return;
    NM_EACH (const nm_simulated_job_t, job, slurm->pending)
        job->job_class->blocked_count += job->job.restriction.site_only;
    NM_EACH (job_class_t, job_class, slurm->job_classes) {
        while (job_class->deferred_jobs.length &&
               job_class->blocked_count++ < slurm->max_blocked_jobs_per_class) {
            publish_job(slurm, g_queue_pop_head(&job_class->deferred_jobs));
            slurm->deferred_job_count--;
        }
        job_class->blocked_count = 0;
    }
}

/* Updates the snapshot fields that depend on the allocations on NODE. */
static void publish_node_usage(nm_slurm_model_t *slurm, nm_simulated_node_t *node)
{
    node->node.referenced_by_job = node->job_count || node->referenced_by_requeued_job;
    node->node.used_gres = intern_gpu_gres(slurm, node->used_gpus);
    node->node.last_busy_s = slurm->now_s;
}

static void start_job(nm_slurm_model_t *slurm, nm_simulated_job_t *job, GPtrArray *nodes)
{
    g_autofree char **node_names = g_new0(char *, nodes->len + 1);
    job->nodes = g_ptr_array_copy(nodes, NULL, NULL);
    job->job.cpus = 0;
    for (guint i = 0; i < nodes->len; i++) {
        nm_simulated_node_t *node = nodes->pdata[i];
        node_names[i] = (char *)node->node.name;
        job->job.cpus += nm_placement_count_job_cpus(&job->spec, node);
        nm_placement_allocate_resources(node, &job->spec);
        publish_node_usage(slurm, node);
    }
    job->job.state = NM_JOB_RUNNING;
    job->job.start_s = slurm->now_s;
    job->job.nodes = intern_comma_list(slurm, node_names);
    job->job.memory_mib = job->spec.memory_mib * nodes->len;
    job->job.gpus = job->spec.gpus * nodes->len;
    g_ptr_array_add(slurm->running, job);
    slurm->change_count++;
    if (slurm->on_job_start)
        slurm->on_job_start(job, slurm->data);
}

static void deallocate_job(nm_slurm_model_t *slurm, nm_simulated_job_t *job)
{
    NM_EACH (nm_simulated_node_t, node, job->nodes) {
        nm_placement_release_resources(node, &job->spec);
        publish_node_usage(slurm, node);
    }
    g_clear_pointer(&job->nodes, g_ptr_array_unref);
    g_ptr_array_remove(slurm->running, job);
}

static void end_job(nm_slurm_model_t *slurm, nm_simulated_job_t *job)
{
    if (job->nodes)
        deallocate_job(slurm, job);
    else
        g_ptr_array_remove(slurm->pending, job);
    job->job.state = NM_JOB_ENDED;
    job->job.end_s = slurm->now_s;
    record_change(slurm, slurm->now_s);
}

void nm_slurm_model_cancel_job(nm_slurm_model_t *slurm, int64_t id)
{
    nm_simulated_job_t *job = nm_slurm_model_find_job(slurm, id);
    if (job && job->job.state != NM_JOB_ENDED)
        end_job(slurm, job);
}

static int compare_node_weights(const void *a, const void *b)
{
    int64_t left = (*(nm_node_t *const *)a)->weight, right = (*(nm_node_t *const *)b)->weight;
    return (left > right) - (left < right);
}

/* Runs one scheduling cycle. The main cycle starts no job after the first job that does not fit; a
 * backfill cycle (IS_BACKFILL) tries every pending job. */
static void schedule_jobs(nm_slurm_model_t *slurm, bool is_backfill)
{
    g_autoptr(GPtrArray) available_nodes = g_ptr_array_new();
    NM_EACH (nm_node_t, node, slurm->snapshot->nodes)
        if (!node->drained && !node->down && !node->unresponsive && node->used_cpus < node->cpus)
            g_ptr_array_add(available_nodes, node);
    g_ptr_array_sort(available_nodes, compare_node_weights);

    g_autoptr(GPtrArray) selected_nodes = g_ptr_array_new();
    bool is_queue_blocked = false;
    guint pending_count = 0;
    slurm->schedule_due_s = slurm->backfill_due_s = NM_UNLIMITED;
    NM_EACH (nm_simulated_job_t, job, slurm->pending) {
        if (job->job.eligible_s > slurm->now_s) {
            slurm->schedule_due_s = MIN(slurm->schedule_due_s, job->job.eligible_s);
        } else if (is_queue_blocked && !is_backfill) {
            int64_t interval_s = slurm->backfill_interval_s;
            slurm->backfill_due_s = (slurm->now_s / interval_s + 1) * interval_s;
        } else if (!slurm->is_job_blocked || !slurm->is_job_blocked(job, slurm->data)) {
            const nm_job_restriction_t *restriction = &job->job.restriction;
            if ((!restriction->site_only || slurm->site_node_count) &&
                nm_placement_select_nodes(&job->spec, restriction, available_nodes,
                                          selected_nodes)) {
                start_job(slurm, job, selected_nodes);
                continue;
            }
            is_queue_blocked = true;
        }
        slurm->pending->pdata[pending_count++] = job;
    }
    g_ptr_array_set_size(slurm->pending, (int)pending_count);
}

nm_simulated_node_t *nm_slurm_model_find_node(const nm_slurm_model_t *slurm, const char *name)
{
    return g_hash_table_lookup(slurm->nodes_by_name, name);
}

nm_simulated_node_t *nm_slurm_model_register_node(nm_slurm_model_t *slurm, const char *name,
                                                  const nm_offer_t *offer)
{
    nm_simulated_node_t *node = nm_slurm_model_find_node(slurm, name);
    record_change(slurm, slurm->now_s);
    if (node) {
        node->slurmd_stopped_s = 0;
        node->node.unresponsive = false;
        return node;
    }
    g_autofree char *gres = nm_gres_format_list(offer->gres);
    node = g_new0(nm_simulated_node_t, 1);
    node->node = (nm_node_t){
        .name = nm_snapshot_intern_string(slurm->snapshot, name),
        .features = intern_comma_list(slurm, offer->features),
        .partitions = intern_comma_list(slurm, offer->partitions),
        .weight = 1,
        .disk_mib = offer->disk_mib,
        .gres = nm_snapshot_intern_string(slurm->snapshot, gres),
        .last_busy_s = slurm->now_s,
        .drained = true,
    };
    nm_placement_init_node(node, offer);
    g_ptr_array_add(slurm->snapshot->nodes, node);
    g_hash_table_insert(slurm->nodes_by_name, (char *)node->node.name, node);
    return node;
}

nm_simulated_node_t *nm_slurm_model_add_site_node(nm_slurm_model_t *slurm, const char *name,
                                                  const nm_offer_t *offer)
{
    nm_simulated_node_t *node = nm_slurm_model_register_node(slurm, name, offer);
    node->node.features = nm_snapshot_intern_string(slurm->snapshot, NM_SITE_FEATURE ",ondemand");
    node->node.drained = false;
    slurm->site_node_count++;
    return node;
}

void nm_slurm_model_stop_slurmd(nm_slurm_model_t *slurm, const char *name)
{
    nm_simulated_node_t *node = nm_slurm_model_find_node(slurm, name);
    if (node && !node->slurmd_stopped_s)
        node->slurmd_stopped_s = slurm->now_s;
}

void nm_slurm_model_set_requeue_reference(nm_slurm_model_t *slurm, nm_simulated_node_t *node,
                                          bool is_referenced)
{
    node->referenced_by_requeued_job = is_referenced;
    node->node.referenced_by_job = node->job_count || is_referenced;
    slurm->change_count++;
}

static void set_node_reason(nm_slurm_model_t *slurm, nm_simulated_node_t *node, const char *reason)
{
    node->node.reason = nm_snapshot_intern_string(slurm->snapshot, reason);
    node->node.reason_s = reason ? slurm->now_s : 0;
}

static void mark_node_down(nm_slurm_model_t *slurm, nm_simulated_node_t *node, const char *reason)
{
    node->node.down = true;
    set_node_reason(slurm, node, reason);
    for (guint i = slurm->running->len; i-- > 0;) {
        nm_simulated_job_t *job = slurm->running->pdata[i];
        if (!g_ptr_array_find(job->nodes, node, NULL))
            continue;
        slurm->killed_job_count += !node->slurmd_stopped_s;
        if (job->spec.no_requeue) {
            slurm->failed_job_count++;
            end_job(slurm, job);
            continue;
        }
        deallocate_job(slurm, job);
        job->job.nodes = NULL;
        job->job.start_s = 0;
        job->job.eligible_s = slurm->now_s + REQUEUE_DELAY_S;
        job->job.requeued = true;
        job->requeue_count++;
        slurm->requeued_job_count++;
        enqueue_job(slurm, job);
    }
}

static void update_node(nm_slurm_model_t *slurm, nm_simulated_node_t *node,
                        const nm_slurm_update_t *update)
{
    if (update->operation == NM_SLURM_DRAIN) {
        node->node.drained = true;
        set_node_reason(slurm, node, update->argument);
    } else if (update->operation == NM_SLURM_DOWN) {
        mark_node_down(slurm, node, update->argument);
    } else if (update->operation == NM_SLURM_SET_WEIGHT) {
        node->node.weight = update->number;
    } else if (update->operation == NM_SLURM_RESUME) {
        node->node.drained = node->node.down = false;
        node->node.last_busy_s = slurm->now_s;
        set_node_reason(slurm, node, NULL);
        record_change(slurm, slurm->now_s + RESUME_DELAY_S);
    } else if (update->operation == NM_SLURM_DELETE && !node->job_count) {
        g_hash_table_remove(slurm->nodes_by_name, node->node.name);
        g_ptr_array_remove(slurm->snapshot->nodes, node);
    }
}

/* Applies NM_SLURM_RESTRICT_JOB, NM_SLURM_RELAX_JOB or NM_SLURM_END_REQUEUE_DELAY. Ignores UPDATE
 * unless the job is pending, because Slurm would reject it. */
static void update_pending_job(nm_slurm_model_t *slurm, const nm_slurm_update_t *update)
{
    nm_simulated_job_t *job = nm_slurm_model_find_job(slurm, update->number);
    if (!job || job->job.state != NM_JOB_PENDING)
        return;
    if (update->operation == NM_SLURM_END_REQUEUE_DELAY) {
        job->job.eligible_s = slurm->now_s;
    } else {
        set_job_restriction(slurm, job, &update->restriction);
        slurm->job_update_count++;
    }
    record_change(slurm, slurm->now_s + RESUME_DELAY_S);
}

static void set_job_comment(nm_slurm_model_t *slurm, const nm_slurm_update_t *update)
{
    nm_simulated_job_t *job = nm_slurm_model_find_job(slurm, update->number);
    if (job)
        job->job.comment = nm_snapshot_intern_string(slurm->snapshot, update->argument);
}

bool nm_slurm_model_apply_update(nm_slurm_model_t *slurm, const nm_slurm_update_t *update)
{
    switch (update->operation) {
    case NM_SLURM_CREATE_PLACEHOLDER:
    case NM_SLURM_HIDE_PLACEHOLDER:
    case NM_SLURM_WRITE_JOB_COST:
        return false;
    case NM_SLURM_COMMENT_JOB:
        set_job_comment(slurm, update);
        return false;
    case NM_SLURM_RESTRICT_JOB:
    case NM_SLURM_RELAX_JOB:
    case NM_SLURM_END_REQUEUE_DELAY:
        update_pending_job(slurm, update);
        return true;
    default:
        break;
    }
    g_auto(GStrv) names = g_strsplit(update->node_names ?: "", ",", 0);
    for (char **name = names; *name; name++) {
        nm_simulated_node_t *node = nm_slurm_model_find_node(slurm, *name);
        if (node)
            update_node(slurm, node, update);
    }
    return true;
}

/* Returns NM_UNLIMITED if slurmd has stopped on any node of JOB, since the job cannot complete. */
static int64_t get_job_end_s(const nm_simulated_job_t *job)
{
    NM_EACH (const nm_simulated_node_t, node, job->nodes)
        if (node->slurmd_stopped_s)
            return NM_UNLIMITED;
    return job->job.start_s + job->spec.runtime_s;
}

static int64_t get_slurmd_deadline_s(const nm_slurm_model_t *slurm, const nm_simulated_node_t *node)
{
    return node->slurmd_stopped_s && !node->node.unresponsive
               ? node->slurmd_stopped_s + slurm->slurmd_timeout_s
               : NM_UNLIMITED;
}

int64_t nm_slurm_model_get_next_event_s(const nm_slurm_model_t *slurm)
{
    int64_t due_s = MIN(slurm->schedule_due_s, slurm->backfill_due_s);
    NM_EACH (const nm_simulated_job_t, job, slurm->running)
        if (job->job.start_s + job->spec.runtime_s < due_s)
            due_s = MIN(due_s, get_job_end_s(job));
    NM_EACH (const nm_simulated_node_t, node, slurm->snapshot->nodes)
        due_s = MIN(due_s, get_slurmd_deadline_s(slurm, node));
    return due_s;
}

void nm_slurm_model_advance_clock(nm_slurm_model_t *slurm, int64_t now_s)
{
    slurm->now_s = now_s;
    slurm->snapshot->backfill_interval_s = slurm->backfill_interval_s;
    NM_EACH (nm_simulated_node_t, node, slurm->snapshot->nodes) {
        if (get_slurmd_deadline_s(slurm, node) <= now_s) {
            node->node.unresponsive = true;
            mark_node_down(slurm, node, "Not responding");
            slurm->change_count++;
        }
    }
    for (guint i = slurm->running->len; i-- > 0;) {
        nm_simulated_job_t *job = slurm->running->pdata[i];
        if (job->job.start_s + job->spec.runtime_s > now_s || get_job_end_s(job) > now_s)
            continue;
        end_job(slurm, job);
        slurm->finished_job_count++;
        if (slurm->on_job_end)
            slurm->on_job_end(job, slurm->data);
    }
    if (MIN(slurm->schedule_due_s, slurm->backfill_due_s) <= now_s)
        schedule_jobs(slurm, slurm->backfill_due_s <= now_s);
}
