#include "helper/commands/doctor/fleet.h"

#include "helper/base/output.h"
#include "helper/commands/helper_client.h"
#include "helper/providers/call_result.h"
#include "helper/site/diagnostics.h"
#include "shared/protocol/message.h"

/* `nodemgr doctor` may run while the helper is still starting, so it waits up to this timeout. */
constexpr int STARTUP_TIMEOUT_S = 10;

static const char *const backoff_remediations[] = {
    [NM_FAILURE_CAPACITY] = "allow more zones or sizes, or wait for the next retry",
    [NM_FAILURE_QUOTA] =
        "request a higher quota from the cloud, or lower the size's max; then run 'nodemgr resume'",
    [NM_FAILURE_BOOT] = "find the step that fails with 'nodemgr doctor --launch SIZE'",
    [NM_FAILURE_PROVIDER] =
        "check the provider's options and permissions; then run 'nodemgr resume'",
};

static void check_helper_status(const nm_status_t *status, GPtrArray *findings)
{
    if (g_strcmp0(status->version, PACKAGE_VERSION) != 0)
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "helper",
                                    "version %s is running, but %s is installed", status->version,
                                    PACKAGE_VERSION),
            "run 'systemctl restart nodemgr-helper'");
    for (char **problem = status->problems; *problem; problem++)
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "helper", "%s", *problem),
            "see 'nodemgr-status --events' and 'journalctl -u nodemgr-helper'");
    if (status->pause_reason)
        nm_finding_set_remediation(nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "helper",
                                                           "launches are paused: %s",
                                                           status->pause_reason),
                                   "after a pause or a wind-down, run 'nodemgr resume'");
    if (!status->active)
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "helper",
                                    "passive: no request has been received from the plugin"),
            "unless this is a standby controller, restart slurmctld with the plugin; both must use "
            "the socket %s",
            nm_message_get_socket_path());
    else if (!*status->problems)
        nm_findings_add_finding(findings, NM_SEVERITY_OK, "helper",
                                "responds at %s, and receives requests from the plugin",
                                nm_message_get_socket_path());
}

nm_status_t *nm_doctor_check_helper(bool wait_for_plugin, GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    nm_status_t *status =
        nm_helper_wait_for_startup(NULL, wait_for_plugin ? STARTUP_TIMEOUT_S : 0, false, &error);
    if (status)
        check_helper_status(status, findings);
    else
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "helper", "%s", error->message),
            "run 'systemctl restart nodemgr-helper', and read 'journalctl -u nodemgr-helper'");
    return status;
}

/* Lists the provider's machines. Returns the error message, or NULL on success. */
static char *probe_provider(const nm_config_t *config, const nm_provider_config_t *settings)
{
    g_auto(nm_call_result_t) result = {.schema = &nm_machine_schema};
    nm_provider_t *provider =
        settings->driver->open(settings->options, config->cluster, &result.error);
    if (provider) {
        settings->driver->list(provider, nm_call_result_store_response, &result);
        nm_call_result_wait_for_response(&result);
        settings->driver->close(provider);
    }
    return result.error ? g_strdup(result.error->message) : NULL;
}

static const nm_provider_status_t *find_provider_status(const nm_status_t *status, const char *name)
{
    if (status)
        NM_EACH (const nm_provider_status_t, provider_status, status->providers)
            if (g_str_equal(provider_status->name, name) &&
                (provider_status->listed_s || provider_status->error))
                return provider_status;
    return NULL;
}

void nm_doctor_check_providers(const nm_config_t *config, const nm_status_t *status,
                               GPtrArray *findings)
{
    NM_EACH (const nm_provider_config_t, provider, config->providers) {
        const nm_provider_status_t *provider_status = find_provider_status(status, provider->name);
        g_autofree char *error_message = !provider_status ? probe_provider(config, provider)
                                         : provider_status->retry_s
                                             ? g_strdup(provider_status->error)
                                             : NULL;
        if (error_message)
            nm_finding_set_remediation(
                nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "provider", "%s: %s",
                                        provider->name, error_message),
                "check its options in nodemgr.conf, and that the helper's user has the "
                "credentials; variables go in /etc/nodemgr/environment");
        else
            nm_findings_add_finding(findings, NM_SEVERITY_OK, "provider",
                                    "%s lists instances, with %s credentials", provider->name,
                                    provider_status ? "the helper's" : "your own");
    }
    if (status)
        NM_EACH (const nm_offer_backoff_t, backoff, status->offer_backoffs)
            nm_finding_set_remediation(
                nm_findings_add_finding(
                    findings, NM_SEVERITY_WARNING, nm_failure_type_names[backoff->failure_type],
                    "%s, %s ago: %s", backoff->offer,
                    nm_format_duration(status->now_s - backoff->failed_s).str, backoff->message),
                "%s", backoff_remediations[backoff->failure_type]);
}

