#include "plugin/snapshot/builder.h"

#include <pwd.h>
#include <string.h>

#include "plugin/slurm/job_request.h"
#include "shared/resources/admin_comment.h"
#include "shared/resources/restricted_constraint.h"
#include "shared/resources/tres.h"

/* The time limit, one year, that backfill sets when it starts a job that has none. */
constexpr int BACKFILL_DEFAULT_LIMIT_MIN = 365 * 24 * 60;

/* Cached for one pass, because each lookup may query a network directory service. */
static const char *lookup_user_name(const nm_snapshot_builder_t *builder, uid_t uid)
{
    const char *name = g_hash_table_lookup(builder->user_names, GUINT_TO_POINTER(uid));
    if (name)
        return name;
    char buffer[16384];
    struct passwd entry, *found = NULL;
    getpwuid_r(uid, &entry, buffer, sizeof buffer, &found);
    name = nm_builder_intern_string(builder, found ? found->pw_name : NULL);
    if (!name)
        name = nm_builder_format_string(builder, "%u", uid);
    g_hash_table_insert(builder->user_names, GUINT_TO_POINTER(uid), (char *)name);
    return name;
}

static const char *read_array_tasks(const nm_snapshot_builder_t *builder,
                                    const slurm_job_info_t *info)
{
    const char *tasks = info->array_task_str;
    if (!tasks)
        return NM_IS_SET(info->array_task_id)
                   ? nm_builder_format_string(builder, "%u", info->array_task_id)
                   : NULL;
    if (!strstr(tasks, "...") || !info->array_bitmap)
        return nm_builder_format_string(builder, "%.*s", (int)strcspn(tasks, "%"), tasks);
    /* libslurm truncates a long array_task_str, so format the bitmap instead. */
    char *full_list = slurm_bit_fmt_full(info->array_bitmap);
    const char *interned = nm_builder_intern_string(builder, full_list);
    slurm_xfree_ptr(full_list);
    return interned;
}

static const reserve_info_t *find_reservation(const nm_snapshot_builder_t *builder,
                                              const char *name)
{
    for (uint32_t i = 0; name && i < builder->reservations->record_count; i++)
        if (g_strcmp0(builder->reservations->reservation_array[i].name, name) == 0)
            return &builder->reservations->reservation_array[i];
    return NULL;
}

/* STORED is interned or NULL. The result and its strings belong to the snapshot. */
static const nm_split_constraint_t *split_constraint(const nm_snapshot_builder_t *builder,
                                                     const char *stored)
{
    nm_split_constraint_t *cached = g_hash_table_lookup(builder->split_constraints, stored);
    if (cached)
        return cached;
    g_auto(nm_split_constraint_t) split = nm_constraint_split_restriction(stored);
    cached = nm_snapshot_alloc_array(builder->snapshot, sizeof *cached);
    cached->constraint = (char *)nm_builder_intern_string(builder, split.constraint);
    cached->restriction = split.restriction;
    cached->restriction.sizes = nm_builder_intern_string(builder, split.restriction.sizes);
    g_hash_table_insert(builder->split_constraints, (char *)stored, cached);
    return cached;
}

static void read_restriction(const nm_snapshot_builder_t *builder, nm_job_t *job)
{
    const nm_split_constraint_t *constraint = split_constraint(builder, job->stored.constraint);
    const nm_split_constraint_t *prefer = split_constraint(builder, job->stored.prefer);
    job->request.constraint = constraint->constraint;
    job->request.prefer = prefer->constraint;
    job->restriction = constraint->restriction;
    /* The restrictions in --constraint and --prefer differ. No size is named "?", so this value
     * differs from every planned restriction, and the pass rewrites both expressions. */
    if (job->stored.prefer &&
        !nm_job_restriction_is_equal(&constraint->restriction, &prefer->restriction))
        job->restriction = (nm_job_restriction_t){.sizes = nm_builder_intern_string(builder, "?")};
    /* Slurm plans a heterogeneous component by --prefer, but starts it by --constraint. */
    if (job->het_id && job->request.constraint)
        job->request.prefer = NULL;
}

