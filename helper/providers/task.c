#include "helper/providers/task.h"

constexpr int MAX_MESSAGE_BYTES = 800;

typedef struct {
    nm_task_t task;
    const nm_schema_t *result_schema;
    GHashTable *pending_work; /* work item -> its GDestroyNotify */
    GHashTable *contexts;     /* nm_task_context_type_t -> context */
    guint idle_source;
    nm_task_step_f next_step;
    bool is_finally_step;
    nm_create_request_t create_request;
    nm_provider_callback_f callback;
    void *data;
} task_state_t;

/* The running create tasks whose machines have not been reported to the helper. The queue is global
 * because two providers may list the same machines. */
static GQueue unreported_creates;

static void free_async_operation(void *work, void *free_work, void *)
{
    ((GDestroyNotify)free_work)(work);
}

static void free_context(void *key, void *context, void *)
{
    const nm_task_context_type_t *type = key;
    if (type->clear)
        type->clear(context);
    g_free(context);
}

static void create_request_clear(nm_create_request_t *request)
{
    g_free((char *)request->token);
    nm_offer_free((nm_offer_t *)request->offer);
    json_object_put(request->options);
    g_free((char *)request->zone);
    g_free((char *)request->user_data);
    g_free((char *)request->prefix);
}

static void task_free(task_state_t *state)
{
    g_queue_remove(&unreported_creates, state);
    g_hash_table_foreach(state->pending_work, free_async_operation, NULL);
    g_hash_table_unref(state->pending_work);
    g_hash_table_foreach(state->contexts, free_context, NULL);
    g_hash_table_unref(state->contexts);
    if (state->idle_source)
        g_source_remove(state->idle_source);
    create_request_clear(&state->create_request);
    g_ptr_array_unref(state->task.results);
    g_clear_error(&state->task.error);
    g_free(state);
}

void nm_provider_base_init(nm_provider_base_t *base, const nm_driver_t *driver,
                           const nm_lifecycle_ops_t *lifecycle_ops, json_object *options,
                           const char *cluster)
{
    *base = (nm_provider_base_t){
        .provider.driver = driver,
        .lifecycle_ops = lifecycle_ops,
        .options = json_object_get(options),
        .cluster = g_strdup(cluster),
    };
}

void nm_provider_base_clear(nm_provider_base_t *base)
{
    while (base->tasks.length)
        task_free(g_queue_pop_head(&base->tasks));
    json_object_put(base->options);
    g_free(base->cluster);
}

static int compare_token(const void *task, const void *token)
{
    return g_strcmp0(((const nm_task_t *)task)->create_request->token, token);
}

static void mark_creates_reported(const GPtrArray *machines)
{
    NM_EACH (const nm_machine_t, machine, machines) {
        GList *link = g_queue_find_custom(&unreported_creates, machine->token, compare_token);
        if (link)
            g_queue_delete_link(&unreported_creates, link);
    }
}

bool nm_task_is_unreported(const nm_task_t *task)
{
    return g_queue_find(&unreported_creates, task);
}

bool nm_task_is_rollback_safe(const nm_task_t *task)
{
    return task->error && task->error->code != NM_CLOUD_UNKNOWN &&
           !task->create_request->is_retry && nm_task_is_unreported(task);
}

static gboolean advance_task(void *data)
{
    task_state_t *state = data;
    nm_task_t *task = &state->task;
    state->idle_source = 0;
    while (!g_hash_table_size(state->pending_work) && state->next_step &&
           (!task->error || state->is_finally_step)) {
        nm_task_step_f step = state->next_step;
        state->next_step = NULL;
        step(task);
    }
    if (g_hash_table_size(state->pending_work))
        return G_SOURCE_REMOVE;

    if (task->error && !task->create_request)
        g_ptr_array_set_size(task->results, 0);
    if (state->result_schema == &nm_machine_schema)
        mark_creates_reported(task->results);
    /* Unlink the task first, because the callback may close the provider. */
    g_queue_remove(&task->provider->tasks, state);
    state->callback(task->results, task->error, state->data);
    task_free(state);
    return G_SOURCE_REMOVE;
}

