/* One entry of the sizes file, or one alternative of an entry, merged with its inherited keys. */
#pragma once

#include "helper/base/value.h"
#include "helper/config/catalog.h"
#include "helper/config/config.h"

typedef struct {
    const nm_value_t *map;
    /* The fields common to all offers of this spec. offer.features has only the features from the
     * sizes file. */
    nm_offer_t offer;
    nm_launch_template_t launch_template;
    const nm_provider_config_t *provider;
    const char *arch; /* NULL if `arch` is not set */
    char *region;     /* NULL if `region` is not set */
    double usable_memory_fraction;

    /* The unparsed values of the keys with these names; each may be NULL. With `catalog`, `cpus`,
     * `memory` and `gpus` select catalog rows; otherwise they are the machine's resources. */
    const nm_value_t *cpus;
    const nm_value_t *memory;
    const nm_value_t *gpus;
    const nm_value_t *price;
    const nm_value_t *catalog;
    const nm_value_t *match;
    const nm_value_t *exclude;
} nm_size_spec_t;

/* MAP and CONFIG must outlive the returned spec. */
nm_size_spec_t *nm_size_spec_read_map(const nm_value_t *map, const nm_config_t *config,
                                      GError **error);
void nm_size_spec_free(nm_size_spec_t *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_size_spec_t, nm_size_spec_free)

/* Converts "a:1, b:2", [a:1, b:2] or {a: 1, b: 2} to a vector of "a:1" and "b:2". A NULL VALUE
 * yields an empty vector. */
GStrv nm_size_spec_read_resource_list(const nm_value_t *value, GError **error);

/* Returns the nm_catalog_row_t list for a SPEC without `catalog`: one row per GPU type. */
GPtrArray *nm_size_spec_build_inline_rows(const nm_size_spec_t *spec, GError **error);
