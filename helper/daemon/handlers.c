#include "helper/daemon/handlers.h"

#include <pwd.h>

#include "helper/daemon/daemon.h"

typedef struct {
    nm_daemon_t *daemon;
    json_object *request;
    const nm_query_t *query;
    nm_client_identity_t *identity;
    int64_t uid; /* the client's uid for the PrivateData filter; NM_ALL_USERS if trusted */
    json_object *response;
} request_context_t;

/* Takes ownership of VALUE. Returns false if VALUE is NULL, which indicates a failed request. */
static bool set_response_payload(const request_context_t *context, const nm_schema_t *schema,
                                 void *value)
{
    if (value)
        nm_message_encode_payload(context->response, schema, value);
    bool has_value = value;
    nm_schema_free_value(schema, value);
    return has_value;
}

/* Takes ownership of MESSAGE. Returns false if MESSAGE is NULL, which indicates a failed
 * request. */
static bool set_response_message(const request_context_t *context, char *message)
{
    g_autofree char *owned_message = message;
    if (owned_message)
        json_object_object_add(context->response, "message", json_object_new_string(owned_message));
    return owned_message;
}

static bool handle_settings_request(const request_context_t *context, GError **error)
{
    const nm_daemon_t *daemon = context->daemon;
    if (!daemon->config) {
        g_set_error_literal(error, NM_ERROR, NM_ERROR_FAILED,
                            nm_reloader_get_error(daemon->reloader));
        return false;
    }
    nm_message_encode_payload(context->response, &nm_settings_schema,
                              daemon->reconciler ? nm_reconciler_get_settings(daemon->reconciler)
                                                 : daemon->config->settings);
    return true;
}

static bool handle_sync_request(const request_context_t *context, GError **error)
{
    if (!nm_daemon_activate_reconciler(context->daemon, error))
        return false;
    nm_reconciler_t *reconciler = context->daemon->reconciler;
    nm_message_encode_payload(context->response, &nm_fleet_schema,
                              nm_reconciler_get_fleet(reconciler));
    json_object *client_digest = json_object_object_get(context->request, "settings_number");
    return json_object_get_int64(client_digest) == nm_reconciler_get_settings(reconciler)->digest ||
           handle_settings_request(context, error);
}

static bool handle_fleet_update_request(const request_context_t *context, GError **error)
{
    g_autoptr(nm_fleet_update_t) update =
        nm_message_decode_payload(context->request, &nm_fleet_update_schema, error);
    nm_report_t *report =
        update ? nm_message_decode_payload(context->request, &nm_report_schema, error) : NULL;
    if (!report)
        return false;
    context->daemon->last_plugin_request_us = g_get_monotonic_time();
    nm_reconciler_set_report(context->daemon->reconciler, report);
    int launched = nm_reconciler_apply_update(context->daemon->reconciler, update, error);
    json_object_object_add(context->response, "launched", json_object_new_int(MAX(launched, 0)));
    return launched >= 0;
}

static bool handle_watch_request(const request_context_t *context, GError **)
{
    context->identity->watching = true;
    return true;
}

static bool handle_status_request(const request_context_t *context, GError **)
{
    /* query.name selects the user budget that the client may see, so it is derived from the
     * client's uid and never read from the request. */
    const nm_config_t *config = context->daemon->config;
    bool needs_name = context->uid != NM_ALL_USERS && config && config->settings->budgets->len;
    const struct passwd *user = needs_name ? getpwuid((uid_t)context->uid) : NULL;
    g_autofree char *user_name = user ? g_strdup(user->pw_name) : NULL;
    nm_query_t query = *context->query;
    query.name = user_name;
    return set_response_payload(context, &nm_status_schema,
                                nm_daemon_get_status(context->daemon, &query, context->uid));
}

static bool handle_events_request(const request_context_t *context, GError **error)
{
    return set_response_payload(
        context, &nm_history_schema,
        nm_reconciler_get_events(context->daemon->reconciler, context->query, context->uid, error));
}

static bool handle_job_allocations_request(const request_context_t *context, GError **error)
{
    return set_response_payload(context, &nm_history_schema,
                                nm_reconciler_get_job_allocations(context->daemon->reconciler,
                                                                  context->query, context->uid,
                                                                  error));
}

