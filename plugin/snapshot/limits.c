#include "plugin/snapshot/limits.h"

#include <string.h>

struct nm_limit_table {
    nm_snapshot_t *snapshot;
    unsigned enforced; /* AccountingStorageEnforce */
    license_info_msg_t *licenses;
    assoc_mgr_info_msg_t *accounting;
    GHashTable *associations; /* association id -> association record */
    GHashTable *qos;          /* QOS name -> QOS record */
    /* nm_slurm_limit_t, by name, resource, maximum, user and account */
    GHashTable *interned_limits;
};

typedef enum {
    GRP_JOBS,
    GRP_TRES,
    JOBS_PER_ACCOUNT,
    JOBS_PER_USER,
    JOBS_PER_ASSOCIATION,
    TRES_PER_ACCOUNT,
    TRES_PER_USER,
    TRES_PER_JOB,
    TRES_PER_NODE,
    WALL_PER_JOB,
    GRP_WALL,
    GRP_MINUTES,
    GRP_RUNNING_MINUTES,
    MINUTES_PER_JOB,
    TOTAL,
} limit_type_t;

#define BIT(type) (1U << (type))

static const struct {
    const char *name;
    nm_slurm_limit_scope_t scope;
    /* A bit mask of the other limit types that override this type if a QOS of higher precedence
     * sets them. The same type in such a QOS always overrides it. */
    unsigned also_overridden_by;
} limit_types[] = {
    [GRP_JOBS] = {"GrpJobs", NM_LIMIT_TOTAL, 0},
    [GRP_TRES] = {"GrpTRES", NM_LIMIT_TOTAL, 0},
    [JOBS_PER_ACCOUNT] = {"MaxJobsPerAccount", NM_LIMIT_TOTAL, 0},
    [JOBS_PER_USER] = {"MaxJobsPerUser", NM_LIMIT_TOTAL, 0},
    [JOBS_PER_ASSOCIATION] = {"MaxJobs", NM_LIMIT_TOTAL,
                              BIT(JOBS_PER_ACCOUNT) | BIT(JOBS_PER_USER)},
    [TRES_PER_ACCOUNT] = {"MaxTRESPerAccount", NM_LIMIT_TOTAL, 0},
    [TRES_PER_USER] = {"MaxTRESPerUser", NM_LIMIT_TOTAL, 0},
    [TRES_PER_JOB] = {"MaxTRESPerJob", NM_LIMIT_PER_JOB, 0},
    [TRES_PER_NODE] = {"MaxTRESPerNode", NM_LIMIT_PER_NODE, 0},
    [WALL_PER_JOB] = {"MaxWall", NM_LIMIT_PER_JOB, 0},
    [GRP_WALL] = {"GrpWall", NM_LIMIT_TOTAL, 0},
    [GRP_MINUTES] = {"GrpTRESMins", NM_LIMIT_TOTAL, 0},
    [GRP_RUNNING_MINUTES] = {"GrpTRESRunMins", NM_LIMIT_TOTAL, 0},
    [MINUTES_PER_JOB] = {"MaxTRESMinsPerJob", NM_LIMIT_PER_JOB, 0},
    [TOTAL] = {"the total", NM_LIMIT_TOTAL, 0},
};

/* Collects the Slurm limits that apply to one job in one partition. */
typedef struct {
    nm_limit_table_t *limits;
    nm_job_partition_t *job_partition;
    const slurm_job_info_t *job;
    /* Bit masks of the limit_type_t values that a QOS has already set, indexed by TRES. The mask at
     * index tres_cnt is for the Slurm limits that have no TRES. */
    unsigned *set_by_qos;

    /* The QOS, association or license whose limits are being added. */
    const char *owner;
    bool is_qos;
    double factor;
} limit_collector_t;

