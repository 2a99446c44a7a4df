/* Asynchronous HTTP transfers, which libcurl runs on the GLib main loop. */
#pragma once

#include "helper/http/request.h"

#define NM_HTTP_ERROR g_quark_from_static_string("nodemgr-http")

/* Why a transfer ended without a complete response. */
typedef enum {
    NM_HTTP_ERROR_UNREACHABLE,   /* nothing was sent: name resolution or the connection failed */
    NM_HTTP_ERROR_MISCONFIGURED, /* nothing was sent: invalid URL, CA file or server certificate */
    NM_HTTP_ERROR_INCOMPLETE,    /* the server may have processed the request */
} nm_http_error_t;

typedef struct nm_transfer_pool nm_transfer_pool_t; /* transfers that share connections */
typedef struct nm_transfer nm_transfer_t;

/* ERROR is NULL if a complete response arrived, with any status, and otherwise an NM_HTTP_ERROR. */
typedef void (*nm_transfer_callback_f)(const nm_http_response_t *response, const GError *error,
                                       void *data);

nm_transfer_pool_t *nm_transfer_pool_new(void);
void nm_transfer_pool_free(nm_transfer_pool_t *pool); /* POOL must have no active transfer. */

/* Starts sending REQUEST. The transfer verifies TLS certificates, follows no redirect, and is freed
 * after CALLBACK returns. */
nm_transfer_t *nm_transfer_start_request(nm_transfer_pool_t *pool, const nm_http_request_t *request,
                                         nm_transfer_callback_f callback, void *data);
/* Frees TRANSFER without calling its callback. */
void nm_transfer_cancel_request(nm_transfer_t *transfer);
