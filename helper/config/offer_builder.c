#include "helper/config/offer_builder.h"

#include "helper/base/csv_reader.h"
#include "helper/base/files.h"
#include "helper/config/catalog_selector.h"
#include "helper/config/offer.h"
#include "shared/resources/resources.h"

#define DEFAULT_PARTITION "cloud"
constexpr int MAX_NON_GPU_GRES = NM_DIMENSION_COUNT - NM_GPUS - 1;

/* The first definition of a size. */
typedef struct {
    const nm_value_t *size_item;
    const nm_offer_t *offer;
    guint index; /* the size's index in order of first definition */
} size_definition_t;

typedef struct {
    const char *arch;
    const char *size;
} partition_arch_t;

struct nm_offer_builder {
    nm_config_t *config;
    const nm_conf_t *conf;
    GHashTable *files;
    bool partitions_listed;
    GHashTable *catalogs;           /* path -> GPtrArray of nm_catalog_row_t */
    GHashTable *offers;             /* id -> nm_offer_t */
    GHashTable *size_definitions;   /* size -> size_definition_t */
    GHashTable *reserved_names;     /* explicit size names */
    GHashTable *partition_archs;    /* partition -> partition_arch_t of its first size */
    GHashTable *non_gpu_gres_names; /* set of the GRES names other than gpu */
};

nm_offer_builder_t *nm_offer_builder_new(nm_config_t *config, const nm_conf_t *conf,
                                         GHashTable *files)
{
    nm_offer_builder_t *builder = g_new(nm_offer_builder_t, 1);
    *builder = (nm_offer_builder_t){
        .config = config,
        .conf = conf,
        .files = files,
        .partitions_listed = config->settings->partitions->len,
        .catalogs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                          (GDestroyNotify)g_ptr_array_unref),
        .offers = g_hash_table_new(g_str_hash, g_str_equal),
        .size_definitions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .partition_archs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .reserved_names = g_hash_table_new(g_str_hash, g_str_equal),
        .non_gpu_gres_names = g_hash_table_new(g_str_hash, g_str_equal),
    };
    return builder;
}

void nm_offer_builder_free(nm_offer_builder_t *builder)
{
    g_hash_table_unref(builder->catalogs);
    g_hash_table_unref(builder->offers);
    g_hash_table_unref(builder->size_definitions);
    g_hash_table_unref(builder->reserved_names);
    g_hash_table_unref(builder->partition_archs);
    g_hash_table_unref(builder->non_gpu_gres_names);
    g_free(builder);
}

void nm_offer_builder_reserve_name(nm_offer_builder_t *builder, const char *name)
{
    g_hash_table_add(builder->reserved_names, (char *)name);
}

static void add_note(nm_offer_builder_t *builder, const nm_value_t *location, const char *message)
{
    g_autofree char *line =
        location->line ? g_strdup_printf("%s:%d: %s", location->file, location->line, message)
                       : g_strdup_printf("%s: %s", location->file, message);
    if (!g_ptr_array_find_with_equal_func(builder->config->notes, line, g_str_equal, NULL))
        g_ptr_array_add(builder->config->notes, g_steal_pointer(&line));
}

static void resolve_partitions(nm_offer_builder_t *builder, nm_size_spec_t *spec)
{
    nm_settings_t *settings = builder->config->settings;
    if (!spec->offer.partitions[0]) {
        const nm_partition_policy_t *first =
            builder->partitions_listed ? settings->partitions->pdata[0] : NULL;
        g_strfreev(spec->offer.partitions);
        spec->offer.partitions = g_strsplit(first ? first->name : DEFAULT_PARTITION, ",", 0);
    }
    for (char **name = spec->offer.partitions; *name; name++) {
        if (nm_settings_find_partition(settings, *name))
            continue;
        nm_partition_policy_t *partition = nm_partition_policy_new();
        partition->name = g_strdup(*name);
        g_ptr_array_add(settings->partitions, partition);
        g_autofree char *message = g_strdup_printf(
            "partition '%s' is not in nodemgr.conf, so it has the default settings", *name);
        if (builder->partitions_listed)
            add_note(builder, spec->map, message);
    }
}

