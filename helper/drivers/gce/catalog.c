/* Lists machine types, and computes their prices from the Cloud Billing catalog's hourly rates per
 * core, per GiB of memory and per GPU. */
#include <math.h>

#include "helper/drivers/gce/gce.h"

#define COMPUTE_ENGINE_SERVICE "6F81-5844-456A"

/* MACHINE_RATE and GPU_RATE match a SKU's description, the only field that identifies the priced
 * resource. Custom, sole-tenant, reserved and committed-use SKUs match neither pattern. */
#define MACHINE_RATE                                                                               \
    "^(?:Spot Preemptible )?(\\w+?)(?: AMD| Arm| Predefined| Memory-optimized)? Instance "         \
    "(Core|Ram) running in "
#define GPU_RATE "^Nvidia (.+) (GPU) (?:attached to Spot Preemptible VMs )?running in "

/* Matches the names of machine types that include local SSDs, which are billed at a separate
 * rate. */
#define LOCAL_SSD_TYPES ".*lssd.*|a2-ultragpu.*|a3-.*|a4.*|z3-.*"

typedef struct {
    GStrv requested_types; /* NULL selects all types */
    /* hourly rate (double) by "PRODUCT COMPONENT USAGE"; see get_rate */
    GHashTable *rates;
    GHashTable *seen_types;     /* set of parsed type names; the listing repeats a type per zone */
    GHashTable *unpriced_types; /* set of type names that compute_price cannot price from `rates` */
} catalog_context_t;

