#include "helper/reconciler/admin.h"

#include "helper/reconciler/budget_admin.h"

struct nm_admin {
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    nm_backoffs_t *backoffs;
    nm_launch_pause_t *pause;
    nm_holds_t *holds;
    nm_instance_store_t *instances;
    nm_persistence_t *persistence;
    const nm_launch_gate_t *gate;
    nm_budget_admin_t budgets;
};

nm_admin_t *nm_admin_new(nm_journal_t *journal, const nm_offer_table_t *offers,
                         nm_backoffs_t *backoffs, nm_launch_pause_t *pause, nm_holds_t *holds,
                         nm_cost_meter_t *meter, nm_instance_store_t *instances,
                         nm_persistence_t *persistence, const nm_launch_gate_t *gate)
{
    nm_admin_t *admin = g_new(nm_admin_t, 1);
    *admin = (nm_admin_t){journal,     offers, backoffs,
                          pause,       holds,  instances,
                          persistence, gate,   {journal, offers, meter, instances, persistence}};
    return admin;
}

/* Commits the ledger and returns the formatted message, or returns NULL with ERROR set. */
G_GNUC_PRINTF(3, 4)
static char *commit_request(nm_admin_t *admin, GError **error, const char *format, ...)
{
    if (!nm_persistence_commit_changes(admin->persistence)) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "the change is active, but will not survive a restart until the ledger can be "
                    "written: %s",
                    nm_persistence_get_error(admin->persistence));
        return NULL;
    }
    va_list arguments;
    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return message;
}

char *nm_admin_add_hold(nm_admin_t *admin, const nm_hold_t *hold, GError **error)
{
    if (!nm_holds_validate_hold(admin->holds, hold, nm_offer_table_get_settings(admin->offers),
                                error))
        return NULL;
    if (nm_launch_pause_is_winding_down(admin->pause)) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "the fleet is winding down; run nodemgr resume first");
        return NULL;
    }
    bool replaced = nm_holds_add_hold(admin->holds, hold);
    return commit_request(admin, error, "Hold %s is %s.", hold->name,
                          replaced ? "replaced" : "created");
}

char *nm_admin_release_hold(nm_admin_t *admin, const char *hold_name, GError **error)
{
    if (!hold_name || !nm_holds_remove_hold(admin->holds, hold_name, "released by an admin")) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "there is no hold named %s",
                    hold_name ?: "''");
        return NULL;
    }
    return commit_request(admin, error, "Hold %s is released.", hold_name);
}

static void set_admin_pause(nm_admin_t *admin, const char *summary, const char *note)
{
    g_autofree char *message =
        note && *note ? g_strconcat(summary, ": ", note, NULL) : g_strdup(summary);
    nm_launch_pause_set_reason(admin->pause, NM_PAUSE_ADMIN, message);
    nm_journal_log_event(admin->journal, "pause", NULL, "%s", message);
}

char *nm_admin_pause_launches(nm_admin_t *admin, const char *note, GError **error)
{
    set_admin_pause(admin, "an admin has paused launches", note);
    return commit_request(
        admin, error, "Launches are paused. Running jobs continue, and idle nodes still retire.");
}

char *nm_admin_resume_launches(nm_admin_t *admin, GError **error)
{
    nm_launch_pause_clear_reason(admin->pause);
    nm_backoffs_clear(admin->backoffs);
    nm_journal_log_event(admin->journal, "resume", NULL, "an admin has resumed launches");
    g_autofree char *block_reason = nm_launch_gate_format_block_reason(admin->gate);
    if (block_reason)
        return commit_request(admin, error, "Launches will resume, but are still blocked: %s.",
                              block_reason);
    return commit_request(admin, error, "Launches are resumed, and all backoffs are cleared.");
}

/* Returns the instance of the node NAME. Fails if there is none, or if it is in NM_DESTROYING and
 * its provider client is not abandoned. */
static nm_managed_instance_t *find_node(const nm_admin_t *admin, const char *name, GError **error)
{
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(admin->instances)) {
        if (!name || nm_managed_instance_is_deleted(managed) ||
            g_strcmp0(managed->instance->name, name) != 0)
            continue;
        if (managed->instance->state != NM_DESTROYING ||
            nm_provider_client_is_abandoned(managed->client))
            return managed;
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "%s has already been released", name);
        return NULL;
    }
    g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                "nodemgr has no node named %s; nodemgr-status --nodes lists them", name ?: "''");
    return NULL;
}

char *nm_admin_set_deletion_protection(nm_admin_t *admin, const char *node_name, bool is_protected,
                                       GError **error)
{
    nm_managed_instance_t *managed = find_node(admin, node_name, error);
    if (!managed)
        return NULL;
    if (managed->state == NM_INSTANCE_STOPPED) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "%s is stopped, and only a running node can be protected from deletion",
                    node_name);
        return NULL;
    }
    managed->instance->deletion_protected = is_protected;
    nm_instance_store_record_change(admin->instances, managed);
    const char *outcome = is_protected ? "protected from deletion, and billed, until you retire it"
                                       : "no longer protected from deletion";
    nm_journal_log_event(admin->journal, "keep", managed->instance, "%s", outcome);
    return commit_request(admin, error, "%s is %s.", node_name, outcome);
}

static void retire_instance(nm_admin_t *admin, nm_managed_instance_t *managed, const char *reason)
{
    managed->instance->deletion_protected = false;
    nm_instance_store_request_deletion(admin->instances, managed, reason);
    if (managed->state == NM_INSTANCE_STOPPING)
        nm_instance_store_apply_event(admin->instances, managed, NM_EVENT_DELETION_REQUESTED,
                                      reason);
    nm_instance_store_record_change(admin->instances, managed);
}

char *nm_admin_retire_node(nm_admin_t *admin, const char *node_name, GError **error)
{
    nm_managed_instance_t *managed = find_node(admin, node_name, error);
    if (!managed)
        return NULL;
    managed->force_deleted = nm_provider_client_is_abandoned(managed->client);
    retire_instance(admin, managed, "an admin retired it");
    const char *outcome =
        managed->force_deleted
            ? "is removed from the ledger once it is empty. The provider settings "
              "that launched it no longer work, so destroy its instance yourself"
            : "is destroyed once it is empty";
    return commit_request(admin, error, "%s accepts no new job, and %s.", node_name, outcome);
}

char *nm_admin_wind_down_fleet(nm_admin_t *admin, const char *note, GError **error)
{
    const char *reason = "the fleet is winding down";
    set_admin_pause(admin, reason, note);
    nm_launch_pause_begin_wind_down(admin->pause);
    nm_holds_remove_all_holds(admin->holds, reason);
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(admin->instances))
        if (!nm_managed_instance_is_deleted(managed))
            retire_instance(admin, managed, reason);
    return commit_request(admin, error,
                          "Launches are paused, and every node is destroyed once it is empty.");
}

char *nm_admin_grant_amount(nm_admin_t *admin, const nm_query_t *query, GError **error)
{
    g_autofree char *message = nm_budget_admin_grant_amount(&admin->budgets, query, error);
    return message ? commit_request(admin, error, "%s", message) : NULL;
}

char *nm_admin_correct_price(nm_admin_t *admin, const nm_query_t *query, GError **error)
{
    g_autofree char *message = nm_budget_admin_correct_price(&admin->budgets, query, error);
    return message ? commit_request(admin, error, "%s", message) : NULL;
}
