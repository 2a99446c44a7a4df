#include "helper/site/diagnostics.h"

#include "helper/base/quantity.h"
#include "helper/site/scontrol.h"
#include "shared/resources/node_profile.h"
#include "shared/resources/subrequest.h"

#include <string.h>

constexpr int ASSUMED_MAX_NODES = 1000;
constexpr int DEFAULT_MAX_JOB_COUNT = 10000;
constexpr int MAX_SUGGESTED_JOB_COUNT = 500000;
constexpr int MAX_BACKFILL_INTERVAL_S = 10;

typedef struct {
    const nm_site_t *site;
    const nm_config_t *config;
    GPtrArray *findings;
} check_context_t;

void nm_finding_suggest_line(nm_finding_t *finding, const nm_statement_t *existing,
                             const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_strfreev(finding->lines);
    finding->lines = g_strdupv((char *[]){line, NULL});
    if (existing)
        nm_finding_set_remediation(finding, "replace %s at %s", existing->key, existing->location);
    else
        nm_finding_set_remediation(finding, "add to slurm.conf");
}

/* Returns an upper bound on the node count, or on the CPU count if COUNT_CPUS. Each fleet limit is
 * applied to the offer that maximizes the count. */
static int64_t compute_fleet_bound(const nm_settings_t *settings, bool count_cpus)
{
    double node_limit_bound = 0, price_limit_bound = 0, size_max_bound = 0;
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        double per_node = count_cpus ? offer->cpus : 1;
        node_limit_bound = MAX(node_limit_bound, per_node * settings->max_nodes);
        price_limit_bound =
            MAX(price_limit_bound, offer->price && settings->max_price != NM_UNLIMITED
                                       ? per_node * settings->max_price / offer->price
                                       : G_MAXDOUBLE);
        size_max_bound += per_node * offer->max;
    }
    double bound = MIN(node_limit_bound, MIN(price_limit_bound, size_max_bound));
    return bound > G_MAXINT32 ? NM_UNLIMITED : (int64_t)bound;
}

int64_t nm_site_compute_max_fleet_nodes(const nm_settings_t *settings)
{
    return compute_fleet_bound(settings, false);
}

int64_t nm_site_compute_max_fleet_cpus(const nm_settings_t *settings)
{
    return compute_fleet_bound(settings, true);
}

/* Each partition set has two classes of placeholder node, with up to max_job_nodes nodes each. The
 * count is doubled because outdated placeholder nodes remain until their replacements exist. */
int64_t nm_site_count_placeholder_nodes(const nm_settings_t *settings, int spare_set_count)
{
    g_autoptr(GHashTable) partition_sets =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    NM_EACH (const nm_offer_t, offer, settings->offers)
        g_hash_table_add(partition_sets, g_strjoinv(",", offer->partitions));
    return (g_hash_table_size(partition_sets) + spare_set_count) * 2 * 2 * settings->max_job_nodes;
}

static const char *get_setting(const check_context_t *context, const char *key)
{
    return nm_site_get_setting(context->site, key) ?: "";
}

static int64_t get_integer_setting(const check_context_t *context, const char *key)
{
    return g_ascii_strtoll(get_setting(context, key), NULL, 10);
}

static void suggest_setting(const check_context_t *context, nm_finding_t *finding, const char *key,
                            const char *value)
{
    nm_finding_suggest_line(finding, nm_site_find_statement(context->site, key, NULL), "%s=%s", key,
                            value);
}

static void suggest_integer_setting(const check_context_t *context, nm_finding_t *finding,
                                    const char *key, int64_t number)
{
    g_autofree char *value = g_strdup_printf("%" PRId64, number);
    suggest_setting(context, finding, key, value);
}

/* Suggests KEY's current list, minus the items that match REMOVE_PATTERN, plus NEW_ITEMS. */
static void suggest_list_setting(const check_context_t *context, nm_finding_t *finding,
                                 const char *key, const char *remove_pattern, const char *new_items)
{
    g_autoptr(GString) list = g_string_new(NULL);
    g_auto(GStrv) items = g_strsplit(get_setting(context, key), ",", -1);
    for (char **item = items; *item; item++)
        if (**item && !nm_regex_is_full_match(remove_pattern, *item))
            g_string_append_printf(list, "%s,", *item);
    suggest_setting(context, finding, key, g_string_append(list, new_items)->str);
}

#define ADD_FAILURE(...)                                                                           \
    nm_findings_add_finding(context->findings, NM_SEVERITY_FAILED, "slurm.conf", __VA_ARGS__)
#define ADD_WARNING(...)                                                                           \
    nm_findings_add_finding(context->findings, NM_SEVERITY_WARNING, "slurm.conf", __VA_ARGS__)

/* Suggests nodemgr as the last item of JobSubmitPlugins, so that it receives each job after the
 * site's plugins have modified the job. */
