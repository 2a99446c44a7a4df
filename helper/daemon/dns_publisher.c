#include "helper/daemon/dns_publisher.h"

#include <errno.h>
#include <fcntl.h>
#include <gio/gio.h>
#include <string.h>
#include <unistd.h>

#include "helper/base/files.h"
#include "helper/daemon/log.h"

#define HOOK_TIMEOUT_S 60
constexpr int RETRY_S = 5;

struct nm_dns_publisher {
    nm_published_f on_published;
    void *data;

    char *attempt_key;     /* the last attempt's host lines, hosts_file and dns_hook */
    GHashTable *addresses; /* node name -> address, in the last attempt */
    char *error;
    int64_t retry_us;
    bool update_pending; /* an update was skipped during a hook run or retry delay */

    GSubprocess *hook; /* NULL unless dns_hook is running */
    guint hook_timer;
    GCancellable *cancellable;
};

nm_dns_publisher_t *nm_dns_publisher_new(nm_published_f on_published, void *data)
{
    nm_dns_publisher_t *publisher = g_new0(nm_dns_publisher_t, 1);
    publisher->on_published = on_published;
    publisher->data = data;
    publisher->addresses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    publisher->cancellable = g_cancellable_new();
    return publisher;
}

void nm_dns_publisher_free(nm_dns_publisher_t *publisher)
{
    if (!publisher)
        return;
    g_cancellable_cancel(publisher->cancellable);
    g_object_unref(publisher->cancellable);
    g_clear_handle_id(&publisher->hook_timer, g_source_remove);
    g_clear_object(&publisher->hook);
    g_hash_table_unref(publisher->addresses);
    g_free(publisher->attempt_key);
    g_free(publisher->error);
    g_free(publisher);
}

/* Takes ownership of ERROR, which is NULL if the attempt succeeded. */
static void finish_attempt(nm_dns_publisher_t *publisher, char *error)
{
    if (error && g_strcmp0(error, publisher->error) != 0)
        nm_log_write_message("node names cannot be published: %s", error);
    g_free(publisher->error);
    publisher->error = error;
    publisher->retry_us = g_get_monotonic_time() + RETRY_S * G_USEC_PER_SEC;
    if (!error)
        publisher->on_published(publisher->addresses, publisher->data);
}

/* Returns OLD_CONTENTS with CLUSTER's managed lines replaced by LINES. Managed lines come last and
 * end with " # nodemgr CLUSTER", so even after a partial write no other line is parsed as a managed
 * line. */
static char *merge_hosts_file(const char *old_contents, const char *lines, const char *cluster)
{
    g_autofree char *marker = g_strconcat(" # nodemgr ", cluster, NULL);
    GString *new_contents = g_string_new(NULL);
    g_auto(GStrv) existing_lines = g_strsplit(old_contents, "\n", -1);
    for (char **line = existing_lines; *line; line++)
        if (!g_str_has_suffix(*line, marker) && (**line || line[1]))
            g_string_append_printf(new_contents, "%s\n", *line);
    g_auto(GStrv) managed_lines = g_strsplit(lines, "\n", -1);
    for (char **line = managed_lines; *line && **line; line++)
        g_string_append_printf(new_contents, "%s%s\n", *line, marker);
    return g_string_free(new_contents, false);
}

/* Overwrites hosts_file instead of renaming a temporary file, because hosts_file is often a mount
 * point or in a directory that the helper cannot write. Returns an error message, or NULL. */
