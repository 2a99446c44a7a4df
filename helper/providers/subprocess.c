#include "helper/providers/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <gio/gio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int MAX_OUTPUT_BYTES = 64 << 20;
constexpr int STDERR_TAIL_BYTES = 400;
constexpr int CHECK_INTERVAL_MS = 100;

/* A running program. Its standard streams are memfd files, not pipes, so the helper does not block
 * if the program ignores stdin or starts a daemon that keeps the streams open. */
typedef struct {
    nm_task_t *task;
    GSubprocess *process;
    pid_t process_group;
    int stdout_fd;
    int stderr_fd;
    int64_t deadline_us;
    const char *kill_reason;
    guint timer;
    GCancellable *cancellable;
    nm_process_callback_f callback;
} child_t;

static void child_free(void *data)
{
    child_t *child = data;
    if (child->process_group)
        kill(-child->process_group, SIGKILL);
    if (child->timer)
        g_source_remove(child->timer);
    g_cancellable_cancel(child->cancellable);
    g_object_unref(child->cancellable);
    g_clear_object(&child->process);
    close(child->stdout_fd);
    close(child->stderr_fd);
    g_free(child);
}

static off_t get_file_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_size : 0;
}

static char *read_tail(int fd, off_t max_bytes)
{
    off_t size = get_file_size(fd);
    off_t length = MIN(size, max_bytes);
    char *text = g_malloc(length + 1);
    ssize_t read_bytes = pread(fd, text, length, size - length);
    text[MAX(read_bytes, 0)] = '\0';
    return g_strstrip(text);
}

static gboolean enforce_output_limit_and_timeout(void *data)
{
    child_t *child = data;
    if (get_file_size(child->stdout_fd) + get_file_size(child->stderr_fd) > MAX_OUTPUT_BYTES)
        child->kill_reason = "printed more than 64 MiB";
    else if (g_get_monotonic_time() > child->deadline_us)
        child->kill_reason = "timed out";
    if (child->kill_reason)
        kill(-child->process_group, SIGKILL);
    return G_SOURCE_CONTINUE;
}

static char *describe_failure(const child_t *child)
{
    g_autoptr(GError) error = NULL;
    if (g_spawn_check_exit_status(g_subprocess_get_status(child->process), &error))
        return NULL;
    g_autofree char *stderr_tail = read_tail(child->stderr_fd, STDERR_TAIL_BYTES);
    return g_strconcat(child->kill_reason ? child->kill_reason : error->message,
                       *stderr_tail ? ": " : "", stderr_tail, NULL);
}

static void on_process_exit(GObject *process, GAsyncResult *result, void *data)
{
    if (!g_subprocess_wait_finish(G_SUBPROCESS(process), result, NULL))
        return;
    child_t *child = data;
    child->process_group = 0;
    g_autofree char *text = read_tail(child->stdout_fd, MAX_OUTPUT_BYTES);
    g_autoptr(json_object) output = nm_document_parse_json(text, strlen(text));
    g_autofree char *error_message = describe_failure(child);
    child->callback(child->task,
                    &(nm_process_result_t){
                        .output = json_object_is_type(output, json_type_object) ? output : NULL,
                        .error_message = error_message,
                    });
    nm_task_end_async_operation(child->task, child);
}

static void set_up_child(void *)
{
    setpgid(0, 0);
    signal(SIGPIPE, SIG_DFL);
}

static bool spawn_child(child_t *child, const char *const *argv, json_object *input, GError **error)
{
    g_autofree char *path = g_find_program_in_path(argv[0]);
    struct stat status;
    if (path && stat(path, &status) == 0 && status.st_mode & S_IWOTH) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "the file is world-writable; run chmod o-w");
        return false;
    }
    g_autoptr(GSubprocessLauncher) launcher = g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_NONE);
    int streams[] = {
        memfd_create("stdin", MFD_CLOEXEC),
        fcntl(child->stdout_fd, F_DUPFD_CLOEXEC, 0),
        fcntl(child->stderr_fd, F_DUPFD_CLOEXEC, 0),
    };
    g_subprocess_launcher_take_stdin_fd(launcher, streams[0]);
    g_subprocess_launcher_take_stdout_fd(launcher, streams[1]);
    g_subprocess_launcher_take_stderr_fd(launcher, streams[2]);
    const char *text = input ? json_object_to_json_string_ext(input, JSON_C_TO_STRING_PLAIN) : "";
    if (streams[1] < 0 || streams[2] < 0 ||
        pwrite(streams[0], text, strlen(text), 0) != (ssize_t)strlen(text)) {
        g_set_error_literal(error, NM_ERROR, NM_ERROR_FAILED, g_strerror(errno));
        return false;
    }
    g_subprocess_launcher_set_child_setup(launcher, set_up_child, NULL, NULL);
    child->process = g_subprocess_launcher_spawnv(launcher, argv, error);
    return child->process;
}

void nm_subprocess_run_program(nm_task_t *task, const char *const *argv, json_object *input,
                               double timeout_s, nm_process_callback_f callback)
{
    child_t *child = g_new(child_t, 1);
    *child = (child_t){
        .task = task,
        .stdout_fd = memfd_create("stdout", MFD_CLOEXEC),
        .stderr_fd = memfd_create("stderr", MFD_CLOEXEC),
        .deadline_us = g_get_monotonic_time() + (int64_t)(timeout_s * G_USEC_PER_SEC),
        .cancellable = g_cancellable_new(),
        .callback = callback,
    };
    g_autoptr(GError) error = NULL;
    if (!spawn_child(child, argv, input, &error)) {
        nm_task_set_error(task, NM_CLOUD_CONFIG, "cannot run %s: %s", argv[0], error->message);
        child_free(child);
        return;
    }
    const char *pid = g_subprocess_get_identifier(child->process); /* NULL if already exited */
    child->process_group = pid ? g_ascii_strtoll(pid, NULL, 10) : 0;
    if (child->process_group)
        child->timer = g_timeout_add(CHECK_INTERVAL_MS, enforce_output_limit_and_timeout, child);
    nm_task_begin_async_operation(task, child, child_free);
    g_subprocess_wait_async(child->process, child->cancellable, on_process_exit, child);
}
