#include "helper/commands/doctor/slurm.h"

#include "helper/site/diagnostics.h"
#include "helper/site/plugin_diagnostics.h"
#include "helper/site/scontrol.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

/* The slurm.conf keys that nodemgr depends on and whose values `scontrol show config` prints
 * unmodified. */
static const char *const compared_keys[] = {"JobSubmitPlugins", "MaxNodeCount", "SelectType",
                                            "PluginDir"};

static char *get_running_setting(const char *config, const char *key)
{
    g_autofree char *pattern = g_strconcat("(?m)^", key, " *= (.*)$", NULL);
    return nm_regex_extract_group(config, pattern) ?: g_strdup("");
}

static bool is_changed_since_start(const nm_site_t *site, const char *key, const char *running)
{
    const char *configured = nm_site_get_setting(site, key);
    /* Slurm raises MaxNodeCount to at least the number of static nodes. */
    if (configured && g_str_equal(key, "MaxNodeCount"))
        return MAX(g_ascii_strtoll(configured, NULL, 10), site->static_node_count) !=
               g_ascii_strtoll(running, NULL, 10);
    return configured && *configured && !g_str_has_suffix(running, configured);
}

/* Returns true if the controller responds. */
static bool check_controller(const nm_site_t *site, GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *config = nm_scontrol_ping_controller(&error)
                                  ? nm_scontrol_run_command("show", "config", NULL, &error)
                                  : NULL;
    if (!config) {
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "slurmctld", "%s",
                                    error->message),
            "fix the failures above, run 'systemctl restart slurmctld', and read its log");
        return false;
    }
    g_autoptr(GString) changed = g_string_new(NULL);
    g_autofree char *version = get_running_setting(config, "SLURM_VERSION");
    if (nm_scontrol_parse_slurm_version(version) != site->version)
        g_string_append(changed, ", release");
    for (size_t i = 0; i < G_N_ELEMENTS(compared_keys); i++) {
        g_autofree char *running = get_running_setting(config, compared_keys[i]);
        if (is_changed_since_start(site, compared_keys[i], running))
            g_string_append_printf(changed, ", %s", compared_keys[i]);
    }
    if (changed->len)
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "slurmctld",
                                    "still running with the old %s", changed->str + 2),
            "once nothing above has failed, run 'systemctl restart slurmctld'; 'scontrol "
            "reconfigure' can stop it when MaxNodeCount has changed");
    else
        nm_findings_add_finding(findings, NM_SEVERITY_OK, "slurmctld", "version %s responds",
                                version);
    return true;
}

/* Returns the set of accounts in slurmctld's associations. The set is empty without slurmdbd, or if
 * PrivateData may hide accounts from this user. */
static GHashTable *list_accounts(const nm_site_t *site)
{
    GHashTable *accounts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (geteuid() != 0 && nm_site_get_setting(site, "PrivateData"))
        return accounts;
    g_autofree char *output = nm_scontrol_run_command("show", "assoc_mgr", "flags=assoc", NULL);
    g_autoptr(GRegex) regex = g_regex_new(" Account=(.*?) UserName=", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, output ?: "", 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_hash_table_add(accounts, g_match_info_fetch(match, 1));
    return accounts;
}

static bool is_name_unknown(const nm_budget_t *budget, GHashTable *accounts)
{
    if (budget->scope == NM_SCOPE_FLEET || g_str_equal(budget->name, NM_DEFAULT_BUDGET_NAME))
        return false;
    if (budget->scope == NM_SCOPE_USER)
        return !getpwnam(budget->name);
    return g_hash_table_size(accounts) && !g_hash_table_contains(accounts, budget->name);
}

static void check_budget_names(const nm_site_t *site, const GPtrArray *budgets, GPtrArray *findings)
{
    g_autoptr(GHashTable) accounts = NULL;
    NM_EACH (const nm_budget_t, budget, budgets) {
        if (budget->scope == NM_SCOPE_ACCOUNT && !accounts)
            accounts = list_accounts(site);
        const char *scope = nm_budget_scope_names[budget->scope];
        if (is_name_unknown(budget, accounts))
            nm_finding_set_remediation(
                nm_findings_add_finding(
                    findings, NM_SEVERITY_WARNING, "limits",
                    "limits.%s_budgets has an entry for '%s', and there is no such %s", scope,
                    budget->name, scope),
                "correct the name in nodemgr.conf, or remove the entry");
    }
}

void nm_doctor_check_slurm(const nm_config_t *config, GPtrArray *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(nm_site_t) site = nm_site_read_slurm_conf(&error);
    if (!site) {
        nm_finding_set_remediation(
            nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "slurm", "%s", error->message),
            "correct that line; or run this on the controller, with scontrol in PATH, and with "
            "SLURM_CONF if the file is elsewhere");
        return;
    }
    if (site->version < NM_SLURM_VERSION(22, 5, 0))
        nm_finding_set_remediation(nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "slurm",
                                                           "this release has no dynamic nodes"),
                                   "upgrade to Slurm 22.05 or later");
    nm_site_check_plugin(site, findings);
    guint initial_count = findings->len;
    if (config) {
        nm_site_check_settings(site, config, findings);
        nm_site_check_nodes(site, config, findings);
        nm_site_check_partitions(site, config, findings);
        if (findings->len == initial_count)
            nm_findings_add_finding(findings, NM_SEVERITY_OK, "slurm.conf",
                                    "%s has all required settings", site->path);
    }
    if (check_controller(site, findings) && config)
        check_budget_names(site, config->settings->budgets, findings);
}
