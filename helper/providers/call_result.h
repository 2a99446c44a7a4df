/* Waits synchronously for a driver operation, for commands that have no other work:
 *
 *     g_auto(nm_call_result_t) result = {.schema = &nm_machine_schema};
 *     driver->list(provider, nm_call_result_store_response, &result);
 *     nm_call_result_wait_for_response(&result);
 */
#pragma once

#include "helper/providers/provider.h"

typedef struct {
    const nm_schema_t *schema;
    GPtrArray *results;
    GError *error;
} nm_call_result_t;

/* An nm_provider_callback_f whose DATA is an nm_call_result_t. */
void nm_call_result_store_response(GPtrArray *results, const GError *error, void *data);
/* Runs the main loop until the operation ends. Returns true if it succeeded. */
bool nm_call_result_wait_for_response(nm_call_result_t *result);
/* Frees RESULT's `results` and `error`, after which RESULT can be reused. */
void nm_call_result_clear(nm_call_result_t *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_call_result_t, nm_call_result_clear)
