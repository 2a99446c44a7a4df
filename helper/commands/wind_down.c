/* `nodemgr wind-down`: pauses launches, releases the capacity holds and retires every instance. */
#include "helper/base/output.h"
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"
#include "helper/config/config.h"

#include <stdio.h>

constexpr int POLL_INTERVAL_US = G_USEC_PER_SEC / 2;

/* An instance count of 0 is reliable only if the helper is active and every provider has completed
 * a list call since that provider's last error. */
static bool is_instance_count_reliable(const nm_status_t *status)
{
    NM_EACH (const nm_provider_status_t, provider, status->providers)
        if (!provider->listed_s || provider->error_s > provider->listed_s)
            return false;
    return status->active;
}

/* Describes the wind-down's first unmet condition, or returns NULL if the wind-down is complete. A
 * status->edited_job_count of 0 is accepted only if status->last_pass_s >= MIN_PASS_S. */
static char *describe_wind_down_progress(const nm_status_t *status, int64_t min_pass_s)
{
    int64_t node_count = 0;
    NM_EACH (const nm_instance_count_t, group, status->instance_counts)
        node_count += group->count;
    if (node_count)
        return g_strdup_printf("%s left", nm_format_count_with_noun(node_count, "node").str);
    if (!is_instance_count_reliable(status))
        return g_strdup("0 nodes left, but a provider cannot be listed");
    if (status->edited_job_count)
        return g_strdup_printf("%s left to restore",
                               nm_format_count_with_noun(status->edited_job_count, "job").str);
    if (status->last_pass_s < min_pass_s)
        return g_strdup("0 nodes left, but Slurm's jobs have not been read since the request");
    return NULL;
}

static void wait_for_wind_down(double timeout_s, GError **error)
{
    g_autoptr(nm_settings_t) settings =
        nm_helper_send_query("settings", NULL, &nm_settings_schema, error);
    if (!settings)
        return;
    /* Under a job admission policy, the submit hook may have edited a job since the last pass, so
     * wait for a pass that starts after the current second. */
    int64_t min_pass_s =
        nm_config_has_admission_policy(settings) ? g_get_real_time() / G_USEC_PER_SEC + 1 : 0;
    g_autoptr(GTimer) timer = g_timer_new();
    for (g_autofree char *printed = NULL;; g_usleep(POLL_INTERVAL_US)) {
        g_autoptr(nm_status_t) status =
            nm_helper_send_query("status", NULL, &nm_status_schema, error);
        if (!status)
            return;
        g_autofree char *remaining = describe_wind_down_progress(status, min_pass_s);
        if (!remaining)
            break;
        if (g_timer_elapsed(timer, NULL) >= timeout_s) {
            g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                        "--timeout of %gs expired with %s; the wind-down continues, see "
                        "nodemgr-status",
                        timeout_s, remaining);
            return;
        }
        if (g_strcmp0(remaining, printed) != 0)
            printf("%s.\n", remaining);
        nm_string_replace_value(&printed, remaining);
        fflush(stdout);
    }
    puts("No instance is left, and no job is edited. Run 'nodemgr resume' to launch nodes again.");
}

int nm_command_run_wind_down(int argc, char **argv, GError **error)
{
    gboolean no_wait = false;
    g_autofree char *timeout = NULL;
    const GOptionEntry entries[] = {
        {"no-wait", 0, 0, G_OPTION_ARG_NONE, &no_wait, "Return immediately", NULL},
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &timeout, "Fail if incomplete after TIME", "TIME"},
        {},
    };
    nm_syntax_t syntax = {
        .summary =
            "Stops launching nodes, releases the holds, retires every node as its jobs end,\n"
            "and waits until no instance is left and every edited job is restored. No job\n"
            "is ended.",
        .options = entries,
    };
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    double timeout_s = G_MAXDOUBLE;
    if (timeout && !nm_quantity_parse_seconds(timeout, &timeout_s, error)) {
        g_prefix_error(error, "--timeout: ");
        return NM_ERROR_INPUT;
    }
    if (nm_helper_send_command("wind_down", &nm_query_schema, NULL, error) && !no_wait)
        wait_for_wind_down(timeout_s, error);
    return 0;
}
