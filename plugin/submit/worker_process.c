#include "plugin/submit/worker_process.h"

#include <dlfcn.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/submit/admission_hook.h"
#include "plugin/submit/submit_hook.h"
#include "shared/protocol/message.h"

constexpr int MAX_STDERR_LINES = 100;

struct nm_worker_process {
    GIOChannel *input, *output, *errors;
    nm_settings_t *settings;
    GHashTable *logged_stderr_lines; /* cleared whenever a cluster summary arrives */
};

/* Resolves symbolic links, because Slurm's PluginDir may contain only a link to the plugin. */
static char *find_worker_path(void)
{
    static const char plugin_symbol;
    Dl_info plugin;
    dladdr(&plugin_symbol, &plugin);
    g_autofree char *plugin_path = realpath(plugin.dli_fname, NULL);
    g_autofree char *directory = g_path_get_dirname(plugin_path ?: plugin.dli_fname);
    return g_build_filename(directory, "nodemgr-worker", NULL);
}

static GIOChannel *channel_new(int fd)
{
    GIOChannel *channel = g_io_channel_unix_new(fd);
    g_io_channel_set_encoding(channel, NULL, NULL);
    g_io_channel_set_line_term(channel, "\n", 1);
    g_io_channel_set_flags(channel, G_IO_FLAG_NONBLOCK, NULL);
    g_io_channel_set_close_on_unref(channel, true);
    return channel;
}

/* GLib forks twice, so slurmctld has no child to reap after it re-executes itself. */
nm_worker_process_t *nm_worker_process_new(GError **error)
{
    g_autofree char *path = find_worker_path();
    int input, output, errors;
    if (!g_spawn_async_with_pipes(NULL, (char *[]){path, NULL}, NULL, G_SPAWN_CLOEXEC_PIPES, NULL,
                                  NULL, NULL, &input, &output, &errors, error))
        return NULL;
    nm_worker_process_t *worker = g_new(nm_worker_process_t, 1);
    *worker =
        (nm_worker_process_t){channel_new(input), channel_new(output), channel_new(errors), NULL,
                              g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_io_channel_set_buffered(worker->input, false);
    return worker;
}

void nm_worker_process_free(nm_worker_process_t *worker)
{
    if (!worker)
        return;
    g_io_channel_unref(worker->input);
    g_io_channel_unref(worker->output);
    g_io_channel_unref(worker->errors);
    nm_settings_free(worker->settings);
    g_hash_table_unref(worker->logged_stderr_lines);
    g_free(worker);
}

static void write_log(const char *level, const char *text)
{
    if (g_strcmp0(level, "debug") == 0)
        slurm_debug("nodemgr: %s", text);
    else if (g_strcmp0(level, "info") == 0)
        slurm_info("nodemgr: %s", text);
    else
        slurm_error("nodemgr: %s", text);
}

/* Logs each distinct line once, because libslurm prints the same error on every call. */
static void log_stderr_line(nm_worker_process_t *worker, const char *text)
{
    if (g_hash_table_size(worker->logged_stderr_lines) < MAX_STDERR_LINES &&
        g_hash_table_add(worker->logged_stderr_lines, g_strdup(text)))
        write_log("error", text);
}

static bool has_schema_key(json_object *message, const nm_schema_t *schema)
{
    return json_object_object_get(message, schema->key);
}

static bool handle_pass_message(json_object *message, int64_t snapshot_us, GError **error)
{
    g_autoptr(nm_payer_directory_t) payers = NULL;
    g_autoptr(nm_queue_summary_t) queue = NULL;
    g_autoptr(nm_allowance_t) allowance = NULL;
    if ((has_schema_key(message, &nm_payer_directory_schema) &&
         !(payers = nm_message_decode_payload(message, &nm_payer_directory_schema, error))) ||
        (has_schema_key(message, &nm_queue_summary_schema) &&
         !(queue = nm_message_decode_payload(message, &nm_queue_summary_schema, error))) ||
        (has_schema_key(message, &nm_allowance_schema) &&
         !(allowance = nm_message_decode_payload(message, &nm_allowance_schema, error))))
        return false;
    if (payers)
        nm_admission_hook_set_payers(g_steal_pointer(&payers));
    if (queue)
        nm_admission_hook_set_queue(g_steal_pointer(&queue));
    nm_admission_hook_finish_pass(allowance, snapshot_us);
    return true;
}

static bool handle_message(nm_worker_process_t *worker, GString *line, GError **error)
{
    g_autoptr(json_object) message = nm_message_parse_line(line->str, line->len, error);
    if (!message)
        return false;
    json_object *text = json_object_object_get(message, "text");
    if (text) {
        write_log(json_object_get_string(json_object_object_get(message, "log")),
                  json_object_get_string(text));
        return true;
    }
    json_object *snapshot_us = json_object_object_get(message, "snapshot_us");
    if (snapshot_us)
        return handle_pass_message(message, json_object_get_int64(snapshot_us), error);
    if (!worker->settings || has_schema_key(message, &nm_settings_schema)) {
        nm_settings_free(worker->settings);
        worker->settings = nm_message_decode_payload(message, &nm_settings_schema, error);
        return worker->settings;
    }
    g_hash_table_remove_all(worker->logged_stderr_lines);
    g_autoptr(nm_cluster_summary_t) summary =
        nm_message_decode_payload(message, &nm_cluster_summary_schema, error);
    if (!summary)
        return false;
    nm_submit_hook_set_filter(nm_submit_filter_new(summary, worker->settings),
                              json_object_get_boolean(json_object_object_get(message, "final")));
    nm_admission_hook_set_policy(summary, worker->settings);
    return true;
}

bool nm_worker_process_handle_output(nm_worker_process_t *worker, int other_fd, GError **error)
{
    struct pollfd inputs[] = {
        {.fd = g_io_channel_unix_get_fd(worker->output), .events = POLLIN},
        {.fd = g_io_channel_unix_get_fd(worker->errors), .events = POLLIN},
        {.fd = other_fd, .events = POLLIN},
    };
    poll(inputs, G_N_ELEMENTS(inputs), -1);
    /* POLLNVAL on OTHER_FD means that slurmctld has closed every file descriptor and is about to
     * re-execute itself, so block until it does. */
    while (inputs[2].revents & POLLNVAL)
        pause();

    g_autoptr(GString) line = g_string_new(NULL);
    GIOStatus status;
    while ((status = g_io_channel_read_line_string(worker->output, line, NULL, NULL)) ==
           G_IO_STATUS_NORMAL)
        if (!handle_message(worker, line, error))
            return false;
    /* Read stderr after stdout, to include what the worker wrote just before it exited. */
    while (g_io_channel_read_line_string(worker->errors, line, NULL, NULL) == G_IO_STATUS_NORMAL)
        log_stderr_line(worker, g_strchomp(line->str));
    if (status != G_IO_STATUS_AGAIN)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "nodemgr-worker has ended");
    return status == G_IO_STATUS_AGAIN;
}

/* A failed write is ignored: a full pipe already contains a notification. */
void nm_worker_process_notify_queue_change(nm_worker_process_t *worker)
{
    gsize written;
    g_io_channel_write_chars(worker->input, "!", 1, &written, NULL);
}
