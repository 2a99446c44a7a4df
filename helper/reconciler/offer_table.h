/* The active configuration and the effective settings. The effective settings are the configured
 * settings with current spot prices, measured resources and the name prefix of the existing
 * nodes. */
#pragma once

#include "helper/reconciler/provider_pool.h"

typedef struct nm_offer_table nm_offer_table_t;

/* The table has no settings until nm_offer_table_reset_settings is called. */
nm_offer_table_t *nm_offer_table_new(nm_global_state_t *state, const nm_provider_pool_t *providers);
void nm_offer_table_free(nm_offer_table_t *table);

/* Borrows CONFIG. */
void nm_offer_table_set_config(nm_offer_table_t *table, const nm_config_t *config);
const nm_config_t *nm_offer_table_get_config(const nm_offer_table_t *table);

/* Rebuilds the settings from the configuration and the spot prices, which invalidates all offer
 * pointers. Afterwards, call nm_offer_table_override_offer_resources as needed, and then
 * nm_offer_table_update_digest. */
void nm_offer_table_reset_settings(nm_offer_table_t *table);
/* Sets measured values on an existing offer. A MEMORY_MIB or THREADS_PER_CORE of 0 is ignored. */
void nm_offer_table_override_offer_resources(nm_offer_table_t *table, const char *offer_id,
                                             int64_t memory_mib, int64_t threads_per_core,
                                             int64_t missing_disk_mib);
void nm_offer_table_update_digest(nm_offer_table_t *table);

const nm_settings_t *nm_offer_table_get_settings(const nm_offer_table_t *table);
/* Returns NULL if OFFER_ID is NULL or not in the settings. */
const nm_offer_t *nm_offer_table_find_offer(const nm_offer_table_t *table, const char *offer_id);

/* Returns the name prefix of the existing nodes. */
const char *nm_offer_table_get_prefix(const nm_offer_table_t *table);
/* True if the configured prefix differs from that of the existing nodes. */
bool nm_offer_table_has_old_prefix(const nm_offer_table_t *table);
void nm_offer_table_use_configured_prefix(nm_offer_table_t *table);
