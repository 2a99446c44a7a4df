/* The --check, --nodes and --waiting views. */
#include "helper/api/pending_jobs_json.h"
#include "helper/api/status_json.h"
#include "helper/commands/status/view.h"

#include <pwd.h>
#include <stdio.h>

constexpr int MAX_JOBS_SHOWN = 10;

int nm_view_print_health_check(const nm_view_t *view, GError **error)
{
    g_autoptr(nm_status_t) status = nm_view_fetch_status(view, (nm_query_t){}, error);
    if (!status)
        return NM_ERROR_FAILED;
    if (view->json) {
        g_autoptr(json_object) json = json_object_new_object();
        nm_status_json_add_health(json, status);
        nm_json_print_value(json);
    } else if (!*status->problems) {
        puts(!status->active ? "OK: passive" : status->pause_reason ? "OK: paused" : "OK");
    }
    for (char **problem = status->problems; *problem && !view->json; problem++) {
        g_autofree char *sanitized_problem = nm_output_sanitize_string(*problem);
        printf("UNHEALTHY: %s\n", sanitized_problem);
    }
    return *status->problems ? NM_ERROR_FAILED : 0;
}

static char *format_instance_notes(const nm_instance_t *instance)
{
    return g_strconcat(instance->deletion_protected ? "(kept) " : "",
                       instance->outdated ? "(outdated) " : "",
                       instance->interruption_notified ? "(spot notice) " : "",
                       instance->unlisted ? "(unlisted) "
                       : instance->lost   ? "(lost) "
                                          : "",
                       instance->create_error ?: instance->state_reason, NULL);
}

static void print_nodes(const nm_view_t *view, const nm_status_t *status)
{
    bool is_aligned = view->style == NM_STYLE_ALIGNED;
    g_autoptr(nm_table_t) table = nm_table_new(
        view->style, is_aligned ? "NODE SIZE STATE >FOR PRICE/H CAUSE"
                                : "NODE SIZE STATE SINCE PRICE CAUSE PROVIDER ZONE ADDRESS");
    NM_EACH (const nm_instance_t, instance, status->instances) {
        g_autofree char *notes = format_instance_notes(instance);
        nm_short_string_t state_time =
            is_aligned ? nm_format_duration(status->now_s - instance->state_since_s)
                       : nm_format_timestamp(instance->state_since_s);
        nm_table_add_row(
            table, instance->lost || instance->interruption_notified ? NM_COLOR_YELLOW : NULL,
            instance->name ? instance->name : "-", instance->size, nm_state_names[instance->state],
            state_time.str, nm_format_money(instance->price).str, notes, instance->provider,
            instance->zone, instance->address);
    }
    if (!nm_table_print_rows(table, view->headings) && is_aligned && view->headings)
        puts(status->nodes_hidden ? "Slurm's PrivateData hides the nodes." : "No nodes.");
}

int nm_view_print_nodes(const nm_view_t *view, GError **error)
{
    g_autoptr(nm_status_t) status =
        nm_view_fetch_status(view, (nm_query_t){.include_nodes = true}, error);
    if (status && view->json) {
        putchar('{');
        nm_status_json_print_nodes(status);
        puts("}");
    } else if (status) {
        print_nodes(view, status);
    }
    return 0;
}

/* Caches each name in NAME_CACHE, because getpwuid may query a network service. */
static const char *get_user_name(GHashTable *name_cache, int64_t uid)
{
    char *name = g_hash_table_lookup(name_cache, GUINT_TO_POINTER(uid));
    if (!name) {
        const struct passwd *user = getpwuid(uid);
        name = g_strdup(user ? user->pw_name : nm_format_count(uid).str);
        g_hash_table_insert(name_cache, GUINT_TO_POINTER(uid), name);
    }
    return name;
}

static void print_pending_groups(const nm_view_t *view, const nm_status_t *status)
{
    bool is_aligned = view->style == NM_STYLE_ALIGNED;
    g_autoptr(nm_table_t) table = nm_table_new(
        view->style, is_aligned ? ">JOBS USER REASON WHY" : "JOBS USER REASON WHY IDS");
    g_autoptr(GHashTable) name_cache = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    NM_EACH (const nm_pending_group_t, group, status->pending_groups) {
        g_autoptr(GString) ids = g_string_new(NULL);
        guint shown_count = 0;
        for (; group->jobs[shown_count] && (!is_aligned || shown_count < MAX_JOBS_SHOWN);
             shown_count++)
            g_string_append_printf(ids, "%s%s", shown_count ? " " : "", group->jobs[shown_count]);
        g_autofree char *explanation =
            is_aligned ? g_strdup_printf("%s%s: %s", ids->str,
                                         group->jobs[shown_count] ? " ..." : "", group->message)
                       : g_strdup(group->message);
        nm_table_add_row(table, NULL, nm_format_count(group->count).str,
                         get_user_name(name_cache, group->uid), nm_reason_names[group->reason],
                         explanation, ids->str);
    }
    if (!nm_table_print_rows(table, view->headings) && is_aligned && view->headings)
        puts("No job waits for a cloud node.");
}

int nm_view_print_pending_jobs(const nm_view_t *view, GError **error)
{
    g_autoptr(nm_status_t) status =
        nm_view_fetch_status(view, (nm_query_t){.include_jobs = true}, error);
    if (status && view->json) {
        g_autoptr(json_object) json = json_object_new_object();
        nm_pending_jobs_print_json_object(json, status->pending_groups, NULL);
    } else if (status) {
        print_pending_groups(view, status);
    }
    return 0;
}
