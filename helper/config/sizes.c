#include "helper/config/sizes.h"

#include "helper/base/files.h"
#include "helper/base/suggestion.h"
#include "helper/config/keys.h"
#include "helper/config/offer_builder.h"

constexpr int MAX_FILE_KIB = 1024;

typedef struct {
    nm_config_t *config;
    nm_offer_builder_t *builder;
    const nm_value_t *size_item; /* the current item of the `sizes` list */
    int spec_count;
} reader_t;

typedef struct {
    const nm_value_t *defaults;
    const nm_value_t *sizes;
} top_level_t;

static const nm_key_t top_level_keys[] = {
    NM_KEY("defaults", LATER, top_level_t, defaults),
    NM_KEY("sizes", LATER, top_level_t, sizes),
    {},
};

static bool expand_alternatives(reader_t *reader, nm_value_t *map, int64_t rank, GError **error);

static bool add_spec(reader_t *reader, const nm_value_t *map, int64_t rank, GError **error)
{
    if (++reader->spec_count > NM_MAX_OFFERS)
        return nm_value_set_error(map, error, "there are more than %d entries and alternatives",
                                  NM_MAX_OFFERS);
    g_autoptr(nm_size_spec_t) spec = nm_size_spec_read_map(map, reader->config, error);
    if (!spec)
        return false;
    spec->offer.rank = rank;
    bool overrides_type =
        nm_value_get_member(map, "type") != nm_value_get_member(reader->size_item, "type");
    return nm_offer_builder_add_spec(reader->builder, spec, reader->size_item, overrides_type,
                                     error);
}

static bool check_alternative(const nm_value_t *alternative, bool is_unnamed_order, GError **error)
{
    if (!nm_value_check_kind(alternative, NM_VALUE_MAP, error))
        return false;
    NM_EACH (const nm_value_t, member, alternative->items) {
        if (nm_regex_is_full_match("name|min|max", member->key))
            return nm_value_set_error(member, error,
                                      "applies to the entire size, not to one alternative; define "
                                      "a separate size and set its 'priority'");
        if (is_unnamed_order &&
            nm_regex_is_full_match("catalog|match|exclude|cpus|memory|gpus", member->key))
            return nm_value_set_error(
                member, error,
                "'ordered' ranks the alternatives of one size, so give the entry a 'name'");
        if (g_str_equal(member->key, "ordered"))
            return nm_value_set_error(member, error, "cannot be nested in another alternative");
    }
    return true;
}

/* Adds one nm_size_spec_t per alternative in MAP, recursively. MAP must come from
 * nm_value_overlay_maps, because this function removes its `ordered` and `any_of` members. */
static bool expand_alternatives(reader_t *reader, nm_value_t *map, int64_t rank, GError **error)
{
    const nm_value_t *ordered = nm_value_remove_member(map, "ordered");
    const nm_value_t *any_of = nm_value_remove_member(map, "any_of");
    const nm_value_t *alternatives = ordered ? ordered : any_of;
    if (!alternatives)
        return add_spec(reader, map, rank, error);
    if (ordered && any_of)
        return nm_value_set_error(
            any_of, error, "cannot be combined with 'ordered'; nest it in an item of 'ordered'");
    if (!nm_value_check_kind(alternatives, NM_VALUE_LIST, error))
        return false;
    if (!alternatives->items->len)
        return nm_value_set_error(alternatives, error, "has no alternatives");
    NM_EACH (const nm_value_t, alternative, alternatives->items) {
        if (!check_alternative(alternative, ordered && !nm_value_get_member(map, "name"), error))
            return false;
        g_autoptr(nm_value_t) merged = nm_value_overlay_maps(map, alternative);
        rank += alternatives == ordered;
        if (!expand_alternatives(reader, merged, rank, error))
            return false;
    }
    return true;
}

static bool read_size_definition(reader_t *reader, const nm_value_t *defaults,
                                 const nm_value_t *item, GError **error)
{
    if (!nm_value_check_kind(item, NM_VALUE_MAP, error))
        return false;
    g_autoptr(nm_value_t) map = nm_value_overlay_maps(defaults, item);
    /* If ITEM has either `ordered` or `any_of`, it inherits neither key from DEFAULTS. */
    if (nm_value_get_member(item, "ordered") && !nm_value_get_member(item, "any_of"))
        nm_value_remove_member(map, "any_of");
    if (nm_value_get_member(item, "any_of") && !nm_value_get_member(item, "ordered"))
        nm_value_remove_member(map, "ordered");
    reader->size_item = item;
    return expand_alternatives(reader, map, 0, error);
}

