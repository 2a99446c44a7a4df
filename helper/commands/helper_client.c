#include "helper/commands/helper_client.h"

#include "helper/base/output.h"
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "shared/protocol/client.h"

#include <stdio.h>

constexpr int REQUEST_TIMEOUT_S = 30;
constexpr int STARTUP_TIMEOUT_S = 5;
constexpr int POLL_INTERVAL_US = 100'000;

static json_object *send_request(const char *request_name, const nm_schema_t *schema,
                                 const void *value, GError **error)
{
    g_autoptr(nm_client_t) client =
        nm_client_new(nm_message_get_socket_path(), REQUEST_TIMEOUT_S, error);
    g_autoptr(json_object) request = nm_message_new(request_name);
    if (value)
        nm_message_encode_payload(request, schema, value);
    return client ? nm_client_send_request(client, request, error) : NULL;
}

void *nm_helper_send_query(const char *request_name, const nm_query_t *query,
                           const nm_schema_t *response_schema, GError **error)
{
    g_autoptr(json_object) response = send_request(request_name, &nm_query_schema, query, error);
    return response ? nm_message_decode_payload(response, response_schema, error) : NULL;
}

bool nm_helper_require_active_mode(const nm_status_t *status, GError **error)
{
    if (!status->active)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "this helper is passive, and cannot list the instances: %s",
                    status->problems[0] ?: "no primary slurmctld has connected to it");
    return status->active;
}

static bool is_helper_starting(const nm_status_t *status, bool ignore_problems)
{
    /* A provider's first listing may contain machines that have no instance in the ledger. */
    NM_EACH (const nm_provider_status_t, provider, status->providers)
        if (!provider->listed_s && !provider->error)
            return true;
    return !status->active && (ignore_problems || !*status->problems);
}

nm_status_t *nm_helper_wait_for_startup(const nm_query_t *query, int timeout_s,
                                        bool ignore_problems, GError **error)
{
    g_autoptr(GTimer) timer = g_timer_new();
    for (;; g_usleep(POLL_INTERVAL_US)) {
        g_autoptr(nm_status_t) status =
            nm_helper_send_query("status", query, &nm_status_schema, error);
        if (!status || !is_helper_starting(status, ignore_problems) ||
            g_timer_elapsed(timer, NULL) >= timeout_s)
            return g_steal_pointer(&status);
    }
}

nm_status_t *nm_helper_get_active_status(const nm_query_t *query, GError **error)
{
    g_autoptr(nm_status_t) status =
        nm_helper_wait_for_startup(query, STARTUP_TIMEOUT_S, true, error);
    return status && nm_helper_require_active_mode(status, error) ? g_steal_pointer(&status) : NULL;
}

bool nm_helper_send_command(const char *request_name, const nm_schema_t *schema, const void *value,
                            GError **error)
{
    g_autoptr(json_object) response = send_request(request_name, schema, value, error);
    if (!response)
        return false;
    g_autofree char *message = nm_output_sanitize_string(
        json_object_get_string(json_object_object_get(response, "message")));
    puts(message);
    return true;
}

int nm_helper_send_node_commands(const char *request_name, char **node_names, bool undo,
                                 GError **error)
{
    if (!*node_names)
        nm_quantity_set_input_error(
            error, "missing NODE argument; nodemgr-status --nodes lists the nodes");
    int exit_status = 0;
    for (char **name = node_names; *name; name++) {
        g_autoptr(GError) node_error = NULL;
        nm_query_t query = {.name = *name, .undo = undo};
        if (nm_helper_send_command(request_name, &nm_query_schema, &query, &node_error))
            continue;
        nm_program_print_error(node_error);
        exit_status = NM_ERROR_FAILED;
    }
    return exit_status;
}
