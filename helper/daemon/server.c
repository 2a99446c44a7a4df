#include "helper/daemon/server.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* Resource limits for untrusted clients: all users except root and slurm_user. */
constexpr int UNTRUSTED_MAX_REQUEST_BYTES = 65536;
constexpr int UNTRUSTED_MAX_UNREAD_BYTES = 128 << 20; /* total for all untrusted clients */
constexpr int UNTRUSTED_MAX_CONNECTIONS = 256;
constexpr int UNTRUSTED_MAX_CONNECTIONS_PER_UID = 16;
constexpr int UNTRUSTED_IDLE_TIMEOUT_S = 60;
/* After an untrusted client's request, all untrusted clients wait for this multiple of the
 * request's handling time, so they use at most one third of the helper's time. */
constexpr int UNTRUSTED_COOLDOWN_FACTOR = 2;

struct nm_server {
    char *path;
    nm_service_t service;
    int lock_fd;
    int fd;
    guint accept_source;
    guint cleanup_timer;
    GPtrArray *clients;
    int64_t untrusted_cooldown_end_us;
};

typedef struct {
    nm_server_t *server;
    nm_client_identity_t identity;
    int fd;
    /* The client's only event source: for reading, for handling a request, or for writing. */
    guint source;
    int64_t last_response_us;
    GString *input;
    size_t scanned_bytes; /* length of the prefix of input that has no newline */
    char *output;         /* the unsent response, or NULL */
    size_t output_length;
    size_t sent_bytes;
} client_t;

static void schedule_client(client_t *client);

static void client_free(void *data)
{
    client_t *client = data;
    if (client->source)
        g_source_remove(client->source);
    close(client->fd);
    g_string_free(client->input, true);
    g_free(client->output);
    g_free(client);
}

static gboolean disconnect_client(client_t *client)
{
    g_ptr_array_remove_fast(client->server->clients, client);
    return G_SOURCE_REMOVE;
}

static void queue_response(client_t *client, json_object *response)
{
    client->output = nm_message_format_line(response);
    client->output_length = strlen(client->output);
    client->sent_bytes = 0;
}

static size_t count_untrusted_unread_bytes(const nm_server_t *server)
{
    size_t bytes = 0;
    NM_EACH (const client_t, client, server->clients)
        bytes += client->output && !client->identity.trusted ? client->output_length : 0;
    return bytes;
}

static void handle_request(client_t *client)
{
    const nm_service_t *service = &client->server->service;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_object) request =
        nm_message_parse_line(client->input->str, client->scanned_bytes, &error);
    g_string_erase(client->input, 0, (gssize)client->scanned_bytes + 1);
    client->scanned_bytes = 0;

    g_autoptr(json_object) response = nm_message_new(NULL);
    client->identity.trusted = service->is_trusted_uid(client->identity.uid, service->data);
    if (request && !client->identity.trusted &&
        count_untrusted_unread_bytes(client->server) > UNTRUSTED_MAX_UNREAD_BYTES)
        g_set_error(&error, NM_ERROR, NM_ERROR_FAILED, "the helper is busy; retry in a minute");
    if (error ||
        !service->handle_request(request, &client->identity, response, service->data, &error))
        json_object_object_add(response, "error", json_object_new_string(error->message));
    queue_response(client, response);
}

static gboolean on_request_ready(void *data)
{
    client_t *client = data;
    int64_t *cooldown_end_us = &client->server->untrusted_cooldown_end_us;
    int64_t started_us = g_get_monotonic_time();
    if (client->identity.trusted || started_us >= *cooldown_end_us) {
        handle_request(client);
        client->last_response_us = g_get_monotonic_time();
        if (!client->identity.trusted)
            *cooldown_end_us = client->last_response_us +
                               (client->last_response_us - started_us) * UNTRUSTED_COOLDOWN_FACTOR;
    }
    schedule_client(client);
    return G_SOURCE_REMOVE;
}

static gboolean on_readable(int fd, GIOCondition, void *data)
{
    client_t *client = data;
    char chunk[65536];
    ssize_t count = read(fd, chunk, sizeof chunk);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return G_SOURCE_CONTINUE;
    size_t max_bytes =
        client->identity.trusted ? NM_MESSAGE_MAX_BYTES : UNTRUSTED_MAX_REQUEST_BYTES;
    if (count <= 0 || client->input->len + count > max_bytes)
        return disconnect_client(client);
    g_string_append_len(client->input, chunk, count);
    schedule_client(client);
    return G_SOURCE_REMOVE;
}

