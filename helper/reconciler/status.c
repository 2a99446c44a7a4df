#include "helper/reconciler/status.h"

#include <inttypes.h>

#include "helper/api/job_names.h"
#include "helper/ledger/cost_report.h"
#include "helper/reconciler/budget_balances.h"
#include "shared/model/job_restriction.h"

constexpr int ERROR_RETENTION_S = 3600; /* retention time of an error in the status */

/* The status reports a problem if the plugin sends no report, or an instance stays unlisted, in
 * NM_DESTROYING or with a create_error, for longer than the respective timeout. */
constexpr int PLUGIN_TIMEOUT_S = 120;
constexpr int UNLISTED_TIMEOUT_S = 300; /* exceeds Slurm's delay to mark a node down */
constexpr int DESTROY_TIMEOUT_S = 900;
constexpr int CREATE_TIMEOUT_S = 60;

static void copy_elements(GPtrArray *destination, const nm_schema_t *schema,
                          const GPtrArray *source)
{
    NM_EACH (const void, element, source)
        g_ptr_array_add(destination, nm_schema_copy_value(schema, element));
}

static void add_provider(const nm_provider_client_t *client, nm_status_t *status)
{
    nm_provider_status_t *provider = nm_provider_status_copy(nm_provider_client_get_status(client));
    g_ptr_array_add(status->providers, provider);
    if (!nm_provider_client_is_configured(client)) {
        const nm_provider_spec_t *spec = nm_provider_client_get_spec(client);
        g_free(provider->name);
        provider->name = g_strdup_printf("%s (former settings %" PRId64 ")", spec->name, spec->id);
    }
    if (!nm_provider_client_is_fresh(client) && (provider->error || provider->listed_s))
        nm_status_add_problem(
            status, "provider %s cannot be listed: %s%s", provider->name,
            provider->error ?: "it does not respond",
            nm_provider_client_is_abandoned(client)
                ? "; if that is permanent, nodemgr retire NODE removes a node from the ledger"
                : "");
    if (provider->retry_s < status->now_s)
        provider->retry_s = 0;
    if (provider->error_s + ERROR_RETENTION_S < status->now_s)
        g_clear_pointer(&provider->error, g_free);
}

static int compare_instance_counts(const void *a, const void *b)
{
    const nm_instance_count_t *first = *(nm_instance_count_t *const *)a;
    const nm_instance_count_t *second = *(nm_instance_count_t *const *)b;
    return g_strcmp0(first->size, second->size) ?: (int)first->state - (int)second->state;
}

static void add_instance_counts(const nm_fleet_t *fleet, nm_status_t *status)
{
    g_autoptr(GHashTable) by_size = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    NM_EACH (const nm_instance_t, instance, fleet->instances) {
        nm_instance_count_t **by_state = g_hash_table_lookup(by_size, instance->size);
        if (!by_state) {
            by_state = g_new0(nm_instance_count_t *, NM_DESTROYING + 1);
            g_hash_table_insert(by_size, instance->size, by_state);
        }
        nm_instance_count_t *row = by_state[instance->state];
        if (!row) {
            row = by_state[instance->state] = nm_instance_count_new();
            row->size = g_strdup(instance->size);
            row->state = instance->state;
            g_ptr_array_add(status->instance_counts, row);
        }
        row->count++;
        row->outdated += instance->outdated;
        row->price += instance->price;
    }
    g_ptr_array_sort(status->instance_counts, compare_instance_counts);
}

static void add_instance_problems(const nm_fleet_t *fleet, nm_status_t *status)
{
    int undestroyed_count = 0, unlisted_count = 0;
    const nm_instance_t *unconfirmed = NULL;
    NM_EACH (const nm_instance_t, instance, fleet->instances) {
        int64_t state_age_s = status->now_s - instance->state_since_s;
        undestroyed_count += instance->state == NM_DESTROYING && state_age_s > DESTROY_TIMEOUT_S;
        unlisted_count += instance->unlisted && state_age_s > UNLISTED_TIMEOUT_S;
        if (instance->create_error && status->now_s - instance->requested_s > CREATE_TIMEOUT_S)
            unconfirmed = instance;
    }
    if (unconfirmed)
        nm_status_add_problem(status, "provider %s does not confirm launches: %s",
                              unconfirmed->provider, unconfirmed->create_error);
    if (unlisted_count)
        nm_status_add_problem(
            status,
            "%d instances respond to Slurm, but their provider no longer lists "
            "them; check its credentials and their tags, or destroy them yourself",
            unlisted_count);
    if (undestroyed_count)
        nm_status_add_problem(status,
                              "%d instances are still billed %d minutes after their release",
                              undestroyed_count, DESTROY_TIMEOUT_S / 60);
}

