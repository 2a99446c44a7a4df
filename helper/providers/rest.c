#include "helper/providers/rest.h"

constexpr int NAME_DIGIT_COUNT = 12;

typedef struct {
    int next_step_index;
    char *failure_message; /* from the first nm_rest_record_failure call, or NULL */
    nm_cloud_error_t failure_class;
    bool has_accepted_create;
    GHashTable *created_ids;
} rest_context_t;

static void rest_context_init(void *data)
{
    rest_context_t *context = data;
    context->created_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void rest_context_clear(void *data)
{
    rest_context_t *context = data;
    g_free(context->failure_message);
    g_hash_table_unref(context->created_ids);
}

NM_DEFINE_TASK_CONTEXT(rest_context_t, get_rest_context, .init = rest_context_init,
                       .clear = rest_context_clear)

static const nm_lifecycle_ops_t lifecycle_ops;

nm_provider_t *nm_rest_open_provider(const nm_rest_ops_t *ops, json_object *options,
                                     const char *cluster, const char *endpoint,
                                     const char *pricing_endpoint)
{
    nm_rest_provider_t *rest = g_new(nm_rest_provider_t, 1);
    *rest = (nm_rest_provider_t){.ops = ops};
    nm_provider_base_init(&rest->base, ops->driver, &lifecycle_ops, options, cluster);
    rest->api = nm_cloud_api_new(&rest->base, ops->api_spec, endpoint, NULL);
    if (pricing_endpoint)
        rest->pricing_api = nm_cloud_api_new(&rest->base, ops->api_spec, pricing_endpoint, NULL);
    return &rest->base.provider;
}

void nm_rest_close_provider(nm_provider_t *provider)
{
    nm_rest_provider_t *rest = (nm_rest_provider_t *)provider;
    nm_provider_base_clear(&rest->base);
    nm_cloud_api_free(rest->api);
    g_clear_pointer(&rest->pricing_api, nm_cloud_api_free);
    g_strfreev(rest->listed_ids);
    g_free(rest);
}

/* Functions that the steps of any operation may call. */

void nm_rest_send_request(nm_task_t *task, nm_cloud_request_t *request)
{
    nm_cloud_api_send_request(nm_rest_get_provider(task)->api, task, request);
}

bool nm_rest_ignore_not_found_error(nm_task_t *, const nm_cloud_request_t *,
                                    const nm_http_response_t *response,
                                    [[maybe_unused]] const char *code)
{
    return response->status == 404;
}

nm_machine_t *nm_rest_find_machine(const nm_task_t *task, const char *id)
{
    NM_EACH (nm_machine_t, machine, task->results)
        if (g_strcmp0(machine->id, id) == 0)
            return machine;
    return NULL;
}

nm_machine_t *nm_rest_parse_machine(nm_task_t *task, const char *id, json_object *tags)
{
    if (task->create_request)
        g_ptr_array_remove(task->results, nm_rest_find_machine(task, id));
    return nm_tags_parse_machine(task, id, tags);
}

void nm_rest_record_failure(nm_task_t *task, nm_machine_t *machine, const char *code,
                            const char *message)
{
    g_autofree char *description =
        code ? g_strjoin(": ", code, message, NULL)
             : g_strdup(message ?: "the cloud reported a failure without a message");
    nm_cloud_error_t error_class = nm_cloud_api_classify_error(nm_rest_get_provider(task)->api,
                                                               code, message, NM_CLOUD_CONFIG);
    /* Report NM_CLOUD_THROTTLED and NM_CLOUD_UNKNOWN as NM_CLOUD_CAPACITY: the outcome is known,
     * and a retry with the same token would return the same failure. */
    if (error_class == NM_CLOUD_THROTTLED || error_class == NM_CLOUD_UNKNOWN)
        error_class = NM_CLOUD_CAPACITY;
    if (machine) {
        machine->state = NM_MACHINE_FAILED;
        machine->no_capacity = error_class == NM_CLOUD_CAPACITY;
        nm_string_replace_value(&machine->message, description);
    }
    rest_context_t *context = get_rest_context(task);
    if (!context->failure_message) {
        context->failure_message = g_steal_pointer(&description);
        context->failure_class = error_class;
    }
}

static void report_recorded_failure(nm_task_t *task)
{
    const rest_context_t *context = get_rest_context(task);
    if (context->failure_message)
        nm_task_set_error(task, context->failure_class, "%s", context->failure_message);
}

/* Runs STEPS[next_step_index], and schedules CONTINUATION to run after that step even if the step
 * fails. Returns false, and runs nothing, if TASK has an error or no step remains. */
static bool run_next_step(nm_task_t *task, const nm_task_step_f *steps, nm_task_step_f continuation)
{
    rest_context_t *context = get_rest_context(task);
    if (task->error || !steps[context->next_step_index])
        return false;
    nm_task_set_finally_step(task, continuation);
    steps[context->next_step_index++](task);
    return true;
}

/* Implementation of the create operation of provider.h. */

char *nm_rest_build_machine_name(const nm_task_t *task, int ordinal)
{
    g_autofree char *key = nm_tags_compute_idempotency_key(task);
    return g_strdup_printf("m%.*s-%d", NAME_DIGIT_COUNT, key, ordinal);
}

void nm_rest_record_accepted_create(nm_task_t *task, const char *id)
{
    rest_context_t *context = get_rest_context(task);
    context->has_accepted_create = true;
    if (id)
        g_hash_table_add(context->created_ids, g_strdup(id));
}

bool nm_rest_is_newly_created(const nm_task_t *task, const char *id)
{
    return g_hash_table_contains(get_rest_context(task)->created_ids, id);
}

static void report_partial_create(nm_task_t *task)
{
    int usable_count = 0;
    NM_EACH (const nm_machine_t, machine, task->results)
        usable_count += machine->state < NM_MACHINE_FAILED;
    const GError *error = task->error;
    bool has_side_effects = task->results->len || get_rest_context(task)->has_accepted_create;
    if (error && has_side_effects &&
        (error->code == NM_CLOUD_THROTTLED || error->code == NM_CLOUD_AUTH))
        nm_task_set_error(task, NM_CLOUD_UNKNOWN, "%s", error->message);
    if (usable_count < task->create_request->count) {
        report_recorded_failure(task);
        nm_task_set_error(task, NM_CLOUD_CAPACITY, "the cloud started only %d of %d instances",
                          usable_count, task->create_request->count);
    }
}

static void finish_create(nm_task_t *task)
{
    report_partial_create(task);
    bool can_roll_back = nm_task_is_rollback_safe(task);
    NM_EACH (const nm_machine_t, machine, task->results)
        can_roll_back &= nm_rest_is_newly_created(task, machine->id);
    for (guint i = task->results->len; i-- > 0;) {
        const nm_machine_t *machine = task->results->pdata[i];
        bool has_failed = machine->state >= NM_MACHINE_FAILED;
        bool should_destroy = can_roll_back && (has_failed || task->create_request->all_or_nothing);
        if (should_destroy)
            nm_rest_get_provider(task)->ops->apply_action(task, machine, NM_LIFECYCLE_DESTROY);
        if (should_destroy || has_failed)
            g_ptr_array_remove_index(task->results, i);
    }
}

static void continue_create(nm_task_t *task)
{
    if (!run_next_step(task, nm_rest_get_provider(task)->ops->create_steps, continue_create))
        finish_create(task);
}

void nm_rest_create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                             nm_provider_callback_f callback, void *data)
{
    continue_create(nm_task_new_for_create(provider, request, callback, data));
}

