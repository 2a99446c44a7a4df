#include "helper/reconciler/offer_table.h"

struct nm_offer_table {
    char *prefix;

    /* The fields below are not stored in the ledger. */
    const nm_provider_pool_t *providers;
    const nm_config_t *config;
    nm_settings_t *settings;
    GHashTable *offers_by_id; /* offer id -> nm_offer_t, borrowed from settings */
};

NM_DEFINE_STATE_SECTION(offer_table, NM_FIELD(offer_table, STRING, prefix, "prefix"));

nm_offer_table_t *nm_offer_table_new(nm_global_state_t *state, const nm_provider_pool_t *providers)
{
    nm_offer_table_t *table = nm_global_state_load_section(state, &section_schema);
    table->providers = providers;
    table->offers_by_id = g_hash_table_new(g_str_hash, g_str_equal);
    return table;
}

void nm_offer_table_free(nm_offer_table_t *table)
{
    g_hash_table_unref(table->offers_by_id);
    nm_settings_free(table->settings);
    nm_schema_free_value(&section_schema, table);
}

void nm_offer_table_set_config(nm_offer_table_t *table, const nm_config_t *config)
{
    table->config = config;
}

const nm_config_t *nm_offer_table_get_config(const nm_offer_table_t *table)
{
    return table->config;
}

void nm_offer_table_reset_settings(nm_offer_table_t *table)
{
    g_hash_table_remove_all(table->offers_by_id);
    nm_settings_free(table->settings);
    table->settings = nm_settings_copy(table->config->settings);
    nm_string_replace_value(&table->settings->prefix, table->prefix);
    NM_EACH (nm_offer_t, offer, table->settings->offers) {
        g_hash_table_insert(table->offers_by_id, offer->id, offer);
        nm_provider_pool_apply_spot_price(table->providers, offer);
    }
}

void nm_offer_table_override_offer_resources(nm_offer_table_t *table, const char *offer_id,
                                             int64_t memory_mib, int64_t threads_per_core,
                                             int64_t missing_disk_mib)
{
    nm_offer_t *offer = g_hash_table_lookup(table->offers_by_id, offer_id);
    offer->usable_mib = memory_mib ?: offer->usable_mib;
    offer->threads_per_core = threads_per_core ?: offer->threads_per_core;
    offer->missing_disk_mib = missing_disk_mib;
}

void nm_offer_table_update_digest(nm_offer_table_t *table)
{
    nm_settings_update_digest(table->settings);
}

const nm_settings_t *nm_offer_table_get_settings(const nm_offer_table_t *table)
{
    return table->settings;
}

const nm_offer_t *nm_offer_table_find_offer(const nm_offer_table_t *table, const char *offer_id)
{
    return offer_id ? g_hash_table_lookup(table->offers_by_id, offer_id) : NULL;
}

const char *nm_offer_table_get_prefix(const nm_offer_table_t *table)
{
    return table->prefix;
}

bool nm_offer_table_has_old_prefix(const nm_offer_table_t *table)
{
    return g_strcmp0(table->prefix, table->config->settings->prefix) != 0;
}

void nm_offer_table_use_configured_prefix(nm_offer_table_t *table)
{
    nm_string_replace_value(&table->prefix, table->config->settings->prefix);
}
