/* The list, destroy, stop and start operations. */
#include "helper/drivers/ec2/ec2.h"
#include "helper/providers/tags.h"

constexpr int MAX_BATCH_SIZE = 1000;

static const nm_state_mapping_t states[] = {
    {"running", NM_MACHINE_RUNNING},          {"stopping", NM_MACHINE_STOPPING},
    {"stopped", NM_MACHINE_STOPPED},          {"terminated", NM_MACHINE_DESTROYED},
    {"shutting-down", NM_MACHINE_DESTROYING}, {NULL, NM_MACHINE_STARTING},
};

void nm_ec2_parse_instance(nm_task_t *task, json_object *instance, json_object *tags)
{
    nm_machine_t *machine =
        nm_tags_parse_machine(task, nm_document_get_string(instance, "instanceId"), tags);
    if (!machine)
        return;
    machine->address = g_strdup(nm_document_get_string(instance, "privateIpAddress"));
    machine->zone = g_strdup(nm_document_get_string(instance, "subnetId"));
    machine->state =
        nm_machine_map_state(states, nm_document_get_string(instance, "instanceState/name"));
    if (machine->state == NM_MACHINE_STARTING || machine->state == NM_MACHINE_RUNNING)
        return;
    const char *reason = nm_document_get_string(instance, "stateReason/code") ?: "";
    machine->message = g_strdup(nm_document_get_string(instance, "stateReason/message"));
    machine->no_capacity = g_str_equal(reason, "Server.InsufficientInstanceCapacity");
    machine->interruption_notified = g_str_has_prefix(reason, "Server.SpotInstance");
}

static void on_instances_page(nm_task_t *task, const nm_cloud_request_t *,
                              const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (reservation, response->document, "reservationSet")
        NM_DOCUMENT_FOREACH (instance, reservation, "instancesSet") {
            g_autoptr(json_object) tags = json_object_new_object();
            NM_DOCUMENT_FOREACH (tag, instance, "tagSet")
                nm_document_set_string(tags, nm_document_get_string(tag, "key") ?: "",
                                       nm_document_get_string(tag, "value"));
            nm_ec2_parse_instance(task, instance, tags);
        }
}

static nm_cloud_request_t *describe_request_new(const nm_task_t *task)
{
    nm_cloud_request_t *request =
        nm_ec2_paged_request_new("DescribeInstances", "reservationSet", 1000);
    nm_cloud_request_set_param(request, "tag:" NM_TAG_CLUSTER, "Filter.1.Name");
    nm_cloud_request_set_param(request, task->provider->cluster, "Filter.1.Value.1");
    request->on_response = on_instances_page;
    return request;
}

void nm_ec2_describe_instances(nm_task_t *task)
{
    nm_cloud_request_t *request = describe_request_new(task);
    if (task->create_request) {
        nm_cloud_request_set_param(request, "tag:" NM_TAG_TOKEN, "Filter.2.Name");
        nm_cloud_request_set_param(request, task->create_request->token, "Filter.2.Value.1");
    }
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
}

void nm_ec2_list_machines(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    nm_ec2_describe_instances(nm_task_new(provider, &nm_machine_schema, callback, data));
}

static void send_action(nm_task_t *task, const char *action_name, char *const *ids, size_t from,
                        size_t to);

/* EC2 fails all of REQUEST if one of its machine_ids is missing, protected or in the wrong state.
 * Resending each half of machine_ids isolates that machine, so that the action succeeds for the
 * other machines. */
static bool bisect_failed_batch(nm_task_t *task, const nm_cloud_request_t *request,
                                const nm_http_response_t *, const char *code)
{
    static char *const per_instance_errors[] = {
        "InvalidInstanceID.NotFound", "OperationNotPermitted",     "IncorrectInstanceState",
        "UnsupportedOperation",       "IncorrectSpotRequestState", NULL,
    };
    size_t count = g_strv_length(request->machine_ids);
    if (count == 1 || !nm_strv_contains(per_instance_errors, code))
        return g_strcmp0(code, "InvalidInstanceID.NotFound") == 0;
    send_action(task, request->name, request->machine_ids, 0, count / 2);
    send_action(task, request->name, request->machine_ids, count / 2, count);
    return true;
}

static void send_action(nm_task_t *task, const char *action_name, char *const *ids, size_t from,
                        size_t to)
{
    nm_cloud_request_t *request = nm_ec2_request_new(action_name, "instancesSet");
    request->machine_ids = g_new0(char *, to - from + 1);
    for (size_t i = from; i < to; i++) {
        request->machine_ids[i - from] = g_strdup(ids[i]);
        nm_cloud_request_set_param(request, ids[i], "InstanceId.%zu", i - from + 1);
    }
    request->is_mutating = true;
    request->on_error = bisect_failed_batch;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
}

static void apply_action(nm_task_t *task, nm_lifecycle_action_t action, char *const *ids)
{
    static const char *const action_names[] = {
        [NM_LIFECYCLE_DESTROY] = "TerminateInstances",
        [NM_LIFECYCLE_STOP] = "StopInstances",
        [NM_LIFECYCLE_START] = "StartInstances",
    };
    size_t count = g_strv_length((char **)ids);
    for (size_t from = 0; from < count; from += MAX_BATCH_SIZE)
        send_action(task, action_names[action], ids, from, MIN(from + MAX_BATCH_SIZE, count));
}

static void find_machines(nm_task_t *task, char *const *ids)
{
    while (*ids) {
        nm_cloud_request_t *request = describe_request_new(task);
        nm_cloud_request_set_param(request, "instance-id", "Filter.2.Name");
        for (int index = 1; *ids && index < NM_EC2_MAX_FILTER_VALUES; index++, ids++)
            nm_cloud_request_set_param(request, *ids, "Filter.2.Value.%d", index);
        nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
    }
}

const nm_lifecycle_ops_t nm_ec2_lifecycle_ops = {find_machines, apply_action};
