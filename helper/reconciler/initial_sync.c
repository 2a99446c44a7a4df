#include "helper/reconciler/initial_sync.h"

struct nm_initial_sync {
    bool done;
    bool had_earlier_ledger;
    bool loss_handled;

    /* The fields below are not stored in the ledger. */
    const nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_provider_pool_t *providers;
    const nm_offer_table_t *offers;
    nm_launch_pause_t *pause;
    const nm_instance_store_t *instances;
};

// clang-format off
NM_DEFINE_STATE_SECTION(initial_sync,
    NM_FIELD(initial_sync, BOOL, done, "whole"),
    NM_FIELD(initial_sync, BOOL, had_earlier_ledger, "history_lost"),
    NM_FIELD(initial_sync, BOOL, loss_handled, "loss_noted"));
// clang-format on

nm_initial_sync_t *nm_initial_sync_new(nm_global_state_t *state, const nm_ledger_t *ledger,
                                       const nm_clock_t *clock, nm_journal_t *journal,
                                       const nm_provider_pool_t *providers,
                                       const nm_offer_table_t *offers, nm_launch_pause_t *pause,
                                       const nm_instance_store_t *instances)
{
    nm_initial_sync_t *sync = nm_global_state_load_section(state, &section_schema);
    sync->clock = clock;
    sync->journal = journal;
    sync->providers = providers;
    sync->offers = offers;
    sync->pause = pause;
    sync->instances = instances;
    if (nm_global_state_is_new(state))
        sync->had_earlier_ledger = ledger && nm_ledger_was_used(ledger);
    return sync;
}

void nm_initial_sync_free(nm_initial_sync_t *sync)
{
    nm_schema_free_value(&section_schema, sync);
}

/* No machine is launched before the initial sync completes, so until then created_count includes
 * only adopted machines. */
static bool has_lost_ledger(const nm_initial_sync_t *sync)
{
    return sync->had_earlier_ledger || nm_instance_store_get_created_count(sync->instances) > 0;
}

/* Returns a client that may have machines that are not in the ledger, or NULL. After a ledger loss,
 * the newest machines can take list_lag_s to be listed, and must count toward the fleet limits. */
static const nm_provider_client_t *find_unsynced_client(const nm_initial_sync_t *sync)
{
    NM_EACH (const nm_provider_client_t, client, nm_provider_pool_get_clients(sync->providers)) {
        if (!nm_provider_client_get_status(client)->listed_s)
            return client;
        if (has_lost_ledger(sync) && nm_provider_client_get_provider(client)->driver->list_lag_s &&
            !nm_provider_client_has_listed_since(client, nm_clock_get_start_s(sync->clock)))
            return client;
    }
    return NULL;
}

/* Pauses launches if a budget is configured, because a rebuilt ledger lacks the period's spending.
 * Runs only once, as soon as the loss is detected, so that it never overrides `nodemgr resume`. */
static void handle_ledger_loss(nm_initial_sync_t *sync)
{
    sync->loss_handled = true;
    if (nm_offer_table_get_settings(sync->offers)->budgets->len &&
        !nm_launch_pause_get_message(sync->pause))
        nm_launch_pause_set_reason(sync->pause, NM_PAUSE_FAULT,
                                   "the ledger was lost, so the spending against the budgets is "
                                   "unknown; check the cloud's invoice, then run nodemgr resume");
    nm_journal_record_change(sync->journal);
}

void nm_initial_sync_update_progress(nm_initial_sync_t *sync)
{
    if (sync->done)
        return;
    if (has_lost_ledger(sync) && !sync->loss_handled)
        handle_ledger_loss(sync);
    if (find_unsynced_client(sync))
        return;
    if (has_lost_ledger(sync))
        nm_journal_log_event(sync->journal, "rebuild", NULL,
                             "the ledger was lost; found %u instances by tag",
                             nm_instance_store_get_instances(sync->instances)->len);
    sync->done = true;
    nm_journal_record_change(sync->journal);
}

bool nm_initial_sync_is_done(const nm_initial_sync_t *sync)
{
    return sync->done;
}

char *nm_initial_sync_format_wait_reason(const nm_initial_sync_t *sync)
{
    const nm_provider_client_t *client = sync->done ? NULL : find_unsynced_client(sync);
    if (!client)
        return NULL;
    const nm_provider_status_t *status = nm_provider_client_get_status(client);
    if (status->listed_s)
        return g_strdup_printf(
            "the ledger was lost, and provider %s may take %d s to list its newest instances",
            status->name, nm_provider_client_get_provider(client)->driver->list_lag_s);
    return g_strdup_printf("the ledger is new, and provider %s has not listed its machines yet: %s",
                           status->name, status->error ?: "the request is in progress");
}
