/* The create operation: checks the image and the launch template for resources that could outlive
 * the machine, then calls RunInstances. */
#include "helper/drivers/ec2/ec2.h"
#include "helper/providers/tags.h"

constexpr int MAX_USER_DATA_BYTES = 16384;

typedef struct {
    bool template_has_interfaces;
} create_context_t;

NM_DEFINE_TASK_CONTEXT(create_context_t, get_create_context)

static json_object *get_cached_image(const nm_task_t *task)
{
    return json_object_object_get(nm_ec2_get_provider(task)->images,
                                  nm_task_get_option(task, "image"));
}

/* Adds the launch_template option to REQUEST. The option is a template's name or id, optionally
 * followed by ':' and a version. */
static void add_launch_template(const nm_task_t *task, nm_cloud_request_t *request,
                                const char *prefix, const char *version_parameter)
{
    g_auto(GStrv) parts = g_strsplit(nm_task_get_option(task, "launch_template"), ":", 2);
    bool is_id = g_regex_match_simple("^lt-[0-9a-f]{8,}$", parts[0], 0, 0);
    nm_cloud_request_set_param(request, parts[0], "%sLaunchTemplate%s", prefix,
                               is_id ? "Id" : "Name");
    nm_cloud_request_set_param(request, parts[1] ?: "$Default", "%s", version_parameter);
}

static void add_disks(const nm_task_t *task, nm_cloud_request_t *request)
{
    int64_t root_gib = nm_task_get_disk_gib(task);
    int index = 0;
    NM_DOCUMENT_FOREACH (disk, get_cached_image(task), "blockDeviceMapping") {
        const char *device = nm_document_get_string(disk, "deviceName");
        bool is_root = nm_document_has_string(get_cached_image(task), "rootDeviceName", device);
        bool is_resized = is_root && (root_gib || nm_task_get_option(task, "disk_type"));
        /* A block device mapping in REQUEST replaces the launch template's mapping for that device,
         * so add one only to set DeleteOnTermination or the root disk's size or type. */
        if (!nm_document_get_value(disk, "ebs") ||
            (!is_resized && nm_document_has_string(disk, "ebs/deleteOnTermination", "true")))
            continue;
        nm_cloud_request_set_param(request, device, "BlockDeviceMapping.%d.DeviceName", ++index);
        nm_cloud_request_set_param(request, "true", "BlockDeviceMapping.%d.Ebs.DeleteOnTermination",
                                   index);
        if (is_root)
            nm_cloud_request_set_param(request, nm_task_get_option(task, "disk_type"),
                                       "BlockDeviceMapping.%d.Ebs.VolumeType", index);
        int64_t size_gib = is_root && root_gib
                               ? root_gib
                               : (int64_t)nm_document_get_number(disk, "ebs/volumeSize");
        nm_cloud_request_set_int_param(request, size_gib, "BlockDeviceMapping.%d.Ebs.VolumeSize",
                                       index);
    }
}

static void add_subnet_and_groups(const nm_task_t *task, nm_cloud_request_t *request,
                                  const char *prefix)
{
    nm_cloud_request_set_param(request, task->create_request->zone, "%sSubnetId", prefix);
    int index = 0;
    NM_DOCUMENT_FOREACH (group, task->create_request->options, "security_groups")
        nm_cloud_request_set_param(request, json_object_get_string(group), "%sSecurityGroupId.%d",
                                   prefix, ++index);
}

/* If REQUEST or the launch template defines a network interface, EC2 rejects top-level SubnetId and
 * SecurityGroupId parameters, so they are then set on each interface. */
static void add_network(const nm_task_t *task, nm_cloud_request_t *request)
{
    int efa_count = nm_document_get_number(task->create_request->options, "efa");
    int interface_count = efa_count ?: get_create_context(task)->template_has_interfaces;
    if (!interface_count)
        add_subnet_and_groups(task, request, "");
    for (int card = 0; card < interface_count; card++) {
        g_autofree char *prefix = g_strdup_printf("NetworkInterface.%d.", card + 1);
        add_subnet_and_groups(task, request, prefix);
        nm_cloud_request_set_int_param(request, card > 0, "%sDeviceIndex", prefix);
        nm_cloud_request_set_param(request, "true", "%sDeleteOnTermination", prefix);
        if (efa_count) {
            nm_cloud_request_set_param(request, "efa", "%sInterfaceType", prefix);
            nm_cloud_request_set_int_param(request, card, "%sNetworkCardIndex", prefix);
        }
    }
}

