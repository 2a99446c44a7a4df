/* Creates the reconciler's modules. Each run updates state, commits the ledger, then sends provider
 * requests. A provider's response only changes state; every provider call starts in
 * nm_reconciler_run_iteration. */
#include "helper/reconciler/reconciler.h"

#include <inttypes.h>

#include "helper/reconciler/admin.h"
#include "helper/reconciler/fleet_view.h"
#include "helper/reconciler/history_queries.h"
#include "helper/reconciler/launch_queue.h"
#include "helper/reconciler/launch_validation.h"
#include "helper/reconciler/lifecycle_operations.h"
#include "helper/reconciler/machine_sync.h"
#include "helper/reconciler/spot_prices.h"
#include "helper/reconciler/status.h"
#include "helper/reconciler/transitions.h"

constexpr int COMMIT_RETRY_S = 5;

struct nm_reconciler {
    nm_reconciler_hooks_t hooks;
    nm_fleet_t *fleet;      /* the last result of nm_reconciler_get_fleet */
    bool slurm_state_known; /* a fleet update has been applied since the reconciler started */

    /* Each module uses only modules that are listed before it. */
    nm_global_state_t *state;
    nm_clock_t *clock;
    nm_journal_t *journal;
    nm_provider_pool_t *providers;
    nm_offer_table_t *offers;
    nm_backoffs_t *backoffs;
    nm_idle_timeout_t *idle_timeout;
    nm_launch_pause_t *pause;
    nm_holds_t *holds;
    nm_pass_history_t *passes;
    nm_cost_meter_t *meter;
    nm_instance_store_t *instances;
    nm_offer_observations_t *observations;
    nm_persistence_t *persistence;
    nm_initial_sync_t *initial_sync;
    nm_launch_gate_t *gate;
    nm_time_sync_t *time_sync;
    nm_adoption_t *adoption;
    nm_create_operations_t *creates;
    nm_launch_queue_t *launch_queue;
    nm_launch_validation_t *validation;
    nm_lifecycle_operations_t *lifecycle;
    nm_machine_sync_t *machine_sync;
    nm_spot_prices_t *spot_prices;
    nm_transitions_t *transitions;
    nm_instance_checks_t *checks;
    nm_admin_t *admin;
    nm_history_queries_t *queries;
};

/* GLOBAL_ROW is NULL for a new ledger. */
static void create_modules(nm_reconciler_t *reconciler, nm_ledger_t *ledger,
                           json_object *global_row)
{
    const nm_reconciler_hooks_t *hooks = &reconciler->hooks;
    nm_global_state_t *state = reconciler->state = nm_global_state_new(global_row);
    nm_clock_t *clock = reconciler->clock = nm_clock_new(hooks);
    nm_journal_t *journal = reconciler->journal = nm_journal_new(hooks, ledger, clock);
    reconciler->providers = nm_provider_pool_new(state, hooks, clock, journal);
    nm_offer_table_t *offers = reconciler->offers =
        nm_offer_table_new(state, reconciler->providers);
    nm_backoffs_t *backoffs = reconciler->backoffs = nm_backoffs_new(state, clock, journal, offers);
    reconciler->idle_timeout = nm_idle_timeout_new(state, clock);
    reconciler->pause = nm_launch_pause_new(state, journal);
    reconciler->holds = nm_holds_new(state, clock, journal);
    reconciler->passes = nm_pass_history_new(state, clock, journal);
    reconciler->meter =
        nm_cost_meter_new(state, ledger, clock, journal, offers, reconciler->idle_timeout);
    nm_instance_store_t *instances = reconciler->instances =
        nm_instance_store_new(state, clock, journal, offers, reconciler->pause, backoffs,
                              reconciler->idle_timeout, reconciler->meter);
    reconciler->observations =
        nm_offer_observations_new(state, clock, journal, offers, backoffs, instances);
    reconciler->persistence =
        nm_persistence_new(state, ledger, journal, reconciler->meter, instances);
    reconciler->initial_sync = nm_initial_sync_new(
        state, ledger, clock, journal, reconciler->providers, offers, reconciler->pause, instances);
    reconciler->gate = nm_launch_gate_new(offers, reconciler->pause, reconciler->persistence,
                                          reconciler->initial_sync);
    reconciler->time_sync = nm_time_sync_new(hooks, clock, journal, reconciler->providers, backoffs,
                                             reconciler->passes, reconciler->meter, instances);
    reconciler->adoption = nm_adoption_new(journal, offers, reconciler->pause, instances);
    reconciler->creates = nm_create_operations_new(
        state, hooks, clock, journal, reconciler->providers, offers, backoffs, reconciler->meter,
        instances, reconciler->adoption, reconciler->time_sync);
    reconciler->launch_queue =
        nm_launch_queue_new(offers, backoffs, instances, reconciler->creates);
    reconciler->validation =
        nm_launch_validation_new(journal, reconciler->providers, offers, backoffs, instances);
    reconciler->lifecycle =
        nm_lifecycle_operations_new(clock, backoffs, instances, reconciler->time_sync);
    reconciler->machine_sync =
        nm_machine_sync_new(clock, journal, backoffs, instances, reconciler->observations,
                            reconciler->adoption, reconciler->creates, reconciler->time_sync);
    reconciler->spot_prices = nm_spot_prices_new(clock, journal, offers, instances,
                                                 reconciler->observations, reconciler->time_sync);
    reconciler->transitions = nm_transitions_new(reconciler->idle_timeout, reconciler->meter,
                                                 instances, reconciler->observations);
    reconciler->checks =
        nm_instance_checks_new(clock, journal, offers, instances, reconciler->observations);
    reconciler->admin =
        nm_admin_new(journal, offers, backoffs, reconciler->pause, reconciler->holds,
                     reconciler->meter, instances, reconciler->persistence, reconciler->gate);
    reconciler->queries =
        nm_history_queries_new(ledger, clock, offers, reconciler->passes, reconciler->meter,
                               instances, reconciler->persistence);
}

