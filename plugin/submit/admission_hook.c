#include "plugin/submit/admission_hook.h"

#include <string.h>
#include <unistd.h>

#include "plugin/slurm/job_request.h"
#include "plugin/worker/parent_channel.h"
#include "plugin/worker/policy_cache.h"
#include "shared/resources/array_range.h"
#include "shared/resources/restricted_constraint.h"
#include "shared/submit/edit_guard.h"

/* The maximum delay between the submit hook and the queueing of its job, during which a snapshot
 * may lack the job. */
constexpr int MAX_QUEUEING_DELAY_US = G_USEC_PER_SEC;

/* slurmctld's own configuration, which its locks protect during init() and the hooks. */
extern slurm_conf_t slurm_conf;

static struct {
    GMutex lock;
    nm_submit_admission_t *admission;
    nm_edit_guard_t *guard;
    nm_payer_directory_t *payers; /* NULL until the worker publishes the directory */
} hook_state;

void nm_admission_hook_load_policy(void)
{
    if (hook_state.admission)
        return;
    hook_state.admission = nm_submit_admission_new();
    hook_state.guard = nm_edit_guard_new();
    g_autoptr(nm_cluster_summary_t) summary = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(nm_settings_t) settings = nm_policy_cache_read_file(&slurm_conf, &summary, &error);
    if (settings)
        nm_admission_hook_set_policy(summary, settings);
    else if (error)
        slurm_error("nodemgr: %s; no job is restricted until the helper responds", error->message);
}

void nm_admission_hook_set_policy(const nm_cluster_summary_t *summary,
                                  const nm_settings_t *settings)
{
    g_mutex_lock(&hook_state.lock);
    nm_submit_admission_set_policy(hook_state.admission, summary, settings);
    g_mutex_unlock(&hook_state.lock);
}

void nm_admission_hook_set_payers(nm_payer_directory_t *payers)
{
    g_mutex_lock(&hook_state.lock);
    nm_payer_directory_t *previous_payers = hook_state.payers;
    hook_state.payers = payers;
    g_mutex_unlock(&hook_state.lock);
    nm_payer_directory_free(previous_payers);
}

void nm_admission_hook_set_queue(nm_queue_summary_t *queue)
{
    nm_job_index_t *index = nm_job_index_new(queue);
    g_mutex_lock(&hook_state.lock);
    nm_job_index_t *previous_index = nm_edit_guard_swap_index(hook_state.guard, index);
    g_mutex_unlock(&hook_state.lock);
    nm_job_index_free(previous_index);
}

void nm_admission_hook_finish_pass(const nm_allowance_t *allowance, int64_t snapshot_us)
{
    g_mutex_lock(&hook_state.lock);
    nm_edit_guard_set_snapshot_time(hook_state.guard, snapshot_us);
    if (allowance)
        nm_submit_admission_set_allowance(
            hook_state.admission, allowance, snapshot_us - MAX_QUEUEING_DELAY_US,
            g_get_monotonic_time() + NM_SUBMIT_FILTER_TTL_S * G_USEC_PER_SEC);
    else
        nm_submit_admission_expire_allowance(hook_state.admission);
    g_mutex_unlock(&hook_state.lock);
}

void nm_admission_hook_expire_allowance(void)
{
    g_mutex_lock(&hook_state.lock);
    nm_submit_admission_expire_allowance(hook_state.admission);
    g_mutex_unlock(&hook_state.lock);
}

static int64_t count_array_tasks(const char *array_spec)
{
    if (!array_spec)
        return 1;
    array_spec += *array_spec == '[';
    g_autofree char *tasks = g_strndup(array_spec, strcspn(array_spec, "%"));
    if (tasks[strspn(tasks, "0123456789,:-]")])
        return slurm_conf.max_array_sz;
    return nm_job_count_array_tasks(&(nm_job_t){.array_tasks = tasks});
}

static int64_t convert_time_limit_s(uint32_t time_limit_min)
{
    /* Slurm stores a time limit of 0 as unlimited. */
    if (time_limit_min == INFINITE || !time_limit_min)
        return NM_UNLIMITED;
    return NM_OR_ZERO(time_limit_min) * 60;
}

