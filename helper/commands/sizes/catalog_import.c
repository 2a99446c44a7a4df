#include "helper/commands/sizes/catalog_import.h"

#include <stdio.h>

#include "helper/base/output.h"
#include "helper/base/quantity.h"
#include "helper/providers/call_result.h"

/* A name that matches SAFE_NAME_PATTERN needs no CSV quoting, and a spreadsheet cannot interpret it
 * as a formula. */
#define SAFE_NAME_PATTERN "[A-Za-z0-9][A-Za-z0-9._-]*"

static const nm_provider_config_t *find_provider(const nm_config_t *config, const char *name,
                                                 GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    NM_EACH (const nm_provider_config_t, provider, config->providers) {
        if (g_str_equal(provider->name, name))
            return provider;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", provider->name);
    }
    nm_quantity_set_input_error(error, "there is no provider '%s'; the configuration has: %s", name,
                                names->str);
    return NULL;
}

static int compare_type_names(const void *a, const void *b)
{
    return strverscmp((*(nm_machine_type_t *const *)a)->name,
                      (*(nm_machine_type_t *const *)b)->name);
}

static void append_price(GString *csv, nm_money_t price)
{
    g_string_append_printf(csv, ",%s", price ? nm_format_money(price).str : "");
}

static bool append_row(GString *csv, const nm_machine_type_t *type)
{
    const char *names[] = {type->name, type->gpu_type, type->arch};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (names[i] && !nm_regex_is_full_match(SAFE_NAME_PATTERN, names[i]))
            return false;
    g_string_append_printf(csv, "%s,%" PRId64 ",%" PRId64 ",", type->name, type->cpus,
                           type->memory_mib);
    if (type->disk_mib)
        g_string_append_printf(csv, "%" PRId64, type->disk_mib);
    g_string_append_printf(csv, ",%" PRId64 ",%s,%s", type->gpus, type->gpu_type ?: "",
                           type->arch ?: "");
    append_price(csv, type->price);
    append_price(csv, type->spot_price);
    g_string_append_c(csv, '\n');
    return true;
}

static bool write_catalog(GPtrArray *types, const char *output_path, GError **error)
{
    g_autoptr(GString) csv =
        g_string_new("name,cpus,memory_mib,disk_mib,gpus,gpu_type,arch,price,spot_price\n");
    guint row_count = 0, unpriced_count = 0;
    g_ptr_array_sort(types, compare_type_names);
    NM_EACH (const nm_machine_type_t, type, types) {
        if (append_row(csv, type)) {
            row_count++;
            unpriced_count += !type->price;
        }
    }
    g_autoptr(GError) write_error = NULL;
    if (!row_count ||
        (output_path && !g_file_set_contents(output_path, csv->str, csv->len, &write_error))) {
        g_set_error_literal(error, NM_ERROR, NM_ERROR_FAILED,
                            write_error ? write_error->message
                                        : "the provider returned no usable machine types");
        return false;
    }
    if (!output_path)
        fputs(csv->str, stdout);
    g_printerr("Imported %u types, %u of them without an on-demand price.\n", row_count,
               unpriced_count);
    if (row_count < types->len)
        g_printerr("Skipped %u types whose names Slurm could not use as features.\n",
                   types->len - row_count);
    return true;
}

bool nm_sizes_import_catalog(const nm_config_t *config, const char *provider_name,
                             const char *output_path, GError **error)
{
    const nm_provider_config_t *provider_config = find_provider(config, provider_name, error);
    if (!provider_config)
        return false;
    const nm_driver_t *driver = provider_config->driver;
    if (!driver->list_machine_types)
        return nm_quantity_set_input_error(error, "the %s driver has no catalog to import",
                                           driver->name);
    if (!nm_driver_supports_currency(driver, config->currency))
        return nm_quantity_set_input_error(error,
                                           "provider %s gives its prices in %s, but currency is %s",
                                           provider_name, driver->currency, config->currency);
    nm_provider_t *provider = driver->open(provider_config->options, config->cluster, error);
    if (!provider)
        return false;

    g_auto(nm_call_result_t) result = {.schema = &nm_machine_type_schema};
    driver->list_machine_types(provider, nm_call_result_store_response, &result);
    nm_call_result_wait_for_response(&result);
    driver->close(provider);
    if (!result.error)
        return write_catalog(result.results, output_path, error);
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "provider %s: %s", provider_name,
                result.error->message);
    return false;
}
