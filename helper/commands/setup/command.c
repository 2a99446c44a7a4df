/* `nodemgr setup`: writes an initial configuration and prints the required slurm.conf lines. */
#include "helper/base/files.h"
#include "helper/base/output.h"
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/commands/commands.h"
#include "helper/commands/config_options.h"
#include "helper/commands/setup/config_template.h"
#include "helper/site/diagnostics.h"
#include "helper/site/plugin_diagnostics.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

G_GNUC_PRINTF(1, 2) static void print_comment(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *string = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    *string = g_ascii_toupper(*string);
    g_autofree char *wrapped = nm_output_wrap_string(string, nm_output_get_terminal_width() - 2);
    g_auto(GStrv) lines = g_strsplit(wrapped, "\n", 0);
    nm_finding_print_unwrapped_lines("# ", lines);
}

static nm_config_t *load_config_from_strings(const char *conf_path, const char *conf,
                                             const char *sizes_path, const char *sizes,
                                             GError **error)
{
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    g_hash_table_insert(files, g_strdup(conf_path), g_bytes_new(conf, strlen(conf)));
    g_hash_table_insert(files, g_strdup(sizes_path), g_bytes_new(sizes, strlen(sizes)));
    return nm_config_load_source(&(nm_config_source_t){.conf_path = conf_path, .files = files},
                                 error);
}

/* Writes STRING to PATH with umask 022, because the helper's user must be able to read PATH. */
static bool write_config_file(const char *path, const char *string, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);
    umask(022);
    g_mkdir_with_parents(directory, 0755);
    if (!g_file_set_contents(path, string, -1, error))
        return false;
    print_comment("Wrote %s.", path);
    return true;
}

/* OPERANDS are the provider name and its KEY=VALUE options. No file is written unless the entire
 * configuration is valid. */
static nm_config_t *write_initial_config(const nm_site_t *site, const char *conf_path,
                                         char **operands, const char *partition, GError **error)
{
    const nm_config_template_t *template =
        nm_config_template_find_driver_template(operands[0], error);
    g_autoptr(GString) missing_options = g_string_new(NULL);
    g_autofree char *provider_group =
        template
            ? nm_config_template_render_provider(template, operands + 1, missing_options, error)
            : NULL;
    if (!provider_group)
        return NULL;
    g_autofree char *sizes_path = nm_file_resolve_path(conf_path, "sizes.yaml");
    if (g_file_test(conf_path, G_FILE_TEST_EXISTS) || g_file_test(sizes_path, G_FILE_TEST_EXISTS)) {
        nm_quantity_set_input_error(
            error,
            "%s or its sizes.yaml exists; move or remove both, or run 'nodemgr "
            "setup' alone for the slurm.conf lines",
            conf_path);
        return NULL;
    }
    g_autofree char *sizes = nm_config_template_render_sizes(template);
    g_autofree char *conf = nm_config_template_render_conf(site, partition, provider_group);
    /* If required provider options are missing, validate a copy of `conf` that uses the local
     * provider instead. The suggested slurm.conf lines do not depend on the provider. */
    g_autofree char *complete_conf = nm_config_template_render_conf(
        site, partition, missing_options->len ? "local = {};" : provider_group);
    g_autoptr(nm_config_t) config =
        load_config_from_strings(conf_path, complete_conf, sizes_path, sizes, error);
    if (!config)
        g_prefix_error(error, "no file was written, because the configuration is invalid: ");
    if (!config || !write_config_file(sizes_path, sizes, error) ||
        !write_config_file(conf_path, conf, error))
        return NULL;
    if (missing_options->len)
        print_comment("Fill in the provider's %s.", missing_options->str);
    return g_steal_pointer(&config);
}

/* Everything except slurm.conf lines is printed as a comment, so that the output can be pasted into
 * slurm.conf. */
static void print_slurm_conf_changes(const nm_site_t *site, const nm_config_t *config)
{
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func(nm_finding_free);
    if (nm_site_check_plugin(site, findings)->severity == NM_SEVERITY_OK)
        g_ptr_array_set_size(findings, 0);
    nm_site_check_settings(site, config, findings);
    nm_site_check_nodes(site, config, findings);
    nm_site_check_partitions(site, config, findings);
    NM_EACH (const nm_finding_t, finding, findings) {
        putchar('\n');
        print_comment("%s, since %s.", finding->remediation, finding->message);
        nm_finding_print_unwrapped_lines("#   ", finding->commands);
        nm_finding_print_unwrapped_lines("", finding->lines);
    }
    putchar('\n');
    print_comment(findings->len ? "Then copy the new slurm.conf to every host, and run:"
                                : "slurm.conf has all required settings. Next, run:");
    puts("#   systemctl restart nodemgr-helper slurmctld\n#   nodemgr doctor");
}

int nm_command_run_setup(int argc, char **argv, GError **error)
{
    g_auto(nm_config_options_t) source = {};
    g_autofree char *partition = NULL;
    const GOptionEntry options[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &source.conf_path,
         "Write this nodemgr.conf, and sizes.yaml beside it", "FILE"},
        {"partition", 0, 0, G_OPTION_ARG_STRING, &partition,
         "Launch nodes for this new or existing partition (default: cloud)", "NAME"},
        {},
    };
    nm_syntax_t syntax = {
        "[PROVIDER [KEY=VALUE...]]",
        "Writes an initial configuration for ec2, gce, azure, openstack or exec, and prints\nthe "
        "lines that slurm.conf needs. Without a provider, it only prints those.",
        options, NULL};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    const char *conf_path = source.conf_path ?: nm_config_get_default_path();
    if (argc < 2 && (partition || !g_file_test(conf_path, G_FILE_TEST_EXISTS)))
        return nm_quantity_set_input_error(
            error, "name a provider, as in 'nodemgr setup ec2'; see --help");
    if (partition && !nm_regex_is_full_match("[A-Za-z][A-Za-z0-9_-]*", partition))
        return nm_quantity_set_input_error(
            error, "--partition takes a letter, then letters, digits, '_' and '-'; got '%s'",
            partition);

    g_autoptr(nm_site_t) site = nm_site_read_slurm_conf(error);
    if (!site) {
        g_prefix_error(error, "run this on the Slurm controller: ");
        return NM_ERROR_FAILED;
    }
    g_autoptr(nm_config_t) config =
        argc < 2 ? nm_config_options_load_config(&source, error)
                 : write_initial_config(site, conf_path, argv + 1, partition ?: "cloud", error);
    if (config)
        print_slurm_conf_changes(site, config);
    return 0;
}
