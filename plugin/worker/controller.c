#include "plugin/worker/controller.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

/* True if ENTRY, a comma-separated list, has this host's full name, its short name or "localhost".
 * slurmctld matches SlurmctldHost in the same way. */
static bool has_local_host_name(const char *entry)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    g_autofree char *short_host = g_strndup(host, strcspn(host, "."));
    g_auto(GStrv) names = g_strsplit(entry, ",", -1);
    return nm_strv_contains(names, host) || nm_strv_contains(names, short_host) ||
           nm_strv_contains(names, "localhost");
}

/* The primary controller is the first SlurmctldHost that responds to a ping. Submitting a test job
 * cannot identify it reliably, because a site's own submit plugin can reject the job before this
 * plugin is called. */
bool nm_controller_is_primary(const slurm_conf_t *conf, GError **error)
{
    if (conf->control_cnt <= 1)
        return true;
    for (uint32_t i = 0; i < conf->control_cnt; i++)
        if (slurm_ping(i) == SLURM_SUCCESS)
            return has_local_host_name(conf->control_machine[i]);
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "no SlurmctldHost responds to a ping");
    return false;
}
