#include "helper/http/transfer.h"

#include <curl/curl.h>
#include <glib-unix.h>

#include "helper/http/document.h"

constexpr long CONNECT_TIMEOUT_MS = 10000;
constexpr int MAX_HEADER_COUNT = 500;

struct nm_transfer_pool {
    CURLM *multi;
    guint timer;
};

struct nm_transfer {
    nm_transfer_pool_t *pool;
    CURL *easy;
    struct curl_slist *headers;
    char error_buffer[CURL_ERROR_SIZE];
    nm_http_response_t response;
    nm_transfer_callback_f callback;
    void *data;
};

void nm_transfer_cancel_request(nm_transfer_t *transfer)
{
    curl_multi_remove_handle(transfer->pool->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    g_hash_table_unref(transfer->response.headers);
    g_string_free(transfer->response.body, true);
    json_object_put(transfer->response.document);
    g_free(transfer);
}

static GError *transfer_error_new(const nm_transfer_t *transfer, CURLcode result)
{
    if (result == CURLE_WRITE_ERROR)
        return g_error_new(NM_HTTP_ERROR, NM_HTTP_ERROR_INCOMPLETE,
                           "the response is over %d MiB or has too many headers",
                           NM_HTTP_MAX_RESPONSE_BYTES >> 20);
    long sent_bytes = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
    nm_http_error_t code = NM_HTTP_ERROR_UNREACHABLE;
    if (sent_bytes)
        code = NM_HTTP_ERROR_INCOMPLETE;
    else if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE ||
             result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL)
        code = NM_HTTP_ERROR_MISCONFIGURED;
    return g_error_new_literal(NM_HTTP_ERROR, code,
                               *transfer->error_buffer ? transfer->error_buffer
                                                       : curl_easy_strerror(result));
}

static void finish_transfer(nm_transfer_t *transfer, CURLcode result)
{
    nm_http_response_t *response = &transfer->response;
    g_autoptr(GError) error = result == CURLE_OK ? NULL : transfer_error_new(transfer, result);
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    response->retry_after_s = retry_after_s;
    if (!error) {
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &response->status);
        const char *text = response->body->str + strspn(response->body->str, " \t\r\n");
        response->document = *text == '<' ? nm_document_parse_xml(text, strlen(text))
                                          : nm_document_parse_json(text, strlen(text));
    }
    transfer->callback(response, error, transfer->data);
    nm_transfer_cancel_request(transfer);
}

static void process_events(nm_transfer_pool_t *pool, curl_socket_t socket, int events)
{
    int count;
    curl_multi_socket_action(pool->multi, socket, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(pool->multi, &count));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        finish_transfer((nm_transfer_t *)transfer, message->data.result);
    }
}

static gboolean on_socket_ready(int socket, GIOCondition condition, void *pool)
{
    process_events(pool, socket,
                   (condition & (G_IO_IN | G_IO_HUP) ? CURL_CSELECT_IN : 0) |
                       (condition & G_IO_OUT ? CURL_CSELECT_OUT : 0) |
                       (condition & G_IO_ERR ? CURL_CSELECT_ERR : 0));
    return G_SOURCE_CONTINUE;
}

static int watch_socket(CURL *, curl_socket_t socket, int requested_events, void *data,
                        void *old_watch)
{
    nm_transfer_pool_t *pool = data;
    if (old_watch)
        g_source_remove(GPOINTER_TO_UINT(old_watch));
    if (requested_events == CURL_POLL_REMOVE)
        return 0;
    GIOCondition condition = (requested_events & CURL_POLL_IN ? G_IO_IN : 0) |
                             (requested_events & CURL_POLL_OUT ? G_IO_OUT : 0);
    guint watch = g_unix_fd_add(socket, condition, on_socket_ready, pool);
    curl_multi_assign(pool->multi, socket, GUINT_TO_POINTER(watch));
    return 0;
}

static gboolean on_timer(void *data)
{
    nm_transfer_pool_t *pool = data;
    pool->timer = 0;
    process_events(pool, CURL_SOCKET_TIMEOUT, 0);
    return G_SOURCE_REMOVE;
}

static int set_timer(CURLM *, long wait_ms, void *data)
{
    nm_transfer_pool_t *pool = data;
    if (pool->timer)
        g_source_remove(pool->timer);
    pool->timer = wait_ms < 0 ? 0 : g_timeout_add(wait_ms, on_timer, pool);
    return 0;
}

nm_transfer_pool_t *nm_transfer_pool_new(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    nm_transfer_pool_t *pool = g_new0(nm_transfer_pool_t, 1);
    pool->multi = curl_multi_init();
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
    return pool;
}

void nm_transfer_pool_free(nm_transfer_pool_t *pool)
{
    curl_multi_cleanup(pool->multi);
    set_timer(NULL, -1, pool);
    g_free(pool);
    curl_global_cleanup();
}

static size_t append_body(char *bytes, [[maybe_unused]] size_t item_size, size_t length, void *data)
{
    GString *body = data;
    if (body->len + length > NM_HTTP_MAX_RESPONSE_BYTES)
        return 0;
    g_string_append_len(body, bytes, length);
    return length;
}

static size_t store_header(char *line, [[maybe_unused]] size_t item_size, size_t length,
                           void *headers)
{
    const char *colon = memchr(line, ':', length);
    if (g_hash_table_size(headers) > MAX_HEADER_COUNT)
        return 0;
    if (colon) {
        char *value = g_strndup(colon + 1, line + length - colon - 1);
        g_hash_table_insert(headers, g_ascii_strdown(line, colon - line), g_strstrip(value));
    }
    return length;
}

static void set_request_options(nm_transfer_t *transfer, const nm_http_request_t *request)
{
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    NM_EACH (const char, header, request->headers)
        transfer->headers = curl_slist_append(transfer->headers, header);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(request->timeout_s * 1000));
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    if (request->body)
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body);
    if (request->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, request->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (request->no_proxy)
        curl_easy_setopt(easy, CURLOPT_NOPROXY, "*");
    if (request->signing_scope) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, request->signing_scope);
        curl_easy_setopt(easy, CURLOPT_USERNAME, request->access_key);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, request->secret_key);
    }
    /* An at_most_once request needs a new connection, because libcurl silently resends a request if
     * a reused connection fails. */
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)request->at_most_once);
}

nm_transfer_t *nm_transfer_start_request(nm_transfer_pool_t *pool, const nm_http_request_t *request,
                                         nm_transfer_callback_f callback, void *data)
{
    nm_transfer_t *transfer = g_new(nm_transfer_t, 1);
    *transfer = (nm_transfer_t){
        .pool = pool,
        .easy = curl_easy_init(),
        .response.headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .response.body = g_string_new(NULL),
        .callback = callback,
        .data = data,
    };
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error_buffer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, append_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer->response.body);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, store_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer->response.headers);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Without CURLOPT_QUICK_EXIT, a transfer that times out blocks the main loop until its DNS
     * lookup ends. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    set_request_options(transfer, request);
    curl_multi_add_handle(pool->multi, easy);
    return transfer;
}
