/* Lists machines and applies lifecycle actions. Azure returns tags, power states and addresses from
 * three separate APIs. */
#include "helper/drivers/azure/azure.h"

#define FAILURE_CODE_PREFIX "ProvisioningState/failed"

/* A machine that was shut down by its guest OS is billed until it is deallocated. */
static const nm_state_mapping_t power_states[] = {
    {"PowerState/running", NM_MACHINE_RUNNING},
    {"PowerState/stop*", NM_MACHINE_STOPPING},
    {"PowerState/deallocating", NM_MACHINE_STOPPING},
    {"PowerState/deallocated", NM_MACHINE_STOPPED},
    {NULL, NM_MACHINE_STARTING},
};

typedef struct {
    /* Each member is a JSON object that serves as a map. */
    json_object *disk_updates;   /* machine name -> its dataDisks, with deleteOption set */
    json_object *instance_views; /* lower-case resource id -> instanceView */
    json_object *addresses;      /* lower-case resource id -> private IP address */
} machine_context_t;

static void machine_context_init(void *data)
{
    machine_context_t *context = data;
    context->disk_updates = json_object_new_object();
    context->instance_views = json_object_new_object();
    context->addresses = json_object_new_object();
}

static void machine_context_clear(void *data)
{
    machine_context_t *context = data;
    json_object_put(context->disk_updates);
    json_object_put(context->instance_views);
    json_object_put(context->addresses);
}

NM_DEFINE_TASK_CONTEXT(machine_context_t, get_machine_context, .init = machine_context_init,
                       .clear = machine_context_clear)

static json_object *find_status(json_object *view, const char *prefix)
{
    NM_DOCUMENT_FOREACH (status, view, "statuses")
        if (g_str_has_prefix(nm_document_get_string(status, "code") ?: "", prefix))
            return status;
    return NULL;
}

static void parse_instance_view(nm_task_t *task, nm_machine_t *machine, json_object *view)
{
    const char *power = nm_document_get_string(find_status(view, "PowerState/"), "code");
    json_object *failure = find_status(view, FAILURE_CODE_PREFIX);
    /* A machine that is being created is briefly reported as stopped or deallocated. */
    if (machine->state == NM_MACHINE_DESTROYING || find_status(view, "ProvisioningState/creating"))
        return;
    machine->state = nm_machine_map_state(power_states, power);
    if (g_strcmp0(power, "PowerState/stopped") == 0)
        machine->message =
            g_strdup("the machine is shut down but still allocated, so Azure bills it");
    /* A failed update, such as one made by a policy, does not affect the jobs on a running machine.
     */
    if (failure && machine->state != NM_MACHINE_RUNNING) {
        g_autofree char *code = g_path_get_basename(nm_document_get_string(failure, "code"));
        nm_rest_record_failure(task, machine, code, nm_document_get_string(failure, "message"));
    }
}

/* If a data disk created from the image would outlive machine NAME, sets its deleteOption to
 * "Delete" and stores the dataDisks array in disk_updates, for nm_azure_apply_action to send before
 * it deletes the machine. */
static void record_data_disks(nm_task_t *task, const char *name, json_object *description)
{
    json_object *disks = nm_document_get_value(description, "properties/storageProfile/dataDisks");
    NM_DOCUMENT_FOREACH (disk, disks, "") {
        if (nm_document_has_string(disk, "createOption", "FromImage") &&
            !nm_document_has_string(disk, "deleteOption", "Delete")) {
            nm_document_set_string(disk, "deleteOption", "Delete");
            json_object_object_add(get_machine_context(task)->disk_updates, name,
                                   json_object_get(disks));
        }
    }
}

static void parse_machine(nm_task_t *task, json_object *description)
{
    nm_machine_t *machine = nm_rest_parse_machine(task, nm_document_get_string(description, "name"),
                                                  nm_document_get_value(description, "tags"));
    if (!machine)
        return;
    machine->zone = g_strdup(nm_document_get_string(description, "zones/0"));
    if (nm_document_has_string(description, "properties/provisioningState", "Deleting"))
        machine->state = NM_MACHINE_DESTROYING;
    parse_instance_view(task, machine,
                        nm_document_get_value(description, "properties/instanceView"));
    record_data_disks(task, machine->id, description);
}

