/* Checks of the partitions in slurm.conf. */
#include "helper/base/quantity.h"
#include "helper/site/diagnostics.h"

#include <string.h>

#define DEFAULT_TIME "1:00:00"
#define MAX_TIME "1-00:00:00"

/* A corrected copy of a partition's statement. All problems of one partition are combined into one
 * finding with one replacement line. */
typedef struct {
    nm_statement_t *statement;
    nm_severity_t severity;
    GString *problems;
} partition_fix_t;

static bool is_finite_time(const char *time)
{
    return time && !nm_regex_is_full_match("(?i)infinite|unlimited|none|-1", time);
}

static bool has_all_nodes(const nm_statement_t *partition)
{
    return nm_regex_is_full_match("(?i)all", nm_statement_get_field(partition, "Nodes") ?: "");
}

/* Returns true if PARTITION includes every node that has FEATURE. */
static bool has_feature_nodes(const nm_site_t *site, const nm_statement_t *partition,
                              const char *feature)
{
    g_auto(GStrv) names = g_strsplit(nm_statement_get_field(partition, "Nodes") ?: "", ",", -1);
    for (char **name = names; *name; name++) {
        const nm_statement_t *node_set = nm_site_find_statement(site, "NodeSet", *name);
        const char *set_feature = node_set ? nm_statement_get_field(node_set, "Feature") : NULL;
        if (set_feature &&
            (g_str_equal(set_feature, feature) || g_str_equal(set_feature, NM_FEATURE)))
            return true;
    }
    return has_all_nodes(partition);
}

static void add_partition_fix(partition_fix_t *fix, nm_severity_t severity, const char *problem,
                              const char *key, const char *value)
{
    nm_statement_set_field(fix->statement, key, value);
    fix->severity = MAX(fix->severity, severity);
    g_string_append_printf(fix->problems, "%s%s", fix->problems->len ? "; " : "", problem);
}

static void suggest_partition_line(nm_finding_t *finding, const nm_statement_t *existing,
                                   const nm_statement_t *statement)
{
    g_autofree char *fields = g_strjoinv(" ", statement->fields);
    nm_finding_suggest_line(finding, existing, "PartitionName=%s %s", statement->value, fields);
}

/* Returns a DefMemPerCPU value with which jobs can use every CPU: the minimum usable_mib per CPU
 * over PARTITION's offers, at most 4000, and rounded down to a multiple of 100 if above 100. */
static char *format_default_memory_per_cpu(const nm_settings_t *settings, const char *partition)
{
    int64_t mib = 4000;
    NM_EACH (const nm_offer_t, offer, settings->offers)
        if (nm_strv_contains(offer->partitions, partition))
            mib = MIN(mib, offer->usable_mib / offer->cpus);
    return g_strdup_printf("%" PRId64, mib > 100 ? mib / 100 * 100 : MAX(mib, 1));
}

static void fix_time_and_memory_defaults(partition_fix_t *fix, const nm_site_t *site,
                                         const nm_config_t *config, bool is_new)
{
    const nm_statement_t *statement = fix->statement;
    bool has_max = is_finite_time(nm_statement_get_field(statement, "MaxTime"));
    bool has_default = is_finite_time(nm_statement_get_field(statement, "DefaultTime"));
    if (!has_max && !has_default)
        add_partition_fix(fix, NM_SEVERITY_WARNING,
                          config->settings->budgets->len
                              ? "a job without --time cannot use a cloud node under a budget"
                              : "a job without --time may be billed indefinitely",
                          "DefaultTime", DEFAULT_TIME);
    if (!has_max && !has_default && is_new)
        nm_statement_set_field(fix->statement, "MaxTime", MAX_TIME);

    bool has_memory = nm_statement_get_field(statement, "DefMemPerCPU") ||
                      nm_statement_get_field(statement, "DefMemPerNode") ||
                      (!is_new && (nm_site_get_setting(site, "DefMemPerCPU") ||
                                   nm_site_get_setting(site, "DefMemPerNode")));
    g_autofree char *mib = format_default_memory_per_cpu(config->settings, statement->value);
    if (!has_memory)
        add_partition_fix(fix, NM_SEVERITY_WARNING,
                          "a job without --mem may allocate all of a node's memory", "DefMemPerCPU",
                          mib);
}

static void check_node_set(const nm_site_t *site, const char *feature, GPtrArray *findings)
{
    if (!nm_site_find_statement(site, "NodeSet", feature))
        nm_finding_suggest_line(
            nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "slurm.conf",
                                    "no NodeSet selects the nodes with the feature %s", feature),
            NULL, "NodeSet=%s Feature=%s", feature, feature);
}

static void check_cloud_partition(const nm_site_t *site, const nm_config_t *config,
                                  const char *name, GPtrArray *findings)
{
    const nm_statement_t *existing = nm_site_find_statement(site, "PartitionName", name);
    g_autoptr(nm_statement_t) statement =
        existing ? nm_statement_copy(existing) : nm_statement_new();
    g_autoptr(GString) problems = g_string_new(NULL);
    partition_fix_t fix = {statement, NM_SEVERITY_OK, problems};
    nm_string_replace_value(&statement->value, name);

    g_autofree char *feature = g_strconcat(NM_PARTITION_FEATURE, name, NULL);
    if (!has_feature_nodes(site, statement, feature)) {
        const char *node_list = nm_statement_get_field(statement, "Nodes") ?: "";
        g_autofree char *nodes = g_strconcat(node_list, *node_list ? "," : "", feature, NULL);
        check_node_set(site, feature, findings);
        add_partition_fix(&fix, NM_SEVERITY_FAILED, "Nodes does not include the cloud nodes",
                          "Nodes", nodes);
    }
    fix_time_and_memory_defaults(&fix, site, config, !existing);
    if (!existing) {
        nm_statement_set_field(statement, "SuspendTime", "INFINITE");
        suggest_partition_line(nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "slurm.conf",
                                                       "there is no partition %s", name),
                               NULL, statement);
    } else if (fix.severity != NM_SEVERITY_OK)
        suggest_partition_line(nm_findings_add_finding(findings, fix.severity, "slurm.conf",
                                                       "in partition %s, %s", name, problems->str),
                               existing, statement);
}

