/* Blocking requests to the running helper. helper/api/api.h lists the request names. */
#pragma once

#include "helper/api/api.h"

/* Sends the request REQUEST_NAME with QUERY, which may be NULL. Returns the response's payload,
 * decoded with RESPONSE_SCHEMA. */
void *nm_helper_send_query(const char *request_name, const nm_query_t *query,
                           const nm_schema_t *response_schema, GError **error);

/* Fails if the helper is passive, because STATUS then omits any existing nodes and jobs. */
bool nm_helper_require_active_mode(const nm_status_t *status, GError **error);

/* Polls until the helper is active and has attempted a list call on every provider, or until
 * TIMEOUT_S expires, and returns the last status received. Unless IGNORE_PROBLEMS is set, does not
 * wait for a passive helper that reports a problem to become active. */
nm_status_t *nm_helper_wait_for_startup(const nm_query_t *query, int timeout_s,
                                        bool ignore_problems, GError **error);

/* Returns the helper's status, after waiting up to STARTUP_TIMEOUT_S for the helper to start. Fails
 * if the helper is still passive. */
nm_status_t *nm_helper_get_active_status(const nm_query_t *query, GError **error);

/* Sends the request REQUEST_NAME with VALUE, encoded with SCHEMA, and prints the response's
 * `message`. VALUE may be NULL. */
bool nm_helper_send_command(const char *request_name, const nm_schema_t *schema, const void *value,
                            GError **error);

/* Sends the request REQUEST_NAME for each of NODE_NAMES, and returns the exit status. If a request
 * fails, for example because its node was just deleted, prints the error and continues with the
 * next node. */
int nm_helper_send_node_commands(const char *request_name, char **node_names, bool undo,
                                 GError **error);