static void check_submit_plugins(const check_context_t *context)
{
    if (!nm_regex_is_full_match("(.*,)?(job_submit/)?nodemgr(,.*)?",
                                get_setting(context, "JobSubmitPlugins")))
        suggest_list_setting(context, ADD_FAILURE("JobSubmitPlugins does not include nodemgr"),
                             "JobSubmitPlugins", "", "nodemgr");
    else if (nm_config_has_admission_policy(context->config->settings) &&
             !nm_regex_is_full_match("(.*,)?(job_submit/)?nodemgr,?",
                                     get_setting(context, "JobSubmitPlugins")))
        suggest_list_setting(
            context,
            ADD_WARNING("nodemgr is not last in JobSubmitPlugins, so a later plugin can "
                        "change a job after its admission"),
            "JobSubmitPlugins", "(job_submit/)?nodemgr", "nodemgr");
}

static void check_select_type(const check_context_t *context)
{
    const char *type = get_setting(context, "SelectType");
    if (*type ? strstr(type, "cons_tres") != NULL
              : context->site->version >= NM_SLURM_VERSION(23, 11, 0))
        return;
    suggest_setting(context,
                    ADD_FAILURE("dynamic nodes need select/cons_tres, and Slurm discards all jobs "
                                "when SelectType changes, so wait until the queue is empty"),
                    "SelectType", "select/cons_tres");
    const char *parameters = get_setting(context, "SelectTypeParameters");
    if (*parameters && !nm_regex_is_full_match("(?i).*CR_(CPU|Core|Socket).*", parameters))
        suggest_list_setting(
            context,
            ADD_FAILURE(
                "select/cons_tres needs CR_CPU, CR_Core or CR_Socket in SelectTypeParameters"),
            "SelectTypeParameters", "(?i)CR_Memory", "CR_Core_Memory");
}

static void check_node_count(const check_context_t *context)
{
    const nm_settings_t *settings = context->config->settings;
    int64_t static_count = context->site->static_node_count,
            limit = get_integer_setting(context, "MaxNodeCount");
    int64_t cloud_count = nm_site_compute_max_fleet_nodes(settings),
            placeholder_count = nm_site_count_placeholder_nodes(settings, 0);
    cloud_count = cloud_count == NM_UNLIMITED ? ASSUMED_MAX_NODES : cloud_count;
    if (limit >= static_count + cloud_count + placeholder_count)
        return;
    nm_finding_t *finding = nm_findings_add_finding(
        context->findings, limit <= static_count ? NM_SEVERITY_FAILED : NM_SEVERITY_WARNING,
        "slurm.conf",
        "MaxNodeCount=%" PRId64 " is too low for %" PRId64 " static nodes, %" PRId64
        " cloud nodes and %" PRId64 " placeholder nodes",
        limit, static_count, cloud_count, placeholder_count);
    /* Changing MaxNodeCount requires a slurmctld restart, so suggested_count allows for twice
     * cloud_count and one more partition set. */
    int64_t suggested_count =
        static_count + 2 * cloud_count + nm_site_count_placeholder_nodes(settings, 1);
    suggest_integer_setting(context, finding, "MaxNodeCount",
                            MIN(nm_integer_divide_round_up(suggested_count, 500) * 500, 65533));
}

static void check_job_count(const check_context_t *context)
{
    int64_t cpus = nm_site_compute_max_fleet_cpus(context->config->settings);
    int64_t limit = get_integer_setting(context, "MaxJobCount") ?: DEFAULT_MAX_JOB_COUNT;
    if (cpus != NM_UNLIMITED && limit < MIN(2 * cpus, MAX_SUGGESTED_JOB_COUNT))
        suggest_integer_setting(
            context,
            ADD_WARNING("the fleet limits allow %" PRId64 " CPUs, and MaxJobCount=%" PRId64
                        " is too low for a queue that uses them all",
                        cpus, limit),
            "MaxJobCount",
            MIN(nm_integer_divide_round_up(2 * cpus, 1000) * 1000, MAX_SUGGESTED_JOB_COUNT));
}

static void check_node_communication(const check_context_t *context)
{
    if (get_integer_setting(context, "TreeWidth") != 65533)
        suggest_integer_setting(
            context,
            ADD_WARNING("with TreeWidth below 65533, a slurmd may fail to forward a "
                        "message to a dynamic node"),
            "TreeWidth", 65533);
    if (context->config->conf_server &&
        !strcasestr(get_setting(context, "SlurmctldParameters"), "enable_configless"))
        suggest_list_setting(
            context,
            ADD_FAILURE("conf_server is set, and SlurmctldParameters lacks enable_configless"),
            "SlurmctldParameters", "", "enable_configless");
    if (strcasestr(get_setting(context, "SlurmctldParameters"), "cloud_dns") &&
        !context->config->dns_hook && !context->config->hosts_file)
        nm_finding_set_remediation(ADD_FAILURE("with cloud_dns, Slurm resolves nodes by name, and "
                                               "the cloud nodes' names are not published"),
                                   "remove cloud_dns from SlurmctldParameters, or set dns_hook or "
                                   "hosts_file in nodemgr.conf");
}

