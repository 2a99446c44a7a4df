/* Checks the features of the site nodes, which NodeName lines in slurm.conf define. */
#include "helper/site/diagnostics.h"
#include "helper/site/scontrol.h"
#include "shared/model/job_restriction.h"
#include "shared/resources/admission_rules.h"
#include "shared/resources/node_profile.h"

/* The union of the nodes that the Nodes fields of the partitions passed to select_partition_nodes
 * select. */
typedef struct {
    bool has_partition;
    bool has_all_nodes;
    GHashTable *names;
    GPtrArray *features; /* features of the selected node sets; borrowed */
} node_selection_t;

static void node_selection_clear(node_selection_t *selection)
{
    g_hash_table_unref(selection->names);
    g_ptr_array_unref(selection->features);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(node_selection_t, node_selection_clear)

/* Returns the key under which NODE lists its features; Slurm accepts Feature and Features. */
static const char *get_features_key(const nm_statement_t *node)
{
    for (char **field = node->fields; *field; field++)
        if (g_ascii_strncasecmp(*field, "Feature", strlen("Feature")) == 0)
            return (*field)[strlen("Feature")] == '=' ? "Feature" : "Features";
    return nm_statement_get_field(node, "Feature") ? "Feature" : "Features";
}

static const char *get_features(const nm_statement_t *node)
{
    return nm_statement_get_field(node, get_features_key(node)) ?: "";
}

static void select_hostlist(node_selection_t *selection, const char *hostlist)
{
    selection->has_all_nodes |= g_ascii_strcasecmp(hostlist, "ALL") == 0;
    g_auto(GStrv) names = nm_scontrol_expand_hostlist(hostlist);
    for (char **name = names; *name; name++)
        g_hash_table_add(selection->names, g_strdup(*name));
}

static void select_partition_nodes(node_selection_t *selection, const nm_site_t *site,
                                   const char *nodes)
{
    selection->has_partition = true;
    select_hostlist(selection, nodes);
    NM_EACH (const nm_statement_t, node_set, site->statements) {
        /* Removing the node set's name ensures that each node set is expanded only once. */
        if (!nm_statement_has_key(node_set, "NodeSet") ||
            !g_hash_table_remove(selection->names, node_set->value))
            continue;
        select_hostlist(selection, nm_statement_get_field(node_set, "Nodes") ?: "");
        const char *feature = nm_statement_get_field(node_set, "Feature");
        if (feature)
            g_ptr_array_add(selection->features, (char *)feature);
    }
}

/* Returns true if SELECTION has one of the nodes that the statement NODE defines. */
static bool is_node_selected(const node_selection_t *selection, const nm_statement_t *node)
{
    bool selected = selection->has_all_nodes;
    NM_EACH (const char, feature, selection->features)
        selected |= nm_comma_list_has_item(get_features(node), feature);
    if (selected || !g_hash_table_size(selection->names))
        return selected;
    g_auto(GStrv) names = nm_scontrol_expand_hostlist(node->value);
    for (char **name = names; *name; name++)
        selected |= g_hash_table_contains(selection->names, *name);
    return selected;
}

static void check_node_features(const nm_statement_t *node, const node_selection_t *with_policy,
                                const node_selection_t *with_spot, GPtrArray *findings)
{
    const char *features = get_features(node);
    bool lacks_site = !nm_comma_list_has_item(features, NM_SITE_FEATURE);
    bool lacks_on_demand = !nm_comma_list_has_item(features, NM_ON_DEMAND_FEATURE) &&
                           !nm_comma_list_has_item(features, NM_SPOT_FEATURE);
    nm_finding_t *finding = NULL;
    if (lacks_site && is_node_selected(with_policy, node))
        finding = nm_findings_add_finding(
            findings, NM_SEVERITY_FAILED, "slurm.conf",
            "NodeName=%s lacks the feature " NM_SITE_FEATURE ", so the cloud nodes of its "
            "partitions that a budget, burst_accounts or the spot rule covers are not used",
            node->value);
    else if (lacks_site && with_policy->has_partition)
        finding = nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "slurm.conf",
                                          "NodeName=%s lacks the feature " NM_SITE_FEATURE
                                          ", so a restricted job that lists its "
                                          "partition and a cloud partition cannot use it",
                                          node->value);
    else if (lacks_on_demand && is_node_selected(with_spot, node))
        finding = nm_findings_add_finding(findings, NM_SEVERITY_WARNING, "slurm.conf",
                                          "NodeName=%s lacks the feature " NM_ON_DEMAND_FEATURE
                                          ", so a job with --constraint=" NM_ON_DEMAND_FEATURE
                                          " cannot use it",
                                          node->value);
    else
        return;

    g_autofree char *new_features =
        g_strconcat(features, lacks_site ? "," NM_SITE_FEATURE : "",
                    lacks_on_demand ? "," NM_ON_DEMAND_FEATURE : "", NULL);
    g_autoptr(nm_statement_t) statement = nm_statement_copy(node);
    nm_statement_set_field(statement, get_features_key(node), new_features + !*features);
    g_autofree char *fields = g_strjoinv(" ", statement->fields);
    nm_finding_suggest_line(finding, node, "NodeName=%s %s", node->value, fields);
}

