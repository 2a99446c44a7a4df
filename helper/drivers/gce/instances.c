/* Lists machines, applies lifecycle actions and polls the resulting Compute Engine operations. */
#include "helper/drivers/gce/gce.h"

/* Without this field mask, a listing would include every machine's join script. */
#define INSTANCE_FIELDS                                                                            \
    "name,zone,status,statusMessage,description,labels,networkInterfaces/networkIP"

/* TERMINATED means stopped, not deleted. */
static const nm_state_mapping_t states[] = {
    {"RUNNING", NM_MACHINE_RUNNING},     {"STOPPING", NM_MACHINE_STOPPING},
    {"SUSPENDING", NM_MACHINE_STOPPING}, {"DEPROVISIONING", NM_MACHINE_STOPPING},
    {"TERMINATED", NM_MACHINE_STOPPED},  {"STOPPED", NM_MACHINE_STOPPED},
    {"SUSPENDED", NM_MACHINE_STOPPED},   {NULL, NM_MACHINE_STARTING},
};

typedef struct {
    char *group_id; /* operationGroupId of the last completed operation, or NULL */
} operation_context_t;

static void operation_context_clear(void *data)
{
    operation_context_t *context = data;
    g_free(context->group_id);
}

NM_DEFINE_TASK_CONTEXT(operation_context_t, get_operation_context, .clear = operation_context_clear)

const char *nm_gce_get_operation_group_id(const nm_task_t *task)
{
    return get_operation_context(task)->group_id;
}

static char *get_zone_name(json_object *resource)
{
    return g_path_get_basename(nm_document_get_string(resource, "zone") ?: "");
}

static void parse_instance(nm_task_t *task, json_object *instance)
{
    json_object *labels = nm_document_get_value(instance, "labels");
    nm_machine_t *machine =
        nm_rest_parse_machine(task, nm_document_get_string(instance, "name"), labels);
    if (!machine)
        return;
    nm_string_replace_value(&machine->offer, nm_document_get_string(instance, "description"));
    machine->zone = get_zone_name(instance);
    machine->address = g_strdup(nm_document_get_string(instance, "networkInterfaces/0/networkIP"));
    machine->state = nm_machine_map_state(states, nm_document_get_string(instance, "status"));
    machine->message = g_strdup(nm_document_get_string(instance, "statusMessage"));
}

static bool is_scope_in_region(const nm_task_t *task, const char *scope)
{
    g_autofree char *name = g_path_get_basename(scope);
    return nm_gce_is_in_region(task->provider->options, name) ||
           nm_document_has_string(task->provider->options, "region", name);
}

static void report_unreachable_scope(nm_task_t *task, const char *scope)
{
    if (is_scope_in_region(task, scope))
        nm_task_set_error(task, NM_CLOUD_UNKNOWN, "the listing lacks %s, which is unreachable",
                          scope);
}

void nm_gce_parse_aggregated_list(nm_task_t *task, json_object *page, const char *member,
                                  void (*parse_item)(nm_task_t *task, json_object *item))
{
    NM_DOCUMENT_FOREACH (scope, page, "unreachables")
        report_unreachable_scope(task, nm_document_get_string(scope, "") ?: "");
    json_object *scopes = nm_document_get_value(page, "items");
    if (!json_object_is_type(scopes, json_type_object))
        return;
    json_object_object_foreach (scopes, scope, contents) {
        if (nm_document_has_string(contents, "warning/code", "UNREACHABLE"))
            report_unreachable_scope(task, scope);
        if (is_scope_in_region(task, scope))
            NM_DOCUMENT_FOREACH (item, contents, member)
                parse_item(task, item);
    }
}

static void on_instances_page(nm_task_t *task, const nm_cloud_request_t *,
                              const nm_http_response_t *response)
{
    nm_gce_parse_aggregated_list(task, response->document, "instances", parse_instance);
}

