/* The worker's edits of a job's restriction and comment. */
#pragma once

#include "plugin/slurm/libslurm.h"
#include "shared/model/slurm_update.h"

/* These functions return a libslurm result. JOB is from the snapshot that began at SNAPSHOT_US. */
int nm_slurm_restrict_job(const nm_job_t *job, const nm_slurm_update_t *update,
                          int64_t snapshot_us);
int nm_slurm_set_job_comment(const nm_job_t *job, const char *text);

/* Whether RESULT, from the latest libslurm call, means that the job changed after the snapshot. */
bool nm_slurm_is_job_outdated(int result);

/* The rate limit of comments. Any edit of a job ends a running backfill cycle, so comments are
 * written in short batches between cycles. Must be zero-initialized. */
typedef struct {
    int64_t last_batch_us;
} nm_comment_limiter_t;

/* Starts a batch and returns the monotonic time, in microseconds, until which comments may be
 * written, or returns 0 if none may be written now. Call only if a comment is pending. */
int64_t nm_comment_limiter_start_batch(nm_comment_limiter_t *limiter, int64_t backfill_interval_s);