void nm_azure_parse_machine_response(nm_task_t *task, const nm_cloud_request_t *,
                                     const nm_http_response_t *response)
{
    parse_machine(task, response->document);
}

nm_cloud_request_t *nm_azure_machine_request_new(const nm_task_t *task, const char *name)
{
    nm_cloud_request_t *request =
        nm_azure_request_new(task, "VirtualMachines_Get", "GET", name, "");
    nm_cloud_request_set_param(request, "instanceView", "$expand");
    request->required_path = "name";
    request->on_response = nm_azure_parse_machine_response;
    request->on_error = nm_rest_ignore_not_found_error;
    return request;
}

void nm_azure_get_machine(nm_task_t *task, const char *name)
{
    nm_rest_send_request(task, nm_azure_machine_request_new(task, name));
}

/* Steps and response parsers of the list operation. */

static void on_machines_page(nm_task_t *task, const nm_cloud_request_t *,
                             const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (description, response->document, "value")
        parse_machine(task, description);
}

static void list_machines(nm_task_t *task)
{
    nm_cloud_request_t *request =
        nm_azure_request_new(task, "VirtualMachines_List", "GET", NULL, "");
    nm_azure_enable_paging(request);
    request->on_response = on_machines_page;
    nm_rest_send_request(task, request);
}

/* Stores VALUE in MAP under ID in lower case, because Azure returns resource ids in any letter
 * case. */
static void store_json_by_resource_id(json_object *map, const char *id, json_object *value)
{
    g_autofree char *key = g_ascii_strdown(id ?: "", -1);
    json_object_object_add(map, key, json_object_get(value));
}

static void on_views_page(nm_task_t *task, const nm_cloud_request_t *,
                          const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (description, response->document, "value")
        store_json_by_resource_id(get_machine_context(task)->instance_views,
                                  nm_document_get_string(description, "id"),
                                  nm_document_get_value(description, "properties/instanceView"));
}

static void on_interfaces_page(nm_task_t *task, const nm_cloud_request_t *,
                               const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (interface, response->document, "value")
        if (!nm_document_has_string(interface, "properties/primary", "false"))
            store_json_by_resource_id(
                get_machine_context(task)->addresses,
                nm_document_get_string(interface, "properties/virtualMachine/id"),
                nm_document_get_value(interface,
                                      "properties/ipConfigurations/0/properties/privateIPAddress"));
}

static void list_views_and_interfaces(nm_task_t *task)
{
    if (!task->results->len)
        return;
    const char *subscription = nm_task_get_option(task, "subscription");
    nm_cloud_request_t *views =
        nm_cloud_request_new("VirtualMachines_ListAll", "GET",
                             "/subscriptions/%s/providers/Microsoft.Compute/virtualMachines"
                             "?api-version=" NM_AZURE_COMPUTE_VERSION "&statusOnly=true",
                             subscription);
    nm_azure_enable_paging(views);
    views->on_response = on_views_page;
    nm_rest_send_request(task, views);

    nm_cloud_request_t *interfaces =
        nm_cloud_request_new("NetworkInterfaces_List", "GET",
                             "/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Network/"
                             "networkInterfaces?api-version=2022-07-01",
                             subscription, nm_task_get_option(task, "resource_group"));
    nm_azure_enable_paging(interfaces);
    interfaces->on_response = on_interfaces_page;
    nm_rest_send_request(task, interfaces);
}

static void merge_states_and_addresses(nm_task_t *task)
{
    NM_EACH (nm_machine_t, machine, task->results) {
        g_autofree char *path = nm_azure_build_machine_path(task, machine->id);
        g_autofree char *key = g_ascii_strdown(path, -1);
        json_object *address = json_object_object_get(get_machine_context(task)->addresses, key);
        machine->address = g_strdup(nm_document_get_string(address, ""));
        parse_instance_view(task, machine,
                            json_object_object_get(get_machine_context(task)->instance_views, key));
    }
}

/* A listing contains only the machines that the principal may read, so a revoked permission is
 * indistinguishable from an empty resource group. */
const nm_task_step_f nm_azure_list_steps[] = {
    list_machines,
    nm_rest_fetch_unlisted_machines,
    list_views_and_interfaces,
    merge_states_and_addresses,
    NULL,
};

/* Requests for the destroy, stop and start operations. */

static bool is_operation_pending(const nm_http_response_t *response)
{
    return !nm_regex_is_full_match("Succeeded|Failed|Canceled",
                                   nm_document_get_string(response->document, "status") ?: "");
}

