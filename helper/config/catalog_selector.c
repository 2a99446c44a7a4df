#include "helper/config/catalog_selector.h"

#include "helper/base/suggestion.h"

#include <fnmatch.h>
#include <string.h>

typedef struct {
    int64_t min;
    int64_t max;
} range_t;

typedef struct {
    char *type; /* NULL matches any type */
    range_t count;
} gpu_filter_t;

typedef struct {
    GStrv match;
    GStrv exclude;
    range_t cpus;
    range_t memory_mib;
    double gib_per_cpu;
    GArray *gpus; /* gpu_filter_t; if empty, every row matches */
} selector_t;

typedef bool (*parse_amount_f)(const char *string, int64_t *amount, GError **error);

static void selector_clear(selector_t *selector)
{
    g_strfreev(selector->match);
    g_strfreev(selector->exclude);
    for (guint i = 0; i < selector->gpus->len; i++)
        g_free(g_array_index(selector->gpus, gpu_filter_t, i).type);
    g_array_unref(selector->gpus);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(selector_t, selector_clear)

static bool parse_count(const char *string, int64_t *count, GError **error)
{
    return nm_quantity_parse_count(string, 0, NM_MAX_NODE_CPUS, count, error);
}

static bool parse_mib(const char *string, int64_t *mib, GError **error)
{
    return nm_quantity_parse_mib(string, NM_ROUND_UP, mib, error);
}

/* Parses "8", "8+" or "8-32". */
static bool parse_range(const char *string, parse_amount_f parse, range_t *range, GError **error)
{
    g_autofree char *lower_bound = g_strdup(string);
    char *dash = *lower_bound ? strchr(lower_bound + 1, '-') : NULL;
    bool is_unbounded = !dash && g_str_has_suffix(lower_bound, "+");
    if (dash || is_unbounded)
        *(dash ? dash : lower_bound + strlen(lower_bound) - 1) = '\0';
    if (!parse(g_strstrip(lower_bound), &range->min, error))
        return false;
    range->max = is_unbounded ? NM_UNLIMITED : range->min;
    if (dash && !parse(g_strstrip(dash + 1), &range->max, error))
        return false;
    return range->min <= range->max ||
           nm_quantity_set_input_error(error, "the range '%s' has a minimum above its maximum",
                                       string);
}

static bool read_range(const nm_value_t *value, parse_amount_f parse, range_t *range,
                       GError **error)
{
    return !value || (nm_value_check_kind(value, NM_VALUE_SCALAR, error) &&
                      (parse_range(value->string, parse, range, error) ||
                       nm_value_prefix_error(value, error)));
}

static bool read_memory(const nm_value_t *value, selector_t *selector, GError **error)
{
    if (!value || !value->string || !nm_regex_is_full_match("[\\d.]+ *[xX]\\+?", value->string))
        return read_range(value, parse_mib, &selector->memory_mib, error);
    g_autofree char *ratio = g_strndup(value->string, strcspn(value->string, "xX"));
    return nm_quantity_parse_real(ratio, &selector->gib_per_cpu, error) ||
           nm_value_prefix_error(value, error);
}

/* Parses "a10g", "a10g:2+" or "1-4", and appends the filter to FILTERS. */
static bool parse_gpu_filter(const char *string, GArray *filters, GError **error)
{
    gpu_filter_t filter = {.count = {1, NM_UNLIMITED}};
    const char *colon = strchr(string, ':');
    const char *count = colon                                         ? colon + 1
                        : nm_regex_is_full_match("[-+.\\d]+", string) ? string
                                                                      : NULL;
    if (count && !parse_range(count, parse_count, &filter.count, error))
        return false;
    if (count != string)
        filter.type = g_strndup(string, strcspn(string, ":"));
    g_array_append_val(filters, filter);
    return true;
}

static bool read_selector(const nm_size_spec_t *spec, selector_t *selector, GError **error)
{
    g_auto(GStrv) gpus = nm_size_spec_read_resource_list(spec->gpus, error);
    if (!gpus)
        return false;
    for (char **string = gpus; *string; string++)
        if (!parse_gpu_filter(*string, selector->gpus, error))
            return nm_value_prefix_error(spec->gpus, error);
    if (spec->match)
        selector->match = nm_value_get_strings(spec->match, ",", error);
    if (spec->match && !selector->match)
        return false;
    if (spec->exclude)
        selector->exclude = nm_value_get_strings(spec->exclude, ",", error);
    return (!spec->exclude || selector->exclude) &&
           read_range(spec->cpus, parse_count, &selector->cpus, error) &&
           read_memory(spec->memory, selector, error);
}

static bool is_in_range(int64_t amount, range_t range)
{
    return amount >= range.min && amount <= range.max;
}

static bool has_matching_pattern(char *const *patterns, const char *name)
{
    for (; patterns && *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool has_matching_gpus(const GArray *filters, const nm_catalog_row_t *row)
{
    for (guint i = 0; i < filters->len; i++) {
        const gpu_filter_t *filter = &g_array_index(filters, gpu_filter_t, i);
        if (is_in_range(row->gpus, filter->count) &&
            (!filter->type ||
             (row->gpu_type && g_ascii_strcasecmp(filter->type, row->gpu_type) == 0)))
            return true;
    }
    return !filters->len;
}

static bool is_row_selected(const selector_t *selector, const nm_catalog_row_t *row)
{
    return (!selector->match || has_matching_pattern(selector->match, row->name)) &&
           !has_matching_pattern(selector->exclude, row->name) &&
           is_in_range(row->cpus, selector->cpus) &&
           is_in_range(row->memory_mib, selector->memory_mib) &&
           row->memory_mib >= selector->gib_per_cpu * 1024 * row->cpus &&
           has_matching_gpus(selector->gpus, row);
}

/* Prices differ by region, so a catalog with several regions requires the `region` key. */
static bool check_region(const nm_size_spec_t *spec, const GPtrArray *rows, GError **error)
{
    g_autoptr(GPtrArray) regions = g_ptr_array_new();
    NM_EACH (const nm_catalog_row_t, row, rows) {
        if (!row->region || g_strcmp0(row->region, spec->region) == 0)
            return true;
        if (regions->len < 100 &&
            !g_ptr_array_find_with_equal_func(regions, row->region, g_str_equal, NULL))
            g_ptr_array_add(regions, row->region);
    }
    if (!spec->region && regions->len == 1)
        return true;
    g_autofree char *suggestion =
        nm_suggestion_format_message(spec->region ? spec->region : "", regions);
    if (spec->region)
        return nm_value_set_error(spec->catalog, error, "has no prices for region '%s'; %s",
                                  spec->region, suggestion);
    return nm_value_set_error(
        spec->catalog, error,
        "has prices for several regions, so set 'region' (or --set defaults.region=NAME); %s",
        suggestion);
}

static nm_exclusion_reason_t get_exclusion_reason(const nm_size_spec_t *spec,
                                                  const nm_catalog_row_t *row)
{
    if (row->exclusion_reason)
        return row->exclusion_reason;
    if (spec->offer.spot)
        return row->spot_price ? NM_EXCLUSION_NONE : NM_EXCLUSION_NO_SPOT_PRICE;
    return row->price ? NM_EXCLUSION_NONE : NM_EXCLUSION_NO_PRICE;
}

/* Returns the x86-64 rows of ROWS, or all of ROWS if there are none. x86-64 is preferred because
 * most sites build their programs for it. */
static GPtrArray *select_single_arch(GPtrArray *rows, int *exclusion_counts)
{
    g_autoptr(GPtrArray) x86_rows = g_ptr_array_new();
    NM_EACH (nm_catalog_row_t, row, rows)
        if (g_str_equal(row->arch, NM_ARCH_X86))
            g_ptr_array_add(x86_rows, row);
    if (!x86_rows->len)
        return g_ptr_array_ref(rows);
    exclusion_counts[NM_EXCLUSION_OTHER_ARCH] += rows->len - x86_rows->len;
    return g_steal_pointer(&x86_rows);
}

char *nm_catalog_format_exclusions(const int *exclusion_counts)
{
    GString *string = g_string_new(NULL);
    for (int reason = NM_EXCLUSION_NONE + 1; reason < NM_EXCLUSION_COUNT; reason++)
        if (exclusion_counts[reason])
            g_string_append_printf(string, "%s%d %s", string->len ? ", " : "",
                                   exclusion_counts[reason], nm_exclusion_descriptions[reason]);
    return g_string_free(string, false);
}

GPtrArray *nm_catalog_select_rows(const nm_size_spec_t *spec, const GPtrArray *rows,
                                  bool mixed_arch, int *exclusion_counts, GError **error)
{
    g_auto(selector_t) selector = {.cpus = {0, NM_UNLIMITED},
                                   .memory_mib = {0, NM_UNLIMITED},
                                   .gpus = g_array_new(false, false, sizeof(gpu_filter_t))};
    if (!read_selector(spec, &selector, error) || !check_region(spec, rows, error))
        return NULL;

    g_autoptr(GPtrArray) selected_rows = g_ptr_array_new();
    NM_EACH (nm_catalog_row_t, row, rows) {
        if ((spec->region && row->region && !g_str_equal(spec->region, row->region)) ||
            (spec->arch && !g_str_equal(spec->arch, row->arch)) || !is_row_selected(&selector, row))
            continue;
        if (get_exclusion_reason(spec, row))
            exclusion_counts[get_exclusion_reason(spec, row)]++;
        else
            g_ptr_array_add(selected_rows, row);
    }
    if (selected_rows->len)
        return mixed_arch ? g_steal_pointer(&selected_rows)
                          : select_single_arch(selected_rows, exclusion_counts);

    g_autofree char *exclusions = nm_catalog_format_exclusions(exclusion_counts);
    if (*exclusions)
        nm_value_set_error(spec->catalog, error, "every matching row is excluded: %s", exclusions);
    else
        nm_value_set_error(spec->catalog, error, "no row matches this entry%s",
                           spec->match ? "; 'match' takes shell patterns such as \"c6i.*\"" : "");
    return NULL;
}
