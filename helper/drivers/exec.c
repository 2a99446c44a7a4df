/* A driver that runs the site's own programs. docs/exec.md specifies their interface. */
#include "helper/providers/lifecycle.h"
#include "helper/providers/subprocess.h"
#include "helper/providers/tags.h"

constexpr int CONTRACT_VERSION = 1;
constexpr int DEFAULT_TIMEOUT_S = 120;
constexpr int MAX_PAGE_COUNT = 2000;

extern const nm_driver_t nm_exec_driver;

// clang-format off
static const nm_option_t option_table[] = {
    {"create",           NM_OPTION_PROGRAM, .required = true},
    {"list",             NM_OPTION_PROGRAM, .required = true},
    {"destroy",          NM_OPTION_PROGRAM, .required = true},
    {"stop",             NM_OPTION_PROGRAM, .required = false},
    {"start",            NM_OPTION_PROGRAM, .required = false},
    {"catalog",          NM_OPTION_PROGRAM, .required = false},
    {"timeout",          NM_OPTION_SECONDS, .required = false},
    {"instance_id",      NM_OPTION_STRING,    .required = true},
    {"spot_notice",      NM_OPTION_STRING,    .required = false},
    {"settings",         NM_OPTION_STRING_MAP,    .required = false},

    {"zones",            NM_OPTION_STRING_LIST,   .per_size = true, .is_zone_list = true},
    {"image",            NM_OPTION_STRING,    .per_size = true, .requires_replacement = true},
    {"details",          NM_OPTION_STRING_MAP,    .per_size = true, .requires_replacement = true},
    {"disk",             NM_OPTION_MIB,     .per_size = true, .requires_replacement = true},
    {"disk_price",       NM_OPTION_REAL,    .per_size = true},
    {"tags",             NM_OPTION_STRING_MAP,    .per_size = true},
    {},
};
// clang-format on

typedef struct {
    const char *action_name; /* action of the most recently started program */
    int page_count;
    char *cursor; /* cursor of the latest list page, or NULL */
} exec_context_t;

static void exec_context_clear(void *data)
{
    exec_context_t *context = data;
    g_free(context->cursor);
}

NM_DEFINE_TASK_CONTEXT(exec_context_t, get_exec_context, .clear = exec_context_clear)

static void add_object_member(json_object *input, const char *key, json_object *object)
{
    json_object_object_add(input, key, object ? json_object_get(object) : json_object_new_object());
}

static json_object *input_new(const nm_task_t *task)
{
    json_object *input = json_object_new_object();
    json_object_object_add(input, "version", json_object_new_int(CONTRACT_VERSION));
    add_object_member(input, "settings",
                      nm_document_get_value(task->provider->options, "settings"));
    return input;
}

static void run_program(nm_task_t *task, const char *action_name, json_object *input,
                        nm_process_callback_f callback)
{
    json_object *options = task->provider->options;
    const char *argv[] = {nm_document_get_string(options, action_name), action_name, NULL};
    get_exec_context(task)->action_name = action_name;
    if (argv[0])
        nm_subprocess_run_program(task, argv, input,
                                  nm_document_get_number(options, "timeout") ?: DEFAULT_TIMEOUT_S,
                                  callback);
    else
        nm_task_set_error(task, NM_CLOUD_CONFIG, "the provider has no %s program", action_name);
}

/* Returns true if RESULT reports no error and, unless REQUIRED_PATH is NULL, its output has an
 * array at REQUIRED_PATH. Otherwise fails TASK and returns false. */
static bool check_program_result(nm_task_t *task, const nm_process_result_t *result,
                                 const char *required_path)
{
    const char *action_name = get_exec_context(task)->action_name;
    json_object *error = nm_document_get_value(result->output, "error");
    nm_cloud_error_t error_class = NM_CLOUD_UNKNOWN;
    for (int i = 0; nm_cloud_error_names[i]; i++)
        if (nm_document_has_string(error, "class", nm_cloud_error_names[i]))
            error_class = i;
    if (error)
        nm_task_set_error(task, error_class, "the %s program: %s", action_name,
                          nm_document_get_string(error, "message")
                              ?: json_object_get_string(error));
    else if (result->error_message)
        nm_task_set_error(task, error_class, "the %s program: %s", action_name,
                          result->error_message);
    else if (required_path &&
             !json_object_is_type(nm_document_get_value(result->output, required_path),
                                  json_type_array))
        nm_task_set_error(task, error_class,
                          "the %s program did not print a JSON object with a list \"%s\"",
                          action_name, required_path);
    else
        return true;
    return false;
}

static nm_machine_t *decode_machine(json_object *json, GError **error)
{
    const char *address = nm_document_get_string(json, "address");
    /* Require "tags": without them, nm_tags_parse_machine would skip a managed machine, and the
     * helper would treat it as destroyed. */
    if (!json_object_is_type(nm_document_get_value(json, "tags"), json_type_object))
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "a machine has no \"tags\"");
    else if (address && !g_hostname_is_ip_address(address))
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "\"%s\" is not an IP address", address);
    else
        return nm_schema_decode_json(&nm_machine_schema, json, error);
    return NULL;
}

