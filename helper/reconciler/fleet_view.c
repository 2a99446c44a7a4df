#include "helper/reconciler/fleet_view.h"

#include "helper/ledger/cost_report.h"
#include "helper/reconciler/budget_balances.h"

/* While a provider's listing is stale, its offers have backoffs that end at least this many seconds
 * after the current time. */
constexpr int MIN_OUTAGE_BACKOFF_S = 10;

/* Returns the provider error for which MANAGED's create call is being retried, or NULL. */
static const char *get_create_error(const nm_managed_instance_t *managed)
{
    const nm_provider_status_t *status = nm_provider_client_get_status(managed->client);
    bool is_retrying =
        status->error_s > managed->instance->requested_s && status->retry_s >= status->error_s;
    return managed->instance->state == NM_REQUESTED && is_retrying ? status->error : NULL;
}

static void compute_derived_fields(const nm_fleet_sources_t *sources,
                                   const nm_managed_instance_t *managed)
{
    nm_instance_t *instance = managed->instance;
    instance->outdated = nm_instance_store_is_outdated(sources->instances, managed);
    instance->listing_stale =
        !nm_provider_client_is_fresh(managed->client) && !managed->force_deleted;
    instance->dns_pending = nm_instance_checks_is_dns_pending(sources->checks, managed);
    nm_string_replace_value(&instance->create_error, get_create_error(managed));
    if (managed->state == NM_INSTANCE_IDLE)
        instance->auto_idle_s =
            nm_idle_timeout_get_estimate_s(sources->idle_timeout, instance->offer);
}

/* Adds a backoff to FLEET for each offer of CLIENT, so that nm_step selects other providers and
 * reports CLIENT's error as the pending reason of the affected jobs. */
static void add_outage_backoffs(const nm_fleet_sources_t *sources,
                                const nm_provider_client_t *client, nm_fleet_t *fleet)
{
    const nm_provider_status_t *status = nm_provider_client_get_status(client);
    int64_t until_s = MAX(nm_provider_client_get_list_retry_s(client),
                          nm_clock_get_time_s(sources->clock) + MIN_OUTAGE_BACKOFF_S);
    NM_EACH (const nm_offer_t, offer, nm_offer_table_get_settings(sources->offers)->offers) {
        if (!g_str_equal(offer->provider, status->name))
            continue;
        nm_offer_backoff_t *backoff = nm_offer_backoff_new();
        backoff->offer = g_strdup(offer->id);
        backoff->failure_type = NM_FAILURE_PROVIDER;
        backoff->message = g_strdup(status->error ?: "waiting for the provider's listing");
        backoff->failed_s = status->error_s;
        backoff->until_s = until_s;
        g_ptr_array_add(fleet->offer_backoffs, backoff);
    }
}

static void borrow_elements(GPtrArray *destination, const GPtrArray *source)
{
    g_ptr_array_set_free_func(destination, NULL);
    NM_EACH (void, element, source)
        g_ptr_array_add(destination, element);
}

static void add_payer_budgets(const nm_fleet_sources_t *sources, nm_fleet_t *fleet)
{
    const GPtrArray *budgets = nm_offer_table_get_settings(sources->offers)->budgets;
    if (!nm_budget_balances_has_payer_budget(budgets))
        return;
    g_autoptr(GPtrArray) balances = nm_budget_balances_build_list(
        sources->meter, budgets, NULL, &(nm_balance_filter_t){.uid = NM_ALL_USERS});
    NM_EACH (const nm_budget_balance_t, balance, balances) {
        nm_scoped_amount_t remaining = {balance->scope, balance->name,
                                        balance->amount + balance->granted - balance->spent};
        if (balance->scope != NM_SCOPE_FLEET && remaining.amount != balance->amount)
            g_ptr_array_add(fleet->scope_balances, nm_scoped_amount_copy(&remaining));
    }
    nm_chargeback_t *chargeback = nm_cost_meter_get_chargeback(sources->meter);
    NM_EACH (const nm_instance_t, instance, fleet->instances) {
        nm_idle_charge_t *charge = instance->state < NM_IDLE
                                       ? NULL
                                       : nm_chargeback_build_idle_charge(chargeback, instance);
        if (charge)
            g_ptr_array_add(fleet->idle_charges, charge);
    }
}

static void add_costs(const nm_fleet_sources_t *sources, nm_fleet_t *fleet)
{
    nm_money_t remaining = nm_cost_meter_get_budget_remaining(sources->meter);
    fleet->has_budget = remaining != NM_UNLIMITED;
    fleet->budget_remaining = fleet->has_budget ? remaining : 0;
    fleet->budget_ends_s = nm_cost_meter_get_budget_end_s(sources->meter);
    add_payer_budgets(sources, fleet);

    const GPtrArray *queue =
        nm_chargeback_get_job_costs(nm_cost_meter_get_chargeback(sources->meter));
    g_ptr_array_set_free_func(fleet->job_costs, NULL);
    for (guint i = 0; i < MIN(queue->len, (guint)NM_JOB_COST_BATCH_SIZE); i++)
        g_ptr_array_add(fleet->job_costs, queue->pdata[i]);
}

nm_fleet_t *nm_fleet_view_build_fleet(const nm_fleet_sources_t *sources)
{
    nm_fleet_t *fleet = nm_fleet_new();
    const GPtrArray *instances = nm_instance_store_get_instances(sources->instances);
    g_ptr_array_set_free_func(fleet->instances, NULL);
    NM_EACH (const nm_managed_instance_t, managed, instances) {
        if (nm_managed_instance_is_deleted(managed))
            continue;
        compute_derived_fields(sources, managed);
        g_ptr_array_add(fleet->instances, managed->instance);
    }
    NM_EACH (const nm_offer_backoff_t, backoff, nm_backoffs_get_offer_backoffs(sources->backoffs))
        g_ptr_array_add(fleet->offer_backoffs, nm_offer_backoff_copy(backoff));
    NM_EACH (const nm_provider_client_t, client, nm_provider_pool_get_clients(sources->providers))
        if (nm_provider_client_is_configured(client) && !nm_provider_client_is_fresh(client))
            add_outage_backoffs(sources, client, fleet);
    borrow_elements(fleet->job_backoffs, nm_backoffs_get_job_backoffs(sources->backoffs));
    borrow_elements(fleet->holds, nm_holds_list_holds(sources->holds));
    borrow_elements(fleet->interruptions, nm_pass_history_get_interruptions(sources->passes));

    fleet->epoch = nm_instance_store_get_epoch(sources->instances);
    fleet->initial_sync_done = nm_initial_sync_is_done(sources->initial_sync) &&
                               nm_provider_pool_is_fully_listed(sources->providers);
    fleet->pause_reason = nm_launch_gate_format_block_reason(sources->gate);
    fleet->winding_down = nm_launch_pause_is_winding_down(sources->pause);
    add_costs(sources, fleet);
    fleet->boot_s = nm_idle_timeout_get_boot_s(sources->idle_timeout);
    fleet->usage_through_s = nm_pass_history_get_usage_end_s(sources->passes);
    return fleet;
}
