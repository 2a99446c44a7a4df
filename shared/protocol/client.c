#include "shared/protocol/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Uses POSIX sockets, because the plugin links this library and slurmctld must not load GIO. */
struct nm_client {
    int fd;
    char *path;
};

static void *set_connection_error(const nm_client_t *client, int code, GError **error)
{
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "nodemgr-helper does not answer at %s: %s",
                client->path, g_strerror(code == EAGAIN ? ETIMEDOUT : code));
    return NULL;
}

nm_client_t *nm_client_new(const char *socket_path, int timeout_s, GError **error)
{
    g_autoptr(nm_client_t) client = g_new0(nm_client_t, 1);
    client->path = g_strdup(socket_path);
    client->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, socket_path, sizeof address.sun_path) >=
        sizeof address.sun_path)
        return set_connection_error(client, ENAMETOOLONG, error);
    struct timeval timeout = {.tv_sec = timeout_s};
    if (client->fd < 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(client->fd, (struct sockaddr *)&address, sizeof address) < 0)
        return set_connection_error(client, errno, error);
    return g_steal_pointer(&client);
}

void nm_client_free(nm_client_t *client)
{
    if (!client)
        return;
    if (client->fd >= 0)
        close(client->fd);
    g_free(client->path);
    g_free(client);
}

int nm_client_get_fd(const nm_client_t *client)
{
    return client->fd;
}

/* Reads no further than the newline, so that the next message stays in the socket, where poll() can
 * detect it. */
static GByteArray *read_line(nm_client_t *client, GError **error)
{
    g_autoptr(GByteArray) line = g_byte_array_new();
    while (line->len <= NM_MESSAGE_MAX_BYTES) {
        guint8 chunk[32768];
        ssize_t available_bytes =
            TEMP_FAILURE_RETRY(recv(client->fd, chunk, sizeof chunk, MSG_PEEK));
        if (available_bytes <= 0)
            return set_connection_error(client, available_bytes ? errno : ECONNRESET, error);
        const guint8 *end = memchr(chunk, '\n', available_bytes);
        size_t read_bytes = end ? end - chunk + 1 : available_bytes;
        if (TEMP_FAILURE_RETRY(recv(client->fd, chunk, read_bytes, MSG_WAITALL)) !=
            (ssize_t)read_bytes)
            return set_connection_error(client, ECONNRESET, error);
        g_byte_array_append(line, chunk, read_bytes);
        if (end)
            return g_steal_pointer(&line);
    }
    return set_connection_error(client, EMSGSIZE, error);
}

json_object *nm_client_receive_response(nm_client_t *client, GError **error)
{
    g_autoptr(GByteArray) line = read_line(client, error);
    if (!line)
        return NULL;
    g_autoptr(json_object) response = nm_message_parse_line((char *)line->data, line->len, error);
    json_object *error_message = response ? json_object_object_get(response, "error") : NULL;
    if (error_message) {
        g_set_error_literal(error, NM_ERROR, NM_ERROR_FAILED,
                            json_object_get_string(error_message));
        return NULL;
    }
    return g_steal_pointer(&response);
}

json_object *nm_client_send_request(nm_client_t *client, json_object *request, GError **error)
{
    g_autofree char *line = nm_message_format_line(request);
    for (size_t sent = 0, length = strlen(line); sent < length;) {
        ssize_t sent_bytes =
            TEMP_FAILURE_RETRY(send(client->fd, line + sent, length - sent, MSG_NOSIGNAL));
        if (sent_bytes < 0)
            return set_connection_error(client, errno, error);
        sent += sent_bytes;
    }
    return nm_client_receive_response(client, error);
}
