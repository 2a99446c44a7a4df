#include "shared/policy/runtime.h"

#include <math.h>

/* The average ratio of a job's run time to its time limit. */
constexpr double USED_LIMIT_FRACTION = 0.25;
/* If identical jobs arrive steadily, each is assumed to run for at most this multiple of
 * max_class_age_s, the age of the oldest one that is running. */
constexpr int CLASS_AGE_FACTOR = 2;
/* The ratio of run time to time limit decreases as the time limit grows, so the result of
 * nm_runtime_get_weight is proportional to the bucket's time limit raised to this exponent. */
constexpr double WEIGHT_EXPONENT = 0.5;
constexpr int MIN_BUCKET_LIMIT_S = 300;

double nm_runtime_get_expected_duration_s(int64_t time_limit_s)
{
    return USED_LIMIT_FRACTION * (double)nm_runtime_get_finite_bound_s(time_limit_s);
}

int64_t nm_runtime_estimate_remaining_time_s(int64_t time_limit_s, int64_t age_s,
                                             int64_t max_class_age_s)
{
    /* If time_limit_s is 0, the assumed remaining time does not decrease with age_s. */
    int64_t remaining_s = time_limit_s ? time_limit_s - age_s : NM_RUNTIME_ASSUMED_LIMIT_S;
    if (max_class_age_s == NM_UNLIMITED)
        return remaining_s;
    return MIN(remaining_s, CLASS_AGE_FACTOR * max_class_age_s - age_s);
}

int nm_runtime_get_bucket_index(int64_t time_limit_s)
{
    int64_t bound_s = nm_runtime_get_finite_bound_s(time_limit_s);
    return (int)g_bit_storage(CLAMP(bound_s, MIN_BUCKET_LIMIT_S, NM_RUNTIME_ASSUMED_LIMIT_S) /
                              MIN_BUCKET_LIMIT_S);
}

double nm_runtime_get_weight(int64_t time_limit_s)
{
    return exp2(WEIGHT_EXPONENT * nm_runtime_get_bucket_index(time_limit_s));
}
