/* The Amazon EC2 driver: options, error rules and rate limits. */
#include "helper/drivers/ec2/ec2.h"

#define MAX_NETWORK_CARDS 32

extern const nm_driver_t nm_ec2_driver;

// clang-format off
static const nm_option_t option_table[] = {
    {"region",             NM_OPTION_STRING,  .required = true},
    {"credentials",        NM_OPTION_STRING,  .required = true},
    {"profile",            NM_OPTION_STRING,  .required = false},
    {"credential_process", NM_OPTION_STRING,  .required = false},
    {"pricing_endpoint",   NM_OPTION_URL,   .required = false},
    NM_CLOUD_API_OPTIONS,

    {"image",              NM_OPTION_STRING,  .per_size = true, .requires_replacement = true, .required = true},
    {"subnets",            NM_OPTION_STRING_LIST, .per_size = true, .is_zone_list = true, .required = true},
    {"security_groups",    NM_OPTION_STRING_LIST, .per_size = true, .requires_replacement = true},
    {"instance_profile",   NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"key_name",           NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"disk",               NM_OPTION_MIB,   .per_size = true, .requires_replacement = true},
    {"disk_type",          NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"disk_price",         NM_OPTION_REAL,  .per_size = true},
    {"tags",               NM_OPTION_STRING_MAP,  .per_size = true},
    {"placement_group",    NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"efa",                NM_OPTION_INT,   .per_size = true, .requires_replacement = true},
    {"launch_template",    NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"reservation",        NM_OPTION_STRING,  .per_size = true, .requires_replacement = true},
    {"reservation_ends",   NM_OPTION_STRING,  .per_size = true},
    {"capacity_block",     NM_OPTION_BOOL,  .per_size = true, .requires_replacement = true},
    {},
};

static const nm_error_rule_t error_rules[] = {
    {.error_class = NM_CLOUD_THROTTLED, .code = "RequestLimitExceeded"},
    {.error_class = NM_CLOUD_THROTTLED, .code = "*Throttl*"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "Insufficient*Capacity"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "InsufficientFreeAddressesInSubnet"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "ReservationCapacityExceeded"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "SpotMaxPriceTooLow"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "UnfulfillableCapacity"},
    {.error_class = NM_CLOUD_CAPACITY,  .code = "Unsupported"}, /* type not offered in zone */
    {.error_class = NM_CLOUD_CONFIG,    .code = "TagLimitExceeded"},
    {.error_class = NM_CLOUD_CONFIG,    .code = "SecurityGroups*LimitExceeded"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "*LimitExceeded"},
    {.error_class = NM_CLOUD_QUOTA,     .code = "Max*CountExceeded"},
    {.error_class = NM_CLOUD_AUTH,      .code = "AuthFailure*"},
    {.error_class = NM_CLOUD_AUTH,      .code = "*AccessDenied*"},
    {.error_class = NM_CLOUD_AUTH,      .code = "*ExpiredToken*"},
    {.error_class = NM_CLOUD_AUTH,      .code = "PendingVerification"},
    {.error_class = NM_CLOUD_AUTH,      .code = "RequestExpired"},
    {.error_class = NM_CLOUD_AUTH,      .code = "UnauthorizedOperation"},
    {.error_class = NM_CLOUD_UNKNOWN,   .code = "RequestTimeout*"},
    {},
};

/* EC2's default API rate limits. Listings ("*") use half of EC2's rate limit, because other clients
 * in the AWS account share it. */
static const nm_rate_limit_t rate_limits[] = {
    {"RunInstances",       5,   2},
    {"StartInstances",     5,   2},
    {"StopInstances",      5,   2},
    {"TerminateInstances", 100, 5},
    {"GetProducts",        10,  5},
    {"*",                  50,  10},
    {},
};
// clang-format on

/* error_code_paths and error_message_paths cover both the XML errors of the EC2 API and the JSON
 * errors of the Price List API. */
static const nm_cloud_api_spec_t api_spec = {
    .fetch_credentials = nm_ec2_fetch_credentials,
    .token_header = "X-Amz-Security-Token",
    .json_content_type = "application/x-amz-json-1.1",
    .error_code_paths = (const char *const[]){"Errors/Error/Code", "Error/Code", "__type", NULL},
    .error_message_paths =
        (const char *const[]){"Errors/Error/Message", "Error/Message", "message", "Message", NULL},
    .error_rules = error_rules,
    .rate_limits = rate_limits,
};

nm_cloud_request_t *nm_ec2_request_new(const char *action, const char *required_path)
{
    nm_cloud_request_t *request = nm_cloud_request_new(action, "POST", "/");
    nm_cloud_request_set_param(request, action, "Action");
    nm_cloud_request_set_param(request, "2016-11-15", "Version");
    request->required_path = required_path;
    return request;
}

