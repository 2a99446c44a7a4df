#include "helper/config/size_spec.h"

#include "helper/base/suggestion.h"
#include "helper/config/keys.h"
#include "helper/config/provider_options.h"
#include "helper/drivers/registry.h"

#include <string.h>

constexpr double DEFAULT_USABLE_MEMORY_FRACTION = 0.95;
constexpr int MAX_BOOTSTRAP_BYTES = 65536;

GStrv nm_size_spec_read_resource_list(const nm_value_t *value, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    if (!value)
        return g_strv_builder_end(builder);
    if (value->kind == NM_VALUE_SCALAR)
        return nm_value_get_strings(value, ",", error);

    NM_EACH (const nm_value_t, item, value->items) {
        /* YAML parses "- a100: 1" as a map in a list, and "{a100:1}" as a key with no value. */
        bool is_single_key_map = !item->key && item->kind == NM_VALUE_MAP && item->items->len == 1;
        const nm_value_t *resource = is_single_key_map ? item->items->pdata[0] : item;
        if ((!resource->key || resource->items->len) &&
            !nm_value_check_item_kind(value, resource, NM_VALUE_SCALAR, error))
            return NULL;
        g_autofree char *string = resource->key
                                      ? g_strjoin(":", resource->key, resource->string, NULL)
                                      : g_strdup(resource->string);
        g_strv_builder_add(builder, string);
    }
    return g_strv_builder_end(builder);
}

static bool read_gres(const nm_value_t *value, void *field, GError **error)
{
    GPtrArray *list = *(GPtrArray **)field;
    g_auto(GStrv) strings = nm_size_spec_read_resource_list(value, error);
    for (char **string = strings; string && *string; string++) {
        g_autoptr(nm_gres_t) gres = nm_quantity_parse_gres(*string, error);
        if (!gres)
            return nm_value_prefix_error(value, error);
        if (nm_gres_get_count(list, gres->name, NULL))
            return nm_value_set_error(value, error, "'%s' is given twice", gres->name);
        g_ptr_array_add(list, g_steal_pointer(&gres));
    }
    return strings;
}

static bool read_features(const nm_value_t *value, void *field, GError **error)
{
    GStrv *features = field;
    g_strfreev(*features);
    *features = nm_value_get_strings(value, ",", error);
    for (char **feature = *features; feature && *feature; feature++)
        if (!nm_quantity_validate_feature(*feature, error))
            return nm_value_prefix_error(value, error);
    return *features;
}

static bool read_arch(const nm_value_t *value, void *field, GError **error)
{
    const char **arch = field;
    if (!nm_value_check_kind(value, NM_VALUE_SCALAR, error))
        return false;
    *arch = nm_catalog_parse_arch(value->string, error);
    return *arch || nm_value_prefix_error(value, error);
}

static bool read_usable_memory(const nm_value_t *value, void *field, GError **error)
{
    nm_size_spec_t *spec = field;
    if (!nm_value_check_kind(value, NM_VALUE_SCALAR, error))
        return false;
    if (nm_regex_is_full_match("[\\d.]+", value->string))
        return nm_value_set_error(value, error, "'%s' has no unit; write 95%% or 7500MB",
                                  value->string);
    if (!g_str_has_suffix(value->string, "%")) {
        spec->usable_memory_fraction = 0;
        return nm_quantity_parse_mib(value->string, NM_ROUND_DOWN, &spec->offer.usable_mib,
                                     error) ||
               nm_value_prefix_error(value, error);
    }
    g_autofree char *number = g_strndup(value->string, strlen(value->string) - 1);
    double percent;
    if (!nm_quantity_parse_real(number, &percent, NULL) || percent < 1 || percent > 100)
        return nm_value_set_error(value, error, "'%s' must be from 1%% to 100%%", value->string);
    spec->usable_memory_fraction = percent / 100;
    return true;
}

static bool read_idle_timeout(const nm_value_t *value, void *field, GError **error)
{
    static const nm_key_t duration_key = {.kind = NM_KEY_SECONDS};
    int64_t *idle_s = field;
    if (value->string && nm_regex_is_full_match("(?i)never|false|no|off", value->string))
        *idle_s = NM_UNLIMITED;
    else if (value->string && nm_regex_is_full_match("(?i)auto", value->string))
        *idle_s = NM_IDLE_AUTO;
    else if (!value->string || !g_ascii_isalpha(value->string[0]))
        return nm_key_read_value(&duration_key, value, idle_s, error);
    else
        return nm_value_set_error(value, error, "'%s' is not a time, 'never' or 'auto'",
                                  value->string);
    return true;
}

