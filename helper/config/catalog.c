#include "helper/config/catalog.h"

#include "helper/base/csv_reader.h"
#include "helper/base/quantity.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

const char *const nm_exclusion_descriptions[] = {
    [NM_EXCLUSION_BURSTABLE] = "burstable or sharing a core",
    [NM_EXCLUSION_SHARED_GPU] = "sharing a GPU",
    [NM_EXCLUSION_NO_PRICE] = "without a price",
    [NM_EXCLUSION_NO_SPOT_PRICE] = "without a spot price",
    [NM_EXCLUSION_NO_RESOURCES] = "without CPUs or memory",
    [NM_EXCLUSION_OTHER_ARCH] = "of another architecture",
};

enum {
    NAME,
    CPUS,
    MEMORY_MIB,
    MEMORY_GIB,
    DISK,
    GPUS,
    GPU_TYPE,
    ARCH,
    PRICE,
    SPOT,
    REGION,
    ZONE
};

static const nm_csv_column_t columns[] = {
    [NAME] = {"name", NM_COLUMN_STRING, NM_COLUMN_HEADER_REQUIRED, "InstanceType"},
    [CPUS] = {"cpus", NM_COLUMN_NUMBER, NM_COLUMN_HEADER_REQUIRED, "vCPUs"},
    [MEMORY_MIB] = {"memory_mib", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, NULL},
    [MEMORY_GIB] = {"memory_gib", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, NULL},
    [DISK] = {"disk_mib", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, NULL},
    [GPUS] = {"gpus", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, "AcceleratorCount"},
    [GPU_TYPE] = {"gpu_type", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, "AcceleratorName"},
    [ARCH] = {"arch", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, "architecture"},
    [PRICE] = {"price", NM_COLUMN_NUMBER, NM_COLUMN_HEADER_REQUIRED, NULL},
    [SPOT] = {"spot_price", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, NULL},
    [REGION] = {"region", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [ZONE] = {"zone", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, "AvailabilityZone"},
    {},
};

/* fnmatch patterns that identify burstable and ARM machine types, and accelerators that are not
 * GPUs, by name. Catalogs may omit these properties. */
static const char *const burstable_patterns[] = {"t[1-4].*", "t[34][ag].*", "e2-micro",
                                                 "e2-small", "e2-medium",   "f1-micro",
                                                 "g1-small", "Standard_B*", NULL};
static const char *const arm_patterns[] = {
    "t2a-*", "[cn]4a-*", "a4x-*", "a1.*", "[cgimrtx][0-9]g*.*", "Standard_[DE]*[0-9]p*_v*", NULL};
static const char *const non_gpu_accelerator_patterns[] = {"inferentia*", "trainium*", "gaudi*",
                                                           "tpu*", NULL};

/* SkyPilot lists these GCE machine types without the price of their built-in accelerators, which
 * have separate rows. If `gpus` is 0, the GPU count is parsed from the type name: 4 for
 * a2-highgpu-4g. */
static const struct {
    const char *pattern;
    const char *gpu_type; /* NULL if the GPU type, and so the price, is unknown */
    int gpus;
} built_in_gpus[] = {
    {"a2-ultragpu-*", "a100-80gb", 0},
    {"a2-*gpu-*", "a100", 0},
    {"a3-highgpu-*", "h100", 0},
    {"a3-megagpu-*", "h100-mega", 0},
    {"a3-ultragpu-*", "h200", 0},
    {"a4-highgpu-*", "b200", 0},
    {"g2-standard-24", "l4", 2},
    {"g2-standard-48", "l4", 4},
    {"g2-standard-96", "l4", 8},
    {"g2-standard-*", "l4", 1},
    {"a[2-4]*-*gpu-*", NULL, 0},
    {"g4-standard-*", NULL, 0},
    {"*-tpu", NULL, 0},
    {},
};

typedef struct {
    const nm_csv_t *csv;
    GPtrArray *rows;
    GHashTable *rows_by_key;  /* "name region" -> nm_catalog_row_t */
    GHashTable *accelerators; /* "type count zone" -> nm_csv_row_t */
} reader_t;

static bool has_matching_pattern(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

const char *nm_catalog_parse_arch(const char *string, GError **error)
{
    /* AWS lists some x86-64 types as i386, because they can also run 32-bit images. */
    if (has_matching_pattern(
            (const char *const[]){"x86[-_]64", "x86", "x64", "amd64", "i386", NULL}, string))
        return NM_ARCH_X86;
    if (has_matching_pattern((const char *const[]){"arm64", "arm", "aarch64", NULL}, string))
        return NM_ARCH_ARM;
    nm_quantity_set_input_error(error, "'%s' is neither " NM_ARCH_X86 " nor " NM_ARCH_ARM, string);
    return NULL;
}

void nm_catalog_row_free(void *pointer)
{
    nm_catalog_row_t *row = pointer;
    g_free(row->name);
    g_free(row->region);
    g_free(row->gpu_type);
    g_free(row);
}

static char *normalize_gpu_type(const char *string)
{
    return g_strdelimit(g_ascii_strdown(string, -1), " ", '-');
}

static char *format_accelerator_key(const char *type, int64_t count, const nm_csv_row_t *csv_row)
{
    const char *zone = csv_row->cells[ZONE].string;
    g_autofree char *name = normalize_gpu_type(type);
    return g_strdup_printf("%s %" G_GINT64_FORMAT " %s", name, count, zone ? zone : "");
}

static nm_money_t get_cell_money(const nm_csv_row_t *csv_row, int column)
{
    return llround(csv_row->cells[column].number * NM_MONEY_UNIT);
}

static void add_built_in_gpus(const reader_t *reader, const nm_csv_row_t *csv_row,
                              nm_catalog_row_t *row)
{
    int i = 0;
    while (built_in_gpus[i].pattern && fnmatch(built_in_gpus[i].pattern, row->name, 0) != 0)
        i++;
    if (!built_in_gpus[i].pattern)
        return;
    const nm_csv_row_t *gpu_row = NULL;
    if (built_in_gpus[i].gpu_type) {
        row->gpu_type = g_strdup(built_in_gpus[i].gpu_type);
        row->gpus = built_in_gpus[i].gpus;
        if (!row->gpus)
            row->gpus = g_ascii_strtoll(strstr(row->name, "gpu-") + strlen("gpu-"), NULL, 10);
        g_autofree char *key = format_accelerator_key(row->gpu_type, row->gpus, csv_row);
        gpu_row = g_hash_table_lookup(reader->accelerators, key);
    }
    row->price =
        gpu_row && get_cell_money(gpu_row, PRICE) ? row->price + get_cell_money(gpu_row, PRICE) : 0;
    row->spot_price = gpu_row && get_cell_money(gpu_row, SPOT)
                          ? row->spot_price + get_cell_money(gpu_row, SPOT)
                          : 0;
}

static bool check_row(const nm_csv_t *csv, const nm_csv_row_t *csv_row, GError **error)
{
    static const double max_values[] = {
        [CPUS] = NM_MAX_NODE_CPUS,
        [MEMORY_MIB] = NM_MAX_NODE_MEMORY_MIB,
        [MEMORY_GIB] = NM_MAX_NODE_MEMORY_MIB >> 10,
        [DISK] = NM_MAX_NODE_MEMORY_MIB << 10,
        [GPUS] = NM_MAX_NODE_GPUS,
        [PRICE] = (double)NM_MAX_NODE_PRICE / NM_MONEY_UNIT,
        [SPOT] = (double)NM_MAX_NODE_PRICE / NM_MONEY_UNIT,
    };
    for (size_t index = 0; index < G_N_ELEMENTS(max_values); index++)
        if (csv_row->cells[index].number > max_values[index])
            return nm_csv_set_error(csv, csv_row->line, error,
                                    "%s: '%s' exceeds the supported maximum", columns[index].name,
                                    csv_row->cells[index].string);
    if (!csv_row->cells[NAME].string &&
        (csv_row->cells[CPUS].string || !csv_row->cells[GPU_TYPE].string))
        return nm_csv_set_error(csv, csv_row->line, error, "name: is blank");
    return true;
}

static nm_exclusion_reason_t get_exclusion_reason(const nm_csv_row_t *csv_row,
                                                  const nm_catalog_row_t *row)
{
    if (has_matching_pattern(burstable_patterns, row->name) ||
        csv_row->cells[CPUS].number != row->cpus)
        return NM_EXCLUSION_BURSTABLE;
    if (csv_row->cells[GPUS].number != floor(csv_row->cells[GPUS].number))
        return NM_EXCLUSION_SHARED_GPU;
    return row->cpus && row->memory_mib ? NM_EXCLUSION_NONE : NM_EXCLUSION_NO_RESOURCES;
}

static nm_catalog_row_t *read_row(const reader_t *reader, const nm_csv_row_t *csv_row,
                                  GError **error)
{
    const nm_csv_cell_t *cells = csv_row->cells;
    g_autoptr(nm_catalog_row_t) row = g_new0(nm_catalog_row_t, 1);
    row->line = csv_row->line;
    row->name = g_strdup(cells[NAME].string);
    row->region = g_strdup(cells[REGION].string);
    row->cpus = cells[CPUS].number;
    row->memory_mib =
        cells[MEMORY_MIB].string ? cells[MEMORY_MIB].number : cells[MEMORY_GIB].number * 1024;
    row->disk_mib = cells[DISK].number;
    row->price = get_cell_money(csv_row, PRICE);
    row->spot_price = get_cell_money(csv_row, SPOT);
    row->exclusion_reason = get_exclusion_reason(csv_row, row);

    if (!cells[GPU_TYPE].string ||
        !has_matching_pattern(non_gpu_accelerator_patterns, cells[GPU_TYPE].string))
        row->gpus = ceil(cells[GPUS].number);
    if (row->gpus && cells[GPU_TYPE].string)
        row->gpu_type = normalize_gpu_type(cells[GPU_TYPE].string);
    if (!row->gpus && reader->csv->column_indexes[ZONE] >= 0)
        add_built_in_gpus(reader, csv_row, row);

    row->arch = has_matching_pattern(arm_patterns, row->name) ? NM_ARCH_ARM : NM_ARCH_X86;
    if (cells[ARCH].string && g_str_has_suffix(cells[ARCH].string, "_mac"))
        row->exclusion_reason = NM_EXCLUSION_OTHER_ARCH;
    else if (cells[ARCH].string)
        row->arch = nm_catalog_parse_arch(cells[ARCH].string, error);

    int invalid_column;
    if (!row->arch)
        invalid_column = ARCH;
    else if (!nm_quantity_validate_name(row->name, error))
        invalid_column = NAME;
    else if (row->gpu_type && !nm_quantity_validate_name(row->gpu_type, error))
        invalid_column = GPU_TYPE;
    else
        return g_steal_pointer(&row);
    g_prefix_error(error, "%s:%d: %s: ", reader->csv->path, csv_row->line,
                   columns[invalid_column].name);
    return NULL;
}

static bool add_row(reader_t *reader, const nm_csv_row_t *csv_row, GError **error)
{
    g_autoptr(nm_catalog_row_t) row = read_row(reader, csv_row, error);
    if (!row)
        return false;
    g_autofree char *key = g_strjoin(" ", row->name, row->region, NULL);
    nm_catalog_row_t *existing = g_hash_table_lookup(reader->rows_by_key, key);
    if (!existing) {
        g_hash_table_insert(reader->rows_by_key, g_steal_pointer(&key), row);
        g_ptr_array_add(reader->rows, g_steal_pointer(&row));
        return true;
    }
    bool same_price = existing->price == row->price && existing->spot_price == row->spot_price;
    if (existing->cpus != row->cpus || existing->memory_mib != row->memory_mib ||
        existing->gpus != row->gpus || (!same_price && !csv_row->cells[ZONE].string))
        return nm_csv_set_error(reader->csv, csv_row->line, error,
                                "'%s' is already on line %d, with other values", row->name,
                                existing->line);
    existing->price = MAX(existing->price, row->price);
    existing->spot_price = MAX(existing->spot_price, row->spot_price);
    return true;
}

static bool read_rows(reader_t *reader, GError **error)
{
    const nm_csv_t *csv = reader->csv;
    if (csv->column_indexes[MEMORY_MIB] < 0 && csv->column_indexes[MEMORY_GIB] < 0)
        return nm_csv_set_error(csv, csv->header_line, error,
                                "the header has no column 'memory_mib' or 'memory_gib'");
    NM_EACH (nm_csv_row_t, csv_row, csv->rows) {
        if (!check_row(csv, csv_row, error))
            return false;
        if (!csv_row->cells[NAME].string)
            g_hash_table_insert(reader->accelerators,
                                format_accelerator_key(csv_row->cells[GPU_TYPE].string,
                                                       csv_row->cells[GPUS].number, csv_row),
                                csv_row);
    }
    NM_EACH (const nm_csv_row_t, csv_row, csv->rows)
        if (csv_row->cells[NAME].string && !add_row(reader, csv_row, error))
            return false;
    return reader->rows->len ||
           nm_csv_set_error(csv, csv->header_line, error, "no machine type follows the header");
}

GPtrArray *nm_catalog_parse_csv(const char *path, GBytes *contents, GError **error)
{
    g_autoptr(nm_csv_t) csv = nm_csv_parse_bytes(path, contents, columns, error);
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(nm_catalog_row_free);
    g_autoptr(GHashTable) rows_by_key =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) accelerators =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    reader_t reader = {csv, rows, rows_by_key, accelerators};
    return csv && read_rows(&reader, error) ? g_steal_pointer(&rows) : NULL;
}