/* Implementation of the list, destroy, stop and start operations of provider.h. */

void nm_rest_fetch_unlisted_machines(nm_task_t *task)
{
    const nm_rest_provider_t *rest = nm_rest_get_provider(task);
    g_autoptr(GHashTable) found_ids = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (nm_machine_t, machine, task->results)
        g_hash_table_add(found_ids, machine->id);
    for (char **id = rest->listed_ids; id && *id; id++)
        if (!g_hash_table_contains(found_ids, *id))
            rest->ops->get_machine(task, *id);
}

static void continue_listing(nm_task_t *task)
{
    nm_rest_provider_t *rest = nm_rest_get_provider(task);
    if (run_next_step(task, rest->ops->list_steps, continue_listing) || task->error)
        return;
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    NM_EACH (const nm_machine_t, machine, task->results)
        if (machine->state < NM_MACHINE_DESTROYING)
            g_strv_builder_add(ids, machine->id);
    g_strfreev(rest->listed_ids);
    rest->listed_ids = g_strv_builder_end(ids);
}

void nm_rest_list_machines(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    continue_listing(nm_task_new(provider, &nm_machine_schema, callback, data));
}

static void find_machines(nm_task_t *task, [[maybe_unused]] char *const *ids)
{
    nm_rest_get_provider(task)->ops->list_steps[0](task);
}

static void apply_action(nm_task_t *task, nm_lifecycle_action_t action,
                         [[maybe_unused]] char *const *ids)
{
    /* A failure that find_machines recorded predates ACTION, so it is not this operation's error.
     */
    g_clear_pointer(&get_rest_context(task)->failure_message, g_free);
    NM_EACH (const nm_machine_t, machine, task->results)
        nm_rest_get_provider(task)->ops->apply_action(task, machine, action);
    nm_task_set_next_step(task, report_recorded_failure);
}

static const nm_lifecycle_ops_t lifecycle_ops = {find_machines, apply_action};

/* Shell code with which the join script queries the instance metadata service. */

char *nm_rest_build_join_functions(json_object *options, const char *header, const char *functions)
{
    g_autofree char *endpoint = g_shell_quote(nm_cloud_api_get_metadata_endpoint(options));
    return g_strdup_printf("metadata() { curl -fs -m 3 --noproxy '*' -H '%s' %s\"$1\"; }\n%s",
                           header ?: "Accept: */*", endpoint, functions);
}