static const GPtrArray *load_catalog(nm_offer_builder_t *builder, const nm_value_t *name,
                                     GError **error)
{
    g_autofree char *path = nm_value_resolve_path(name);
    GPtrArray *rows = g_hash_table_lookup(builder->catalogs, path);
    if (rows)
        return rows;
    g_autoptr(GBytes) contents = nm_file_read_config(builder->files, path, NM_CSV_MAX_KIB, error);
    if (!contents && name->line)
        nm_value_prefix_error(name, error);
    rows = contents ? nm_catalog_parse_csv(path, contents, error) : NULL;
    if (rows)
        g_hash_table_insert(builder->catalogs, g_steal_pointer(&path), rows);
    return rows;
}

static GPtrArray *select_catalog_rows(nm_offer_builder_t *builder, const nm_size_spec_t *spec,
                                      GError **error)
{
    bool mixed_arch = true;
    for (char **partition = spec->offer.partitions; *partition; partition++)
        mixed_arch &= g_hash_table_contains(builder->conf->mixed_arch, *partition);
    int exclusion_counts[NM_EXCLUSION_COUNT] = {};
    const GPtrArray *catalog = load_catalog(builder, spec->catalog, error);
    GPtrArray *rows =
        catalog ? nm_catalog_select_rows(spec, catalog, mixed_arch, exclusion_counts, error) : NULL;
    g_autofree char *exclusions = nm_catalog_format_exclusions(exclusion_counts);
    if (rows && *exclusions) {
        g_autofree char *message =
            g_strdup_printf("selected %u types; excluded %s", rows->len, exclusions);
        add_note(builder, spec->catalog, message);
    }
    return rows;
}

static bool check_arch(nm_offer_builder_t *builder, const nm_value_t *location,
                       const nm_offer_t *offer, const char *arch, GError **error)
{
    for (char **partition = offer->partitions; *partition; partition++) {
        partition_arch_t *first = g_hash_table_lookup(builder->partition_archs, *partition);
        if (!first) {
            first = g_new(partition_arch_t, 1);
            *first = (partition_arch_t){arch, offer->size};
            g_hash_table_insert(builder->partition_archs, *partition, first);
        }
        if (!g_str_equal(first->arch, arch) &&
            !g_hash_table_contains(builder->conf->mixed_arch, *partition))
            return nm_value_set_error(
                location, error,
                "'%s' is %s and '%s' is %s, and a job could run on either; give them separate "
                "partitions, or set partitions.%s.mixed_arch",
                offer->size, arch, first->size, first->arch, *partition);
    }
    return true;
}

static bool check_gres(nm_offer_builder_t *builder, const nm_value_t *location,
                       const nm_offer_t *offer, GError **error)
{
    NM_EACH (const nm_gres_t, gres, offer->gres)
        if (!g_str_equal(gres->name, "gpu"))
            g_hash_table_add(builder->non_gpu_gres_names, gres->name);
    return g_hash_table_size(builder->non_gpu_gres_names) <= MAX_NON_GPU_GRES ||
           nm_value_set_error(location, error,
                              "the sizes have more than %d gres names other than gpu",
                              MAX_NON_GPU_GRES);
}

/* Returns the offer id, SIZE[.TYPE][.GPU_TYPE][.spot]. It depends only on OFFER's own properties,
 * so it stays the same when other alternatives are edited. Each machine stores its offer id in a
 * tag. */
static char *format_base_id(const nm_offer_t *offer, bool with_type, const char *gpu_type)
{
    GString *id = g_string_new(offer->size);
    if (with_type && !g_str_equal(offer->size, offer->type))
        g_string_append_printf(id, ".%s", offer->type);
    if (gpu_type)
        g_string_append_printf(id, ".%s", gpu_type);
    if (offer->spot)
        g_string_append(id, ".spot");
    return g_string_free(id, false);
}

