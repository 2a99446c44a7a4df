/* Lists machine types, with on-demand prices from the Price List API and spot prices from the EC2
 * API. */
#include "helper/drivers/ec2/ec2.h"

static nm_machine_type_t *find_type(const nm_task_t *task, const char *name)
{
    NM_EACH (nm_machine_type_t, type, task->results)
        if (g_strcmp0(type->name, name) == 0)
            return type;
    return NULL;
}

static void on_spot_prices_page(nm_task_t *task, const nm_cloud_request_t *,
                                const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (price_entry, response->document, "spotPriceHistorySet") {
        nm_machine_type_t *type =
            find_type(task, nm_document_get_string(price_entry, "instanceType"));
        if (type)
            type->spot_price =
                MAX(type->spot_price, nm_document_get_money(price_entry, "spotPrice"));
    }
}

/* Requests spot prices for the machine types in TASK's results, or for all machine types if there
 * are NM_EC2_MAX_FILTER_VALUES or more results. */
static void request_spot_prices(nm_task_t *task)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *start = g_date_time_format(now, "%Y-%m-%dT%H:%M:%SZ");
    nm_cloud_request_t *request =
        nm_ec2_paged_request_new("DescribeSpotPriceHistory", "spotPriceHistorySet", 1000);
    nm_cloud_request_set_param(request, start, "StartTime");
    nm_cloud_request_set_param(request, "Linux/UNIX", "ProductDescription.1");
    int index = 0;
    if (task->results->len < NM_EC2_MAX_FILTER_VALUES)
        NM_EACH (const nm_machine_type_t, type, task->results)
            nm_cloud_request_set_param(request, type->name, "InstanceType.%d", ++index);
    request->on_response = on_spot_prices_page;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
}

void nm_ec2_get_spot_prices(nm_provider_t *provider, char *const *types,
                            nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_type_schema, callback, data);
    for (; *types; types++)
        nm_task_add_machine_type(task, *types);
    request_spot_prices(task);
}

/* Each element of PriceList is a string that contains one product's JSON document. */
static void on_products_page(nm_task_t *task, const nm_cloud_request_t *,
                             const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (entry, response->document, "PriceList") {
        const char *text = nm_document_get_string(entry, "") ?: "";
        g_autoptr(json_object) product = nm_document_parse_json(text, strlen(text));
        nm_machine_type_t *type =
            find_type(task, nm_document_get_string(product, "product/attributes/instanceType"));
        if (type)
            type->price = MAX(type->price,
                              nm_document_get_money(
                                  product, "terms/OnDemand/*/priceDimensions/*/pricePerUnit/USD"));
    }
}

static void request_prices(nm_task_t *task)
{
    const char *terms[][2] = {
        {"regionCode", nm_document_get_string(task->provider->options, "region")},
        {"operatingSystem", "Linux"},
        {"tenancy", "Shared"},
        {"preInstalledSw", "NA"},
        {"capacitystatus", "Used"},
        {"marketoption", "OnDemand"},
    };
    json_object *filters = json_object_new_array();
    for (size_t i = 0; i < G_N_ELEMENTS(terms); i++) {
        json_object *filter = json_object_new_object();
        nm_document_set_string(filter, "Type", "TERM_MATCH");
        nm_document_set_string(filter, "Field", terms[i][0]);
        nm_document_set_string(filter, "Value", terms[i][1]);
        json_object_array_add(filters, filter);
    }
    nm_cloud_request_t *request = nm_cloud_request_new("GetProducts", "POST", "/");
    nm_cloud_request_add_header(request, "X-Amz-Target", "AWSPriceListService.GetProducts");
    request->json = json_object_new_object();
    nm_document_set_string(request->json, "ServiceCode", "AmazonEC2");
    json_object_object_add(request->json, "Filters", filters);
    request->required_path = "PriceList";
    request->cursor_path = request->cursor_parameter = "NextToken";
    request->on_response = on_products_page;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->pricing_api, task, request);
    request_spot_prices(task);
}

/* Returns "x86_64" or "arm64", or NULL if the machine type in DESCRIPTION supports neither, as with
 * a Mac type. */
static const char *get_linux_arch(json_object *description)
{
    NM_DOCUMENT_FOREACH (arch, description, "processorInfo/supportedArchitectures")
        if (nm_document_has_string(arch, "", "x86_64") || nm_document_has_string(arch, "", "arm64"))
            return json_object_get_string(arch);
    return NULL;
}

static void on_types_page(nm_task_t *task, const nm_cloud_request_t *,
                          const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (description, response->document, "instanceTypeSet") {
        const char *name = nm_document_get_string(description, "instanceType");
        if (!name || !get_linux_arch(description))
            continue;
        nm_machine_type_t *type = nm_task_add_machine_type(task, name);
        type->arch = g_strdup(get_linux_arch(description));
        type->cpus = nm_document_get_number(description, "vCpuInfo/defaultVCpus");
        type->memory_mib = nm_document_get_number(description, "memoryInfo/sizeInMiB");
        type->gpus = nm_document_get_number(description, "gpuInfo/gpus/0/count");
        const char *gpu = nm_document_get_string(description, "gpuInfo/gpus/0/name");
        if (type->gpus && gpu)
            type->gpu_type = g_strdelimit(g_ascii_strdown(gpu, -1), " ", '_');
    }
}

void nm_ec2_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_type_schema, callback, data);
    nm_cloud_request_t *request =
        nm_ec2_paged_request_new("DescribeInstanceTypes", "instanceTypeSet", 100);
    request->on_response = on_types_page;
    nm_cloud_api_send_request(nm_ec2_get_provider(task)->api, task, request);
    nm_task_set_next_step(task, request_prices);
}
