#pragma once

#include "plugin/worker/job_update.h"
#include "shared/step/step.h"

/* The state of one pass's Slurm updates. The caller sets `snapshot`, `snapshot_us` and
 * `comment_limiter`, and zeroes the other members. */
typedef struct {
    const nm_snapshot_t *snapshot;
    int64_t snapshot_us; /* the monotonic time at which the snapshot began */
    nm_comment_limiter_t *comment_limiter;

    bool acted; /* an update other than a comment was attempted */
    bool restriction_failed;
    int64_t relax_deadline_us;
    int64_t comment_deadline_us; /* negative if this pass writes no comment */
    GHashTable *jobs_by_id;
} nm_update_batch_t;

void nm_update_batch_clear(nm_update_batch_t *batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_update_batch_t, nm_update_batch_clear)

/* Applies the update at *NEXT_INDEX and advances the index. Consecutive drains or deletions with
 * the same argument share one RPC, because Slurm rebuilds its tables under all its locks for each
 * RPC. Skips NM_SLURM_WRITE_JOB_COST, which nm_job_cost_writer_t applies. */
bool nm_slurm_apply_next_update(nm_update_batch_t *batch, const GPtrArray *updates,
                                guint *next_index, GError **error);
