/* The OpenStack Nova driver: options, error rules, rate limits and flavors. */
#include "helper/drivers/openstack/openstack.h"

#define MICROVERSION "2.67" /* Stein, the first release with volume_type */
#define UUID "[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}"

extern const nm_driver_t nm_openstack_driver;

// clang-format off
static const nm_option_t option_table[] = {
    {"cloud",             NM_OPTION_STRING, .required = false},
    {"clouds_file",       NM_OPTION_STRING, .required = false},
    NM_CLOUD_API_OPTIONS,

    {"image",           NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"network",         NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"zones",           NM_OPTION_STRING_LIST, .per_size = true, .is_zone_list = true},
    {"security_groups", NM_OPTION_STRING_LIST, .per_size = true, .requires_replacement = true},
    {"key_name",        NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"boot_volume",     NM_OPTION_BOOL,  .per_size = true, .requires_replacement = true},
    {"disk",            NM_OPTION_MIB,   .per_size = true, .requires_replacement = true},
    {"disk_type",       NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"server_group",    NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"tags",            NM_OPTION_STRING_MAP,  .per_size = true},
    {},
};

/* Nova's error codes are only HTTP statuses, and 403 also means an exceeded quota, so most rules
 * match `message` instead of `code`. */
static const nm_error_rule_t error_rules[] = {
    {.error_class = NM_CLOUD_CAPACITY,  .message = "*No valid host was found*"},
    {.error_class = NM_CLOUD_CAPACITY,  .message = "*Exceeded maximum number of retries*"},
    {.error_class = NM_CLOUD_CAPACITY,  .message = "*Failed to allocate the network*"},
    {.error_class = NM_CLOUD_CAPACITY,  .message = "*availability zone is not available*"},
    {.error_class = NM_CLOUD_QUOTA,     .message = "*Quota exceeded*"},
    {.error_class = NM_CLOUD_QUOTA,     .message = "*Maximum number of * exceeded*"},
    {.error_class = NM_CLOUD_QUOTA,     .message = "*ExceedsAvailableQuota*"},
    {.error_class = NM_CLOUD_CONFIG,    .message = "*Only volume-backed servers are allowed*"},
    {.error_class = NM_CLOUD_THROTTLED, .code = "413"},
    {},
};

/* Nova enforces no rate limit, and a small site's API is easily overloaded. */
static const nm_rate_limit_t rate_limits[] = {
    {"create server", 20, 5},
    {"list *",        50, 5},
    {"show server",   50, 20},
    {"*",             50, 10},
    {},
};
// clang-format on

static const nm_cloud_api_spec_t api_spec = {
    .fetch_credentials = nm_openstack_fetch_credentials,
    .token_header = "X-Auth-Token",
    .error_code_paths = (const char *const[]){"*/code", NULL},
    .error_message_paths = (const char *const[]){"*/message", NULL},
    .error_rules = error_rules,
    .rate_limits = rate_limits,
};

static const nm_rest_ops_t rest_ops = {
    .driver = &nm_openstack_driver,
    .api_spec = &api_spec,
    /* Nova's listing omits the servers of a cell that is down. */
    .list_steps =
        (const nm_task_step_f[]){nm_openstack_list_servers, nm_rest_fetch_unlisted_machines, NULL},
    .get_machine = nm_openstack_get_server,
    .create_steps = nm_openstack_create_steps,
    .apply_action = nm_openstack_apply_action,
};

nm_cloud_request_t *nm_openstack_request_new(const char *name, const char *method, const char *path)
{
    nm_cloud_request_t *request = nm_cloud_request_new(name, method, "%s", path);
    nm_cloud_request_add_header(request, "OpenStack-API-Version", "compute " MICROVERSION);
    return request;
}

void nm_openstack_list_flavors(nm_task_t *task, nm_cloud_response_f on_page)
{
    nm_cloud_request_t *request =
        nm_openstack_request_new("list flavors", "GET", "/flavors/detail");
    request->required_path = "flavors";
    request->cursor_path = "flavors_links/0/href";
    request->on_response = on_page;
    nm_rest_send_request(task, request);
}

