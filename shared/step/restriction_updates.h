/* Builds the Slurm updates for the jobs whose stored restriction differs from the planned one. */
#pragma once

#include "shared/plan/plan.h"

/* Appends to SLURM_UPDATES the restriction changes of RESULT. Also removes the restriction of each
 * pending job whose partitions have no policy, or of every pending job if the cluster's
 * is_wound_down is true. */
void nm_restriction_updates_append_planned_changes(const nm_plan_result_t *result,
                                                   GPtrArray *slurm_updates);

/* Appends only the updates that burst_accounts and nm_job_request_must_avoid_spot require, which do
 * not depend on a plan. */
void nm_restriction_updates_enforce_access_rules(const nm_snapshot_t *snapshot,
                                                 const nm_settings_t *settings,
                                                 GPtrArray *slurm_updates);