static void parse_machines(nm_task_t *task, json_object *output)
{
    NM_DOCUMENT_FOREACH (json, output, "machines") {
        g_autoptr(GError) error = NULL;
        g_autoptr(nm_machine_t) decoded = decode_machine(json, &error);
        if (!decoded) {
            nm_task_set_error(task, NM_CLOUD_UNKNOWN, "the %s program's output: %s",
                              get_exec_context(task)->action_name, error->message);
            continue;
        }
        nm_machine_t *machine = nm_tags_parse_machine(task, nm_document_get_string(json, "id"),
                                                      nm_document_get_value(json, "tags"));
        if (!machine)
            continue;
        machine->address = g_strdup(nm_document_get_string(json, "address"));
        machine->zone = g_strdup(nm_document_get_string(json, "zone"));
        machine->message = g_strdup(nm_document_get_string(json, "message"));
        machine->state = decoded->state;
        machine->interruption_notified = decoded->interruption_notified;
        machine->no_capacity = decoded->no_capacity;
    }
}

static void request_machine_page(nm_task_t *task, const char *cursor);

static void on_list_exit(nm_task_t *task, const nm_process_result_t *result)
{
    if (check_program_result(task, result, "machines"))
        parse_machines(task, result->output);
    const char *cursor = nm_document_get_string(result->output, "next");
    if (task->error || !cursor)
        return;
    exec_context_t *context = get_exec_context(task);
    if (++context->page_count == MAX_PAGE_COUNT || g_strcmp0(context->cursor, cursor) == 0) {
        nm_task_set_error(task, NM_CLOUD_UNKNOWN,
                          "the list program: pagination does not terminate: stopped at page %d",
                          context->page_count);
        return;
    }
    nm_string_replace_value(&context->cursor, cursor);
    request_machine_page(task, cursor);
}

static void request_machine_page(nm_task_t *task, const char *cursor)
{
    g_autoptr(json_object) input = input_new(task);
    g_autoptr(json_object) tags = json_object_new_object();
    nm_document_set_string(tags, NM_TAG_CLUSTER, task->provider->cluster);
    nm_document_set_string(tags, NM_TAG_TOKEN,
                           task->create_request ? task->create_request->token : NULL);
    add_object_member(input, "tags", tags);
    nm_document_set_string(input, "cursor", cursor);
    run_program(task, "list", input, on_list_exit);
}

static void exec_list_machines(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    request_machine_page(nm_task_new(provider, &nm_machine_schema, callback, data), NULL);
}

static void on_action_exit(nm_task_t *task, const nm_process_result_t *result)
{
    check_program_result(task, result, NULL);
}

static void on_rollback_exit(nm_task_t *task, const nm_process_result_t *result)
{
    if (result->error_message || nm_document_get_value(result->output, "error"))
        nm_task_set_error(task, NM_CLOUD_UNKNOWN,
                          "the destroy program failed to roll back a partial launch");
}

static void apply_action(nm_task_t *task, nm_lifecycle_action_t action, char *const *ids)
{
    static const char *const action_names[] = {
        [NM_LIFECYCLE_DESTROY] = "destroy",
        [NM_LIFECYCLE_STOP] = "stop",
        [NM_LIFECYCLE_START] = "start",
    };
    g_autoptr(json_object) input = input_new(task);
    json_object *id_array = json_object_new_array();
    for (char *const *id = ids; *id; id++)
        json_object_array_add(id_array, json_object_new_string(*id));
    json_object_object_add(input, "ids", id_array);
    run_program(task, action_names[action], input,
                task->create_request ? on_rollback_exit : on_action_exit);
}

static void find_machines(nm_task_t *task, [[maybe_unused]] char *const *ids)
{
    request_machine_page(task, NULL);
}

static const nm_lifecycle_ops_t lifecycle_ops = {find_machines, apply_action};

static void handle_partial_create(nm_task_t *task)
{
    const nm_create_request_t *request = task->create_request;
    if ((int)task->results->len >= request->count)
        return;
    nm_task_set_error(task, NM_CLOUD_CAPACITY, "the create program created only %u of %d machines",
                      task->results->len, request->count);
    bool is_newly_created = g_str_equal(get_exec_context(task)->action_name, "create");
    if (request->all_or_nothing && is_newly_created && nm_task_is_rollback_safe(task))
        nm_lifecycle_apply_action_to_results(task, NM_LIFECYCLE_DESTROY);
}

static void on_create_exit(nm_task_t *task, const nm_process_result_t *result)
{
    check_program_result(task, result, "machines");
    parse_machines(task, result->output);
}