static void add_market_options(const nm_task_t *task, nm_cloud_request_t *request)
{
    nm_cloud_request_set_param(request, nm_task_get_option(task, "reservation"),
                               "CapacityReservationSpecification.CapacityReservationTarget."
                               "CapacityReservationId");
    if (nm_document_has_string(task->create_request->options, "capacity_block", "true"))
        nm_cloud_request_set_param(request, "capacity-block", "InstanceMarketOptions.MarketType");
    if (task->create_request->offer->spot) {
        nm_cloud_request_set_param(request, "spot", "InstanceMarketOptions.MarketType");
        nm_cloud_request_set_param(request, "one-time",
                                   "InstanceMarketOptions.SpotOptions.SpotInstanceType");
    }
}

static void add_tags(const nm_task_t *task, nm_cloud_request_t *request)
{
    static const char *const resources[] = {"instance", "volume", "network-interface",
                                            "spot-instances-request"};
    g_autoptr(json_object) tags = nm_tags_new(task);
    for (int i = 1; i <= 3 + task->create_request->offer->spot; i++) {
        nm_cloud_request_set_param(request, resources[i - 1], "TagSpecification.%d.ResourceType",
                                   i);
        int index = 0;
        json_object_object_foreach (tags, key, value) {
            nm_cloud_request_set_param(request, key, "TagSpecification.%d.Tag.%d.Key", i, ++index);
            nm_cloud_request_set_param(request, json_object_get_string(value),
                                       "TagSpecification.%d.Tag.%d.Value", i, index);
        }
    }
}

static void check_instance_count(nm_task_t *task)
{
    if (!task->results->len)
        nm_task_set_error(task, NM_CLOUD_UNKNOWN,
                          "EC2 accepted the launch token, but lists no instance for it yet");
    else if ((int)task->results->len < task->create_request->count)
        nm_task_set_error(task, NM_CLOUD_CAPACITY, "EC2 started only %u of %d instances",
                          task->results->len, task->create_request->count);
}

static void on_run_instances_response(nm_task_t *task, const nm_cloud_request_t *,
                                      const nm_http_response_t *response)
{
    g_autoptr(json_object) tags = nm_tags_new(task);
    NM_DOCUMENT_FOREACH (instance, response->document, "instancesSet")
        nm_ec2_parse_instance(task, instance, tags);
}

/* A CODE that starts with "Idempotent" means that an earlier attempt used the same ClientToken
 * before the configuration changed. Finds that attempt's machines by their NM_TAG_TOKEN tag. */
static bool handle_idempotency_error(nm_task_t *task, const nm_cloud_request_t *,
                                     const nm_http_response_t *, const char *code)
{
    if (!code || !g_str_has_prefix(code, "Idempotent"))
        return false;
    nm_ec2_describe_instances(task);
    return true;
}

