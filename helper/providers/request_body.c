#include "helper/providers/request_body.h"

static json_object *container_new(const char *key)
{
    return g_ascii_isdigit(*key) ? json_object_new_array() : json_object_new_object();
}

static json_object *attach_child(json_object *parent, const char *key, json_object *child)
{
    if (json_object_is_type(parent, json_type_array))
        json_object_array_put_idx(parent, g_ascii_strtoull(key, NULL, 10), child);
    else
        json_object_object_add(parent, key, child);
    return child;
}

/* Takes ownership of VALUE. */
static void set_json_at_path(nm_cloud_request_t *request, const char *path, json_object *value)
{
    g_auto(GStrv) keys = g_strsplit(path, "/", 0);
    json_object *parent = request->json = request->json ?: json_object_new_object();
    char **key = keys;
    for (; key[1]; key++)
        parent = nm_document_get_value(parent, *key)
                     ?: attach_child(parent, *key, container_new(key[1]));
    attach_child(parent, *key, value);
}

void nm_body_set_json(nm_cloud_request_t *request, const char *path, json_object *value)
{
    if (value)
        set_json_at_path(request, path, json_object_get(value));
}

void nm_body_set_string(nm_cloud_request_t *request, const char *path, const char *string)
{
    if (string)
        set_json_at_path(request, path, json_object_new_string(string));
}

void nm_body_set_base64(nm_cloud_request_t *request, const char *path, const char *string)
{
    g_autofree char *encoded =
        string ? g_base64_encode((const guchar *)string, strlen(string)) : NULL;
    nm_body_set_string(request, path, encoded);
}

void nm_body_set_formatted_string(nm_cloud_request_t *request, const char *path, const char *format,
                                  ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *string = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    nm_body_set_string(request, path, string);
}

void nm_body_set_int(nm_cloud_request_t *request, const char *path, int64_t number)
{
    set_json_at_path(request, path, json_object_new_int64(number));
}

void nm_body_set_bool(nm_cloud_request_t *request, const char *path, bool value)
{
    set_json_at_path(request, path, json_object_new_boolean(value));
}
