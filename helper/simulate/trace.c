#include "helper/simulate/trace.h"

#include "helper/base/csv_reader.h"
#include "helper/base/files.h"
#include "helper/base/quantity.h"
#include "helper/simulate/placement.h"
#include "shared/resources/subrequest.h"

#include <math.h>

/* Ten years: the maximum runtime_s of a job, and the maximum time from the first submission to the
 * last. */
constexpr int64_t MAX_DURATION_S = INT64_C(10) * 365 * 86400;
constexpr int MAX_NODE_COUNT = 65533;
constexpr int FORMAT_DETECTION_BYTES = 65536;

/* Converts the resources of JOB from totals to per-node amounts. */
static void divide_resources(nm_trace_job_t *job, int64_t node_count)
{
    job->node_count = node_count;
    job->cpus = nm_integer_divide_round_up(job->cpus, node_count);
    job->memory_mib = nm_integer_divide_round_up(job->memory_mib, node_count);
    job->gpus = nm_integer_divide_round_up(job->gpus, node_count);
}

bool nm_trace_add_job(nm_trace_t *trace, nm_trace_job_t job, GError **error)
{
    if (job.cpus < 1)
        return nm_quantity_set_input_error(error, "CPU count %" PRId64 " is below the minimum of 1",
                                           job.cpus);
    if (job.runtime_s > MAX_DURATION_S)
        return nm_quantity_set_input_error(
            error, "run time %" PRId64 " s exceeds ten years; times must be in seconds",
            job.runtime_s);
    if (job.node_count > MAX_NODE_COUNT)
        return nm_quantity_set_input_error(error,
                                           "node count %" PRId64 " exceeds the maximum of %d",
                                           job.node_count, MAX_NODE_COUNT);
    if (job.time_limit_s > MAX_DURATION_S)
        job.time_limit_s = 0;
    if (job.node_count)
        divide_resources(&job, job.node_count);
    job.user = job.user ? g_string_chunk_insert_const(trace->names, job.user) : NULL;
    job.account = job.account ? g_string_chunk_insert_const(trace->names, job.account) : NULL;
    g_array_append_val(trace->jobs, job);
    return true;
}

/* Rounds NUMBER up after clamping it to [0, 1e14], so that sums of the results cannot overflow. */
static int64_t round_up_to_integer(double number)
{
    return (int64_t)ceil(CLAMP(number, 0, 1e14));
}