void nm_reconciler_free(nm_reconciler_t *reconciler)
{
    if (!reconciler)
        return;
    /* The providers are freed first, because closing them cancels the callbacks into the other
     * modules. */
    nm_provider_pool_free(reconciler->providers);
    g_free(reconciler->queries);
    g_free(reconciler->admin);
    g_free(reconciler->checks);
    g_free(reconciler->transitions);
    g_free(reconciler->spot_prices);
    g_free(reconciler->machine_sync);
    g_free(reconciler->lifecycle);
    g_free(reconciler->validation);
    g_free(reconciler->launch_queue);
    nm_create_operations_free(reconciler->creates);
    g_free(reconciler->adoption);
    g_free(reconciler->time_sync);
    g_free(reconciler->gate);
    nm_initial_sync_free(reconciler->initial_sync);
    nm_persistence_free(reconciler->persistence);
    nm_offer_observations_free(reconciler->observations);
    nm_instance_store_free(reconciler->instances);
    nm_cost_meter_free(reconciler->meter);
    nm_pass_history_free(reconciler->passes);
    nm_holds_free(reconciler->holds);
    nm_launch_pause_free(reconciler->pause);
    nm_idle_timeout_free(reconciler->idle_timeout);
    nm_backoffs_free(reconciler->backoffs);
    nm_offer_table_free(reconciler->offers);
    g_free(reconciler->journal);
    g_free(reconciler->clock);
    nm_global_state_free(reconciler->state);
    nm_fleet_free(reconciler->fleet);
    g_free(reconciler);
}

/* Returns a new, unconfigured reconciler with the state in ROWS, or NULL if a row is invalid. */
static nm_reconciler_t *load_reconciler(const nm_reconciler_hooks_t *hooks, nm_ledger_t *ledger,
                                        const GPtrArray *rows)
{
    g_autoptr(nm_reconciler_t) reconciler = g_new0(nm_reconciler_t, 1);
    reconciler->hooks = *hooks;
    create_modules(reconciler, ledger, rows->len ? rows->pdata[0] : NULL);
    if (!nm_global_state_is_valid(reconciler->state) ||
        !nm_persistence_load_instances(reconciler->persistence, rows, reconciler->providers))
        return NULL;
    g_autoptr(GPtrArray) open_intervals = nm_cost_meter_list_open_intervals(
        reconciler->meter, nm_instance_store_get_instances(reconciler->instances));
    nm_chargeback_load_history(nm_cost_meter_get_chargeback(reconciler->meter), open_intervals,
                               nm_pass_history_get_usage_end_s(reconciler->passes));
    return g_steal_pointer(&reconciler);
}

