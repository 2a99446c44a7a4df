/* Determines in which of its partitions a job may start, and which Slurm limits apply in each. */
#include "plugin/snapshot/builder.h"

#include <grp.h>
#include <limits.h>

static bool contains_name(const char *list, const char *name)
{
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    for (char **item = names; name && *item; item++)
        if (g_ascii_strcasecmp(*item, name) == 0)
            return true;
    return false;
}

static bool contains_any_name(const char *list, const GPtrArray *names)
{
    NM_EACH (const char, name, names)
        if (contains_name(list, name))
            return true;
    return false;
}

static bool is_allow_list_restrictive(const char *allowed)
{
    return allowed && *allowed && g_ascii_strcasecmp(allowed, "ALL") != 0;
}

/* Slurm uses the deny list only if there is no allow list. */
static bool is_allowed_by_access_lists(const char *allowed, const char *denied,
                                       const GPtrArray *names)
{
    return is_allow_list_restrictive(allowed) ? contains_any_name(allowed, names)
                                              : !denied || !contains_any_name(denied, names);
}

static bool is_account_allowed(const nm_snapshot_builder_t *builder,
                               const partition_info_t *partition, const slurm_job_info_t *job)
{
    g_autoptr(GPtrArray) accounts = NULL;
    if (NM_ACCOUNT_LISTS_USE_TREE) {
        accounts = nm_limit_table_list_accounts(builder->limits, job);
        if (!accounts->len)
            return true;
    } else {
        accounts = g_ptr_array_new();
        if (job->assoc_id && job->account)
            g_ptr_array_add(accounts, job->account);
    }
    return is_allowed_by_access_lists(partition->allow_accounts, partition->deny_accounts,
                                      accounts);
}

static bool is_qos_allowed(const partition_info_t *partition, const slurm_job_info_t *job)
{
    if (!job->qos)
        return true;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, job->qos);
    return is_allowed_by_access_lists(partition->allow_qos, partition->deny_qos, names);
}

static bool is_group_member(const char *group_name, const gid_t *groups, int count)
{
    const size_t size = 1 << 20; /* a group entry lists every member */
    g_autofree char *buffer = g_malloc(size);
    struct group entry, *group = NULL;
    /* If the lookup fails, assume membership; Slurm enforces AllowGroups itself. */
    if (getgrnam_r(group_name, &entry, buffer, size, &group) != 0)
        return true;
    for (int i = 0; group && i < count; i++)
        if (groups[i] == group->gr_gid)
            return true;
    return false;
}

static bool is_group_allowed(const nm_snapshot_builder_t *builder,
                             const partition_info_t *partition, const slurm_job_info_t *job,
                             const char *user)
{
    if (!is_allow_list_restrictive(partition->allow_groups) || job->user_id == 0 ||
        job->user_id == builder->conf->slurm_user_id)
        return true;
    int count = NGROUPS_MAX;
    g_autofree gid_t *groups = g_new(gid_t, count);
    if (getgrouplist(user, job->group_id, groups, &count) < 0)
        return true;
    g_auto(GStrv) allowed = g_strsplit(partition->allow_groups, ",", -1);
    for (char **name = allowed; *name; name++)
        if (is_group_member(*name, groups, count))
            return true;
    return false;
}

static const char *find_denied_reason(const nm_snapshot_builder_t *builder,
                                      const partition_info_t *partition,
                                      const slurm_job_info_t *job, const char *user)
{
    const char *name = partition->name;
    if (!(partition->state_up & PARTITION_SCHED))
        return nm_builder_format_string(builder, "partition %s is %s", name,
                                        partition->state_up == PARTITION_DOWN ? "DOWN"
                                                                              : "INACTIVE");
    if (partition->flags & PART_FLAG_REQ_RESV && !job->resv_name)
        return nm_builder_format_string(builder, "partition %s requires a reservation", name);
    if (!is_account_allowed(builder, partition, job))
        return nm_builder_format_string(builder, "partition %s does not allow account %s", name,
                                        job->account ? job->account : "(none)");
    if (!is_qos_allowed(partition, job))
        return nm_builder_format_string(builder, "partition %s does not allow QOS %s", name,
                                        job->qos);
    if (!is_group_allowed(builder, partition, job, user))
        return nm_builder_format_string(
            builder, "partition %s allows none of the groups of user %s", name, user);
    return NULL;
}

/* Slurm tries a job's partitions in descending PriorityTier. */
static int compare_tiers(const void *left, const void *right)
{
    const nm_job_partition_t *a = *(nm_job_partition_t *const *)left,
                             *b = *(nm_job_partition_t *const *)right;
    return (int)(b->partition->tier - a->partition->tier);
}

static GPtrArray *build_job_partitions(const nm_snapshot_builder_t *builder,
                                       const slurm_job_info_t *job, const char *user)
{
    GPtrArray *job_partitions = nm_snapshot_alloc_list(builder->snapshot);
    g_auto(GStrv) names = g_strsplit(job->partition ? job->partition : "", ",", -1);
    for (uint32_t i = 0; i < builder->partitions->record_count; i++) {
        const partition_info_t *partition = &builder->partitions->partition_array[i];
        if (!nm_strv_contains(names, partition->name))
            continue;
        nm_job_partition_t *job_partition =
            nm_snapshot_alloc_array(builder->snapshot, sizeof *job_partition);
        job_partition->partition = builder->snapshot->partitions->pdata[i];
        job_partition->denied_reason = find_denied_reason(builder, partition, job, user);
        nm_limit_table_attach_limits(builder->limits, job_partition, partition, job);
        g_ptr_array_add(job_partitions, job_partition);
    }
    g_ptr_array_sort(job_partitions, compare_tiers);
    return job_partitions;
}

static const char *get_string_or_empty(const char *string)
{
    return string ? string : "";
}

GPtrArray *nm_builder_get_job_partitions(const nm_snapshot_builder_t *builder,
                                         const slurm_job_info_t *job, const char *user)
{
    g_autofree char *key =
        g_strdup_printf("%u %u %u %d %s\n%s\n%s", job->user_id, job->group_id, job->assoc_id,
                        job->resv_name != NULL, get_string_or_empty(job->partition),
                        get_string_or_empty(job->qos), get_string_or_empty(job->licenses));
    GPtrArray *job_partitions = g_hash_table_lookup(builder->job_partitions, key);
    if (!job_partitions) {
        job_partitions = build_job_partitions(builder, job, user);
        g_hash_table_insert(builder->job_partitions, g_steal_pointer(&key), job_partitions);
    }
    return job_partitions;
}
