/* Estimates of a job's run time: upper bounds for budgets, reservations and drain order, and
 * expected values for cost decisions. A time_limit_s of 0 means that the job has no time limit. */
#pragma once

#include "shared/model/settings.h"

/* Returns TIME_LIMIT_S, or NM_UNLIMITED if it is 0. */
static inline int64_t nm_runtime_get_upper_bound_s(int64_t time_limit_s)
{
    return time_limit_s ?: NM_UNLIMITED;
}

/* Returns START_S + TIME_LIMIT_S, or NM_UNLIMITED if TIME_LIMIT_S is 0. */
static inline int64_t nm_runtime_get_latest_end_s(int64_t start_s, int64_t time_limit_s)
{
    int64_t upper_bound_s = nm_runtime_get_upper_bound_s(time_limit_s);
    return upper_bound_s == NM_UNLIMITED ? NM_UNLIMITED : start_s + upper_bound_s;
}

/* The time limit that cost decisions assume if time_limit_s is 0. */
constexpr int NM_RUNTIME_ASSUMED_LIMIT_S = 14 * 86400;

/* Returns TIME_LIMIT_S, or NM_RUNTIME_ASSUMED_LIMIT_S if it is 0. */
static inline int64_t nm_runtime_get_finite_bound_s(int64_t time_limit_s)
{
    return time_limit_s ?: NM_RUNTIME_ASSUMED_LIMIT_S;
}

/* Returns the expected run time of a job that has not started. */
double nm_runtime_get_expected_duration_s(int64_t time_limit_s);

/* Estimates the maximum remaining run time of a job that has run for AGE_S. If identical jobs
 * arrive steadily, MAX_CLASS_AGE_S is the age of the oldest running one; else NM_UNLIMITED. */
int64_t nm_runtime_estimate_remaining_time_s(int64_t time_limit_s, int64_t age_s,
                                             int64_t max_class_age_s);

/* Time limits are grouped into buckets that each span a factor of two. The solver assumes the same
 * run time for all jobs of a bucket. */
constexpr int NM_RUNTIME_BUCKET_COUNT = 16;
int nm_runtime_get_bucket_index(int64_t time_limit_s);

/* Returns the expected run time of the bucket of TIME_LIMIT_S, as a unitless weight of at least
 * 1. */
double nm_runtime_get_weight(int64_t time_limit_s);
