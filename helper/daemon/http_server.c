#include "helper/daemon/http_server.h"

#include <gio/gio.h>
#include <glib-unix.h>
#include <microhttpd.h>

constexpr unsigned MAX_CONNECTIONS = 32;
constexpr unsigned IDLE_TIMEOUT_S = 10;

struct nm_http_server {
    nm_render_metrics_f render_metrics;
    void *data;
    struct MHD_Daemon *http;
    guint epoll_source;
    guint timer;
    struct MHD_Response *response;
    int64_t response_expires_us;
};

static struct MHD_Response *response_new(char *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    return response;
}

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
                                  const char *method, [[maybe_unused]] const char *version,
                                  [[maybe_unused]] const char *upload,
                                  [[maybe_unused]] size_t *upload_size, void **)
{
    nm_http_server_t *server = data;
    if (!g_str_equal(path, "/metrics") || !g_str_equal(method, "GET")) {
        struct MHD_Response *not_found = response_new("GET /metrics\n");
        enum MHD_Result queued = MHD_queue_response(connection, MHD_HTTP_NOT_FOUND, not_found);
        MHD_destroy_response(not_found);
        return queued;
    }
    if (g_get_monotonic_time() >= server->response_expires_us) {
        g_autofree char *metrics = server->render_metrics(server->data);
        g_clear_pointer(&server->response, MHD_destroy_response);
        server->response = response_new(metrics);
        server->response_expires_us = g_get_monotonic_time() + G_USEC_PER_SEC;
    }
    return MHD_queue_response(connection, MHD_HTTP_OK, server->response);
}

static gboolean on_timer(void *data)
{
    nm_http_server_t *server = data;
    MHD_run(server->http);
    g_clear_handle_id(&server->timer, g_source_remove);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (MHD_get_timeout(server->http, &wait_ms) == MHD_YES)
        server->timer = g_timeout_add(wait_ms, on_timer, server);
    return G_SOURCE_CONTINUE;
}

static gboolean on_ready([[maybe_unused]] int fd, GIOCondition, void *data)
{
    return on_timer(data);
}

static int open_listening_socket(const char *address, GError **error)
{
    g_autoptr(GSocketConnectable) parsed = g_network_address_parse(address, 0, error);
    if (!parsed)
        return -1;
    GNetworkAddress *parts = G_NETWORK_ADDRESS(parsed);
    g_autoptr(GSocketAddress) socket_address = g_inet_socket_address_new_from_string(
        g_network_address_get_hostname(parts), g_network_address_get_port(parts));
    if (!socket_address) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "%s is not an IP address and a port", address);
        return -1;
    }
    g_autoptr(GSocket) socket = g_socket_new(g_socket_address_get_family(socket_address),
                                             G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, error);
    if (!socket || !g_socket_bind(socket, socket_address, true, error) ||
        !g_socket_listen(socket, error))
        return -1;
    return fcntl(g_socket_get_fd(socket), F_DUPFD_CLOEXEC, 0);
}

nm_http_server_t *nm_http_server_new(const char *address, nm_render_metrics_f render_metrics,
                                     void *data, GError **error)
{
    g_autoptr(GError) socket_error = NULL;
    int fd = open_listening_socket(address, &socket_error);
    g_autofree nm_http_server_t *server = g_new0(nm_http_server_t, 1);
    server->render_metrics = render_metrics;
    server->data = data;
    if (fd >= 0)
        server->http = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, server,
                                        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                                        MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                                        IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!server->http) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "metrics are not served at %s: %s", address,
                    socket_error ? socket_error->message : "the HTTP server did not start");
        return NULL;
    }
    int epoll_fd = MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->epoll_source = g_unix_fd_add(epoll_fd, G_IO_IN, on_ready, server);
    return g_steal_pointer(&server);
}

void nm_http_server_free(nm_http_server_t *server)
{
    if (!server)
        return;
    g_source_remove(server->epoll_source);
    g_clear_handle_id(&server->timer, g_source_remove);
    MHD_stop_daemon(server->http);
    g_clear_pointer(&server->response, MHD_destroy_response);
    g_free(server);
}