/* One thread submits all components of a heterogeneous job, and only the first has the script. */
static bool is_interruption_fatal(const job_desc_msg_t *job)
{
    static thread_local bool is_batch_job;
    if (!NM_OR_ZERO(job->het_job_offset))
        is_batch_job = job->script != NULL;
    return !is_batch_job || !(NM_IS_SET(job->requeue) ? job->requeue : slurm_conf.job_requeue);
}

/* The caller must hold hook_state.lock. A user who is not in hook_state.payers has no budget entry
 * of their own and no spending, so the uid can serve as the payer's name. */
static nm_job_restriction_t decide_job_restriction(const job_desc_msg_t *job,
                                                   nm_submitted_job_t *submitted, char **cause)
{
    const nm_payer_directory_t *payers = hook_state.payers;
    const nm_user_entry_t *user =
        payers ? nm_payer_directory_find_user(payers, job->user_id) : NULL;
    g_autofree char *uid_text = user ? NULL : g_strdup_printf("%u", job->user_id);
    submitted->payer = (nm_payer_t){user ? user->name : uid_text, job->account, NULL};
    if (nm_slurm_has_accounting(&slurm_conf)) {
        g_autofree char *lower_case = job->account ? g_ascii_strdown(job->account, -1) : NULL;
        const nm_account_entry_t *account =
            payers ? nm_payer_directory_find_account(
                         payers, lower_case || !user ? lower_case : user->default_account)
                   : NULL;
        submitted->is_account_unknown = !account;
        if (account) {
            submitted->payer.account = account->name;
            submitted->payer.parent_accounts = account->parent_accounts;
        }
    }
    return nm_submit_admission_decide_job_restriction(hook_state.admission, submitted,
                                                      g_get_monotonic_time(), cause);
}

/* Replaces *FIELD with a copy of TEXT from Slurm's allocator. Does nothing if TEXT is NULL. */
static void replace_field(char **field, const char *text)
{
    if (!text)
        return;
    slurm_xfree_ptr(g_steal_pointer(field));
    slurm_xstrcat(field, text);
}

int nm_admission_hook_restrict_job(job_desc_msg_t *job, char **message)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&hook_state.lock);
    if (!nm_submit_admission_has_policy(hook_state.admission, NULL))
        return SLURM_SUCCESS;
    /* A constraint that was copied from another job may have that job's restriction. */
    g_auto(nm_split_constraint_t) constraint = nm_constraint_split_restriction(job->features);
    g_auto(nm_split_constraint_t) prefer = nm_constraint_split_restriction(job->prefer);
    /* Slurm tries even an empty --prefer, which would allow every node. */
    if (!prefer.constraint)
        slurm_xfree_ptr(g_steal_pointer(&job->prefer));
    nm_submitted_job_t submitted = {
        .request = nm_slurm_read_submitted_request(job),
        .partitions = job->partition,
        .task_count = count_array_tasks(job->array_inx),
        .time_limit_s = convert_time_limit_s(job->time_limit),
        .is_interruption_fatal = is_interruption_fatal(job),
    };
    submitted.request.constraint = constraint.constraint;
    submitted.request.prefer = prefer.constraint;
    bool has_policy = nm_submit_admission_has_policy(hook_state.admission, job->partition ?: "");
    nm_edit_guard_record_submission(hook_state.guard, job->user_id, has_policy,
                                    constraint.constraint || prefer.constraint,
                                    g_get_monotonic_time() + MAX_QUEUEING_DELAY_US);
    g_autofree char *cause = NULL;
    nm_job_restriction_t restriction = decide_job_restriction(job, &submitted, &cause);
    g_clear_pointer(&locker, g_mutex_locker_free);
    if (!cause && !has_policy)
        return SLURM_SUCCESS;

    /* If `cause` is NULL, the job stays unrestricted, but still check that site_only can be added
     * to its constraint: a later pass may need to restrict the job, and resumes no node until that
     * succeeds. */
    restriction.site_only |= !cause;
    int64_t min_nodes = submitted.request.min_nodes;
    g_autofree char *features =
        nm_constraint_add_restriction(constraint.constraint, &restriction, min_nodes);
    g_autofree char *preferred =
        nm_constraint_add_restriction(prefer.constraint, &restriction, min_nodes);
    if (!features || !preferred) {
        nm_slurm_append_message(message, NM_UNRESTRICTABLE_MESSAGE);
        return ESLURM_INVALID_FEATURE;
    }
    if (!cause)
        return SLURM_SUCCESS;
    nm_slurm_append_message(message, cause);
    replace_field(&job->features, features);
    replace_field(&job->prefer, job->prefer ? preferred : NULL);
    return SLURM_SUCCESS;
}

