#include "shared/base/schema.h"

#include <string.h>

#define MEMBER(type, value, field) (*(type *)((char *)(value) + (field)->offset))

static const json_type json_types[] = {
    [NM_FIELD_INT] = json_type_int,      [NM_FIELD_DOUBLE] = json_type_double,
    [NM_FIELD_BOOL] = json_type_boolean, [NM_FIELD_STRING] = json_type_string,
    [NM_FIELD_STRV] = json_type_array,   [NM_FIELD_ENUM] = json_type_string,
    [NM_FIELD_LIST] = json_type_array,
};

static GPtrArray *list_new(const nm_field_t *field)
{
    const nm_schema_t *element = field->detail;
    return g_ptr_array_new_with_free_func(element->free);
}

void *nm_schema_new_value(const nm_schema_t *schema)
{
    void *value = g_malloc0(schema->size);
    for (const nm_field_t *field = schema->fields; field->key; field++) {
        if (field->type == NM_FIELD_STRV)
            MEMBER(GStrv, value, field) = g_new0(char *, 1);
        else if (field->type == NM_FIELD_LIST)
            MEMBER(GPtrArray *, value, field) = list_new(field);
    }
    return value;
}

void *nm_schema_copy_value(const nm_schema_t *schema, const void *value)
{
    void *copy = memcpy(g_malloc(schema->size), value, schema->size);
    for (const nm_field_t *field = schema->fields; field->key; field++) {
        if (field->type == NM_FIELD_STRING) {
            MEMBER(char *, copy, field) = g_strdup(MEMBER(char *, value, field));
        } else if (field->type == NM_FIELD_STRV) {
            MEMBER(GStrv, copy, field) = g_strdupv(MEMBER(GStrv, value, field));
        } else if (field->type == NM_FIELD_LIST) {
            GPtrArray *list = MEMBER(GPtrArray *, copy, field) = list_new(field);
            NM_EACH (void, element, MEMBER(GPtrArray *, value, field))
                g_ptr_array_add(list, nm_schema_copy_value(field->detail, element));
        }
    }
    return copy;
}

void nm_schema_free_value(const nm_schema_t *schema, void *value)
{
    if (!value)
        return;
    for (const nm_field_t *field = schema->fields; field->key; field++) {
        if (field->type == NM_FIELD_STRING)
            g_free(MEMBER(char *, value, field));
        else if (field->type == NM_FIELD_STRV)
            g_strfreev(MEMBER(GStrv, value, field));
        else if (field->type == NM_FIELD_LIST)
            g_ptr_array_unref(MEMBER(GPtrArray *, value, field));
    }
    g_free(value);
}

static json_object *encode_strv(char *const *strings)
{
    if (!*strings)
        return NULL;
    json_object *json = json_object_new_array();
    for (; *strings; strings++)
        json_object_array_add(json, json_object_new_string(*strings));
    return json;
}

static json_object *encode_list(const nm_schema_t *schema, const GPtrArray *list)
{
    if (!list->len)
        return NULL;
    json_object *json = json_object_new_array();
    NM_EACH (void, element, list)
        json_object_array_add(json, nm_schema_encode_json(schema, element));
    return json;
}

static json_object *encode_field(const nm_field_t *field, const void *value)
{
    switch (field->type) {
    case NM_FIELD_INT:
        return MEMBER(int64_t, value, field) ? json_object_new_int64(MEMBER(int64_t, value, field))
                                             : NULL;
    case NM_FIELD_DOUBLE:
        return MEMBER(double, value, field) ? json_object_new_double(MEMBER(double, value, field))
                                            : NULL;
    case NM_FIELD_BOOL:
        return MEMBER(bool, value, field) ? json_object_new_boolean(true) : NULL;
    case NM_FIELD_STRING:
        return MEMBER(char *, value, field) ? json_object_new_string(MEMBER(char *, value, field))
                                            : NULL;
    case NM_FIELD_STRV:
        return encode_strv(MEMBER(GStrv, value, field));
    case NM_FIELD_ENUM:
        return json_object_new_string(
            ((const char *const *)field->detail)[MEMBER(int, value, field)]);
    case NM_FIELD_LIST:
        return encode_list(field->detail, MEMBER(GPtrArray *, value, field));
    }
    return NULL;
}

