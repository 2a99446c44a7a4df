/* Parses response bodies. XML is converted to a json-c tree, so one set of accessors reads both
 * formats. */
#pragma once

#include "shared/model/settings.h"

/* Both parsers return NULL unless TEXT is one complete document. */
json_object *nm_document_parse_json(const char *text, size_t length);
/* Returns the content of the root element. An element with <item> children becomes an array, one
 * with other children an object, and any other a string. Attributes and namespaces are dropped, and
 * no entity is fetched or expanded. */
json_object *nm_document_parse_xml(const char *text, size_t length);

/* PATH is a JSON Pointer (RFC 6901) without its leading '/'. The segment "*" selects an object's
 * first member, and the empty path selects DOCUMENT. Every accessor accepts a NULL DOCUMENT, and
 * returns NULL, 0 or false if the value is missing or has another type. */
json_object *nm_document_get_value(json_object *document, const char *path);
/* Returns the string at PATH, or NULL if it is empty. A number or boolean is returned in its JSON
 * form. */
const char *nm_document_get_string(json_object *document, const char *path);
/* Both functions read the number at PATH, which may also be a numeric string. */
double nm_document_get_number(json_object *document, const char *path);
nm_money_t nm_document_get_money(json_object *document, const char *path);
/* Returns the ISO 8601 timestamp at PATH as Unix time. */
int64_t nm_document_get_timestamp(json_object *document, const char *path);
bool nm_document_has_string(json_object *document, const char *path, const char *expected);
size_t nm_document_get_length(json_object *document, const char *path);

/* Iterates over the array at PATH. */
#define NM_DOCUMENT_FOREACH(item, document, path)                                                  \
    for (json_object * item, *item##_list = nm_document_get_value(document, path),                 \
                             **item##_index = NULL;                                                \
         GPOINTER_TO_SIZE(item##_index) < nm_document_get_length(item##_list, "") &&               \
         (item = json_object_array_get_idx(item##_list, GPOINTER_TO_SIZE(item##_index)), true);    \
         item##_index = GSIZE_TO_POINTER(GPOINTER_TO_SIZE(item##_index) + 1))

/* Sets OBJECT's member KEY to VALUE. Does nothing if VALUE is NULL. */
void nm_document_set_string(json_object *object, const char *key, const char *value);
