/* The Google Compute Engine driver: options, error rules and rate limits. */
#include "helper/drivers/gce/gce.h"

extern const nm_driver_t nm_gce_driver;

// clang-format off
static const nm_option_t option_table[] = {
    {"project",           NM_OPTION_STRING,        .required = true},
    {"region",            NM_OPTION_STRING,        .required = true},
    {"key_file",          NM_OPTION_SECRET_FILE, .required = false},
    {"token_endpoint",    NM_OPTION_URL,         .required = false},
    {"pricing_endpoint",  NM_OPTION_URL,         .required = false},
    NM_CLOUD_API_OPTIONS,

    {"image",            NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"zones",            NM_OPTION_STRING_LIST, .per_size = true, .is_zone_list = true, .required = true},
    {"subnet",           NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"network_tags",     NM_OPTION_STRING_LIST, .per_size = true, .requires_replacement = true},
    {"gvnic",            NM_OPTION_BOOL,  .per_size = true, .requires_replacement = true},
    {"service_account",  NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"disk",             NM_OPTION_MIB,   .per_size = true, .requires_replacement = true},
    {"disk_type",        NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"accelerator",      NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"placement_policy", NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"tags",             NM_OPTION_STRING_MAP,  .per_size = true},
    {},
};

/* `code` matches either the camel-case reason of an error response or the upper-case code of a
 * failed operation. */
static const nm_error_rule_t error_rules[] = {
    {.error_class = NM_CLOUD_THROTTLED, .code = "*ateLimitExceeded"}, /* sent as HTTP 403 */
    {.error_class = NM_CLOUD_THROTTLED, .code = "*RATE*EXCEEDED"},
    {.error_class = NM_CLOUD_THROTTLED, .code = "resourceNotReady"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "insufficientCapacity"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "*RESOURCE_POOL_EXHAUSTED*"},
    {.error_class = NM_CLOUD_CAPACITY,  .message = "*achine type * does not exist in zone*"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "quotaExceeded"}, /* sent as HTTP 403 */
    {.error_class = NM_CLOUD_QUOTA,     .code = "QUOTA_EXCEEDED"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "IP_SPACE_EXHAUSTED*"},
    {.error_class = NM_CLOUD_AUTH,      .code = "PERMISSIONS_ERROR"},
    {.error_class = NM_CLOUD_AUTH,      .code = "SERVICE_ACCOUNT_ACCESS_DENIED"},
    {.error_class = NM_CLOUD_UNKNOWN,   .code = "INTERNAL_ERROR"},
    {},
};

/* These rate limits are below a project's default quotas, because other API clients share those
 * quotas. */
static const nm_rate_limit_t rate_limits[] = {
    {"instances.bulkInsert", 10,  2},
    {"*List",                50,  5},
    {"*",                    100, 15},
    {},
};
// clang-format on

static const nm_cloud_api_spec_t api_spec = {
    .fetch_credentials = nm_gce_fetch_credentials,
    .token_header = "Authorization",
    .token_prefix = "Bearer ",
    .error_code_paths =
        (const char *const[]){"error/errors/0/reason", "error/status", "error", NULL},
    .error_message_paths = (const char *const[]){"error/message", "error_description", NULL},
    .error_rules = error_rules,
    .rate_limits = rate_limits,
};

static const nm_rest_ops_t rest_ops = {
    .driver = &nm_gce_driver,
    .api_spec = &api_spec,
    .list_steps = (const nm_task_step_f[]){nm_gce_list_instances, NULL},
    .create_steps = nm_gce_create_steps,
    .apply_action = nm_gce_apply_action,
};

nm_cloud_request_t *nm_gce_request_new(const nm_task_t *task, const char *name, const char *method,
                                       const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    g_autofree char *path = g_strdup_vprintf(path_format, arguments);
    va_end(arguments);
    nm_cloud_request_t *request = nm_cloud_request_new(name, method, "/compute/v1/projects/%s/%s",
                                                       nm_task_get_option(task, "project"), path);
    request->required_path = "kind";
    return request;
}

void nm_gce_enable_paging(nm_cloud_request_t *request)
{
    request->cursor_path = "nextPageToken";
    request->cursor_parameter = "pageToken";
}

bool nm_gce_is_in_region(json_object *options, const char *zone)
{
    g_autofree char *zone_prefix =
        g_strconcat(nm_document_get_string(options, "region"), "-", NULL);
    return g_str_has_prefix(zone, zone_prefix) && nm_regex_is_full_match("[a-z0-9-]+", zone);
}

static const char *gce_validate_options(json_object *options, const nm_offer_t *offer)
{
    if (!nm_regex_is_full_match("[a-z0-9][a-z0-9.:-]*",
                                nm_document_get_string(options, "project") ?: ""))
        return "project must be a project's id, such as my-project-123";
    if (!nm_regex_is_full_match("[a-z]+-[a-z]+[0-9]+",
                                nm_document_get_string(options, "region") ?: ""))
        return "region must be a name such as us-central1";
    if (!offer)
        return NULL;
    if (!nm_document_get_string(options, "image") || !nm_document_get_string(options, "subnet") ||
        !nm_document_get_length(options, "zones"))
        return "none of image, subnet and zones may be empty";
    NM_DOCUMENT_FOREACH (zone, options, "zones")
        if (!nm_gce_is_in_region(options, json_object_get_string(zone)))
            return "zones must be the region's, such as us-central1-a for us-central1";
    if (nm_document_get_string(options, "accelerator") &&
        !nm_gres_get_count(offer->gres, "gpu", NULL))
        return "accelerator needs gpus in its size, to set the accelerator count";
    if (!nm_document_get_value(options, "tags"))
        return NULL;
    json_object_object_foreach (nm_document_get_value(options, "tags"), key, value)
        if (!nm_regex_is_full_match("[a-z][a-z0-9_-]{0,62}", key) ||
            !nm_regex_is_full_match("[a-z0-9_-]{0,63}", json_object_get_string(value)))
            return "tags become labels, so each key and value is at most 63 lower-case letters, "
                   "digits, '_' and '-', and a key starts with a letter";
    return NULL;
}

static nm_provider_t *gce_open_provider(json_object *options, const char *cluster, GError **)
{
    return nm_rest_open_provider(&rest_ops, options, cluster,
                                 nm_document_get_string(options, "endpoint")
                                     ?: "https://compute.googleapis.com",
                                 nm_document_get_string(options, "pricing_endpoint")
                                     ?: "https://cloudbilling.googleapis.com");
}

static char *gce_build_join_functions(json_object *options)
{
    return nm_rest_build_join_functions(
        options, "Metadata-Flavor: Google",
        "instance_id() { metadata /computeMetadata/v1/instance/name; }\n"
        "spot_notice() { [[ $(metadata /computeMetadata/v1/instance/preempted) == TRUE ]]; }\n");
}

const nm_driver_t nm_gce_driver = {
    .name = "gce",
    .options = option_table,
    .is_billable = true,
    .max_batch_size = 500,
    .list_interval_s = 5,
    .list_lag_s = 120,
    .currency = "USD",
    .validate_options = gce_validate_options,
    .open = gce_open_provider,
    NM_REST_METHODS,
    .list_machine_types = nm_gce_list_machine_types,
    .get_spot_prices = nm_gce_get_spot_prices,
    .build_join_functions = gce_build_join_functions,
};
