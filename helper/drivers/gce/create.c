/* The create operation: one bulkInsert request, which Compute Engine rolls back if it cannot create
 * minCount machines. */
#include "helper/drivers/gce/gce.h"

#define INSTANCE "instanceProperties/"
#define DISK INSTANCE "disks/0/"
#define SCHEDULING INSTANCE "scheduling/"

static void add_disk(const nm_task_t *task, nm_cloud_request_t *request)
{
    nm_body_set_bool(request, DISK "boot", true);
    nm_body_set_bool(request, DISK "autoDelete", true);
    nm_body_set_string(request, DISK "initializeParams/sourceImage",
                       nm_task_get_option(task, "image"));
    nm_body_set_string(request, DISK "initializeParams/diskType",
                       nm_task_get_option(task, "disk_type"));
    if (nm_task_get_disk_gib(task))
        nm_body_set_formatted_string(request, DISK "initializeParams/diskSizeGb",
                                     "%" G_GINT64_FORMAT, nm_task_get_disk_gib(task));
}

static void add_network(const nm_task_t *task, nm_cloud_request_t *request)
{
    const char *subnet = nm_task_get_option(task, "subnet");
    if (strchr(subnet, '/'))
        nm_body_set_string(request, INSTANCE "networkInterfaces/0/subnetwork", subnet);
    else
        nm_body_set_formatted_string(request, INSTANCE "networkInterfaces/0/subnetwork",
                                     "regions/%s/subnetworks/%s",
                                     nm_task_get_option(task, "region"), subnet);
    if (nm_document_has_string(task->create_request->options, "gvnic", "true"))
        nm_body_set_string(request, INSTANCE "networkInterfaces/0/nicType", "GVNIC");
    nm_body_set_json(request, INSTANCE "tags/items",
                     nm_document_get_value(task->create_request->options, "network_tags"));
}

static void add_scheduling(const nm_task_t *task, nm_cloud_request_t *request)
{
    const nm_offer_t *offer = task->create_request->offer;
    const char *policy = nm_task_get_option(task, "placement_policy");
    const char *accelerator = nm_task_get_option(task, "accelerator");
    int64_t gpus = nm_gres_get_count(offer->gres, "gpu", NULL);
    nm_body_set_string(request, INSTANCE "resourcePolicies/0", policy);
    if (accelerator) {
        nm_body_set_string(request, INSTANCE "guestAccelerators/0/acceleratorType", accelerator);
        nm_body_set_int(request, INSTANCE "guestAccelerators/0/acceleratorCount", gpus);
    }
    /* nodemgr replaces a failed machine, so Compute Engine must not restart it automatically. */
    nm_body_set_bool(request, SCHEDULING "automaticRestart", false);
    if (offer->spot || gpus || policy) /* such machines cannot live-migrate */
        nm_body_set_string(request, SCHEDULING "onHostMaintenance", "TERMINATE");
    if (offer->spot) {
        nm_body_set_string(request, SCHEDULING "provisioningModel", "SPOT");
        nm_body_set_string(request, SCHEDULING "instanceTerminationAction", "DELETE");
    }
}

static void add_identity(const nm_task_t *task, nm_cloud_request_t *request)
{
    /* Store offer->id in the description instead of the NM_TAG_OFFER label, because it may contain
     * upper-case letters and dots, which are invalid in a label. */
    g_autoptr(json_object) labels = nm_tags_new(task);
    json_object_object_del(labels, NM_TAG_OFFER);
    nm_body_set_string(request, INSTANCE "description", task->create_request->offer->id);
    nm_body_set_json(request, INSTANCE "labels", labels);
    nm_body_set_json(request, DISK "initializeParams/labels", labels);

    const char *account = nm_task_get_option(task, "service_account");
    if (account) {
        nm_body_set_string(request, INSTANCE "serviceAccounts/0/email", account);
        nm_body_set_string(request, INSTANCE "serviceAccounts/0/scopes/0", NM_GCE_SCOPE);
    }
}

