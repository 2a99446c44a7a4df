#include "helper/commands/plan/queue_file.h"

#include "helper/base/csv_reader.h"
#include "helper/base/output.h"
#include "helper/base/quantity.h"

#include <math.h>
#include <string.h>

enum {
    ID,
    PRIORITY,
    CPUS,
    MEMORY,
    DISK,
    GPUS,
    NODES,
    TIME_LIMIT,
    GPU_TYPE,
    CONSTRAINT,
    PARTITION,
    ACCOUNT,
    USER,
};

static const nm_csv_column_t columns[] = {
    [ID] = {"id", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, "job_id"},
    [PRIORITY] = {"priority", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
    [CPUS] = {"cpus", NM_COLUMN_INTEGER, NM_COLUMN_VALUE_REQUIRED, NULL},
    [MEMORY] = {"memory_mib", NM_COLUMN_NUMBER, NM_COLUMN_VALUE_REQUIRED, NULL},
    [DISK] = {"disk_mib", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, NULL},
    [GPUS] = {"gpus", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
    [NODES] = {"nodes", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
    [TIME_LIMIT] = {"limit_s", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
    [GPU_TYPE] = {"gpu_type", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [CONSTRAINT] = {"constraint", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, "features"},
    [PARTITION] = {"partition", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [ACCOUNT] = {"account", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [USER] = {"user", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    {},
};

static const struct {
    int column;
    int64_t min;
    int64_t max;
} ranges[] = {
    {CPUS, 1, NM_MAX_NODE_CPUS},
    {MEMORY, 0, NM_MAX_NODE_MEMORY_MIB},
    {DISK, 0, NM_MAX_NODE_MEMORY_MIB},
    {GPUS, 0, NM_MAX_NODE_GPUS},
    {NODES, 1, 65535},
    {TIME_LIMIT, 0, NM_MAX_INPUT_COUNT},
};

typedef struct {
    const nm_csv_t *csv;
    nm_snapshot_t *snapshot;
    GHashTable *partition_cache; /* partition column value -> GPtrArray of nm_job_partition_t */
    GHashTable *rows_by_id;      /* id -> nm_csv_row_t */
} reader_t;

static bool validate_row(const reader_t *reader, nm_csv_row_t *row, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        const nm_csv_cell_t *cell = &row->cells[ranges[i].column];
        if (cell->string && (cell->number < ranges[i].min || cell->number > ranges[i].max))
            return nm_csv_set_error(
                reader->csv, row->line, error,
                "%s: '%s' must be from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT,
                columns[ranges[i].column].name, cell->string, ranges[i].min, ranges[i].max);
    }
    const char *id = row->cells[ID].string;
    if (!id)
        return reader->csv->column_indexes[ID] < 0 ||
               nm_csv_set_error(reader->csv, row->line, error, "id: is blank");
    const nm_csv_row_t *duplicate_row = g_hash_table_lookup(reader->rows_by_id, id);
    g_hash_table_insert(reader->rows_by_id, (char *)id, row);
    return !duplicate_row ||
           nm_csv_set_error(reader->csv, row->line, error, "id: '%s' is already on line %d", id,
                            duplicate_row->line);
}

/* Returns the nm_job_partition_t list for ROW. A blank `partition` cell selects every partition. */
static GPtrArray *resolve_job_partitions(const reader_t *reader, const nm_csv_row_t *row,
                                         GError **error)
{
    const char *partition_list = row->cells[PARTITION].string ? row->cells[PARTITION].string : "";
    GPtrArray *job_partitions = g_hash_table_lookup(reader->partition_cache, partition_list);
    if (job_partitions)
        return job_partitions;
    g_auto(GStrv) names = g_strsplit(partition_list, ",", 0);
    job_partitions = nm_snapshot_alloc_list(reader->snapshot);
    NM_EACH (const nm_partition_t, partition, reader->snapshot->partitions) {
        if (*partition_list && !nm_strv_contains(names, partition->name))
            continue;
        nm_job_partition_t *job_partition =
            nm_snapshot_alloc_array(reader->snapshot, sizeof *job_partition);
        job_partition->partition = partition;
        g_ptr_array_add(job_partitions, job_partition);
    }
    if (!job_partitions->len) {
        nm_csv_set_error(reader->csv, row->line, error, "partition: no size is in '%s'",
                         partition_list);
        return NULL;
    }
    g_hash_table_insert(reader->partition_cache, (char *)partition_list, job_partitions);
    return job_partitions;
}

static nm_job_request_t build_job_request(const nm_csv_cell_t *cells, nm_snapshot_t *snapshot)
{
    const char *type = cells[GPU_TYPE].string;
    g_autofree char *gres =
        cells[GPUS].number
            ? g_strdup_printf("gpu:%s%s%.0f", type ? type : "", type ? ":" : "", cells[GPUS].number)
            : NULL;
    return (nm_job_request_t){
        .min_nodes = MAX(cells[NODES].number, 1),
        .max_nodes = MAX(cells[NODES].number, 1),
        .cpus_per_task = cells[CPUS].number,
        .min_cpus_per_node = cells[CPUS].number,
        .memory_per_node_mib = ceil(cells[MEMORY].number),
        .disk_mib = ceil(cells[DISK].number),
        .gres_per_node = nm_snapshot_intern_string(snapshot, gres),
        .constraint = nm_snapshot_intern_string(snapshot, cells[CONSTRAINT].string),
    };
}

static bool has_numeric_ids(const nm_csv_t *csv)
{
    NM_EACH (const nm_csv_row_t, row, csv->rows) {
        const char *id = row->cells[ID].string;
        if (!id || *id == '0' || strlen(id) > 9 || id[strspn(id, "0123456789")])
            return false;
    }
    return true;
}

static bool read_jobs(const reader_t *reader, GHashTable *display_ids, GError **error)
{
    bool ids_are_numeric = has_numeric_ids(reader->csv);
    NM_EACH (nm_csv_row_t, row, reader->csv->rows) {
        GPtrArray *job_partitions =
            validate_row(reader, row, error) ? resolve_job_partitions(reader, row, error) : NULL;
        if (!job_partitions)
            return false;
        const char *id = row->cells[ID].string;
        nm_job_t *job = nm_snapshot_add_job(reader->snapshot);
        int64_t row_number = reader->snapshot->jobs->len;
        *job = (nm_job_t){
            .id = ids_are_numeric ? g_ascii_strtoll(id, NULL, 10) : row_number,
            /* Add 1, because Slurm treats a job with priority 0 as held. */
            .priority = row->cells[PRIORITY].number + 1,
            .submit_s = row_number,
            .eligible_s = row_number,
            .time_limit_s = row->cells[TIME_LIMIT].number,
            .account = nm_snapshot_intern_string(reader->snapshot, row->cells[ACCOUNT].string),
            .user = nm_snapshot_intern_string(reader->snapshot, row->cells[USER].string),
            .request = build_job_request(row->cells, reader->snapshot),
            .partitions = job_partitions,
        };
        if (id && !ids_are_numeric)
            g_hash_table_insert(display_ids, g_strdup(nm_format_count(row_number).str),
                                g_strdup(id));
    }
    return true;
}

nm_snapshot_t *nm_queue_file_read_jobs(const char *path, const nm_settings_t *settings,
                                       GHashTable *display_ids, GError **error)
{
    g_autoptr(nm_csv_t) csv = nm_csv_read_file(path, columns, error);
    g_autoptr(nm_snapshot_t) snapshot = nm_snapshot_new();
    NM_EACH (const nm_partition_policy_t, policy, settings->partitions) {
        nm_partition_t *partition = nm_snapshot_add_partition(snapshot);
        partition->name = nm_snapshot_intern_string(snapshot, policy->name);
        partition->is_default = snapshot->partitions->len == 1;
    }
    g_autoptr(GHashTable) partition_cache = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) rows_by_id = g_hash_table_new(g_str_hash, g_str_equal);
    reader_t reader = {csv, snapshot, partition_cache, rows_by_id};
    return csv && read_jobs(&reader, display_ids, error) ? g_steal_pointer(&snapshot) : NULL;
}
