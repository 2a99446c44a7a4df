/* The --job view: the pending reason, planned nodes and past allocations of one job. */
#include "helper/api/job_names.h"
#include "helper/api/pending_jobs_json.h"
#include "helper/commands/helper_client.h"
#include "helper/commands/status/view.h"

#include <stdio.h>
#include <unistd.h>

/* Returns a string such as "2 x M, 1 x L at 2.12 USD/h". */
static char *describe_planned_nodes(const nm_status_t *status)
{
    g_autoptr(GHashTable) counts_by_offer = g_hash_table_new(g_str_hash, g_str_equal);
    nm_money_t price = 0;
    NM_EACH (const nm_planned_node_t, node, status->planned_nodes) {
        int count = GPOINTER_TO_INT(g_hash_table_lookup(counts_by_offer, node->offer));
        g_hash_table_insert(counts_by_offer, node->offer, GINT_TO_POINTER(count + 1));
        price += node->price;
    }
    GString *description = g_string_new(NULL);
    NM_EACH (const nm_planned_node_t, node, status->planned_nodes) {
        int count = GPOINTER_TO_INT(g_hash_table_lookup(counts_by_offer, node->offer));
        if (g_hash_table_remove(counts_by_offer, node->offer))
            g_string_append_printf(description, "%s%d x %s", description->len ? ", " : "", count,
                                   node->offer);
    }
    g_string_append_printf(description, " at %s %s/h", nm_format_money(price).str,
                           status->currency);
    return g_string_free(description, false);
}

/* Wraps the message only on a terminal, so that a script reads it as one line. */
G_GNUC_PRINTF(1, 2) static void print_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (isatty(STDOUT_FILENO))
        nm_output_print_labeled_message("", NULL, "%s", message);
    else
        puts(message);
}

static void print_allocations(const nm_view_t *view, const GPtrArray *allocations)
{
    g_autoptr(nm_table_t) table = nm_table_new(view->style, "JOB NODE SIZE PRICE/H START END");
    NM_EACH (const nm_job_allocation_t, allocation, allocations)
        nm_table_add_row(
            table, NULL, allocation->job, allocation->node, allocation->size ?: "-",
            nm_format_money(allocation->price).str, nm_format_timestamp(allocation->start_s).str,
            allocation->end_s ? nm_format_timestamp(allocation->end_s).str : "running");
    nm_table_print_rows(table, view->headings);
}

static void print_job(const nm_view_t *view, const nm_status_t *status,
                      const GPtrArray *allocations)
{
    NM_EACH (const nm_pending_group_t, group, status->pending_groups) {
        g_autofree char *message = nm_output_sanitize_string(group->message);
        print_message("Job %s waits (%s): %s%s", group->jobs[0], nm_reason_names[group->reason],
                      message, g_str_has_suffix(message, ".") ? "" : ".");
    }
    if (status->planned_nodes->len) {
        g_autofree char *planned_nodes = describe_planned_nodes(status);
        print_message("Launched for this job and any jobs that share its nodes: %s.",
                      planned_nodes);
    }
    if (allocations->len)
        print_allocations(view, allocations);
    else if (!status->pending_groups->len)
        print_message(
            "As of %s ago, job %s is not waiting for a cloud node and has not run on one: it is "
            "new, uses other nodes, or is hidden from you.",
            nm_format_duration(status->now_s - status->last_pass_s).str, view->job);
}

/* Removes from each nm_pending_group_t in GROUPS the `jobs` entries that do not match the job id
 * JOB. */
static void filter_job_names(GPtrArray *groups, const char *job)
{
    NM_EACH (nm_pending_group_t, group, groups) {
        g_auto(GStrv) names = nm_job_names_expand_ranges(group->jobs);
        g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
        for (char **name = names; *name; name++)
            if (nm_job_names_has_job((char *[]){*name, NULL}, job))
                g_strv_builder_add(builder, strpbrk(job, "_+") ? job : *name);
        g_strfreev(group->jobs);
        group->jobs = g_strv_builder_end(builder);
    }
}

static void print_json(const nm_view_t *view, const nm_status_t *status,
                       const GPtrArray *allocations)
{
    g_autoptr(json_object) json = json_object_new_object();
    nm_json_add_string(json, "id", view->job);
    json_object *launches = nm_json_add_array(json, "launch");
    NM_EACH (const nm_planned_node_t, node, status->planned_nodes) {
        json_object *entry = nm_json_append_object(launches);
        nm_json_add_string(entry, "size", node->size);
        nm_json_add_money(entry, "price", node->price);
    }
    json_object *allocations_json = nm_json_add_array(json, "ran");
    NM_EACH (const nm_job_allocation_t, allocation, allocations) {
        json_object *entry = nm_json_append_object(allocations_json);
        nm_json_add_string(entry, "id", allocation->job);
        nm_json_add_string(entry, "node", allocation->node);
        nm_json_add_string(entry, "size", allocation->size);
        nm_json_add_money(entry, "price", allocation->price);
        nm_json_add_timestamp(entry, "start", allocation->start_s);
        nm_json_add_timestamp(entry, "end", allocation->end_s);
    }
    nm_pending_jobs_print_json_object(json, status->pending_groups, NULL);
}

int nm_view_print_job(const nm_view_t *view, GError **error)
{
    nm_query_t query = {.include_jobs = true, .include_plan = true, .job = view->job};
    g_autoptr(nm_status_t) status = nm_helper_get_active_status(&query, error);
    g_autoptr(nm_history_t) history =
        status ? nm_helper_send_query("stays", &query, &nm_history_schema, error) : NULL;
    if (!history)
        return NM_ERROR_FAILED;
    filter_job_names(status->pending_groups, view->job);
    (view->json ? print_json : print_job)(view, status, history->job_allocations);
    return 0;
}
