/* The job_submit plugin's entry points. slurmctld calls them with its locks held, so none may
 * block. */
#include "plugin/submit/admission_hook.h"
#include "plugin/submit/submit_hook.h"
#include "plugin/submit/supervisor.h"

static int check_edit(job_desc_msg_t *job, uint32_t editor_uid, char **message)
{
    if (!nm_admission_hook_is_worker_edit(job, editor_uid))
        nm_supervisor_notify_queue_change();
    return nm_admission_hook_check_edit(job, editor_uid, message);
}

#pragma GCC visibility push(default)

/* `nodemgr doctor` reads the Slurm version from this string. */
const char plugin_name[] = "nodemgr for Slurm " G_STRINGIFY(SLURM_VERSION_NUMBER);
const char plugin_type[] = "job_submit/nodemgr";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

/* Always succeeds, because slurmctld does not start if a plugin's init() fails. */
int init(void)
{
    nm_admission_hook_load_policy();
    nm_supervisor_start_worker();
    return SLURM_SUCCESS;
}

int fini(void)
{
    nm_supervisor_stop_worker();
    return SLURM_SUCCESS;
}

int job_submit(job_desc_msg_t *job, uint32_t, char **message)
{
    int result = nm_submit_hook_check_job(job, message);
    if (result == SLURM_SUCCESS)
        result = nm_admission_hook_restrict_job(job, message);
    if (result == SLURM_SUCCESS)
        nm_supervisor_notify_queue_change();
    return result;
}

/* The second argument is the job's record, whose type is private to slurmctld. */
#if NM_MODIFY_HAS_MESSAGE
int job_modify(job_desc_msg_t *job, void *, uint32_t editor_uid, char **message)
{
    return check_edit(job, editor_uid, message);
}
#else
int job_modify(job_desc_msg_t *job, void *, uint32_t editor_uid)
{
    return check_edit(job, editor_uid, NULL);
}
#endif

#pragma GCC visibility pop
