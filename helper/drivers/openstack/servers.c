/* Lists servers and applies lifecycle actions. nodemgr's tags are stored as server metadata. Nova
 * cannot filter by metadata, so each server also has two Nova tags: the cluster tag and the launch
 * tag (see openstack.h). */
#include "helper/drivers/openstack/openstack.h"

#define POWER_RUNNING "1"
#define SHUTOFF_MESSAGE "the server is shut off"

/* SHUTOFF maps to NM_MACHINE_STOPPING, because such a server still reserves its host's resources,
 * and most clouds bill it. Shelving releases those resources. */
static const nm_state_mapping_t states[] = {
    {"BUILD", NM_MACHINE_STARTING},     {"SHUTOFF", NM_MACHINE_STOPPING},
    {"SUSPENDED", NM_MACHINE_STOPPING}, {"SHELVED*", NM_MACHINE_STOPPED},
    {"ERROR", NM_MACHINE_FAILED},       {"*DELETED", NM_MACHINE_DESTROYED},
    {NULL, NM_MACHINE_RUNNING},
};

/* These values of OS-EXT-STS:task_state override the server's status, which changes only when
 * Nova's task ends. */
static const nm_state_mapping_t task_states[] = {
    {"*deleting", NM_MACHINE_DESTROYING}, {"shelving*", NM_MACHINE_STOPPING},
    {"unshelving", NM_MACHINE_STARTING},  {"spawning", NM_MACHINE_STARTING},
    {NULL, NM_MACHINE_RUNNING},
};

typedef struct {
    GHashTable *names; /* set of the managed server names in the task's responses */
} server_context_t;

static void server_context_init(void *data)
{
    server_context_t *context = data;
    context->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void server_context_clear(void *data)
{
    server_context_t *context = data;
    g_hash_table_unref(context->names);
}

NM_DEFINE_TASK_CONTEXT(server_context_t, get_server_context, .init = server_context_init,
                       .clear = server_context_clear)

bool nm_openstack_has_server_name(const nm_task_t *task, const char *name)
{
    return g_hash_table_contains(get_server_context(task)->names, name);
}

static const char *get_fixed_address(json_object *server)
{
    const char *selected = NULL;
    NM_DOCUMENT_FOREACH (address, server, "addresses/*") {
        if (nm_document_has_string(address, "OS-EXT-IPS:type", "floating"))
            continue;
        selected = nm_document_get_string(address, "addr");
        if (nm_document_has_string(address, "version", "4"))
            break;
    }
    return selected;
}

static nm_machine_state_t get_server_state(json_object *server)
{
    nm_machine_state_t state =
        nm_machine_map_state(states, nm_document_get_string(server, "status"));
    nm_machine_state_t task_state =
        nm_machine_map_state(task_states, nm_document_get_string(server, "OS-EXT-STS:task_state"));
    /* A failed migration leaves a server in ERROR with its jobs running. */
    if (state == NM_MACHINE_FAILED &&
        nm_document_has_string(server, "OS-EXT-STS:power_state", POWER_RUNNING))
        state = NM_MACHINE_RUNNING;
    return task_state == NM_MACHINE_RUNNING ? state : task_state;
}

static void parse_server(nm_task_t *task, json_object *server)
{
    nm_machine_t *machine = nm_rest_parse_machine(task, nm_document_get_string(server, "id"),
                                                  nm_document_get_value(server, "metadata"));
    if (!machine)
        return;
    g_hash_table_add(get_server_context(task)->names,
                     g_strdup(nm_document_get_string(server, "name") ?: ""));
    machine->address = g_strdup(get_fixed_address(server));
    machine->zone = g_strdup(nm_document_get_string(server, "metadata/" NM_OPENSTACK_ZONE_KEY));
    machine->state = get_server_state(server);
    if (machine->state == NM_MACHINE_FAILED)
        nm_rest_record_failure(task, machine, NULL,
                               nm_document_get_string(server, "fault/message"));
    else if (nm_document_has_string(server, "status", "SHUTOFF") &&
             !nm_document_get_string(server, "OS-EXT-STS:task_state"))
        machine->message = g_strdup(SHUTOFF_MESSAGE);
}

static void on_servers_page(nm_task_t *task, const nm_cloud_request_t *,
                            const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (server, response->document, "servers")
        parse_server(task, server);
}

char *nm_openstack_build_cluster_tag(const nm_task_t *task)
{
    return g_strconcat("nodemgr=", task->provider->cluster, NULL);
}

char *nm_openstack_build_launch_tag(const nm_task_t *task)
{
    return g_strconcat(NM_TAG_TOKEN "=", task->create_request->token, NULL);
}

nm_cloud_request_t *nm_openstack_list_request_new(const nm_task_t *task)
{
    g_autofree char *tag = task->create_request ? nm_openstack_build_launch_tag(task)
                                                : nm_openstack_build_cluster_tag(task);
    nm_cloud_request_t *request =
        nm_openstack_request_new("list servers", "GET", "/servers/detail");
    nm_cloud_request_set_param(request, tag, "tags");
    request->required_path = "servers";
    request->cursor_path = "servers_links/0/href";
    request->on_response = on_servers_page;
    return request;
}

static nm_cloud_request_t *server_request_new(const char *name, const char *method, const char *id,
                                              const char *action_name)
{
    g_autofree char *path = g_strjoin("/", "/servers", id, action_name, NULL);
    nm_cloud_request_t *request = nm_openstack_request_new(name, method, path);
    request->on_error = nm_rest_ignore_not_found_error;
    return request;
}

void nm_openstack_list_servers(nm_task_t *task)
{
    nm_rest_send_request(task, nm_openstack_list_request_new(task));
}

static void on_server_response(nm_task_t *task, const nm_cloud_request_t *,
                               const nm_http_response_t *response)
{
    parse_server(task, nm_document_get_value(response->document, "server"));
}

void nm_openstack_get_server(nm_task_t *task, const char *id)
{
    nm_cloud_request_t *request = server_request_new("show server", "GET", id, NULL);
    request->required_path = "server";
    request->on_response = on_server_response;
    nm_rest_send_request(task, request);
}

void nm_openstack_apply_action(nm_task_t *task, const nm_machine_t *machine,
                               nm_lifecycle_action_t action)
{
    if (action == NM_LIFECYCLE_DESTROY) {
        nm_rest_send_request(task,
                             server_request_new("delete server", "DELETE", machine->id, NULL));
        return;
    }
    /* Nova rejects an action that is already complete or in progress. */
    bool is_on_host =
        machine->state == NM_MACHINE_RUNNING || !g_strcmp0(machine->message, SHUTOFF_MESSAGE);
    if (action == NM_LIFECYCLE_STOP ? !is_on_host : machine->state != NM_MACHINE_STOPPED)
        return;
    const char *action_name = action == NM_LIFECYCLE_STOP ? "shelve" : "unshelve";
    nm_cloud_request_t *request = server_request_new(action_name, "POST", machine->id, "action");
    request->json = json_object_new_object();
    json_object_object_add(request->json, action_name, NULL);
    request->at_most_once = true;
    nm_rest_send_request(task, request);
}
