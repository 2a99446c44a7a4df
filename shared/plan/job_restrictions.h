/* Decides each pending job's restriction, so that the job violates no budget or access policy on
 * any node that Slurm could select. Placement checks only the planned nodes, but Slurm starts a
 * job on any node that fits. */
#pragma once

#include "shared/plan/plan_state.h"

typedef struct {
    GPtrArray *demands; /* the nm_demand_t of jobs with a policy, in queue and then task order */
    nm_allowance_t *allowance;
    int64_t deadline_s; /* when the exposure must be computed again, or NM_UNLIMITED */
} nm_restriction_result_t;

/* Sets the restriction of each demand of PLAN. Rejects an assigned demand, and removes it from its
 * nodes, if its exposure exceeds a budget. The caller owns the members of the result. */
nm_restriction_result_t nm_plan_decide_job_restrictions(nm_plan_t *plan);

/* Returns the restriction for JOB, which is the job or a component of DEMAND. */
nm_job_restriction_t nm_demand_get_job_restriction(const nm_cluster_state_t *cluster,
                                                   const nm_demand_t *demand, const nm_job_t *job);
