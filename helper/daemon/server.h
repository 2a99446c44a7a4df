/* The Unix socket server: one response line for each request line. It never blocks, and limits the
 * time, memory and connections that untrusted clients use. */
#pragma once

#include <sys/types.h>

#include "shared/protocol/message.h"

typedef struct nm_server nm_server_t;

typedef struct {
    uid_t uid;
    bool trusted;
    bool watching; /* set by a handler to subscribe the client to notifications */
} nm_client_identity_t;

typedef struct {
    bool (*is_trusted_uid)(uid_t uid, void *data);
    /* Fills RESPONSE, or sets ERROR and returns false. */
    bool (*handle_request)(json_object *request, nm_client_identity_t *identity,
                           json_object *response, void *data, GError **error);
    void *data;
} nm_service_t;

/* Fails if another helper is listening at PATH. */
nm_server_t *nm_server_new(const char *path, const nm_service_t *service, GError **error);
void nm_server_free(nm_server_t *server); /* Accepts NULL. */

/* Sends an empty response to every watching client. */
void nm_server_notify_watchers(nm_server_t *server);
