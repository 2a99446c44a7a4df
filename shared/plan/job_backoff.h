/* Detects jobs that Slurm does not start as planned, which indicates a scheduling rule that the
 * planner does not model. A backoff then stops repeated launches for them. */
#pragma once

#include "shared/plan/plan_state.h"

/* The fleet's backoffs that apply to one job. Either may be NULL. */
typedef struct {
    const nm_job_backoff_t *not_started; /* for the job's class; blocks all assignments */
    const nm_job_backoff_t *unused_node; /* for the job; blocks only launches */
} nm_matching_backoffs_t;

nm_matching_backoffs_t nm_job_backoff_find_matches(const nm_fleet_t *fleet, const nm_job_t *job);

/* Whether DEMAND has a job that has been eligible for at least the job start timeout: two
 * backfill intervals plus JOB_START_MARGIN_S. */
bool nm_demand_is_overdue(const nm_demand_t *demand, const nm_cluster_state_t *cluster);

typedef enum {
    NM_JOB_BACKOFF_NOT_STARTED, /* the job stayed pending while its assigned node was idle */
    NM_JOB_BACKOFF_UNUSED_NODE, /* a node launched for the pending job ran no job */
} nm_job_backoff_type_t;

constexpr int NM_JOB_BACKOFF_KEY_BYTES = 32;

typedef struct {
    nm_job_backoff_type_t type;
    const nm_job_t *job;
    char key[NM_JOB_BACKOFF_KEY_BYTES]; /* the job_class_key of the backoff */
} nm_detected_backoff_t;

typedef struct {
    GArray *backoffs; /* nm_detected_backoff_t, with distinct keys */
    /* guint indexes of the nodes to drain because Slurm aborted a job start on them */
    GArray *aborted_node_indexes;
    int64_t deadline_s; /* when the next job start times out, or NM_UNLIMITED */
} nm_backoff_detection_t;

/* PLAN must not change after this call. The result borrows the jobs of PLAN. */
nm_backoff_detection_t *nm_detect_job_backoffs(const nm_plan_t *plan);
void nm_backoff_detection_free(nm_backoff_detection_t *detection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_backoff_detection_t, nm_backoff_detection_free)
