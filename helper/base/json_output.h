/* Builds and prints the documents of the --json options. */
#pragma once

#include "shared/model/settings.h"

/* These functions add the member KEY, a string literal, to OBJECT. A NULL string, an NM_UNLIMITED
 * number or amount, and a timestamp of 0 become JSON null. */
void nm_json_add_string(json_object *object, const char *key, const char *string);
void nm_json_add_strings(json_object *object, const char *key, char *const *strings);
void nm_json_add_int(json_object *object, const char *key, int64_t number);
void nm_json_add_money(json_object *object, const char *key, nm_money_t money);
void nm_json_add_bool(json_object *object, const char *key, bool value);
void nm_json_add_timestamp(json_object *object, const char *key, int64_t unix_s);

/* nm_json_add_array and nm_json_append_object return the new, empty container, which OBJECT or
 * ARRAY owns. */
json_object *nm_json_add_array(json_object *object, const char *key);
json_object *nm_json_append_object(json_object *array);

/* Serializes the object JSON on one line. That object owns the returned string. */
const char *nm_json_format_value(json_object *json);
void nm_json_print_value(json_object *json);
/* Prints OBJECT without its closing brace, so that the caller can stream further members without
 * holding them in memory. */
void nm_json_print_unterminated_object(json_object *object);
