#include "helper/providers/lifecycle.h"

typedef struct {
    nm_lifecycle_action_t action;
    GHashTable *requested_ids;
} lifecycle_context_t;

static void lifecycle_context_init(void *data)
{
    lifecycle_context_t *context = data;
    context->requested_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void lifecycle_context_clear(void *data)
{
    lifecycle_context_t *context = data;
    g_hash_table_unref(context->requested_ids);
}

NM_DEFINE_TASK_CONTEXT(lifecycle_context_t, get_lifecycle_context, .init = lifecycle_context_init,
                       .clear = lifecycle_context_clear)

void nm_lifecycle_apply_action_to_results(nm_task_t *task, nm_lifecycle_action_t action)
{
    for (guint i = task->results->len; i-- > 0;) {
        const nm_machine_t *machine = task->results->pdata[i];
        if (machine->state >= NM_MACHINE_DESTROYING)
            g_ptr_array_remove_index(task->results, i);
    }
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    NM_EACH (const nm_machine_t, machine, task->results)
        g_strv_builder_add(builder, machine->id);
    g_auto(GStrv) ids = g_strv_builder_end(builder);
    if (task->results->len)
        task->provider->lifecycle_ops->apply_action(task, action, ids);
    g_ptr_array_set_size(task->results, 0);
}

static void apply_action_to_requested_machines(nm_task_t *task)
{
    const lifecycle_context_t *context = get_lifecycle_context(task);
    for (guint i = task->results->len; i-- > 0;) {
        const nm_machine_t *machine = task->results->pdata[i];
        if (!g_hash_table_contains(context->requested_ids, machine->id))
            g_ptr_array_remove_index(task->results, i);
    }
    nm_lifecycle_apply_action_to_results(task, context->action);
}

static void start_operation(nm_provider_t *provider, nm_lifecycle_action_t action, char *const *ids,
                            nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_schema, callback, data);
    lifecycle_context_t *context = get_lifecycle_context(task);
    context->action = action;
    for (char *const *id = ids; *id; id++)
        g_hash_table_add(context->requested_ids, g_strdup(*id));
    task->provider->lifecycle_ops->find_machines(task, ids);
    nm_task_set_next_step(task, apply_action_to_requested_machines);
}

void nm_lifecycle_destroy_machines(nm_provider_t *provider, char *const *ids,
                                   nm_provider_callback_f callback, void *data)
{
    start_operation(provider, NM_LIFECYCLE_DESTROY, ids, callback, data);
}

void nm_lifecycle_stop_machines(nm_provider_t *provider, char *const *ids,
                                nm_provider_callback_f callback, void *data)
{
    start_operation(provider, NM_LIFECYCLE_STOP, ids, callback, data);
}

void nm_lifecycle_start_machines(nm_provider_t *provider, char *const *ids,
                                 nm_provider_callback_f callback, void *data)
{
    start_operation(provider, NM_LIFECYCLE_START, ids, callback, data);
}
