#include "helper/site/scontrol.h"

#include "shared/base/error.h"

#include <string.h>

/* Returns the program's stdout. If IGNORE_STATUS, a non-zero exit status is accepted when stdout is
 * not empty. */
static char *run_program(const char *const *argv, bool ignore_status, GError **error)
{
    g_autofree char *output = NULL;
    g_autofree char *error_output = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output,
                      &error_output, &status, error))
        return NULL;
    if (!status || (ignore_status && *output))
        return g_steal_pointer(&output);
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%s failed: %s", argv[0],
                g_strstrip(*error_output ? error_output : output));
    return NULL;
}

char *nm_scontrol_run_command(const char *command, const char *entity, const char *name,
                              GError **error)
{
    return run_program((const char *[]){"scontrol", "--oneliner", command, entity, name, NULL},
                       false, error);
}

GStrv nm_scontrol_expand_hostlist(const char *hostlist)
{
    if (!strchr(hostlist, '['))
        return g_strsplit(hostlist, ",", -1);
    g_autofree char *names = nm_scontrol_run_command("show", "hostnames", hostlist, NULL);
    return g_strsplit(names ? g_strchomp(names) : "", "\n", -1);
}

bool nm_scontrol_ping_controller(GError **error)
{
    g_autofree char *output = run_program((const char *[]){"scontrol", "ping", NULL}, true, error);
    bool is_up = output && strstr(output, " UP");
    if (output && !is_up)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%.*s", (int)strcspn(output, "\n"), output);
    return is_up;
}

/* Finds the plugin directory by running ldd on scontrol, because libslurmfull is installed in that
 * directory. Unlike `scontrol show config`, ldd does not need a running controller. */
char *nm_scontrol_find_plugin_dir(GError **error)
{
    g_autofree char *program = g_find_program_in_path("scontrol");
    g_autofree char *libraries = run_program((const char *[]){"ldd", program, NULL}, false, error);
    char *directory =
        libraries ? nm_regex_extract_group(libraries, "=> (/\\S+)/libslurmfull") : NULL;
    if (libraries && !directory)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "cannot determine Slurm's plugin directory; set PluginDir in slurm.conf");
    return directory;
}

char *nm_regex_extract_group(const char *output, const char *pattern)
{
    g_auto(GStrv) parts = g_regex_split_simple(pattern, output, G_REGEX_RAW, 0);
    return g_strv_length(parts) > 1 ? g_strdup(parts[1]) : NULL;
}

int nm_scontrol_parse_slurm_version(const char *string)
{
    g_auto(GStrv) parts =
        g_regex_split_simple("(\\d{2})\\.(\\d{2})\\.(\\d{1,2})", string, G_REGEX_RAW, 0);
    int version = 0;
    for (guint i = 1; i <= 3 && i < g_strv_length(parts); i++)
        version = version << 8 | (int)g_ascii_strtoll(parts[i], NULL, 10);
    return version;
}

char *nm_scontrol_format_slurm_version(int version)
{
    return g_strdup_printf("%d.%02d.%d", version >> 16, version >> 8 & 0xff, version & 0xff);
}
