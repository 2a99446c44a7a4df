#include "plugin/worker/job_update.h"

#include <inttypes.h>

#include "plugin/slurm/free.h"
#include "plugin/worker/parent_channel.h"
#include "shared/resources/admin_comment.h"
#include "shared/resources/restricted_constraint.h"

constexpr int COMMENT_BATCH_US = G_USEC_PER_SEC / 4;
constexpr int MIN_COMMENT_INTERVAL_S = 2;
/* If no batch of comments has started for this long, the next batch starts even during a backfill
 * cycle, which ends that cycle. */
constexpr int MAX_COMMENT_INTERVAL_S = 300;

/* Slurm returns one result for each task range that an array update selects. */
static int send_array_update(job_desc_msg_t *request)
{
    job_array_resp_msg_t *response = NULL;
    int result = slurm_update_job2(request, &response);
    for (uint32_t i = 0; response && i < response->job_array_count; i++)
        if (result == SLURM_SUCCESS)
            result = (int)response->error_code[i];
    g_clear_pointer(&response, slurm_free_job_array_resp);
    return result;
}

static int send_job_update(job_desc_msg_t *request, const nm_job_t *job, const char *array_tasks,
                           int64_t snapshot_us)
{
    g_autofree char *marker = g_strdup_printf(NM_WORKER_EDIT_MARKER "%" PRId64 " %" PRId64,
                                              snapshot_us, nm_job_get_parent_id(job));
    request->submit_line = marker;
    if (!array_tasks) {
        NM_JOB_ID(request) = job->id;
        return slurm_update_job(request);
    }
    g_autofree char *name = g_strdup_printf("%" PRId64 "_%s", job->array_id, array_tasks);
    request->job_id_str = name;
    return send_array_update(request);
}

static char *replace_restriction(const nm_job_t *job, const char *stored,
                                 const nm_job_restriction_t *restriction)
{
    g_auto(nm_split_constraint_t) split = nm_constraint_split_restriction(stored);
    return nm_constraint_add_restriction(split.constraint, restriction, job->request.min_nodes);
}

int nm_slurm_restrict_job(const nm_job_t *job, const nm_slurm_update_t *update, int64_t snapshot_us)
{
    g_autofree char *features =
        replace_restriction(job, job->stored.constraint, &update->restriction);

    g_auto(nm_split_constraint_t) own_prefer = nm_constraint_split_restriction(job->stored.prefer);
    g_autofree char *prefer =
        own_prefer.constraint ? replace_restriction(job, job->stored.prefer, &update->restriction)
                              : g_strdup("");
    if (!features || !prefer)
        return ESLURM_INVALID_FEATURE;
    job_desc_msg_t request;
    slurm_init_job_desc_msg(&request);
    request.features = features;
    request.prefer = job->stored.prefer ? prefer : NULL;
    return send_job_update(&request, job, update->argument, snapshot_us);
}

int nm_slurm_set_job_comment(const nm_job_t *job, const char *text)
{
    g_autofree char *admin_comment = nm_admin_comment_replace_text(job->stored.admin_comment, text);
    if (g_str_equal(admin_comment, job->stored.admin_comment ?: ""))
        return SLURM_SUCCESS;
    job_desc_msg_t request;
    slurm_init_job_desc_msg(&request);
    request.admin_comment = admin_comment;
    return send_job_update(&request, job, NULL, 0);
}

bool nm_slurm_is_job_outdated(int result)
{
    int code = result == SLURM_ERROR ? errno : result;
    return code == ESLURM_INVALID_JOB_ID || code == ESLURM_JOB_NOT_PENDING ||
           code == ESLURM_JOB_FINISHED || code == ESLURM_ALREADY_DONE ||
           code == ESLURM_TRANSITION_STATE_NO_UPDATE;
}

static bool is_backfill_active(void)
{
    g_autoptr(stats_info_response_msg_t) statistics = NULL;
    return slurm_get_statistics(&statistics, &(stats_info_request_msg_t){STAT_COMMAND_GET}) !=
               SLURM_SUCCESS ||
           statistics->bf_active;
}

int64_t nm_comment_limiter_start_batch(nm_comment_limiter_t *limiter, int64_t backfill_interval_s)
{
    int64_t elapsed_s = (g_get_monotonic_time() - limiter->last_batch_us) / G_USEC_PER_SEC;
    if (elapsed_s <
            CLAMP(backfill_interval_s / 3, MIN_COMMENT_INTERVAL_S, MAX_COMMENT_INTERVAL_S) ||
        (elapsed_s < MAX_COMMENT_INTERVAL_S && is_backfill_active()))
        return 0;
    limiter->last_batch_us = g_get_monotonic_time();
    return limiter->last_batch_us + COMMENT_BATCH_US;
}