/* Returns true if NODES, a partition's Nodes field, names a NodeSet that selects nodemgr's nodes by
 * feature. Returns false for "ALL", because nm_site_check_partitions already suggests replacing
 * Nodes=ALL. */
static bool has_managed_node_set(const nm_site_t *site, const char *nodes)
{
    NM_EACH (const nm_statement_t, node_set, site->statements) {
        const char *feature = nm_statement_get_field(node_set, "Feature") ?: "";
        if (nm_statement_has_key(node_set, "NodeSet") &&
            nm_comma_list_has_item(nodes, node_set->value) &&
            (g_str_equal(feature, NM_FEATURE) || g_str_has_prefix(feature, NM_PARTITION_FEATURE)))
            return true;
    }
    return false;
}

/* Returns the nodes of the partitions whose rules satisfy PREDICATE. */
static node_selection_t select_nodes(const nm_site_t *site, const nm_settings_t *settings,
                                     bool (*predicate)(const nm_partition_rules_t *))
{
    node_selection_t selection = {
        .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .features = g_ptr_array_new(),
    };
    NM_EACH (const nm_statement_t, statement, site->statements) {
        if (!nm_statement_has_key(statement, "PartitionName"))
            continue;
        const char *nodes = nm_statement_get_field(statement, "Nodes") ?: "";
        nm_partition_t partition = {.name = statement->value,
                                    .lacks_managed_nodes = !has_managed_node_set(site, nodes)};
        nm_partition_rules_t rules = nm_partition_get_rules(&partition, settings);
        if (predicate(&rules))
            select_partition_nodes(&selection, site, nodes);
    }
    return selection;
}

static bool has_spot_offer(const nm_partition_rules_t *rules)
{
    return rules->has_spot_offer;
}

static bool has_access_policy(const nm_partition_rules_t *rules)
{
    return rules->has_access_policy;
}

bool nm_site_has_nodes_under_access_policy(const nm_site_t *site, const nm_settings_t *settings)
{
    g_auto(node_selection_t) selection = select_nodes(site, settings, has_access_policy);
    NM_EACH (const nm_statement_t, node, site->statements)
        if (nm_statement_has_key(node, "NodeName") && is_node_selected(&selection, node))
            return true;
    return false;
}

void nm_site_check_nodes(const nm_site_t *site, const nm_config_t *config, GPtrArray *findings)
{
    g_auto(node_selection_t) with_policy =
        select_nodes(site, config->settings, nm_partition_rules_has_policy);
    g_auto(node_selection_t) with_spot = select_nodes(site, config->settings, has_spot_offer);
    NM_EACH (const nm_statement_t, node, site->statements)
        if (nm_statement_has_key(node, "NodeName"))
            check_node_features(node, &with_policy, &with_spot, findings);
}
