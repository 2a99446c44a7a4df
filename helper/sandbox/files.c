/* Writes a sandbox's configuration files and scripts before its daemons start. */
#include "helper/drivers/local/local.h"
#include "helper/join/join.h"
#include "helper/sandbox/sandbox.h"

#include "helper/site/install_prefix.inc"

#include <sys/stat.h>

#define DEFAULT_CONFIG_PATH NM_SANDBOX_DIR "/nodemgr.conf"

static const char default_config[] = "cluster = \"sandbox\";\n"
                                     "sizes = \"sizes.yaml\";\n"
                                     "state_dir = \"" NM_SANDBOX_DIR "/ledger\";\n"
                                     "hosts_file = \"/etc/hosts\";\n"
                                     "limits = { max_nodes = 250; };\n";

static const char example_sizes[] =
    "defaults: {idle: 10s}\n"
    "sizes:\n"
    "  - {name: small, cpus: 2, memory: 8GB, disk: 50GB, price: 0.10}\n"
    "  - {name: medium, cpus: 8, memory: 32GB, disk: 50GB, price: 0.36}\n"
    "  - {name: large, cpus: 32, memory: 128GB, disk: 200GB, price: 1.40}\n"
    "  - {name: highmem, cpus: 8, memory: 64GB, disk: 50GB, price: 0.50}\n"
    "  - {name: gpu, cpus: 8, memory: 32GB, disk: 50GB, gpus: \"a10g:1\", price: 1.20}\n";

static const char start_script[] = {
#embed "start.sh" suffix(, 0)
};
static const char machine_script[] = {
#embed "machine.sh" suffix(, 0)
};
static const char control_script[] = {
#embed "sandboxctl.sh" suffix(, 0)
};

static bool write_file(const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(NM_SANDBOX_DIR, name, NULL);
    g_autofree char *directory = g_path_get_dirname(path);
    g_mkdir_with_parents(directory, 0755);
    return g_file_set_contents(path, text, -1, error) &&
           chmod(path, g_str_has_prefix(text, "#!") ? 0755 : 0644) == 0;
}

static bool copy_slurm_files(char *const *paths, GError **error)
{
    for (; paths && *paths; paths++) {
        g_autofree char *text = NULL;
        g_autoptr(GError) read_error = NULL;
        if (!g_file_get_contents(*paths, &text, NULL, &read_error)) {
            g_set_error_literal(error, NM_ERROR, NM_ERROR_INPUT, read_error->message);
            return false;
        }
        g_autofree char *base = g_path_get_basename(*paths);
        if (g_str_equal(base, "slurm.conf")) {
            g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                        "%s would lead the sandbox to the real cluster's files; give the lines "
                        "that you need with --slurm",
                        *paths);
            return false;
        }
        g_autofree char *name = g_build_filename("slurm", base, NULL);
        if (!write_file(name, text, error))
            return false;
    }
    return true;
}

/* A --config file may belong to a real cluster, so its cluster name, ledger, hosts file and DNS
 * hook are overridden. */
static GStrv build_overrides(const nm_sandbox_t *sandbox, bool configless)
{
    g_autoptr(GStrvBuilder) overrides = g_strv_builder_new();
    if (configless)
        g_strv_builder_add(overrides, "conf_server=controller");
    if (sandbox->config_path) {
        g_strv_builder_add(overrides, "cluster=sandbox");
        g_strv_builder_add(overrides, "dns_hook=/bin/true");
        g_strv_builder_add(overrides, "state_dir=" NM_SANDBOX_DIR "/ledger");
        g_strv_builder_add(overrides, "hosts_file=/etc/hosts");
    }
    if (sandbox->sizes_path) {
        g_autofree char *sizes = g_strconcat("sizes=", sandbox->sizes_path, NULL);
        g_strv_builder_add(overrides, sizes);
    }
    for (char **override = sandbox->overrides; override && *override; override++)
        g_strv_builder_add(overrides, *override);
    return g_strv_builder_end(overrides);
}

static void append_array_element(GString *script, const char *array, const char *value)
{
    g_autofree char *quoted = g_shell_quote(value);
    g_string_append_printf(script, "%s+=(%s)\n", array, quoted);
}

/* Returns the contents of lib/settings.sh, which assigns the variables that the sandbox's scripts
 * read. */
