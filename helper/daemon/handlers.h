/* Authorizes socket requests and dispatches them to their handlers. */
#pragma once

#include "helper/daemon/server.h"

/* The handle_request callback of an nm_service_t. DATA is an nm_daemon_t. */
bool nm_handlers_dispatch_request(json_object *request, nm_client_identity_t *identity,
                                  json_object *response, void *data, GError **error);
