#include "helper/base/value.h"

#include <string.h>
#include <yaml.h>

/* The maximum total size of the copies made for anchors and aliases. Each nm_value_t counts as the
 * lengths of its `key` and `string` plus VALUE_OVERHEAD_BYTES. */
#define MAX_ALIAS_KIB 4096
constexpr int VALUE_OVERHEAD_BYTES = 16;
#define MERGE_KEY "<<"
#define NO_BREAK_SPACE "\xC2\xA0"

typedef struct {
    const char *file;
    GBytes *contents;
    yaml_parser_t parser;
    yaml_event_t event;
    GHashTable *anchors; /* name -> nm_value_t */
    size_t copied_bytes;
} reader_t;

static nm_value_t *read_value(reader_t *reader, int depth, GError **error);

static bool set_event_error(const reader_t *reader, GError **error, const char *cause)
{
    return nm_quantity_set_input_error(error, "%s:%zu: %s", reader->file,
                                       reader->event.start_mark.line + 1, cause);
}

static size_t get_line_number(const char *bytes, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += bytes[i] == '\n';
    return line;
}

static bool set_syntax_error(const reader_t *reader, GError **error)
{
    const yaml_parser_t *parser = &reader->parser;
    size_t length;
    const char *bytes = g_bytes_get_data(reader->contents, &length);
    if (parser->error == YAML_READER_ERROR)
        return nm_quantity_set_input_error(
            error, "%s:%zu: %s; save the file as UTF-8 text", reader->file,
            get_line_number(bytes, MIN(parser->problem_offset, length)), parser->problem);
    g_autoptr(GString) cause = g_string_new(parser->problem);
    if (parser->context)
        g_string_append_printf(cause, " %s from line %zu", parser->context,
                               parser->context_mark.line + 1);
    if (strstr(cause->str, "cannot start any token"))
        g_string_append(cause, "; indent with spaces, not tabs, and quote strings that start with "
                               "a special character");
    const char *no_break_space = memmem(bytes, length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE));
    if (no_break_space)
        g_string_append_printf(cause, "; line %zu has a no-break space",
                               get_line_number(bytes, no_break_space - bytes));
    return nm_quantity_set_input_error(error, "%s:%zu: not valid YAML: %s", reader->file,
                                       parser->problem_mark.line + 1, cause->str);
}

static bool read_next_event(reader_t *reader, GError **error)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) || set_syntax_error(reader, error);
}

/* Adds the size of VALUE to reader->copied_bytes, and fails if that exceeds MAX_ALIAS_KIB or if the
 * depth exceeds NM_VALUE_MAX_DEPTH. Call it before copying VALUE. */
static bool check_expansion_limits(reader_t *reader, const nm_value_t *value, int depth,
                                   GError **error)
{
    reader->copied_bytes += VALUE_OVERHEAD_BYTES + (value->string ? strlen(value->string) : 0) +
                            (value->key ? strlen(value->key) : 0);
    if (reader->copied_bytes > MAX_ALIAS_KIB * 1024 || depth > NM_VALUE_MAX_DEPTH)
        return set_event_error(reader, error,
                               "anchors and aliases expand past the limit of " G_STRINGIFY(
                                   MAX_ALIAS_KIB) " KiB, or nest too deep");
    NM_EACH (const nm_value_t, item, value->items)
        if (!check_expansion_limits(reader, item, depth + 1, error))
            return false;
    return true;
}

static nm_value_t *read_alias(reader_t *reader, int depth, GError **error)
{
    const char *name = (char *)reader->event.data.alias.anchor;
    const nm_value_t *original = g_hash_table_lookup(reader->anchors, name);
    if (!original) {
        g_autofree char *cause =
            g_strdup_printf("no anchor &%s is completely defined before this alias", name);
        set_event_error(reader, error, cause);
        return NULL;
    }
    return check_expansion_limits(reader, original, depth, error) ? nm_value_copy(original) : NULL;
}

static bool read_scalar(const reader_t *reader, nm_value_t *value, GError **error)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *string = (char *)reader->event.data.scalar.value;
    if (strlen(string) != reader->event.data.scalar.length)
        return set_event_error(reader, error, "a string contains a NUL character");
    if (!reader->event.data.scalar.plain_implicit || !g_strv_contains(nulls, string)) {
        value->kind = NM_VALUE_SCALAR;
        value->string = g_strdup(string);
    }
    return true;
}

static bool read_list(reader_t *reader, nm_value_t *list, int depth, GError **error)
{
    list->kind = NM_VALUE_LIST;
    while (read_next_event(reader, error)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        nm_value_t *item = read_value(reader, depth + 1, error);
        if (!item)
            return false;
        g_ptr_array_add(list->items, item);
    }
    return false;
}

