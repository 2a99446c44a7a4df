/* `nodemgr plan`: prints the planned nodes and the pending jobs. */
#include "helper/api/job_names.h"
#include "helper/api/pending_jobs_json.h"
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/base/table.h"
#include "helper/commands/commands.h"
#include "helper/commands/config_options.h"
#include "helper/commands/helper_client.h"
#include "helper/commands/plan/queue_file.h"
#include "shared/step/step.h"

#include <stdio.h>

constexpr int MAX_JOBS_SHOWN = 20;

typedef struct {
    const GPtrArray *planned_nodes;
    GPtrArray *pending_groups;
    GHashTable *display_ids; /* job id -> id to print; may be NULL */
    const char *currency;
    /* Run time of nm_step; 0 if the plan comes from the running helper. */
    double duration_s;
} plan_t;

static GStrv expand_job_names(const plan_t *plan, char *const *jobs)
{
    GStrv names = nm_job_names_expand_ranges(jobs);
    for (char **name = names; plan->display_ids && *name; name++)
        if (g_hash_table_contains(plan->display_ids, *name))
            nm_string_replace_value(name, g_hash_table_lookup(plan->display_ids, *name));
    return names;
}

static char *format_job_list(const plan_t *plan, char *const *jobs, guint max_count)
{
    g_auto(GStrv) names = expand_job_names(plan, jobs);
    guint count = g_strv_length(names);
    GString *list = g_string_new(NULL);
    for (guint i = 0; i < MIN(count, max_count); i++)
        g_string_append_printf(list, "%s%s", i ? " " : "", names[i]);
    if (count > max_count)
        g_string_append_printf(list, " and %u more", count - max_count);
    return g_string_free(list, false);
}

static nm_money_t sum_node_prices(const plan_t *plan)
{
    nm_money_t price = 0;
    NM_EACH (const nm_planned_node_t, node, plan->planned_nodes)
        price += node->price;
    return price;
}

static void print_json(const plan_t *plan)
{
    g_autoptr(json_object) json = json_object_new_object();
    json_object *launches = nm_json_add_array(json, "launch");
    NM_EACH (const nm_planned_node_t, node, plan->planned_nodes) {
        json_object *entry = nm_json_append_object(launches);
        g_auto(GStrv) names = expand_job_names(plan, node->jobs);
        nm_json_add_string(entry, "size", node->size);
        nm_json_add_string(entry, "offer", node->offer);
        nm_json_add_money(entry, "price", node->price);
        nm_json_add_strings(entry, "jobs", names);
    }
    nm_json_add_money(json, "price_per_hour", sum_node_prices(plan));
    nm_json_add_string(json, "currency", plan->currency);
    g_autofree char *seconds = g_strdup_printf("%.6f", plan->duration_s);
    json_object_object_add(json, "plan_seconds",
                           json_object_new_double_s(plan->duration_s, seconds));
    nm_pending_jobs_print_json_object(json, plan->pending_groups, plan->display_ids);
}

static void print_tables(const plan_t *plan)
{
    g_autoptr(nm_table_t) node_table = nm_table_new(NM_STYLE_ALIGNED, ">NODE SIZE PRICE/H JOBS");
    int64_t node_count = 0;
    NM_EACH (const nm_planned_node_t, node, plan->planned_nodes) {
        g_autofree char *jobs = format_job_list(plan, node->jobs, G_MAXUINT);
        nm_table_add_row(node_table, NULL, nm_format_count(++node_count).str, node->offer,
                         nm_format_money(node->price).str, jobs);
    }
    if (nm_table_print_rows(node_table, true))
        putchar('\n');

    g_autoptr(nm_table_t) pending_table = nm_table_new(NM_STYLE_ALIGNED, ">WAITING REASON WHY");
    int64_t pending_job_count = 0;
    NM_EACH (const nm_pending_group_t, group, plan->pending_groups) {
        g_autofree char *jobs = format_job_list(plan, group->jobs, MAX_JOBS_SHOWN);
        g_autofree char *explanation = g_strdup_printf("%s: %s", jobs, group->message);
        nm_table_add_row(pending_table, NULL, nm_format_count(group->count).str,
                         nm_reason_names[group->reason], explanation);
        pending_job_count += group->count;
    }
    if (nm_table_print_rows(pending_table, true))
        putchar('\n');
    printf("%s at %s %s/h; %s left waiting.\n",
           nm_format_count_with_noun(node_count, "new node").str,
           nm_format_money(sum_node_prices(plan)).str, plan->currency,
           nm_format_count_with_noun(pending_job_count, "job").str);
}