static void add_instance_names(const nm_task_t *task, nm_cloud_request_t *request)
{
    const nm_create_request_t *create = task->create_request;
    g_autoptr(json_object) names = json_object_new_object();
    for (int ordinal = 1; ordinal <= create->count; ordinal++) {
        g_autofree char *name = nm_rest_build_machine_name(task, ordinal);
        json_object_object_add(names, name, json_object_new_object());
    }
    nm_body_set_json(request, "perInstanceProperties", names);
    nm_body_set_formatted_string(request, "count", "%d", create->count);
    nm_body_set_formatted_string(request, "minCount", "%d",
                                 create->all_or_nothing ? create->count : 1);
}

static void on_create_accepted(nm_task_t *task, const nm_cloud_request_t *request,
                               const nm_http_response_t *response)
{
    nm_rest_record_accepted_create(task, NULL);
    nm_gce_poll_operation(task, request, response);
}

/* Machine names are deterministic, so alreadyExists means that an earlier attempt created the
 * machines. Ignoring it keeps a retry idempotent after its requestId has expired. */
static bool ignore_already_exists_error(nm_task_t *, const nm_cloud_request_t *,
                                        const nm_http_response_t *, const char *code)
{
    return g_strcmp0(code, "alreadyExists") == 0;
}

static void send_bulk_insert(nm_task_t *task)
{
    g_autofree char *key = nm_tags_compute_idempotency_key(task);
    g_autofree char *uuid =
        g_strdup_printf("%.8s-%.4s-4%.3s-8%.3s-%.12s", key, key + 8, key + 12, key + 15, key + 18);
    nm_cloud_request_t *request =
        nm_gce_request_new(task, "instances.bulkInsert", "POST", "zones/%s/instances/bulkInsert",
                           task->create_request->zone);
    nm_cloud_request_set_param(request, uuid, "requestId");
    nm_body_set_string(request, INSTANCE "machineType", task->create_request->offer->type);
    nm_body_set_string(request, INSTANCE "metadata/items/0/key", "startup-script");
    nm_body_set_string(request, INSTANCE "metadata/items/0/value", task->create_request->user_data);
    add_instance_names(task, request);
    add_disk(task, request);
    add_network(task, request);
    add_scheduling(task, request);
    add_identity(task, request);

    request->is_mutating = true;
    request->on_response = on_create_accepted;
    request->on_error = ignore_already_exists_error;
    nm_rest_send_request(task, request);
}

/* Requests by name each expected machine that is not in TASK's results, because a listing may lag
 * behind the bulkInsert operation. */
static void fetch_unlisted_instances(nm_task_t *task)
{
    for (int ordinal = 1; ordinal <= task->create_request->count; ordinal++) {
        g_autofree char *name = nm_rest_build_machine_name(task, ordinal);
        if (!nm_rest_find_machine(task, name))
            nm_gce_get_instance(task, name);
    }
}

static void on_operations_page(nm_task_t *task, const nm_cloud_request_t *,
                               const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (operation, response->document, "items")
        nm_gce_record_operation_errors(task, operation);
}

/* If bulkInsert created fewer than create_request->count machines, lists the operations with its
 * operationGroupId, because the cause may appear only in the operations of the failed machines. */
static void fetch_partial_failure_cause(nm_task_t *task)
{
    const char *group_id = nm_gce_get_operation_group_id(task);
    if ((int)task->results->len >= task->create_request->count || !group_id)
        return;
    nm_cloud_request_t *request = nm_gce_request_new(
        task, "zoneOperations.list", "GET", "zones/%s/operations", task->create_request->zone);
    g_autofree char *filter = g_strdup_printf("operationGroupId=\"%s\"", group_id);
    nm_cloud_request_set_param(request, filter, "filter");
    nm_gce_enable_paging(request);
    request->on_response = on_operations_page;
    nm_rest_send_request(task, request);
}

const nm_task_step_f nm_gce_create_steps[] = {send_bulk_insert, nm_gce_list_instances,
                                              fetch_unlisted_instances, fetch_partial_failure_cause,
                                              NULL};