static void catalog_context_init(void *data)
{
    catalog_context_t *context = data;
    context->rates = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    context->seen_types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    context->unpriced_types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void catalog_context_clear(void *data)
{
    catalog_context_t *context = data;
    g_strfreev(context->requested_types);
    g_hash_table_unref(context->rates);
    g_hash_table_unref(context->seen_types);
    g_hash_table_unref(context->unpriced_types);
}

NM_DEFINE_TASK_CONTEXT(catalog_context_t, get_catalog_context, .init = catalog_context_init,
                       .clear = catalog_context_clear)

/* Normalizes both "nvidia-tesla-a100" and "Tesla A100" to "a100". */
static char *normalize_gpu_name(const char *raw_name)
{
    g_autofree char *name = g_strdelimit(g_ascii_strdown(raw_name, -1), " -", '_');
    const char *rest = name + (g_str_has_prefix(name, "nvidia_") ? strlen("nvidia_") : 0);
    return g_strdup(rest + (g_str_has_prefix(rest, "tesla_") ? strlen("tesla_") : 0));
}

static void parse_rate(nm_task_t *task, json_object *sku)
{
    const char *description = nm_document_get_string(sku, "description") ?: "";
    g_auto(GStrv) parts = g_regex_split_simple(
        g_str_has_prefix(description, "Nvidia ") ? GPU_RATE : MACHINE_RATE, description, 0, 0);
    if (g_strv_length(parts) < 3)
        return;
    g_autofree char *product = normalize_gpu_name(parts[1]);
    g_autofree char *key =
        g_strjoin(" ", product, parts[2], nm_document_get_string(sku, "category/usageType"), NULL);
    GHashTable *rates = get_catalog_context(task)->rates;
    NM_DOCUMENT_FOREACH (tier, sku, "pricingInfo/0/pricingExpression/tieredRates") {
        double rate = nm_document_get_number(tier, "unitPrice/units") +
                      nm_document_get_number(tier, "unitPrice/nanos") / 1e9;
        const double *max_rate = g_hash_table_lookup(rates, key);
        if (rate > (max_rate ? *max_rate : 0))
            g_hash_table_insert(rates, g_strdup(key), g_memdup2(&rate, sizeof rate));
    }
}

static void on_skus_page(nm_task_t *task, const nm_cloud_request_t *,
                         const nm_http_response_t *response)
{
    NM_DOCUMENT_FOREACH (sku, response->document, "skus")
        NM_DOCUMENT_FOREACH (region, sku, "serviceRegions")
            if (nm_document_has_string(region, "", nm_task_get_option(task, "region")))
                parse_rate(task, sku);
}

/* Returns the hourly rate of COMPONENT ("Core", "Ram" or "GPU") for PRODUCT (a machine series or
 * GPU type) and USAGE ("OnDemand" or "Preemptible"), or NAN if the catalog has no such rate. */
static double get_rate(nm_task_t *task, const char *product, const char *component,
                       const char *usage)
{
    g_autofree char *key = g_strjoin(" ", product, component, usage, NULL);
    const double *rate = g_hash_table_lookup(get_catalog_context(task)->rates, key);
    return rate ? *rate : NAN;
}

/* Returns the hourly price of TYPE for USAGE. Returns 0 (unknown) if its cores, memory or GPUs have
 * no rate, because an underestimated price would let launches exceed the fleet limits on price. */
static nm_money_t compute_price(nm_task_t *task, const nm_machine_type_t *type, const char *usage)
{
    g_autofree char *series = g_strndup(type->name, strcspn(type->name, "-"));
    double price = type->cpus * get_rate(task, series, "Core", usage) +
                   type->memory_mib / 1024.0 * get_rate(task, series, "Ram", usage);
    if (type->gpus)
        price += type->gpus * get_rate(task, type->gpu_type ?: "", "GPU", usage);
    return price < 1e9 ? llround(price * NM_MONEY_UNIT) : 0;
}

static void set_prices(nm_task_t *task)
{
    NM_EACH (nm_machine_type_t, type, task->results) {
        if (!g_hash_table_contains(get_catalog_context(task)->unpriced_types, type->name)) {
            type->price = compute_price(task, type, "OnDemand");
            type->spot_price = compute_price(task, type, "Preemptible");
        }
    }
}

static void parse_machine_type(nm_task_t *task, json_object *description)
{
    const char *name = nm_document_get_string(description, "name");
    catalog_context_t *context = get_catalog_context(task);
    if (!name || (context->requested_types && !nm_strv_contains(context->requested_types, name)) ||
        !g_hash_table_add(context->seen_types, g_strdup(name)))
        return;
    /* compute_price would be wrong for these machine types: a shared core costs a fraction of a
     * core, local SSDs are billed separately, and the M2 series has a surcharge. */
    if (nm_document_has_string(description, "isSharedCpu", "true") ||
        nm_document_get_value(description, "bundledLocalSsds") ||
        nm_regex_is_full_match(LOCAL_SSD_TYPES "|m2-.*", name))
        g_hash_table_add(context->unpriced_types, g_strdup(name));

    nm_machine_type_t *type = nm_task_add_machine_type(task, name);
    type->arch =
        g_strdup(nm_document_has_string(description, "architecture", "ARM64") ? "arm64" : "x86_64");
    type->cpus = nm_document_get_number(description, "guestCpus");
    type->memory_mib = nm_document_get_number(description, "memoryMb");
    type->gpus = nm_document_get_number(description, "accelerators/0/guestAcceleratorCount");
    const char *gpu = nm_document_get_string(description, "accelerators/0/guestAcceleratorType");
    type->gpu_type = gpu ? normalize_gpu_name(gpu) : NULL;
}

static void on_types_page(nm_task_t *task, const nm_cloud_request_t *,
                          const nm_http_response_t *response)
{
    nm_gce_parse_aggregated_list(task, response->document, "machineTypes", parse_machine_type);
}

static void request_types_and_rates(nm_task_t *task)
{
    nm_cloud_request_t *types =
        nm_gce_request_new(task, "machineTypes.aggregatedList", "GET", "aggregated/machineTypes");
    g_autofree char *filter =
        g_strdup_printf("zone eq .*%s-.*", nm_task_get_option(task, "region"));
    nm_cloud_request_set_param(types, filter, "filter");
    nm_cloud_request_set_param(types, "true", "returnPartialSuccess");
    nm_gce_enable_paging(types);
    types->on_response = on_types_page;
    nm_rest_send_request(task, types);

    nm_cloud_request_t *rates = nm_cloud_request_new(
        "services.skus.list", "GET", "/v1/services/" COMPUTE_ENGINE_SERVICE "/skus");
    nm_cloud_request_set_param(rates,
                               "nextPageToken,skus(description,serviceRegions,category/usageType,"
                               "pricingInfo/pricingExpression/tieredRates/unitPrice)",
                               "fields");
    nm_gce_enable_paging(rates);
    rates->required_path = "skus";
    rates->on_response = on_skus_page;
    nm_cloud_api_send_request(nm_rest_get_provider(task)->pricing_api, task, rates);
    nm_task_set_next_step(task, set_prices);
}

void nm_gce_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    request_types_and_rates(nm_task_new(provider, &nm_machine_type_schema, callback, data));
}

void nm_gce_get_spot_prices(nm_provider_t *provider, char *const *types,
                            nm_provider_callback_f callback, void *data)
{
    nm_task_t *task = nm_task_new(provider, &nm_machine_type_schema, callback, data);
    if (*types)
        get_catalog_context(task)->requested_types = g_strdupv((char **)types);
    request_types_and_rates(task);
}
