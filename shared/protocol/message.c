#include "shared/protocol/message.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_tokener, json_tokener_free)

const char *nm_message_get_socket_path(void)
{
    const char *path = g_getenv("NODEMGR_SOCKET");
    return path && *path ? path : "/run/nodemgr/helper.sock";
}

json_object *nm_message_new(const char *request_type)
{
    json_object *message = json_object_new_object();
    json_object_object_add(message, "version", json_object_new_int(NM_MESSAGE_VERSION));
    if (request_type)
        json_object_object_add(message, "ask", json_object_new_string(request_type));
    return message;
}

json_object *nm_message_parse_line(const char *line, size_t length, GError **error)
{
    g_autoptr(json_tokener) tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    g_autoptr(json_object) message =
        length <= NM_MESSAGE_MAX_BYTES ? json_tokener_parse_ex(tokener, line, (int)length) : NULL;
    if (!json_object_is_type(message, json_type_object)) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "a message must be one JSON object of at most %d MiB",
                    NM_MESSAGE_MAX_BYTES >> 20);
        return NULL;
    }
    int version = json_object_get_int(json_object_object_get(message, "version"));
    if (version != NM_MESSAGE_VERSION) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "received message version %d, expected %d: install the "
                    "plugin and the helper from one release, and restart both",
                    version, NM_MESSAGE_VERSION);
        return NULL;
    }
    return g_steal_pointer(&message);
}

char *nm_message_format_line(json_object *message)
{
    return g_strconcat(json_object_to_json_string_ext(message, JSON_C_TO_STRING_PLAIN), "\n", NULL);
}

void nm_message_encode_payload(json_object *message, const nm_schema_t *schema, const void *value)
{
    json_object_object_add(message, schema->key, nm_schema_encode_json(schema, value));
}

void *nm_message_decode_payload(json_object *message, const nm_schema_t *schema, GError **error)
{
    return nm_schema_decode_json(schema, json_object_object_get(message, schema->key), error);
}
