/* Builds catalog rows for a size that gives its resources and price inline, without a catalog. */
#include "helper/config/size_spec.h"

static bool reject_range_syntax(const nm_value_t *value, GError **error)
{
    if (!nm_value_check_kind(value, NM_VALUE_SCALAR, error))
        return false;
    return !nm_regex_is_full_match("[\\d.]+x|\\d.*\\+", value->string) ||
           nm_value_set_error(value, error, "'%s' is a row selector, so it needs a 'catalog'",
                              value->string);
}

static bool read_resources_and_price(const nm_size_spec_t *spec, nm_catalog_row_t *row,
                                     GError **error)
{
    if (!reject_range_syntax(spec->cpus, error) || !reject_range_syntax(spec->memory, error) ||
        !reject_range_syntax(spec->price, error))
        return false;
    if (!nm_quantity_parse_count(spec->cpus->string, 1, NM_MAX_NODE_CPUS, &row->cpus, error))
        return nm_value_prefix_error(spec->cpus, error);
    if (!nm_quantity_parse_mib(spec->memory->string, NM_ROUND_DOWN, &row->memory_mib, error))
        return nm_value_prefix_error(spec->memory, error);
    if (row->memory_mib < 2 || row->memory_mib > NM_MAX_NODE_MEMORY_MIB)
        return nm_value_set_error(spec->memory, error, "'%s' must be from 2MB to 1PB",
                                  spec->memory->string);
    if (!nm_quantity_parse_money(spec->price->string, &row->price, error))
        return nm_value_prefix_error(spec->price, error);
    row->spot_price = row->price;
    return row->price <= NM_MAX_NODE_PRICE ||
           nm_value_set_error(spec->price, error, "'%s' exceeds the supported maximum",
                              spec->price->string);
}

GPtrArray *nm_size_spec_build_inline_rows(const nm_size_spec_t *spec, GError **error)
{
    nm_catalog_row_t base_row = {.arch = spec->arch};
    g_auto(GStrv) gpu_specs = read_resources_and_price(spec, &base_row, error)
                                  ? nm_size_spec_read_resource_list(spec->gpus, error)
                                  : NULL;
    if (!gpu_specs)
        return NULL;
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(nm_catalog_row_free);
    for (guint i = 0, count = MAX(g_strv_length(gpu_specs), 1); i < count; i++) {
        g_autoptr(nm_gres_t) gpus =
            nm_quantity_parse_gpus(gpu_specs[i] ? gpu_specs[i] : "0", error);
        if (!gpus) {
            nm_value_prefix_error(spec->gpus, error);
            return NULL;
        }
        nm_catalog_row_t *row = g_new(nm_catalog_row_t, 1);
        *row = base_row;
        row->name = g_strdup(spec->offer.type ? spec->offer.type : spec->offer.size);
        row->gpus = gpus->count;
        row->gpu_type = g_steal_pointer(&gpus->type);
        g_ptr_array_add(rows, row);
    }
    return g_steal_pointer(&rows);
}