static bool handle_cost_request(const request_context_t *context, GError **error)
{
    return set_response_payload(context, &nm_cost_report_schema,
                                nm_reconciler_get_cost_report(context->daemon->reconciler,
                                                              context->query, context->uid, error));
}

static bool handle_hold_request(const request_context_t *context, GError **error)
{
    g_autoptr(nm_hold_t) hold = nm_message_decode_payload(context->request, &nm_hold_schema, error);
    return hold && set_response_message(
                       context, nm_reconciler_add_hold(context->daemon->reconciler, hold, error));
}

enum {
    REQUIRES_TRUSTED = 1 << 0,
    REQUIRES_ACTIVE = 1 << 1,
};

typedef struct {
    const char *name;
    int requirements;
    bool (*handle_request)(const request_context_t *context, GError **error);
    char *(*run_command)(nm_reconciler_t *reconciler, const nm_query_t *query, GError **error);
} handler_t;

static const handler_t handlers[] = {
    {"sync", REQUIRES_TRUSTED, .handle_request = handle_sync_request},
    {"orders", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .handle_request = handle_fleet_update_request},
    {"watch", REQUIRES_TRUSTED, .handle_request = handle_watch_request},
    {"status", 0, .handle_request = handle_status_request},
    {"settings", 0, .handle_request = handle_settings_request},
    {"events", REQUIRES_ACTIVE, .handle_request = handle_events_request},
    {"stays", REQUIRES_ACTIVE, .handle_request = handle_job_allocations_request},
    {"cost", REQUIRES_ACTIVE, .handle_request = handle_cost_request},
    {"hold", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .handle_request = handle_hold_request},
    {"release", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_release_hold},
    {"pause", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_pause_launches},
    {"resume", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_resume_launches},
    {"keep", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_protect_node},
    {"retire", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_retire_node},
    {"wind_down", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_wind_down_fleet},
    {"grant", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_grant_budget_amount},
    {"reprice", REQUIRES_TRUSTED | REQUIRES_ACTIVE, .run_command = nm_reconciler_correct_price},
};

static const handler_t *find_handler(json_object *request, const nm_client_identity_t *identity,
                                     const nm_daemon_t *daemon, GError **error)
{
    const char *name = json_object_get_string(json_object_object_get(request, "ask"));
    const handler_t *handler = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(handlers); i++)
        handler = g_strcmp0(handlers[i].name, name) ? handler : &handlers[i];
    if (!handler)
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "unknown request \"%.64s\" for nodemgr-helper %s", name ?: "", PACKAGE_VERSION);
    else if (handler->requirements & REQUIRES_TRUSTED && !identity->trusted)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "only root and slurm_user (%s) may send the request %s",
                    daemon->config ? daemon->config->slurm_user
                                   : "unknown, because the configuration is invalid",
                    handler->name);
    else if (handler->requirements & REQUIRES_ACTIVE && !daemon->reconciler)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "this helper is passive: %s",
                    daemon->passive_error ? daemon->passive_error
                                          : "it has received no request from a primary slurmctld");
    else
        return handler;
    return NULL;
}

bool nm_handlers_dispatch_request(json_object *request, nm_client_identity_t *identity,
                                  json_object *response, void *data, GError **error)
{
    nm_daemon_t *daemon = data;
    const handler_t *handler = find_handler(request, identity, daemon, error);
    if (!handler)
        return false;
    g_autoptr(nm_query_t) query = json_object_object_get(request, nm_query_schema.key)
                                      ? nm_message_decode_payload(request, &nm_query_schema, error)
                                      : nm_query_new();
    if (!query)
        return false;
    request_context_t context = {daemon,
                                 request,
                                 query,
                                 identity,
                                 identity->trusted ? NM_ALL_USERS : (int64_t)identity->uid,
                                 response};
    if (handler->requirements & REQUIRES_TRUSTED)
        nm_daemon_schedule_run(daemon);
    return handler->handle_request
               ? handler->handle_request(&context, error)
               : set_response_message(&context,
                                      handler->run_command(daemon->reconciler, query, error));
}