static nm_slurm_limit_t *add_limit(limit_collector_t *collector, limit_type_t type,
                                   const char *resource, int64_t max, int64_t used)
{
    nm_snapshot_t *snapshot = collector->limits->snapshot;
    const slurm_job_info_t *job = collector->job;
    bool per_user = type == JOBS_PER_USER || type == TRES_PER_USER;
    bool per_account = type == JOBS_PER_ACCOUNT || type == TRES_PER_ACCOUNT;
    g_autofree char *name = g_strdup_printf("%s of %s", limit_types[type].name, collector->owner);
    g_autofree char *key = g_strdup_printf("%s %s %" G_GINT64_FORMAT " %u %s", name, resource, max,
                                           per_user ? job->user_id : 0,
                                           per_account && job->account ? job->account : "");

    nm_slurm_limit_t *limit = g_hash_table_lookup(collector->limits->interned_limits, key);
    if (!limit) {
        limit = nm_snapshot_alloc_array(snapshot, sizeof *limit);
        *limit = (nm_slurm_limit_t){
            .name = nm_snapshot_intern_string(snapshot, name),
            .resource = nm_snapshot_intern_string(snapshot, resource),
            .scope = limit_types[type].scope,
            .max = max,
            .used = used,
        };
        g_hash_table_insert(collector->limits->interned_limits, g_steal_pointer(&key), limit);
    }
    if (!collector->job_partition->limits)
        collector->job_partition->limits = nm_snapshot_alloc_list(snapshot);
    g_ptr_array_add(collector->job_partition->limits, limit);
    return limit;
}

/* Returns false if a QOS of higher precedence overrides the Slurm limit TYPE for TRES_INDEX.
 * Otherwise returns true and, if COLLECTOR's owner is a QOS, records TYPE in set_by_qos. */
static bool acquire_limit_precedence(limit_collector_t *collector, limit_type_t type,
                                     uint32_t tres_index)
{
    unsigned *set = &collector->set_by_qos[tres_index];
    if (*set & (BIT(type) | limit_types[type].also_overridden_by))
        return false;
    if (collector->is_qos)
        *set |= BIT(type);
    return true;
}

static void add_scalar_limit(limit_collector_t *collector, limit_type_t type, uint32_t max,
                             uint32_t used)
{
    if (!NM_IS_SET(max) ||
        !acquire_limit_precedence(collector, type, collector->limits->accounting->tres_cnt))
        return;
    if (type == WALL_PER_JOB)
        add_limit(collector, type, "seconds", (int64_t)max * 60, 0);
    else
        add_limit(collector, type, "jobs", max, used);
}

static bool acquire_tres_limit_precedence(limit_collector_t *collector, limit_type_t type,
                                          const uint64_t *max, uint32_t tres_index)
{
    return max && NM_IS_SET(max[tres_index]) &&
           acquire_limit_precedence(collector, type, tres_index);
}

static void add_tres_limits(limit_collector_t *collector, limit_type_t type, const uint64_t *max,
                            const uint64_t *used)
{
    const assoc_mgr_info_msg_t *accounting = collector->limits->accounting;
    for (uint32_t i = 0; i < accounting->tres_cnt; i++)
        if (acquire_tres_limit_precedence(collector, type, max, i))
            add_limit(collector, type, accounting->tres_names[i],
                      (int64_t)MIN((double)max[i] * collector->factor, (double)(INT64_MAX / 2)),
                      used ? used[i] : 0);
}

/* The time-based limits and usage of a QOS or an association. */
typedef struct {
    uint32_t max_wall_min;
    double wall_s;
    const uint64_t *max_min;
    const long double *used_s;
    const uint64_t *max_running_min;
    const uint64_t *running_s;
    const uint64_t *max_job_min;
} time_limits_t;

/* Without AccountingStorageEnforce=safe, a job may start until GrpTRESMins is exhausted. */
static void add_time_limits(limit_collector_t *collector, const time_limits_t *time_limits)
{
    const assoc_mgr_info_msg_t *accounting = collector->limits->accounting;
    if (NM_IS_SET(time_limits->max_wall_min) &&
        acquire_limit_precedence(collector, GRP_WALL, accounting->tres_cnt) &&
        time_limits->wall_s / 60 >= time_limits->max_wall_min)
        add_limit(collector, GRP_WALL, "jobs", 0, 0)->exhausted = true;

    for (uint32_t i = 0; i < accounting->tres_cnt; i++) {
        const char *name = accounting->tres_names[i];
        int64_t running_min = time_limits->running_s ? time_limits->running_s[i] / 60 : 0;
        int64_t used_min = time_limits->used_s ? (int64_t)(time_limits->used_s[i] / 60) : 0;
        if (acquire_tres_limit_precedence(collector, GRP_MINUTES, time_limits->max_min, i)) {
            int64_t max = time_limits->max_min[i];
            if (used_min >= max)
                add_limit(collector, GRP_MINUTES, name, max, used_min)->exhausted = true;
            else if (collector->limits->enforced & NM_ENFORCE_SAFE)
                add_limit(collector, GRP_MINUTES, name, max, used_min + running_min)->per_minute =
                    true;
        }
        if (acquire_tres_limit_precedence(collector, GRP_RUNNING_MINUTES,
                                          time_limits->max_running_min, i))
            add_limit(collector, GRP_RUNNING_MINUTES, name, time_limits->max_running_min[i],
                      running_min)
                ->per_minute = true;
        if (acquire_tres_limit_precedence(collector, MINUTES_PER_JOB, time_limits->max_job_min, i))
            add_limit(collector, MINUTES_PER_JOB, name, time_limits->max_job_min[i], 0)
                ->per_minute = true;
    }
}

