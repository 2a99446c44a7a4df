#include "plugin/worker/event_loop.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "plugin/worker/cooldown.h"
#include "plugin/worker/debounce.h"
#include "plugin/worker/pass.h"
#include "plugin/worker/watchdog.h"

enum {
    /* Node states are polled, because Slurm calls no hook when a job ends or a node joins. */
    NODE_CHECK_MS = 100,
    BUSY_TICK_MS = 1000,
    IDLE_TICK_MS = 3000,

    /* A pass that sends an update is followed immediately by another pass. After
     * UNDELAYED_FOLLOW_UPS consecutive such passes, as when a Slurm update keeps failing, the delay
     * grows by FOLLOW_UP_STEP_MS per pass, up to BUSY_TICK_MS or IDLE_TICK_MS. */
    UNDELAYED_FOLLOW_UPS = 5,
    FOLLOW_UP_STEP_MS = 100,

    SLURM_OUTAGE_TIMEOUT_MS = 30000,
};
constexpr int64_t NEVER = INT64_MAX;

typedef struct {
    int wakeup_fd;
    nm_session_t session;
    int follow_up_count;
    int64_t cooldown_end_ms;   /* no pass starts before this time */
    int64_t immediate_pass_ms; /* deadline of a pass that is not debounced */
    int64_t tick_ms;
    int64_t node_check_ms;
    int64_t outage_started_ms; /* start of the current failure to read Slurm, or NEVER */
} event_loop_t;

static int64_t get_next_pass_ms(const event_loop_t *loop)
{
    int64_t due_ms = nm_debounce_get_deadline_ms() ?: loop->tick_ms;
    return MAX(MIN(due_ms, loop->immediate_pass_ms), loop->cooldown_end_ms);
}

static void run_pass(event_loop_t *loop)
{
    int64_t started_ms = nm_cooldown_get_monotonic_ms();
    nm_pass_result_t result = nm_session_run_pass(&loop->session);
    /* The submit hook runs before its job is queued, so this pass may not have read the job that
     * triggered it. If burst_ended is true, the next pass is therefore due after BUSY_TICK_MS. */
    bool burst_ended = nm_debounce_clear_ended_burst(started_ms);
    int64_t ended_ms = nm_cooldown_get_monotonic_ms();
    loop->outage_started_ms =
        result.slurm_read_failed ? MIN(loop->outage_started_ms, ended_ms) : NEVER;

    int64_t delay_ms = result.has_work || burst_ended ? BUSY_TICK_MS : IDLE_TICK_MS;
    int64_t wall_ms = g_get_real_time() / 1000;
    if (result.next_pass_s <= (wall_ms + delay_ms) / 1000)
        delay_ms = MAX(result.next_pass_s * 1000 - wall_ms, NODE_CHECK_MS);
    loop->tick_ms = ended_ms + delay_ms;
    /* Time spent waiting for a controller that is starting or down does not add to the cooldown. */
    loop->cooldown_end_ms =
        ended_ms + (result.slurm_responded_us
                        ? nm_cooldown_compute_duration_ms(result.slurm_responded_us / 1000)
                        : 0);
    loop->node_check_ms = result.expects_node_change ? ended_ms + NODE_CHECK_MS : NEVER;

    loop->follow_up_count = result.acted ? loop->follow_up_count + 1 : 0;
    int64_t excess = MAX(loop->follow_up_count - UNDELAYED_FOLLOW_UPS, 0);
    loop->immediate_pass_ms = result.acted ? ended_ms + excess * FOLLOW_UP_STEP_MS : NEVER;
}

static void poll_node_changes(event_loop_t *loop)
{
    int64_t started_ms = nm_cooldown_get_monotonic_ms();
    if (nm_node_cache_poll_changes(&loop->session.node_cache)) {
        loop->immediate_pass_ms = started_ms;
        loop->node_check_ms = NEVER;
    } else {
        loop->node_check_ms = nm_cooldown_get_monotonic_ms() +
                              MAX(NODE_CHECK_MS, nm_cooldown_compute_duration_ms(started_ms));
    }
}

static void wait_until(event_loop_t *loop, int64_t until_ms)
{
    nm_client_t *watch = loop->session.watch;
    struct pollfd inputs[] = {
        {.fd = loop->wakeup_fd, .events = POLLIN},
        {.fd = watch ? nm_client_get_fd(watch) : -1, .events = POLLIN},
    };
    poll(inputs, G_N_ELEMENTS(inputs), MAX(until_ms - nm_cooldown_get_monotonic_ms(), 0));
    eventfd_t wakeup_count;
    if (inputs[0].revents)
        eventfd_read(loop->wakeup_fd, &wakeup_count);
    if (inputs[1].revents) {
        nm_session_read_notification(&loop->session);
        loop->immediate_pass_ms = nm_cooldown_get_monotonic_ms();
    }
}

void nm_event_loop_run_passes(int wakeup_fd)
{
    event_loop_t loop = {
        .wakeup_fd = wakeup_fd, .node_check_ms = NEVER, .outage_started_ms = NEVER};
    while (nm_cooldown_get_monotonic_ms() - SLURM_OUTAGE_TIMEOUT_MS < loop.outage_started_ms) {
        nm_watchdog_reset_timer();
        if (get_next_pass_ms(&loop) <= nm_cooldown_get_monotonic_ms())
            run_pass(&loop);
        else if (loop.node_check_ms <= nm_cooldown_get_monotonic_ms())
            poll_node_changes(&loop);
        else
            wait_until(&loop, MIN(get_next_pass_ms(&loop), loop.node_check_ms));
    }
    nm_session_clear(&loop.session);
}

void nm_event_loop_notify_queue_change(int wakeup_fd)
{
    if (nm_debounce_add_event(nm_cooldown_get_monotonic_ms()))
        eventfd_write(wakeup_fd, 1);
}
