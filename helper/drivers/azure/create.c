/* The create operation: one PUT per machine. The disk and the network interface are created and
 * deleted with the machine. */
#include "helper/drivers/azure/azure.h"

constexpr int MAX_CUSTOM_DATA_BYTES = 65535;

#define OS_PROFILE "properties/osProfile/"
#define IMAGE "properties/storageProfile/imageReference/"
#define DISK "properties/storageProfile/osDisk/"
#define INTERFACE "properties/networkProfile/networkInterfaceConfigurations/0/"

static void add_image(const nm_task_t *task, nm_cloud_request_t *request)
{
    static const char *const parts[] = {IMAGE "publisher", IMAGE "offer", IMAGE "sku",
                                        IMAGE "version"};
    const char *image = nm_task_get_option(task, "image");
    g_auto(GStrv) urn = g_strsplit(image, ":", G_N_ELEMENTS(parts));
    if (nm_regex_is_full_match("(?i)/CommunityGalleries/.*", image))
        nm_body_set_string(request, IMAGE "communityGalleryImageId", image);
    else if (nm_regex_is_full_match("(?i)/SharedGalleries/.*", image))
        nm_body_set_string(request, IMAGE "sharedGalleryImageId", image);
    else if (*image == '/')
        nm_body_set_string(request, IMAGE "id", image);
    else
        for (size_t i = 0; urn[i]; i++)
            nm_body_set_string(request, parts[i], urn[i]);
}

static void add_disk(const nm_task_t *task, nm_cloud_request_t *request)
{
    nm_body_set_string(request, DISK "createOption", "FromImage");
    nm_body_set_string(request, DISK "deleteOption", "Delete");
    nm_body_set_string(request, DISK "managedDisk/storageAccountType",
                       nm_task_get_option(task, "disk_type"));
    if (nm_task_get_disk_gib(task))
        nm_body_set_int(request, DISK "diskSizeGB", nm_task_get_disk_gib(task));
}

static void add_network(const nm_task_t *task, nm_cloud_request_t *request, const char *name)
{
    nm_body_set_string(request, "properties/networkProfile/networkApiVersion", "2020-11-01");
    nm_body_set_string(request, INTERFACE "name", name);
    nm_body_set_bool(request, INTERFACE "properties/primary", true);
    nm_body_set_string(request, INTERFACE "properties/deleteOption", "Delete");
    nm_body_set_bool(
        request, INTERFACE "properties/enableAcceleratedNetworking",
        nm_document_has_string(task->create_request->options, "accelerated_network", "true"));
    nm_body_set_string(request, INTERFACE "properties/networkSecurityGroup/id",
                       nm_task_get_option(task, "security_group"));
    nm_body_set_string(request, INTERFACE "properties/ipConfigurations/0/name", name);
    nm_body_set_string(request, INTERFACE "properties/ipConfigurations/0/properties/subnet/id",
                       nm_task_get_option(task, "subnet"));
}

static void add_os_profile(const nm_task_t *task, nm_cloud_request_t *request, const char *name)
{
    const char *user = nm_task_get_option(task, "admin_user") ?: "azureuser";
    nm_body_set_string(request, OS_PROFILE "computerName", name);
    nm_body_set_string(request, OS_PROFILE "adminUsername", user);
    nm_body_set_base64(request, OS_PROFILE "customData", task->create_request->user_data);
    nm_body_set_bool(request, OS_PROFILE "linuxConfiguration/disablePasswordAuthentication", true);
    nm_body_set_formatted_string(request, OS_PROFILE "linuxConfiguration/ssh/publicKeys/0/path",
                                 "/home/%s/.ssh/authorized_keys", user);
    nm_body_set_string(request, OS_PROFILE "linuxConfiguration/ssh/publicKeys/0/keyData",
                       nm_task_get_option(task, "ssh_key"));
    if (nm_document_has_string(task->create_request->options, "trusted_launch", "true"))
        nm_body_set_string(request, "properties/securityProfile/securityType", "TrustedLaunch");
}

static void add_identity(const nm_task_t *task, nm_cloud_request_t *request)
{
    g_autoptr(json_object) tags = nm_tags_new(task);
    nm_body_set_json(request, "tags", tags);
    const char *identity = nm_task_get_option(task, "identity");
    if (!identity)
        return;
    g_autoptr(json_object) identities = json_object_new_object();
    json_object_object_add(identities, identity, json_object_new_object());
    nm_body_set_string(request, "identity/type", "UserAssigned");
    nm_body_set_json(request, "identity/userAssignedIdentities", identities);
}

static void add_placement(const nm_task_t *task, nm_cloud_request_t *request)
{
    nm_body_set_string(request, "location", nm_task_get_option(task, "region"));
    nm_body_set_string(request, "zones/0", task->create_request->zone);
    nm_body_set_string(request, "properties/hardwareProfile/vmSize",
                       task->create_request->offer->type);
    nm_body_set_string(request, "properties/proximityPlacementGroup/id",
                       nm_task_get_option(task, "placement_group"));
    if (task->create_request->offer->spot) {
        nm_body_set_string(request, "properties/priority", "Spot");
        nm_body_set_string(request, "properties/evictionPolicy", "Delete");
        /* A maxPrice of -1 disables eviction by price. */
        nm_body_set_int(request, "properties/billingProfile/maxPrice", -1);
    }
}

static void on_create_accepted(nm_task_t *task, const nm_cloud_request_t *request,
                               const nm_http_response_t *response)
{
    nm_rest_record_accepted_create(task, request->machine_ids[0]);
    nm_azure_parse_machine_response(task, request, response);
    nm_azure_poll_operation(task, request, response);
}

static void create_machine(nm_task_t *task, const char *name)
{
    nm_cloud_request_t *request =
        nm_azure_request_new(task, "VirtualMachines_CreateOrUpdate", "PUT", name, "");
    add_placement(task, request);
    add_image(task, request);
    add_disk(task, request);
    add_network(task, request, name);
    add_os_profile(task, request, name);
    add_identity(task, request);
    request->is_mutating = true;
    request->required_path = "name";
    request->on_response = on_create_accepted;
    nm_rest_send_request(task, request);
}

static bool create_machine_if_not_found(nm_task_t *task, const nm_cloud_request_t *request,
                                        const nm_http_response_t *response,
                                        [[maybe_unused]] const char *code)
{
    if (response->status == 404)
        create_machine(task, request->machine_ids[0]);
    return response->status == 404;
}

/* Sends a GET first, because a PUT would modify a machine that an earlier attempt created. */
static void create_missing_machines(nm_task_t *task)
{
    if (strlen(task->create_request->user_data) > MAX_CUSTOM_DATA_BYTES) {
        nm_task_set_error(
            task, NM_CLOUD_CONFIG,
            "the join script is over Azure's 64 KB of custom data; move bootstrap lines "
            "into a script on the image");
        return;
    }
    for (int ordinal = 1; ordinal <= task->create_request->count; ordinal++) {
        g_autofree char *name = nm_rest_build_machine_name(task, ordinal);
        nm_cloud_request_t *request = nm_azure_machine_request_new(task, name);
        request->on_error = create_machine_if_not_found;
        nm_rest_send_request(task, request);
    }
}

const nm_task_step_f nm_azure_create_steps[] = {create_missing_machines, NULL};