nm_reconciler_t *nm_reconciler_new(const nm_reconciler_hooks_t *hooks, const nm_config_t *config,
                                   nm_ledger_t *ledger, GError **error)
{
    g_autoptr(GPtrArray) rows = nm_persistence_read_rows(ledger, error);
    if (!rows)
        return NULL;
    nm_reconciler_t *reconciler = load_reconciler(hooks, ledger, rows);
    if (!reconciler) {
        if (!nm_ledger_quarantine_file(ledger, error))
            return NULL;
        g_ptr_array_set_size(rows, 0);
        reconciler = load_reconciler(hooks, ledger, rows);
    }
    nm_reconciler_set_config(reconciler, config);
    return reconciler;
}

static bool has_instances(const nm_reconciler_t *reconciler)
{
    return nm_instance_store_get_instances(reconciler->instances)->len;
}

void nm_reconciler_set_config(nm_reconciler_t *reconciler, const nm_config_t *config)
{
    nm_offer_table_set_config(reconciler->offers, config);
    nm_provider_pool_apply_config(reconciler->providers, config);
    NM_EACH (nm_provider_client_t, client, nm_provider_pool_get_clients(reconciler->providers))
        nm_spot_prices_reset_timer(client);
    nm_time_sync_advance_time(reconciler->time_sync);
    /* nm_step identifies orphan nodes by prefix, so the prefix changes only when the fleet is
     * empty. */
    if (!has_instances(reconciler))
        nm_offer_table_use_configured_prefix(reconciler->offers);
    nm_offer_observations_rebuild_settings(reconciler->observations);
    nm_instance_store_update_prices(reconciler->instances);
    /* The new configuration may have fixed the cause of a provider failure. */
    nm_backoffs_remove_offer_backoffs(reconciler->backoffs, NULL, NM_FAILURE_PROVIDER);
    nm_journal_record_change(reconciler->journal);
}

static void remove_unused_clients(nm_reconciler_t *reconciler)
{
    const GPtrArray *clients = nm_provider_pool_get_clients(reconciler->providers);
    for (guint i = clients->len; i-- > 0;) {
        nm_provider_client_t *client = clients->pdata[i];
        if (!nm_provider_client_is_configured(client) &&
            !nm_instance_store_has_client(reconciler->instances, client) &&
            !nm_create_operations_count_client_operations(reconciler->creates, client))
            nm_provider_pool_remove_client(reconciler->providers, client);
    }
}

static void process_timers(nm_reconciler_t *reconciler)
{
    nm_initial_sync_update_progress(reconciler->initial_sync);
    nm_backoffs_remove_expired_backoffs(reconciler->backoffs);
    nm_pass_history_expire_interruptions(reconciler->passes);
    nm_holds_remove_expired_holds(reconciler->holds);
    nm_offer_observations_check_recovery(reconciler->observations);
    nm_provider_pool_track_freshness(reconciler->providers);
    remove_unused_clients(reconciler);
}

/* A create call is sent only after its token is committed, so that a crash cannot leak a machine or
 * launch it twice. */
static void launch_queued_instances(nm_reconciler_t *reconciler)
{
    g_autofree char *block_reason = nm_launch_gate_format_block_reason(reconciler->gate);
    nm_launch_queue_open_operations(reconciler->launch_queue, block_reason);
    if (nm_create_operations_is_empty(reconciler->creates))
        return;
    if (!nm_persistence_commit_changes(reconciler->persistence))
        nm_string_replace_value(&block_reason, "the ledger cannot be written");
    nm_create_operations_send_calls(reconciler->creates, block_reason);
}

static void run_periodic_maintenance(nm_reconciler_t *reconciler)
{
    nm_instance_checks_check_instances(reconciler->checks);
    if (!has_instances(reconciler) && nm_offer_table_has_old_prefix(reconciler->offers))
        nm_reconciler_set_config(reconciler, nm_offer_table_get_config(reconciler->offers));
    nm_chargeback_update_totals(nm_cost_meter_get_chargeback(reconciler->meter));
    nm_cost_meter_schedule_budget_checks(reconciler->meter);
    nm_cost_meter_prune_history(reconciler->meter);
}

