/* Decides whether a job may use free resources and whether it may cause a launch. It runs inside
 * placement, because the result depends on the job's partition and on the nodes that it needs. */
#pragma once

#include "shared/plan/request_variants.h"
#include "shared/plan/task_distribution.h"

/* The multi-node jobs that an earlier placement of this pass could not launch within the budget or
 * the job price limit. They are rejected before they are assigned resources that later jobs could
 * use. */
typedef struct nm_cost_rejections nm_cost_rejections_t;

nm_cost_rejections_t *nm_cost_rejections_new(void);
void nm_cost_rejections_free(nm_cost_rejections_t *rejections);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_cost_rejections_t, nm_cost_rejections_free)

/* Adds each job demand of PLAN that has exceeds_cost_limit to REJECTIONS. Returns whether any of
 * them was not in REJECTIONS before. */
bool nm_cost_rejections_add_rejected_demands(nm_cost_rejections_t *rejections,
                                             const nm_plan_t *plan);

/* The job admission state of one placement of the queue. */
typedef struct nm_job_admission nm_job_admission_t;

/* Borrows CLUSTER and COST_REJECTIONS. PLACEHOLDERS_COMPLETE is true if Slurm has every
 * placeholder node. */
nm_job_admission_t *nm_job_admission_new(const nm_cluster_state_t *cluster,
                                         const nm_cost_rejections_t *cost_rejections,
                                         bool placeholders_complete);
void nm_job_admission_free(nm_job_admission_t *admission);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_job_admission_t, nm_job_admission_free)

/* Returns the earliest time at which a job backoff or burst_after delay that ADMISSION has
 * checked expires, or NM_UNLIMITED. */
int64_t nm_job_admission_get_deadline_s(const nm_job_admission_t *admission);

/* The rejections that job backoffs impose on one demand. A field with NM_REJECTION_NONE does not
 * apply. */
typedef struct {
    nm_rejection_t rejection;        /* the demand is assigned no resources */
    nm_rejection_t launch_rejection; /* the demand may use free resources, but causes no launch */
    nm_rejection_t probe_rejection;  /* applies to every job of the demand except the first */
} nm_backoff_verdict_t;

/* Returns the rejections that backoffs impose on JOB. After a job class's backoff expires, only
 * the first job of that class that is checked is admitted, as a probe. */
nm_backoff_verdict_t nm_job_admission_check_backoffs(nm_job_admission_t *admission,
                                                     const nm_job_t *job);

/* Returns the nodes of PARTITION that JOB, which is the job or a component of DEMAND, may not use.
 */
nm_node_exclusion_t nm_job_admission_get_exclusion(const nm_job_admission_t *admission,
                                                   const nm_demand_t *demand, const nm_job_t *job,
                                                   const nm_partition_t *partition);

/* Returns a rejection if JOB may not cause a launch in PARTITION. */
nm_rejection_t nm_job_admission_check_partition(nm_job_admission_t *admission,
                                                const nm_demand_t *demand, const nm_job_t *job,
                                                const nm_partition_t *partition);

/* Returns a rejection if DEMAND may not request the new nodes of ESTIMATE. POLICY_REJECTION is
 * the result of the backoff or partition check. An ESTIMATE with NM_OFFER_AT_MAX is not
 * rejected, so that nm_select_priority_drains can drain nodes for DEMAND. */
nm_rejection_t nm_job_admission_check_launch(const nm_job_admission_t *admission,
                                             const nm_demand_t *demand,
                                             const nm_rejection_t *policy_rejection,
                                             const nm_launch_estimate_t *estimate);
