/* Exponential backoff, for provider calls, offers and jobs. */
#pragma once

#include <glib.h>
#include <stdint.h>

constexpr int NM_CALL_RETRY_S = 2; /* the first retry delay of a failed provider call */
constexpr int NM_MAX_BACKOFF_DOUBLINGS = 5;

/* Returns INITIAL_S, doubled for each failure after the first, up to NM_MAX_BACKOFF_DOUBLINGS
 * times. */
static inline int64_t nm_retry_compute_backoff_s(int64_t initial_s, int64_t failure_count)
{
    return initial_s << CLAMP(failure_count - 1, 0, NM_MAX_BACKOFF_DOUBLINGS);
}
