/* Reads the output of `sacct -P`. */
#include "helper/base/csv_reader.h"
#include "helper/base/quantity.h"
#include "helper/simulate/trace.h"
#include "shared/resources/tres.h"

#include <math.h>

constexpr double MAX_AMOUNT = 1e14;

enum {
    JOB_ID,
    SUBMIT,
    ELIGIBLE,
    START,
    ELAPSED,
    TIME_LIMIT,
    CPUS,
    NODES,
    MEMORY,
    REQUESTED_TRES,
    ALLOCATED_TRES,
    USER,
    ACCOUNT
};

static const nm_csv_column_t columns[] = {
    [JOB_ID] = {"JobID", NM_COLUMN_STRING, NM_COLUMN_VALUE_REQUIRED, NULL},
    [SUBMIT] = {"Submit", NM_COLUMN_STRING, NM_COLUMN_VALUE_REQUIRED, NULL},
    [ELIGIBLE] = {"Eligible", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [START] = {"Start", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [ELAPSED] = {"Elapsed", NM_COLUMN_STRING, NM_COLUMN_VALUE_REQUIRED, NULL},
    [TIME_LIMIT] = {"Timelimit", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [CPUS] = {"NCPUS", NM_COLUMN_STRING, NM_COLUMN_VALUE_REQUIRED, "AllocCPUS"},
    [NODES] = {"NNodes", NM_COLUMN_STRING, NM_COLUMN_VALUE_REQUIRED, "AllocNodes"},
    [MEMORY] = {"ReqMem", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [REQUESTED_TRES] = {"ReqTRES", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [ALLOCATED_TRES] = {"AllocTRES", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [USER] = {"User", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    [ACCOUNT] = {"Account", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
    {},
};

static bool is_unset(const char *value)
{
    static const char *const unset_values[] = {"Unknown", "None", "UNLIMITED", "Partition_Limit",
                                               "INVALID"};
    for (size_t i = 0; value && i < G_N_ELEMENTS(unset_values); i++)
        if (g_ascii_strcasecmp(value, unset_values[i]) == 0)
            return true;
    return !value;
}

/* Parses [DAYS-][HOURS:]MINUTES:SECONDS. */
static bool parse_duration(const nm_csv_cell_t *cells, int column, int64_t *duration_s,
                           GError **error)
{
    const char *value = cells[column].string;
    const char *dash = strchr(value, '-');
    g_auto(GStrv) parts = g_strsplit_set(value, "-:", 0);
    guint count = g_strv_length(parts);
    static const int64_t units_s[] = {86400, 3600, 60, 1};
    bool is_valid = dash ? count == 4 && dash < strchr(value, ':') : count == 2 || count == 3;
    *duration_s = 0;
    for (guint i = 0; is_valid && i < count; i++) {
        guint64 number = 0;
        is_valid = g_ascii_string_to_unsigned(parts[i], 10, 0, G_MAXINT, &number, NULL);
        *duration_s += (int64_t)number * units_s[4 - count + i];
    }
    return is_valid ||
           nm_quantity_set_input_error(error, "%s: '%s' is not a time such as 1-02:30:00",
                                       columns[column].name, value);
}

/* Parses VALUE, up to its end or first comma, as an amount in UNIT, and rounds it up into RESULT.
 * NAME is the prefix of the error message. */
static bool parse_amount(const char *name, const char *value, nm_tres_unit_t unit, int64_t *result,
                         GError **error)
{
    double amount;
    const char *remainder = nm_tres_parse_amount(value, unit, &amount);
    if (!remainder || (*remainder && *remainder != ',') || amount >= MAX_AMOUNT)
        return nm_quantity_set_input_error(error, "%s: '%s' is not an amount such as 4 or 16G",
                                           name, value);
    *result = (int64_t)ceil(amount);
    return true;
}

/* Looks up NAME in ReqTRES, then in AllocTRES. Returns NULL if neither has it. */
static const char *find_tres_value(const nm_csv_cell_t *cells, const char *name)
{
    return nm_tres_find_value(cells[REQUESTED_TRES].string, name)
               ?: nm_tres_find_value(cells[ALLOCATED_TRES].string, name);
}

/* Sets job->memory_mib from the `mem` TRES if present, and otherwise from ReqMem. Before Slurm
 * 21.08, ReqMem has the suffix "n" (per node) or "c" (per CPU). */
static bool parse_memory(const nm_csv_cell_t *cells, nm_trace_job_t *job, GError **error)
{
    const char *value = find_tres_value(cells, "mem");
    if (value)
        return parse_amount("mem", value, NM_TRES_UNIT_MIB, &job->memory_mib, error);
    value = cells[MEMORY].string;
    double mib = 0;
    const char *suffix = value ? nm_tres_parse_amount(value, NM_TRES_UNIT_MIB, &mib) : "";
    if (!suffix || strlen(suffix) > 1 || !strchr("ncNC?", *suffix) || mib >= MAX_AMOUNT)
        return nm_quantity_set_input_error(
            error, "ReqMem: '%s' is not an amount of memory such as 16G", value);
    char scope = g_ascii_tolower(*suffix);
    mib *= (double)(scope == 'n' ? job->node_count : scope == 'c' ? job->cpus : 1);
    job->memory_mib = (int64_t)ceil(MIN(mib, MAX_AMOUNT));
    return true;
}

static bool parse_job(nm_trace_t *trace, const nm_csv_cell_t *cells, bool has_start_column,
                      GError **error)
{
    nm_trace_job_t job = {.user = cells[USER].string, .account = cells[ACCOUNT].string};
    if (has_start_column && is_unset(cells[START].string)) {
        trace->never_ran_count++;
        return true;
    }
    /* Only time differences matter, so the log's actual time zone is irrelevant. */
    g_autoptr(GTimeZone) zone = g_time_zone_new_utc();
    const char *arrival_time = cells[is_unset(cells[ELIGIBLE].string) ? SUBMIT : ELIGIBLE].string;
    const char *gpus = find_tres_value(cells, "gres/gpu");
    if (!nm_quantity_parse_timestamp(arrival_time, zone, &job.submit_s, error) ||
        !parse_duration(cells, ELAPSED, &job.runtime_s, error) ||
        (!is_unset(cells[TIME_LIMIT].string) &&
         !parse_duration(cells, TIME_LIMIT, &job.time_limit_s, error)) ||
        !parse_amount(columns[CPUS].name, cells[CPUS].string, NM_TRES_UNIT_COUNT, &job.cpus,
                      error) ||
        !parse_amount(columns[NODES].name, cells[NODES].string, NM_TRES_UNIT_COUNT, &job.node_count,
                      error) ||
        (gpus && !parse_amount("gres/gpu", gpus, NM_TRES_UNIT_COUNT, &job.gpus, error)) ||
        !parse_memory(cells, &job, error))
        return false;
    if (job.cpus && job.node_count && (has_start_column || job.runtime_s))
        return nm_trace_add_job(trace, job, error);
    trace->never_ran_count++;
    return true;
}

bool nm_trace_parse_sacct(nm_trace_t *trace, const char *path, const char *output, GError **error)
{
    /* sacct does not quote fields, so replace each '"' with a space before parsing OUTPUT as
     * CSV. */
    char *unquoted = g_strdelimit(g_strdup(output), "\"", ' ');
    g_autoptr(GBytes) contents = g_bytes_new_take(unquoted, strlen(unquoted));
    g_autoptr(nm_csv_t) csv = nm_csv_parse_bytes(path, contents, columns, error);
    if (!csv)
        return false;
    if (csv->column_indexes[MEMORY] < 0 && csv->column_indexes[REQUESTED_TRES] < 0 &&
        csv->column_indexes[ALLOCATED_TRES] < 0)
        return nm_csv_set_error(csv, csv->header_line, error,
                                "missing a memory column; add ReqTRES to sacct's --format");
    NM_EACH (const nm_csv_row_t, row, csv->rows) {
        bool is_step = strchr(row->cells[JOB_ID].string, '.');
        if (!is_step && !parse_job(trace, row->cells, csv->column_indexes[START] >= 0, error)) {
            g_prefix_error(error, "%s:%d: ", path, row->line);
            return false;
        }
    }
    return true;
}