/* Sets TYPE's gpus and gpu_type from a flavor's extra SPECS: resources:VGPU counts virtual GPUs,
 * and pci_passthrough:alias lists PCI devices as ALIAS:COUNT,... Only the site-defined ALIAS shows
 * whether a device is a GPU. */
static void parse_gpus(nm_machine_type_t *type, json_object *specs)
{
    g_auto(GStrv) parts = g_regex_split_simple(
        "(?i)(?:^|,) *([\\w.-]*(?:gpu|nvidia|tesla|rtx|\\b(?:[ahlptv]|mi)\\d+)[\\w.-]*):(\\d+)",
        nm_document_get_string(specs, "pci_passthrough:alias") ?: "", 0, 0);
    type->gpus = nm_document_get_number(specs, "resources:VGPU");
    if (g_strv_length(parts) > 2) {
        type->gpu_type = g_ascii_strdown(parts[1], -1);
        type->gpus = g_ascii_strtoll(parts[2], NULL, 10);
    }
}

static void on_flavors_page(nm_task_t *task, const nm_cloud_request_t *,
                            const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (flavor, response->document, "flavors") {
        nm_machine_type_t *type =
            nm_task_add_machine_type(task, nm_document_get_string(flavor, "name") ?: "");
        type->cpus = nm_document_get_number(flavor, "vcpus");
        type->memory_mib = nm_document_get_number(flavor, "ram");
        type->disk_mib = nm_document_get_number(flavor, "disk") * 1024;
        parse_gpus(type, nm_document_get_value(flavor, "extra_specs"));
    }
}

static void openstack_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback,
                                         void *data)
{
    nm_openstack_list_flavors(nm_task_new(provider, &nm_machine_type_schema, callback, data),
                              on_flavors_page);
}

static const char *openstack_validate_options(json_object *options, const nm_offer_t *offer)
{
    bool has_boot_volume = nm_document_has_string(options, "boot_volume", "true");
    if (nm_document_get_string(options, "clouds_file") && !nm_document_get_string(options, "cloud"))
        return "clouds_file needs cloud, the name of an entry in it";
    if (!offer)
        return NULL;
    if (!nm_regex_is_full_match(UUID, nm_document_get_string(options, "image") ?: "") ||
        !nm_regex_is_full_match(UUID, nm_document_get_string(options, "network") ?: "") ||
        !nm_regex_is_full_match("|" UUID, nm_document_get_string(options, "server_group") ?: ""))
        return "image, network and server_group must be ids, not names";
    if (has_boot_volume && !nm_document_get_number(options, "disk"))
        return "boot_volume needs disk, to set the volume size";
    if (!has_boot_volume && nm_document_get_string(options, "disk_type"))
        return "disk_type needs boot_volume";
    return offer->spot ? "OpenStack has no spot instances" : NULL;
}

static nm_provider_t *openstack_open_provider(json_object *options, const char *cluster, GError **)
{
    return nm_rest_open_provider(&rest_ops, options, cluster,
                                 nm_document_get_string(options, "endpoint"), NULL);
}

/* instance_id can use python3, because an image that runs user data has cloud-init, which requires
 * Python. */
static char *openstack_build_join_functions(json_object *options)
{
    return nm_rest_build_join_functions(
        options, NULL,
        "instance_id() {\n"
        "    metadata /openstack/2018-08-27/meta_data.json |\n"
        "        python3 -c 'import json, sys; print(json.load(sys.stdin)[\"uuid\"])'\n"
        "}\n"
        "spot_notice() { false; }\n");
}

const nm_driver_t nm_openstack_driver = {
    .name = "openstack",
    .options = option_table,
    .is_billable = true,
    .max_batch_size = 50,
    .list_interval_s = 5,
    .list_lag_s = 120,
    .validate_options = openstack_validate_options,
    .open = openstack_open_provider,
    NM_REST_METHODS,
    .list_machine_types = openstack_list_machine_types,
    .build_join_functions = openstack_build_join_functions,
};