bool nm_admission_hook_is_worker_edit(const job_desc_msg_t *job, uint32_t editor_uid)
{
    return editor_uid == getuid() && job->submit_line &&
           g_str_has_prefix(job->submit_line, NM_WORKER_EDIT_MARKER);
}

/* Rejects the worker's restriction update JOB if a user edited the job after the worker's snapshot
 * began, because the update would revert that edit. */
static int check_worker_edit(const job_desc_msg_t *job)
{
    char *cursor = job->submit_line + strlen(NM_WORKER_EDIT_MARKER);
    int64_t snapshot_us = g_ascii_strtoll(cursor, &cursor, 10);
    int64_t parent_id = g_ascii_strtoll(cursor, NULL, 10);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&hook_state.lock);
    return job->features && nm_edit_guard_is_edited_since(hook_state.guard, parent_id, snapshot_us)
               ? ESLURM_TRANSITION_STATE_NO_UPDATE
               : SLURM_SUCCESS;
}

static bool changes_resources(const job_desc_msg_t *job)
{
    return NM_IS_SET(job->min_nodes) || NM_IS_SET(job->max_nodes) || NM_IS_SET(job->min_cpus) ||
           NM_IS_SET(job->num_tasks) || NM_IS_SET(job->ntasks_per_node) ||
           NM_IS_SET(job->cpus_per_task) || NM_IS_SET(job->pn_min_cpus) ||
           NM_IS_SET(job->pn_min_memory) || NM_IS_SET(job->pn_min_tmp_disk) ||
           NM_IS_SET(job->threads_per_core) || NM_IS_SET(job->shared) || job->requeue == 0 ||
           job->tres_per_job || job->tres_per_node || job->tres_per_socket || job->tres_per_task ||
           job->cpus_per_tres || job->mem_per_tres || job->req_nodes;
}

int nm_admission_hook_check_edit(job_desc_msg_t *job, uint32_t editor_uid, char **message)
{
    if (nm_admission_hook_is_worker_edit(job, editor_uid))
        return check_worker_edit(job);
    g_autofree char *job_id = g_strdup_printf("%u", NM_JOB_ID(job));
    /* An edit of EndTime also changes the job's time limit, so treat it as NM_UNLIMITED. */
    nm_job_edit_t edit = {
        .job_name = job->job_id_str ?: job_id,
        .owner_uid = job->user_id,
        .editor_uid = editor_uid,
        .constraint = job->features,
        .prefer = job->prefer,
        .partitions = job->partition,
        .min_nodes = NM_OR_ZERO(job->min_nodes),
        .time_limit_s = job->end_time ? NM_UNLIMITED : convert_time_limit_s(job->time_limit),
        .changes_account = job->account != NULL,
        .changes_resources = changes_resources(job),
    };
    g_mutex_lock(&hook_state.lock);
    nm_edit_decision_t decision = nm_edit_guard_evaluate_edit(
        hook_state.guard, hook_state.admission, &edit, g_get_monotonic_time());
    g_mutex_unlock(&hook_state.lock);
    if (decision.rejection_reason) {
        nm_slurm_append_message(message, decision.rejection_reason);
        return decision.is_retryable ? EAGAIN : ESLURM_INVALID_FEATURE;
    }
    replace_field(&job->features, decision.constraint);
    replace_field(&job->prefer, decision.prefer);
    g_free(decision.constraint);
    g_free(decision.prefer);
    return SLURM_SUCCESS;
}
