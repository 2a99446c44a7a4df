#include "helper/config/conf.h"

#include "helper/base/files.h"
#include "helper/base/suggestion.h"
#include "helper/config/budgets.h"
#include "helper/config/keys.h"
#include "helper/config/provider_options.h"
#include "helper/drivers/registry.h"

constexpr int MAX_FILE_KIB = 128;

/* All fields that a nodemgr.conf key can set, in one struct so that the `keys` table can address
 * them by offset. */
typedef struct {
    nm_config_t config;
    nm_settings_t settings;
    nm_conf_t conf;
    const nm_value_t *partitions;
    const nm_value_t *providers;
} fields_t;

typedef struct {
    nm_partition_policy_t policy;
    bool mixed_arch;
} partition_fields_t;

static bool read_price_factor(const nm_value_t *value, void *field, GError **error)
{
    double *factor = field;
    if (!nm_value_check_kind(value, NM_VALUE_SCALAR, error))
        return false;
    if (!nm_quantity_parse_real(value->string, factor, error))
        return nm_value_prefix_error(value, error);
    return (*factor >= 1 && *factor <= 1000) ||
           nm_value_set_error(value, error, "'%s' must be from 1 to 1000", value->string);
}

static bool read_program_path(const nm_value_t *value, void *field, GError **error)
{
    if (!nm_value_check_kind(value, NM_VALUE_SCALAR, error))
        return false;
    char **path = field;
    *path = nm_value_resolve_path(value);
    return true;
}

// clang-format off
#define KEY(name, kind, ...) NM_KEY(name, kind, fields_t, __VA_ARGS__)
static const nm_key_t keys[] = {
    KEY("cluster", STRING, config.cluster, .pattern = "[a-z0-9][a-z0-9_-]{0,39}",
        .pattern_description = "up to 40 lower-case letters, digits, '_' and '-'"),
    KEY("prefix", STRING, settings.prefix, .pattern = "[a-z][a-z0-9-]{0,19}",
        .pattern_description = "a lower-case letter, then up to 19 letters, digits and '-'"),
    KEY("currency", STRING, config.currency, .pattern = "[A-Za-z]{1,8}",
        .pattern_description = "a code such as USD or EUR"),
    KEY("sizes", PATH, conf.sizes_path),
    KEY("state_dir", PATH, config.state_dir),
    KEY("slurm_user", NAME, config.slurm_user),
    KEY("conf_server", STRING, config.conf_server,
        .pattern = "([A-Za-z0-9][\\w.-]*|\\[[\\da-fA-F:]+\\])(:\\d{1,5})?", .pattern_description = "HOST[:PORT]"),
    KEY("hosts_file", PATH, config.hosts_file),
    KEY("dns_hook", CUSTOM, config.dns_hook, .read = read_program_path),
    KEY("metrics", STRING, config.metrics,
        .pattern = "off|(\\d{1,3}(\\.\\d{1,3}){3}|\\[[\\da-fA-F:]+\\]):\\d{1,5}",
        .pattern_description = "IP:PORT or \"off\""),
    KEY("metrics_user_names", BOOL, config.metrics_user_names),
    KEY("packing", BOOL, settings.packing),
    KEY("max_price_factor", CUSTOM, settings.max_price_factor, .read = read_price_factor),

    KEY("limits.max_nodes", COUNT_LIMIT, settings.max_nodes),
    KEY("limits.max_price_per_hour", MONEY_LIMIT, settings.max_price),
    KEY("limits.max_job_price_per_hour", MONEY_LIMIT, settings.max_job_price),
    KEY("limits.max_job_nodes", COUNT, settings.max_job_nodes, .min = 1, .max = 65535),
    KEY("limits.budget", CUSTOM, settings.budgets, .read = nm_budgets_read_fleet_budget),
    KEY("limits.account_budgets", CUSTOM, settings.budgets, .read = nm_budgets_read_account_budgets),
    KEY("limits.user_budgets", CUSTOM, settings.budgets, .read = nm_budgets_read_user_budgets),

    KEY("timeouts.boot", SECONDS, settings.boot_timeout_s, .min = 1),
    KEY("timeouts.drain", SECONDS, settings.drain_timeout_s, .min = 1),
    KEY("timeouts.admit_wait", SECONDS, settings.admit_wait_s),
    KEY("timeouts.orphan", SECONDS, config.orphan_timeout_s, .min = 1),

    KEY("backoff.capacity", SECONDS, config.capacity_backoff_s, .min = 1),
    KEY("backoff.refusal", SECONDS, config.job_backoff_s, .min = 1),
    KEY("backoff.breaker", SECONDS, config.breaker_backoff_s, .min = 1),
    KEY("backoff.breaker_failures", COUNT, config.breaker_failures, .min = 1, .max = 1000000),

    KEY("partitions", LATER, partitions),
    KEY("providers", LATER, providers),
    KEY("defaults", LATER, conf.defaults),
    {},
};