static bool is_job_match(const nm_query_t *query, char *const *job_names)
{
    return !query->job || nm_job_names_has_job(job_names, query->job);
}

static void add_planned_nodes(const nm_report_t *report, const nm_query_t *query,
                              nm_status_t *status)
{
    NM_EACH (const nm_planned_node_t, node, report->planned_nodes)
        if (is_job_match(query, node->jobs))
            g_ptr_array_add(status->planned_nodes, nm_planned_node_copy(node));
}

/* Adds UID's pending groups in REPORT to STATUS. Without query->include_jobs, groups with the same
 * reason and message are merged across users. */
static void add_pending_groups(const nm_report_t *report, const nm_query_t *query, int64_t uid,
                               nm_status_t *status)
{
    g_autoptr(GHashTable) by_reason = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    NM_EACH (const nm_pending_group_t, group, report->pending_groups) {
        if ((uid != NM_ALL_USERS && group->uid != uid) || !is_job_match(query, group->jobs) ||
            (query->account && !nm_attribution_is_within_account(
                                   group->account, group->parent_accounts, query->account)))
            continue;
        if (query->include_jobs) {
            g_ptr_array_add(status->pending_groups, nm_pending_group_copy(group));
            continue;
        }
        g_autofree char *key =
            g_strconcat(nm_reason_names[group->reason], " ", group->message, NULL);
        nm_pending_group_t *merged = g_hash_table_lookup(by_reason, key);
        if (!merged) {
            g_ptr_array_add(status->pending_groups, merged = nm_pending_group_new());
            g_hash_table_insert(by_reason, g_steal_pointer(&key), merged);
            merged->reason = group->reason;
            merged->message = g_strdup(group->message);
            merged->uid = NM_ALL_USERS;
        }
        merged->count += group->count;
    }
}

/* VISIBLE_UID is the user whose jobs the client may see, or NM_ALL_USERS. */
static void add_budgets(const nm_status_sources_t *sources, const nm_query_t *query,
                        int64_t visible_uid, nm_status_t *status)
{
    nm_balance_filter_t filter = {visible_uid, visible_uid == NM_ALL_USERS ? NULL : query->name,
                                  query->account};
    g_ptr_array_unref(status->budgets);
    status->budgets = nm_budget_balances_build_list(
        sources->meter, nm_offer_table_get_settings(sources->offers)->budgets,
        nm_pass_history_get_report(sources->passes)->commitments, &filter);
}

static void add_partition_problems(const nm_report_t *report, nm_status_t *status)
{
    for (char **name = report->unmarked_partitions; *name; name++)
        nm_status_add_problem(status,
                              "partition %s cannot restrict jobs, so cloud nodes are withheld from "
                              "it: in slurm.conf, add " NM_SITE_FEATURE " to the Features of its "
                              "own nodes; nodemgr doctor shows the lines",
                              *name);
}

/* Call after add_budgets, because this function reads the fleet's balance in status->budgets. */
static void add_costs(const nm_status_sources_t *sources, nm_status_t *status)
{
    NM_EACH (const nm_instance_t, instance, sources->fleet->instances)
        status->price += instance->price;
    nm_spending_t spending = nm_cost_meter_get_spending(sources->meter);
    status->spent = spending.total;
    status->spent_today = spending.by_period[NM_PERIOD_DAY];
    status->spent_this_month = spending.by_period[NM_PERIOD_MONTH];
    if (!sources->fleet->has_budget)
        return;
    const nm_budget_balance_t *balance = status->budgets->pdata[0];
    const nm_report_t *report = nm_pass_history_get_report(sources->passes);
    nm_money_t remaining = sources->fleet->budget_remaining;
    status->budget_period = g_strdup(nm_period_names[balance->period]);
    status->budget = balance->amount + balance->granted;
    status->budget_spent = balance->spent;
    status->budget_ends_s = sources->fleet->budget_ends_s;
    status->budget_exhausted_s = nm_cost_meter_predict_exhaustion_s(sources->meter);
    /* Part of report->committed_cost has been spent since report->snapshot_s. */
    double elapsed_h = (double)MAX(status->now_s - report->snapshot_s, 0) / 3600;
    nm_money_t spent_since_pass =
        (nm_money_t)MIN((double)status->price * elapsed_h, (double)report->committed_cost);
    status->worst_overrun = MAX(report->committed_cost - spent_since_pass - remaining, 0);
    status->overrun_unbounded = report->has_unlimited_job;
    if (remaining <= 0)
        nm_status_add_problem(status, "the %s's budget is spent", status->budget_period);
}

