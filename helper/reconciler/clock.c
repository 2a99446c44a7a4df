#include "helper/reconciler/clock.h"

struct nm_clock {
    const nm_reconciler_hooks_t *hooks;
    int64_t now_s;
    int64_t start_s;
    int64_t offset_s;     /* the value of get_clock_offset_s at the last detected step */
    int64_t total_step_s; /* wall time minus monotonic time */
    int64_t next_run_s;
};

static int64_t read_offset_s(const nm_reconciler_hooks_t *hooks)
{
    return hooks->get_clock_offset_s ? hooks->get_clock_offset_s(hooks->data) : 0;
}

nm_clock_t *nm_clock_new(const nm_reconciler_hooks_t *hooks)
{
    nm_clock_t *clock = g_new0(nm_clock_t, 1);
    clock->hooks = hooks;
    clock->start_s = clock->now_s = hooks->get_time_s(hooks->data);
    clock->offset_s = read_offset_s(hooks);
    return clock;
}

int64_t nm_clock_refresh_time(nm_clock_t *clock)
{
    clock->now_s = clock->hooks->get_time_s(clock->hooks->data);
    int64_t step_s = read_offset_s(clock->hooks) - clock->offset_s;
    /* A step_s of 1 can be a rounding error. */
    if (ABS(step_s) <= 1)
        return 0;
    clock->offset_s += step_s;
    return step_s;
}

void nm_clock_apply_step(nm_clock_t *clock, int64_t step_s)
{
    clock->start_s += step_s;
    clock->total_step_s += step_s;
}

int64_t nm_clock_get_time_s(const nm_clock_t *clock)
{
    return clock->now_s;
}

int64_t nm_clock_get_start_s(const nm_clock_t *clock)
{
    return clock->start_s;
}

int64_t nm_clock_get_monotonic_s(const nm_clock_t *clock)
{
    return clock->now_s - clock->total_step_s;
}

int64_t nm_clock_compute_wall_time_s(const nm_clock_t *clock, int64_t monotonic_s)
{
    return monotonic_s + clock->total_step_s;
}

void nm_clock_schedule_run(nm_clock_t *clock, int64_t time_s)
{
    if (time_s > clock->now_s)
        clock->next_run_s = MIN(clock->next_run_s, time_s);
}

bool nm_clock_check_deadline(nm_clock_t *clock, int64_t deadline_s)
{
    nm_clock_schedule_run(clock, deadline_s);
    return deadline_s <= clock->now_s;
}

void nm_clock_clear_schedule(nm_clock_t *clock)
{
    clock->next_run_s = NM_UNLIMITED;
}

int64_t nm_clock_get_next_run_s(const nm_clock_t *clock)
{
    return clock->next_run_s;
}
