#include "plugin/submit/submit_hook.h"

#include "plugin/slurm/job_request.h"
#include "plugin/worker/parent_channel.h"
#include "shared/resources/restricted_constraint.h"

static struct {
    GRWLock lock; /* write-locked only to replace the filter */
    nm_submit_filter_t *filter;
    bool is_last_plugin;
    int64_t expires_us;
} hook_state;

void nm_submit_hook_set_filter(nm_submit_filter_t *filter, bool is_last_plugin)
{
    g_rw_lock_writer_lock(&hook_state.lock);
    nm_submit_filter_t *previous_filter = hook_state.filter;
    hook_state.filter = filter;
    hook_state.is_last_plugin = is_last_plugin;
    hook_state.expires_us = g_get_monotonic_time() + NM_SUBMIT_FILTER_TTL_S * G_USEC_PER_SEC;
    g_rw_lock_writer_unlock(&hook_state.lock);
    nm_submit_filter_free(previous_filter);
}

/* One thread submits all components of a heterogeneous job, in order. This thread-local value lists
 * the node profiles that an earlier --spread-job component would consume entirely. */
static GPrivate consumed_profiles_key = G_PRIVATE_INIT((GDestroyNotify)g_strfreev);

static bool is_blocked_by_earlier_component(const job_desc_msg_t *job,
                                            const nm_job_request_t *request)
{
    GStrv consumed_profiles = g_private_get(&consumed_profiles_key);
    g_auto(GStrv) feasible_profiles =
        consumed_profiles ? nm_submit_filter_list_feasible_profiles(hook_state.filter, request,
                                                                    job->partition, true)
                          : NULL;
    bool all_consumed = feasible_profiles != NULL;
    for (char **name = feasible_profiles; all_consumed && *name; name++)
        all_consumed = nm_strv_contains(consumed_profiles, *name);
    return all_consumed;
}

static char *find_rejection_reason(const job_desc_msg_t *job, const nm_job_request_t *request)
{
    char *rejection_reason =
        nm_submit_filter_get_rejection_reason(hook_state.filter, request, job->partition);
    if (!rejection_reason && is_blocked_by_earlier_component(job, request))
        return g_strdup("this Slurm gives an earlier component with --spread-job every node that "
                        "this one could use; put that component last, or give it -N instead");
    if (request->flags & NM_TAKES_EVERY_WEIGHT && NM_IS_SET(job->het_job_offset))
        g_private_replace(&consumed_profiles_key,
                          nm_submit_filter_list_feasible_profiles(hook_state.filter, request,
                                                                  job->partition, false));
    return rejection_reason;
}

int nm_submit_hook_check_job(const job_desc_msg_t *job, char **message)
{
    if (!NM_OR_ZERO(job->het_job_offset))
        g_private_replace(&consumed_profiles_key, NULL);
    /* Without --partition, a job runs in its reservation's partition, which the submit filter does
     * not know. */
    if (job->reservation && !job->partition)
        return SLURM_SUCCESS;
    nm_job_request_t request = nm_slurm_read_submitted_request(job);
    /* A constraint that was copied from another job may have that job's restriction. */
    g_auto(nm_split_constraint_t) constraint = nm_constraint_split_restriction(job->features);
    request.constraint = constraint.constraint;

    g_rw_lock_reader_lock(&hook_state.lock);
    bool is_current = hook_state.filter && g_get_monotonic_time() < hook_state.expires_us;
    g_autofree char *rejection_reason = is_current ? find_rejection_reason(job, &request) : NULL;
    bool is_last_plugin = hook_state.is_last_plugin;
    g_rw_lock_reader_unlock(&hook_state.lock);

    if (!rejection_reason)
        return SLURM_SUCCESS;
    g_autofree char *text = g_strconcat(
        is_last_plugin ? "" : "unless the site's policy changes this job: ", rejection_reason,
        NULL);
    nm_slurm_append_message(message, text);
    return is_last_plugin ? ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE : SLURM_SUCCESS;
}