/* Returns zero usage for a user or account that has run no job under the QOS. */
static slurmdb_used_limits_t find_used_limits(nm_slurm_list_t *list, const slurm_job_info_t *job,
                                              bool by_account)
{
    g_autoptr(GPtrArray) entries = nm_slurm_get_list_items(list);
    NM_EACH (const slurmdb_used_limits_t, entry, entries)
        if (by_account ? g_strcmp0(entry->acct, job->account) == 0 : entry->uid == job->user_id)
            return *entry;
    return (slurmdb_used_limits_t){};
}

static void add_qos_limits(limit_collector_t *collector, const slurmdb_qos_rec_t *qos)
{
    if (!qos || !qos->usage)
        return;
    g_autofree char *owner = g_strconcat("QOS ", qos->name, NULL);
    collector->owner = owner;
    collector->is_qos = true;
    slurmdb_used_limits_t account =
        find_used_limits(qos->usage->acct_limit_list, collector->job, true);
    slurmdb_used_limits_t user =
        find_used_limits(qos->usage->user_limit_list, collector->job, false);
    add_scalar_limit(collector, GRP_JOBS, qos->grp_jobs, qos->usage->grp_used_jobs);
    add_scalar_limit(collector, JOBS_PER_ACCOUNT, qos->max_jobs_pa, account.jobs);
    add_scalar_limit(collector, JOBS_PER_USER, qos->max_jobs_pu, user.jobs);
    add_scalar_limit(collector, WALL_PER_JOB, qos->max_wall_pj, 0);
    add_tres_limits(collector, GRP_TRES, qos->grp_tres_ctld, qos->usage->grp_used_tres);
    add_tres_limits(collector, TRES_PER_ACCOUNT, qos->max_tres_pa_ctld, account.tres);
    add_tres_limits(collector, TRES_PER_USER, qos->max_tres_pu_ctld, user.tres);
    add_tres_limits(collector, TRES_PER_JOB, qos->max_tres_pj_ctld, NULL);
    add_tres_limits(collector, TRES_PER_NODE, qos->max_tres_pn_ctld, NULL);
    add_time_limits(collector, &(time_limits_t){qos->grp_wall, qos->usage->grp_used_wall,
                                                qos->grp_tres_mins_ctld, qos->usage->usage_tres_raw,
                                                qos->grp_tres_run_mins_ctld,
                                                qos->usage->grp_used_tres_run_secs,
                                                qos->max_tres_mins_pj_ctld});
}

static char *format_association_name(const slurmdb_assoc_rec_t *association)
{
    if (!association->user)
        return g_strconcat("account ", association->acct, NULL);
    return g_strconcat("user ", association->user, " in account ", association->acct,
                       association->partition ? " and partition " : NULL, association->partition,
                       NULL);
}

/* Slurm has already copied the parent accounts' MaxJobs, MaxWall and MaxTRES* limits to the job's
 * association, so those are added only if IS_JOB_ASSOCIATION is true. */