static bool add_member(nm_value_t *map, nm_value_t *member, GError **error)
{
    const nm_value_t *duplicate = nm_value_get_member(map, member->key);
    g_ptr_array_add(map->items, member);
    if (duplicate)
        return nm_value_set_error(member, error, "is already given on line %d", duplicate->line);
    return map->items->len <= NM_VALUE_MAX_KEYS ||
           nm_value_set_error(map, error, "has more than %d keys", NM_VALUE_MAX_KEYS);
}

/* Implements the YAML merge key: copies the members of SOURCE, a map or a list of maps, into MAP. A
 * key already in MAP is kept, so an earlier map in the list overrides a later one. */
static bool merge_members(nm_value_t *map, const nm_value_t *source, GError **error)
{
    if (source->kind != NM_VALUE_LIST && !nm_value_check_kind(source, NM_VALUE_MAP, error))
        return false;
    NM_EACH (const nm_value_t, item, source->items) {
        if (source->kind == NM_VALUE_LIST && !merge_members(map, item, error))
            return false;
        if (item->key && !nm_value_get_member(map, item->key) &&
            !add_member(map, nm_value_copy(item), error))
            return false;
    }
    return true;
}

static bool read_map(reader_t *reader, nm_value_t *map, int depth, GError **error)
{
    map->kind = NM_VALUE_MAP;
    g_autoptr(nm_value_t) merges = nm_value_new(NM_VALUE_LIST, map->file, map->line);
    while (read_next_event(reader, error)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merge_members(map, merges, error);
        g_autoptr(nm_value_t) key = read_value(reader, depth + 1, error);
        if (key && key->kind != NM_VALUE_SCALAR)
            return nm_value_set_error(key, error, "a key must be a scalar");
        nm_value_t *member =
            key && read_next_event(reader, error) ? read_value(reader, depth + 1, error) : NULL;
        if (!member)
            return false;
        member->line = key->line;
        if (g_str_equal(key->string, MERGE_KEY)) {
            g_ptr_array_add(merges->items, member);
            continue;
        }
        member->key = g_steal_pointer(&key->string);
        if (!add_member(map, member, error))
            return false;
    }
    return false;
}

static const char *get_event_anchor(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (char *)event->data.scalar.anchor;
    return (char *)(event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                             : event->data.mapping_start.anchor);
}

/* Reads one value, from the current parser event to the value's last event. */
static nm_value_t *read_value(reader_t *reader, int depth, GError **error)
{
    yaml_event_type_t type = reader->event.type;
    if (type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, error);

    g_autofree char *anchor = g_strdup(get_event_anchor(&reader->event));
    g_autoptr(nm_value_t) value =
        nm_value_new(NM_VALUE_EMPTY, reader->file, reader->event.start_mark.line + 1);
    bool succeeded;
    if (depth > NM_VALUE_MAX_DEPTH)
        succeeded =
            nm_value_set_error(value, error, "is nested more than %d deep", NM_VALUE_MAX_DEPTH);
    else if (type == YAML_SCALAR_EVENT)
        succeeded = read_scalar(reader, value, error);
    else if (type == YAML_SEQUENCE_START_EVENT)
        succeeded = read_list(reader, value, depth, error);
    else
        succeeded = read_map(reader, value, depth, error);
    if (!succeeded || (anchor && !check_expansion_limits(reader, value, depth, error)))
        return NULL;

    value->has_anchor = anchor;
    if (anchor)
        g_hash_table_replace(reader->anchors, g_steal_pointer(&anchor), nm_value_copy(value));
    return g_steal_pointer(&value);
}

static nm_value_t *read_stream(reader_t *reader, GError **error)
{
    g_autoptr(nm_value_t) root = nm_value_new(NM_VALUE_EMPTY, reader->file, 1);
    while (read_next_event(reader, error)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return g_steal_pointer(&root);
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        g_autoptr(nm_value_t) document =
            read_next_event(reader, error) ? read_value(reader, 0, error) : NULL;
        if (!document)
            break;
        if (document->kind == NM_VALUE_EMPTY)
            continue;
        if (root->kind != NM_VALUE_EMPTY) {
            nm_value_set_error(document, error,
                               "a second YAML document starts here; remove the ---");
            break;
        }
        nm_value_free(root);
        root = g_steal_pointer(&document);
    }
    return NULL;
}

nm_value_t *nm_value_parse_yaml(const char *file, GBytes *contents, GError **error)
{
    g_autoptr(GHashTable) anchors =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nm_value_free);
    reader_t reader = {.file = file, .contents = contents, .anchors = anchors};
    size_t length;
    const yaml_char_t *bytes = g_bytes_get_data(contents, &length);
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, length ? bytes : (yaml_char_t *)"", length);
    nm_value_t *root = read_stream(&reader, error);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}
