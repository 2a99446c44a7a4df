#include "helper/http/document.h"

#include <libxml/parser.h>
#include <math.h>

constexpr int MAX_DEPTH = 64;

json_object *nm_document_parse_json(const char *text, size_t length)
{
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    g_autoptr(json_object) document = json_tokener_parse_ex(tokener, text, length);
    bool is_complete = json_tokener_get_parse_end(tokener) == length;
    json_tokener_free(tokener);
    return is_complete ? g_steal_pointer(&document) : NULL;
}

typedef struct {
    xmlParserCtxt *parser;
    /* The value of each open element, indexed by depth; NULL until the element has a child. */
    json_object *open_elements[MAX_DEPTH];
    int depth;
    GString *text;
} xml_reader_t;

static void on_start_element(void *data, const xmlChar *, const xmlChar **)
{
    xml_reader_t *reader = data;
    g_string_truncate(reader->text, 0);
    if (++reader->depth == MAX_DEPTH)
        xmlStopParser(reader->parser);
}

static void on_characters(void *data, const xmlChar *text, int length)
{
    xml_reader_t *reader = data;
    g_string_append_len(reader->text, (const char *)text, length);
}

static void on_end_element(void *data, const xmlChar *name)
{
    xml_reader_t *reader = data;
    json_object *value = g_steal_pointer(&reader->open_elements[reader->depth]);
    if (!value)
        value = json_object_new_string(reader->text->str);
    json_object **parent = &reader->open_elements[--reader->depth];
    if (!*parent)
        *parent =
            xmlStrEqual(name, BAD_CAST "item") ? json_object_new_array() : json_object_new_object();
    if (json_object_is_type(*parent, json_type_array))
        json_object_array_add(*parent, value);
    else
        json_object_object_add(*parent, (const char *)name, value);
}

json_object *nm_document_parse_xml(const char *text, size_t length)
{
    xmlSAXHandler handler = {
        .startElement = on_start_element,
        .characters = on_characters,
        .endElement = on_end_element,
    };
    xml_reader_t reader = {.text = g_string_new(NULL)};
    reader.parser = xmlCreatePushParserCtxt(&handler, &reader, NULL, 0, NULL);
    xmlCtxtUseOptions(reader.parser, XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    bool is_complete = xmlParseChunk(reader.parser, text, length, true) == 0 && reader.depth == 0;
    json_object *document =
        is_complete ? json_object_get(nm_document_get_value(reader.open_elements[0], "*")) : NULL;

    for (int depth = 0; depth < MAX_DEPTH; depth++)
        json_object_put(reader.open_elements[depth]);
    xmlFreeDoc(reader.parser->myDoc);
    xmlFreeParserCtxt(reader.parser);
    g_string_free(reader.text, true);
    return document;
}

static json_object *get_first_member(json_object *object)
{
    if (!json_object_is_type(object, json_type_object) || !json_object_object_length(object))
        return NULL;
    struct json_object_iterator first = json_object_iter_begin(object);
    return json_object_iter_peek_value(&first);
}

json_object *nm_document_get_value(json_object *document, const char *path)
{
    if (!*path)
        return document;
    /* JSON Pointer has no wildcard, so split PATH at each "*" segment and resolve the parts
     * separately. */
    g_autofree char *full_path = g_strconcat("/", path, NULL);
    g_auto(GStrv) pointers = g_strsplit(full_path, "/*", 0);
    json_object *value = document;
    for (char **pointer = pointers; *pointer; pointer++) {
        if (json_pointer_get(value, *pointer, &value) != 0)
            return NULL;
        if (pointer[1])
            value = get_first_member(value);
    }
    return value;
}

const char *nm_document_get_string(json_object *document, const char *path)
{
    json_object *value = nm_document_get_value(document, path);
    if (json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array))
        return NULL;
    const char *text = json_object_get_string(value);
    return text && *text ? text : NULL;
}

double nm_document_get_number(json_object *document, const char *path)
{
    const char *text = nm_document_get_string(document, path);
    return text ? g_ascii_strtod(text, NULL) : 0;
}

nm_money_t nm_document_get_money(json_object *document, const char *path)
{
    double amount = nm_document_get_number(document, path);
    return amount > 0 && amount < 1e9 ? llround(amount * NM_MONEY_UNIT) : 0;
}

int64_t nm_document_get_timestamp(json_object *document, const char *path)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time =
        g_date_time_new_from_iso8601(nm_document_get_string(document, path) ?: "", utc);
    return time ? g_date_time_to_unix(time) : 0;
}

bool nm_document_has_string(json_object *document, const char *path, const char *expected)
{
    return g_strcmp0(nm_document_get_string(document, path), expected) == 0;
}

size_t nm_document_get_length(json_object *document, const char *path)
{
    json_object *list = nm_document_get_value(document, path);
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

void nm_document_set_string(json_object *object, const char *key, const char *value)
{
    if (value)
        json_object_object_add(object, key, json_object_new_string(value));
}
