/* Selects the best combination of partition and request variant for a job. */
#pragma once

#include "shared/plan/job_admission.h"
#include "shared/plan/placement_search.h"
#include "shared/plan/request_variants.h"

/* All pointer fields are borrowed. */
typedef struct {
    const nm_plan_t *plan;
    nm_variant_cache_t *variants;
    nm_placement_search_t *placements;
    nm_job_admission_t *admission;
    const nm_slurm_limit_usage_t *slurm_usage;
} nm_candidate_search_t;

typedef struct {
    const nm_job_partition_t *job_partition;
    const nm_request_variant_t *variant; /* NULL if Slurm cannot start the job */
    const nm_placement_t *placement;     /* valid until the next placement search */
    int64_t allowed_job_count;           /* job count that Slurm's limits allow */
    nm_tres_usage_t tres;                /* set only if job_partition has Slurm limits */
    /* If `variant` is NULL, the reason why Slurm cannot start the job. Otherwise, set only if
     * the job may not cause a launch in job_partition. */
    nm_rejection_t rejection;
} nm_placement_candidate_t;

/* Returns the best candidate for up to JOB_COUNT jobs identical to JOB, which is the job or a
 * component of DEMAND. The criteria, by descending precedence, are: needs no launch, may cause a
 * launch, satisfies --prefer, has the lowest price. */
nm_placement_candidate_t nm_candidate_select_best_placement(const nm_candidate_search_t *search,
                                                            const nm_demand_t *demand,
                                                            const nm_job_t *job, int64_t job_count);