static char *format_script_settings(const nm_sandbox_t *sandbox, const nm_config_source_t *source,
                                    const nm_config_t *config)
{
    GString *script = g_string_new(NULL);
    nm_shell_append_assignment(script, "address", NM_SANDBOX_ADDRESS);
    nm_shell_append_assignment(script, "backup_address",
                               sandbox->backup ? NM_SANDBOX_BACKUP_ADDRESS : "");
    nm_shell_append_assignment(script, "accounting", sandbox->accounting ? "yes" : "");
    nm_shell_append_assignment(script, "slurm_user", config->slurm_user);
    nm_shell_append_assignment(script, "prefix", config->settings->prefix);
    nm_shell_append_assignment(script, "bin_dir", BIN_DIR);
    nm_shell_append_assignment(script, "sbin_dir", SBIN_DIR);
    nm_shell_append_assignment(script, "plugin_dir", PLUGIN_DIR);
    append_array_element(script, "helper_options", "--config");
    append_array_element(script, "helper_options", source->conf_path);
    for (char *const *override = source->overrides; *override; override++) {
        append_array_element(script, "helper_options", "--set");
        append_array_element(script, "helper_options", *override);
    }
    for (const nm_option_t *option = nm_local_driver.options; option->name; option++)
        if (option->type != NM_OPTION_STRING && option->type != NM_OPTION_STRING_LIST)
            append_array_element(script, "faults", option->name);
    return g_string_free(script, false);
}

static bool write_default_config(const nm_sandbox_t *sandbox, GError **error)
{
    const char *providers = "providers = { local = {}; };\n";
    for (char **override = sandbox->overrides; override && *override; override++)
        if (g_str_has_prefix(*override, "providers."))
            providers = "";
    g_autofree char *text = g_strconcat(default_config, providers, NULL);
    return write_file("nodemgr.conf", text, error) &&
           (sandbox->sizes_path || write_file("sizes.yaml", example_sizes, error));
}

static bool has_bootstrap_commands(const nm_config_t *config)
{
    NM_EACH (const nm_offer_t, offer, config->settings->offers) {
        const nm_launch_template_t *launch_template =
            g_hash_table_lookup(config->launch_templates, offer->id);
        if (*launch_template->bootstrap || launch_template->ready)
            return true;
    }
    return false;
}

static void print_warnings(const nm_sandbox_t *sandbox, const nm_config_t *config)
{
    if (!sandbox->bootstrap && has_bootstrap_commands(config))
        g_printerr("The sizes' bootstrap and ready lines are skipped: they would run on this "
                   "host's files and disks. --bootstrap runs them.\n");
    NM_EACH (const nm_provider_config_t, provider, config->providers)
        if (provider->driver != &nm_local_driver)
            g_printerr("Provider %s is not simulated, and no network outside the sandbox can be "
                       "reached.\n",
                       provider->name);
}

bool nm_sandbox_write_files(const nm_sandbox_t *sandbox, GError **error)
{
    if (!sandbox->config_path && !write_default_config(sandbox, error))
        return false;
    g_auto(GStrv) first_overrides = build_overrides(sandbox, false);
    nm_config_source_t source = {
        .conf_path = sandbox->config_path ?: DEFAULT_CONFIG_PATH,
        .overrides = first_overrides,
    };
    g_autoptr(nm_config_t) config = nm_config_load_source(&source, error);
    g_autofree char *slurm_conf =
        config ? nm_sandbox_build_slurm_conf(sandbox, config, error) : NULL;
    if (!slurm_conf)
        return false;
    g_auto(GStrv) overrides = build_overrides(sandbox, sandbox->config_path && config->conf_server);
    source.overrides = overrides;
    print_warnings(sandbox, config);

    g_setenv("NODEMGR_SANDBOX", NM_SANDBOX_DIR, true);
    g_setenv("NODEMGR_CONF", source.conf_path, true);
    g_autofree char *override_lines = g_strjoinv("\n", overrides);
    g_setenv("NODEMGR_SET", override_lines, true);
    g_setenv("NODEMGR_SOCKET", NM_SANDBOX_DIR "/helper.sock", true);
    g_setenv("NODEMGR_SKIP_SITE_LINES", sandbox->bootstrap ? "" : "yes", true);
    g_setenv("SLURM_CONF", NM_SANDBOX_DIR "/slurm/slurm.conf", true);

    g_autofree char *settings = format_script_settings(sandbox, &source, config);
    return write_file("lib/settings.sh", settings, error) &&
           write_file("lib/start.sh", start_script, error) &&
           write_file("lib/machine.sh", machine_script, error) &&
           write_file("bin/sandboxctl", control_script, error) &&
           write_file("slurm/slurm.conf", slurm_conf, error) &&
           copy_slurm_files(sandbox->slurm_files, error);
}