/* Destroy and stop calls are sent even if COMMITTED is false. Start calls require COMMITTED,
 * because they add cost. */
static void send_provider_calls(nm_reconciler_t *reconciler, nm_provider_client_t *client,
                                bool committed)
{
    if (reconciler->slurm_state_known)
        nm_lifecycle_operations_send_calls(reconciler->lifecycle, client, committed);
    if (!nm_provider_client_prepare_listing(client))
        return;
    nm_spot_prices_request_update(reconciler->spot_prices, client);
    /* Launches wait for the first listing, so delaying it until the spot prices arrive prevents a
     * launch at the spot price from the configuration. */
    if (nm_provider_client_get_status(client)->listed_s ||
        !nm_spot_prices_is_request_pending(client))
        nm_machine_sync_request_listing(reconciler->machine_sync, client);
}

int64_t nm_reconciler_run_iteration(nm_reconciler_t *reconciler)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    nm_clock_clear_schedule(reconciler->clock);
    process_timers(reconciler);
    launch_queued_instances(reconciler);

    run_periodic_maintenance(reconciler);
    bool committed = nm_persistence_commit_changes(reconciler->persistence);
    if (!committed)
        nm_clock_schedule_run(reconciler->clock,
                              nm_clock_get_time_s(reconciler->clock) + COMMIT_RETRY_S);
    NM_EACH (nm_provider_client_t, client, nm_provider_pool_get_clients(reconciler->providers))
        send_provider_calls(reconciler, client, committed);
    return nm_clock_get_next_run_s(reconciler->clock);
}

/* Call after UPDATE's transitions are applied: if they changed an offer's measured resources, the
 * settings digest differs and the launches are stale. */
static bool is_launch_allowed(const nm_reconciler_t *reconciler, const nm_fleet_update_t *update)
{
    g_autofree char *block_reason = nm_launch_gate_format_block_reason(reconciler->gate);
    return update->epoch == nm_instance_store_get_epoch(reconciler->instances) &&
           update->settings_digest == nm_offer_table_get_settings(reconciler->offers)->digest &&
           !block_reason && nm_cost_meter_get_budget_remaining(reconciler->meter) > 0;
}

int nm_reconciler_apply_update(nm_reconciler_t *reconciler, const nm_fleet_update_t *update,
                               GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    if (!nm_instance_store_has_epoch(reconciler->instances, update->epoch)) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "the helper has restarted since this update was planned at epoch %" PRId64,
                    update->epoch);
        return -1;
    }
    reconciler->slurm_state_known = true;
    NM_EACH (const nm_state_transition_t, transition, update->transitions)
        nm_transitions_apply_request(reconciler->transitions, transition);
    nm_instance_store_set_warm_nodes(reconciler->instances, update->warm_nodes);
    NM_EACH (const nm_job_backoff_t, backoff, update->job_backoffs)
        if (backoff->job_class_key)
            nm_backoffs_record_job_backoff(reconciler->backoffs, backoff);
    NM_EACH (const nm_interruption_t, interruption, update->interruptions)
        nm_pass_history_record_interruption(reconciler->passes, interruption);
    for (char **name = update->ended_holds; *name; name++)
        nm_holds_remove_hold(reconciler->holds, *name, "its job has ended");

    int accepted_count = 0;
    if (update->launches->len && is_launch_allowed(reconciler, update))
        accepted_count =
            nm_launch_validation_accept_launches(reconciler->validation, update->launches);
    if (accepted_count > 0)
        nm_instance_store_advance_epoch(reconciler->instances);
    nm_reconciler_run_iteration(reconciler);
    return nm_persistence_get_error(reconciler->persistence) ? 0 : accepted_count;
}

void nm_reconciler_set_report(nm_reconciler_t *reconciler, nm_report_t *report)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    nm_chargeback_add_report(nm_cost_meter_get_chargeback(reconciler->meter), report);
    nm_pass_history_set_report(reconciler->passes, report);
}

void nm_reconciler_set_published_names(nm_reconciler_t *reconciler, GHashTable *addresses)
{
    nm_instance_checks_set_published_names(reconciler->checks, addresses);
}

int64_t nm_reconciler_get_revision(const nm_reconciler_t *reconciler)
{
    return nm_journal_get_revision(reconciler->journal);
}

