/* Fuzzes the drivers with the responses of a cloud or of a site's program. The input is "DRIVER
 * OPERATION" followed by responses, each after a form feed: a status, header lines, a blank line
 * and a body. The linker replaces the transports, so nothing is sent or executed. seeds.py writes
 * the drivers' options. */
#include "helper/drivers/registry.h"
#include "helper/http/document.h"
#include "helper/http/transfer.h"
#include "helper/providers/call_result.h"
#include "helper/providers/subprocess.h"
#include "shared/base/containers.h"
#include "tests/fuzz/target.h"

static char **next_response;

struct nm_transfer {
    guint idle;
    nm_transfer_callback_f callback;
    void *data;
    nm_task_t *task; /* non-NULL if the call simulates a subprocess */
    nm_process_callback_f process_callback;
};

static void parse_response(nm_http_response_t *response, char *text)
{
    char *body = strstr(text, "\n\n");
    g_autofree char *header_block = g_strndup(text, body ? body - text : 0);
    g_auto(GStrv) lines = g_strsplit(header_block, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *colon = strchr(*line, ':');
        if (colon)
            g_hash_table_insert(response->headers, g_ascii_strdown(*line, colon - *line),
                                g_strdup(colon + 1));
    }
    response->status = (long)(g_ascii_strtoull(text, NULL, 10) % 1000);
    const char *retry_after = g_hash_table_lookup(response->headers, "retry-after");
    response->retry_after_s = g_ascii_strtoll(retry_after ?: "", NULL, 10);
    g_string_assign(response->body, body ? body + 2 : "");
    response->document = (*response->body->str == '<'
                              ? nm_document_parse_xml
                              : nm_document_parse_json)(response->body->str, response->body->len);
}

void __wrap_nm_transfer_cancel_request(nm_transfer_t *transfer)
{
    g_source_remove(transfer->idle);
    g_free(transfer);
}

static gboolean deliver_response(void *data)
{
    nm_transfer_t *transfer = data;
    g_autoptr(GHashTable) headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) body = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    nm_http_response_t response = {.headers = headers, .body = body};
    if (*next_response)
        parse_response(&response, *next_response++);
    else
        g_set_error(&error, NM_HTTP_ERROR, NM_HTTP_ERROR_INCOMPLETE, "timed out");

    if (transfer->task) {
        bool is_object = json_object_is_type(response.document, json_type_object);
        transfer->process_callback(
            transfer->task,
            &(nm_process_result_t){is_object ? response.document : NULL,
                                   response.status == 200 ? NULL : "nonzero exit status"});
        nm_task_end_async_operation(transfer->task, transfer);
    } else {
        transfer->callback(&response, error, transfer->data);
        __wrap_nm_transfer_cancel_request(transfer);
    }
    json_object_put(response.document);
    return G_SOURCE_REMOVE;
}

nm_transfer_t *__wrap_nm_transfer_start_request(nm_transfer_pool_t *, const nm_http_request_t *,
                                                nm_transfer_callback_f callback, void *data)
{
    nm_transfer_t *transfer = g_new(nm_transfer_t, 1);
    *transfer =
        (nm_transfer_t){g_idle_add(deliver_response, transfer), .callback = callback, .data = data};
    return transfer;
}

static void cancel_process_transfer(void *transfer)
{
    __wrap_nm_transfer_cancel_request(transfer);
}

void __wrap_nm_subprocess_run_program(nm_task_t *task, [[maybe_unused]] const char *const *argv,
                                      [[maybe_unused]] json_object *input,
                                      [[maybe_unused]] double timeout_s,
                                      nm_process_callback_f callback)
{
    nm_transfer_t *transfer = __wrap_nm_transfer_start_request(NULL, NULL, NULL, NULL);
    transfer->task = task;
    transfer->process_callback = callback;
    nm_task_begin_async_operation(task, transfer, cancel_process_transfer);
}

FUZZ_EXPORT guint __wrap_g_timeout_add([[maybe_unused]] guint wait_ms, GSourceFunc function,
                                       void *data)
{
    return g_idle_add(function, data);
}

static void start_call(nm_provider_t *provider, json_object *options, const char *operation,
                       nm_call_result_t *result)
{
    const nm_driver_t *driver = provider->driver;
    g_autoptr(nm_offer_t) offer =
        nm_schema_decode_json(&nm_offer_schema, nm_document_get_value(options, "fuzz/offer"), NULL);
    char *ids[] = {(char *)nm_document_get_string(options, "fuzz/id"), NULL};
    nm_create_request_t request = {.token = "first",
                                   .offer = offer,
                                   .options = options,
                                   .zone = offer->zones[0],
                                   .count = 2,
                                   .all_or_nothing = true,
                                   .user_data = "true",
                                   .prefix = "nm"};
    bool is_catalog = g_str_equal(operation, "catalog") && driver->list_machine_types;
    bool is_spot_prices = g_str_equal(operation, "spot_prices") && driver->get_spot_prices;
    result->schema = is_catalog || is_spot_prices ? &nm_machine_type_schema : &nm_machine_schema;
    if (is_catalog)
        driver->list_machine_types(provider, nm_call_result_store_response, result);
    else if (is_spot_prices)
        driver->get_spot_prices(provider, (char *[]){offer->type, NULL},
                                nm_call_result_store_response, result);
    else if (g_str_equal(operation, "create"))
        driver->create(provider, &request, nm_call_result_store_response, result);
    else if (g_str_equal(operation, "destroy"))
        driver->destroy(provider, ids, nm_call_result_store_response, result);
    else if (g_str_equal(operation, "stop") && driver->stop)
        driver->stop(provider, ids, nm_call_result_store_response, result);
    else if (g_str_equal(operation, "start") && driver->start)
        driver->start(provider, ids, nm_call_result_store_response, result);
    else
        driver->list(provider, nm_call_result_store_response, result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_object *all_options;
    if (!all_options)
        all_options = json_object_from_file("options.json");
    g_assert_nonnull(all_options);
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) parts = g_strsplit(text, "\f", -1);
    char *operation = *parts ? strchr(*parts, ' ') : NULL;
    if (operation)
        *operation++ = '\0';
    json_object *options = operation ? json_object_object_get(all_options, *parts) : NULL;
    if (!options)
        return 0;

    json_object_object_foreach (nm_document_get_value(options, "fuzz/env"), name, value)
        g_setenv(name, json_object_get_string(value), true);
    next_response = parts + 1;
    nm_provider_t *provider = nm_registry_find_driver(*parts)->open(options, "ours", NULL);
    g_auto(nm_call_result_t) result = {};
    start_call(provider, options, operation, &result);
    g_assert_true(nm_call_result_wait_for_response(&result) ||
                  result.error->domain == NM_CLOUD_ERROR);
    /* A machine id becomes part of a node name, in Slurm and in the hosts file. */
    NM_EACH (const nm_machine_t, machine, result.results)
        g_assert_true(result.schema != &nm_machine_schema ||
                      g_regex_match_simple("^[a-z0-9-]+\\z", machine->id, G_REGEX_RAW, 0));
    provider->driver->close(provider);
    return 0;
}
