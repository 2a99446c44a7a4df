#include "helper/config/config.h"

#include "helper/config/sizes.h"
#include "shared/resources/admission_rules.h"

const char *nm_config_get_default_path(void)
{
    const char *path = g_getenv("NODEMGR_CONF");
    return path && *path ? path : NM_DEFAULT_CONFIG;
}

static void provider_free(void *pointer)
{
    nm_provider_config_t *provider = pointer;
    g_free(provider->name);
    json_object_put(provider->options);
    g_free(provider);
}

static void launch_template_free(void *pointer)
{
    nm_launch_template_t *launch_template = pointer;
    json_object_put(launch_template->options);
    g_strfreev(launch_template->bootstrap);
    g_free(launch_template->ready);
    g_free(launch_template);
}

static nm_config_t *config_new(void)
{
    nm_config_t *config = g_new(nm_config_t, 1);
    *config = (nm_config_t){
        .settings = nm_settings_new_default(),
        .providers = g_ptr_array_new_with_free_func(provider_free),
        .launch_templates =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, launch_template_free),
        .cluster = g_strdup("nodemgr"),
        .currency = g_strdup("USD"),
        .state_dir = g_strdup(NM_DEFAULT_STATE_DIR),
        .slurm_user = g_strdup("slurm"),
        .metrics = g_strdup("127.0.0.1:9655"),
        .orphan_timeout_s = 3600,
        .capacity_backoff_s = 60,
        .job_backoff_s = 120,
        .breaker_backoff_s = 120,
        .breaker_failures = 3,
        .notes = g_ptr_array_new_with_free_func(g_free),
    };
    return config;
}

void nm_config_free(nm_config_t *config)
{
    if (!config)
        return;
    nm_settings_free(config->settings);
    g_ptr_array_unref(config->providers);
    g_hash_table_unref(config->launch_templates);
    g_free(config->cluster);
    g_free(config->currency);
    g_free(config->state_dir);
    g_free(config->slurm_user);
    g_free(config->conf_server);
    g_free(config->hosts_file);
    g_free(config->dns_hook);
    g_free(config->metrics);
    g_ptr_array_unref(config->notes);
    g_free(config);
}

nm_fleet_usage_t *nm_config_compute_min_usage(const nm_settings_t *settings)
{
    nm_fleet_usage_t *usage = nm_fleet_usage_new();
    g_autoptr(GHashTable) counted_sizes = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        if (!g_hash_table_add(counted_sizes, offer->size))
            continue;
        /* Saturate usage->price, which would overflow for ten sizes with the maximum `min` and
         * `price`. */
        nm_money_t price = MIN(offer->min * offer->price, G_MAXINT64 - usage->price);
        nm_fleet_usage_add_nodes(usage, offer->size, NM_REQUESTED, offer->min, price);
    }
    return usage;
}

bool nm_config_is_offer_over_price_limit(const nm_settings_t *settings, const nm_offer_t *offer)
{
    const nm_fleet_limits_t limits = nm_settings_get_fleet_limits(settings);
    const nm_fleet_usage_t usage = {.node_count = 1, .price = offer->price};
    return nm_fleet_limits_get_remaining_amount(&limits, &usage, NM_FLEET_LIMIT_PRICE, NULL) < 0;
}

bool nm_config_has_admission_policy(const nm_settings_t *settings)
{
    NM_EACH (const nm_partition_policy_t, policy, settings->partitions) {
        nm_partition_rules_t rules =
            nm_partition_get_rules(&(nm_partition_t){.name = policy->name}, settings);
        if (nm_partition_rules_has_policy(&rules))
            return true;
    }
    return false;
}

/* Adds to config->notes if the sizes' `min` values exceed limits.max_nodes or an offer exceeds
 * limits.max_price_per_hour. These are not errors, so that a configuration that urgently lowers a
 * fleet limit always loads. */
static void add_fleet_limit_notes(nm_config_t *config)
{
    const nm_settings_t *settings = config->settings;
    const nm_fleet_limits_t limits = nm_settings_get_fleet_limits(settings);
    g_autoptr(nm_fleet_usage_t) min_usage = nm_config_compute_min_usage(settings);
    guint over_limit_count = 0;
    NM_EACH (const nm_offer_t, offer, settings->offers)
        over_limit_count += nm_config_is_offer_over_price_limit(settings, offer);
    if (nm_fleet_limits_get_remaining_amount(&limits, min_usage, NM_FLEET_LIMIT_NODES, NULL) < 0)
        g_ptr_array_add(config->notes,
                        g_strdup_printf("the sizes' min values sum to %" G_GINT64_FORMAT
                                        ", which exceeds limits.max_nodes=%" G_GINT64_FORMAT,
                                        min_usage->node_count, limits.max_nodes));
    if (over_limit_count)
        g_ptr_array_add(config->notes,
                        g_strdup_printf("limits.max_price_per_hour excludes %u of the %u offers",
                                        over_limit_count, settings->offers->len));
}

nm_config_t *nm_config_load_source(const nm_config_source_t *source, GError **error)
{
    g_autoptr(nm_config_t) config = config_new();
    g_auto(nm_conf_t) conf = {};
    if (!nm_conf_read_file(source, config, &conf, error))
        return NULL;
    const char *sizes_path = source->sizes_path ? source->sizes_path : conf.sizes_path;
    if (!source->providers_only &&
        !nm_sizes_read_file(sizes_path, source->files, &conf, config, error))
        return NULL;
    add_fleet_limit_notes(config);
    nm_settings_update_digest(config->settings);
    return g_steal_pointer(&config);
}
