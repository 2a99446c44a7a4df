#include "shared/plan/candidate.h"

/* BEST_ESTIMATE is a copy, because the placement of BEST has been overwritten. */
static bool is_better_candidate(const nm_placement_candidate_t *candidate,
                                const nm_placement_candidate_t *best,
                                const nm_launch_estimate_t *best_estimate,
                                const nm_remaining_limits_t *remaining)
{
    const nm_launch_estimate_t *estimate = &candidate->placement->estimate;
    if (!candidate->rejection.code != !best->rejection.code)
        return !candidate->rejection.code;
    if (candidate->variant->is_preferred == best->variant->is_preferred)
        return nm_launch_estimate_is_better(estimate, best_estimate, remaining);
    if (estimate->availability != best_estimate->availability)
        return estimate->availability < best_estimate->availability;
    /* If neither variant can be launched, the one without --prefer gives the pending reason. */
    return estimate->availability == NM_OFFER_AVAILABLE ? candidate->variant->is_preferred
                                                        : best->variant->is_preferred;
}

/* Sets SLURM_REJECTION if Slurm's limits allow fewer than JOB_COUNT jobs. */
static nm_placement_candidate_t evaluate_variant(const nm_candidate_search_t *search,
                                                 const nm_demand_t *demand, const nm_job_t *job,
                                                 const nm_job_partition_t *job_partition,
                                                 const nm_request_variant_t *variant,
                                                 int64_t job_count, nm_rejection_t *slurm_rejection)
{
    nm_placement_candidate_t candidate = {.job_partition = job_partition, .variant = variant};
    *slurm_rejection =
        nm_slurm_limits_check_partition(job, job_partition->partition, &variant->combined);
    if (slurm_rejection->code)
        return candidate;
    candidate.placement =
        nm_placement_search_find_nodes(search->placements, demand, variant->subrequests);
    if (job_partition->limits)
        candidate.tres = nm_placement_get_tres_usage(candidate.placement, search->plan->inventory,
                                                     &variant->combined);
    candidate.allowed_job_count = nm_slurm_limits_count_allowed_jobs(
        search->slurm_usage, job, job_partition, &candidate.tres, job_count, slurm_rejection);
    return candidate;
}

nm_placement_candidate_t nm_candidate_select_best_placement(const nm_candidate_search_t *search,
                                                            const nm_demand_t *demand,
                                                            const nm_job_t *job, int64_t job_count)
{
    nm_placement_candidate_t best = {.rejection.code = NM_REJECTION_INVALID_CONSTRAINT};
    nm_launch_estimate_t best_estimate = {};
    const nm_request_variant_t *last_evaluated = NULL;
    NM_EACH (const nm_job_partition_t, job_partition, job->partitions) {
        if (job_partition->denied_reason) {
            if (!best.variant)
                best.rejection = (nm_rejection_t){NM_REJECTION_PARTITION_DENIED,
                                                  .detail = job_partition->denied_reason};
            continue;
        }
        nm_rejection_t slurm_rejection = {};
        const GPtrArray *variants = nm_variant_cache_get_variants(
            search->variants, job, job_partition,
            nm_job_admission_get_exclusion(search->admission, demand, job,
                                           job_partition->partition));
        NM_EACH (const nm_request_variant_t, variant, variants) {
            nm_placement_candidate_t candidate = evaluate_variant(
                search, demand, job, job_partition, variant, job_count, &slurm_rejection);
            last_evaluated = variant;
            if (!candidate.allowed_job_count)
                continue;
            if (nm_placement_is_complete(candidate.placement))
                return candidate;
            candidate.rejection = nm_job_admission_check_partition(search->admission, demand, job,
                                                                   job_partition->partition);
            if (!best.variant ||
                is_better_candidate(&candidate, &best, &best_estimate, &search->plan->remaining)) {
                best = candidate;
                best_estimate = candidate.placement->estimate;
            }
        }
        if (slurm_rejection.code && !best.variant)
            best.rejection = slurm_rejection;
    }
    if (best.variant && best.variant != last_evaluated)
        best.placement =
            nm_placement_search_find_nodes(search->placements, demand, best.variant->subrequests);
    return best;
}
