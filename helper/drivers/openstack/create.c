/* The create operation: one POST per server. Nova has no idempotency token, so the servers are
 * listed by tag before the POSTs, and again afterwards in case an earlier attempt was still in
 * flight. */
#include "helper/drivers/openstack/openstack.h"

constexpr int MAX_USER_DATA_BYTES = 49149; /* 65,535 bytes after base64 encoding */

#define VOLUME "server/block_device_mapping_v2/0/"

typedef struct {
    char *flavor_id; /* id of the flavor whose name or id is offer->type, or NULL */
} create_context_t;

static void create_context_clear(void *data)
{
    create_context_t *context = data;
    g_free(context->flavor_id);
}

NM_DEFINE_TASK_CONTEXT(create_context_t, get_create_context, .clear = create_context_clear)

static void on_flavors_page(nm_task_t *task, const nm_cloud_request_t *,
                            const nm_http_response_t *response)
{
    const char *type = task->create_request->offer->type;
    NM_DOCUMENT_FOREACH (flavor, response->document, "flavors") {
        const char *id = nm_document_get_string(flavor, "id");
        if (id && (nm_document_has_string(flavor, "name", type) || g_strcmp0(id, type) == 0))
            nm_string_replace_value(&get_create_context(task)->flavor_id, id);
    }
}

static void list_servers_and_flavors(nm_task_t *task)
{
    nm_openstack_list_servers(task);
    nm_openstack_list_flavors(task, on_flavors_page);
}

static void add_disk(const nm_task_t *task, nm_cloud_request_t *request)
{
    if (!nm_document_has_string(task->create_request->options, "boot_volume", "true")) {
        nm_body_set_string(request, "server/imageRef", nm_task_get_option(task, "image"));
        return;
    }
    nm_body_set_int(request, VOLUME "boot_index", 0);
    nm_body_set_string(request, VOLUME "source_type", "image");
    nm_body_set_string(request, VOLUME "uuid", nm_task_get_option(task, "image"));
    nm_body_set_string(request, VOLUME "destination_type", "volume");
    nm_body_set_int(request, VOLUME "volume_size", nm_task_get_disk_gib(task));
    nm_body_set_string(request, VOLUME "volume_type", nm_task_get_option(task, "disk_type"));
    nm_body_set_bool(request, VOLUME "delete_on_termination", true);
}

/* REQUEST names a network instead of a port, so Nova creates the port and deletes it with the
 * server. */
static void add_network(const nm_task_t *task, nm_cloud_request_t *request)
{
    nm_body_set_string(request, "server/networks/0/uuid", nm_task_get_option(task, "network"));
    int number = 0;
    NM_DOCUMENT_FOREACH (group, task->create_request->options, "security_groups") {
        g_autofree char *path = g_strdup_printf("server/security_groups/%d/name", number++);
        nm_body_set_json(request, path, group);
    }
}

static void add_tags(const nm_task_t *task, nm_cloud_request_t *request)
{
    g_autoptr(json_object) tags = nm_tags_new(task);
    g_autofree char *cluster_tag = nm_openstack_build_cluster_tag(task);
    g_autofree char *launch_tag = nm_openstack_build_launch_tag(task);
    nm_document_set_string(tags, NM_OPENSTACK_ZONE_KEY, task->create_request->zone);
    nm_body_set_json(request, "server/metadata", tags);
    nm_body_set_string(request, "server/tags/0", cluster_tag);
    nm_body_set_string(request, "server/tags/1", launch_tag);
}

static void on_create_accepted(nm_task_t *task, const nm_cloud_request_t *request,
                               const nm_http_response_t *response)
{
    const char *id = nm_document_get_string(response->document, "server/id");
    nm_rest_record_accepted_create(task, id);
    nm_rest_parse_machine(task, id, nm_document_get_value(request->json, "server/metadata"));
}

static void create_server(nm_task_t *task, const char *name)
{
    nm_cloud_request_t *request = nm_openstack_request_new("create server", "POST", "/servers");
    nm_body_set_string(request, "server/name", name);
    nm_body_set_string(request, "server/flavorRef", get_create_context(task)->flavor_id);
    nm_body_set_string(request, "server/availability_zone", task->create_request->zone);
    nm_body_set_string(request, "server/key_name", nm_task_get_option(task, "key_name"));
    nm_body_set_base64(request, "server/user_data", task->create_request->user_data);
    nm_body_set_string(request, "os:scheduler_hints/group",
                       nm_task_get_option(task, "server_group"));
    add_disk(task, request);
    add_network(task, request);
    add_tags(task, request);
    request->at_most_once = true;
    request->required_path = "server/id";
    request->on_response = on_create_accepted;
    nm_rest_send_request(task, request);
}

static void create_missing_machines(nm_task_t *task)
{
    if (!get_create_context(task)->flavor_id)
        nm_task_set_error(task, NM_CLOUD_CONFIG, "the project has no flavor called %s",
                          task->create_request->offer->type);
    if (strlen(task->create_request->user_data) > MAX_USER_DATA_BYTES)
        nm_task_set_error(
            task, NM_CLOUD_CONFIG,
            "the join script is over Nova's 48 KB of user data; move bootstrap lines into "
            "a script on the image");
    for (int number = 1; !task->error && number <= task->create_request->count; number++) {
        g_autofree char *name = nm_rest_build_machine_name(task, number);
        if (!nm_openstack_has_server_name(task, name))
            create_server(task, name);
    }
}

/* Deletes servers that TASK created until its results no longer exceed create_request->count. Does
 * nothing once a listing has reported a server with TASK's token: the servers may then run jobs, so
 * the helper retires the duplicates instead. */
static void delete_duplicates(nm_task_t *task)
{
    if (!nm_task_is_unreported(task))
        return;
    for (guint i = task->results->len;
         i-- > 0 && (int)task->results->len > task->create_request->count;) {
        const nm_machine_t *machine = task->results->pdata[i];
        if (nm_rest_is_newly_created(task, machine->id)) {
            nm_openstack_apply_action(task, machine, NM_LIFECYCLE_DESTROY);
            g_ptr_array_remove_index(task->results, i);
        }
    }
}

static bool has_building_server(const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (server, response->document, "servers")
        if (nm_document_has_string(server, "status", "BUILD") &&
            nm_document_get_string(server, "metadata/" NM_TAG_TOKEN))
            return true;
    return false;
}

/* Polls until none of TASK's servers has status BUILD, because a capacity failure appears only in a
 * server's status. */
static void wait_for_builds(nm_task_t *task)
{
    nm_cloud_request_t *request = nm_openstack_list_request_new(task);
    request->is_pending = has_building_server;
    nm_rest_send_request(task, request);
}

const nm_task_step_f nm_openstack_create_steps[] = {
    list_servers_and_flavors, create_missing_machines, nm_openstack_list_servers,
    delete_duplicates,        wait_for_builds,         NULL,
};
