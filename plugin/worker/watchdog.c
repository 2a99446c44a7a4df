#include "plugin/worker/watchdog.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Exceeds the duration of a pass in which every request to the helper times out. */
constexpr int PASS_TIMEOUT_S = 120;

/* Sends SIGCONT, because a stopped process does not handle SIGALRM until it is continued. */
static timer_t continue_timer;

/* Exits so that the plugin starts a new worker, because idle machines are billed until a worker
 * retires their nodes. A pass is safe to abort at any point. */
static void on_timeout([[maybe_unused]] int signal_number)
{
    static const char message[] = "a pass is stuck; the worker exits and will be restarted\n";
    [[maybe_unused]] ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

bool nm_watchdog_create_timer(void)
{
    struct sigevent continue_event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    return sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timeout}, NULL) == 0 &&
           timer_create(CLOCK_MONOTONIC, &continue_event, &continue_timer) == 0;
}

void nm_watchdog_reset_timer(void)
{
    alarm(PASS_TIMEOUT_S);
    timer_settime(continue_timer, 0, &(struct itimerspec){.it_value.tv_sec = PASS_TIMEOUT_S + 1},
                  NULL);
}
