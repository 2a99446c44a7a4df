#include "shared/plan/job_admission.h"

#include "shared/base/timer.h"
#include "shared/plan/job_backoff.h"
#include "shared/resources/admission_rules.h"

typedef struct {
    int64_t first_task; /* this array task and all later ones are rejected */
    nm_rejection_t rejection;
} cost_rejection_t;

struct nm_cost_rejections {
    GHashTable *by_job; /* nm_job_t * -> cost_rejection_t */
};

struct nm_job_admission {
    const nm_cluster_state_t *cluster;
    const nm_cost_rejections_t *cost_rejections;
    bool placeholders_complete;
    GHashTable *probed_backoffs; /* the nm_job_backoff_t whose probe job has been admitted */
    nm_timer_t timer;
};

nm_cost_rejections_t *nm_cost_rejections_new(void)
{
    nm_cost_rejections_t *rejections = g_new(nm_cost_rejections_t, 1);
    rejections->by_job = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return rejections;
}

void nm_cost_rejections_free(nm_cost_rejections_t *rejections)
{
    g_hash_table_unref(rejections->by_job);
    g_free(rejections);
}

static const nm_rejection_t *find_cost_rejection(const nm_cost_rejections_t *rejections,
                                                 const nm_demand_t *demand)
{
    const cost_rejection_t *entry = g_hash_table_lookup(rejections->by_job, demand->job);
    return entry && demand->first_task >= entry->first_task ? &entry->rejection : NULL;
}

bool nm_cost_rejections_add_rejected_demands(nm_cost_rejections_t *rejections,
                                             const nm_plan_t *plan)
{
    bool has_new_entry = false;
    NM_EACH (const nm_demand_t, demand, plan->demands) {
        if (!demand->exceeds_cost_limit || !demand->job || find_cost_rejection(rejections, demand))
            continue;
        cost_rejection_t *entry = g_new(cost_rejection_t, 1);
        *entry = (cost_rejection_t){demand->first_task, demand->rejection};
        g_hash_table_insert(rejections->by_job, (void *)demand->job, entry);
        has_new_entry = true;
    }
    return has_new_entry;
}

nm_job_admission_t *nm_job_admission_new(const nm_cluster_state_t *cluster,
                                         const nm_cost_rejections_t *cost_rejections,
                                         bool placeholders_complete)
{
    nm_job_admission_t *admission = g_new(nm_job_admission_t, 1);
    *admission = (nm_job_admission_t){cluster, cost_rejections, placeholders_complete,
                                      g_hash_table_new(NULL, NULL), nm_timer_new(cluster->now_s)};
    return admission;
}

void nm_job_admission_free(nm_job_admission_t *admission)
{
    g_hash_table_unref(admission->probed_backoffs);
    g_free(admission);
}

int64_t nm_job_admission_get_deadline_s(const nm_job_admission_t *admission)
{
    return admission->timer.deadline_s;
}

static nm_rejection_t build_backoff_rejection(const nm_job_backoff_t *backoff)
{
    return (nm_rejection_t){NM_REJECTION_JOB_BACKOFF, .detail = backoff->message};
}

nm_backoff_verdict_t nm_job_admission_check_backoffs(nm_job_admission_t *admission,
                                                     const nm_job_t *job)
{
    nm_matching_backoffs_t backoffs = nm_job_backoff_find_matches(admission->cluster->fleet, job);
    nm_backoff_verdict_t verdict = {};
    if (backoffs.unused_node &&
        !nm_timer_has_reached_deadline(&admission->timer, backoffs.unused_node->until_s))
        verdict.launch_rejection = build_backoff_rejection(backoffs.unused_node);
    if (!backoffs.not_started)
        return verdict;
    if (nm_timer_has_reached_deadline(&admission->timer, backoffs.not_started->until_s) &&
        g_hash_table_add(admission->probed_backoffs, (void *)backoffs.not_started))
        verdict.probe_rejection = build_backoff_rejection(backoffs.not_started);
    else
        verdict.rejection = build_backoff_rejection(backoffs.not_started);
    return verdict;
}

