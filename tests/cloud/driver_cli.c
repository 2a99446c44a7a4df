/* A command-line interface to a driver, for tests: `driver_cli DRIVER CLUSTER OPTIONS` reads one
 * JSON command per line and prints one JSON response per line. It aborts if the driver violates the
 * callback contract in provider.h. */
#include <stdio.h>

#include "helper/drivers/registry.h"
#include "helper/http/document.h"

typedef struct {
    const nm_schema_t *result_schema;
    bool is_inside_call;
    json_object *response;
} call_t;

static void on_call_done(GPtrArray *results, const GError *error, void *data)
{
    call_t *call = data;
    g_assert_false(call->is_inside_call);
    g_assert_null(call->response);
    call->response = json_object_new_object();
    json_object *list = json_object_new_array();
    NM_EACH (void, result, results)
        json_object_array_add(list, nm_schema_encode_json(call->result_schema, result));
    json_object_object_add(call->response, "results", list);
    if (error) {
        g_assert_true(error->domain == NM_CLOUD_ERROR);
        nm_document_set_string(call->response, "error", nm_cloud_error_names[error->code]);
        nm_document_set_string(call->response, "message", error->message);
    }
}

static void start_create(nm_provider_t *provider, json_object *command, call_t *call)
{
    g_autoptr(nm_offer_t) offer =
        nm_schema_decode_json(&nm_offer_schema, nm_document_get_value(command, "offer"), NULL);
    nm_create_request_t request = {
        .token = nm_document_get_string(command, "token"),
        .offer = offer,
        .options = nm_document_get_value(command, "options"),
        .zone = nm_document_get_string(command, "zone"),
        .count = nm_document_get_number(command, "count"),
        .all_or_nothing = nm_document_has_string(command, "all_or_nothing", "true"),
        .is_retry = nm_document_has_string(command, "is_repeat", "true"),
        .user_data = nm_document_get_string(command, "user_data"),
        .prefix = "nm",
        .price = 96000,
    };
    provider->driver->create(provider, &request, on_call_done, call);
}

static void list_machines_repeatedly([[maybe_unused]] GPtrArray *machines, const GError *,
                                     void *data)
{
    nm_provider_t *provider = data;
    provider->driver->list(provider, list_machines_repeatedly, provider);
}

/* Starts the driver operation in the JSON command LINE. Frees the operation's arguments on return,
 * to check that the driver copies them. */
static void start_call(nm_provider_t *provider, const char *line, call_t *call)
{
    const nm_driver_t *driver = provider->driver;
    g_autoptr(json_object) command = json_tokener_parse(line);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    NM_DOCUMENT_FOREACH (name, command, "names")
        g_ptr_array_add(names, (char *)json_object_get_string(name));
    g_ptr_array_add(names, NULL);
    char *const *ids = (char *const *)names->pdata;

    /* With "keep_listing", list machines during the operation, as the helper does, until PROVIDER
     * is closed. */
    if (nm_document_has_string(command, "keep_listing", "true"))
        list_machines_repeatedly(NULL, NULL, provider);

    const char *operation = nm_document_get_string(command, "call");
    bool returns_types = g_str_equal(operation, "catalog") || g_str_equal(operation, "spot_prices");
    call->result_schema = returns_types ? &nm_machine_type_schema : &nm_machine_schema;
    if (g_str_equal(operation, "create"))
        start_create(provider, command, call);
    else if (g_str_equal(operation, "list"))
        driver->list(provider, on_call_done, call);
    else if (g_str_equal(operation, "destroy"))
        driver->destroy(provider, ids, on_call_done, call);
    else if (g_str_equal(operation, "stop"))
        driver->stop(provider, ids, on_call_done, call);
    else if (g_str_equal(operation, "start"))
        driver->start(provider, ids, on_call_done, call);
    else if (g_str_equal(operation, "catalog"))
        driver->list_machine_types(provider, on_call_done, call);
    else
        driver->get_spot_prices(provider, ids, on_call_done, call);
}

static gboolean increment_tick_count(void *tick_count)
{
    ++*(int *)tick_count;
    return G_SOURCE_CONTINUE;
}

/* Runs the command in LINE and prints its response, in which "ticks" counts the 10 ms timer ticks
 * that the main loop dispatched meanwhile. Returns false, and prints nothing, if the tick count
 * reaches the command's "close_after_ticks" before the operation completes. */
static bool run_call(nm_provider_t *provider, const char *line)
{
    g_autoptr(json_object) command = json_tokener_parse(line);
    int max_tick_count = nm_document_get_number(command, "close_after_ticks");
    int tick_count = 0;
    guint ticker = g_timeout_add(10, increment_tick_count, &tick_count);
    call_t call = {.is_inside_call = true};
    start_call(provider, line, &call);
    call.is_inside_call = false;
    while (!call.response && (!max_tick_count || tick_count < max_tick_count))
        g_main_context_iteration(NULL, true);
    g_source_remove(ticker);
    if (!call.response)
        return false;
    while (g_main_context_iteration(NULL, false))
        continue;
    json_object_object_add(call.response, "ticks", json_object_new_int(tick_count));
    puts(json_object_to_json_string(call.response));
    json_object_put(call.response);
    return true;
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 4);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    setvbuf(stdout, NULL, _IOLBF, 0);
    const nm_driver_t *driver = nm_registry_find_driver(argv[1]);
    g_autoptr(json_object) options = json_tokener_parse(argv[3]);
    nm_provider_t *provider = driver->open(options, argv[2], NULL);

    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0 && run_call(provider, line))
        continue;
    free(line);
    driver->close(provider);
    while (g_main_context_iteration(NULL, false))
        continue;
    return 0;
}
