/* The Azure virtual machine driver: options, error rules and rate limits. */
#include "helper/drivers/azure/azure.h"

extern const nm_driver_t nm_azure_driver;

// clang-format off
static const nm_option_t option_table[] = {
    {"subscription",       NM_OPTION_STRING,        .required = true},
    {"resource_group",     NM_OPTION_STRING,        .required = true},
    {"region",             NM_OPTION_STRING,        .required = true},
    {"tenant",             NM_OPTION_STRING,        .required = false},
    {"client_id",          NM_OPTION_STRING,        .required = false},
    {"client_secret_file", NM_OPTION_SECRET_FILE, .required = false},
    {"token_endpoint",     NM_OPTION_URL,         .required = false},
    {"pricing_endpoint",   NM_OPTION_URL,         .required = false},
    NM_CLOUD_API_OPTIONS,

    {"image",               NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"subnet",              NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"ssh_key",             NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"admin_user",          NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"zones",               NM_OPTION_STRING_LIST, .per_size = true, .is_zone_list = true},
    {"security_group",      NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"accelerated_network", NM_OPTION_BOOL,  .per_size = true, .requires_replacement = true},
    {"identity",            NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"trusted_launch",      NM_OPTION_BOOL,  .per_size = true, .requires_replacement = true},
    {"disk",                NM_OPTION_MIB,   .per_size = true, .requires_replacement = true},
    {"disk_type",           NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"placement_group",     NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"tags",                NM_OPTION_STRING_MAP,  .per_size = true},
    {},
};

static const nm_error_rule_t error_rules[] = {
    {.error_class = NM_CLOUD_CAPACITY,  .code = "*AllocationFailed"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "Overconstrained*AllocationRequest"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "SkuNotAvailable"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "SpotPriceGreaterThanProvidedMaxPrice"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "OperationNotAllowed", .message = "*uota*"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "*QuotaExceeded*"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "SubnetIsFull"},
    {.error_class = NM_CLOUD_THROTTLED, .code = "RetryableError*"},
    {.error_class = NM_CLOUD_THROTTLED, .code = "AnotherOperationInProgress"},
    {.error_class = NM_CLOUD_CONFIG,    .code = "RequestDisallowedByPolicy"}, /* sent as HTTP 403 */
    {.error_class = NM_CLOUD_AUTH,      .code = "*AuthorizationFailed"},
    {.error_class = NM_CLOUD_UNKNOWN,   .code = "*Internal*Error"},
    {.error_class = NM_CLOUD_UNKNOWN,   .code = "OperationPreempted"},
    {},
};

/* These rate limits are within Resource Manager's rate limits per principal and Compute's per
 * region. Each type of read request has its own token bucket, so that polling a large launch never
 * delays a listing. */
static const nm_rate_limit_t rate_limits[] = {
    {"*_List*",        50,  4},
    {"Operations_Get", 50,  10},
    {"*_Get",          150, 10},
    {"*_Delete",       200, 8},
    {"*",              200, 8},
    {},
};
// clang-format on

static const nm_cloud_api_spec_t api_spec = {
    .fetch_credentials = nm_azure_fetch_credentials,
    .token_header = "Authorization",
    .token_prefix = "Bearer ",
    .error_code_paths = (const char *const[]){"error/code", "error", NULL},
    .error_message_paths = (const char *const[]){"error/message", "error_description", NULL},
    .error_rules = error_rules,
    .rate_limits = rate_limits,
};

static const nm_rest_ops_t rest_ops = {
    .driver = &nm_azure_driver,
    .api_spec = &api_spec,
    .list_steps = nm_azure_list_steps,
    .get_machine = nm_azure_get_machine,
    .create_steps = nm_azure_create_steps,
    .apply_action = nm_azure_apply_action,
};

const char *nm_azure_get_endpoint(json_object *options)
{
    return nm_document_get_string(options, "endpoint") ?: "https://management.azure.com";
}

char *nm_azure_build_machine_path(const nm_task_t *task, const char *name)
{
    return g_strjoin("/", "/subscriptions", nm_task_get_option(task, "subscription"),
                     "resourceGroups", nm_task_get_option(task, "resource_group"),
                     "providers/Microsoft.Compute/virtualMachines", name, NULL);
}

nm_cloud_request_t *nm_azure_request_new(const nm_task_t *task, const char *call_name,
                                         const char *method, const char *name,
                                         const char *path_suffix)
{
    g_autofree char *path = nm_azure_build_machine_path(task, name);
    nm_cloud_request_t *request = nm_cloud_request_new(
        call_name, method, "%s%s?api-version=" NM_AZURE_COMPUTE_VERSION, path, path_suffix);
    request->machine_ids = g_strdupv((char *[]){(char *)name, NULL});
    return request;
}

void nm_azure_enable_paging(nm_cloud_request_t *request)
{
    request->required_path = "value";
    request->cursor_path = "nextLink";
}

static bool is_option_match(json_object *options, const char *name, const char *pattern)
{
    return nm_regex_is_full_match(pattern, nm_document_get_string(options, name) ?: "");
}

static const char *azure_validate_options(json_object *options, const nm_offer_t *offer)
{
    if (!is_option_match(options, "subscription", "[0-9A-Fa-f-]{36}"))
        return "subscription must be a subscription's id, not its name";
    if (!is_option_match(options, "resource_group", "[A-Za-z0-9._()-]+"))
        return "resource_group must be a name of letters, digits and ._()-";
    if (!is_option_match(options, "region", "[a-z0-9]+"))
        return "region must be a name such as westeurope";
    if (!offer)
        return nm_azure_validate_credential_options(options);
    if (!is_option_match(options, "image", "/.+|[^:]+(:[^:]+){3}"))
        return "image must be a resource id, or PUBLISHER:OFFER:SKU:VERSION";
    if (!is_option_match(options, "subnet", "(?i)/subscriptions/.+/subnets/.+"))
        return "subnet must be a resource id: /subscriptions/.../subnets/NAME";
    if (!is_option_match(options, "ssh_key", "ssh-[a-z0-9]+ .+"))
        return "ssh_key must be the text of a public key, such as \"ssh-rsa AAAA...\"";
    NM_DOCUMENT_FOREACH (zone, options, "zones")
        if (!is_option_match(zone, "", "[1-9]"))
            return "zones must be numbers such as \"1\" and \"2\"";
    return NULL;
}

static nm_provider_t *azure_open_provider(json_object *options, const char *cluster, GError **)
{
    return nm_rest_open_provider(&rest_ops, options, cluster, nm_azure_get_endpoint(options), NULL);
}

/* A machine outside an availability set or scale set receives only its own scheduled events. */
static char *azure_build_join_functions(json_object *options)
{
    return nm_rest_build_join_functions(
        options, "Metadata: true",
        "instance_id() {\n"
        "    metadata '/metadata/instance/compute/name?api-version=2021-02-01&format=text'\n"
        "}\n"
        "spot_notice() {\n"
        "    [[ $(metadata '/metadata/scheduledevents?api-version=2020-07-01') == *'\"Preempt\"'* "
        "]]\n"
        "}\n");
}

const nm_driver_t nm_azure_driver = {
    .name = "azure",
    .options = option_table,
    .is_billable = true,
    .max_batch_size = 100,
    .list_interval_s = 10,
    .list_lag_s = 120,
    .currency = "USD",
    .validate_options = azure_validate_options,
    .open = azure_open_provider,
    NM_REST_METHODS,
    .list_machine_types = nm_azure_list_machine_types,
    .get_spot_prices = nm_azure_get_spot_prices,
    .build_join_functions = azure_build_join_functions,
};
