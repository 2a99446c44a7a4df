#include "helper/commands/config_options.h"

#include "helper/base/output.h"

#include <stdio.h>

const GOptionEntry *nm_config_options_init_entries(nm_config_options_t *options)
{
    const GOptionEntry entries[G_N_ELEMENTS(options->entries)] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &options->conf_path, "Read this nodemgr.conf",
         "FILE"},
        {"sizes", 0, 0, G_OPTION_ARG_FILENAME, &options->sizes_path,
         "Read these sizes, as YAML or a catalog CSV", "FILE"},
        {"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->overrides,
         "Override a nodemgr.conf path or a defaults.FIELD", "KEY=VALUE"},
        {},
    };
    return memcpy(options->entries, entries, sizeof entries);
}

void nm_config_options_clear(nm_config_options_t *options)
{
    g_free(options->conf_path);
    g_free(options->sizes_path);
    g_strfreev(options->overrides);
}

bool nm_config_options_has_values(const nm_config_options_t *options)
{
    return options->conf_path || options->sizes_path || options->overrides;
}

nm_config_t *nm_config_options_load_config(const nm_config_options_t *options, GError **error)
{
    bool uses_site_config = !options->conf_path && !options->sizes_path;
    g_auto(GStrv) environment_overrides =
        g_strsplit(uses_site_config ? g_getenv("NODEMGR_SET") ?: "" : "", "\n", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **override = environment_overrides; *override; override++)
        g_strv_builder_add(builder, *override);
    for (char **override = options->overrides; override && *override; override++)
        g_strv_builder_add(builder, *override);
    g_auto(GStrv) overrides = g_strv_builder_end(builder);
    nm_config_source_t source = {
        .conf_path = uses_site_config ? nm_config_get_default_path() : options->conf_path,
        .sizes_path = options->sizes_path,
        .overrides = overrides,
        .providers_only = options->providers_only,
    };
    return nm_config_load_source(&source, error);
}

void nm_config_print_notes(const nm_config_t *config)
{
    NM_EACH (const char, note, config->notes) {
        g_autofree char *sanitized_note = nm_output_sanitize_string(note);
        printf("Note: %s\n", sanitized_note);
    }
}
