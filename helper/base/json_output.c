#include "helper/base/json_output.h"

#include "helper/base/format.h"

#include <stdio.h>
#include <string.h>

/* KEY must be a string literal: with JSON_C_OBJECT_KEY_IS_CONSTANT, json-c does not copy it. */
static json_object *add_member(json_object *object, const char *key, json_object *member)
{
    json_object_object_add_ex(object, key, member,
                              JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT);
    return member;
}

static json_object *json_string_new(const char *string)
{
    if (!string || g_utf8_validate(string, -1, NULL))
        return string ? json_object_new_string(string) : NULL;
    g_autofree char *valid = g_utf8_make_valid(string, -1);
    return json_object_new_string(valid);
}

void nm_json_add_string(json_object *object, const char *key, const char *string)
{
    add_member(object, key, json_string_new(string));
}

void nm_json_add_strings(json_object *object, const char *key, char *const *strings)
{
    json_object *array = nm_json_add_array(object, key);
    for (; *strings; strings++)
        json_object_array_add(array, json_string_new(*strings));
}

void nm_json_add_int(json_object *object, const char *key, int64_t number)
{
    add_member(object, key, number == NM_UNLIMITED ? NULL : json_object_new_int64(number));
}

void nm_json_add_money(json_object *object, const char *key, nm_money_t money)
{
    add_member(object, key,
               money == NM_UNLIMITED ? NULL
                                     : json_object_new_double_s(nm_money_to_double(money),
                                                                nm_format_money(money).str));
}

void nm_json_add_bool(json_object *object, const char *key, bool value)
{
    add_member(object, key, json_object_new_boolean(value));
}

void nm_json_add_timestamp(json_object *object, const char *key, int64_t unix_s)
{
    nm_json_add_int(object, key, unix_s ? unix_s : NM_UNLIMITED);
}

json_object *nm_json_add_array(json_object *object, const char *key)
{
    return add_member(object, key, json_object_new_array());
}

json_object *nm_json_append_object(json_object *array)
{
    json_object *element = json_object_new_object();
    json_object_array_add(array, element);
    return element;
}

const char *nm_json_format_value(json_object *json)
{
    return json_object_to_json_string_ext(json,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

void nm_json_print_value(json_object *json)
{
    puts(nm_json_format_value(json));
}

void nm_json_print_unterminated_object(json_object *object)
{
    const char *string = nm_json_format_value(object);
    fwrite(string, 1, strlen(string) - strlen("}"), stdout);
    if (json_object_object_length(object))
        putchar(',');
}
