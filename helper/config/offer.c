#include "helper/config/offer.h"

#include "helper/config/provider_options.h"

#include <math.h>

constexpr int DIGEST_LENGTH = 16;

static void add_feature(GPtrArray *features, const char *prefix, const char *name)
{
    g_autofree char *feature = g_strconcat(prefix, name, NULL);
    if (!g_ptr_array_find_with_equal_func(features, feature, g_str_equal, NULL))
        g_ptr_array_add(features, g_steal_pointer(&feature));
}

static bool set_features(const nm_size_spec_t *spec, const char *arch, nm_offer_t *offer,
                         GError **error)
{
    g_autoptr(GPtrArray) features = g_ptr_array_new_with_free_func(g_free);
    add_feature(features, "", offer->size);
    add_feature(features, "", offer->type);
    for (char **feature = offer->features; *feature; feature++)
        add_feature(features, "", *feature);
    NM_EACH (const char, feature, features) {
        if (g_str_has_prefix(feature, NM_FEATURE))
            return nm_value_set_error(spec->map, error,
                                      "'%s': names that start with " NM_FEATURE " are reserved",
                                      feature);
        if (g_str_equal(feature, offer->spot ? "ondemand" : "spot"))
            return nm_value_set_error(spec->map, error,
                                      "'%s' as a name or feature needs 'spot: %s'", feature,
                                      offer->spot ? "false" : "true");
    }
    add_feature(features, "instancetype=", offer->type);
    add_feature(features, "", offer->spot ? "spot" : "ondemand");
    if (arch)
        add_feature(features, "", arch);
    add_feature(features, "", NM_FEATURE);
    for (char **partition = offer->partitions; *partition; partition++)
        add_feature(features, NM_PARTITION_FEATURE, *partition);

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    NM_EACH (const char, feature, features)
        g_strv_builder_add(builder, feature);
    g_strfreev(offer->features);
    offer->features = g_strv_builder_end(builder);
    return true;
}

static int compare_strings(const void *a, const void *b)
{
    return g_strcmp0(*(char *const *)a, *(char *const *)b);
}

/* Hashes the properties of OFFER and SPEC that cannot be changed on a running machine,
 * independently of key order in the sizes file. Any change to the format of digest_input retires
 * every running node. */
static char *compute_digest(const nm_size_spec_t *spec, const nm_offer_t *offer)
{
    g_auto(GStrv) features = g_strdupv(offer->features);
    qsort(features, g_strv_length(features), sizeof *features, compare_strings);
    g_autofree char *feature_list = g_strjoinv(",", features);
    g_autofree char *gres = nm_gres_format_list(offer->gres);
    g_autofree char *bootstrap = g_strjoinv("\n", spec->launch_template.bootstrap);

    g_autoptr(GString) digest_input = g_string_new(NULL);
    g_string_printf(digest_input,
                    "%s %" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %" G_GINT64_FORMAT
                    " %s %s\nbootstrap %s\nready %s",
                    offer->provider, offer->cpus, offer->memory_mib, offer->disk_mib, gres,
                    feature_list, bootstrap,
                    spec->launch_template.ready ? spec->launch_template.ready : "");
    for (const nm_option_t *option = spec->provider->driver->options; option->name; option++) {
        json_object *value = json_object_object_get(spec->launch_template.options, option->name);
        if (value && option->requires_replacement)
            g_string_append_printf(digest_input, "\n%s %s", option->name,
                                   json_object_get_string(value));
    }
    g_autofree char *checksum =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, digest_input->str, -1);
    return g_strndup(checksum, DIGEST_LENGTH);
}

static bool set_resources(const nm_size_spec_t *spec, const nm_catalog_row_t *row,
                          nm_offer_t *offer, GError **error)
{
    offer->cpus = row->cpus;
    offer->memory_mib = row->memory_mib;
    offer->disk_mib = row->disk_mib;
    /* Adding 1e-6 prevents floating-point error from rounding 95% of 20480 MiB down to 19455. */
    if (spec->usable_memory_fraction)
        offer->usable_mib = floor(row->memory_mib * spec->usable_memory_fraction + 1e-6);
    if (row->gpus) {
        nm_gres_t *gpus = nm_gres_new();
        *gpus = (nm_gres_t){g_strdup("gpu"), g_strdup(row->gpu_type), row->gpus};
        g_ptr_array_insert(offer->gres, 0, gpus);
    }
    if (offer->usable_mib < 1 || offer->usable_mib > offer->memory_mib)
        return nm_value_set_error(spec->map, error,
                                  "the usable_memory of '%s', %" G_GINT64_FORMAT
                                  "MB, must be from 1MB to its memory of %" G_GINT64_FORMAT "MB",
                                  offer->size, offer->usable_mib, offer->memory_mib);
    if (offer->cpus % offer->threads_per_core)
        return nm_value_set_error(spec->map, error,
                                  "size '%s': cpus=%" G_GINT64_FORMAT
                                  " is not a multiple of threads_per_core=%" G_GINT64_FORMAT,
                                  offer->size, offer->cpus, offer->threads_per_core);
    return true;
}

static bool validate_driver_options(const nm_size_spec_t *spec, const nm_offer_t *offer,
                                    GError **error)
{
    const nm_driver_t *driver = spec->provider->driver;
    const char *invalid_reason =
        driver->validate_options ? driver->validate_options(spec->launch_template.options, offer)
                                 : NULL;
    return !invalid_reason || nm_value_set_error(spec->map, error, "%s", invalid_reason);
}

nm_offer_t *nm_size_spec_build_offer(const nm_size_spec_t *spec, const nm_catalog_row_t *row,
                                     GError **error)
{
    g_autoptr(nm_offer_t) offer = nm_offer_copy(&spec->offer);
    if (!offer->size)
        offer->size = g_strdup(row->name);
    if (!offer->type)
        offer->type = g_strdup(row->name);
    if (!set_resources(spec, row, offer, error) || !set_features(spec, row->arch, offer, error))
        return NULL;
    offer->price = offer->spot ? row->spot_price : row->price;
    nm_provider_options_configure_offer(spec->provider->driver, spec->launch_template.options,
                                        offer);
    if (!validate_driver_options(spec, offer, error))
        return NULL;
    offer->digest = compute_digest(spec, offer);
    return g_steal_pointer(&offer);
}
