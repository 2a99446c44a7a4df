#include "helper/join/join.h"

#include "shared/model/snapshot.h"

#include <string.h>

#define SETTINGS_MARKER "#@settings\n"

static const char script_source[] = {
#embed "join.sh" suffix(, 0)
};

void nm_shell_append_assignment(GString *script, const char *variable, const char *value)
{
    g_autofree char *quoted = g_shell_quote(value ?: "");
    g_string_append_printf(script, "%s=%s\n", variable, quoted);
}

static void assign_number(GString *script, const char *variable, int64_t value)
{
    g_string_append_printf(script, "%s=%" G_GINT64_FORMAT "\n", variable, value);
}

static void assign_list(GString *script, const char *variable, const char *separator, GStrv items)
{
    g_autofree char *value = items ? g_strjoinv(separator, items) : NULL;
    nm_shell_append_assignment(script, variable, value);
}

/* Appends the gpus, gpu_type and other_gres variables for GRES_LIST to SCRIPT. join.sh detects the
 * GPU devices itself, and registers other_gres as configured. */
static void assign_gres(GString *script, const GPtrArray *gres_list)
{
    g_autoptr(GPtrArray) other_resources = g_ptr_array_new();
    const char *gpu_type = NULL;
    NM_EACH (nm_gres_t, gres, gres_list) {
        if (g_str_equal(gres->name, "gpu"))
            gpu_type = gres->type;
        else
            g_ptr_array_add(other_resources, gres);
    }
    g_autofree char *other_gres = nm_gres_format_list(other_resources);
    assign_number(script, "gpus", nm_gres_get_count(gres_list, "gpu", NULL));
    nm_shell_append_assignment(script, "gpu_type", gpu_type);
    nm_shell_append_assignment(script, "other_gres", other_gres);
}

/* Returns SCRIPT without comments, because clouds limit the size of user data. */
static char *strip_comments(const char *script)
{
    g_autoptr(GRegex) comment = g_regex_new("^ *# .*\n", G_REGEX_MULTILINE, 0, NULL);
    return g_regex_replace_literal(comment, script, -1, 0, "", 0, NULL);
}

char *nm_join_build_script(const nm_config_t *config, const nm_offer_t *offer,
                           const nm_driver_t *driver)
{
    const nm_launch_template_t *launch_template =
        g_hash_table_lookup(config->launch_templates, offer->id);
    g_autofree char *template = strip_comments(script_source);
    const char *marker = strstr(template, SETTINGS_MARKER);
    GString *script = g_string_new_len(template, marker - template);

    nm_shell_append_assignment(script, "prefix", config->settings->prefix);
    nm_shell_append_assignment(script, "conf_server", config->conf_server);
    assign_list(script, "features", ",", offer->features);
    assign_gres(script, offer->gres);
    assign_list(script, "bootstrap", "\n", launch_template->bootstrap);
    nm_shell_append_assignment(script, "ready", launch_template->ready);
    nm_shell_append_assignment(script, "failed_feature", NM_FAILED_FEATURE);
    nm_shell_append_assignment(script, "notice_reason", NM_NOTICE_REASON);
    assign_number(script, "orphan_s", config->orphan_timeout_s);
    /* site_s, the deadline for the bootstrap and ready commands, is 80% of boot_timeout_s, so that
     * join.sh has time to report a command that hangs. */
    assign_number(script, "site_s", MIN(config->settings->boot_timeout_s, G_MAXINT32) * 4 / 5);

    g_autofree char *functions = driver->build_join_functions(launch_template->options);
    g_string_append_printf(script, "%s\n%s", functions, marker + strlen(SETTINGS_MARKER));
    return g_string_free(script, false);
}