/* Polls the asynchronous operation in RESPONSE's Azure-AsyncOperation header until it ends, then
 * calls ON_DONE. Returns false if RESPONSE lacks that header. */
static bool start_polling(nm_task_t *task, const nm_cloud_request_t *request,
                          const nm_http_response_t *response, nm_cloud_response_f on_done)
{
    const char *url = g_hash_table_lookup(response->headers, "azure-asyncoperation");
    if (!url)
        return false;
    nm_cloud_request_t *poll = nm_cloud_request_new("Operations_Get", "GET", "%s", url);
    poll->machine_ids = g_strdupv(request->machine_ids);
    poll->required_path = "status";
    poll->is_pending = is_operation_pending;
    poll->on_response = on_done;
    nm_rest_send_request(task, poll);
    return true;
}

static void on_operation_done(nm_task_t *task, const nm_cloud_request_t *request,
                              const nm_http_response_t *response)
{
    json_object *operation = response->document;
    if (!nm_document_has_string(operation, "status", "Succeeded"))
        nm_rest_record_failure(task, nm_rest_find_machine(task, request->machine_ids[0]),
                               nm_document_get_string(operation, "error/code"),
                               nm_document_get_string(operation, "error/message"));
}

void nm_azure_poll_operation(nm_task_t *task, const nm_cloud_request_t *request,
                             const nm_http_response_t *response)
{
    start_polling(task, request, response, on_operation_done);
}

static void send_action(nm_task_t *task, const char *name, nm_lifecycle_action_t action)
{
    static const struct {
        const char *name;
        const char *method;
        const char *path_suffix;
    } calls[] = {
        [NM_LIFECYCLE_DESTROY] = {"VirtualMachines_Delete", "DELETE", ""},
        [NM_LIFECYCLE_STOP] = {"VirtualMachines_Deallocate", "POST", "/deallocate"},
        [NM_LIFECYCLE_START] = {"VirtualMachines_Start", "POST", "/start"},
    };
    nm_cloud_request_t *request = nm_azure_request_new(
        task, calls[action].name, calls[action].method, name, calls[action].path_suffix);
    nm_cloud_request_add_header(request, "Content-Type", "application/json");
    nm_cloud_request_set_param(request, action == NM_LIFECYCLE_DESTROY ? "true" : NULL,
                               "forceDeletion");
    request->is_mutating = true;
    /* If a start fails for lack of capacity, only the polled asynchronous operation reports the
     * error. */
    request->on_response = action == NM_LIFECYCLE_START ? nm_azure_poll_operation : NULL;
    request->on_error = nm_rest_ignore_not_found_error;
    nm_rest_send_request(task, request);
}

static void delete_machine(nm_task_t *task, const nm_cloud_request_t *request,
                           const nm_http_response_t *)
{
    send_action(task, request->machine_ids[0], NM_LIFECYCLE_DESTROY);
}

static void on_disks_updated(nm_task_t *task, const nm_cloud_request_t *request,
                             const nm_http_response_t *response)
{
    if (!start_polling(task, request, response, delete_machine))
        delete_machine(task, request, response);
}

/* If Azure rejects the dataDisks update with a 4xx status other than 429, deletes the machine
 * anyway, because the machine costs more than the disks that would leak. */
static bool on_disk_update_error(nm_task_t *task, const nm_cloud_request_t *request,
                                 const nm_http_response_t *response,
                                 [[maybe_unused]] const char *code)
{
    if (response->status / 100 == 4 && response->status != 429)
        delete_machine(task, request, response);
    return false;
}

void nm_azure_apply_action(nm_task_t *task, const nm_machine_t *machine,
                           nm_lifecycle_action_t action)
{
    json_object *disks =
        json_object_object_get(get_machine_context(task)->disk_updates, machine->id);
    if (action != NM_LIFECYCLE_DESTROY || !disks) {
        send_action(task, machine->id, action);
        return;
    }
    nm_cloud_request_t *request =
        nm_azure_request_new(task, "VirtualMachines_Update", "PATCH", machine->id, "");
    nm_body_set_json(request, "properties/storageProfile/dataDisks", disks);
    request->on_response = on_disks_updated;
    request->on_error = on_disk_update_error;
    nm_rest_send_request(task, request);
}
