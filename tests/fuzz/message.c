/* Fuzzes lines on the helper's socket: each is decoded with every schema, and then handled with a
 * running reconciler. Any local user can send the unprivileged requests. */
#include "shared/protocol/message.h"
#include "helper/daemon/daemon.h"
#include "helper/daemon/handlers.h"
#include "helper/simulate/simulation.h"
#include "shared/base/containers.h"
#include "tests/fuzz/target.h"

constexpr int MAX_LINES = 4;

static const nm_schema_t *const schemas[] = {
    &nm_settings_schema, &nm_fleet_schema,   &nm_fleet_update_schema,
    &nm_report_schema,   &nm_query_schema,   &nm_hold_schema,
    &nm_status_schema,   &nm_history_schema, &nm_cost_report_schema,
};

/* Decodes MESSAGE with SCHEMA, and checks that the value encodes to the same JSON after another
 * round trip and a copy. */
static void check_round_trip(json_object *message, const nm_schema_t *schema)
{
    GError *error = NULL;
    void *value = nm_message_decode_payload(message, schema, &error);
    fuzz_check_rejection(value, &error);
    if (!value)
        return;
    g_autoptr(json_object) first = nm_schema_encode_json(schema, value);
    void *decoded = nm_schema_decode_json(schema, first, NULL);
    void *copy = nm_schema_copy_value(schema, decoded);
    g_autoptr(json_object) second = nm_schema_encode_json(schema, copy);
    g_assert_cmpstr(json_object_to_json_string(first), ==, json_object_to_json_string(second));
    schema->free(value);
    schema->free(decoded);
    schema->free(copy);
}

static void ignore_config(nm_config_t *, void *)
{
}

static void handle_request(nm_simulation_t *simulation, json_object *request)
{
    /* A non-zero run_timer stops the daemon from adding a timer to the main loop. */
    static nm_daemon_t daemon = {.run_timer = 1};
    if (!daemon.dns_publisher) {
        daemon.dns_publisher = nm_dns_publisher_new(NULL, NULL);
        daemon.reloader =
            nm_reloader_new(&(nm_config_source_t){.conf_path = FUZZ_CONF}, "", ignore_config, NULL);
    }
    daemon.config = (nm_config_t *)simulation->config;
    daemon.reconciler = simulation->reconciler;
    /* Send REQUEST as uid 1 and as uid 0, but send a fleet update ("orders") only as uid 1: root's
     * fleet updates come only from nm_step, never from user input. */
    const char *request_name = json_object_get_string(json_object_object_get(request, "ask"));
    for (int uid = 1; uid >= !g_strcmp0(request_name, "orders"); uid--) {
        g_autoptr(GError) error = NULL;
        g_autoptr(json_object) response = nm_message_new(NULL);
        int64_t revision = nm_reconciler_get_revision(simulation->reconciler);
        bool succeeded = nm_handlers_dispatch_request(
            request, &(nm_client_identity_t){.uid = uid, .trusted = !uid}, response, &daemon,
            &error);
        g_assert_true(succeeded == !error);
        g_assert_true(!uid || revision == nm_reconciler_get_revision(simulation->reconciler));
        g_free(nm_message_format_line(response));
    }
    nm_simulation_run_events_until(simulation, simulation->now_s + 3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static nm_config_t *config;
    if (!config)
        config = fuzz_load_config(NULL, NULL, NULL,
                                  (char *[]){"limits.max_nodes=9", "limits.budget=5/day", NULL});
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", MAX_LINES);
    g_autoptr(nm_ledger_t) ledger = NULL;
    g_autoptr(nm_simulation_t) simulation = NULL;
    for (char **line = lines; *line; line++) {
        g_autoptr(json_object) message = nm_message_parse_line(*line, strlen(*line), NULL);
        if (!message)
            break;
        for (size_t i = 0; i < G_N_ELEMENTS(schemas); i++)
            check_round_trip(message, schemas[i]);
        if (!json_object_object_get(message, "ask"))
            continue;
        if (!simulation) {
            simulation = nm_simulation_new(config, 1);
            nm_simulation_start_helper(simulation,
                                       ledger = nm_ledger_open_database(":memory:", NULL), NULL);
            nm_slurm_model_submit_job(simulation->slurm,
                                      &(nm_trace_job_t){.cpus = 1, .runtime_s = 5});
            nm_simulation_run_events_until(simulation, simulation->now_s + 3);
        }
        handle_request(simulation, message);
    }
    return 0;
}
