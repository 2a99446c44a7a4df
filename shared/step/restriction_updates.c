#include "shared/step/restriction_updates.h"

#include "shared/resources/array_range.h"
#include "shared/step/update_list.h"

/* Whether NEXT may exclude a node that CURRENT allows. The two must differ. */
static bool is_more_restrictive(const nm_job_restriction_t *current,
                                const nm_job_restriction_t *next)
{
    return !current->site_only && (next->site_only || (next->no_spot && !current->no_spot) ||
                                   (next->sizes && g_strcmp0(next->sizes, current->sizes) != 0));
}

/* TASKS is NULL if the update applies to all tasks of the job record. */
static void add_update(GPtrArray *slurm_updates, nm_slurm_operation_t operation,
                       const nm_job_t *job, const char *tasks,
                       const nm_job_restriction_t *restriction)
{
    nm_update_list_add_update(slurm_updates, operation, NULL, tasks, job->id);
    nm_slurm_update_t *update = slurm_updates->pdata[slurm_updates->len - 1];
    update->restriction = *restriction;
    update->restriction.sizes = g_strdup(restriction->sizes);
}

static void update_job_record(GPtrArray *slurm_updates, const nm_job_t *job,
                              const nm_job_restriction_t *restriction)
{
    if (!nm_job_restriction_is_equal(&job->restriction, restriction))
        add_update(slurm_updates,
                   is_more_restrictive(&job->restriction, restriction) ? NM_SLURM_RESTRICT_JOB
                                                                       : NM_SLURM_RELAX_JOB,
                   job, NULL, restriction);
}

/* DEMANDS are the DEMAND_COUNT task ranges of JOB, in task order. Slurm creates a separate job
 * record for each task that an update selects. So the array's own record gets the restriction of
 * the last range, whose tasks stay pending longest, and updates select only the earlier ranges
 * whose restriction differs from it. */
static void update_task_ranges(const nm_cluster_state_t *cluster, const nm_job_t *job,
                               nm_demand_t *const *demands, guint demand_count,
                               GPtrArray *slurm_updates)
{
    nm_job_restriction_t last =
        nm_demand_get_job_restriction(cluster, demands[demand_count - 1], job);
    update_job_record(slurm_updates, job, &last);
    bool is_record_relaxed = !nm_job_restriction_is_equal(&job->restriction, &last) &&
                             !is_more_restrictive(&job->restriction, &last);
    for (guint first = 0, end; first + 1 < demand_count; first = end) {
        const nm_demand_t *demand = demands[first];
        int64_t task_count = demand->job_count;
        for (end = first + 1;
             end < demand_count &&
             nm_job_restriction_is_equal(&demands[end]->restriction, &demand->restriction);
             end++)
            task_count += demands[end]->job_count;
        nm_job_restriction_t restriction = nm_demand_get_job_restriction(cluster, demand, job);
        if (nm_job_restriction_is_equal(&restriction, &last))
            continue;
        g_autofree char *tasks = nm_job_format_task_range(job, demand->first_task, task_count);
        /* If the array's record is being relaxed, a more restrictive range must get its own records
         * first. The worker applies NM_SLURM_RESTRICT_JOB before NM_SLURM_RELAX_JOB. */
        bool is_urgent = is_record_relaxed && is_more_restrictive(&last, &restriction);
        add_update(slurm_updates, is_urgent ? NM_SLURM_RESTRICT_JOB : NM_SLURM_RELAX_JOB, job,
                   tasks, &restriction);
    }
}

void nm_restriction_updates_append_planned_changes(const nm_plan_result_t *result,
                                                   GPtrArray *slurm_updates)
{
    const nm_cluster_state_t *cluster = result->plan->cluster;
    nm_demand_t *const *demands = (nm_demand_t *const *)result->restrictions.demands->pdata;
    guint demand_count = result->restrictions.demands->len;
    for (guint first = 0, end; first < demand_count; first = end) {
        for (end = first + 1; end < demand_count && demands[end]->job == demands[first]->job;)
            end++;
        for (guint i = 0; i < nm_demand_count_components(demands[first]); i++)
            update_task_ranges(cluster, nm_demand_get_component(demands[first], i), &demands[first],
                               end - first, slurm_updates);
    }
    NM_EACH (const nm_job_t, job, cluster->snapshot->jobs)
        if (job->state == NM_JOB_PENDING && nm_job_restriction_is_set(&job->restriction) &&
            (cluster->is_wound_down ||
             !nm_access_policy_check_job(cluster->access, job).has_policy))
            update_job_record(slurm_updates, job, &(nm_job_restriction_t){});
}

void nm_restriction_updates_enforce_access_rules(const nm_snapshot_t *snapshot,
                                                 const nm_settings_t *settings,
                                                 GPtrArray *slurm_updates)
{
    g_autoptr(nm_access_policy_t) policy = nm_access_policy_new(snapshot, settings);
    NM_EACH (const nm_job_t, job, snapshot->jobs) {
        if (job->state != NM_JOB_PENDING || job->restriction.site_only)
            continue;
        nm_job_access_t access = nm_access_policy_check_job(policy, job);
        nm_job_restriction_t restriction = job->restriction;
        restriction.no_spot |= access.must_avoid_spot;
        if (access.is_account_denied)
            restriction = (nm_job_restriction_t){.site_only = true};
        update_job_record(slurm_updates, job, &restriction);
    }
}
