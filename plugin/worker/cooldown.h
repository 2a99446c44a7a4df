/* The worker's monotonic clock, and the cooldown: the idle time after each pass or poll, which
 * bounds the worker's load on slurmctld. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The ratio of a cooldown to the duration of the preceding work. The worker is thus busy for at
 * most 20% of the time, unless the cooldown reaches NM_MAX_COOLDOWN_MS. */
constexpr int NM_COOLDOWN_PER_WORK = 4;
constexpr int NM_MAX_COOLDOWN_MS = 15000;

static inline int64_t nm_cooldown_get_monotonic_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

/* Returns how long the worker must stay idle after work that ran from STARTED_MS until now. */
static inline int64_t nm_cooldown_compute_duration_ms(int64_t started_ms)
{
    return MIN((nm_cooldown_get_monotonic_ms() - started_ms) * NM_COOLDOWN_PER_WORK,
               NM_MAX_COOLDOWN_MS);
}
