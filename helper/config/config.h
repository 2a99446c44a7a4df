/* Loads nodemgr.conf, sizes.yaml and their catalogs, and validates them together. */
#pragma once

#include "helper/providers/provider.h"
#include "shared/policy/fleet_limits.h"

#define NM_DEFAULT_CONFIG "/etc/nodemgr/nodemgr.conf"
#define NM_DEFAULT_STATE_DIR "/var/lib/nodemgr"

typedef struct {
    char *name;
    const nm_driver_t *driver;
    json_object *options;
} nm_provider_config_t;

/* The parameters for creating an offer's machines. They are never sent to the plugin. */
typedef struct {
    json_object *options; /* the provider's options, overridden by the size's */
    GStrv bootstrap;      /* shell lines that run before the node joins */
    char *ready;          /* readiness check command, or NULL */
} nm_launch_template_t;

typedef struct {
    nm_settings_t *settings;
    GPtrArray *providers;
    GHashTable *launch_templates; /* offer id -> nm_launch_template_t */

    char *cluster; /* the `nodemgr-cluster` tag of managed machines */
    char *currency;
    char *state_dir;
    char *slurm_user;
    char *conf_server;       /* HOST[:PORT] for configless slurmd, or NULL */
    char *hosts_file;        /* file that lists node names and addresses, or NULL */
    char *dns_hook;          /* program that publishes node names in DNS, or NULL */
    char *metrics;           /* IP:PORT of the metrics endpoint, or "off" */
    bool metrics_user_names; /* true if the metrics include each user's budget */
    /* Time after which a machine powers itself off if it has no controller connection and no
     * job. */
    int64_t orphan_timeout_s;

    /* The *_backoff_s fields are initial retry delays, which double with each consecutive
     * failure. */
    int64_t capacity_backoff_s;
    int64_t job_backoff_s;
    int64_t breaker_backoff_s;
    int64_t breaker_failures;

    GPtrArray *notes; /* messages for `nodemgr check`, such as counts of excluded catalog rows */
} nm_config_t;

typedef struct {
    const char *conf_path; /* NULL selects default settings and the local provider */
    /* Path of a sizes YAML file or a catalog CSV. If NULL, the `sizes` key of nodemgr.conf
     * applies. */
    const char *sizes_path;
    char *const *overrides; /* KEY=VALUE strings from --set; may be NULL */
    /* A cache from path to GBytes, or NULL. A cached file is not read from disk, and a file read
     * from disk is added even if the configuration is invalid. The keys are therefore the files to
     * watch for changes, and the cache of a successful load can reproduce that configuration. */
    GHashTable *files;
    /* True if `files` comes from an earlier, successful load. The permissions of referenced
     * programs and secret files are then checked when those files are used, not at load time. */
    bool replay;
    bool providers_only; /* skip the sizes file */
} nm_config_source_t;

/* Fails with NM_ERROR_INPUT and "FILE:LINE: cause". */
nm_config_t *nm_config_load_source(const nm_config_source_t *source, GError **error);
void nm_config_free(nm_config_t *config); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_config_t, nm_config_free)

/* Returns the fleet usage of all `min` nodes, priced at each size's first offer. The result borrows
 * size names from SETTINGS. */
nm_fleet_usage_t *nm_config_compute_min_usage(const nm_settings_t *settings);

/* Returns true if one node of OFFER alone exceeds limits.max_price_per_hour. */
bool nm_config_is_offer_over_price_limit(const nm_settings_t *settings, const nm_offer_t *offer);

/* Returns true if nodemgr may restrict the jobs of any partition in SETTINGS. */
bool nm_config_has_admission_policy(const nm_settings_t *settings);

/* Returns $NODEMGR_CONF, or NM_DEFAULT_CONFIG if it is unset or empty. */
const char *nm_config_get_default_path(void);
