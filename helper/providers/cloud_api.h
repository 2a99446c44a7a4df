/* A client for a cloud's HTTP API. It implements the functions common to all drivers:
 * authentication, rate limits, retries with jittered backoff, pagination, polling and error
 * classification. */
#pragma once

#include "helper/providers/cloud_request.h"
#include "helper/providers/credential_cache.h"

/* The provider options that every API client reads, as entries of a driver's option table. */
// clang-format off
#define NM_CLOUD_API_OPTIONS                                                                       \
    {.name = "endpoint", .type = NM_OPTION_URL},                                                   \
    {.name = "metadata_endpoint", .type = NM_OPTION_URL},                                          \
    {.name = "ca_file", .type = NM_OPTION_STRING},                                                 \
    {.name = "timeout", .type = NM_OPTION_SECONDS},                                                \
    {.name = "retries", .type = NM_OPTION_INT},                                                    \
    {.name = "retry_wait", .type = NM_OPTION_SECONDS}
// clang-format on

/* `code` and `message` are fnmatch patterns. A NULL pattern matches any value. */
typedef struct {
    const char *code;
    nm_cloud_error_t error_class;
    const char *message;
} nm_error_rule_t;

/* A token bucket, shared by all requests whose name matches name_pattern. */
typedef struct {
    const char *name_pattern;
    double burst;
    double requests_per_s;
} nm_rate_limit_t;

/* The authentication, error format and rate limits of one cloud API. */
typedef struct {
    nm_task_step_f fetch_credentials; /* the FETCH_STEP of nm_credential_cache_new */
    const char *token_header;         /* such as "Authorization" */
    const char *token_prefix;         /* such as "Bearer ", or NULL */
    const char *json_content_type;    /* NULL means application/json */

    /* NULL-terminated lists of paths in an error response. The first path that exists is used. */
    const char *const *error_code_paths;
    const char *const *error_message_paths;

    /* error_rules and rate_limits each end with a zeroed entry, and the first matching entry
     * applies. An error that matches no rule is classified by its HTTP status. */
    const nm_error_rule_t *error_rules;
    const nm_rate_limit_t *rate_limits;
} nm_cloud_api_spec_t;

typedef struct nm_cloud_api nm_cloud_api_t;

/* The returned client sends credentials only to the origin of ENDPOINT or, if ENDPOINT is NULL, to
 * the origin of nm_credentials_t.endpoint. SIGNING_SCOPE is a value for CURLOPT_AWS_SIGV4, or
 * NULL. */
nm_cloud_api_t *nm_cloud_api_new(nm_provider_base_t *provider, const nm_cloud_api_spec_t *spec,
                                 const char *endpoint, const char *signing_scope);
/* Call nm_provider_base_clear first, to cancel the tasks that use API. */
void nm_cloud_api_free(nm_cloud_api_t *api);

/* Trusts the certificates in CA_FILE instead of the system's CA certificates; NULL restores the
 * default. Used by a fetch_credentials step that reads the path from the cloud's own
 * configuration. */
void nm_cloud_api_set_ca_file(nm_cloud_api_t *api, const char *ca_file);

/* Sends REQUEST and takes ownership of it. TASK's next step waits until REQUEST has received its
 * last page or has failed. */
void nm_cloud_api_send_request(nm_cloud_api_t *api, nm_task_t *task, nm_cloud_request_t *request);

/* Returns the error_class of API's first error rule that matches CODE and MESSAGE, or
 * DEFAULT_CLASS. The rules apply to HTTP error responses, and also to failures in the status of a
 * cloud operation or a machine. */
nm_cloud_error_t nm_cloud_api_classify_error(const nm_cloud_api_t *api, const char *code,
                                             const char *message, nm_cloud_error_t default_class);

/* Returns the metadata_endpoint option, or the link-local address that all supported clouds use. */
const char *nm_cloud_api_get_metadata_endpoint(json_object *options);