bool nm_reconciler_is_superseded(const nm_reconciler_t *reconciler)
{
    return nm_persistence_is_superseded(reconciler->persistence);
}

const nm_settings_t *nm_reconciler_get_settings(const nm_reconciler_t *reconciler)
{
    return nm_offer_table_get_settings(reconciler->offers);
}

const nm_fleet_t *nm_reconciler_get_fleet(nm_reconciler_t *reconciler)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    nm_fleet_free(reconciler->fleet);
    reconciler->fleet = nm_fleet_view_build_fleet(&(nm_fleet_sources_t){
        .clock = reconciler->clock,
        .providers = reconciler->providers,
        .offers = reconciler->offers,
        .backoffs = reconciler->backoffs,
        .idle_timeout = reconciler->idle_timeout,
        .pause = reconciler->pause,
        .holds = reconciler->holds,
        .passes = reconciler->passes,
        .meter = reconciler->meter,
        .instances = reconciler->instances,
        .initial_sync = reconciler->initial_sync,
        .gate = reconciler->gate,
        .checks = reconciler->checks,
    });
    return reconciler->fleet;
}

nm_status_t *nm_reconciler_get_status(nm_reconciler_t *reconciler, const nm_query_t *query,
                                      int64_t uid)
{
    nm_status_sources_t sources = {
        .fleet = nm_reconciler_get_fleet(reconciler),
        .clock = reconciler->clock,
        .providers = reconciler->providers,
        .offers = reconciler->offers,
        .backoffs = reconciler->backoffs,
        .pause = reconciler->pause,
        .passes = reconciler->passes,
        .meter = reconciler->meter,
        .instances = reconciler->instances,
        .observations = reconciler->observations,
        .persistence = reconciler->persistence,
    };
    return nm_build_user_status(&sources, query, uid);
}

nm_history_t *nm_reconciler_get_events(nm_reconciler_t *reconciler, const nm_query_t *query,
                                       int64_t uid, GError **error)
{
    return nm_history_queries_read_events(reconciler->queries, query, uid, error);
}

nm_history_t *nm_reconciler_get_job_allocations(nm_reconciler_t *reconciler,
                                                const nm_query_t *query, int64_t uid,
                                                GError **error)
{
    return nm_history_queries_read_allocations(reconciler->queries, query, uid, error);
}

nm_cost_report_t *nm_reconciler_get_cost_report(nm_reconciler_t *reconciler,
                                                const nm_query_t *query, int64_t uid,
                                                GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_history_queries_build_cost_report(reconciler->queries, query, uid, error);
}

char *nm_reconciler_add_hold(nm_reconciler_t *reconciler, const nm_hold_t *hold, GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_add_hold(reconciler->admin, hold, error);
}

char *nm_reconciler_release_hold(nm_reconciler_t *reconciler, const nm_query_t *query,
                                 GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_release_hold(reconciler->admin, query->name, error);
}

char *nm_reconciler_pause_launches(nm_reconciler_t *reconciler, const nm_query_t *query,
                                   GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_pause_launches(reconciler->admin, query->reason, error);
}

char *nm_reconciler_resume_launches(nm_reconciler_t *reconciler, const nm_query_t *, GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_resume_launches(reconciler->admin, error);
}

char *nm_reconciler_protect_node(nm_reconciler_t *reconciler, const nm_query_t *query,
                                 GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_set_deletion_protection(reconciler->admin, query->name, !query->undo, error);
}

char *nm_reconciler_retire_node(nm_reconciler_t *reconciler, const nm_query_t *query,
                                GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_retire_node(reconciler->admin, query->name, error);
}

char *nm_reconciler_wind_down_fleet(nm_reconciler_t *reconciler, const nm_query_t *query,
                                    GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_wind_down_fleet(reconciler->admin, query->reason, error);
}

char *nm_reconciler_grant_budget_amount(nm_reconciler_t *reconciler, const nm_query_t *query,
                                        GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_grant_amount(reconciler->admin, query, error);
}

char *nm_reconciler_correct_price(nm_reconciler_t *reconciler, const nm_query_t *query,
                                  GError **error)
{
    nm_time_sync_advance_time(reconciler->time_sync);
    return nm_admin_correct_price(reconciler->admin, query, error);
}
