#include "shared/resources/array_range.h"

typedef struct {
    int64_t first_id;
    int64_t step;
    int64_t count;
} id_range_t;

static int64_t parse_number(const char **cursor)
{
    guint64 number = g_ascii_isdigit(**cursor) ? g_ascii_strtoull(*cursor, (char **)cursor, 10) : 0;
    return (int64_t)MIN(number, G_MAXUINT32);
}

/* Returns false if *CURSOR is not a valid range, as at the throttle suffix "%3". */
static bool parse_range(const char **cursor, id_range_t *range)
{
    if (!*cursor || !g_ascii_isdigit(**cursor))
        return false;
    int64_t last_id = range->first_id = parse_number(cursor);
    range->step = 1;
    if (**cursor == '-') {
        ++*cursor;
        last_id = parse_number(cursor);
    }
    if (**cursor == ':') {
        ++*cursor;
        range->step = parse_number(cursor);
    }
    if (**cursor == ',')
        ++*cursor;
    if (range->step == 0 || last_id < range->first_id)
        return false;
    range->count = (last_id - range->first_id) / range->step + 1;
    return true;
}

int64_t nm_job_count_array_tasks(const nm_job_t *job)
{
    int64_t count = 0;
    id_range_t range;
    for (const char *cursor = job->array_tasks; parse_range(&cursor, &range);)
        count += range.count;
    return CLAMP(count, 1, G_MAXINT32);
}

static char *format_task_id_slice(const char *tasks, int64_t first_index, int64_t count)
{
    GString *text = g_string_new(NULL);
    id_range_t range;
    for (const char *cursor = tasks; count > 0 && parse_range(&cursor, &range);) {
        int64_t skipped_count = MIN(first_index, range.count),
                slice_count = MIN(range.count - skipped_count, count);
        first_index -= skipped_count;
        count -= slice_count;
        int64_t first_id = range.first_id + skipped_count * range.step;
        if (slice_count > 0)
            g_string_append_printf(text, "%s%" PRId64, text->len ? "," : "", first_id);
        if (slice_count > 1)
            g_string_append_printf(text, "-%" PRId64, first_id + (slice_count - 1) * range.step);
        if (slice_count > 1 && range.step > 1)
            g_string_append_printf(text, ":%" PRId64, range.step);
    }
    return g_string_free(text, false);
}

char *nm_job_format_task_range(const nm_job_t *job, int64_t first_index, int64_t count)
{
    return format_task_id_slice(job->array_tasks, first_index, count);
}

char *nm_job_format_id(const nm_job_t *job, int64_t first_index, int64_t count)
{
    if (job->het_id)
        return g_strdup_printf("%" PRId64 "+%" PRId64, job->het_id, job->het_offset);
    if (!job->array_tasks) {
        char digits[24];
        g_snprintf(digits, sizeof digits, "%" PRId64, job->id);
        return g_strdup(digits);
    }
    g_autofree char *tasks = format_task_id_slice(job->array_tasks, first_index, count);
    return g_strdup_printf(count > 1 ? "%" PRId64 "_[%s]" : "%" PRId64 "_%s", job->array_id, tasks);
}