static const nm_key_t partition_keys[] = {
    NM_KEY("name", NAME, partition_fields_t, policy.name),
    NM_KEY("burst_after", SECONDS, partition_fields_t, policy.burst_after_s),
    NM_KEY("burst_accounts", NAMES, partition_fields_t, policy.burst_accounts),
    NM_KEY("mixed_arch", BOOL, partition_fields_t, mixed_arch),
    {},
};
// clang-format on

static bool read_partition(const nm_value_t *map, fields_t *fields, GError **error)
{
    g_autoptr(nm_partition_policy_t) policy = nm_partition_policy_new();
    partition_fields_t partition = {.policy = *policy};
    partition.policy.name = g_strdup(map->key);
    bool succeeded = nm_keys_read_map(partition_keys, map, &partition, error);
    *policy = partition.policy;
    if (!succeeded)
        return false;
    if (!nm_quantity_validate_name(policy->name, error))
        return nm_value_prefix_error(map, error);
    if (nm_settings_find_partition(&fields->settings, policy->name))
        return nm_value_set_error(map, error, "partition '%s' is given twice", policy->name);
    if (partition.mixed_arch)
        g_hash_table_add(fields->conf.mixed_arch, g_strdup(policy->name));
    g_ptr_array_add(fields->settings.partitions, g_steal_pointer(&policy));
    return true;
}

static const nm_driver_t *read_driver(const nm_value_t *map, GError **error)
{
    const nm_value_t *driver_value = nm_value_get_member(map, "driver");
    if (driver_value && !nm_value_check_kind(driver_value, NM_VALUE_SCALAR, error))
        return NULL;
    const char *name = driver_value ? driver_value->string : map->key;
    const nm_driver_t *driver = nm_registry_find_driver(name);
    if (driver)
        return driver;
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (const nm_driver_t *const *candidate = nm_drivers; *candidate; candidate++)
        g_ptr_array_add(candidates, (char *)(*candidate)->name);
    g_autofree char *suggestion = nm_suggestion_format_message(name, candidates);
    nm_value_set_error(driver_value ? driver_value : map, error, "%s '%s'; %s",
                       driver_value ? "unknown driver"
                                    : "needs a 'driver' key, because no driver is named",
                       name, suggestion);
    return NULL;
}

static bool read_provider(const nm_value_t *map, fields_t *fields, GError **error)
{
    if (!nm_quantity_validate_name(map->key, error))
        return nm_value_prefix_error(map, error);
    const nm_driver_t *driver =
        nm_value_check_kind(map, NM_VALUE_MAP, error) ? read_driver(map, error) : NULL;
    if (!driver)
        return false;
    nm_provider_config_t *provider = g_new(nm_provider_config_t, 1);
    *provider = (nm_provider_config_t){g_strdup(map->key), driver, json_object_new_object()};
    g_ptr_array_add(fields->config.providers, provider);

    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    g_ptr_array_add(candidates, "driver");
    nm_provider_options_list_names(driver, false, candidates);
    NM_EACH (const nm_value_t, member, map->items) {
        const nm_option_t *option = nm_provider_options_find_option(driver, member->key);
        if (option && !nm_provider_options_read_value(option, member, provider->options, error))
            return false;
        if (!option && !g_str_equal(member->key, "driver"))
            return nm_keys_reject_unknown_key(member, member->key, candidates, error);
    }
    const char *missing_option =
        nm_provider_options_find_missing_option(driver, provider->options, false);
    if (missing_option)
        return nm_value_set_error(map, error, "needs '%s'", missing_option);
    const char *invalid_reason =
        driver->validate_options ? driver->validate_options(provider->options, NULL) : NULL;
    return !invalid_reason || nm_value_set_error(map, error, "%s", invalid_reason);
}

