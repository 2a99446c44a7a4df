#include "plugin/worker/crash_handler.h"

#include <execinfo.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

constexpr int MAX_BACKTRACE_FRAMES = 32;

static const struct {
    int signal_number;
    const char *message;
} crash_signals[] = {
    {SIGABRT, "the worker crashed with SIGABRT in:\n"},
    {SIGBUS, "the worker crashed with SIGBUS in:\n"},
    {SIGFPE, "the worker crashed with SIGFPE in:\n"},
    {SIGILL, "the worker crashed with SIGILL in:\n"},
    {SIGSEGV, "the worker crashed with SIGSEGV in:\n"},
};

static void on_crash_signal(int signal_number)
{
    [[maybe_unused]] ssize_t written;
    for (size_t i = 0; i < G_N_ELEMENTS(crash_signals); i++)
        if (crash_signals[i].signal_number == signal_number)
            written =
                write(STDERR_FILENO, crash_signals[i].message, strlen(crash_signals[i].message));
    void *frames[MAX_BACKTRACE_FRAMES];
    backtrace_symbols_fd(frames, backtrace(frames, MAX_BACKTRACE_FRAMES), STDERR_FILENO);
    (void)raise(signal_number);
}

void nm_crash_handler_install_signals(void)
{
    void *frame;
    /* The first backtrace() call loads a library, which is unsafe in a signal handler. */
    backtrace(&frame, 1);
    struct sigaction one_shot_action = {.sa_handler = on_crash_signal, .sa_flags = SA_RESETHAND},
                     current_action;
    for (size_t i = 0; i < G_N_ELEMENTS(crash_signals); i++)
        /* Keep a sanitizer's handler, whose report is more detailed. */
        if (sigaction(crash_signals[i].signal_number, NULL, &current_action) == 0 &&
            current_action.sa_handler == SIG_DFL)
            sigaction(crash_signals[i].signal_number, &one_shot_action, NULL);
}