static gboolean on_writable(int fd, GIOCondition, void *data)
{
    client_t *client = data;
    ssize_t count = send(fd, client->output + client->sent_bytes,
                         client->output_length - client->sent_bytes, MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? G_SOURCE_CONTINUE : disconnect_client(client);
    client->sent_bytes += count;
    if (client->sent_bytes < client->output_length)
        return G_SOURCE_CONTINUE;
    g_clear_pointer(&client->output, g_free);
    schedule_client(client);
    return G_SOURCE_REMOVE;
}

static bool has_request(client_t *client)
{
    const GString *input = client->input;
    const char *end =
        memchr(input->str + client->scanned_bytes, '\n', input->len - client->scanned_bytes);
    client->scanned_bytes = end ? (size_t)(end - input->str) : input->len;
    return end;
}

/* Sets the client's next event source. No input is read while a response is unsent. */
static void schedule_client(client_t *client)
{
    if (client->source)
        g_source_remove(client->source);
    int64_t delay_us = client->identity.trusted
                           ? 0
                           : client->server->untrusted_cooldown_end_us - g_get_monotonic_time();
    if (client->output)
        client->source = g_unix_fd_add(client->fd, G_IO_OUT, on_writable, client);
    else if (has_request(client))
        client->source = g_timeout_add((MAX(delay_us, 0) + 999) / 1000, on_request_ready, client);
    else
        client->source = g_unix_fd_add(client->fd, G_IO_IN, on_readable, client);
}

static bool can_accept_untrusted(const nm_server_t *server, uid_t uid)
{
    int untrusted_count = 0, same_uid_count = 0;
    NM_EACH (const client_t, client, server->clients) {
        untrusted_count += !client->identity.trusted;
        same_uid_count += client->identity.uid == uid;
    }
    return untrusted_count < UNTRUSTED_MAX_CONNECTIONS &&
           same_uid_count < UNTRUSTED_MAX_CONNECTIONS_PER_UID;
}

static gboolean on_connection(int listener, GIOCondition, void *data)
{
    nm_server_t *server = data;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        /* After EMFILE or ENFILE, LISTENER stays readable and would cause a busy loop, so remove
         * accept_source. on_cleanup_timer adds it again. */
        server->accept_source = errno == EMFILE || errno == ENFILE ? 0 : server->accept_source;
        return server->accept_source != 0;
    }
    struct ucred credentials = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
    bool trusted = server->service.is_trusted_uid(credentials.uid, server->service.data);
    if (!trusted && !can_accept_untrusted(server, credentials.uid)) {
        close(fd);
        return G_SOURCE_CONTINUE;
    }
    client_t *client = g_new0(client_t, 1);
    client->server = server;
    client->identity = (nm_client_identity_t){.uid = credentials.uid, .trusted = trusted};
    client->fd = fd;
    client->input = g_string_new(NULL);
    client->last_response_us = g_get_monotonic_time();
    g_ptr_array_add(server->clients, client);
    schedule_client(client);
    return G_SOURCE_CONTINUE;
}

static gboolean on_cleanup_timer(void *data)
{
    nm_server_t *server = data;
    int64_t oldest_us = g_get_monotonic_time() - UNTRUSTED_IDLE_TIMEOUT_S * G_USEC_PER_SEC;
    for (guint i = server->clients->len; i-- > 0;) {
        client_t *client = server->clients->pdata[i];
        if (!client->identity.trusted && client->last_response_us < oldest_us)
            disconnect_client(client);
    }
    if (!server->accept_source)
        server->accept_source = g_unix_fd_add(server->fd, G_IO_IN, on_connection, server);
    return G_SOURCE_CONTINUE;
}

static bool start_listening(nm_server_t *server)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, server->path, sizeof address.sun_path) >=
        sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    g_autofree char *directory = g_path_get_dirname(server->path);
    g_autofree char *lock_path = g_strconcat(server->path, ".lock", NULL);
    if (g_mkdir_with_parents(directory, 0755) < 0)
        return false;
    server->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (server->lock_fd < 0 || flock(server->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    unlink(server->path);
    server->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return server->fd >= 0 && bind(server->fd, (struct sockaddr *)&address, sizeof address) == 0 &&
           chmod(server->path, 0666) == 0 && listen(server->fd, SOMAXCONN) == 0;
}

nm_server_t *nm_server_new(const char *path, const nm_service_t *service, GError **error)
{
    nm_server_t *server = g_new0(nm_server_t, 1);
    server->path = g_strdup(path);
    server->service = *service;
    server->lock_fd = server->fd = -1;
    server->clients = g_ptr_array_new_with_free_func(client_free);
    if (!start_listening(server)) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "cannot listen at %s: %s", path,
                    errno == EWOULDBLOCK ? "another nodemgr-helper is listening there"
                                         : g_strerror(errno));
        nm_server_free(server);
        return NULL;
    }
    server->cleanup_timer = g_timeout_add_seconds(5, on_cleanup_timer, server);
    on_cleanup_timer(server);
    return server;
}

void nm_server_free(nm_server_t *server)
{
    if (!server)
        return;
    g_ptr_array_unref(server->clients);
    g_clear_handle_id(&server->accept_source, g_source_remove);
    g_clear_handle_id(&server->cleanup_timer, g_source_remove);
    if (server->fd >= 0) {
        unlink(server->path);
        close(server->fd);
    }
    if (server->lock_fd >= 0)
        close(server->lock_fd);
    g_free(server->path);
    g_free(server);
}

void nm_server_notify_watchers(nm_server_t *server)
{
    g_autoptr(json_object) response = nm_message_new(NULL);
    NM_EACH (client_t, client, server->clients) {
        if (client->identity.watching && !client->output) {
            queue_response(client, response);
            schedule_client(client);
        }
    }
}
