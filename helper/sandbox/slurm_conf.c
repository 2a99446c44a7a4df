/* Builds the sandbox's slurm.conf: the --slurm lines, then each default setting whose key those
 * lines do not set. */
#include "helper/sandbox/sandbox.h"
#include "helper/site/diagnostics.h"
#include "shared/resources/admission_rules.h"
#include "shared/resources/node_profile.h"

#include <string.h>

/* Each machine uses one port of the sandbox's Linux bridge, which has at most 1023 ports. */
constexpr int MAX_MACHINES = 1023;

/* --slurm cannot override these lines, because the sandbox could then write to a real cluster's
 * paths. */
static const char *const fixed_lines[] = {
    ("StateSaveLocation=" NM_SANDBOX_DIR "/state"),
    "SlurmctldPidFile=/run/host/slurmctld.pid",
    "SlurmdPidFile=/run/host/slurmd.pid",
    "SlurmdSpoolDir=/run/host/slurmd",
    ("SlurmdLogFile=" NM_SANDBOX_DIR "/log/slurmd/%n.log"),
    "SlurmctldPort=6817",
};

static const char *const defaults[] = {
    "ClusterName=sandbox",
    "TmpFS=/run/scratch",
    "MailProg=/bin/true",
    "MpiDefault=none",
    "JobSubmitPlugins=nodemgr",

    /* The nodes' hardware is simulated, and the host's cgroups must not be changed. */
    "ProctrackType=proctrack/pgid",
    "TaskPlugin=task/none",
    "SlurmdParameters=config_overrides",
    "TreeWidth=65533",
    "DebugFlags=NO_CONF_HASH",

    "SelectType=select/cons_tres",
    "SelectTypeParameters=CR_CPU_Memory",
    "DefMemPerCPU=500",
    ("SchedulerParameters=bf_interval=1,sched_interval=2,sched_min_interval=100000,"
     "batch_sched_delay=0,default_queue_depth=10000"),
    "KillWait=2",
    "SlurmctldTimeout=10",
    "MinJobAge=3600",
    "MaxJobCount=2000000",
    "MaxArraySize=1000001",
    ("NodeSet=cloud Feature=" NM_FEATURE),
};

static const char *const accounting_defaults[] = {
    "AccountingStorageType=accounting_storage/slurmdbd",
    "AccountingStorageHost=" NM_SANDBOX_ADDRESS,
    "AccountingStorageEnforce=associations,limits,qos",
    "AccountingStorageTRES=gres/gpu",
};

typedef struct {
    GString *text;
    GHashTable *user_keys; /* the setting keys of the --slurm lines */
    bool adds_site_features;
    char *default_features; /* features of the last NodeName=DEFAULT line that has any */
} conf_builder_t;

/* Returns the lower-case key of the KEY=VALUE string TOKEN, or the lower-case KEY=VALUE if the key
 * is in repeatable_keys. All DefMemPer* keys map to "defmem". */
static char *get_setting_key(const char *token)
{
    g_autofree char *key = g_ascii_strdown(token, strcspn(token, "="));
    const char *const repeatable_keys[] = {"nodename", "nodeset", "partitionname", NULL};
    if (g_strv_contains(repeatable_keys, key))
        return g_ascii_strdown(token, strcspn(token, " \t"));
    return g_strdup(g_str_has_prefix(key, "defmemper") ? "defmem" : key);
}

/* Returns a copy of LINE. If adds_site_features is set and LINE defines on-premises nodes, adds
 * NM_SITE_FEATURE and NM_ON_DEMAND_FEATURE, as `nodemgr setup` advises. */