static void run_instances(nm_task_t *task)
{
    const nm_create_request_t *create = task->create_request;
    g_autofree char *token = nm_tags_compute_idempotency_key(task);
    g_autofree char *user_data =
        g_base64_encode((const guchar *)create->user_data, strlen(create->user_data));
    const char *profile = nm_task_get_option(task, "instance_profile");

    nm_cloud_request_t *request = nm_ec2_request_new("RunInstances", "instancesSet");
    nm_cloud_request_set_param(request, token, "ClientToken");
    nm_cloud_request_set_param(request, nm_task_get_option(task, "image"), "ImageId");
    nm_cloud_request_set_param(request, create->offer->type, "InstanceType");
    nm_cloud_request_set_int_param(request, create->all_or_nothing ? create->count : 1, "MinCount");
    nm_cloud_request_set_int_param(request, create->count, "MaxCount");
    nm_cloud_request_set_param(request, user_data, "UserData");
    nm_cloud_request_set_param(request, "terminate", "InstanceInitiatedShutdownBehavior");
    nm_cloud_request_set_param(request, "required", "MetadataOptions.HttpTokens");
    nm_cloud_request_set_param(request, nm_task_get_option(task, "key_name"), "KeyName");
    nm_cloud_request_set_param(request, nm_task_get_option(task, "placement_group"),
                               "Placement.GroupName");
    nm_cloud_request_set_param(request, profile, "IamInstanceProfile.%s",
                               profile && g_str_has_prefix(profile, "arn:") ? "Arn" : "Name");
    if (nm_task_get_option(task, "launch_template"))
        add_launch_template(task, request, "LaunchTemplate.", "LaunchTemplate.Version");
    add_disks(task, request);
    add_network(task, request);
    add_market_options(task, request);
    add_tags(task, request);

    request->is_mutating = true;
    request->on_response = on_run_instances_response;
    request->on_error = handle_idempotency_error;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
    nm_task_set_next_step(task, check_instance_count);
}

static void on_image_response(nm_task_t *task, const nm_cloud_request_t *,
                              const nm_http_response_t *response)
{
    json_object *image = nm_document_get_value(response->document, "imagesSet/0");
    if (nm_document_has_string(image, "imageState", "available"))
        json_object_object_add(nm_ec2_get_provider(task)->images, nm_task_get_option(task, "image"),
                               json_object_get(image));
    else
        nm_task_set_error(task, NM_CLOUD_CONFIG, "image %s is %s",
                          nm_task_get_option(task, "image"),
                          nm_document_get_string(image, "imageState")
                              ?: "not in this region, or not accessible to this account");
}

static void on_template_response(nm_task_t *task, const nm_cloud_request_t *,
                                 const nm_http_response_t *response)
{
    json_object *template =
        nm_document_get_value(response->document, "launchTemplateVersionSet/0/launchTemplateData");
    get_create_context(task)->template_has_interfaces =
        nm_document_get_length(template, "networkInterfaceSet") > 0;
    const char *problem = NULL;
    NM_DOCUMENT_FOREACH (disk, template, "blockDeviceMappingSet")
        if (nm_document_has_string(disk, "ebs/deleteOnTermination", "false"))
            problem = "a disk that outlives its instance; set DeleteOnTermination";
    NM_DOCUMENT_FOREACH (interface, template, "networkInterfaceSet")
        if (!nm_document_has_string(interface, "deleteOnTermination", "true"))
            problem = "an interface that may outlive its instance; set DeleteOnTermination";
    if (nm_document_has_string(template, "disableApiTermination", "true"))
        problem = "termination protection; turn it off";
    if (nm_document_has_string(template, "instanceMarketOptions/spotOptions/spotInstanceType",
                               "persistent"))
        problem = "a persistent spot request, which would replace every destroyed node";
    if (problem)
        nm_task_set_error(task, NM_CLOUD_CONFIG, "launch template %s has %s",
                          nm_task_get_option(task, "launch_template"), problem);
}

void nm_ec2_create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                            nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new_for_create(provider, request, callback, data);
    if (strlen(request->user_data) > MAX_USER_DATA_BYTES) {
        nm_task_set_error(
            task, NM_CLOUD_CONFIG,
            "the join script is over EC2's 16 KB of user data; move bootstrap lines into "
            "a script on the image");
        return;
    }
    if (!get_cached_image(task)) {
        nm_cloud_request_t *describe = nm_ec2_request_new("DescribeImages", "imagesSet");
        nm_cloud_request_set_param(describe, nm_task_get_option(task, "image"), "ImageId.1");
        describe->on_response = on_image_response;
        nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, describe);
    }
    if (nm_task_get_option(task, "launch_template")) {
        nm_cloud_request_t *describe =
            nm_ec2_request_new("DescribeLaunchTemplateVersions", "launchTemplateVersionSet");
        add_launch_template(task, describe, "", "LaunchTemplateVersion.1");
        describe->on_response = on_template_response;
        nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, describe);
    }
    nm_task_set_next_step(task, run_instances);
}
