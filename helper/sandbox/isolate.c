/* The sandbox's namespaces and its init process. When init exits, the kernel kills the other
 * processes and removes the mounts and the network, so no cleanup is needed. */
#include "helper/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool check_syscall(int result, const char *action, GError **error)
{
    if (result < 0)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "cannot %s: %s%s", action, g_strerror(errno),
                    errno == EPERM ? "; a container needs --privileged" : "");
    return result >= 0;
}

/* Creates the mount, network, UTS and IPC namespaces. Mounts an overlay on /etc, so that changes to
 * /etc/hosts and /etc/passwd apply only inside the sandbox. */
static bool enter_namespaces(GError **error)
{
    return check_syscall(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWIPC),
                         "make namespaces", error) &&
           check_syscall(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make mounts private",
                         error) &&
           check_syscall(mount("proc", "/proc", "proc", 0, NULL), "mount /proc", error) &&
           check_syscall(mount("run", "/run", "tmpfs", 0, "mode=755"), "mount /run", error) &&
           check_syscall(mkdir("/run/etc", 0755), "make /run/etc", error) &&
           check_syscall(mkdir("/run/etc.work", 0755), "make /run/etc.work", error) &&
           check_syscall(mount("etc", "/etc", "overlay", 0,
                               "lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work"),
                         "mount an overlay on /etc", error);
}

/* If the working DIRECTORY is under /etc, calls chdir again, because relative paths would otherwise
 * bypass the overlay on /etc. */
static bool reenter_directory(const char *directory, GError **error)
{
    return !directory || !g_str_has_prefix(directory, "/etc") ||
           check_syscall(chdir(directory), "enter the working directory", error);
}

/* Reaps processes until CHILD exits, and returns its exit status. Forwards SIGNALS to CHILD, except
 * SIGCHLD and signals from the terminal, which CHILD already received. If IS_SHELL is true, SIGTERM
 * or SIGHUP instead starts sending SIGHUP to CHILD every second, because an interactive shell
 * ignores SIGTERM and can miss a SIGHUP just before a read. */
static int supervise_child(pid_t child, const sigset_t *signals, bool is_shell)
{
    static const struct timespec resend_interval = {.tv_sec = 1};
    for (bool hanging_up = false;;) {
        siginfo_t signal_info;
        int signal_number =
            sigtimedwait(signals, &signal_info, hanging_up ? &resend_interval : NULL);
        hanging_up |= is_shell && (signal_number == SIGTERM || signal_number == SIGHUP);
        if (hanging_up)
            kill(child, SIGHUP);
        else if (signal_number > 0 && signal_number != SIGCHLD && signal_info.si_code != SI_KERNEL)
            kill(child, signal_number);
        int status;
        for (pid_t exited_pid; (exited_pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (exited_pid == child)
                return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

/* Requests SIGKILL when the parent exits. The parent keeps PARENT_PIPE's write end open, so POLLHUP
 * on the read end means that the parent exited before the prctl call. */
static void set_parent_death_signal(const int parent_pipe[2])
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(parent_pipe[1]);
    if (poll(&(struct pollfd){.fd = parent_pipe[0]}, 1, 0) != 0)
        _exit(NM_ERROR_FAILED);
}

int nm_sandbox_run_isolated_command(bool (*prepare)(const nm_sandbox_t *, GError **),
                                    const nm_sandbox_t *sandbox, char *const *argv, GError **error)
{
    static const int handled_signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t signals, original_mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(handled_signals); i++)
        sigaddset(&signals, handled_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &original_mask);

    int parent_pipe[2];
    if (!check_syscall(pipe2(parent_pipe, O_CLOEXEC), "make a pipe", error) ||
        !check_syscall(unshare(CLONE_NEWPID), "make namespaces", error))
        return NM_ERROR_FAILED;
    pid_t init = fork();
    if (init != 0)
        return check_syscall(init, "fork", error) ? supervise_child(init, &signals, false)
                                                  : NM_ERROR_FAILED;

    set_parent_death_signal(parent_pipe);
    mode_t original_umask = umask(022);
    g_autofree char *working_directory = realpath(".", NULL);
    if (!enter_namespaces(error) || !reenter_directory(working_directory, error) ||
        !prepare(sandbox, error))
        return NM_ERROR_FAILED;
    umask(original_umask);
    pid_t command = fork();
    if (command != 0)
        return check_syscall(command, "fork", error)
                   ? supervise_child(command, &signals, !sandbox->command)
                   : NM_ERROR_FAILED;

    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    check_syscall(execvp(argv[0], argv), "run bash", error);
    return NM_ERROR_FAILED;
}
