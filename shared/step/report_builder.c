#include "shared/step/report_builder.h"

#include <inttypes.h>
#include <math.h>

#include "shared/base/cache.h"
#include "shared/plan/commitments.h"
#include "shared/resources/array_range.h"
#include "shared/step/messages.h"
#include "shared/step/pending_reason.h"

/* Identifies a pending group. The struct has no padding, and its strings are interned. */
typedef struct {
    const char *message;
    int64_t category; /* an nm_reason_t value, stored as int64_t */
    int64_t uid;
    const char *account;
} group_key_t;

typedef struct {
    nm_pending_group_t *group;
    GArray *plain_job_ids; /* int64_t ids of jobs that are neither arrays nor heterogeneous */
    GStrvBuilder *job_names;
} group_builder_t;

static void add_job_name(GStrvBuilder *names, const nm_job_t *job, int64_t first_task,
                         int64_t task_count)
{
    g_autofree char *name = nm_job_format_id(job, first_task, task_count);
    g_strv_builder_add(names, name);
}

static void add_demand_job_names(GStrvBuilder *names, const nm_demand_t *demand)
{
    if (!demand->components) {
        add_job_name(names, demand->job, demand->first_task, demand->job_count);
        return;
    }
    NM_EACH (const nm_job_t, component, demand->components)
        add_job_name(names, component, 0, 1);
}

static void replace_strv(GStrv *strv, GStrvBuilder *builder)
{
    g_strfreev(*strv);
    *strv = g_strv_builder_end(builder);
}

static nm_pending_group_t *add_pending_group(GPtrArray *groups, const group_key_t *key)
{
    nm_pending_group_t *group = nm_pending_group_new();
    group->reason = (nm_reason_t)key->category;
    group->message = g_strdup(key->message);
    group->uid = key->uid;
    group->account = g_strdup(key->account);
    g_ptr_array_add(groups, group);
    return group;
}

static void add_unmet_hold(nm_report_t *report, const nm_hold_t *hold, const group_key_t *key)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_strv_builder_add(names, hold->name);
    replace_strv(&add_pending_group(report->unmet_holds, key)->jobs, names);
}

