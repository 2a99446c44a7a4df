/* The job comments in Slurm: a pending job's reason, and a finished job's cost. */
#pragma once

#include "shared/plan/plan.h"

/* Appends to SLURM_UPDATES at most MAX_COMMENT_COUNT comment updates (removals of stale comments,
 * then pending jobs in queue order), and an NM_SLURM_WRITE_JOB_COST for each of the fleet's
 * job_costs. Returns the time at which the next comment is due, or NM_UNLIMITED. */
int64_t nm_job_comments_append_updates(const nm_plan_result_t *result, GPtrArray *slurm_updates);
