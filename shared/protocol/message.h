/* The message format: one JSON object per line, sent over the helper's Unix socket.
 * A request has "version" and "ask". A response has "version" and, if it failed, "error".
 *
 *   "ask"    the request also has      the response has
 *   sync     settings_number           fleet; settings, unless settings_number is current
 *   orders   orders, report            launched (the number of accepted launches)
 *   watch                              nothing; then a response whenever a pass is due
 *
 * Only the plugin of the primary controller sends these request types.
 * helper/api/api.h lists the other request types. */
#pragma once

#include "shared/base/schema.h"

constexpr int NM_MESSAGE_VERSION = 1;
constexpr int NM_MESSAGE_MAX_BYTES = 64 << 20;

/* Returns $NODEMGR_SOCKET, or /run/nodemgr/helper.sock if the variable is unset or empty. */
const char *nm_message_get_socket_path(void);

/* Returns a request whose "ask" is REQUEST_TYPE, or a response if REQUEST_TYPE is NULL. */
json_object *nm_message_new(const char *request_type);
/* Fails unless LINE is exactly one JSON object whose "version" is NM_MESSAGE_VERSION. */
json_object *nm_message_parse_line(const char *line, size_t length, GError **error);
char *nm_message_format_line(json_object *message); /* The result ends with a newline. */

void nm_message_encode_payload(json_object *message, const nm_schema_t *schema, const void *value);
/* Decodes the member of MESSAGE that has SCHEMA's key. */
void *nm_message_decode_payload(json_object *message, const nm_schema_t *schema, GError **error);