static bool read_idle_policy(const nm_value_t *value, void *field, GError **error)
{
    nm_offer_t *offer = field;
    if (value->kind != NM_VALUE_MAP)
        return read_idle_timeout(value, &offer->idle_s, error);

    typedef struct {
        int64_t after_s;
        bool down;
    } idle_t;
    static const nm_key_t idle_keys[] = {
        NM_KEY("after", CUSTOM, idle_t, after_s, .read = read_idle_timeout),
        NM_KEY("down", BOOL, idle_t, down),
        {},
    };
    idle_t idle = {NM_IDLE_AUTO, true};
    bool succeeded = nm_keys_read_map(idle_keys, value, &idle, error);
    offer->idle_s = idle.after_s;
    offer->stop_when_idle = !idle.down;
    return succeeded;
}

static bool read_bootstrap(const nm_value_t *value, void *field, GError **error)
{
    g_auto(GStrv) lines = nm_value_get_strings(value, "\n", error);
    if (!lines)
        return false;
    /* Join `lines` and split the result at newlines, so that a YAML list and a block scalar with
     * the same lines produce the same offer digest. */
    g_autofree char *script = g_strchomp(g_strjoinv("\n", lines));
    if (strlen(script) > MAX_BOOTSTRAP_BYTES)
        return nm_value_set_error(value, error, "has %zu bytes; the maximum is %d", strlen(script),
                                  MAX_BOOTSTRAP_BYTES);
    g_strfreev(*(GStrv *)field);
    *(GStrv *)field = g_strsplit(script, "\n", 0);
    return true;
}

// clang-format off
#define KEY(name, kind, ...) NM_KEY(name, kind, nm_size_spec_t, __VA_ARGS__)
static const nm_key_t keys[] = {
    KEY("name", NAME, offer.size),
    KEY("type", NAME, offer.type),
    KEY("provider", NAME, offer.provider),
    KEY("partitions", NAMES, offer.partitions),
    KEY("partition", NAMES, offer.partitions),

    KEY("cpus", LATER, cpus),
    KEY("threads_per_core", COUNT, offer.threads_per_core, .min = 1, .max = 8),
    KEY("memory", LATER, memory),
    {.name = "usable_memory", .kind = NM_KEY_CUSTOM, .read = read_usable_memory},
    KEY("gpus", LATER, gpus),
    KEY("gres", CUSTOM, offer.gres, .read = read_gres),
    KEY("features", CUSTOM, offer.features, .read = read_features),
    KEY("arch", CUSTOM, arch, .read = read_arch),

    KEY("price", LATER, price),
    KEY("spot", BOOL, offer.spot),
    KEY("priority", COUNT, offer.priority, .max = 1000),
    KEY("min", COUNT, offer.min, .max = 1000000),
    KEY("max", COUNT_LIMIT, offer.max),
    KEY("idle", CUSTOM, offer, .read = read_idle_policy),

    KEY("bootstrap", CUSTOM, launch_template.bootstrap, .read = read_bootstrap),
    KEY("ready", STRING, launch_template.ready, .pattern = "(?s)\\s*\\S.{0,4095}",
        .pattern_description = "a shell command of up to 4096 bytes"),

    KEY("catalog", LATER, catalog),
    KEY("match", LATER, match),
    KEY("exclude", LATER, exclude),
    KEY("region", NAME, region),
    {},
};
// clang-format on

static bool find_provider(nm_size_spec_t *spec, const nm_config_t *config, GError **error)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    NM_EACH (const nm_provider_config_t, provider, config->providers) {
        if (!spec->offer.provider)
            spec->offer.provider = g_strdup(provider->name);
        if (g_str_equal(spec->offer.provider, provider->name))
            spec->provider = provider;
        g_ptr_array_add(candidates, provider->name);
    }
    if (spec->provider)
        return true;
    g_autofree char *suggestion = nm_suggestion_format_message(spec->offer.provider, candidates);
    return nm_value_set_error(nm_value_get_member(spec->map, "provider"), error,
                              "nodemgr.conf has no provider '%s'; %s", spec->offer.provider,
                              suggestion);
}

static bool read_option(nm_size_spec_t *spec, const nm_value_t *member, GError **error)
{
    const nm_driver_t *driver = spec->provider->driver;
    const nm_option_t *option = nm_provider_options_find_option(driver, member->key);
    if (option && option->per_size)
        return nm_provider_options_read_value(option, member, spec->launch_template.options, error);
    if (option)
        return nm_value_set_error(member, error, "belongs to provider '%s' in nodemgr.conf",
                                  spec->provider->name);
    for (const nm_driver_t *const *other_driver = nm_drivers; *other_driver; other_driver++)
        if (nm_provider_options_find_option(*other_driver, member->key))
            return nm_value_set_error(member, error,
                                      "is an option of the %s driver, and provider '%s' uses %s",
                                      (*other_driver)->name, spec->provider->name, driver->name);
    g_autoptr(GPtrArray) candidates = nm_keys_list_names(keys);
    g_ptr_array_add(candidates, "any_of");
    g_ptr_array_add(candidates, "ordered");
    nm_provider_options_list_names(driver, true, candidates);
    return nm_keys_reject_unknown_key(member, member->key, candidates, error);
}