static void print_plan(plan_t *plan, bool as_json)
{
    /* A job that waits for a booting node is listed under that node, not as pending. */
    for (guint i = plan->pending_groups->len; i-- > 0;)
        if (((nm_pending_group_t *)plan->pending_groups->pdata[i])->reason == NM_REASON_BOOTING)
            g_ptr_array_remove_index(plan->pending_groups, i);
    (as_json ? print_json : print_tables)(plan);
}

static void print_live_plan(bool as_json, GError **error)
{
    nm_query_t query = {.include_jobs = true, .include_plan = true};
    g_autoptr(nm_status_t) status = nm_helper_get_active_status(&query, error);
    if (status)
        print_plan(
            &(plan_t){status->planned_nodes, status->pending_groups, NULL, status->currency, 0},
            as_json);
}

static void print_dry_run(const nm_config_options_t *config_options, const char *queue_path,
                          bool as_json, GError **error)
{
    g_autoptr(nm_config_t) config = nm_config_options_load_config(config_options, error);
    g_autoptr(GHashTable) display_ids =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(nm_snapshot_t) snapshot =
        config ? nm_queue_file_read_jobs(queue_path, config->settings, display_ids, error) : NULL;
    if (!snapshot)
        return;

    /* Use the wall clock, so that the plan excludes offers whose reservation_ends has passed. */
    int64_t now_s = g_get_real_time() / G_USEC_PER_SEC;
    g_autoptr(nm_fleet_t) fleet = nm_fleet_new();
    fleet->initial_sync_done = true;
    const nm_budget_t *budget =
        nm_budgets_find_entry(config->settings->budgets, NM_SCOPE_FLEET, NULL);
    if (budget) {
        fleet->has_budget = true;
        fleet->budget_remaining = budget->amount;
        fleet->budget_ends_s = nm_period_get_end_s(budget->period, now_s);
    }

    g_autoptr(GTimer) timer = g_timer_new();
    g_autoptr(nm_actions_t) actions = nm_step(snapshot, fleet, config->settings, now_s);
    plan_t plan = {actions->report->planned_nodes, actions->report->pending_groups, display_ids,
                   config->currency, g_timer_elapsed(timer, NULL)};
    print_plan(&plan, as_json);
}

int nm_command_run_plan(int argc, char **argv, GError **error)
{
    gboolean as_json = false;
    g_autofree char *queue_path = NULL;
    const GOptionEntry entries[] = {
        {"queue", 0, 0, G_OPTION_ARG_FILENAME, &queue_path, "Plan for the jobs in this CSV",
         "FILE"},
        NM_JSON_OPTION(&as_json),
        {},
    };
    g_auto(nm_config_options_t) config_options = {};
    nm_syntax_t syntax = {
        NULL,
        "Shows the nodes that a queue would need on an empty cluster, and launches  "
        "nothing.\nWithout files, shows the live cluster's plan.",
        nm_config_options_init_entries(&config_options), entries};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    if (queue_path)
        print_dry_run(&config_options, queue_path, as_json, error);
    else if (nm_config_options_has_values(&config_options))
        nm_quantity_set_input_error(
            error, "a dry run needs --queue FILE; for the live plan, give no files");
    else
        print_live_plan(as_json, error);
    return 0;
}