static void read_request(const nm_snapshot_builder_t *builder, const slurm_job_info_t *info,
                         nm_job_t *job)
{
    nm_job_request_t *request = &job->request;
    *request = nm_slurm_read_job_request(info, builder->conf);
    read_restriction(builder, job);

    const reserve_info_t *reservation = find_reservation(builder, request->reservation);
    if (reservation && !(reservation->flags & RESERVE_FLAG_FLEX))
        job->eligible_s = MAX(job->eligible_s, reservation->start_time);
    /* FLEX and ANY_NODES reservations do not confine a job to their nodes, so it can use a new
     * node. */
    if (reservation && reservation->flags & (RESERVE_FLAG_FLEX | RESERVE_FLAG_ANY_NODES))
        request->reservation = NULL;

    /* Only backfill schedules a heterogeneous job, and not always by Weight, so it may give a
     * component the node that nodemgr planned for another one. If start_time is at most 1 s from
     * now, require sched_nodes so that the plan matches backfill's choice. */
    if (info->het_job_id && info->sched_nodes && info->start_time &&
        info->start_time <= builder->now_s + 1)
        request->required_nodes = info->sched_nodes;

    const char **strings[] = {
        &request->gres_per_job, &request->gres_per_node, &request->gres_per_task,
        &request->reservation,  &request->licenses,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        *strings[i] = nm_builder_intern_string(builder, *strings[i]);

    if (job->ineligible_reason)
        request->required_nodes = request->excluded_nodes = NULL;
    const char **hostlists[] = {&request->required_nodes, &request->excluded_nodes};
    for (size_t i = 0; i < G_N_ELEMENTS(hostlists); i++)
        if (!nm_builder_expand_user_hostlist(builder, hostlists[i]))
            job->ineligible_reason = nm_builder_intern_string(
                builder,
                "its --nodelist or --exclude is too long, alone or with other jobs' lists");
}

/* Does not use state_reason, which lags by seconds and is often incorrect if only placeholder nodes
 * exist. */
static const char *find_ineligible_reason(const nm_snapshot_builder_t *builder,
                                          const slurm_job_info_t *info, const nm_job_t *job)
{
    if (info->dependency && *info->dependency)
        return nm_builder_format_string(builder, "it depends on %.200s", info->dependency);
    if (!info->priority && !job->bad_constraints)
        return nm_builder_intern_string(builder, "it is held");
    return NULL;
}

/* True if JOB's time_limit_s equals the MaxTime of one of its partitions. For a job submitted
 * without a time limit, Slurm reports the MaxTime of the partition that it tried last. */
static bool is_time_limit_partition_max(const nm_job_t *job)
{
    NM_EACH (const nm_job_partition_t, job_partition, job->partitions)
        if (job_partition->partition->max_time_s == job->time_limit_s)
            return true;
    return false;
}

/* Returns the largest MaxTime of JOB's partitions that have managed nodes, or 0 for unlimited. */
static int64_t get_cloud_max_time_s(const nm_job_t *job)
{
    int64_t max_time_s = 0;
    NM_EACH (const nm_job_partition_t, job_partition, job->partitions)
        if (!job_partition->partition->lacks_managed_nodes)
            max_time_s = MAX(max_time_s, job_partition->partition->max_time_s ?: NM_UNLIMITED);
    return max_time_s == NM_UNLIMITED ? 0 : max_time_s;
}

static void read_time_limits(const slurm_job_info_t *info, nm_job_t *job)
{
    int64_t min_limit_min = NM_OR_ZERO(info->time_min);
    if (!min_limit_min && job->partitions->len > 1 && is_time_limit_partition_max(job))
        min_limit_min = 1;
    if (min_limit_min) {
        int64_t max_time_s = get_cloud_max_time_s(job);
        job->min_time_limit_s = min_limit_min * 60;
        if (max_time_s && (!job->time_limit_s || job->time_limit_s > max_time_s))
            job->time_limit_s = max_time_s;
    } else if (info->time_limit == INFINITE && !is_time_limit_partition_max(job)) {
        job->min_time_limit_s = NM_UNLIMITED;
    }
}

static void read_pending_job(const nm_snapshot_builder_t *builder, const slurm_job_info_t *info,
                             nm_job_t *job)
{
    job->partitions = nm_builder_get_job_partitions(builder, info, job->user);
    job->slurm_reason =
        nm_builder_intern_string(builder, nm_slurm_get_reason_string(info->state_reason));
    job->bad_constraints = !info->priority && info->state_reason == FAIL_BAD_CONSTRAINTS;
    job->ineligible_reason = find_ineligible_reason(builder, info, job);
    job->requeued = info->restart_cnt > 0;
    job->is_interruption_fatal = !info->batch_flag || !info->requeue;
    read_request(builder, info, job);
    read_time_limits(info, job);
}

static int64_t get_first_gpu_count(const char *gres_list)
{
    g_autoptr(GPtrArray) entries = nm_tres_parse_list(gres_list);
    NM_EACH (const nm_gres_t, gres, entries)
        if (g_str_equal(gres->name, "gpu"))
            return gres->count;
    return 0;
}

static void read_allocation(const nm_snapshot_builder_t *builder, const slurm_job_info_t *info,
                            nm_job_t *job)
{
    job->start_s = info->start_time;
    job->nodes = nm_builder_expand_hostlist(builder, info->nodes);
    job->cpus = nm_tres_get_count(info->tres_alloc_str, "cpu");
    job->memory_mib = nm_tres_get_count(info->tres_alloc_str, "mem");
    job->gpus = nm_tres_get_count(info->tres_alloc_str, "gres/gpu");
    /* tres_alloc_str has GPUs only where accounting tracks them. */
    if (!job->gpus && info->gres_total)
        job->gpus = get_first_gpu_count(info->gres_total);
    if (job->state == NM_JOB_ENDED || info->job_state & JOB_COMPLETING)
        job->end_s = info->end_time;
}

static nm_job_state_t convert_job_state(uint32_t state)
{
    uint32_t base = state & JOB_STATE_BASE;
    if (base == JOB_PENDING)
        return NM_JOB_PENDING;
    bool holds_nodes = base == JOB_RUNNING || base == JOB_SUSPENDED || state & JOB_COMPLETING;
    return holds_nodes ? NM_JOB_RUNNING : NM_JOB_ENDED;
}

static int64_t read_time_limit_s(const slurm_job_info_t *info)
{
    bool has_run = convert_job_state(info->job_state) != NM_JOB_PENDING || info->restart_cnt;
    return has_run && info->time_limit == BACKFILL_DEFAULT_LIMIT_MIN
               ? 0
               : NM_OR_ZERO(info->time_limit) * 60;
}

static void read_job(const nm_snapshot_builder_t *builder, const slurm_job_info_t *info)
{
    const nm_account_entry_t *account =
        nm_payer_directory_find_account(builder->payers, info->account);
    g_autofree char *comment = nm_admin_comment_get_text(info->admin_comment);
    nm_job_t *job = nm_snapshot_add_job(builder->snapshot);
    *job = (nm_job_t){
        .id = NM_JOB_ID(info),
        .array_id = NM_OR_ZERO(info->array_job_id),
        .array_tasks = read_array_tasks(builder, info),
        .array_max_running = NM_OR_ZERO(info->array_max_tasks),
        .het_id = NM_OR_ZERO(info->het_job_id),
        .het_offset = NM_OR_ZERO(info->het_job_offset),
        .state = convert_job_state(info->job_state),
        .priority = info->priority,
        .submit_s = info->submit_time,
        .eligible_s = MAX(info->eligible_time, info->submit_time),
        .time_limit_s = read_time_limit_s(info),
        .uid = info->user_id,
        .user = lookup_user_name(builder, info->user_id),
        .account = nm_builder_intern_string(builder, info->account),
        .parent_accounts =
            nm_builder_intern_string(builder, account ? account->parent_accounts : NULL),
        .qos = nm_builder_intern_string(builder, info->qos),
        .comment = nm_builder_intern_string(builder, comment),
        .stored.constraint = nm_builder_intern_string(builder, info->features),
        .stored.prefer = nm_builder_intern_string(builder, info->prefer),
        .stored.partitions = nm_builder_intern_string(builder, info->partition),
        .stored.admin_comment = nm_builder_intern_string(builder, info->admin_comment),
    };
    if (job->state == NM_JOB_PENDING)
        read_pending_job(builder, info, job);
    else
        read_allocation(builder, info, job);
}

void nm_builder_read_jobs(const nm_snapshot_builder_t *builder)
{
    for (uint32_t i = 0; i < builder->jobs->record_count; i++) {
        const slurm_job_info_t *info = &builder->jobs->job_array[i];
        if (!(info->job_state & JOB_REVOKED)) /* a revoked job runs in a sibling cluster */
            read_job(builder, info);
    }
}
