/* Job admission in slurmctld. The supervisor thread stores the worker's published state, which
 * slurmctld's RPC threads use to restrict jobs. Times are from g_get_monotonic_time. */
#pragma once

#include "plugin/slurm/libslurm.h"
#include "shared/submit/cluster_summary.h"
#include "shared/submit/payer_directory.h"
#include "shared/submit/queue_summary.h"

/* Reads the policy that the last worker cached. Call before any other function of this module. */
void nm_admission_hook_load_policy(void);

/* The policy remains in effect after the worker exits, so that jobs are still restricted while no
 * worker is running. */
void nm_admission_hook_set_policy(const nm_cluster_summary_t *summary,
                                  const nm_settings_t *settings);

/* These setters take ownership of their argument. */
void nm_admission_hook_set_payers(nm_payer_directory_t *payers);
void nm_admission_hook_set_queue(nm_queue_summary_t *queue);

/* Records that the queue summary is from the snapshot that began at SNAPSHOT_US. ALLOWANCE was
 * computed from that snapshot, or is NULL if the helper is unreachable. */
void nm_admission_hook_finish_pass(const nm_allowance_t *allowance, int64_t snapshot_us);
void nm_admission_hook_expire_allowance(void);

/* Both functions add any required restriction to JOB, and return SLURM_SUCCESS or an error code.
 * They append any explanation for the user to *MESSAGE; MESSAGE may be NULL. */
int nm_admission_hook_restrict_job(job_desc_msg_t *job, char **message);
int nm_admission_hook_check_edit(job_desc_msg_t *job, uint32_t editor_uid, char **message);

/* Whether the update request JOB came from the worker: EDITOR_UID is slurmctld's uid, and JOB's
 * submit_line starts with NM_WORKER_EDIT_MARKER. */
bool nm_admission_hook_is_worker_edit(const job_desc_msg_t *job, uint32_t editor_uid);
