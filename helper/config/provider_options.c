#include "helper/config/provider_options.h"

#include "helper/base/files.h"

#include <math.h>

constexpr int HOURS_PER_MONTH = 730;

static const nm_option_t common_options[] = {
    {.name = "disk", .type = NM_OPTION_MIB, .per_size = true},
    {.name = "disk_price", .type = NM_OPTION_REAL, .per_size = true},
    {.name = "reservation_ends", .type = NM_OPTION_STRING, .per_size = true},
    {},
};

static const nm_option_t *find_option(const nm_option_t *options, const char *name)
{
    for (; options->name; options++)
        if (g_str_equal(options->name, name))
            return options;
    return NULL;
}

const nm_option_t *nm_provider_options_find_option(const nm_driver_t *driver, const char *name)
{
    const nm_option_t *option = find_option(driver->options, name);
    return option ? option : find_option(common_options, name);
}

void nm_provider_options_list_names(const nm_driver_t *driver, bool per_size, GPtrArray *names)
{
    for (const nm_option_t *option = driver->options; option->name; option++)
        if (option->per_size || !per_size)
            g_ptr_array_add(names, (char *)option->name);
    for (const nm_option_t *option = common_options; option->name; option++)
        if (!find_option(driver->options, option->name))
            g_ptr_array_add(names, (char *)option->name);
}

static bool parse_reservation_end(const char *string, int64_t *ends_s, GError **error)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    return nm_quantity_parse_timestamp(string, utc, ends_s, error);
}

static json_object *parse_path(const nm_value_t *value)
{
    g_autofree char *path = nm_value_resolve_path(value);
    return json_object_new_string(path);
}

static json_object *parse_scalar(const nm_option_t *option, const nm_value_t *value, GError **error)
{
    const char *string = value->string;
    int64_t integer;
    double real;
    bool boolean;
    switch (option->type) {
    case NM_OPTION_INT:
        return nm_quantity_parse_count(string, 0, NM_MAX_INPUT_COUNT, &integer, error)
                   ? json_object_new_int64(integer)
                   : NULL;
    case NM_OPTION_REAL:
        return nm_quantity_parse_real(string, &real, error) ? json_object_new_double(real) : NULL;
    case NM_OPTION_BOOL:
        return nm_quantity_parse_bool(string, &boolean, error) ? json_object_new_boolean(boolean)
                                                               : NULL;
    case NM_OPTION_SECONDS:
        return nm_quantity_parse_seconds(string, &real, error) ? json_object_new_double(real)
                                                               : NULL;
    case NM_OPTION_MIB:
        return nm_quantity_parse_mib(string, NM_ROUND_DOWN, &integer, error)
                   ? json_object_new_int64(integer)
                   : NULL;
    case NM_OPTION_URL:
        if (nm_regex_is_full_match("https?://[][\\w.:-]+(/[\\w./%-]*)?", string))
            return json_object_new_string(string);
        nm_quantity_set_input_error(error,
                                    "must be a URL such as https://HOST, without a password");
        return NULL;
    case NM_OPTION_PROGRAM:
    case NM_OPTION_SECRET_FILE:
        return parse_path(value);
    default:
        if (g_str_equal(option->name, "reservation_ends") &&
            !parse_reservation_end(string, &integer, error))
            return NULL;
        return json_object_new_string(string);
    }
}

static json_object *read_string_array(const nm_value_t *value, GError **error)
{
    g_auto(GStrv) strings = nm_value_get_strings(value, ",", error);
    json_object *array = strings ? json_object_new_array() : NULL;
    for (char **string = strings; string && *string; string++)
        json_object_array_add(array, json_object_new_string(*string));
    return array;
}

/* Reads VALUE as a map or as a list of "KEY=VALUE" strings. The list form exists because a
 * libconfig key cannot contain a colon or a space. */
static json_object *read_tags(const nm_value_t *value, GError **error)
{
    if (value->kind != NM_VALUE_LIST && !nm_value_check_kind(value, NM_VALUE_MAP, error))
        return NULL;
    g_autoptr(json_object) tags = json_object_new_object();
    NM_EACH (const nm_value_t, tag, value->items) {
        if (!nm_value_check_item_kind(value, tag, NM_VALUE_SCALAR, error))
            return NULL;
        if (!tag->key && !nm_regex_is_full_match("[^=]+=.*", tag->string)) {
            nm_value_set_error(tag, error, "%s: '%s' is not KEY=VALUE", value->key, tag->string);
            return NULL;
        }
        g_auto(GStrv) pair = g_strsplit(tag->string, "=", 2);
        json_object_object_add(tags, tag->key ? tag->key : pair[0],
                               json_object_new_string(tag->key ? tag->string : pair[1]));
    }
    return g_steal_pointer(&tags);
}

bool nm_provider_options_read_value(const nm_option_t *option, const nm_value_t *value,
                                    json_object *options, GError **error)
{
    json_object *json = NULL;
    if (option->type == NM_OPTION_STRING_LIST) {
        json = read_string_array(value, error);
    } else if (option->type == NM_OPTION_STRING_MAP) {
        json = read_tags(value, error);
    } else if (nm_value_check_kind(value, NM_VALUE_SCALAR, error)) {
        json = parse_scalar(option, value, error);
        if (!json)
            nm_value_prefix_error(value, error);
    }
    if (json)
        json_object_object_add(options, option->name, json);
    return json;
}

const char *nm_provider_options_find_missing_option(const nm_driver_t *driver, json_object *options,
                                                    bool per_size)
{
    for (const nm_option_t *option = driver->options; option->name; option++)
        if (option->required && option->per_size == per_size &&
            !json_object_object_get(options, option->name))
            return option->name;
    return NULL;
}

static void apply_zones(json_object *zones, nm_offer_t *offer)
{
    bool is_array = json_object_is_type(zones, json_type_array);
    size_t count = is_array ? json_object_array_length(zones) : 1;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (size_t i = 0; i < count; i++)
        g_strv_builder_add(builder, json_object_get_string(
                                        is_array ? json_object_array_get_idx(zones, i) : zones));
    g_strfreev(offer->zones);
    offer->zones = g_strv_builder_end(builder);
}

void nm_provider_options_configure_offer(const nm_driver_t *driver, json_object *options,
                                         nm_offer_t *offer)
{
    for (const nm_option_t *option = driver->options; option->name; option++)
        if (option->is_zone_list && json_object_object_get(options, option->name))
            apply_zones(json_object_object_get(options, option->name), offer);

    json_object *disk = json_object_object_get(options, "disk");
    if (disk) {
        offer->disk_mib = json_object_get_int64(disk);
        double monthly_price =
            json_object_get_double(json_object_object_get(options, "disk_price")) *
            offer->disk_mib / 1024;
        offer->stopped_price =
            llround(MIN(monthly_price / HOURS_PER_MONTH * NM_MONEY_UNIT, NM_MAX_NODE_PRICE));
        offer->price += offer->stopped_price;
    }

    json_object *reservation_end = json_object_object_get(options, "reservation_ends");
    if (reservation_end)
        parse_reservation_end(json_object_get_string(reservation_end), &offer->ends_s, NULL);
}