void nm_gce_list_instances(nm_task_t *task)
{
    nm_cloud_request_t *request =
        nm_gce_request_new(task, "instances.aggregatedList", "GET", "aggregated/instances");
    g_autofree char *filter =
        task->create_request
            ? g_strdup_printf("labels." NM_TAG_TOKEN "=\"%s\"", task->create_request->token)
            : g_strdup_printf("labels." NM_TAG_CLUSTER "=\"%s\"", task->provider->cluster);
    nm_cloud_request_set_param(request, filter, "filter");
    /* Without returnPartialSuccess, an outage in another region would fail the listing. */
    nm_cloud_request_set_param(request, "true", "returnPartialSuccess");
    nm_cloud_request_set_param(request,
                               "kind,nextPageToken,unreachables,items/*/warning/code,"
                               "items/*/instances(" INSTANCE_FIELDS ")",
                               "fields");
    nm_gce_enable_paging(request);
    request->on_response = on_instances_page;
    nm_rest_send_request(task, request);
}

static void on_instance_response(nm_task_t *task, const nm_cloud_request_t *,
                                 const nm_http_response_t *response)
{
    parse_instance(task, response->document);
}

void nm_gce_get_instance(nm_task_t *task, const char *name)
{
    nm_cloud_request_t *request = nm_gce_request_new(
        task, "instances.get", "GET", "zones/%s/instances/%s", task->create_request->zone, name);
    nm_cloud_request_set_param(request, "kind," INSTANCE_FIELDS, "fields");
    request->on_response = on_instance_response;
    request->on_error = nm_rest_ignore_not_found_error;
    nm_rest_send_request(task, request);
}

void nm_gce_record_operation_errors(nm_task_t *task, json_object *operation)
{
    /* VM_MIN_COUNT_NOT_REACHED only summarizes the other errors. */
    NM_DOCUMENT_FOREACH (error, operation, "error/errors")
        if (!nm_document_has_string(error, "code", "VM_MIN_COUNT_NOT_REACHED"))
            nm_rest_record_failure(task, NULL, nm_document_get_string(error, "code"),
                                   nm_document_get_string(error, "message"));
}

static bool is_operation_pending(const nm_http_response_t *response)
{
    return !nm_document_has_string(response->document, "status", "DONE");
}

static void on_operation_done(nm_task_t *task, const nm_cloud_request_t *,
                              const nm_http_response_t *response)
{
    const char *group_id = nm_document_get_string(response->document, "operationGroupId");
    if (group_id)
        nm_string_replace_value(&get_operation_context(task)->group_id, group_id);
    nm_gce_record_operation_errors(task, response->document);
}

void nm_gce_poll_operation(nm_task_t *task, const nm_cloud_request_t *,
                           const nm_http_response_t *response)
{
    g_autofree char *zone = get_zone_name(response->document);
    nm_cloud_request_t *poll =
        nm_gce_request_new(task, "zoneOperations.get", "GET", "zones/%s/operations/%s", zone,
                           nm_document_get_string(response->document, "name") ?: "");
    poll->is_pending = is_operation_pending;
    poll->on_response = on_operation_done;
    nm_rest_send_request(task, poll);
}

void nm_gce_apply_action(nm_task_t *task, const nm_machine_t *machine, nm_lifecycle_action_t action)
{
    static const struct {
        const char *name;
        const char *method;
        const char *path_suffix;
    } calls[] = {
        [NM_LIFECYCLE_DESTROY] = {"instances.delete", "DELETE", ""},
        [NM_LIFECYCLE_STOP] = {"instances.stop", "POST", "/stop?discardLocalSsd=true"},
        [NM_LIFECYCLE_START] = {"instances.start", "POST", "/start"},
    };
    nm_cloud_request_t *request = nm_gce_request_new(task, calls[action].name, calls[action].method,
                                                     "zones/%s/instances/%s%s", machine->zone,
                                                     machine->id, calls[action].path_suffix);
    nm_cloud_request_add_header(request, "Content-Type", "application/json");
    request->is_mutating = true;
    /* If a start fails for lack of capacity, only the polled zone operation reports the error. */
    request->on_response = action == NM_LIFECYCLE_START ? nm_gce_poll_operation : NULL;
    request->on_error = nm_rest_ignore_not_found_error;
    nm_rest_send_request(task, request);
}