/* Returns a rejection if JOB may use no cloud node: POLICY does not allow its account, or DEMAND
 * has a budget but no time limit. POLICY may be NULL. */
static nm_rejection_t check_cloud_access(const nm_demand_t *demand, const nm_job_t *job,
                                         const nm_partition_policy_t *policy)
{
    if (!nm_partition_policy_allows_account(policy, job->account))
        return (nm_rejection_t){NM_REJECTION_BURST_ACCOUNT, .name = policy->name};
    if (demand->balances->len && !demand->budgeted_s) {
        const nm_balance_t *balance = demand->balances->pdata[0];
        return (nm_rejection_t){NM_REJECTION_NO_TIME_LIMIT, .name = balance->setting_name};
    }
    return (nm_rejection_t){};
}

nm_node_exclusion_t nm_job_admission_get_exclusion(const nm_job_admission_t *admission,
                                                   const nm_demand_t *demand, const nm_job_t *job,
                                                   const nm_partition_t *partition)
{
    const nm_cluster_state_t *cluster = admission->cluster;
    /* A BadConstraints job is only tested for feasibility, which policy does not change. */
    if (!nm_access_policy_has_rules(cluster->access) || demand->job->bad_constraints)
        return NM_EXCLUDE_NONE;
    if (check_cloud_access(demand, job,
                           nm_settings_find_partition(cluster->settings, partition->name))
            .code)
        return NM_EXCLUDE_CLOUD;
    return nm_access_policy_check_job(cluster->access, job).must_avoid_spot ? NM_EXCLUDE_SPOT
                                                                            : NM_EXCLUDE_NONE;
}

nm_rejection_t nm_job_admission_check_partition(nm_job_admission_t *admission,
                                                const nm_demand_t *demand, const nm_job_t *job,
                                                const nm_partition_t *partition)
{
    const char *name = partition->name;
    const nm_partition_policy_t *policy =
        nm_settings_find_partition(admission->cluster->settings, name);
    if (!policy)
        return (nm_rejection_t){NM_REJECTION_NO_CLOUD_SIZES, .name = name};
    if (partition->lacks_managed_nodes && admission->placeholders_complete)
        return (nm_rejection_t){NM_REJECTION_NO_MANAGED_NODES, .name = name};
    if (job->request.reservation)
        return (nm_rejection_t){NM_REJECTION_JOB_RESERVATION, .detail = job->request.reservation};
    if (partition->reservation)
        return (nm_rejection_t){NM_REJECTION_PARTITION_RESERVATION, .name = name,
                                .detail = partition->reservation};
    nm_rejection_t rejection = check_cloud_access(demand, job, policy);
    if (rejection.code)
        return rejection;
    if (policy->burst_after_s &&
        !nm_timer_has_reached_deadline(&admission->timer, job->eligible_s + policy->burst_after_s))
        return (nm_rejection_t){NM_REJECTION_BURST_AFTER, .name = name,
                                .limit = policy->burst_after_s};
    return (nm_rejection_t){};
}

nm_rejection_t nm_job_admission_check_launch(const nm_job_admission_t *admission,
                                             const nm_demand_t *demand,
                                             const nm_rejection_t *policy_rejection,
                                             const nm_launch_estimate_t *estimate)
{
    const nm_rejection_t *cost_rejection = find_cost_rejection(admission->cost_rejections, demand);
    const nm_rejection_t *launch_block_reason = &admission->cluster->launch_block_reason;
    if (cost_rejection)
        return *cost_rejection;
    if (policy_rejection->code)
        return *policy_rejection;
    if (estimate->availability != NM_OFFER_INFEASIBLE && launch_block_reason->code)
        return *launch_block_reason;
    return estimate->availability > NM_OFFER_AT_MAX ? estimate->rejection : (nm_rejection_t){};
}
