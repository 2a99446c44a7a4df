/* Keeps `scontrol update` from undoing or evading a job restriction. If an edit could change the
 * result of job admission, the guard adds a site_only restriction to it, and the next pass decides
 * the restriction again. The guard does no I/O, reads no clock and is not thread-safe. All
 * timestamp arguments must be positive and use the same clock and unit. */
#pragma once

#include "shared/submit/queue_summary.h"
#include "shared/submit/submit_admission.h"

typedef struct nm_edit_guard nm_edit_guard_t;

/* A requested edit of a job. A field that the edit does not change is NULL, 0 or false. */
typedef struct {
    const char *job_name; /* the job's identifier, in a form that scontrol accepts */
    int64_t owner_uid;
    int64_t editor_uid;
    const char *constraint; /* "" clears the constraint */
    const char *prefer;
    const char *partitions;
    int64_t min_nodes;
    int64_t time_limit_s; /* NM_UNLIMITED removes the time limit */
    bool changes_account;
    /* True if the edit changes requested resources or sets Requeue=0. Slurm allows some of these
     * edits for a running job. */
    bool changes_resources;
} nm_job_edit_t;

/* The result of nm_edit_guard_evaluate_edit. `constraint` and `prefer`, if not NULL, replace those
 * of the edit, and the caller frees them. */
typedef struct {
    char *constraint;
    char *prefer;
    const char *rejection_reason; /* a static string; if not NULL, reject the edit */
    bool is_retryable;
} nm_edit_decision_t;

nm_edit_guard_t *nm_edit_guard_new(void);
void nm_edit_guard_free(nm_edit_guard_t *guard);

/* Takes ownership of INDEX, and returns the previous one, or NULL, for the caller to free. */
nm_job_index_t *nm_edit_guard_swap_index(nm_edit_guard_t *guard, nm_job_index_t *index);
/* Declares that the job index reflects every submission and edit before SNAPSHOT_TIME, and discards
 * the guard's records of them. */
void nm_edit_guard_set_snapshot_time(nm_edit_guard_t *guard, int64_t snapshot_time);

/* Records a submission, from which the guard infers the attributes of a job that is not indexed. */
void nm_edit_guard_record_submission(nm_edit_guard_t *guard, int64_t uid, bool has_policy,
                                     bool has_constraint, int64_t now);

nm_edit_decision_t nm_edit_guard_evaluate_edit(nm_edit_guard_t *guard,
                                               const nm_submit_admission_t *admission,
                                               const nm_job_edit_t *edit, int64_t now);

/* Whether the guard restricted an edit of the job PARENT_ID at or after SNAPSHOT_TIME, so that a
 * snapshot that began at that time may lack the edit. */
bool nm_edit_guard_is_edited_since(const nm_edit_guard_t *guard, int64_t parent_id,
                                   int64_t snapshot_time);