static void schedule_advance(task_state_t *state)
{
    if (!state->idle_source)
        state->idle_source = g_idle_add_full(G_PRIORITY_DEFAULT, advance_task, state, NULL);
}

nm_task_t *nm_task_new(nm_provider_t *provider, const nm_schema_t *result_schema,
                       nm_provider_callback_f callback, void *data)
{
    task_state_t *state = g_new(task_state_t, 1);
    *state = (task_state_t){
        .task.provider = (nm_provider_base_t *)provider,
        .task.results = g_ptr_array_new_with_free_func(result_schema->free),
        .result_schema = result_schema,
        .pending_work = g_hash_table_new(NULL, NULL),
        .contexts = g_hash_table_new(NULL, NULL),
        .callback = callback,
        .data = data,
    };
    g_queue_push_tail(&state->task.provider->tasks, state);
    schedule_advance(state);
    return &state->task;
}

nm_task_t *nm_task_new_for_create(nm_provider_t *provider, const nm_create_request_t *request,
                                  nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_schema, callback, data);
    nm_create_request_t *copy = &((task_state_t *)task)->create_request;
    *copy = *request;
    copy->token = g_strdup(request->token);
    copy->offer = nm_offer_copy(request->offer);
    copy->options = json_object_get(request->options);
    copy->zone = g_strdup(request->zone);
    copy->user_data = g_strdup(request->user_data);
    copy->prefix = g_strdup(request->prefix);
    task->create_request = copy;
    g_queue_push_tail(&unreported_creates, task);
    return task;
}

void *nm_task_get_context(const nm_task_t *task, const nm_task_context_type_t *type)
{
    GHashTable *contexts = ((const task_state_t *)task)->contexts;
    void *context = g_hash_table_lookup(contexts, type);
    if (!context) {
        context = g_malloc0(type->size);
        if (type->init)
            type->init(context);
        g_hash_table_insert(contexts, (void *)type, context);
    }
    return context;
}

const char *nm_task_get_option(const nm_task_t *task, const char *name)
{
    return nm_document_get_string(
        task->create_request ? task->create_request->options : task->provider->options, name);
}

int64_t nm_task_get_disk_gib(const nm_task_t *task)
{
    return ((int64_t)nm_document_get_number(task->create_request->options, "disk") + 1023) / 1024;
}

nm_machine_type_t *nm_task_add_machine_type(nm_task_t *task, const char *name)
{
    nm_machine_type_t *type = nm_machine_type_new();
    type->name = g_strdup(name);
    g_ptr_array_add(task->results, type);
    return type;
}

void nm_task_set_next_step(nm_task_t *task, nm_task_step_f step)
{
    ((task_state_t *)task)->next_step = step;
    ((task_state_t *)task)->is_finally_step = false;
}

void nm_task_set_finally_step(nm_task_t *task, nm_task_step_f step)
{
    ((task_state_t *)task)->next_step = step;
    ((task_state_t *)task)->is_finally_step = true;
}

void nm_task_set_error(nm_task_t *task, nm_cloud_error_t error_class, const char *format, ...)
{
    if (task->error && (error_class != NM_CLOUD_UNKNOWN || task->error->code == NM_CLOUD_UNKNOWN))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = g_utf8_make_valid(message, strnlen(message, MAX_MESSAGE_BYTES));
    for (char *cursor = line; *cursor; cursor = g_utf8_next_char(cursor))
        if (g_unichar_iscntrl(g_utf8_get_char(cursor)))
            memset(cursor, ' ', g_utf8_next_char(cursor) - cursor);
    g_clear_error(&task->error);
    task->error = g_error_new_literal(NM_CLOUD_ERROR, error_class, g_strstrip(line));
}

void nm_task_begin_async_operation(nm_task_t *task, void *work, GDestroyNotify free_work)
{
    g_hash_table_insert(((task_state_t *)task)->pending_work, work, free_work);
}

void nm_task_end_async_operation(nm_task_t *task, void *work)
{
    task_state_t *state = (task_state_t *)task;
    GDestroyNotify free_work = g_hash_table_lookup(state->pending_work, work);
    g_hash_table_remove(state->pending_work, work);
    free_work(work);
    schedule_advance(state);
}