static void check_backfill(const check_context_t *context)
{
    if (strstr(get_setting(context, "SchedulerType"), "builtin"))
        suggest_setting(context,
                        ADD_WARNING("without backfill, one blocked job prevents later jobs from "
                                    "starting on their new nodes"),
                        "SchedulerType", "sched/backfill");
    g_autofree char *digits = nm_regex_extract_group(get_setting(context, "SchedulerParameters"),
                                                     "(?i)bf_interval=(-?\\d+)");
    int64_t interval_s =
        digits ? g_ascii_strtoll(digits, NULL, 10) : NM_DEFAULT_BACKFILL_INTERVAL_S;
    bool is_interval_long = interval_s < 0 || interval_s > MAX_BACKFILL_INTERVAL_S;
    /* A pending job that is restricted to busy site nodes blocks Slurm's main scheduler for the
     * rest of its partition, and hundreds of such jobs exhaust bf_max_job_test, so backfill never
     * reaches later jobs. */
    bool can_starve_jobs =
        !nm_regex_is_full_match("(?i).*bf_max_job_(user|user_part|assoc)=[1-9].*",
                                get_setting(context, "SchedulerParameters")) &&
        nm_site_has_nodes_under_access_policy(context->site, context->config->settings);
    if (!is_interval_long && !can_starve_jobs)
        return;

    /* Report is_interval_long and can_starve_jobs in one finding, because both remediations replace
     * the SchedulerParameters line. */
    g_autoptr(GString) problems = g_string_new(NULL);
    if (is_interval_long)
        g_string_printf(problems,
                        "a paid node may idle until the next backfill, and bf_interval is %" PRId64
                        "%s",
                        interval_s, can_starve_jobs ? "; " : "");
    if (can_starve_jobs)
        g_string_append(problems, "without bf_max_job_user, jobs that may not use cloud nodes can "
                                  "keep backfill from reaching other users' jobs");
    const char *new_items = !can_starve_jobs   ? "bf_interval=5"
                            : is_interval_long ? "bf_interval=5,bf_max_job_user=50"
                                               : "bf_max_job_user=50";
    g_autofree char *replaced_items =
        g_strconcat("(?i)", is_interval_long ? "bf_interval=.*|" : "",
                    can_starve_jobs ? "bf_max_job_user=.*" : "", NULL);
    suggest_list_setting(context, ADD_WARNING("%s", problems->str), "SchedulerParameters",
                         replaced_items, new_items);
}

static void check_gres_types(const check_context_t *context)
{
    g_autoptr(GString) missing = g_string_new(NULL);
    NM_EACH (const nm_offer_t, offer, context->config->settings->offers)
        NM_EACH (const nm_gres_t, gres, offer->gres)
            if (!nm_comma_list_has_item(get_setting(context, "GresTypes"), gres->name) &&
                !nm_comma_list_has_item(missing->str, gres->name))
                g_string_append_printf(missing, "%s%s", missing->len ? "," : "", gres->name);
    if (missing->len)
        suggest_list_setting(
            context, ADD_FAILURE("sizes define the gres %s, which GresTypes lacks", missing->str),
            "GresTypes", "", missing->str);
}

static void check_cloud_node_visibility(const check_context_t *context)
{
    if (context->site->version >= NM_SLURM_VERSION(23, 2, 0) ||
        strcasestr(get_setting(context, "PrivateData"), "cloud"))
        return;
    NM_EACH (const nm_statement_t, statement, context->site->statements) {
        if (nm_regex_is_full_match("(?i)cloud", nm_statement_get_field(statement, "State") ?: "")) {
            suggest_list_setting(context,
                                 ADD_WARNING("without PrivateData=cloud, this Slurm version hides "
                                             "powered-down CLOUD nodes from the planner"),
                                 "PrivateData", "", "cloud");
            return;
        }
    }
}

static void check_slurm_user(const check_context_t *context)
{
    const char *user = nm_site_get_slurm_user(context->site);
    if (!g_str_equal(user, "root") && !g_str_equal(user, context->config->slurm_user))
        nm_finding_set_remediation(
            ADD_FAILURE(
                "SlurmUser is %s, and the helper accepts fleet updates only from root and %s", user,
                context->config->slurm_user),
            "set slurm_user = \"%s\"; in nodemgr.conf", user);
}

static void check_backup_controller(const check_context_t *context)
{
    int controller_count = 0;
    NM_EACH (const nm_statement_t, statement, context->site->statements)
        controller_count += nm_statement_has_key(statement, "SlurmctldHost");
    if (controller_count > 1 && g_str_equal(context->config->state_dir, NM_DEFAULT_STATE_DIR))
        nm_finding_set_remediation(
            ADD_WARNING("there is a backup controller, and the ledger is in the default state_dir, "
                        "which is local"),
            "set state_dir in nodemgr.conf to storage that the controllers share");
}

void nm_site_check_settings(const nm_site_t *site, const nm_config_t *config, GPtrArray *findings)
{
    static void (*const checks[])(const check_context_t *) = {
        check_submit_plugins,    check_select_type,           check_node_count,
        check_job_count,         check_node_communication,    check_backfill,
        check_gres_types,        check_cloud_node_visibility, check_slurm_user,
        check_backup_controller,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++)
        checks[i](&(check_context_t){site, config, findings});
}