/* Takes ownership of OFFER. Appends ".2", ".3" and so on to ID if it is already in use. */
static void register_offer(nm_offer_builder_t *builder, const nm_size_spec_t *spec,
                           nm_offer_t *offer, const char *id)
{
    offer->id = g_strdup(id);
    for (int suffix = 2; g_hash_table_contains(builder->offers, offer->id); suffix++) {
        g_free(offer->id);
        offer->id = g_strdup_printf("%s.%d", id, suffix);
    }
    g_hash_table_insert(builder->offers, offer->id, offer);
    g_ptr_array_add(builder->config->settings->offers, offer);

    nm_launch_template_t *launch_template = g_new(nm_launch_template_t, 1);
    *launch_template = (nm_launch_template_t){json_object_get(spec->launch_template.options),
                                              g_strdupv(spec->launch_template.bootstrap),
                                              g_strdup(spec->launch_template.ready)};
    g_hash_table_insert(builder->config->launch_templates, g_strdup(offer->id), launch_template);
}

static bool add_offer(nm_offer_builder_t *builder, const nm_size_spec_t *spec,
                      const nm_value_t *size_item, const nm_catalog_row_t *row, bool with_type,
                      bool with_gpu, GError **error)
{
    if (!spec->offer.size && g_hash_table_contains(builder->reserved_names, row->name))
        return true;
    g_autoptr(nm_offer_t) new_offer = nm_size_spec_build_offer(spec, row, error);
    if (!new_offer)
        return false;
    g_autofree char *id = format_base_id(new_offer, with_type, with_gpu ? row->gpu_type : NULL);
    size_definition_t *definition = g_hash_table_lookup(builder->size_definitions, new_offer->size);
    if (definition && definition->size_item != size_item) {
        if (spec->offer.size)
            return nm_value_set_error(size_item, error, "size '%s' is already given on line %d",
                                      new_offer->size, definition->size_item->line);
        /* If an earlier entry selected this machine type for the same provider and partition, keep
         * that offer, so that a general entry may follow specific entries. */
        const nm_offer_t *existing = g_hash_table_lookup(builder->offers, id);
        if (existing && g_str_equal(existing->provider, new_offer->provider) &&
            nm_strv_contains(existing->partitions, new_offer->partitions[0]))
            return true;
        new_offer->min = definition->offer->min;
        new_offer->max = definition->offer->max;
    }
    if (g_hash_table_size(builder->offers) >= NM_MAX_OFFERS)
        return nm_value_set_error(size_item, error, "there are more than %d sizes and alternatives",
                                  NM_MAX_OFFERS);

    nm_offer_t *offer = g_steal_pointer(&new_offer);
    register_offer(builder, spec, offer, id);
    if (!definition) {
        definition = g_new(size_definition_t, 1);
        *definition =
            (size_definition_t){size_item, offer, g_hash_table_size(builder->size_definitions)};
        g_hash_table_insert(builder->size_definitions, offer->size, definition);
    }
    return check_gres(builder, spec->map, offer, error) &&
           check_arch(builder, spec->map, offer, row->arch ? row->arch : NM_ARCH_X86, error);
}

bool nm_offer_builder_add_spec(nm_offer_builder_t *builder, nm_size_spec_t *spec,
                               const nm_value_t *size_item, bool overrides_type, GError **error)
{
    resolve_partitions(builder, spec);
    g_autoptr(GPtrArray) rows = spec->catalog ? select_catalog_rows(builder, spec, error)
                                              : nm_size_spec_build_inline_rows(spec, error);
    if (!rows)
        return false;
    if (spec->offer.min && !spec->offer.size && rows->len > 1)
        return nm_value_set_error(
            nm_value_get_member(spec->map, "min"), error,
            "%" G_GINT64_FORMAT
            " would apply to each of %u types; give the entry a 'name' to count them together",
            spec->offer.min, rows->len);
    NM_EACH (const nm_catalog_row_t, row, rows)
        if (!add_offer(builder, spec, size_item, row, overrides_type || spec->catalog,
                       !spec->catalog && rows->len > 1, error))
            return false;
    return true;
}

static int compare_size_indexes(const void *a, const void *b, void *size_definitions)
{
    const size_definition_t *first =
        g_hash_table_lookup(size_definitions, (*(nm_offer_t *const *)a)->size);
    const size_definition_t *second =
        g_hash_table_lookup(size_definitions, (*(nm_offer_t *const *)b)->size);
    return (first->index > second->index) - (first->index < second->index);
}

void nm_offer_builder_group_offers_by_size(nm_offer_builder_t *builder)
{
    g_ptr_array_sort_with_data(builder->config->settings->offers, compare_size_indexes,
                               builder->size_definitions);
}
