#include "helper/providers/cloud_request.h"

#define DECLARE_FORMATTED_STRING(text, format)                                                     \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    g_autofree char *text = g_strdup_vprintf(format, arguments);                                   \
    va_end(arguments)

nm_cloud_request_t *nm_cloud_request_new(const char *name, const char *method,
                                         const char *url_format, ...)
{
    DECLARE_FORMATTED_STRING(url, url_format);
    nm_cloud_request_t *request = g_new(nm_cloud_request_t, 1);
    *request = (nm_cloud_request_t){
        .name = name,
        .method = method,
        .url = g_steal_pointer(&url),
        .headers = g_ptr_array_new_with_free_func(g_free),
        .parameters = json_object_new_object(),
    };
    return request;
}

void nm_cloud_request_free(nm_cloud_request_t *request)
{
    g_free(request->url);
    g_ptr_array_unref(request->headers);
    json_object_put(request->parameters);
    json_object_put(request->json);
    g_strfreev(request->machine_ids);
    g_free(request);
}

void nm_cloud_request_add_header(nm_cloud_request_t *request, const char *name, const char *value)
{
    char *header = g_strconcat(name, ": ", value, NULL);
    g_ptr_array_add(request->headers, g_strdelimit(header, "\r\n", ' '));
}

void nm_cloud_request_set_param(nm_cloud_request_t *request, const char *value,
                                const char *name_format, ...)
{
    DECLARE_FORMATTED_STRING(name, name_format);
    nm_document_set_string(request->parameters, name, value);
}

void nm_cloud_request_set_int_param(nm_cloud_request_t *request, int64_t value,
                                    const char *name_format, ...)
{
    DECLARE_FORMATTED_STRING(name, name_format);
    json_object_object_add(request->parameters, name, json_object_new_int64(value));
}

static bool has_form_body(const nm_cloud_request_t *request)
{
    return g_str_equal(request->method, "POST") && !request->json;
}

static char *encode_parameters(const nm_cloud_request_t *request)
{
    GString *text = g_string_new(NULL);
    json_object_object_foreach (request->parameters, name, value) {
        g_string_append_printf(text, "%s%s=", text->len ? "&" : "", name);
        g_string_append_uri_escaped(text, json_object_get_string(value), " ", false);
    }
    return g_strdelimit(g_string_free(text, false), " ", '+');
}

char *nm_cloud_request_build_url(const nm_cloud_request_t *request, const char *endpoint)
{
    GString *url = g_string_new(request->url);
    if (*request->url == '/' && endpoint)
        g_string_prepend_len(url, endpoint, strlen(endpoint) - g_str_has_suffix(endpoint, "/"));
    if (!has_form_body(request) && json_object_object_length(request->parameters)) {
        g_autofree char *query = encode_parameters(request);
        g_string_append_printf(url, "%c%s", strchr(url->str, '?') ? '&' : '?', query);
    }
    return g_string_free(url, false);
}

char *nm_cloud_request_build_body(const nm_cloud_request_t *request)
{
    if (request->json)
        return g_strdup(json_object_to_json_string_ext(
            request->json, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
    if (has_form_body(request))
        return encode_parameters(request);
    return g_str_equal(request->method, "PUT") ? g_strdup("") : NULL;
}
