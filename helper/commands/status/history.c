/* The --events and --cost views, which read the ledger's history. */
#include "helper/commands/helper_client.h"
#include "helper/commands/status/view.h"

#include <stdio.h>

int nm_view_print_events(const nm_view_t *view, GError **error)
{
    nm_query_t query = view->query;
    query.name = view->node ? view->node : g_strv_length(view->sizes) == 1 ? view->sizes[0] : NULL;
    g_autoptr(nm_history_t) history =
        nm_helper_send_query("events", &query, &nm_history_schema, error);
    if (!history)
        return NM_ERROR_FAILED;

    g_autoptr(json_object) json = json_object_new_object();
    json_object *events = nm_json_add_array(json, "events");
    g_autoptr(nm_table_t) table = nm_table_new(view->style, "TIME EVENT NODE SIZE CAUSE");
    NM_EACH (const nm_event_t, event, history->events) {
        if (!nm_filter_matches_value(view->sizes, event->size))
            continue;
        if (view->json) {
            json_object *entry = nm_json_append_object(events);
            nm_json_add_timestamp(entry, "at", event->at_s);
            nm_json_add_string(entry, "event", event->type);
            nm_json_add_string(entry, "node", event->node);
            nm_json_add_string(entry, "size", event->size);
            nm_json_add_string(entry, "cause", event->reason);
        } else {
            nm_table_add_row(table, NULL, nm_format_timestamp(event->at_s).str, event->type,
                             event->node ? event->node : "-", event->size ? event->size : "-",
                             event->reason);
        }
    }
    if (view->json)
        nm_json_print_value(json);
    else
        nm_table_print_rows(table, view->headings);
    return 0;
}

static void add_cost_item_json(json_object *json, const nm_cost_item_t *item,
                               nm_grouping_t group_by)
{
    nm_json_add_string(json, "name", item->name);
    if (group_by == NM_GROUP_BY_JOB) {
        nm_json_add_string(json, "user", item->user);
        nm_json_add_string(json, "account", item->account);
    }
    nm_json_add_money(json, "jobs", item->jobs);
    nm_json_add_money(json, "unused", item->unused);
    nm_json_add_money(json, "idle", item->idle);
    nm_json_add_money(json, "boot", item->boot);
    nm_json_add_money(json, "stopped", item->stopped);
    nm_json_add_money(json, "total", item->total);
}

static void print_cost_json(const nm_cost_report_t *report, nm_grouping_t group_by)
{
    g_autoptr(json_object) json = json_object_new_object();
    nm_json_add_string(json, "by", nm_grouping_names[group_by]);
    nm_json_add_timestamp(json, "from", report->from_s);
    nm_json_add_timestamp(json, "to", report->to_s);
    nm_json_add_string(json, "currency", report->currency);
    json_object *items = nm_json_add_array(json, "charges");
    NM_EACH (const nm_cost_item_t, item, report->items)
        add_cost_item_json(nm_json_append_object(items), item, group_by);
    nm_json_add_money(json, "total", report->total);
    nm_json_print_value(json);
}

/* Formats COST: rounded to four decimals in NM_STYLE_ALIGNED, and exact in CSV and parsable output,
 * so that the cost items there sum exactly to the total. */
static nm_short_string_t format_cost(const nm_view_t *view, nm_money_t cost)
{
    nm_short_string_t formatted = nm_format_money(cost);
    if (view->style == NM_STYLE_ALIGNED)
        g_snprintf(formatted.str, sizeof formatted.str, "%.4f", nm_money_to_double(cost));
    return formatted;
}

/* Scripts select columns by index, so CSV and parsable output put the UNUSED column last, where it
 * shifts no other column. */
static const char *get_cost_headings(const nm_view_t *view)
{
    bool is_by_job = view->query.group_by == NM_GROUP_BY_JOB;
    if (view->style == NM_STYLE_ALIGNED)
        return is_by_job ? ">JOBS >UNUSED >IDLE >BOOT >STOPPED >TOTAL USER ACCOUNT"
                         : ">JOBS >UNUSED >IDLE >BOOT >STOPPED >TOTAL";
    return is_by_job ? "JOBS IDLE BOOT STOPPED TOTAL USER ACCOUNT UNUSED"
                     : "JOBS IDLE BOOT STOPPED TOTAL UNUSED";
}

static void add_cost_item_row(nm_table_t *table, const nm_view_t *view, const nm_cost_item_t *item)
{
    const char *name = item->name ?: "(none)";
    nm_short_string_t jobs = format_cost(view, item->jobs),
                      unused = format_cost(view, item->unused),
                      idle = format_cost(view, item->idle), boot = format_cost(view, item->boot),
                      stopped = format_cost(view, item->stopped),
                      total = format_cost(view, item->total);
    if (view->style == NM_STYLE_ALIGNED)
        nm_table_add_row(table, NULL, name, jobs.str, unused.str, idle.str, boot.str, stopped.str,
                         total.str, item->user, item->account);
    else if (view->query.group_by == NM_GROUP_BY_JOB)
        nm_table_add_row(table, NULL, name, jobs.str, idle.str, boot.str, stopped.str, total.str,
                         item->user, item->account, unused.str);
    else
        nm_table_add_row(table, NULL, name, jobs.str, idle.str, boot.str, stopped.str, total.str,
                         unused.str);
}

static void print_cost_table(const nm_view_t *view, const nm_cost_report_t *report)
{
    g_autofree char *group_heading = g_ascii_strup(nm_grouping_names[view->query.group_by], -1);
    g_autofree char *headings = g_strconcat(group_heading, " ", get_cost_headings(view), NULL);
    g_autoptr(nm_table_t) table = nm_table_new(view->style, headings);
    nm_cost_item_t sum = {.name = "(all)", .total = report->total};
    NM_EACH (const nm_cost_item_t, item, report->items) {
        add_cost_item_row(table, view, item);
        sum.jobs += item->jobs;
        sum.unused += item->unused;
        sum.idle += item->idle;
        sum.boot += item->boot;
        sum.stopped += item->stopped;
    }
    bool is_human_readable = view->style == NM_STYLE_ALIGNED && view->headings;
    if (is_human_readable)
        add_cost_item_row(table, view, &sum);
    nm_table_print_rows(table, view->headings);
    if (is_human_readable)
        printf("\nIn %s at list prices, from %s to %s.\n", report->currency,
               report->from_s ? nm_format_timestamp(report->from_s).str : "the start",
               nm_format_timestamp(report->to_s).str);
}

static bool is_cost_item_selected(const nm_view_t *view, const nm_cost_item_t *item)
{
    const char *user = view->query.group_by == NM_GROUP_BY_USER ? item->name : item->user;
    return nm_filter_matches_value(view->sizes, item->name) &&
           (!view->user || g_strcmp0(view->user, user) == 0);
}

int nm_view_print_costs(const nm_view_t *view, GError **error)
{
    g_autoptr(nm_cost_report_t) unfiltered_report =
        nm_helper_send_query("cost", &view->query, &nm_cost_report_schema, error);
    if (!unfiltered_report)
        return NM_ERROR_FAILED;
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    nm_cost_report_t report = *unfiltered_report;
    report.items = items;
    NM_EACH (nm_cost_item_t, item, unfiltered_report->items) {
        if (is_cost_item_selected(view, item))
            g_ptr_array_add(items, item);
        else
            report.total -= item->total;
    }
    if (view->json)
        print_cost_json(&report, view->query.group_by);
    else
        print_cost_table(view, &report);
    return 0;
}
