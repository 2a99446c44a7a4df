/* Slurm's partition, QOS, association and licence limits. A job that such a limit keeps pending
 * must not cause a launch. */
#pragma once

#include "shared/policy/rejection.h"

/* The Slurm limits on how a job is divided among nodes. Each maximum may be NM_UNLIMITED. */
typedef struct {
    int64_t min_nodes;
    int64_t max_nodes;
    int64_t max_cpus_per_node;
    int64_t max_memory_per_node_mib;
} nm_node_bounds_t;

nm_node_bounds_t nm_slurm_limits_get_node_bounds(const nm_job_partition_t *job_partition);

/* Lowers SUBREQUEST's max_nodes and max_units to fit BOUNDS, but never so far that SUBREQUEST
 * becomes infeasible, so that a later check can name the violated Slurm limit. */
void nm_slurm_limits_apply_node_bounds(const nm_node_bounds_t *bounds, nm_subrequest_t *subrequest);

/* Returns a rejection if JOB, whose complete request is SUBREQUEST, violates a setting of
 * PARTITION. */
nm_rejection_t nm_slurm_limits_check_partition(const nm_job_t *job, const nm_partition_t *partition,
                                               const nm_subrequest_t *subrequest);

/* The TRES that Slurm counts for one job. The amounts depend on the job's nodes, because Slurm
 * allocates complete cores, and complete nodes to exclusive jobs. */
typedef struct {
    int64_t node_count;
    nm_resources_t total;
} nm_tres_usage_t;

/* The planned usage of each Slurm limit, and the running and planned task counts of each array. */
typedef struct nm_slurm_limit_usage nm_slurm_limit_usage_t;

/* Borrows PROFILES, whose gres_names identify the GRES dimensions of nm_tres_usage_t.total. */
nm_slurm_limit_usage_t *nm_slurm_limit_usage_new(const nm_snapshot_t *snapshot,
                                                 const nm_node_profiles_t *profiles);
void nm_slurm_limit_usage_free(nm_slurm_limit_usage_t *usage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_slurm_limit_usage_t, nm_slurm_limit_usage_free)

/* Adds JOB_COUNT jobs that each use TRES. A negative JOB_COUNT removes them. */
void nm_slurm_limit_usage_add_jobs(nm_slurm_limit_usage_t *usage, const nm_job_t *job,
                                   const nm_job_partition_t *job_partition,
                                   const nm_tres_usage_t *tres, int64_t job_count);

/* Returns how many of JOB_COUNT jobs that each use TRES may start in addition to USAGE. If the
 * result is less than JOB_COUNT, sets *REJECTION to the Slurm limit or array throttle that blocks
 * the remaining jobs. */
int64_t nm_slurm_limits_count_allowed_jobs(const nm_slurm_limit_usage_t *usage, const nm_job_t *job,
                                           const nm_job_partition_t *job_partition,
                                           const nm_tres_usage_t *tres, int64_t job_count,
                                           nm_rejection_t *rejection);
