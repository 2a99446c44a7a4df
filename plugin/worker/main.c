/* nodemgr-worker: the process that the plugin starts to run passes. */
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "plugin/slurm/libslurm.h"
#include "plugin/worker/crash_handler.h"
#include "plugin/worker/event_loop.h"
#include "plugin/worker/parent_channel.h"
#include "plugin/worker/watchdog.h"

/* Exits the process at end of input, even during a pass. Otherwise that pass could overlap with the
 * passes of the next slurmctld's worker. */
static void *read_parent_notifications(void *wakeup_fd)
{
    char notifications[4096];
    while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, notifications, sizeof notifications)) > 0)
        nm_event_loop_notify_queue_change(GPOINTER_TO_INT(wakeup_fd));
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    /* _exit, because libslurm's exit handlers must not run during a libslurm call. */
    _exit(EXIT_SUCCESS);
}

/* The worker is in slurmctld's process group, so it blocks the signals that are meant for
 * slurmctld. It exits when slurmctld closes the worker's stdin. */
static void block_signals(void)
{
    static const int blocked[] = {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(blocked); i++)
        sigaddset(&signals, blocked[i]);
    sigprocmask(SIG_SETMASK, &signals, NULL);
}

int main(int argc, [[maybe_unused]] char **argv)
{
    if (argc > 1 || isatty(STDIN_FILENO)) {
        g_printerr("nodemgr-worker is started by the plugin in slurmctld, not manually\n");
        return 2;
    }
    block_signals();
    nm_crash_handler_install_signals();
    int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wakeup_fd < 0 || !nm_watchdog_create_timer()) {
        nm_parent_send_log("error", g_strerror(errno));
        return EXIT_FAILURE;
    }
    slurm_init(NULL);
    g_thread_unref(g_thread_new("listener", read_parent_notifications, GINT_TO_POINTER(wakeup_fd)));
    nm_event_loop_run_passes(wakeup_fd);
    /* Exit so that the plugin starts a new worker: libslurm reads slurm.conf once per process. */
    nm_parent_send_log("error",
                       "slurmctld is unreachable; a new worker will read slurm.conf again");
    return EXIT_FAILURE;
}
