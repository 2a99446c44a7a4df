/* The current time, and the earliest deadline at which the reconciler must run again. */
#pragma once

#include "helper/reconciler/hooks.h"

typedef struct nm_clock nm_clock_t;

/* Borrows HOOKS. Free the result with g_free. */
nm_clock_t *nm_clock_new(const nm_reconciler_hooks_t *hooks);

/* Reads the time from the get_time_s hook. Returns the seconds by which the wall clock was stepped
 * since the previous call, or 0. */
int64_t nm_clock_refresh_time(nm_clock_t *clock);
/* Adds STEP_S to the start time and to the offset between wall and monotonic time. */
void nm_clock_apply_step(nm_clock_t *clock, int64_t step_s);

/* Returns the wall time that nm_clock_refresh_time last read. */
int64_t nm_clock_get_time_s(const nm_clock_t *clock);
/* Returns the wall time at which the reconciler started. */
int64_t nm_clock_get_start_s(const nm_clock_t *clock);
/* Returns a time that wall clock steps do not affect, for timestamps that are not stored. */
int64_t nm_clock_get_monotonic_s(const nm_clock_t *clock);
int64_t nm_clock_compute_wall_time_s(const nm_clock_t *clock, int64_t monotonic_s);

/* Schedules a reconciler iteration at TIME_S, unless TIME_S has been reached. */
void nm_clock_schedule_run(nm_clock_t *clock, int64_t time_s);
/* Returns true if DEADLINE_S has been reached; otherwise schedules a reconciler iteration at
 * DEADLINE_S. */
bool nm_clock_check_deadline(nm_clock_t *clock, int64_t deadline_s);
void nm_clock_clear_schedule(nm_clock_t *clock);
/* Returns the earliest time scheduled since nm_clock_clear_schedule, or NM_UNLIMITED. */
int64_t nm_clock_get_next_run_s(const nm_clock_t *clock);