json_object *nm_schema_encode_json(const nm_schema_t *schema, const void *value)
{
    json_object *json = json_object_new_object();
    for (const nm_field_t *field = schema->fields; field->key; field++) {
        json_object *member = encode_field(field, value);
        if (member)
            json_object_object_add_ex(json, field->key, member,
                                      JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT);
    }
    return json;
}

static bool decode_strv(GStrv *strings, json_object *json)
{
    size_t count = json_object_array_length(json);
    g_strfreev(*strings);
    *strings = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        json_object *string = json_object_array_get_idx(json, i);
        if (!json_object_is_type(string, json_type_string))
            return false;
        (*strings)[i] = g_strdup(json_object_get_string(string));
    }
    return true;
}

static bool decode_enum(int *enum_value, const char *const *names, json_object *json)
{
    for (*enum_value = 0; names[*enum_value]; ++*enum_value)
        if (g_str_equal(names[*enum_value], json_object_get_string(json)))
            return true;
    return false;
}

static bool decode_list(GPtrArray *list, const nm_schema_t *schema, json_object *json,
                        GError **error)
{
    for (size_t i = 0; i < json_object_array_length(json); i++) {
        void *element = nm_schema_decode_json(schema, json_object_array_get_idx(json, i), error);
        if (!element)
            return false;
        g_ptr_array_add(list, element);
    }
    return true;
}

/* Sets ERROR only for an invalid value inside a list element. */
static bool decode_field(const nm_field_t *field, void *value, json_object *json, GError **error)
{
    if (!json_object_is_type(json, json_types[field->type]))
        return false;
    switch (field->type) {
    case NM_FIELD_INT:
        MEMBER(int64_t, value, field) = json_object_get_int64(json);
        return true;
    case NM_FIELD_DOUBLE:
        MEMBER(double, value, field) = json_object_get_double(json);
        return true;
    case NM_FIELD_BOOL:
        MEMBER(bool, value, field) = json_object_get_boolean(json);
        return true;
    case NM_FIELD_STRING:
        MEMBER(char *, value, field) = g_strdup(json_object_get_string(json));
        return true;
    case NM_FIELD_STRV:
        return decode_strv(&MEMBER(GStrv, value, field), json);
    case NM_FIELD_ENUM:
        return decode_enum(&MEMBER(int, value, field), field->detail, json);
    case NM_FIELD_LIST:
        return decode_list(MEMBER(GPtrArray *, value, field), field->detail, json, error);
    }
    return false;
}

static const char *describe_type(const nm_field_t *field)
{
    if (field->type == NM_FIELD_ENUM)
        return "string with a known enum name";
    return field->type == NM_FIELD_STRV ? "array of strings"
                                        : json_type_to_name(json_types[field->type]);
}

void *nm_schema_decode_json(const nm_schema_t *schema, json_object *json, GError **error)
{
    if (!json_object_is_type(json, json_type_object)) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "%s is not a JSON object", schema->key);
        return NULL;
    }
    void *value = nm_schema_new_value(schema);
    for (const nm_field_t *field = schema->fields; field->key; field++) {
        json_object *member = json_object_object_get(json, field->key);
        if (!member && field->derive)
            field->derive(value);
        if (!member || decode_field(field, value, member, error))
            continue;
        if (error && !*error)
            g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "%s.%s: expected JSON %s, got %.80s",
                        schema->key, field->key, describe_type(field),
                        json_object_to_json_string(member));
        nm_schema_free_value(schema, value);
        return NULL;
    }
    return value;
}