static bool parse_csv(nm_trace_t *trace, const char *path, GBytes *contents, GError **error)
{
    enum {
        SUBMIT,
        RUNTIME,
        TIME_LIMIT,
        CPUS,
        MEMORY,
        GPUS,
        NODES,
        PRIORITY,
        USER,
        ACCOUNT
    };
    static const nm_csv_column_t columns[] = {
        [SUBMIT] = {"submit_s", NM_COLUMN_NUMBER, NM_COLUMN_VALUE_REQUIRED, NULL},
        [RUNTIME] = {"runtime_s", NM_COLUMN_NUMBER, NM_COLUMN_VALUE_REQUIRED, NULL},
        [TIME_LIMIT] = {"limit_s", NM_COLUMN_NUMBER, NM_COLUMN_OPTIONAL, NULL},
        [CPUS] = {"cpus", NM_COLUMN_INTEGER, NM_COLUMN_VALUE_REQUIRED, NULL},
        [MEMORY] = {"memory_mib", NM_COLUMN_NUMBER, NM_COLUMN_HEADER_REQUIRED, NULL},
        [GPUS] = {"gpus", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
        [NODES] = {"nodes", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
        [PRIORITY] = {"priority", NM_COLUMN_INTEGER, NM_COLUMN_OPTIONAL, NULL},
        [USER] = {"user", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
        [ACCOUNT] = {"account", NM_COLUMN_STRING, NM_COLUMN_OPTIONAL, NULL},
        {},
    };
    g_autoptr(nm_csv_t) csv = nm_csv_parse_bytes(path, contents, columns, error);
    if (!csv)
        return false;
    NM_EACH (const nm_csv_row_t, row, csv->rows) {
        const nm_csv_cell_t *cells = row->cells;
        int64_t node_count = MAX(round_up_to_integer(cells[NODES].number), 1);
        /* Clamp `multiplier` so that the products below cannot overflow. nm_trace_add_job then
         * rejects a node_count above MAX_NODE_COUNT. */
        int64_t multiplier = MIN(node_count, MAX_NODE_COUNT);
        nm_trace_job_t job = {.submit_s = round_up_to_integer(cells[SUBMIT].number),
                              .runtime_s = round_up_to_integer(cells[RUNTIME].number),
                              .time_limit_s = round_up_to_integer(cells[TIME_LIMIT].number),
                              .priority = 1 + round_up_to_integer(cells[PRIORITY].number),
                              .node_count = node_count,
                              .cpus = round_up_to_integer(cells[CPUS].number) * multiplier,
                              .memory_mib = round_up_to_integer(cells[MEMORY].number) * multiplier,
                              .gpus = round_up_to_integer(cells[GPUS].number) * multiplier,
                              .user = cells[USER].string,
                              .account = cells[ACCOUNT].string};
        if (!nm_trace_add_job(trace, job, error)) {
            g_prefix_error(error, "%s:%d: ", path, row->line);
            return false;
        }
    }
    return true;
}

/* Returns ID as a decimal string, or NULL if ID is negative, which means unknown in SWF. */
static char *format_swf_id(double id)
{
    return id < 0 ? NULL : g_strdup_printf("%" PRId64, round_up_to_integer(id));
}

/* Parses one SWF record. In SWF, -1 means unknown and memory is in KiB per processor. The GROUP_ID
 * field is used as the job's account. */
static bool parse_swf_job(nm_trace_t *trace, const char *line, GError **error)
{
    enum {
        SUBMIT = 1,
        RUNTIME = 3,
        ALLOCATED_CPUS,
        USED_KIB = 6,
        REQUESTED_CPUS,
        TIME_LIMIT,
        REQUESTED_KIB,
        USER_ID = 11,
        GROUP_ID,
        FIELD_COUNT = 18
    };
    double fields[FIELD_COUNT];
    int count = 0;
    for (char *end; count < FIELD_COUNT; line = end, count++) {
        fields[count] = g_ascii_strtod(line, &end);
        if (end == line || !isfinite(fields[count]) || (*end && !g_ascii_isspace(*end)))
            break;
    }
    if (count < FIELD_COUNT || *line) {
        line += strspn(line, " \t");
        return nm_quantity_set_input_error(
            error, "an SWF job must have %d numbers, but field %d is '%.*s'", FIELD_COUNT,
            count + 1, (int)MIN(strcspn(line, " \t"), 40), line);
    }

    double cpus = fields[fields[REQUESTED_CPUS] > 0 ? REQUESTED_CPUS : ALLOCATED_CPUS];
    double kib_per_cpu = fields[fields[REQUESTED_KIB] > 0 ? REQUESTED_KIB : USED_KIB];
    if (fields[SUBMIT] < 0 || fields[RUNTIME] < 0 || cpus <= 0) {
        trace->never_ran_count++;
        return true;
    }
    g_autofree char *user = format_swf_id(fields[USER_ID]);
    g_autofree char *account = format_swf_id(fields[GROUP_ID]);
    nm_trace_job_t job = {.submit_s = round_up_to_integer(fields[SUBMIT]),
                          .runtime_s = round_up_to_integer(fields[RUNTIME]),
                          .time_limit_s = round_up_to_integer(fields[TIME_LIMIT]),
                          .cpus = round_up_to_integer(cpus),
                          .memory_mib = round_up_to_integer(cpus * kib_per_cpu / 1024),
                          .user = user,
                          .account = account};
    return nm_trace_add_job(trace, job, error);
}

static bool parse_swf(nm_trace_t *trace, const char *path, char *contents, GError **error)
{
    for (int line_number = 1; contents; line_number++) {
        char *line = strsep(&contents, "\n");
        g_strstrip(line);
        if (*line && *line != ';' && !parse_swf_job(trace, line, error)) {
            g_prefix_error(error, "%s:%d: ", path, line_number);
            return false;
        }
    }
    return true;
}

static bool read_jobs(nm_trace_t *trace, const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = nm_file_read_contents(path, NM_CSV_MAX_KIB, error);
    g_autofree char *contents = bytes ? nm_file_decode_utf8(path, bytes, error) : NULL;
    if (!contents)
        return false;
    g_autofree char *prefix = g_strndup(contents, FORMAT_DETECTION_BYTES);
    GRegexCompileFlags flags = G_REGEX_MULTILINE | G_REGEX_CASELESS | G_REGEX_RAW;
    if (g_regex_match_simple("submit[ _-]?s\\b", prefix, flags, 0))
        return parse_csv(trace, path, bytes, error);
    if (g_regex_match_simple("^[ \t]*(-?[0-9.]+[ \t]+){11}", prefix, flags, 0))
        return parse_swf(trace, path, contents, error);
    if (g_regex_match_simple("\\b(JobID|Elapsed|NCPUS|AllocCPUS)\\b", prefix, flags, 0))
        return nm_trace_parse_sacct(trace, path, contents, error);
    return nm_quantity_set_input_error(
        error,
        "%s: unknown trace format; expected CSV with the columns submit_s, runtime_s, cpus and "
        "memory_mib, `sacct -P` output with its header, or an SWF log",
        path);
}

static int compare_submit_times(const void *a, const void *b)
{
    const nm_trace_job_t *left = a, *right = b;
    return (left->submit_s > right->submit_s) - (left->submit_s < right->submit_s);
}

nm_trace_t *nm_trace_read_file(const char *path, GError **error)
{
    g_autoptr(nm_trace_t) trace = g_new0(nm_trace_t, 1);
    trace->jobs = g_array_new(false, false, sizeof(nm_trace_job_t));
    trace->names = g_string_chunk_new(1024);
    if (!read_jobs(trace, path, error))
        return NULL;
    g_array_sort(trace->jobs, compare_submit_times);
    nm_trace_job_t *jobs = (nm_trace_job_t *)(void *)trace->jobs->data;
    for (guint i = trace->jobs->len; i-- > 0;)
        jobs[i].submit_s -= jobs[0].submit_s;
    int64_t last_submit_s = trace->jobs->len ? jobs[trace->jobs->len - 1].submit_s : 0;
    if (last_submit_s > MAX_DURATION_S) {
        nm_quantity_set_input_error(error,
                                    "%s: the submit times span %" PRId64
                                    " s, more than ten years; times must be in seconds",
                                    path, last_submit_s);
        return NULL;
    }
    return g_steal_pointer(&trace);
}

void nm_trace_free(nm_trace_t *trace)
{
    if (!trace)
        return;
    g_array_unref(trace->jobs);
    g_string_chunk_free(trace->names);
    g_free(trace);
}

/* Returns the minimum number of nodes that provide the total CPUs and memory of JOB, where all
 * nodes are of one offer in OFFERS that has no GPUs. */
static int64_t compute_min_node_count(const nm_trace_job_t *job, const GPtrArray *offers)
{
    int64_t node_count = MIN(job->cpus, MAX_NODE_COUNT);
    int64_t mib_per_cpu = job->memory_mib / job->cpus + 1;
    NM_EACH (const nm_offer_t, offer, offers) {
        int64_t cpus_per_node = MIN(offer->cpus, offer->usable_mib / mib_per_cpu);
        if (cpus_per_node && offer->max && !nm_gres_get_count(offer->gres, "gpu", NULL))
            node_count = MIN(node_count, nm_integer_divide_round_up(job->cpus, cpus_per_node));
    }
    return node_count;
}

int64_t nm_trace_fit_jobs_to_offers(nm_trace_t *trace, const GPtrArray *offers)
{
    guint job_count = trace->jobs->len, feasible_count = 0;
    for (guint i = 0; i < job_count; i++) {
        nm_trace_job_t job = g_array_index(trace->jobs, nm_trace_job_t, i);
        if (!job.node_count)
            divide_resources(&job, compute_min_node_count(&job, offers));
        if (nm_placement_find_cheapest_offer(&job, offers))
            g_array_index(trace->jobs, nm_trace_job_t, feasible_count++) = job;
    }
    g_array_set_size(trace->jobs, feasible_count);
    return job_count - feasible_count;
}