static int compare_job_ids(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Stores job_names and plain_job_ids in the `jobs` of BUILDER's group, with consecutive ids as
 * ranges such as "7-9", and frees both lists. */
static void finish_pending_group(group_builder_t *builder)
{
    g_array_sort(builder->plain_job_ids, compare_job_ids);
    const int64_t *ids = (const int64_t *)(void *)builder->plain_job_ids->data;
    guint id_count = builder->plain_job_ids->len;
    for (guint first = 0, last; first < id_count; first = last + 1) {
        for (last = first; last + 1 < id_count && ids[last + 1] == ids[last] + 1;)
            last++;
        g_autofree char *name = last > first
                                    ? g_strdup_printf("%" PRId64 "-%" PRId64, ids[first], ids[last])
                                    : g_strdup_printf("%" PRId64, ids[first]);
        g_strv_builder_add(builder->job_names, name);
    }
    replace_strv(&builder->group->jobs, builder->job_names);
    g_strv_builder_unref(builder->job_names);
    g_array_unref(builder->plain_job_ids);
}

static void add_pending_groups(const nm_plan_t *plan, nm_report_t *report)
{
    g_autoptr(nm_arena_t) arena = nm_arena_new();
    g_autoptr(nm_reason_cache_t) reasons = nm_reason_cache_new(plan, true);
    g_autoptr(GHashTable) builders_by_key = nm_cache_new();
    GPtrArray *builders = nm_arena_alloc_list(arena);
    NM_EACH (const nm_demand_t, demand, plan->demands) {
        nm_pending_reason_t reason = nm_reason_cache_get_reason(reasons, demand);
        group_key_t key = {reason.message, .category = reason.category};
        if (demand->hold) {
            if (key.category != NM_REASON_STARTING)
                add_unmet_hold(report, demand->hold, &key);
            continue;
        }
        key.uid = demand->job->uid;
        key.account = demand->job->account;
        group_builder_t *builder = nm_cache_find_value(builders_by_key, &key, sizeof key);
        if (!builder) {
            builder = NM_ARENA_NEW(arena, group_builder_t, 1);
            *builder =
                (group_builder_t){add_pending_group(report->pending_groups, &key),
                                  g_array_new(false, false, sizeof(int64_t)), g_strv_builder_new()};
            builder->group->parent_accounts = g_strdup(demand->job->parent_accounts);
            nm_cache_insert_value(builders_by_key, &key, sizeof key, builder);
            g_ptr_array_add(builders, builder);
        }
        builder->group->count += demand->components ? demand->components->len : demand->job_count;
        if (demand->components || demand->job->array_tasks)
            add_demand_job_names(builder->job_names, demand);
        else
            g_array_append_val(builder->plain_job_ids, demand->job->id);
    }
    NM_EACH (group_builder_t, builder, builders)
        finish_pending_group(builder);
}

static void add_planned_nodes(const nm_plan_t *plan, nm_report_t *report)
{
    g_autoptr(GPtrArray) nodes = nm_plan_list_provisioning_nodes(plan);
    NM_EACH (const nm_plan_node_t, node, nodes) {
        nm_planned_node_t *planned = nm_planned_node_new();
        planned->offer = g_strdup(node->base.offer->id);
        planned->size = g_strdup(node->base.offer->size);
        planned->price = nm_cluster_node_get_price(&node->base);
        planned->instance = node->base.instance ? node->base.instance->id : 0;
        g_autoptr(GStrvBuilder) job_names = g_strv_builder_new();
        NM_EACH (const nm_demand_t, demand, node->demands)
            if (demand->job && !nm_demand_is_rejected(demand))
                add_demand_job_names(job_names, demand);
        replace_strv(&planned->jobs, job_names);
        g_ptr_array_add(report->planned_nodes, planned);
    }
}

/* Returns the largest fraction of the CPUs, memory or GPUs of NODE that JOB uses, assuming equal
 * use of its NODE_COUNT nodes. Returns 1 if NODE or its profile is NULL. */
static double get_dominant_share(const nm_job_t *job, const nm_cluster_node_t *node,
                                 guint node_count)
{
    if (!node || !node->profile)
        return 1;
    const int64_t *capacity = node->profile->capacity.total.amount;
    const int64_t used[] = {
        [NM_CPUS] = job->cpus, [NM_MEMORY] = job->memory_mib, [NM_GPUS] = job->gpus};
    double share = 0;
    for (size_t dimension = 0; dimension < G_N_ELEMENTS(used); dimension++)
        if (capacity[dimension])
            share = MAX(share, (double)used[dimension] / node_count / (double)capacity[dimension]);
    return MIN(share, 1);
}

static void add_job_usage(const nm_cluster_state_t *cluster, nm_report_t *report,
                          const nm_job_t *job)
{
    g_auto(GStrv) names = g_strsplit(job->nodes, ",", -1);
    guint node_count = g_strv_length(names);
    g_autofree char *prefix = g_strconcat(cluster->settings->prefix, "-", NULL);
    for (char **name = names; *name; name++) {
        const nm_cluster_node_t *node = nm_cluster_find_node(cluster, *name);
        if (node ? !node->instance : !g_str_has_prefix(*name, prefix))
            continue;
        nm_usage_t *usage = nm_usage_new();
        usage->job = nm_job_format_id(job, 0, 1);
        usage->uid = job->uid;
        usage->user = g_strdup(job->user);
        usage->account = g_strdup(job->account);
        usage->parent_accounts = g_strdup(job->parent_accounts);
        usage->job_id = job->id;
        usage->node = g_strdup(*name);
        usage->share = get_dominant_share(job, node, node_count);
        usage->start_s = job->start_s;
        usage->end_s = job->end_s;
        g_ptr_array_add(report->usage, usage);
    }
}

static bool has_unlimited_running_job(const nm_cluster_state_t *cluster)
{
    NM_EACH (const nm_cluster_node_t, node, cluster->nodes)
        if (node->instance && node->latest_end_s == NM_UNLIMITED)
            return true;
    return false;
}

static void add_scoped_amount(GPtrArray *amounts, const nm_balance_t *balance, nm_money_t amount)
{
    nm_scoped_amount_t scoped = {balance->budget->scope, (char *)balance->name, amount};
    g_ptr_array_add(amounts, nm_scoped_amount_copy(&scoped));
}

static void add_budgets(const nm_plan_t *plan, nm_report_t *report)
{
    const GPtrArray *balances = nm_budget_table_get_balances(plan->cluster->budgets);
    if (!balances->len)
        return;
    g_autofree bool *is_binding = g_new0(bool, balances->len);
    NM_EACH (const nm_demand_t, demand, plan->demands) {
        const nm_balance_t *balance = nm_demand_find_exceeded_balance(demand);
        if (balance && demand->job)
            is_binding[balance->index] = true;
    }
    NM_EACH (const nm_balance_t, balance, balances) {
        nm_money_t committed = llround(plan->commitments[balance->index].cost.amounts[0]);
        if (committed)
            add_scoped_amount(report->commitments, balance, committed);
        if (balance->budget->scope == NM_SCOPE_FLEET)
            report->committed_cost = committed;
        if (is_binding[balance->index])
            add_scoped_amount(report->binding_budgets, balance,
                              nm_commitments_get_current_uncommitted_amount(plan, balance));
    }
}

static void add_admission_state(const nm_cluster_state_t *cluster, nm_report_t *report)
{
    g_autoptr(GPtrArray) unmarked_partitions = g_ptr_array_new();
    g_ptr_array_extend(unmarked_partitions,
                       (GPtrArray *)nm_access_policy_get_unmarked_partitions(cluster->access), NULL,
                       NULL);
    NM_EACH (const nm_job_t, job, cluster->snapshot->jobs) {
        bool is_restricted = nm_job_restriction_is_set(&job->restriction);
        if (job->state != NM_JOB_PENDING || !(is_restricted || job->comment))
            continue;
        report->edited_job_count++;
        const nm_partition_t *partition =
            nm_access_policy_check_job(cluster->access, job).unmarked_partition;
        if (is_restricted && partition && !g_ptr_array_find(unmarked_partitions, partition, NULL))
            g_ptr_array_add(unmarked_partitions, (void *)partition);
    }
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    NM_EACH (const nm_partition_t, partition, unmarked_partitions)
        g_strv_builder_add(names, partition->name);
    replace_strv(&report->unmarked_partitions, names);
}

nm_report_t *nm_build_report(const nm_plan_t *plan)
{
    const nm_cluster_state_t *cluster = plan->cluster;
    nm_report_t *report = nm_report_new();
    report->snapshot_s = cluster->now_s;
    report->private_jobs = cluster->snapshot->private_jobs;
    report->private_nodes = cluster->snapshot->private_nodes;
    report->freeze_reason = nm_messages_format_rejection(&cluster->freeze_reason, cluster);
    report->has_unlimited_job = has_unlimited_running_job(cluster);

    add_budgets(plan, report);
    add_admission_state(cluster, report);
    add_pending_groups(plan, report);
    add_planned_nodes(plan, report);
    NM_EACH (const nm_job_t, job, cluster->snapshot->jobs)
        if (job->state != NM_JOB_PENDING && job->nodes &&
            MAX(job->start_s, job->end_s) >= cluster->fleet->usage_through_s)
            add_job_usage(cluster, report, job);
    return report;
}
