#include "helper/api/job_names.h"

static bool parse_id_range(const char *name, int64_t *first, int64_t *last)
{
    char *end;
    *first = g_ascii_strtoll(name, &end, 10);
    if (end == name || *end != '-')
        return false;
    *last = g_ascii_strtoll(end + 1, &end, 10);
    return !*end;
}

GStrv nm_job_names_expand_ranges(char *const *names)
{
    GPtrArray *expanded = g_ptr_array_new();
    for (; *names; names++) {
        int64_t first, last;
        if (!parse_id_range(*names, &first, &last))
            g_ptr_array_add(expanded, g_strdup(*names));
        else
            for (int64_t id = first; id <= last; id++)
                g_ptr_array_add(expanded, g_strdup_printf("%" G_GINT64_FORMAT, id));
    }
    g_ptr_array_add(expanded, NULL);
    return (GStrv)g_ptr_array_free(expanded, false);
}

/* True if the task list TASKS includes TASK. TASKS is the substring after the '[' of a job name
 * such as "7_[1-20:2,25%4]". */
static bool has_task(const char *tasks, int64_t task)
{
    for (char *end = (char *)tasks - 1; end < tasks || *end == ',';) {
        int64_t first = g_ascii_strtoll(end + 1, &end, 10);
        int64_t last = *end == '-' ? g_ascii_strtoll(end + 1, &end, 10) : first;
        int64_t step = *end == ':' ? g_ascii_strtoll(end + 1, &end, 10) : 1;
        if (task >= first && task <= last && (task - first) % MAX(step, 1) == 0)
            return true;
    }
    return false;
}

static bool has_job(const char *name, const char *job)
{
    char *job_suffix, *name_suffix;
    int64_t id = g_ascii_strtoll(job, &job_suffix, 10);
    int64_t first, last;
    if (parse_id_range(name, &first, &last))
        return !*job_suffix && id >= first && id <= last;
    if (g_ascii_strtoll(name, &name_suffix, 10) != id)
        return false;
    if (!*job_suffix || g_str_equal(job_suffix, name_suffix))
        return true;
    return job_suffix[0] == '_' && g_ascii_isdigit(job_suffix[1]) &&
           g_str_has_prefix(name_suffix, "_[") &&
           has_task(name_suffix + 2, g_ascii_strtoll(job_suffix + 1, NULL, 10));
}

bool nm_job_names_has_job(char *const *names, const char *job)
{
    for (; *names; names++)
        if (has_job(*names, job))
            return true;
    return false;
}