static char *write_hosts_file(const nm_config_t *config, const char *lines)
{
    int fd = open(config->hosts_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    g_autofree char *old_contents = NULL;
    bool succeeded = fd >= 0 && g_file_get_contents(config->hosts_file, &old_contents, NULL, NULL);
    if (succeeded) {
        g_autofree char *new_contents = merge_hosts_file(old_contents, lines, config->cluster);
        ssize_t length = (ssize_t)strlen(new_contents);
        errno = posix_fallocate(fd, 0, length + 1);
        succeeded =
            !errno && write(fd, new_contents, length) == length && ftruncate(fd, length) == 0;
    }
    char *error =
        succeeded ? NULL : g_strdup_printf("%s: %s", config->hosts_file, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return error;
}

static gboolean on_hook_timeout(void *data)
{
    nm_dns_publisher_t *publisher = data;
    publisher->hook_timer = 0;
    g_cancellable_cancel(publisher->cancellable);
    g_object_unref(publisher->cancellable);
    publisher->cancellable = g_cancellable_new();
    g_subprocess_force_exit(publisher->hook);
    g_clear_object(&publisher->hook);
    finish_attempt(publisher,
                   g_strdup("dns_hook took more than " G_STRINGIFY(HOOK_TIMEOUT_S) " s"));
    return G_SOURCE_REMOVE;
}

static void on_hook_done(GObject *hook, GAsyncResult *result, void *data)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *stderr_output = NULL;
    g_subprocess_communicate_utf8_finish(G_SUBPROCESS(hook), result, NULL, &stderr_output, &error);
    if (g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED))
        return;
    nm_dns_publisher_t *publisher = data;
    g_clear_handle_id(&publisher->hook_timer, g_source_remove);
    bool succeeded = !error && g_subprocess_get_successful(publisher->hook);
    g_clear_object(&publisher->hook);
    finish_attempt(publisher,
                   succeeded ? NULL
                             : g_strdup_printf("dns_hook failed: %.300s",
                                               error ? error->message : g_strstrip(stderr_output)));
}

static void run_hook(nm_dns_publisher_t *publisher, const char *program, const char *lines)
{
    g_autoptr(GError) error = NULL;
    if (nm_file_check_write_permissions(program, &error))
        publisher->hook =
            g_subprocess_new(G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDERR_PIPE |
                                 G_SUBPROCESS_FLAGS_STDOUT_SILENCE,
                             &error, program, NULL);
    if (!publisher->hook) {
        finish_attempt(publisher, g_strconcat("dns_hook: ", error->message, NULL));
        return;
    }
    publisher->hook_timer = g_timeout_add_seconds(HOOK_TIMEOUT_S, on_hook_timeout, publisher);
    g_subprocess_communicate_utf8_async(publisher->hook, lines, publisher->cancellable,
                                        on_hook_done, publisher);
}

static bool is_publishable(const nm_instance_t *instance)
{
    return instance->address && instance->state < NM_STOPPED &&
           (!instance->lost || instance->unlisted) && g_hostname_is_ip_address(instance->address);
}

void nm_dns_publisher_update_records(nm_dns_publisher_t *publisher, const nm_config_t *config,
                                     const nm_fleet_t *fleet)
{
    publisher->update_pending =
        publisher->hook || (publisher->error && g_get_monotonic_time() < publisher->retry_us);
    if (publisher->update_pending)
        return;
    if (!config->hosts_file && !config->dns_hook) {
        g_clear_pointer(&publisher->error, g_free);
        g_clear_pointer(&publisher->attempt_key, g_free);
        return;
    }
    g_autoptr(GString) lines = g_string_new(NULL);
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        if (is_publishable(instance))
            g_string_append_printf(lines, "%s %s\n", instance->address, instance->name);
    g_autofree char *attempt_key = g_strconcat(
        lines->str, config->hosts_file ? config->hosts_file : "", " ", config->dns_hook, NULL);
    /* After a ledger loss, keep the published names until the running machines are adopted. */
    if (!lines->len && !fleet->initial_sync_done)
        return;
    if (!publisher->error && !g_strcmp0(attempt_key, publisher->attempt_key)) {
        finish_attempt(publisher, NULL);
        return;
    }
    g_free(publisher->attempt_key);
    publisher->attempt_key = g_steal_pointer(&attempt_key);
    g_hash_table_remove_all(publisher->addresses);
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        if (is_publishable(instance))
            g_hash_table_insert(publisher->addresses, g_strdup(instance->name),
                                g_strdup(instance->address));

    char *error = config->hosts_file ? write_hosts_file(config, lines->str) : NULL;
    if (error || !config->dns_hook)
        finish_attempt(publisher, error);
    else
        run_hook(publisher, config->dns_hook, lines->str);
}

bool nm_dns_publisher_has_pending_update(const nm_dns_publisher_t *publisher)
{
    return publisher->update_pending || publisher->error;
}

const char *nm_dns_publisher_get_error(const nm_dns_publisher_t *publisher)
{
    return publisher->error;
}
