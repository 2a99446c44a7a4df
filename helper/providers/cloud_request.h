/* A request to a cloud API, with the callbacks that handle its responses. cloud_api.h sends it. */
#pragma once

#include "helper/http/request.h"
#include "helper/providers/task.h"

typedef struct nm_cloud_request nm_cloud_request_t;

typedef void (*nm_cloud_response_f)(nm_task_t *task, const nm_cloud_request_t *request,
                                    const nm_http_response_t *response);

struct nm_cloud_request {
    /* A string literal such as "RunInstances", which prefixes error messages and selects the
     * nm_rate_limit_t. */
    const char *name;
    const char *method;      /* a string literal */
    char *url;               /* absolute, or a path relative to the API's endpoint */
    GPtrArray *headers;      /* strings of the form "Name: value" */
    json_object *parameters; /* the form body of a POST if `json` is NULL; otherwise the query */
    json_object *json;       /* the body, or NULL */
    GStrv machine_ids;       /* ids of the target machines, for the callbacks; owned, or NULL */

    bool is_anonymous; /* sent without credentials, so any host is allowed */
    bool is_metadata;  /* to the metadata service: is_anonymous, no proxy, METADATA_TIMEOUT_S */
    bool is_mutating;  /* has side effects, so a lost response leaves the outcome unknown */
    bool at_most_once; /* mutating and not idempotent, so never resent after a lost response */

    /* A document path, or NULL. A response without a value at required_path is an error, so that a
     * malformed response is never read as an empty list. */
    const char *required_path;

    /* Pagination: cursor_path is the document path of the next page's cursor in a response. The
     * cursor is sent under the name cursor_parameter, in `json` if `json` is set and otherwise in
     * `parameters`. If cursor_parameter is NULL, the cursor is the next page's URL. */
    const char *cursor_path;
    const char *cursor_parameter;

    /* Polls a long-running operation: while this callback returns true, the request is resent after
     * a delay. */
    bool (*is_pending)(const nm_http_response_t *response);

    /* Optional. Called for every page. */
    nm_cloud_response_f on_response;
    /* Optional. Called after the last failed attempt, with the cloud's error CODE or NULL. Returns
     * true if it handled the error, and false to fail the task. */
    bool (*on_error)(nm_task_t *task, const nm_cloud_request_t *request,
                     const nm_http_response_t *response, const char *code);
};

nm_cloud_request_t *nm_cloud_request_new(const char *name, const char *method,
                                         const char *url_format, ...) G_GNUC_PRINTF(3, 4);
void nm_cloud_request_free(nm_cloud_request_t *request);

void nm_cloud_request_add_header(nm_cloud_request_t *request, const char *name, const char *value);
/* Sets the parameter named by NAME_FORMAT to VALUE. Does nothing if VALUE is NULL. */
void nm_cloud_request_set_param(nm_cloud_request_t *request, const char *value,
                                const char *name_format, ...) G_GNUC_PRINTF(3, 4);
void nm_cloud_request_set_int_param(nm_cloud_request_t *request, int64_t value,
                                    const char *name_format, ...) G_GNUC_PRINTF(3, 4);

/* Returns the absolute URL, with the encoded query. */
char *nm_cloud_request_build_url(const nm_cloud_request_t *request, const char *endpoint);
/* Returns the encoded body, or NULL if REQUEST has none. */
char *nm_cloud_request_build_body(const nm_cloud_request_t *request);
