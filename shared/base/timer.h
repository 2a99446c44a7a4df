/* A timer compares timestamps with the fixed time now_s, and records the earliest future timestamp
 * in deadline_s. A pure function uses a timer to report when the function's result would next
 * change. Times are Unix seconds. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t now_s;
    int64_t deadline_s; /* the earliest future timestamp checked so far, or INT64_MAX */
} nm_timer_t;

static inline nm_timer_t nm_timer_new(int64_t now_s)
{
    return (nm_timer_t){now_s, INT64_MAX};
}

/* Returns whether TIMESTAMP_S is now or in the past. Otherwise lowers deadline_s to at most
 * TIMESTAMP_S. */
static inline bool nm_timer_has_reached_deadline(nm_timer_t *timer, int64_t timestamp_s)
{
    if (timestamp_s > timer->now_s && timestamp_s < timer->deadline_s)
        timer->deadline_s = timestamp_s;
    return timestamp_s <= timer->now_s;
}
