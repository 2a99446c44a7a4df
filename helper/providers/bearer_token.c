#include "helper/providers/bearer_token.h"

#include "helper/base/files.h"

constexpr int MAX_SECRET_KIB = 1024;

char *nm_bearer_read_secret_file(nm_task_t *task, const char *path)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) contents = nm_file_check_secret_permissions(path, &error)
                                     ? nm_file_read_contents(path, MAX_SECRET_KIB, &error)
                                     : NULL;
    char *secret = contents ? nm_file_decode_utf8(path, contents, &error) : NULL;
    if (!secret)
        nm_task_set_error(task, NM_CLOUD_AUTH, "%s", error->message);
    return secret;
}

nm_credentials_t *nm_bearer_add_credentials(nm_task_t *task, const char *token, int64_t expires_s)
{
    if (!token) {
        nm_task_set_error(task, NM_CLOUD_AUTH, "the authentication response has no token");
        return NULL;
    }
    nm_credentials_t *credentials = nm_credentials_new();
    credentials->token = g_strdup(token);
    credentials->expires_s = expires_s;
    g_ptr_array_add(task->results, credentials);
    return credentials;
}

static void on_token_response(nm_task_t *task, const nm_cloud_request_t *,
                              const nm_http_response_t *response)
{
    double lifetime_s = nm_document_get_number(response->document, "expires_in");
    int64_t now_s = g_get_real_time() / G_USEC_PER_SEC;
    nm_bearer_add_credentials(
        task, nm_document_get_string(response->document, "access_token"),
        lifetime_s > 0 && lifetime_s < G_MAXINT32 ? now_s + (int64_t)lifetime_s : 0);
}

void nm_bearer_request_token(nm_task_t *task, nm_cloud_request_t *request)
{
    request->is_anonymous = true;
    request->on_response = on_token_response;
    nm_rest_send_request(task, request);
}