static bool read_members(nm_size_spec_t *spec, const nm_config_t *config, GError **error)
{
    NM_EACH (const nm_value_t, member, spec->map->items) {
        const nm_key_t *key = nm_keys_find_key(keys, member->key);
        if (key && !nm_key_read_value(key, member, spec, error))
            return false;
    }
    if (!find_provider(spec, config, error))
        return false;
    json_object_deep_copy(spec->provider->options, &spec->launch_template.options, NULL);
    NM_EACH (const nm_value_t, member, spec->map->items)
        if (!nm_keys_find_key(keys, member->key) && !read_option(spec, member, error))
            return false;
    if (!spec->region)
        spec->region = g_strdup(json_object_get_string(
            json_object_object_get(spec->launch_template.options, "region")));
    return true;
}

static bool check_catalog_keys(const nm_size_spec_t *spec, GError **error)
{
    const nm_value_t *map = spec->map;
    if (spec->catalog) {
        const nm_value_t *conflicting_value =
            spec->price ? spec->price : nm_value_get_member(map, "type");
        if (conflicting_value)
            return nm_value_set_error(conflicting_value, error,
                                      "comes from the catalog; select rows with 'match'");
        return nm_value_check_kind(spec->catalog, NM_VALUE_SCALAR, error);
    }
    if (spec->match || spec->exclude)
        return nm_value_set_error(spec->match ? spec->match : spec->exclude, error,
                                  "needs a 'catalog' to select from");
    if (!spec->offer.size)
        return nm_value_set_error(map, error, "a size needs a 'name' or a 'catalog'");
    for (const char *const *key = (const char *const[]){"cpus", "memory", "price", NULL}; *key;
         key++)
        if (!nm_value_get_member(map, *key))
            return nm_value_set_error(map, error, "size '%s' needs '%s'", spec->offer.size, *key);
    return true;
}

static bool check_driver_and_limits(const nm_size_spec_t *spec, GError **error)
{
    const nm_value_t *map = spec->map;
    const nm_driver_t *driver = spec->provider->driver;
    const char *missing_option =
        nm_provider_options_find_missing_option(driver, spec->launch_template.options, true);
    if (missing_option)
        return nm_value_set_error(map, error, "needs '%s', here or in provider '%s'",
                                  missing_option, spec->provider->name);
    if (spec->offer.min > spec->offer.max)
        return nm_value_set_error(nm_value_get_member(map, "min"), error,
                                  "%" G_GINT64_FORMAT
                                  " exceeds the size's max of %" G_GINT64_FORMAT,
                                  spec->offer.min, spec->offer.max);
    if (spec->offer.stop_when_idle && !driver->stop)
        return nm_value_set_error(nm_value_get_member(map, "idle"), error,
                                  "the %s driver cannot stop machines, so 'down' must be true",
                                  driver->name);
    return true;
}

nm_size_spec_t *nm_size_spec_read_map(const nm_value_t *map, const nm_config_t *config,
                                      GError **error)
{
    g_autoptr(nm_size_spec_t) spec = g_new0(nm_size_spec_t, 1);
    g_autofree nm_offer_t *default_offer = nm_offer_new();
    spec->map = map;
    spec->offer = *default_offer;
    spec->offer.max = NM_UNLIMITED;
    spec->offer.idle_s = NM_IDLE_AUTO;
    spec->offer.threads_per_core = 1;
    spec->usable_memory_fraction = DEFAULT_USABLE_MEMORY_FRACTION;
    spec->launch_template.bootstrap = g_new0(char *, 1);
    if (!read_members(spec, config, error) || !check_catalog_keys(spec, error) ||
        !check_driver_and_limits(spec, error))
        return NULL;
    return g_steal_pointer(&spec);
}

void nm_size_spec_free(nm_size_spec_t *spec)
{
    nm_offer_free(g_memdup2(&spec->offer, sizeof spec->offer));
    json_object_put(spec->launch_template.options);
    g_strfreev(spec->launch_template.bootstrap);
    g_free(spec->launch_template.ready);
    g_free(spec->region);
    g_free(spec);
}
