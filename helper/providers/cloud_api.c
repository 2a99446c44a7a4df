#include "helper/providers/cloud_api.h"

#include <fnmatch.h>
#include <math.h>

#include "helper/http/retry.h"
#include "helper/http/transfer.h"
#include "helper/http/url.h"

constexpr int DEFAULT_TIMEOUT_S = 60;
constexpr int DEFAULT_MAX_RETRY_COUNT = 3;
constexpr int DEFAULT_RETRY_WAIT_S = 1;
constexpr int METADATA_TIMEOUT_S = 3;
constexpr int MAX_IN_FLIGHT_COUNT = 32;
constexpr int MAX_PAGE_COUNT = 2000;
constexpr int MAX_POLL_BACKOFF_EXPONENT = 3;
constexpr int OPERATION_TIMEOUT_S = 900;

struct nm_cloud_api {
    const nm_cloud_api_spec_t *spec;
    char *endpoint;
    char *signing_scope;
    const char *ca_file;
    double timeout_s;
    double max_retry_count;
    double retry_wait_s;

    nm_transfer_pool_t *pool;
    nm_credential_cache_t *credential_cache;
    /* for each of spec->rate_limits, when its token bucket will be full */
    double *bucket_full_at_s;
    int in_flight_count;
    GQueue queued_calls; /* waiting until in_flight_count is below MAX_IN_FLIGHT_COUNT */
};

/* The state of one request across its retries, polls and pages. */
typedef struct {
    nm_cloud_api_t *api;
    nm_task_t *task;
    nm_cloud_request_t *request;
    double started_s;
    guint timer;
    nm_transfer_t *transfer;
    nm_credentials_t *credentials; /* the credentials of the latest attempt */

    int retry_count;
    int poll_count;
    int page_count;
    bool has_reauthenticated;
    bool is_outcome_unknown; /* an attempt of a mutating request may have taken effect */
} call_t;

