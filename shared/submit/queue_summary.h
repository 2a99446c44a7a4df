/* The job attributes that the modify hook requires, because it cannot read Slurm's job records.
 * Jobs with equal attributes share one class. */
#pragma once

#include "shared/model/snapshot.h"

typedef struct {
    char *constraint; /* the constraint as Slurm stores it, including any restriction */
    char *prefer;
    char *partitions;
    int64_t min_nodes;
    int64_t time_limit_s; /* 0 if the jobs have no time limit */
    bool is_pending;
    /* True if each id in `names` selects several pending jobs that differ in constraint or
     * prefer. */
    bool is_ambiguous;
    /* The job ids as scontrol accepts them, separated by spaces: "7 8_3 9+1". The numeric job id of
     * an array task or a heterogeneous component is followed by a colon and its parent id:
     * "12:8". */
    char *names;
} nm_job_class_t;
NM_DECLARE_SCHEMA(job_class)

typedef struct {
    GPtrArray *classes;
} nm_queue_summary_t;
NM_DECLARE_SCHEMA(queue_summary)

/* Omits ended jobs. The result keeps no pointer to SNAPSHOT. */
nm_queue_summary_t *nm_queue_summary_build_from_snapshot(const nm_snapshot_t *snapshot);

typedef struct nm_job_index nm_job_index_t;

/* Takes ownership of SUMMARY. */
nm_job_index_t *nm_job_index_new(nm_queue_summary_t *summary);
void nm_job_index_free(nm_job_index_t *index); /* INDEX may be NULL. */

/* Returns the class of the jobs that NAME selects, or NULL. Sets *PARENT_ID in either case, as
 * nm_job_get_parent_id would. INDEX may be NULL. */
const nm_job_class_t *nm_job_index_find_class(const nm_job_index_t *index, const char *name,
                                              int64_t *parent_id);
