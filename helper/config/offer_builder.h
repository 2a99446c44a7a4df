/* Adds offers to a configuration: assigns each an id and validates it against the other offers. */
#pragma once

#include "helper/config/conf.h"
#include "helper/config/size_spec.h"

constexpr int NM_MAX_OFFERS = 10000;

typedef struct nm_offer_builder nm_offer_builder_t;

/* FILES is the cache described in nm_config_source_t. The arguments must outlive the builder. */
nm_offer_builder_t *nm_offer_builder_new(nm_config_t *config, const nm_conf_t *conf,
                                         GHashTable *files);
void nm_offer_builder_free(nm_offer_builder_t *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_offer_builder_t, nm_offer_builder_free)

/* Reserves NAME for a size with an explicit `name`, so that an entry without `name` skips the
 * catalog rows called NAME. NAME is borrowed. */
void nm_offer_builder_reserve_name(nm_offer_builder_t *builder, const char *name);

/* Sorts the offers so that those of one size are adjacent, which the planner requires. */
void nm_offer_builder_group_offers_by_size(nm_offer_builder_t *builder);

/* Adds the offers of SPEC. SIZE_ITEM is the item of the `sizes` list that contains SPEC.
 * OVERRIDES_TYPE is true if SPEC's `type` does not come from SIZE_ITEM itself. */
bool nm_offer_builder_add_spec(nm_offer_builder_t *builder, nm_size_spec_t *spec,
                               const nm_value_t *size_item, bool overrides_type, GError **error);
