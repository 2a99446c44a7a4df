#include "helper/api/pending_jobs_json.h"

#include "helper/api/job_names.h"
#include "helper/base/output.h"

#include <stdio.h>
#include <string.h>

static void append_json_string(GString *json, const char *string)
{
    /* Fast path: STRING needs no escaping if it has only the characters of a job id. */
    if (!string[strspn(string, "0123456789_[]-+,:%")]) {
        g_string_append_c(g_string_append(g_string_append_c(json, '"'), string), '"');
        return;
    }
    g_autofree char *valid_utf8 = g_utf8_make_valid(string, -1);
    g_autoptr(json_object) value = json_object_new_string(valid_utf8);
    g_string_append(json, nm_json_format_value(value));
}

static void print_group(const nm_pending_group_t *group, GHashTable *display_ids, bool *is_first)
{
    g_autoptr(GString) suffix = g_string_new(NULL);
    g_string_printf(suffix, ",\"reason\":\"%s\",\"message\":", nm_reason_names[group->reason]);
    append_json_string(suffix, group->message ?: "");
    g_string_append_c(suffix, '}');

    g_autoptr(GString) entries = g_string_new(NULL);
    g_auto(GStrv) ids = nm_job_names_expand_ranges(group->jobs);
    for (char **id = ids; *id; id++, *is_first = false) {
        const char *display_id = display_ids ? g_hash_table_lookup(display_ids, *id) : NULL;
        g_string_append(entries, *is_first ? "{\"id\":" : ",{\"id\":");
        append_json_string(entries, display_id ?: *id);
        g_string_append_len(entries, suffix->str, suffix->len);
    }
    fwrite(entries->str, 1, entries->len, stdout);
}

/* Formats the JSON directly, because building json-c objects for 100,000 jobs would use most of the
 * time allowed for nodemgr-status. */
void nm_pending_jobs_print_json_member(const GPtrArray *groups, GHashTable *display_ids)
{
    fputs("\"waiting\":[", stdout);
    bool is_first = true;
    NM_EACH (const nm_pending_group_t, group, groups)
        print_group(group, display_ids, &is_first);
    puts("]}");
}

void nm_pending_jobs_print_json_object(json_object *object, const GPtrArray *groups,
                                       GHashTable *display_ids)
{
    nm_json_print_unterminated_object(object);
    nm_pending_jobs_print_json_member(groups, display_ids);
}
