#include "helper/config/keys.h"

#include "helper/base/suggestion.h"

#include <math.h>

static bool assign_string(char **field, char *string)
{
    g_free(*field);
    *field = string;
    return true;
}

static bool read_names(const nm_value_t *value, GStrv *field, GError **error)
{
    g_strfreev(*field);
    *field = nm_value_get_strings(value, ",", error);
    for (char **name = *field; name && *name; name++)
        if (!nm_quantity_validate_name(*name, error))
            return nm_value_prefix_error(value, error);
    return *field;
}

static bool parse_unlimited_keyword(const char *string, int64_t *field)
{
    *field = NM_UNLIMITED;
    return g_ascii_strcasecmp(string, "unlimited") == 0;
}

static bool parse_rounded_seconds(const char *string, int64_t min_s, int64_t *field, GError **error)
{
    double seconds;
    if (!nm_quantity_parse_seconds(string, &seconds, error))
        return false;
    *field = ceil(seconds);
    return *field >= min_s ||
           nm_quantity_set_input_error(error, "'%s' must be at least %" G_GINT64_FORMAT "s", string,
                                       min_s);
}

static bool parse_scalar(const nm_key_t *key, const nm_value_t *value, void *field, GError **error)
{
    const char *string = value->string;
    switch (key->kind) {
    case NM_KEY_STRING:
        return nm_regex_is_full_match(key->pattern, string)
                   ? assign_string(field, g_strdup(string))
                   : nm_quantity_set_input_error(error, "'%s' is not %s", string,
                                                 key->pattern_description);
    case NM_KEY_NAME:
        return nm_quantity_validate_name(string, error) && assign_string(field, g_strdup(string));
    case NM_KEY_PATH:
        return *string ? assign_string(field, nm_value_resolve_path(value))
                       : nm_quantity_set_input_error(error, "is empty");
    case NM_KEY_BOOL:
        return nm_quantity_parse_bool(string, field, error);
    case NM_KEY_COUNT:
        return nm_quantity_parse_count(string, key->min, key->max, field, error);
    case NM_KEY_COUNT_LIMIT:
        return parse_unlimited_keyword(string, field) ||
               nm_quantity_parse_count(string, 0, NM_MAX_INPUT_COUNT, field, error);
    case NM_KEY_MONEY_LIMIT:
        return parse_unlimited_keyword(string, field) ||
               nm_quantity_parse_money(string, field, error);
    case NM_KEY_SECONDS:
        return parse_rounded_seconds(string, key->min, field, error);
    default:
        g_return_val_if_reached(false);
    }
}

bool nm_key_read_value(const nm_key_t *key, const nm_value_t *value, void *target, GError **error)
{
    void *field = (char *)target + key->offset;
    switch (key->kind) {
    case NM_KEY_CUSTOM:
        return key->read(value, field, error);
    case NM_KEY_LATER:
        *(const nm_value_t **)field = value;
        return true;
    case NM_KEY_NAMES:
        return read_names(value, field, error);
    default:
        return nm_value_check_kind(value, NM_VALUE_SCALAR, error) &&
               (parse_scalar(key, value, field, error) || nm_value_prefix_error(value, error));
    }
}

const nm_key_t *nm_keys_find_key(const nm_key_t *keys, const char *name)
{
    for (; keys->name; keys++)
        if (g_str_equal(keys->name, name))
            return keys;
    return NULL;
}

GPtrArray *nm_keys_list_names(const nm_key_t *keys)
{
    GPtrArray *names = g_ptr_array_new();
    for (; keys->name; keys++)
        g_ptr_array_add(names, (char *)keys->name);
    return names;
}

bool nm_keys_reject_unknown_key(const nm_value_t *member, const char *name,
                                const GPtrArray *candidates, GError **error)
{
    g_autofree char *suggestion = nm_suggestion_format_message(name, candidates);
    nm_value_t location = {.file = member->file, .line = member->line};
    return nm_value_set_error(&location, error, "unknown key '%s'; %s", name, suggestion);
}

static bool has_group(const nm_key_t *keys, const char *prefix)
{
    for (; keys->name; keys++)
        if (g_str_has_prefix(keys->name, prefix))
            return true;
    return false;
}

static bool reject_unknown_member(const nm_key_t *keys, const nm_value_t *member, const char *name,
                                  GError **error)
{
    g_autoptr(GPtrArray) candidates = nm_keys_list_names(keys);
    /* `candidates` have the form "group.key", so if MEMBER is a group, also compare NAME joined
     * with the key of MEMBER's first child. */
    const nm_value_t *first_child = member->items->len ? member->items->pdata[0] : NULL;
    g_autofree char *child_name =
        first_child && first_child->key ? g_strjoin(".", name, first_child->key, NULL) : NULL;
    NM_EACH (const char, candidate, candidates)
        if (child_name && nm_suggestion_is_misspelling(child_name, candidate))
            name = child_name;
    return nm_keys_reject_unknown_key(member, name, candidates, error);
}

static bool read_group(const nm_key_t *keys, const char *prefix, const nm_value_t *map,
                       void *target, GError **error)
{
    if (!nm_value_check_kind(map, NM_VALUE_MAP, error))
        return false;
    NM_EACH (const nm_value_t, member, map->items) {
        g_autofree char *name = g_strconcat(prefix, member->key, NULL);
        g_autofree char *group = g_strconcat(name, ".", NULL);
        const nm_key_t *key = nm_keys_find_key(keys, name);
        if (!key && !has_group(keys, group))
            return reject_unknown_member(keys, member, name, error);
        if (key ? !nm_key_read_value(key, member, target, error)
                : !read_group(keys, group, member, target, error))
            return false;
    }
    return true;
}

bool nm_keys_read_map(const nm_key_t *keys, const nm_value_t *map, void *target, GError **error)
{
    return read_group(keys, "", map, target, error);
}