static void add_association_limits(limit_collector_t *collector,
                                   const slurmdb_assoc_rec_t *association, bool is_job_association)
{
    const slurmdb_assoc_usage_t *usage = association->usage;
    if (!usage)
        return;
    g_autofree char *owner = format_association_name(association);
    collector->owner = owner;
    collector->is_qos = false;
    add_scalar_limit(collector, GRP_JOBS, association->grp_jobs, usage->used_jobs);
    add_tres_limits(collector, GRP_TRES, association->grp_tres_ctld, usage->grp_used_tres);
    add_time_limits(collector,
                    &(time_limits_t){association->grp_wall, usage->grp_used_wall,
                                     association->grp_tres_mins_ctld, usage->usage_tres_raw,
                                     association->grp_tres_run_mins_ctld,
                                     usage->grp_used_tres_run_secs,
                                     is_job_association ? association->max_tres_mins_ctld : NULL});
    if (!is_job_association)
        return;
    add_scalar_limit(collector, JOBS_PER_ASSOCIATION, association->max_jobs, usage->used_jobs);
    add_scalar_limit(collector, WALL_PER_JOB, association->max_wall_pj, 0);
    add_tres_limits(collector, TRES_PER_JOB, association->max_tres_ctld, NULL);
    add_tres_limits(collector, TRES_PER_NODE, association->max_tres_pn_ctld, NULL);
}

/* Returns the job's association, followed by its ancestors. */
static GPtrArray *list_associations(const nm_limit_table_t *limits, const slurm_job_info_t *job)
{
    GPtrArray *associations = g_ptr_array_new();
    slurmdb_assoc_rec_t *association;
    for (uint32_t id = job->assoc_id;
         associations->len < NM_MAX_ACCOUNT_DEPTH &&
         (association = g_hash_table_lookup(limits->associations, GUINT_TO_POINTER(id)));
         id = association->parent_id)
        g_ptr_array_add(associations, association);
    return associations;
}

static const slurmdb_qos_rec_t *find_qos(const nm_limit_table_t *limits, const char *name)
{
    return name ? g_hash_table_lookup(limits->qos, name) : NULL;
}

static void add_accounting_limits(limit_collector_t *collector, const partition_info_t *partition)
{
    const nm_limit_table_t *limits = collector->limits;
    g_autofree unsigned *set_by_qos = g_new0(unsigned, limits->accounting->tres_cnt + 1);
    collector->set_by_qos = set_by_qos;

    const slurmdb_qos_rec_t *job_qos = find_qos(limits, collector->job->qos);
    const slurmdb_qos_rec_t *partition_qos = find_qos(limits, partition->qos_char);
    bool job_first = job_qos && job_qos->flags & QOS_FLAG_OVER_PART_QOS;
    add_qos_limits(collector, job_first ? job_qos : partition_qos);
    add_qos_limits(collector, job_first ? partition_qos : job_qos);

    /* LimitFactor scales the association's TRES limits. When unset, it is NO_VAL or INFINITE. */
    if (job_qos && job_qos->limit_factor > 0 && job_qos->limit_factor < NO_VAL)
        collector->factor = job_qos->limit_factor;
    g_autoptr(GPtrArray) associations = list_associations(limits, collector->job);
    NM_EACH (const slurmdb_assoc_rec_t, association, associations)
        add_association_limits(collector, association, association == associations->pdata[0]);
}

static void add_license_limits(limit_collector_t *collector)
{
    const license_info_msg_t *licenses = collector->limits->licenses;
    g_auto(GStrv) requested_names = g_strsplit_set(collector->job->licenses, ",;:*=", -1);
    for (uint32_t i = 0; i < licenses->num_lic; i++) {
        const slurm_license_info_t *license = &licenses->lic_array[i];
        if (!nm_strv_contains(requested_names, license->name))
            continue;
        g_autofree char *owner = g_strconcat("licence ", license->name, NULL);
        g_autofree char *resource = g_strconcat("license/", license->name, NULL);
        int64_t reserved_count =
            collector->job->resv_name ? 0 : MIN(license->reserved, license->total);
        collector->owner = owner;
        add_limit(collector, TOTAL, resource, license->total - reserved_count, license->in_use);
    }
}

/* QOS flags can override the partition's MinNodes, MaxNodes and MaxTime. */
static void override_partition_limits(nm_limit_table_t *limits, nm_job_partition_t *job_partition,
                                      uint32_t flags)
{
    if (!(flags & (QOS_FLAG_PART_MIN_NODE | QOS_FLAG_PART_MAX_NODE | QOS_FLAG_PART_TIME_LIMIT)))
        return;
    nm_partition_t *overridden = nm_snapshot_alloc_array(limits->snapshot, sizeof *overridden);
    *overridden = *job_partition->partition;
    overridden->min_nodes = flags & QOS_FLAG_PART_MIN_NODE ? 0 : overridden->min_nodes;
    overridden->max_nodes = flags & QOS_FLAG_PART_MAX_NODE ? 0 : overridden->max_nodes;
    overridden->max_time_s = flags & QOS_FLAG_PART_TIME_LIMIT ? 0 : overridden->max_time_s;
    job_partition->partition = overridden;
}