static void check_unmanaged_partition(const nm_site_t *site, const nm_statement_t *existing,
                                      GPtrArray *findings)
{
    if (!has_all_nodes(existing))
        return;
    g_autoptr(GString) node_list = g_string_new(NULL);
    NM_EACH (const nm_statement_t, node, site->statements)
        if (nm_statement_has_key(node, "NodeName"))
            g_string_append_printf(node_list, "%s%s", node_list->len ? "," : "", node->value);
    g_autoptr(nm_statement_t) statement = nm_statement_copy(existing);
    nm_statement_set_field(statement, "Nodes", node_list->len ? node_list->str : "\"\"");
    suggest_partition_line(
        nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "slurm.conf",
                                "partition %s has Nodes=ALL, so its jobs would run on paid nodes",
                                existing->value),
        existing, statement);
}

/* Returns true if Slurm's power saving would suspend nodemgr's nodes in the partition NAME. A node
 * uses the longest SuspendTime of its partitions, even if it registers after slurmctld starts.
 * SuspendExcParts is ignored here, because it covers only nodes that existed when slurmctld
 * started. */
static bool is_subject_to_power_saving(const nm_site_t *site, const char *name)
{
    g_autofree char *feature = g_strconcat(NM_PARTITION_FEATURE, name, NULL);
    bool finite = is_finite_time(nm_site_get_setting(site, "SuspendTime"));
    NM_EACH (const nm_statement_t, partition, site->statements) {
        const char *time = nm_statement_get_field(partition, "SuspendTime");
        if (!time || !nm_statement_has_key(partition, "PartitionName") ||
            !(g_str_equal(partition->value, name) || has_feature_nodes(site, partition, feature)))
            continue;
        if (!is_finite_time(time))
            return false;
        finite = true;
    }
    return finite && nm_site_find_statement(site, "PartitionName", name);
}

/* Suggests a separate hidden partition with SuspendTime=INFINITE for nodemgr's nodes, because
 * setting that on a partition that also has static nodes would disable their power saving. */
static void check_power_saving(const nm_site_t *site, const nm_settings_t *settings,
                               GPtrArray *findings)
{
    NM_EACH (const nm_partition_policy_t, partition, settings->partitions) {
        if (!is_subject_to_power_saving(site, partition->name))
            continue;
        check_node_set(site, NM_FEATURE, findings);
        nm_finding_suggest_line(
            nm_findings_add_finding(findings, NM_SEVERITY_FAILED, "slurm.conf",
                                    "power saving would suspend nodemgr's nodes in partition %s",
                                    partition->name),
            NULL,
            "PartitionName=nodemgr_awake Nodes=" NM_FEATURE
            " Hidden=YES State=INACTIVE SuspendTime=INFINITE");
        return;
    }
}

static void check_access_enforcement(const nm_site_t *site, const nm_partition_policy_t *policy,
                                     GPtrArray *findings)
{
    static const char *const access_keys[] = {"AllowAccounts", "DenyAccounts", "AllowQos",
                                              "DenyQos"};
    const nm_statement_t *partition = nm_site_find_statement(site, "PartitionName", policy->name);
    const char *access_key = *policy->burst_accounts ? "burst_accounts" : NULL;
    for (size_t i = 0; partition && i < G_N_ELEMENTS(access_keys); i++)
        if (!nm_regex_is_full_match("(?i)all",
                                    nm_statement_get_field(partition, access_keys[i]) ?: "ALL"))
            access_key = access_keys[i];
    if (access_key &&
        !nm_regex_is_full_match("(?i).*(associations|limits|safe|qos|wckeys|all|1|2).*",
                                nm_site_get_setting(site, "AccountingStorageEnforce") ?: ""))
        nm_finding_set_remediation(
            nm_findings_add_finding(
                findings, NM_SEVERITY_WARNING, "slurm.conf",
                "partition %s: %s is not enforced, because a user may specify any account or QOS",
                policy->name, access_key),
            "set AccountingStorageEnforce=associations,qos, which needs slurmdbd, or use the "
            "partition's AllowGroups");
}

void nm_site_check_partitions(const nm_site_t *site, const nm_config_t *config, GPtrArray *findings)
{
    NM_EACH (const nm_statement_t, partition, site->statements)
        if (nm_statement_has_key(partition, "PartitionName") &&
            !nm_settings_find_partition(config->settings, partition->value))
            check_unmanaged_partition(site, partition, findings);
    NM_EACH (const nm_partition_policy_t, policy, config->settings->partitions) {
        check_cloud_partition(site, config, policy->name, findings);
        check_access_enforcement(site, policy, findings);
    }
    check_power_saving(site, config->settings, findings);
}