static void check_offer_prices(const nm_settings_t *settings, GPtrArray *findings)
{
    const nm_offer_t *example = NULL;
    int64_t over_limit_count = 0;
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        if (nm_config_is_offer_over_price_limit(settings, offer) ||
            !nm_fleet_limits_is_job_price_allowed(settings, offer->price)) {
            example = example ?: offer;
            over_limit_count++;
        }
    }
    if (example)
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "limits",
                                    "%s, such as %s, would exceed limits.max_price_per_hour or "
                                    "limits.max_job_price_per_hour with one node",
                                    nm_format_count_with_noun(over_limit_count, "offer").str,
                                    example->id),
            "raise the limit, or remove the size: jobs that need it stay pending indefinitely");
}

static void check_min_nodes(const nm_settings_t *settings, GPtrArray *findings)
{
    const nm_fleet_limits_t limits = nm_settings_get_fleet_limits(settings);
    g_autoptr(nm_fleet_usage_t) usage = nm_config_compute_min_usage(settings);
    /* `offer` only selects the size whose `max` is checked. The sizes reader rejects a `min` above
     * `max`, so any offer gives the same result. */
    const nm_offer_t *offer = settings->offers->pdata[0];
    nm_fleet_limit_t limit = nm_fleet_limits_find_exceeded_limit(&limits, usage, offer);
    if (limit == NM_FLEET_LIMIT_NONE)
        return;
    g_autofree char *excess = nm_fleet_limits_format_violation(&limits, usage, limit, offer);
    nm_finding_set_remediation(nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "limits",
                                                       "the sizes' min values are too high: %s",
                                                       excess),
                               "lower a min, or raise the limit");
}

void nm_doctor_check_fleet_limits(const nm_config_t *config, GPtrArray *findings)
{
    const nm_settings_t *settings = config->settings;
    bool has_billable_provider = false;
    NM_EACH (const nm_provider_config_t, provider, config->providers)
        has_billable_provider |= provider->driver->is_billable;
    if (has_billable_provider && settings->max_price == NM_UNLIMITED)
        nm_finding_set_remediation(nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "limits",
                                                           "the fleet's hourly price has no limit"),
                                   "set limits.max_price_per_hour in nodemgr.conf");
    if (has_billable_provider && !nm_budgets_find_entry(settings->budgets, NM_SCOPE_FLEET, NULL))
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "limits", "there is no budget"),
            "set limits.budget in nodemgr.conf, such as \"500/month\"");
    check_offer_prices(settings, findings);
    check_min_nodes(settings, findings);
    if (nm_site_compute_max_fleet_cpus(settings) != NM_UNLIMITED)
        nm_findings_add_finding(
            findings, NM_SEVERITY_OK, "limits",
            "the fleet limits allow up to %s and %s; the cloud's quota should too",
            nm_format_count_with_noun(nm_site_compute_max_fleet_nodes(settings), "node").str,
            nm_format_count_with_noun(nm_site_compute_max_fleet_cpus(settings), "CPU").str);
}

/* Describes the fleet limit that one launch of OFFER would exceed, or returns NULL. For max_nodes
 * and max_price, the lower of the values in STATUS and SETTINGS applies, because --set or --config
 * may raise the value in SETTINGS above the running helper's. */
static char *find_exceeded_limit(const nm_status_t *status, const nm_settings_t *settings,
                                 const nm_offer_t *offer)
{
    const nm_fleet_limits_t limits = {.max_nodes = MIN(status->max_nodes, settings->max_nodes),
                                      .max_price = MIN(status->max_price, settings->max_price)};
    g_autoptr(nm_fleet_usage_t) usage = nm_fleet_usage_new();
    NM_EACH (const nm_instance_count_t, group, status->instance_counts)
        nm_fleet_usage_add_nodes(usage, group->size, group->state, group->count, 0);
    usage->price = status->price;
    nm_fleet_usage_add_launch(usage, offer);
    nm_fleet_limit_t limit = nm_fleet_limits_find_exceeded_limit(&limits, usage, offer);
    return nm_fleet_limits_format_violation(&limits, usage, limit, offer);
}

/* Returns the reason why OFFER cannot be launched now, or NULL. */
static char *find_rejection_reason(const nm_status_t *status, const nm_settings_t *settings,
                                   const nm_offer_t *offer)
{
    if (status->freeze_reason || status->pause_reason)
        return g_strdup(status->freeze_reason ?: status->pause_reason);
    if (status->nodes_hidden)
        return g_strdup("PrivateData hides the fleet from this user; run the command as root");
    if (status->budget_period && status->budget_spent >= status->budget)
        return g_strdup_printf("limits.budget=%s is spent", nm_format_money(status->budget).str);
    return find_exceeded_limit(status, settings, offer);
}

bool nm_doctor_check_launch_preconditions(const nm_config_t *config, const nm_offer_t *offer,
                                          GError **error)
{
    g_autoptr(nm_status_t) status =
        nm_helper_wait_for_startup(NULL, STARTUP_TIMEOUT_S, false, error);
    if (!status || !nm_helper_require_active_mode(status, error)) {
        g_prefix_error(error, "launch rejected because the fleet is unknown: ");
        return false;
    }
    g_autofree char *reason = find_rejection_reason(status, config->settings, offer);
    if (reason)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "launch rejected: %s", reason);
    return !reason;
}