/* An unknown top-level key is allowed if it defines YAML anchors or starts with "x-", unless it is
 * a misspelling of a known key. */
static bool is_anchor_container(const nm_value_t *member)
{
    for (const nm_key_t *key = top_level_keys; key->name; key++)
        if (nm_suggestion_is_misspelling(member->key, key->name))
            return false;
    bool has_anchor = member->has_anchor;
    NM_EACH (const nm_value_t, item, member->items)
        has_anchor |= item->has_anchor;
    return has_anchor || g_str_has_prefix(member->key, "x-");
}

static bool read_top_level_keys(const nm_value_t *root, top_level_t *top_level, GError **error)
{
    if (root->kind == NM_VALUE_SCALAR)
        return nm_value_set_error(
            root, error, "expected 'sizes:' and a list; a catalog's name must end in .csv");
    if (root->kind == NM_VALUE_LIST) {
        top_level->sizes = root;
    } else {
        g_autoptr(nm_value_t) remaining = nm_value_overlay_maps(NULL, root);
        NM_EACH (const nm_value_t, member, root->items)
            if (is_anchor_container(member))
                nm_value_remove_member(remaining, member->key);
        if (!nm_keys_read_map(top_level_keys, remaining, top_level, error))
            return false;
    }
    if (top_level->sizes && !nm_value_check_kind(top_level->sizes, NM_VALUE_LIST, error))
        return false;
    if (!top_level->sizes || !top_level->sizes->items->len)
        return nm_value_set_error(root, error,
                                  "there are no sizes; is the file empty or truncated? To release "
                                  "every node, run 'nodemgr wind-down'");
    return true;
}

static nm_value_t *read_sizes_tree(const char *path, GHashTable *files, GError **error)
{
    if (nm_regex_is_full_match("(?is).*\\.[ct]sv", path)) {
        nm_value_t *sizes = nm_value_new(NM_VALUE_LIST, path, 0);
        nm_value_t *item = nm_value_new(NM_VALUE_MAP, path, 0);
        nm_value_set_string(item, "catalog", path);
        g_ptr_array_add(sizes->items, item);
        return sizes;
    }
    g_autoptr(GBytes) contents = nm_file_read_config(files, path, MAX_FILE_KIB, error);
    return contents ? nm_value_parse_yaml(path, contents, error) : NULL;
}

static bool check_defaults(const nm_value_t *defaults, GError **error)
{
    const nm_value_t *name = nm_value_get_member(defaults, "name");
    if (name)
        return nm_value_set_error(name, error, "cannot be a default");
    return !defaults || nm_value_check_kind(defaults, NM_VALUE_MAP, error);
}

bool nm_sizes_read_file(const char *path, GHashTable *files, const nm_conf_t *conf,
                        nm_config_t *config, GError **error)
{
    g_autoptr(nm_value_t) root = read_sizes_tree(path, files, error);
    top_level_t top_level = {};
    if (!root || !read_top_level_keys(root, &top_level, error) ||
        !check_defaults(top_level.defaults, error) || !check_defaults(conf->defaults, error))
        return false;

    g_autoptr(nm_value_t) merged_defaults =
        conf->defaults ? nm_value_overlay_maps(top_level.defaults, conf->defaults) : NULL;
    g_autoptr(nm_offer_builder_t) builder = nm_offer_builder_new(config, conf, files);
    reader_t reader = {.config = config, .builder = builder};
    NM_EACH (const nm_value_t, item, top_level.sizes->items) {
        const nm_value_t *name = nm_value_get_member(item, "name");
        if (name && name->string)
            nm_offer_builder_reserve_name(builder, name->string);
    }
    NM_EACH (const nm_value_t, item, top_level.sizes->items)
        if (!read_size_definition(&reader, merged_defaults ? merged_defaults : top_level.defaults,
                                  item, error))
            return false;
    nm_offer_builder_group_offers_by_size(builder);
    return true;
}