/* A pause is a problem only if the reconciler set it, not if an administrator did. */
static void add_launch_problems(const nm_status_sources_t *sources, nm_status_t *status)
{
    const char *ledger_error = nm_persistence_get_error(sources->persistence);
    if (ledger_error)
        nm_status_add_problem(status, "the ledger cannot be written: %s", ledger_error);
    if (nm_launch_pause_is_fault(sources->pause))
        nm_status_add_problem(status, "%s", nm_launch_pause_get_message(sources->pause));
    if (status->freeze_reason)
        nm_status_add_problem(status, "launches and deletions are frozen: %s",
                              status->freeze_reason);
    int64_t report_age_s =
        status->now_s - MAX(status->last_pass_s, nm_clock_get_start_s(sources->clock));
    if (report_age_s > PLUGIN_TIMEOUT_S)
        nm_status_add_problem(
            status, "the plugin has not reported for %" PRId64 " s; is slurmctld running?",
            report_age_s);
    NM_EACH (const nm_offer_backoff_t, backoff, nm_backoffs_get_offer_backoffs(sources->backoffs))
        if ((backoff->failure_type == NM_FAILURE_BOOT ||
             backoff->failure_type == NM_FAILURE_PROVIDER) &&
            backoff->until_s > status->now_s)
            nm_status_add_problem(status, "%s is not being launched: %s", backoff->offer,
                                  backoff->message);
}

/* Clears the fields that can name other users' jobs. */
static void redact_jobs(nm_status_t *status)
{
    NM_EACH (nm_instance_t, instance, status->instances) {
        g_clear_pointer(&instance->state_reason, g_free);
        instance->job = 0;
    }
    NM_EACH (nm_planned_node_t, node, status->planned_nodes) {
        g_strfreev(node->jobs);
        node->jobs = g_new0(char *, 1);
    }
    NM_EACH (nm_hold_t, hold, status->holds)
        hold->until_job = 0;
    g_ptr_array_set_size(status->job_backoffs, 0);
}

nm_status_t *nm_build_user_status(const nm_status_sources_t *sources, const nm_query_t *query,
                                  int64_t uid)
{
    const nm_fleet_t *fleet = sources->fleet;
    const nm_report_t *report = nm_pass_history_get_report(sources->passes);
    const nm_settings_t *settings = nm_offer_table_get_settings(sources->offers);
    bool jobs_hidden = nm_pass_history_has_hidden_jobs(sources->passes, uid);
    nm_status_t *status = nm_status_new();
    status->now_s = nm_clock_get_time_s(sources->clock);
    status->active = true;
    status->last_pass_s = report->snapshot_s;
    status->pause_reason = g_strdup(fleet->pause_reason);
    status->freeze_reason = g_strdup(report->freeze_reason);
    status->nodes_hidden = nm_pass_history_has_hidden_nodes(sources->passes, uid);
    status->max_price = settings->max_price;
    status->max_nodes = settings->max_nodes;
    status->edited_job_count = report->edited_job_count;
    status->boot_s = fleet->boot_s;
    status->created_count = nm_instance_store_get_created_count(sources->instances);
    status->destroyed_count = nm_instance_store_get_destroyed_count(sources->instances);

    add_launch_problems(sources, status);
    NM_EACH (const nm_provider_client_t, client, nm_provider_pool_get_clients(sources->providers))
        add_provider(client, status);
    add_budgets(sources, query, jobs_hidden ? uid : NM_ALL_USERS, status);
    add_costs(sources, status);
    add_partition_problems(report, status);
    add_instance_problems(fleet, status);
    add_pending_groups(report, query, jobs_hidden ? uid : NM_ALL_USERS, status);
    if (!status->nodes_hidden) {
        add_instance_counts(fleet, status);
        if (query->include_nodes)
            copy_elements(status->instances, &nm_instance_schema, fleet->instances);
        bool is_job_hidden = jobs_hidden && query->job && !status->pending_groups->len;
        if (query->include_plan && !is_job_hidden)
            add_planned_nodes(report, query, status);
    }
    /* fleet->offer_backoffs is not used here, because it also has backoffs for provider outages. */
    copy_elements(status->offer_backoffs, &nm_offer_backoff_schema,
                  nm_backoffs_get_offer_backoffs(sources->backoffs));
    nm_offer_observations_list_failures(sources->observations, status->now_s - ERROR_RETENTION_S,
                                        status->offer_backoffs);
    copy_elements(status->job_backoffs, &nm_job_backoff_schema, fleet->job_backoffs);
    copy_elements(status->holds, &nm_hold_schema, fleet->holds);
    copy_elements(status->unmet_holds, &nm_pending_group_schema, report->unmet_holds);
    if (jobs_hidden)
        redact_jobs(status);
    return status;
}