static double get_monotonic_time_s(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

static bool is_pattern_match(const char *pattern, const char *value)
{
    return !pattern || (value && fnmatch(pattern, value, 0) == 0);
}

static double get_number_option(json_object *options, const char *name, double default_value)
{
    return nm_document_get_value(options, name) ? nm_document_get_number(options, name)
                                                : default_value;
}

const char *nm_cloud_api_get_metadata_endpoint(json_object *options)
{
    return nm_document_get_string(options, "metadata_endpoint") ?: "http://169.254.169.254";
}

nm_cloud_api_t *nm_cloud_api_new(nm_provider_base_t *provider, const nm_cloud_api_spec_t *spec,
                                 const char *endpoint, const char *signing_scope)
{
    size_t rate_limit_count = 0;
    while (spec->rate_limits[rate_limit_count].name_pattern)
        rate_limit_count++;
    nm_cloud_api_t *api = g_new(nm_cloud_api_t, 1);
    *api = (nm_cloud_api_t){
        .spec = spec,
        .endpoint = g_strdup(endpoint),
        .signing_scope = g_strdup(signing_scope),
        .ca_file = nm_document_get_string(provider->options, "ca_file"),
        .timeout_s = MAX(get_number_option(provider->options, "timeout", DEFAULT_TIMEOUT_S), 0.01),
        .max_retry_count = get_number_option(provider->options, "retries", DEFAULT_MAX_RETRY_COUNT),
        .retry_wait_s = get_number_option(provider->options, "retry_wait", DEFAULT_RETRY_WAIT_S),
        .pool = nm_transfer_pool_new(),
        .credential_cache = nm_credential_cache_new(provider, spec->fetch_credentials),
        .bucket_full_at_s = g_new0(double, rate_limit_count),
    };
    return api;
}

void nm_cloud_api_free(nm_cloud_api_t *api)
{
    nm_transfer_pool_free(api->pool);
    nm_credential_cache_free(api->credential_cache);
    g_free(api->endpoint);
    g_free(api->signing_scope);
    g_free(api->bucket_full_at_s);
    g_free(api);
}

void nm_cloud_api_set_ca_file(nm_cloud_api_t *api, const char *ca_file)
{
    api->ca_file = g_intern_string(ca_file);
}

nm_cloud_error_t nm_cloud_api_classify_error(const nm_cloud_api_t *api, const char *code,
                                             const char *message, nm_cloud_error_t default_class)
{
    for (const nm_error_rule_t *rule = api->spec->error_rules; rule->code || rule->message; rule++)
        if (is_pattern_match(rule->code, code) && is_pattern_match(rule->message, message))
            return rule->error_class;
    return default_class;
}

/* Functions that rate-limit, authenticate and send requests. */

static gboolean start_attempt(void *data);
static void on_transfer_done(const nm_http_response_t *response, const GError *error, void *data);

static void call_free(void *data)
{
    call_t *call = data;
    if (call->timer)
        g_source_remove(call->timer);
    if (call->transfer)
        nm_transfer_cancel_request(call->transfer);
    g_queue_remove(&call->api->queued_calls, call);
    nm_credential_cache_remove_waiter(call->api->credential_cache, call);
    nm_credentials_free(call->credentials);
    nm_cloud_request_free(call->request);
    g_free(call);
}

/* Reserves a token from REQUEST's rate limit, and returns the seconds until that token is
 * available. */
static double reserve_rate_token(nm_cloud_api_t *api, const nm_cloud_request_t *request)
{
    for (size_t i = 0; !request->is_anonymous && api->spec->rate_limits[i].name_pattern; i++) {
        const nm_rate_limit_t *limit = &api->spec->rate_limits[i];
        if (is_pattern_match(limit->name_pattern, request->name)) {
            double now_s = get_monotonic_time_s();
            double *full_at_s = &api->bucket_full_at_s[i];
            *full_at_s = MAX(*full_at_s, now_s) + 1 / limit->requests_per_s;
            return *full_at_s - limit->burst / limit->requests_per_s - now_s;
        }
    }
    return 0;
}

static void schedule_attempt(call_t *call, double min_delay_s)
{
    double rate_delay_s = reserve_rate_token(call->api, call->request);
    call->timer = g_timeout_add(ceil(MAX(min_delay_s, rate_delay_s) * 1000), start_attempt, call);
}

void nm_cloud_api_send_request(nm_cloud_api_t *api, nm_task_t *task, nm_cloud_request_t *request)
{
    request->is_anonymous |= request->is_metadata;
    request->is_mutating |= request->at_most_once;
    if (request->json)
        nm_cloud_request_add_header(request, "Content-Type",
                                    api->spec->json_content_type ?: "application/json");
    call_t *call = g_new(call_t, 1);
    *call =
        (call_t){.api = api, .task = task, .request = request, .started_s = get_monotonic_time_s()};
    nm_task_begin_async_operation(task, call, call_free);
    schedule_attempt(call, 0);
}

/* Sets the task's error and frees CALL. */
G_GNUC_PRINTF(3, 4)
static void fail_call(call_t *call, nm_cloud_error_t error_class, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    /* A throttling or auth error does not show whether an earlier attempt took effect, so keep
     * NM_CLOUD_UNKNOWN if is_outcome_unknown is set. */
    if (call->is_outcome_unknown &&
        (error_class == NM_CLOUD_THROTTLED || error_class == NM_CLOUD_AUTH))
        error_class = NM_CLOUD_UNKNOWN;
    nm_task_set_error(call->task, error_class, "%s: %s", call->request->name, message);
    nm_task_end_async_operation(call->task, call);
}

static void start_transfer(call_t *call)
{
    nm_cloud_api_t *api = call->api;
    nm_cloud_request_t *request = call->request;
    const nm_credentials_t *credentials = call->credentials ?: &(nm_credentials_t){};
    const char *endpoint = api->endpoint ?: credentials->endpoint;
    g_autofree char *url = nm_cloud_request_build_url(request, endpoint);
    g_autofree char *origin = nm_url_get_origin(url);
    g_autofree char *trusted_origin = nm_url_get_origin(endpoint);
    /* The message omits the URL, whose user info or query may contain a secret. */
    if (!origin || (!request->is_anonymous && g_strcmp0(origin, trusted_origin) != 0)) {
        fail_call(call, NM_CLOUD_UNKNOWN,
                  "the URL is invalid or points to another host than the API endpoint");
        return;
    }

    guint original_header_count = request->headers->len;
    if (credentials->token) {
        g_autofree char *value =
            g_strconcat(api->spec->token_prefix ?: "", credentials->token, NULL);
        nm_cloud_request_add_header(request, api->spec->token_header, value);
    }
    g_autofree char *body = nm_cloud_request_build_body(request);
    nm_http_request_t http_request = {
        .method = request->method,
        .url = url,
        .headers = request->headers,
        .body = body,
        .ca_file = api->ca_file,
        .timeout_s = request->is_metadata ? METADATA_TIMEOUT_S : api->timeout_s,
        .no_proxy = request->is_metadata,
        .at_most_once = request->at_most_once,
        .signing_scope = credentials->access_key ? api->signing_scope : NULL,
        .access_key = credentials->access_key,
        .secret_key = credentials->secret_key,
    };
    call->transfer = nm_transfer_start_request(api->pool, &http_request, on_transfer_done, call);
    g_ptr_array_set_size(request->headers, original_header_count);
    api->in_flight_count++;
}

static void start_queued_transfers(nm_cloud_api_t *api)
{
    while (api->queued_calls.length && api->in_flight_count < MAX_IN_FLIGHT_COUNT)
        start_transfer(g_queue_pop_head(&api->queued_calls));
}

static void on_credentials(const nm_credentials_t *credentials, const GError *error, void *data)
{
    call_t *call = data;
    if (error) {
        fail_call(call, NM_CLOUD_AUTH, "no credentials: %s", error->message);
        return;
    }
    nm_credentials_free(call->credentials);
    call->credentials = credentials ? nm_credentials_copy(credentials) : NULL;
    g_queue_push_tail(&call->api->queued_calls, call);
    start_queued_transfers(call->api);
}

static gboolean start_attempt(void *data)
{
    call_t *call = data;
    call->timer = 0;
    if (call->request->is_anonymous)
        on_credentials(NULL, NULL, call);
    else
        nm_credential_cache_request_credentials(call->api->credential_cache, on_credentials, call);
    return G_SOURCE_REMOVE;
}

/* Functions that handle responses and failed attempts. */

/* Retries CALL if ERROR_CLASS allows it. Otherwise fails CALL with MESSAGE, unless on_error handles
 * the error. CODE is the cloud's error code, or NULL. */
static void handle_failure(call_t *call, const nm_http_response_t *response,
                           nm_cloud_error_t error_class, const char *code, const char *message)
{
    nm_cloud_api_t *api = call->api;
    const nm_cloud_request_t *request = call->request;
    bool is_unknown = error_class == NM_CLOUD_UNKNOWN;
    call->is_outcome_unknown |= is_unknown && request->is_mutating;
    bool is_retryable = error_class == NM_CLOUD_THROTTLED || (is_unknown && !request->at_most_once);
    if (is_retryable && call->retry_count < api->max_retry_count) {
        schedule_attempt(
            call, nm_http_compute_retry_delay_s(response, api->retry_wait_s, call->retry_count++));
    } else if (error_class == NM_CLOUD_AUTH && call->credentials && !call->has_reauthenticated) {
        call->has_reauthenticated = true;
        nm_credential_cache_invalidate_credentials(api->credential_cache, call->credentials);
        schedule_attempt(call, 0);
    } else if (request->on_error && request->on_error(call->task, request, response, code)) {
        nm_task_end_async_operation(call->task, call);
    } else {
        fail_call(call, error_class, "%s", message);
    }
}

static const char *find_first_string(json_object *document, const char *const *paths)
{
    const char *value = NULL;
    for (; *paths && !value; paths++)
        value = nm_document_get_string(document, *paths);
    return value;
}

static nm_cloud_error_t classify_transfer_error(const GError *error)
{
    static const nm_cloud_error_t error_classes[] = {
        [NM_HTTP_ERROR_UNREACHABLE] = NM_CLOUD_THROTTLED,
        [NM_HTTP_ERROR_MISCONFIGURED] = NM_CLOUD_CONFIG,
        [NM_HTTP_ERROR_INCOMPLETE] = NM_CLOUD_UNKNOWN,
    };
    return error_classes[error->code];
}

static nm_cloud_error_t classify_status(long status)
{
    if (status == 429)
        return NM_CLOUD_THROTTLED;
    if (status == 401 || status == 403)
        return NM_CLOUD_AUTH;
    return status >= 500 || status == 408 ? NM_CLOUD_UNKNOWN : NM_CLOUD_CONFIG;
}

/* Overwrites SECRET in MESSAGE, because a signature error may quote the request's headers. */
static void redact_secret(char *message, const char *secret)
{
    for (char *match = message; secret && *secret && (match = strstr(match, secret));
         match += strlen(secret))
        memset(match, '*', strlen(secret));
}

static void handle_error_status(call_t *call, const nm_http_response_t *response)
{
    const nm_cloud_api_spec_t *spec = call->api->spec;
    const char *code = find_first_string(response->document, spec->error_code_paths);
    const char *detail = find_first_string(response->document, spec->error_message_paths);
    g_autofree char *status = g_strdup_printf("HTTP status %ld", response->status);
    g_autofree char *message = g_strjoin(": ", code ?: status, detail, NULL);
    if (call->credentials) {
        redact_secret(message, call->credentials->token);
        redact_secret(message, call->credentials->secret_key);
    }
    nm_cloud_error_t error_class =
        nm_cloud_api_classify_error(call->api, code, detail, classify_status(response->status));
    handle_failure(call, response, error_class, code, message);
}

static void request_next_page(call_t *call, const char *cursor)
{
    nm_cloud_request_t *request = call->request;
    json_object *parameters = request->json ?: request->parameters;
    const char *previous_cursor =
        request->cursor_parameter ? nm_document_get_string(parameters, request->cursor_parameter)
                                  : request->url;
    if (++call->page_count == MAX_PAGE_COUNT || g_strcmp0(cursor, previous_cursor) == 0) {
        fail_call(call, NM_CLOUD_UNKNOWN, "pagination does not terminate: stopped at page %d",
                  call->page_count);
        return;
    }
    if (request->cursor_parameter) {
        nm_document_set_string(parameters, request->cursor_parameter, cursor);
    } else {
        g_free(request->url);
        request->url = g_strdup(cursor);
        json_object_put(request->parameters);
        request->parameters = json_object_new_object();
    }
    schedule_attempt(call, 0);
}

static void schedule_next_poll(call_t *call, const nm_http_response_t *response)
{
    if (get_monotonic_time_s() - call->started_s > OPERATION_TIMEOUT_S) {
        fail_call(call, NM_CLOUD_UNKNOWN, "the operation is still pending after %d minutes",
                  OPERATION_TIMEOUT_S / 60);
        return;
    }
    int exponent = MIN(call->poll_count, MAX_POLL_BACKOFF_EXPONENT);
    call->poll_count++;
    schedule_attempt(call,
                     nm_http_compute_retry_delay_s(response, call->api->retry_wait_s, exponent));
}

static void handle_success(call_t *call, const nm_http_response_t *response)
{
    const nm_cloud_request_t *request = call->request;
    call->retry_count = 0;
    call->has_reauthenticated = false;
    if (request->is_pending && request->is_pending(response)) {
        schedule_next_poll(call, response);
        return;
    }
    if (request->on_response)
        request->on_response(call->task, request, response);
    const char *cursor = request->cursor_path
                             ? nm_document_get_string(response->document, request->cursor_path)
                             : NULL;
    if (cursor && !call->task->error)
        request_next_page(call, cursor);
    else
        nm_task_end_async_operation(call->task, call);
}

static void on_transfer_done(const nm_http_response_t *response, const GError *error, void *data)
{
    call_t *call = data;
    nm_cloud_api_t *api = call->api;
    const char *required_path = call->request->required_path;
    call->transfer = NULL;
    api->in_flight_count--;
    if (error) {
        handle_failure(call, response, classify_transfer_error(error), NULL, error->message);
    } else if (response->status / 100 != 2) {
        handle_error_status(call, response);
    } else if (required_path && !nm_document_get_value(response->document, required_path)) {
        g_autofree char *message =
            g_strdup_printf("unexpected response: the body has no \"%s\"", required_path);
        handle_failure(call, response, NM_CLOUD_UNKNOWN, NULL, message);
    } else {
        handle_success(call, response);
    }
    start_queued_transfers(api);
}
