#include "helper/providers/call_result.h"

void nm_call_result_store_response(GPtrArray *results, const GError *error, void *data)
{
    nm_call_result_t *result = data;
    result->results = g_ptr_array_new_with_free_func(result->schema->free);
    NM_EACH (const void, item, results)
        g_ptr_array_add(result->results, nm_schema_copy_value(result->schema, item));
    result->error = error ? g_error_copy(error) : NULL;
}

bool nm_call_result_wait_for_response(nm_call_result_t *result)
{
    while (!result->results)
        g_main_context_iteration(NULL, true);
    return !result->error;
}

void nm_call_result_clear(nm_call_result_t *result)
{
    g_clear_pointer(&result->results, g_ptr_array_unref);
    g_clear_error(&result->error);
}