static char *add_site_features(conf_builder_t *conf, const char *line)
{
    static const char *const site_features[] = {NM_SITE_FEATURE, NM_ON_DEMAND_FEATURE};
    g_autofree char *setting_key = get_setting_key(line);
    if (!conf->adds_site_features || !g_str_has_prefix(setting_key, "nodename="))
        return g_strdup(line);
    g_autofree char *definition = g_strchomp(g_strndup(line, strcspn(line, "#")));
    g_autoptr(GRegex) regex =
        g_regex_new("\\s+Features?=\"?([^\\s\"]*)\"?", G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *own_features = g_regex_match(regex, definition, 0, &match)
                                        ? g_match_info_fetch(match, 1)
                                        : g_strdup(conf->default_features);
    if (g_str_equal(setting_key, "nodename=default")) {
        nm_string_replace_value(&conf->default_features, own_features);
        return g_strdup(line);
    }
    if (nm_comma_list_has_item(own_features, NM_FEATURE))
        return g_strdup(line);
    g_autoptr(GString) features = g_string_new(own_features);
    for (size_t i = 0; i < G_N_ELEMENTS(site_features); i++)
        if (!nm_comma_list_has_item(own_features, site_features[i]))
            g_string_append_printf(features, "%s%s", features->len ? "," : "", site_features[i]);
    g_autofree char *other_settings =
        g_regex_replace_literal(regex, definition, -1, 0, "", 0, NULL);
    return g_strdup_printf("%s Features=%s", other_settings, features->str);
}

static void add_user_line(conf_builder_t *conf, const char *line)
{
    g_autofree char *stripped = g_strstrip(g_strdup(line));
    bool has_empty_value = strcspn(stripped, "=") + 1 == strlen(stripped);
    g_autofree char *completed = add_site_features(conf, stripped);
    if (!has_empty_value)
        g_string_append_printf(conf->text, "%s\n", completed);
    stripped[strcspn(stripped, "#")] = '\0';
    g_auto(GStrv) tokens = g_strsplit_set(stripped, " \t", -1);
    for (char **token = tokens; *token; token++) {
        char *setting_key = get_setting_key(*token);
        bool is_entity_line = strchr(setting_key, '=');
        g_hash_table_add(conf->user_keys, setting_key);
        if (is_entity_line)
            break;
    }
}

G_GNUC_PRINTF(2, 3) static void add_default_setting(conf_builder_t *conf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *setting_key = get_setting_key(line);
    if (!g_hash_table_contains(conf->user_keys, setting_key))
        g_string_append_printf(conf->text, "%s\n", line);
}

static bool add_fixed_lines(conf_builder_t *conf, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_lines); i++) {
        g_autofree char *setting_key = get_setting_key(fixed_lines[i]);
        if (g_hash_table_contains(conf->user_keys, setting_key)) {
            g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                        "--slurm: a sandbox always has %s; leave that key out", fixed_lines[i]);
            return false;
        }
        add_default_setting(conf, "%s", fixed_lines[i]);
    }
    return true;
}

static void add_partitions(conf_builder_t *conf, const nm_settings_t *settings)
{
    bool has_default = strcasestr(conf->text->str, " Default=YES");
    NM_EACH (const nm_partition_policy_t, partition, settings->partitions) {
        const char *name = partition->name;
        add_default_setting(conf,
                            "NodeSet=" NM_PARTITION_FEATURE "%s Feature=" NM_PARTITION_FEATURE "%s",
                            name, name);
        add_default_setting(conf, "PartitionName=%s Nodes=" NM_PARTITION_FEATURE "%s%s", name, name,
                            has_default ? "" : " Default=YES");
        has_default = true;
    }
}

/* Adds GresTypes with the GRES names of all offers. Always includes gpu, so that a size with GPUs
 * can be added while the sandbox runs. */
static void add_gres_types(conf_builder_t *conf, const nm_settings_t *settings)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, "gpu");
    NM_EACH (const nm_offer_t, offer, settings->offers)
        NM_EACH (const nm_gres_t, gres, offer->gres)
            if (!g_ptr_array_find_with_equal_func(names, gres->name, g_str_equal, NULL))
                g_ptr_array_add(names, gres->name);
    g_ptr_array_add(names, NULL);
    g_autofree char *list = g_strjoinv(",", (char **)names->pdata);
    add_default_setting(conf, "GresTypes=%s", list);
}

char *nm_sandbox_build_slurm_conf(const nm_sandbox_t *sandbox, const nm_config_t *config,
                                  GError **error)
{
    g_autoptr(GHashTable) user_keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    conf_builder_t conf = {g_string_new(NULL), user_keys, !sandbox->no_site_features, NULL};
    for (char **line = sandbox->slurm_lines; line && *line; line++)
        add_user_line(&conf, *line);
    g_free(conf.default_features);
    if (!add_fixed_lines(&conf, error)) {
        g_string_free(conf.text, true);
        return NULL;
    }

    add_default_setting(&conf, "SlurmctldHost=controller(" NM_SANDBOX_ADDRESS ")");
    if (sandbox->backup)
        add_default_setting(&conf, "SlurmctldHost=backup(" NM_SANDBOX_BACKUP_ADDRESS ")");
    add_default_setting(&conf, "SlurmUser=%s", config->slurm_user);
    if (config->conf_server)
        add_default_setting(&conf, "SlurmctldParameters=enable_configless");
    for (size_t i = 0; i < G_N_ELEMENTS(defaults); i++)
        add_default_setting(&conf, "%s", defaults[i]);
    for (size_t i = 0; sandbox->accounting && i < G_N_ELEMENTS(accounting_defaults); i++)
        add_default_setting(&conf, "%s", accounting_defaults[i]);
    add_default_setting(&conf, "MaxNodeCount=%" G_GINT64_FORMAT,
                        MAX_MACHINES + nm_site_count_placeholder_nodes(config->settings, 1));
    add_gres_types(&conf, config->settings);
    add_partitions(&conf, config->settings);
    return g_string_free(conf.text, false);
}