nm_cloud_request_t *nm_ec2_paged_request_new(const char *action, const char *required_path,
                                             int page_size)
{
    nm_cloud_request_t *request = nm_ec2_request_new(action, required_path);
    nm_cloud_request_set_int_param(request, page_size, "MaxResults");
    request->cursor_path = "nextToken";
    request->cursor_parameter = "NextToken";
    return request;
}

static const char *ec2_validate_options(json_object *options, const nm_offer_t *offer)
{
    const char *region = nm_document_get_string(options, "region") ?: "";
    bool has_reservation = nm_document_get_string(options, "reservation");
    if (!offer && !g_regex_match_simple("^[a-z]+(-[a-z]+)+-[0-9]+\\z", region, 0, 0))
        return "region must be a name such as us-east-1";
    if (!offer)
        return nm_ec2_validate_credential_options(options);
    if (!nm_document_get_string(options, "image") || !nm_document_get_length(options, "subnets"))
        return "neither image nor subnets may be empty";
    if (nm_document_get_number(options, "efa") > MAX_NETWORK_CARDS)
        return "efa must be at most " G_STRINGIFY(MAX_NETWORK_CARDS);
    if (nm_document_has_string(options, "capacity_block", "true") && !has_reservation)
        return "capacity_block needs a reservation";
    if (has_reservation && nm_document_get_length(options, "subnets") > 1)
        return "a reservation belongs to one zone, so subnets must list only the one subnet in "
               "that zone";
    if (offer->spot && has_reservation)
        return "a spot size cannot use a reservation";
    if (offer->spot && offer->stop_when_idle)
        return "EC2 cannot stop a one-time spot instance, so 'down' must be true";
    return NULL;
}

static nm_provider_t *ec2_open_provider(json_object *options, const char *cluster, GError **)
{
    const char *region = nm_document_get_string(options, "region");
    g_autofree char *default_endpoint = g_strdup_printf(
        "https://ec2.%s.amazonaws.com%s", region, g_str_has_prefix(region, "cn-") ? ".cn" : "");
    g_autofree char *scope = g_strdup_printf("aws:amz:%s:ec2", region);

    nm_ec2_provider_t *ec2 = g_new(nm_ec2_provider_t, 1);
    nm_provider_base_init(&ec2->base, &nm_ec2_driver, &nm_ec2_lifecycle_ops, options, cluster);
    ec2->api =
        nm_cloud_api_new(&ec2->base, &api_spec,
                         nm_document_get_string(options, "endpoint") ?: default_endpoint, scope);
    ec2->pricing_api = nm_cloud_api_new(&ec2->base, &api_spec,
                                        nm_document_get_string(options, "pricing_endpoint")
                                            ?: "https://api.pricing.us-east-1.amazonaws.com",
                                        "aws:amz:us-east-1:pricing");
    ec2->images = json_object_new_object();
    return &ec2->base.provider;
}

static void ec2_close_provider(nm_provider_t *provider)
{
    nm_ec2_provider_t *ec2 = (nm_ec2_provider_t *)provider;
    nm_provider_base_clear(&ec2->base);
    nm_cloud_api_free(ec2->api);
    nm_cloud_api_free(ec2->pricing_api);
    json_object_put(ec2->images);
    g_free(ec2);
}

static char *ec2_build_join_functions(json_object *options)
{
    g_autofree char *endpoint = g_shell_quote(nm_cloud_api_get_metadata_endpoint(options));
    return g_strdup_printf(
        "ask_metadata() { curl -fs -m 3 --noproxy '*' \"$@\"; }\n"
        "metadata() (\n"
        "    url=%s/latest\n"
        "    token=$(ask_metadata -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' \\\n"
        "        \"$url/api/token\") &&\n"
        "        ask_metadata -H \"X-aws-ec2-metadata-token: $token\" \"$url/meta-data/$1\"\n"
        ")\n"
        "instance_id() { metadata instance-id; }\n"
        "spot_notice() { metadata spot/instance-action >/dev/null; }\n",
        endpoint);
}

const nm_driver_t nm_ec2_driver = {
    .name = "ec2",
    .options = option_table,
    .is_billable = true,
    .max_batch_size = 500,
    .list_interval_s = 5,
    .list_lag_s = 300,
    .currency = "USD",
    .validate_options = ec2_validate_options,
    .open = ec2_open_provider,
    .close = ec2_close_provider,
    .create = nm_ec2_create_machines,
    .list = nm_ec2_list_machines,
    NM_LIFECYCLE_METHODS,
    .list_machine_types = nm_ec2_list_machine_types,
    .get_spot_prices = nm_ec2_get_spot_prices,
    .build_join_functions = ec2_build_join_functions,
};
