/* One HTTP request and its response, as transfer.h sends and receives them. */
#pragma once

#include <glib.h>
#include <json.h>

constexpr int NM_HTTP_MAX_RESPONSE_BYTES = 64 << 20;

typedef struct {
    const char *method;
    const char *url;
    const GPtrArray *headers; /* strings of the form "Name: value" */
    const char *body;         /* NULL if the request has no body */
    const char *ca_file;      /* replaces the system's CA certificates, unless NULL */
    double timeout_s;
    bool no_proxy;
    bool at_most_once; /* the request must not be sent twice */

    /* The next three fields are for AWS Signature Version 4. The request is unsigned if
     * signing_scope is NULL. */
    const char *signing_scope;
    const char *access_key;
    const char *secret_key;
} nm_http_request_t;

typedef struct {
    long status;           /* 0 if no complete response arrived */
    GHashTable *headers;   /* values by lower-case name */
    int64_t retry_after_s; /* from Retry-After; 0 or less if absent, invalid or in the past */
    GString *body;
    json_object *document; /* the parsed body if it is JSON or XML, otherwise NULL */
} nm_http_response_t;