static void create_machines_if_absent(nm_task_t *task)
{
    const nm_create_request_t *request = task->create_request;
    nm_task_set_finally_step(task, handle_partial_create);
    if (task->results->len)
        return;
    g_autoptr(json_object) input = input_new(task);
    g_autoptr(json_object) tags = nm_tags_new(task);
    nm_document_set_string(input, "token", request->token);
    nm_document_set_string(input, "size", request->offer->size);
    nm_document_set_string(input, "type", request->offer->type);
    nm_document_set_string(input, "zone", request->zone);
    nm_document_set_string(input, "image", nm_document_get_string(request->options, "image"));
    nm_document_set_string(input, "user_data", request->user_data);
    add_object_member(input, "details", nm_document_get_value(request->options, "details"));
    add_object_member(input, "tags", tags);
    json_object_object_add(input, "count", json_object_new_int(request->count));
    json_object_object_add(input, "all_or_nothing",
                           json_object_new_boolean(request->all_or_nothing));
    json_object_object_add(input, "spot", json_object_new_boolean(request->offer->spot));
    json_object_object_add(input, "cpus", json_object_new_int64(request->offer->cpus));
    json_object_object_add(input, "memory_mib", json_object_new_int64(request->offer->memory_mib));
    json_object_object_add(input, "disk_mib", json_object_new_int64(request->offer->disk_mib));
    run_program(task, "create", input, on_create_exit);
}

/* Lists the machines tagged with REQUEST->token before it runs the create program, so that a retry
 * creates no duplicates even if that program ignores the token. */
static void exec_create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                                 nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new_for_create(provider, request, callback, data);
    request_machine_page(task, NULL);
    nm_task_set_next_step(task, create_machines_if_absent);
}

static void on_catalog_exit(nm_task_t *task, const nm_process_result_t *result)
{
    if (!check_program_result(task, result, "types"))
        return;
    NM_DOCUMENT_FOREACH (json, result->output, "types") {
        nm_machine_type_t *type =
            nm_task_add_machine_type(task, nm_document_get_string(json, "name"));
        type->cpus = nm_document_get_number(json, "cpus");
        type->memory_mib = nm_document_get_number(json, "memory_mib");
        type->disk_mib = nm_document_get_number(json, "disk_mib");
        type->gpus = nm_document_get_number(json, "gpus");
        type->gpu_type = g_strdup(nm_document_get_string(json, "gpu_type"));
        type->arch = g_strdup(nm_document_get_string(json, "arch"));
        type->price = nm_document_get_money(json, "price");
        type->spot_price = nm_document_get_money(json, "spot_price");
        if (!type->name)
            nm_task_set_error(task, NM_CLOUD_CONFIG,
                              "the catalog program printed a type with no name");
    }
}

static void exec_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback,
                                    void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_type_schema, callback, data);
    g_autoptr(json_object) input = input_new(task);
    run_program(task, "catalog", input, on_catalog_exit);
}

static void exec_get_spot_prices(nm_provider_t *provider, [[maybe_unused]] char *const *types,
                                 nm_provider_callback_f callback, void *data)
{
    if (nm_document_get_string(((nm_provider_base_t *)provider)->options, "catalog"))
        exec_list_machine_types(provider, callback, data);
    else
        nm_task_new(provider, &nm_machine_type_schema, callback, data);
}

static const char *exec_validate_options(json_object *options, const nm_offer_t *offer)
{
    bool has_stop_program = nm_document_get_string(options, "stop");
    if (has_stop_program != !!nm_document_get_string(options, "start"))
        return "stop and start must be set together";
    if (offer && offer->stop_when_idle && !has_stop_program)
        return "the provider has no stop program, so 'down' must be true";
    return NULL;
}

static nm_provider_t *exec_open_provider(json_object *options, const char *cluster, GError **)
{
    nm_provider_base_t *base = g_new(nm_provider_base_t, 1);
    nm_provider_base_init(base, &nm_exec_driver, &lifecycle_ops, options, cluster);
    return &base->provider;
}

static void exec_close_provider(nm_provider_t *provider)
{
    nm_provider_base_clear((nm_provider_base_t *)provider);
    g_free(provider);
}

static char *exec_build_join_functions(json_object *options)
{
    return g_strdup_printf("instance_id() {\n%s\n}\nspot_notice() {\n%s\n}\n",
                           nm_document_get_string(options, "instance_id") ?: "false",
                           nm_document_get_string(options, "spot_notice") ?: "false");
}

const nm_driver_t nm_exec_driver = {
    .name = "exec",
    .options = option_table,
    .is_billable = true,
    .max_batch_size = 500,
    .list_interval_s = 5,
    .list_lag_s = 300,
    .validate_options = exec_validate_options,
    .open = exec_open_provider,
    .close = exec_close_provider,
    .create = exec_create_machines,
    .list = exec_list_machines,
    NM_LIFECYCLE_METHODS,
    .list_machine_types = exec_list_machine_types,
    .get_spot_prices = exec_get_spot_prices,
    .build_join_functions = exec_build_join_functions,
};