void nm_limit_table_attach_limits(nm_limit_table_t *limits, nm_job_partition_t *job_partition,
                                  const partition_info_t *partition, const slurm_job_info_t *job)
{
    limit_collector_t collector = {
        .limits = limits, .job_partition = job_partition, .job = job, .factor = 1};
    const slurmdb_qos_rec_t *qos = find_qos(limits, job->qos);
    override_partition_limits(limits, job_partition, qos ? qos->flags : 0);
    /* With alternative licenses ("a|b"), no single license limits the job. */
    if (limits->licenses && job->licenses && !strchr(job->licenses, '|'))
        add_license_limits(&collector);
    if (limits->accounting && limits->enforced & NM_ENFORCE_LIMITS)
        add_accounting_limits(&collector, partition);
}

GPtrArray *nm_limit_table_list_accounts(const nm_limit_table_t *limits, const slurm_job_info_t *job)
{
    GPtrArray *names = list_associations(limits, job);
    for (guint i = 0; i < names->len; i++)
        names->pdata[i] = ((slurmdb_assoc_rec_t *)names->pdata[i])->acct;
    return names;
}

static bool load_accounting(nm_limit_table_t *limits, GError **error)
{
    assoc_mgr_info_request_msg_t request = {
        .flags = ASSOC_MGR_INFO_FLAG_ASSOC | ASSOC_MGR_INFO_FLAG_QOS,
    };
    if (!nm_slurm_check_result(slurm_load_assoc_mgr_info(&request, &limits->accounting),
                               "read the QOS and associations", error))
        return false;
    g_autoptr(GPtrArray) associations = nm_slurm_get_list_items(limits->accounting->assoc_list);
    NM_EACH (slurmdb_assoc_rec_t, association, associations)
        g_hash_table_insert(limits->associations, GUINT_TO_POINTER(association->id), association);
    g_autoptr(GPtrArray) all_qos = nm_slurm_get_list_items(limits->accounting->qos_list);
    NM_EACH (slurmdb_qos_rec_t, qos, all_qos)
        if (qos->name)
            g_hash_table_insert(limits->qos, qos->name, qos);
    return true;
}

nm_limit_table_t *nm_limit_table_new(nm_snapshot_t *snapshot, const slurm_conf_t *conf,
                                     const job_info_msg_t *jobs, GError **error)
{
    g_autoptr(nm_limit_table_t) limits = g_new0(nm_limit_table_t, 1);
    limits->snapshot = snapshot;
    limits->enforced = conf->accounting_storage_enforce;
    limits->associations = g_hash_table_new(NULL, NULL);
    limits->qos = g_hash_table_new(g_str_hash, g_str_equal);
    limits->interned_limits = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    bool any_pending = false, any_licensed = false;
    for (uint32_t i = 0; i < jobs->record_count; i++) {
        const slurm_job_info_t *job = &jobs->job_array[i];
        bool pending = (job->job_state & JOB_STATE_BASE) == JOB_PENDING;
        any_pending |= pending;
        any_licensed |= pending && job->licenses;
    }
    if (any_licensed && !nm_slurm_check_result(slurm_load_licenses(0, &limits->licenses, SHOW_ALL),
                                               "read the licences", error))
        return NULL;
    if (any_pending && conf->accounting_storage_enforce & NM_ENFORCE_ASSOCIATIONS &&
        !load_accounting(limits, error))
        return NULL;
    return g_steal_pointer(&limits);
}

void nm_limit_table_free(nm_limit_table_t *limits)
{
    if (!limits)
        return;
    g_hash_table_unref(limits->associations);
    g_hash_table_unref(limits->qos);
    g_hash_table_unref(limits->interned_limits);
    g_clear_pointer(&limits->licenses, slurm_free_license_info_msg);
    g_clear_pointer(&limits->accounting, slurm_free_assoc_mgr_info_msg);
    g_free(limits);
}
