#include "plugin/submit/supervisor.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "plugin/submit/admission_hook.h"
#include "plugin/submit/submit_hook.h"
#include "plugin/submit/worker_process.h"
#include "plugin/worker/cooldown.h"

enum {
    MIN_RESTART_DELAY_MS = 100,
    MAX_RESTART_DELAY_MS = 15000,
};

/* The state that slurmctld's threads share with the supervisor thread. */
static struct {
    int wakeup_fd; /* an eventfd; -1 until the thread is created */
    atomic_bool running;
} supervisor = {.wakeup_fd = -1};

static bool consume_wakeup(void)
{
    eventfd_t wakeup_count;
    return eventfd_read(supervisor.wakeup_fd, &wakeup_count) == 0;
}

static void wait_for_wakeup(int timeout_ms)
{
    poll(&(struct pollfd){.fd = supervisor.wakeup_fd, .events = POLLIN}, 1, timeout_ms);
    consume_wakeup();
}

/* Returns when the plugin is stopped, or sets ERROR if the worker fails to start or exits. */
static void run_worker(GError **error)
{
    g_autoptr(nm_worker_process_t) worker = nm_worker_process_new(error);
    while (worker && supervisor.running &&
           nm_worker_process_handle_output(worker, supervisor.wakeup_fd, error))
        if (consume_wakeup())
            nm_worker_process_notify_queue_change(worker);
    nm_submit_hook_set_filter(NULL, false);
    nm_admission_hook_expire_allowance();
}

static void *run_supervisor_loop(void *)
{
    pthread_setname_np(pthread_self(), "nodemgr");
    int64_t restart_delay_ms = 0;
    for (;;) {
        while (!supervisor.running)
            wait_for_wakeup(-1);
        int64_t started_ms = nm_cooldown_get_monotonic_ms();
        g_autoptr(GError) error = NULL;
        run_worker(&error);
        if (!error)
            continue;

        /* Exponential backoff, so that a repeatedly failing worker causes no fork loop. */
        int64_t ended_ms = nm_cooldown_get_monotonic_ms();
        restart_delay_ms = CLAMP(2 * restart_delay_ms - (ended_ms - started_ms),
                                 MIN_RESTART_DELAY_MS, MAX_RESTART_DELAY_MS);
        slurm_error("nodemgr: %s; no node is launched or retired until the next try, in %.1f s",
                    error->message, (double)restart_delay_ms / 1000);
        for (int64_t remaining_ms;
             (remaining_ms = ended_ms + restart_delay_ms - nm_cooldown_get_monotonic_ms()) > 0;)
            wait_for_wakeup((int)remaining_ms);
    }
    return NULL;
}

/* Returns 0 or an errno value. The thread blocks every signal, because slurmctld handles signals in
 * another thread. */
static int create_thread(void)
{
    supervisor.wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (supervisor.wakeup_fd < 0)
        return errno;
    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    pthread_t thread;
    int error_number = pthread_create(&thread, NULL, run_supervisor_loop, NULL);
    pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
    return error_number ? error_number : pthread_detach(thread);
}

void nm_supervisor_start_worker(void)
{
    supervisor.running = true;
    int error_number = supervisor.wakeup_fd < 0 ? create_thread() : 0;
    if (error_number)
        slurm_error("nodemgr: cannot start the supervisor thread, so no node will be launched or "
                    "retired: %s",
                    g_strerror(error_number));
    eventfd_write(supervisor.wakeup_fd, 1);
}

void nm_supervisor_stop_worker(void)
{
    supervisor.running = false;
    eventfd_write(supervisor.wakeup_fd, 1);
}

void nm_supervisor_notify_queue_change(void)
{
    eventfd_write(supervisor.wakeup_fd, 1);
}
