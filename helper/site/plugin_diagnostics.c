#include "helper/site/plugin_diagnostics.h"

#include "helper/base/files.h"
#include "helper/site/scontrol.h"

#include "helper/site/install_prefix.inc"

#include <stdlib.h>
#include <string.h>

#define PLUGIN_FILE "job_submit_nodemgr.so"
constexpr int MAX_PLUGIN_KIB = 65536;

/* Returns the Slurm version in the plugin_name string of the plugin at PATH, or 0 if there is none.
 * Searches the file's bytes instead of loading the plugin, which needs symbols that only slurmctld
 * has. */
static int read_plugin_slurm_version(const char *path)
{
    static const char marker[] = "nodemgr for Slurm 0x";
    g_autoptr(GBytes) contents = nm_file_read_contents(path, MAX_PLUGIN_KIB, NULL);
    size_t length = 0;
    const char *bytes = contents ? g_bytes_get_data(contents, &length) : NULL;
    const char *found = length ? memmem(bytes, length, marker, strlen(marker)) : NULL;
    if (!found)
        return 0;
    found += strlen(marker);
    g_autofree char *digits = g_strndup(found, MIN(6, bytes + length - found));
    return (int)g_ascii_strtoll(digits, NULL, 16);
}

/* Suggests a symbolic link to the plugin in preference to adding PLUGIN_DIR to PluginDir, because
 * Slurm fails on any host that lacks one of the PluginDir directories. */
static nm_finding_t *report_missing_plugin(const nm_site_t *site, GPtrArray *findings)
{
    nm_finding_t *finding =
        nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "plugin",
                                PLUGIN_FILE " is not in PluginDir, %s", site->plugin_dirs);
    if (!g_file_test(PLUGIN_DIR "/" PLUGIN_FILE, G_FILE_TEST_EXISTS)) {
        nm_finding_set_remediation(finding,
                                   "install the package nodemgr-slurm-plugin, or run make install");
        return finding;
    }
    g_autofree char *link_command =
        g_strdup_printf("ln -sf " PLUGIN_DIR "/" PLUGIN_FILE " %.*s/",
                        (int)strcspn(site->plugin_dirs, ":"), site->plugin_dirs);
    g_autofree char *alternative =
        g_strconcat("# or, only if every host has that directory: PluginDir=", site->plugin_dirs,
                    ":" PLUGIN_DIR, NULL);
    nm_finding_set_remediation(finding, "link the plugin into PluginDir");
    g_strfreev(finding->commands);
    finding->commands = g_strdupv((char *[]){link_command, alternative, NULL});
    return finding;
}

static nm_finding_t *check_worker_executable(const char *path, const char *slurm_version,
                                             GPtrArray *findings)
{
    g_autofree char *real_path = realpath(path, NULL);
    g_autofree char *directory = g_path_get_dirname(real_path ?: path);
    g_autofree char *worker = g_build_filename(directory, "nodemgr-worker", NULL);
    if (g_file_test(worker, G_FILE_TEST_IS_EXECUTABLE))
        return nm_findings_add_finding(findings, NM_SEVERITY_OK, "plugin",
                                       "%s is built for Slurm %s", path, slurm_version);
    nm_finding_t *finding = nm_findings_add_finding(
        findings, NM_SEVERITY_FAILED, "plugin",
        "%s cannot run %s, so no node will be launched or retired", path, worker);
    nm_finding_set_remediation(
        finding,
        "install both files, and link the plugin into Slurm's plugin directory; do not copy it");
    return finding;
}

const nm_finding_t *nm_site_check_plugin(const nm_site_t *site, GPtrArray *findings)
{
    g_autofree char *slurm_version = nm_scontrol_format_slurm_version((int)site->version);
    g_autofree char *stale_path = NULL;
    g_auto(GStrv) directories = g_strsplit(site->plugin_dirs, ":", -1);
    for (char **directory = directories; *directory; directory++) {
        g_autofree char *path = g_build_filename(*directory, PLUGIN_FILE, NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        if (read_plugin_slurm_version(path) == site->version)
            return check_worker_executable(path, slurm_version, findings);
        stale_path = stale_path ?: g_steal_pointer(&path);
    }
    if (!stale_path)
        return report_missing_plugin(site, findings);
    int version = read_plugin_slurm_version(stale_path);
    g_autofree char *plugin_version =
        version ? nm_scontrol_format_slurm_version(version) : g_strdup("unknown");
    nm_finding_t *finding = nm_findings_add_finding(
        findings, NM_SEVERITY_FAILED, "plugin",
        "%s is built for Slurm %s, and %s is installed: slurmctld will not start with it",
        stale_path, plugin_version, slurm_version);
    nm_finding_set_remediation(finding, "before you restart slurmctld, rebuild the plugin against "
                                        "this Slurm, or remove nodemgr from JobSubmitPlugins");
    return finding;
}
