/* A blocking connection to the helper, for the plugin's worker and the commands. */
#pragma once

#include "shared/protocol/message.h"

typedef struct nm_client nm_client_t;

/* TIMEOUT_S is the timeout for each read and write on the socket. */
nm_client_t *nm_client_new(const char *socket_path, int timeout_s, GError **error);
void nm_client_free(nm_client_t *client); /* CLIENT may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_client_t, nm_client_free)

/* Sends REQUEST and returns the response. Returns NULL if the connection fails, or if the response
 * is invalid or has an "error" member; the caller must then reconnect. */
json_object *nm_client_send_request(nm_client_t *client, json_object *request, GError **error);

/* After a "watch" request, poll the descriptor from nm_client_get_fd for input, then call
 * nm_client_receive_response. */
int nm_client_get_fd(const nm_client_t *client);
json_object *nm_client_receive_response(nm_client_t *client, GError **error);
