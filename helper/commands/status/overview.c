/* The default view: a summary that fits in one terminal screen. */
#include "helper/api/hold_status.h"
#include "helper/api/status_json.h"
#include "helper/commands/status/view.h"

#include <stdio.h>

constexpr int MAX_PROBLEMS_SHOWN = 2;
constexpr int MAX_MESSAGE_LENGTH = 135; /* characters that fit in two 80-column lines */

static void print_health(const nm_status_t *status)
{
    guint problem_count = g_strv_length(status->problems);
    g_autofree char *snapshot_age =
        status->last_pass_s
            ? g_strdup_printf("Slurm read %s ago",
                              nm_format_duration(status->now_s - status->last_pass_s).str)
            : g_strdup(status->active ? "Slurm not read yet"
                                      : "passive until a primary slurmctld connects");
    nm_output_print_labeled_message("Cluster  ", problem_count ? NM_COLOR_RED : NM_COLOR_GREEN,
                                    "%s: %s; %s", status->cluster ? status->cluster : "unknown",
                                    problem_count ? "UNHEALTHY" : "healthy", snapshot_age);
    for (guint i = 0; i < MIN(problem_count, MAX_PROBLEMS_SHOWN); i++) {
        g_autofree char *problem =
            nm_output_truncate_string(status->problems[i], 2 * MAX_MESSAGE_LENGTH);
        nm_output_print_labeled_message("Problem  ", NM_COLOR_RED, "%s", problem);
    }
    if (problem_count > MAX_PROBLEMS_SHOWN)
        printf("         and %u more: see --check\n", problem_count - MAX_PROBLEMS_SHOWN);
    g_autofree char *pause_reason =
        nm_output_truncate_string(status->pause_reason, MAX_MESSAGE_LENGTH);
    if (*pause_reason)
        nm_output_print_labeled_message("Paused   ", NM_COLOR_YELLOW, "%s", pause_reason);
}

static void print_budget(const nm_status_t *status)
{
    bool is_exhausted = status->budget_spent >= status->budget;
    g_autoptr(GString) message = g_string_new(NULL);
    g_string_printf(message, "%s of %s a %s", nm_format_rounded_money(status->budget_spent).str,
                    nm_format_rounded_money(status->budget).str, status->budget_period);
    NM_EACH (const nm_budget_balance_t, balance, status->budgets)
        if (balance->scope == NM_SCOPE_FLEET && balance->committed)
            g_string_append_printf(message, "; %s committed",
                                   nm_format_rounded_money(balance->committed).str);
    if (is_exhausted)
        g_string_append_printf(message, "; renewed in %s",
                               nm_format_duration(status->budget_ends_s - status->now_s).str);
    else if (status->budget_exhausted_s)
        g_string_append_printf(message, "; exhausted in %s at this price",
                               nm_format_duration(status->budget_exhausted_s - status->now_s).str);
    else
        g_string_append(message, "; sufficient at this price");
    if (status->overrun_unbounded)
        g_string_append(message, "; jobs without a time limit make the overrun unbounded");
    else if (status->worst_overrun)
        g_string_append_printf(message, "; worst overrun %s",
                               nm_format_rounded_money(status->worst_overrun).str);
    nm_output_print_labeled_message("Budget   ",
                                    is_exhausted                 ? NM_COLOR_RED
                                    : status->budget_exhausted_s ? NM_COLOR_YELLOW
                                                                 : NULL,
                                    "%s", message->str);
}

static void print_costs(const nm_status_t *status)
{
    g_autoptr(GString) fleet_limits = g_string_new(NULL);
    if (status->max_price != NM_UNLIMITED)
        g_string_append_printf(fleet_limits, "; limit %s/h",
                               nm_format_rounded_money(status->max_price).str);
    if (status->max_nodes != NM_UNLIMITED)
        g_string_append_printf(fleet_limits, "; limit %s",
                               nm_format_count_with_noun(status->max_nodes, "node").str);
    nm_output_print_labeled_message(
        "Fleet    ", NULL,
        "%s %s/h%s; %" G_GINT64_FORMAT " created, %" G_GINT64_FORMAT " destroyed",
        nm_format_rounded_money(status->price).str, status->currency, fleet_limits->str,
        status->created_count, status->destroyed_count);
    nm_output_print_labeled_message("Spent    ", NULL, "%s today, %s this month, %s in total",
                                    nm_format_rounded_money(status->spent_today).str,
                                    nm_format_rounded_money(status->spent_this_month).str,
                                    nm_format_rounded_money(status->spent).str);
    if (status->budget_period)
        print_budget(status);
}

static void print_holds(const nm_status_t *status)
{
    int unmet_count = 0;
    NM_EACH (const nm_hold_t, hold, status->holds)
        unmet_count += nm_hold_get_unmet_reason(status, hold) != NULL;
    if (status->holds->len)
        nm_output_print_labeled_message("Holds    ", unmet_count ? NM_COLOR_YELLOW : NULL,
                                        "%u met, %d not: see nodemgr hold",
                                        status->holds->len - unmet_count, unmet_count);
}

static void print_instance_counts(const nm_view_t *view, const nm_status_t *status)
{
    g_autoptr(nm_table_t) table = nm_table_new(view->style, "SIZE STATE NODES OUTDATED PRICE");
    NM_EACH (const nm_instance_count_t, group, status->instance_counts)
        nm_table_add_row(table, NULL, group->size, nm_state_names[group->state],
                         nm_format_count(group->count).str, nm_format_count(group->outdated).str,
                         nm_format_money(group->price).str);
    nm_table_print_rows(table, view->headings);
}

int nm_view_print_overview(const nm_view_t *view, GError **error)
{
    bool is_machine_readable = view->json || view->style != NM_STYLE_ALIGNED;
    nm_query_t query = {.include_nodes = is_machine_readable, .include_jobs = view->json};
    g_autoptr(nm_status_t) status = nm_view_fetch_status(view, query, error);
    if (!status)
        return NM_ERROR_FAILED;
    if (view->json) {
        nm_status_json_print_document(status);
    } else if (is_machine_readable) {
        print_instance_counts(view, status);
    } else {
        print_health(status);
        if (!status->active)
            return 0;
        print_costs(status);
        nm_view_print_budget_summary(status);
        print_holds(status);
        nm_view_print_summaries(status);
    }
    return 0;
}
