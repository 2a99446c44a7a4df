#include "helper/base/value.h"

#include "helper/base/files.h"

#include <string.h>

nm_value_t *nm_value_new(nm_value_kind_t kind, const char *file, int line)
{
    nm_value_t *value = g_new0(nm_value_t, 1);
    value->kind = kind;
    value->items = g_ptr_array_new_with_free_func(nm_value_free);
    value->file = g_intern_string(file);
    value->line = line;
    return value;
}

nm_value_t *nm_value_copy(const nm_value_t *value)
{
    nm_value_t *copy = nm_value_new(value->kind, value->file, value->line);
    copy->key = g_strdup(value->key);
    copy->string = g_strdup(value->string);
    NM_EACH (const nm_value_t, item, value->items)
        g_ptr_array_add(copy->items, nm_value_copy(item));
    return copy;
}

void nm_value_free(void *pointer)
{
    nm_value_t *value = pointer;
    if (!value)
        return;
    g_free(value->key);
    g_free(value->string);
    g_ptr_array_unref(value->items);
    g_free(value);
}

nm_value_t *nm_value_get_member(const nm_value_t *map, const char *key)
{
    if (map && key)
        NM_EACH (nm_value_t, member, map->items)
            if (g_strcmp0(member->key, key) == 0)
                return member;
    return NULL;
}

/* Adds MEMBER to MAP under KEY, replacing any existing member with that key. */
static nm_value_t *set_member(nm_value_t *map, const char *key, nm_value_t *member)
{
    g_ptr_array_remove(map->items, nm_value_get_member(map, key));
    member->key = g_strdup(key);
    g_ptr_array_add(map->items, member);
    return member;
}

void nm_value_set_string(nm_value_t *map, const char *key, const char *string)
{
    set_member(map, key, nm_value_new(NM_VALUE_SCALAR, map->file, map->line))->string =
        g_strdup(string);
}

static void clear_line_numbers(nm_value_t *value)
{
    value->line = 0;
    NM_EACH (nm_value_t, item, value->items)
        clear_line_numbers(item);
}

static nm_value_t *parse_override_value(const char *option, const char *string, GError **error)
{
    if (*string == '[' || *string == '{') {
        g_autoptr(GBytes) yaml = g_bytes_new_static(string, strlen(string));
        nm_value_t *value = nm_value_parse_yaml(option, yaml, error);
        if (value)
            clear_line_numbers(value);
        return value;
    }
    nm_value_t *value = nm_value_new(*string ? NM_VALUE_SCALAR : NM_VALUE_EMPTY, option, 0);
    size_t length = strlen(string);
    bool quoted = length > 1 && string[0] == '"' && string[length - 1] == '"';
    value->string = *string ? g_strndup(string + quoted, length - 2 * quoted) : NULL;
    return value;
}

bool nm_value_apply_override(nm_value_t *root, const char *assignment, GError **error)
{
    g_autofree char *option = g_strconcat("--set ", assignment, NULL);
    if (!nm_regex_is_full_match("(?s)\\s*[^.=\\s][^.=]*(\\.[^.=]+){0,7}=.*", assignment))
        return nm_quantity_set_input_error(
            error, "%s: write KEY=VALUE, such as limits.max_nodes=10", option);
    g_auto(GStrv) key_and_value = g_strsplit(assignment, "=", 2);
    nm_value_t *value = parse_override_value(option, g_strstrip(key_and_value[1]), error);
    if (!value)
        return false;

    g_auto(GStrv) path = g_strsplit(g_strstrip(key_and_value[0]), ".", 0);
    char **key = path;
    for (; key[1]; key++) {
        nm_value_t *map = nm_value_get_member(root, *key);
        if (!map || map->kind != NM_VALUE_MAP)
            map = set_member(root, *key, nm_value_new(NM_VALUE_MAP, option, 0));
        root = map;
    }
    set_member(root, *key, value);
    return true;
}

nm_value_t *nm_value_overlay_maps(const nm_value_t *outer, const nm_value_t *inner)
{
    nm_value_t *overlay = nm_value_new(NM_VALUE_MAP, inner->file, inner->line);
    g_ptr_array_set_free_func(overlay->items, NULL);
    if (outer)
        NM_EACH (nm_value_t, member, outer->items)
            if (!nm_value_get_member(inner, member->key))
                g_ptr_array_add(overlay->items, member);
    NM_EACH (nm_value_t, member, inner->items)
        g_ptr_array_add(overlay->items, member);
    return overlay;
}

const nm_value_t *nm_value_remove_member(nm_value_t *overlay, const char *key)
{
    nm_value_t *member = nm_value_get_member(overlay, key);
    g_ptr_array_remove(overlay->items, member);
    return member;
}

bool nm_value_prefix_error(const nm_value_t *value, GError **error)
{
    if (value->line && value->key)
        g_prefix_error(error, "%s:%d: %s: ", value->file, value->line, value->key);
    else if (value->line)
        g_prefix_error(error, "%s:%d: ", value->file, value->line);
    else
        g_prefix_error(error, "%s: ", value->file);
    return false;
}

bool nm_value_set_error(const nm_value_t *value, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    nm_quantity_set_input_error(error, "%s", cause);
    return nm_value_prefix_error(value, error);
}

bool nm_value_check_kind(const nm_value_t *value, nm_value_kind_t kind, GError **error)
{
    static const char *const kind_names[] = {
        [NM_VALUE_SCALAR] = "a single value",
        [NM_VALUE_LIST] = "a list",
        [NM_VALUE_MAP] = "a group of keys",
    };
    if (value->kind == NM_VALUE_EMPTY)
        return kind != NM_VALUE_SCALAR || nm_value_set_error(value, error, "has no value");
    return value->kind == kind || nm_value_set_error(value, error, "must be %s, not %s",
                                                     kind_names[kind], kind_names[value->kind]);
}

bool nm_value_check_item_kind(const nm_value_t *parent, const nm_value_t *item,
                              nm_value_kind_t kind, GError **error)
{
    nm_value_t labeled_item = *item;
    labeled_item.key = item->key ?: parent->key;
    return nm_value_check_kind(&labeled_item, kind, error);
}

GStrv nm_value_get_strings(const nm_value_t *value, const char *separator, GError **error)
{
    if (value->kind == NM_VALUE_SCALAR) {
        GStrv strings = g_strsplit(value->string, separator, 0);
        /* Whitespace is stripped only around commas, because indentation matters in shell lines. */
        for (char **part = strings; *part && *separator == ','; part++)
            g_strstrip(*part);
        return strings;
    }
    if (!nm_value_check_kind(value, NM_VALUE_LIST, error))
        return NULL;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    NM_EACH (const nm_value_t, item, value->items) {
        if (!nm_value_check_item_kind(value, item, NM_VALUE_SCALAR, error))
            return NULL;
        g_strv_builder_add(builder, item->string);
    }
    return g_strv_builder_end(builder);
}

char *nm_value_resolve_path(const nm_value_t *value)
{
    return nm_file_resolve_path(value->line ? value->file : NULL, value->string);
}