static bool read_group_members(const nm_value_t *group,
                               bool (*read_member)(const nm_value_t *, fields_t *, GError **),
                               fields_t *fields, GError **error)
{
    if (!group)
        return true;
    if (!nm_value_check_kind(group, NM_VALUE_MAP, error))
        return false;
    NM_EACH (const nm_value_t, member, group->items)
        if (!read_member(member, fields, error))
            return false;
    return true;
}

static bool check_providers(const fields_t *fields, GError **error)
{
    const nm_value_t *root = fields->conf.root;
    if (!fields->config.providers->len)
        return nm_value_set_error(
            root, error, "there is no provider; add one, such as providers = { local = {}; };");
    NM_EACH (const nm_provider_config_t, provider, fields->config.providers) {
        const nm_value_t *provider_value = nm_value_get_member(fields->providers, provider->name);
        if (!provider->driver->is_billable)
            continue;
        if (fields->settings.max_nodes == NM_UNLIMITED &&
            fields->settings.max_price == NM_UNLIMITED)
            return nm_value_set_error(
                provider_value, error,
                "this provider costs money, so set limits.max_nodes or limits.max_price_per_hour");
        /* Two clusters with the default `cluster` tag would destroy each other's machines. */
        if (!nm_value_get_member(root, "cluster"))
            return nm_value_set_error(
                provider_value, error,
                "set 'cluster' to a name that no other nodemgr in this cloud account has");
    }
    return true;
}

static bool check_file_permissions(const nm_value_t *value, nm_option_type_t kind, GError **error)
{
    if (!value || (kind != NM_OPTION_PROGRAM && kind != NM_OPTION_SECRET_FILE))
        return true;
    g_autofree char *path = nm_value_resolve_path(value);
    return (kind == NM_OPTION_PROGRAM ? nm_file_check_write_permissions
                                      : nm_file_check_secret_permissions)(path, error) ||
           nm_value_prefix_error(value, error);
}

static bool check_referenced_files(const fields_t *fields, GError **error)
{
    NM_EACH (const nm_provider_config_t, provider, fields->config.providers) {
        const nm_value_t *map = nm_value_get_member(fields->providers, provider->name);
        for (const nm_option_t *option = provider->driver->options; option->name; option++)
            if (!check_file_permissions(nm_value_get_member(map, option->name), option->type,
                                        error))
                return false;
    }
    return check_file_permissions(nm_value_get_member(fields->conf.root, "dns_hook"),
                                  NM_OPTION_PROGRAM, error);
}

static nm_value_t *read_conf_tree(const nm_config_source_t *source, GError **error)
{
    g_autoptr(nm_value_t) root = NULL;
    if (source->conf_path) {
        g_autoptr(GBytes) contents =
            nm_file_read_config(source->files, source->conf_path, MAX_FILE_KIB, error);
        root = contents ? nm_value_parse_libconfig(source->conf_path, contents, error) : NULL;
    } else {
        root = nm_value_new(NM_VALUE_MAP, "the default configuration", 0);
    }
    for (char *const *override = source->overrides; root && override && *override; override++)
        if (!nm_value_apply_override(root, *override, error))
            return NULL;
    if (!source->conf_path && !nm_value_get_member(root, "providers"))
        nm_value_apply_override(root, "providers.local.driver=local", NULL);
    return g_steal_pointer(&root);
}

bool nm_conf_read_file(const nm_config_source_t *source, nm_config_t *config, nm_conf_t *conf,
                       GError **error)
{
    fields_t fields = {.config = *config, .settings = *config->settings};
    fields.conf.sizes_path = nm_file_resolve_path(source->conf_path, "sizes.yaml");
    fields.conf.mixed_arch = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    fields.conf.root = read_conf_tree(source, error);
    bool succeeded = fields.conf.root && nm_keys_read_map(keys, fields.conf.root, &fields, error) &&
                     read_group_members(fields.partitions, read_partition, &fields, error) &&
                     read_group_members(fields.providers, read_provider, &fields, error) &&
                     (source->replay || check_referenced_files(&fields, error)) &&
                     check_providers(&fields, error);
    *config = fields.config;
    *config->settings = fields.settings;
    *conf = fields.conf;
    return succeeded;
}

void nm_conf_clear(nm_conf_t *conf)
{
    nm_value_free(conf->root);
    g_free(conf->sizes_path);
    g_clear_pointer(&conf->mixed_arch, g_hash_table_unref);
}
