/* Lists machine types from the subscription's SKUs, with prices from the Retail Prices API. */
#include <math.h>

#include "helper/drivers/azure/azure.h"

typedef struct {
    /* Both price tables map a machine type's name to its highest nm_money_t price. */
    GHashTable *on_demand_prices;
    GHashTable *spot_prices;
} price_context_t;

static void price_context_init(void *data)
{
    price_context_t *context = data;
    context->on_demand_prices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    context->spot_prices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void price_context_clear(void *data)
{
    price_context_t *context = data;
    g_hash_table_unref(context->on_demand_prices);
    g_hash_table_unref(context->spot_prices);
}

NM_DEFINE_TASK_CONTEXT(price_context_t, get_price_context, .init = price_context_init,
                       .clear = price_context_clear)

static nm_money_t get_price(GHashTable *prices, const char *type_name)
{
    const nm_money_t *price = g_hash_table_lookup(prices, type_name);
    return price ? *price : 0;
}

static void parse_price(nm_task_t *task, json_object *item)
{
    const char *size = nm_document_get_string(item, "armSkuName");
    const char *product = nm_document_get_string(item, "productName") ?: "";
    const char *sku = nm_document_get_string(item, "skuName") ?: "";
    if (!size || !nm_document_has_string(item, "type", "Consumption") ||
        nm_regex_is_full_match("(?i).*(Windows|Cloud ?Services|Dedicated ?Host).*", product) ||
        g_str_has_suffix(sku, " Low Priority"))
        return;
    const price_context_t *context = get_price_context(task);
    GHashTable *prices =
        g_str_has_suffix(sku, " Spot") ? context->spot_prices : context->on_demand_prices;
    nm_money_t price = nm_document_get_money(item, "retailPrice");
    if (price > get_price(prices, size))
        g_hash_table_insert(prices, g_strdup(size), g_memdup2(&price, sizeof price));
}

static void on_prices_page(nm_task_t *task, const nm_cloud_request_t *,
                           const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (item, response->document, "Items")
        parse_price(task, item);
}

static void set_prices(nm_task_t *task)
{
    NM_EACH (nm_machine_type_t, type, task->results) {
        type->price = get_price(get_price_context(task)->on_demand_prices, type->name);
        type->spot_price = get_price(get_price_context(task)->spot_prices, type->name);
    }
}

static void request_prices(nm_task_t *task, const char *condition)
{
    g_autofree char *url = g_build_path(
        "/", nm_task_get_option(task, "pricing_endpoint") ?: "https://prices.azure.com",
        "api/retail/prices", NULL);
    g_autofree char *filter = g_strdup_printf("serviceName eq 'Virtual Machines' and priceType eq "
                                              "'Consumption' and armRegionName eq '%s'%s",
                                              nm_task_get_option(task, "region"), condition);
    nm_cloud_request_t *request = nm_cloud_request_new("RetailPrices", "GET", "%s", url);
    nm_cloud_request_set_param(request, filter, "$filter");
    request->is_anonymous = true;
    request->required_path = "Items";
    request->cursor_path = "NextPageLink";
    request->on_response = on_prices_page;
    nm_rest_send_request(task, request);
    nm_task_set_next_step(task, set_prices);
}

void nm_azure_get_spot_prices(nm_provider_t *provider, char *const *types,
                              nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_type_schema, callback, data);
    for (; *types; types++)
        nm_task_add_machine_type(task, *types);
    request_prices(task, " and contains(skuName, 'Spot')");
}

static json_object *get_capability(json_object *sku, const char *name)
{
    NM_DOCUMENT_FOREACH (entry, sku, "capabilities")
        if (nm_document_has_string(entry, "name", name))
            return nm_document_get_value(entry, "value");
    return NULL;
}

static bool is_sku_available(json_object *sku)
{
    NM_DOCUMENT_FOREACH (restriction, sku, "restrictions")
        if (nm_document_has_string(restriction, "type", "Location"))
            return false;
    return nm_document_has_string(sku, "resourceType", "virtualMachines") &&
           nm_document_get_string(sku, "name");
}

/* Returns the lower-case GPU type in the machine type name NAME ("t4" for Standard_NC4as_T4_v3), or
 * NULL if NAME has none. Azure reports the GPU type only in such names. */
static char *parse_gpu_type(const char *name)
{
    g_auto(GStrv) parts = g_regex_split_simple("_((?:[A-Z]{1,2}\\d+)[A-Z]?)_v\\d+$", name, 0, 0);
    return g_strv_length(parts) > 1 && strchr(parts[0], '_') ? g_ascii_strdown(parts[1], -1) : NULL;
}

static void on_skus_page(nm_task_t *task, const nm_cloud_request_t *,
                         const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (sku, response->document, "value") {
        if (!is_sku_available(sku))
            continue;
        nm_machine_type_t *type =
            nm_task_add_machine_type(task, nm_document_get_string(sku, "name"));
        bool is_arm =
            nm_document_has_string(get_capability(sku, "CpuArchitectureType"), "", "Arm64");
        type->arch = g_strdup(is_arm ? "arm64" : "x86_64");
        /* A machine type with constrained vCPUs exposes only vCPUsAvailable of its vCPUs to the
         * operating system. */
        type->cpus = nm_document_get_number(
            get_capability(sku, "vCPUsAvailable") ?: get_capability(sku, "vCPUs"), "");
        type->memory_mib =
            floor(nm_document_get_number(get_capability(sku, "MemoryGB"), "") * 1024);
        type->gpus = nm_document_get_number(get_capability(sku, "GPUs"), "");
        type->gpu_type = type->gpus ? parse_gpu_type(type->name) : NULL;
    }
}

void nm_azure_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback,
                                 void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_type_schema, callback, data);
    nm_cloud_request_t *request = nm_cloud_request_new(
        "ResourceSkus_List", "GET",
        "/subscriptions/%s/providers/Microsoft.Compute/skus?api-version=2021-07-01",
        nm_task_get_option(task, "subscription"));
    g_autofree char *filter =
        g_strdup_printf("location eq '%s'", nm_task_get_option(task, "region"));
    nm_cloud_request_set_param(request, filter, "$filter");
    nm_azure_enable_paging(request);
    request->on_response = on_skus_page;
    nm_rest_send_request(task, request);
    request_prices(task, "");
}
