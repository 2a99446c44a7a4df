/* `nodemgr simulate`: replays a job log and compares the result with baselines. */
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/base/table.h"
#include "helper/commands/commands.h"
#include "helper/commands/config_options.h"
#include "helper/simulate/baselines.h"
#include "helper/simulate/html_report.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

constexpr int TARGET_SAMPLE_COUNT = 400;
constexpr int MAX_DELAY_S = 86400;
constexpr int PROGRESS_DELAY_S = 2;         /* delay before the first progress report */
constexpr int PROGRESS_LOG_INTERVAL_S = 10; /* report interval if stderr is not a terminal */

typedef struct {
    char *trace_path;
    char *html_path;
    char *boot;
    char *minimum_bill;
    char *backfill;
    gboolean json;
} simulate_options_t;

static void simulate_options_clear(simulate_options_t *options)
{
    g_free(options->trace_path);
    g_free(options->html_path);
    g_free(options->boot);
    g_free(options->minimum_bill);
    g_free(options->backfill);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(simulate_options_t, simulate_options_clear)

typedef struct {
    const nm_config_t *config;
    const nm_replay_result_t *nodemgr;
    const nm_replay_result_t *baseline;
    double ideal_cost;
    int64_t never_ran_count;
    int64_t no_size_count;
    /* Jobs that a budget or burst_accounts never allows to start. Both baselines exclude them. */
    int64_t blocked_count;
} comparison_t;

typedef struct {
    GTimer *timer;
    bool is_terminal;
    double due_s;
} progress_t;

static void print_progress(int64_t finished_job_count, int64_t job_count, void *data)
{
    progress_t *progress = data;
    double elapsed_s = g_timer_elapsed(progress->timer, NULL);
    if (elapsed_s < progress->due_s)
        return;
    progress->due_s = elapsed_s + (progress->is_terminal ? 0.25 : PROGRESS_LOG_INTERVAL_S);
    fprintf(stderr, "simulated %" PRId64 " of %" PRId64 " jobs%c", finished_job_count, job_count,
            progress->is_terminal ? '\r' : '\n');
}

static double compute_mean_wait_s(const nm_replay_result_t *result)
{
    return (double)result->total_wait_s / (double)MAX(result->job_count, 1);
}

static void add_json_decimal(json_object *json, const char *key, double number, int decimals)
{
    g_autofree char *formatted = g_strdup_printf("%.*f", decimals, number);
    json_object_object_add(json, key, json_object_new_double_s(number, formatted));
}

static json_object *build_result_json(const nm_replay_result_t *result)
{
    json_object *json = json_object_new_object();
    nm_json_add_int(json, "jobs", result->job_count);
    add_json_decimal(json, "bill", result->cost, 6);
    add_json_decimal(json, "mean_wait_s", compute_mean_wait_s(result), 1);
    nm_json_add_int(json, "longest_wait_s", result->max_wait_s);
    nm_json_add_int(json, "launches", result->launch_count);
    return json;
}

static void add_budgets_json(json_object *json, const GPtrArray *usages)
{
    json_object *array = nm_json_add_array(json, "budgets");
    NM_EACH (const nm_budget_usage_t, usage, usages) {
        json_object *object = nm_json_append_object(array);
        nm_json_add_string(object, "scope", nm_budget_scope_names[usage->scope]);
        nm_json_add_string(object, "name", usage->name);
        nm_json_add_money(object, "amount", usage->amount);
        nm_json_add_string(object, "period", nm_period_names[usage->period]);
        add_json_decimal(object, "max_share", usage->max_share, 4);
        nm_json_add_int(object, "waiting_periods", usage->waiting_period_count);
        if (usage->waiting_period_count)
            add_json_decimal(object, "mean_waiting_share", usage->mean_waiting_share, 4);
        else
            nm_json_add_string(object, "mean_waiting_share", NULL);
    }
}

static void print_json(const comparison_t *comparison)
{
    g_autoptr(json_object) json = build_result_json(comparison->nodemgr);
    add_json_decimal(json, "ideal", comparison->ideal_cost, 6);
    nm_json_add_string(json, "currency", comparison->config->currency);
    json_object_object_add(json, "stock_slurm", build_result_json(comparison->baseline));
    json_object *exclusions = json_object_new_object();
    nm_json_add_int(exclusions, "never_ran", comparison->never_ran_count);
    nm_json_add_int(exclusions, "no_size", comparison->no_size_count);
    nm_json_add_int(exclusions, "never_started",
                    comparison->blocked_count + comparison->baseline->job_count -
                        comparison->nodemgr->job_count);
    json_object_object_add(json, "left_out", exclusions);
    if (comparison->config->settings->budgets->len)
        add_budgets_json(json, comparison->nodemgr->budget_usages);
    nm_json_print_value(json);
}

static void add_summary_row(GPtrArray *rows, const char *policy, const nm_replay_result_t *result,
                            double ideal_cost)
{
    g_autofree char *ratio =
        ideal_cost > 0 ? g_strdup_printf("%.2f", result->cost / ideal_cost) : g_strdup("-");
    g_autofree char *row = g_strdup_printf(
        "%s|%" PRId64 "|%.2f|%s|%" PRId64 "|%s|%s", policy, result->job_count, result->cost, ratio,
        result->launch_count, nm_format_duration(llround(compute_mean_wait_s(result))).str,
        nm_format_duration(result->max_wait_s).str);
    g_ptr_array_add(rows, g_strsplit(row, "|", 0));
}

static GPtrArray *build_summary_rows(const comparison_t *comparison)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_ptr_array_add(
        rows, g_strsplit("Policy|Jobs|Bill|Over ideal|Launches|Mean wait|Longest wait", "|", 0));
    add_summary_row(rows, "nodemgr", comparison->nodemgr, comparison->ideal_cost);
    add_summary_row(rows, "stock Slurm", comparison->baseline, comparison->ideal_cost);
    return rows;
}

static void add_exclusion_note(GPtrArray *notes, int64_t count, const char *reason)
{
    if (count)
        g_ptr_array_add(notes,
                        g_strdup_printf("Excluded: %s %s.",
                                        nm_format_count_with_noun(count, "job").str, reason));
}

static GPtrArray *build_notes(const comparison_t *comparison)
{
    GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
    const char *currency = comparison->config->currency;
    double saving = comparison->baseline->cost - comparison->nodemgr->cost;
    if (comparison->nodemgr->job_count == comparison->baseline->job_count &&
        comparison->baseline->cost > 0)
        g_ptr_array_add(notes, g_strdup_printf("nodemgr costs %.2f %s (%.0f%%) %s than a model of "
                                               "Slurm's power saving without fleet limits.",
                                               fabs(saving), currency,
                                               100 * fabs(saving) / comparison->baseline->cost,
                                               saving < 0 ? "more" : "less"));
    g_ptr_array_add(
        notes, g_strdup_printf(
                   "The ideal cost, %.2f %s, covers only the requested resources of running jobs.",
                   comparison->ideal_cost, currency));
    add_exclusion_note(notes, comparison->never_ran_count, "that never ran in the log");
    add_exclusion_note(notes, comparison->no_size_count, "that no size can run");
    add_exclusion_note(notes, comparison->blocked_count,
                       "that a budget or burst_accounts never let start");
    add_exclusion_note(notes, comparison->baseline->job_count - comparison->nodemgr->job_count,
                       "that never started because of fleet limits or partitions");
    return notes;
}

static GPtrArray *build_budget_rows(const GPtrArray *usages)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_ptr_array_add(
        rows, g_strsplit("Budget|Amount|Highest use|Periods with waiting jobs|Mean use in those",
                         "|", 0));
    NM_EACH (const nm_budget_usage_t, usage, usages) {
        g_autofree char *name =
            usage->name ? nm_output_sanitize_string(*usage->name ? usage->name : "(none)") : NULL;
        char *row[] = {
            g_strjoin(" ", nm_budget_scope_names[usage->scope], name, NULL),
            g_strconcat(nm_format_money(usage->amount).str, "/", nm_period_names[usage->period],
                        NULL),
            g_strdup_printf("%.0f%%", 100 * usage->max_share),
            g_strdup(nm_format_count(usage->waiting_period_count).str),
            usage->waiting_period_count ? g_strdup_printf("%.0f%%", 100 * usage->mean_waiting_share)
                                        : g_strdup("-"),
            NULL,
        };
        g_ptr_array_add(rows, g_memdup2(row, sizeof row));
    }
    return rows;
}

static void print_budgets(const GPtrArray *rows)
{
    g_autoptr(nm_table_t) table = nm_table_new(
        NM_STYLE_ALIGNED, "BUDGET >AMOUNT >HIGHEST_USE >WAITING_PERIODS >USE_WHILE_WAITING");
    for (guint i = 1; i < rows->len; i++) {
        char **row = rows->pdata[i];
        nm_table_add_row(table, NULL, row[0], row[1], row[2], row[3], row[4]);
    }
    nm_table_print_rows(table, true);
    putchar('\n');
}

static void print_summary(const GPtrArray *rows, const GPtrArray *budget_rows,
                          const GPtrArray *notes)
{
    g_autoptr(nm_table_t) table = nm_table_new(
        NM_STYLE_ALIGNED, "POLICY >JOBS >BILL >OVER_IDEAL >LAUNCHES >MEAN_WAIT >LONGEST_WAIT");
    for (guint i = 1; i < rows->len; i++) {
        char **row = rows->pdata[i];
        nm_table_add_row(table, NULL, row[0], row[1], row[2], row[3], row[4], row[5], row[6]);
    }
    nm_table_print_rows(table, true);
    putchar('\n');
    if (budget_rows->len > 1)
        print_budgets(budget_rows);
    NM_EACH (const char, note, notes)
        nm_output_print_labeled_message("", NULL, "%s", note);
}

static bool write_reports(const simulate_options_t *options, const comparison_t *comparison,
                          int64_t sample_interval_s, GError **error)
{
    g_autoptr(GPtrArray) rows = build_summary_rows(comparison);
    g_autoptr(GPtrArray) budget_rows = build_budget_rows(comparison->nodemgr->budget_usages);
    g_autoptr(GPtrArray) notes = build_notes(comparison);
    if (options->json)
        print_json(comparison);
    else
        print_summary(rows, budget_rows, notes);
    if (!options->html_path)
        return true;

    g_autofree char *file_name = g_filename_display_basename(options->trace_path);
    g_autofree char *sanitized_name = nm_output_sanitize_string(file_name);
    g_autofree char *title = g_strconcat("What the jobs of ", sanitized_name, " would cost", NULL);
    g_autofree char *html = nm_html_report_render_page(
        &(nm_html_report_t){title, comparison->config->currency, rows, budget_rows, notes,
                            sample_interval_s, comparison->nodemgr, comparison->baseline});
    FILE *stream = fopen(options->html_path, "we");
    bool is_written = stream && fputs(html, stream) >= 0;
    if ((stream && fclose(stream) != 0) || !is_written)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%s: %s", options->html_path,
                    g_strerror(errno));
    return !*error;
}

static bool parse_delay(const char *option_name, const char *value, int64_t min_s, int64_t *delay_s,
                        GError **error)
{
    double seconds = (double)*delay_s;
    if ((value && !nm_quantity_parse_seconds(value, &seconds, error)) ||
        ((seconds < (double)min_s || seconds > MAX_DELAY_S) &&
         !nm_quantity_set_input_error(error, "'%s' is not between %" PRId64 "s and a day", value,
                                      min_s))) {
        g_prefix_error(error, "%s: ", option_name);
        return false;
    }
    *delay_s = llround(seconds);
    return true;
}

static int64_t choose_sample_interval_s(const GArray *jobs, int64_t boot_s)
{
    int64_t duration_s = 0;
    for (guint i = 0; i < jobs->len; i++) {
        const nm_trace_job_t *job = &g_array_index(jobs, nm_trace_job_t, i);
        duration_s = MAX(duration_s, job->submit_s + boot_s + job->runtime_s);
    }
    return MAX(duration_s / TARGET_SAMPLE_COUNT, 5);
}

static bool run_simulation(const simulate_options_t *options, const nm_config_t *config,
                           GError **error)
{
    g_autoptr(GTimer) timer = g_timer_new();
    progress_t progress = {timer, isatty(STDERR_FILENO), PROGRESS_DELAY_S};
    nm_replay_options_t replay_options = {.boot_s = 60,
                                          .min_billed_s = 60,
                                          .backfill_interval_s = 2,
                                          .on_progress = print_progress,
                                          .data = &progress};
    if (!parse_delay("--boot", options->boot, 0, &replay_options.boot_s, error) ||
        !parse_delay("--minimum-bill", options->minimum_bill, 0, &replay_options.min_billed_s,
                     error) ||
        !parse_delay("--backfill", options->backfill, 1, &replay_options.backfill_interval_s,
                     error))
        return false;
    if (replay_options.boot_s >= config->settings->boot_timeout_s)
        return nm_quantity_set_input_error(
            error, "--boot %s is not within timeouts.boot, %s; raise the timeout with --set",
            nm_format_duration(replay_options.boot_s).str,
            nm_format_duration(config->settings->boot_timeout_s).str);
    g_autoptr(nm_trace_t) trace = nm_trace_read_file(options->trace_path, error);
    if (!trace)
        return false;

    const GPtrArray *offers = config->settings->offers;
    int64_t no_size_count = nm_trace_fit_jobs_to_offers(trace, offers);
    replay_options.sample_interval_s = choose_sample_interval_s(trace->jobs, replay_options.boot_s);
    g_auto(nm_replay_result_t) nodemgr = {};
    bool succeeded = nm_replay_run_jobs(&replay_options, trace->jobs, config, &nodemgr, error);
    if (progress.is_terminal && progress.due_s > PROGRESS_DELAY_S)
        fputs("\033[K", stderr);
    if (!succeeded)
        return false;
    g_auto(nm_replay_result_t) baseline =
        nm_baseline_simulate_power_saving(&replay_options, nodemgr.allowed_jobs, offers);
    comparison_t comparison = {config,
                               &nodemgr,
                               &baseline,
                               nm_baseline_compute_ideal_cost(nodemgr.allowed_jobs, offers),
                               trace->never_ran_count,
                               no_size_count,
                               trace->jobs->len - nodemgr.allowed_jobs->len};
    return write_reports(options, &comparison, replay_options.sample_interval_s, error);
}

int nm_command_run_simulate(int argc, char **argv, GError **error)
{
    g_auto(simulate_options_t) options = {};
    const GOptionEntry entries[] = {
        {"trace", 0, 0, G_OPTION_ARG_FILENAME, &options.trace_path,
         "The job log: CSV, `sacct -P` output or SWF", "FILE"},
        {"boot", 0, 0, G_OPTION_ARG_STRING, &options.boot, "Boot time of a node (60s)", "TIME"},
        {"minimum-bill", 0, 0, G_OPTION_ARG_STRING, &options.minimum_bill,
         "Minimum billed time of a node (60s)", "TIME"},
        {"backfill", 0, 0, G_OPTION_ARG_STRING, &options.backfill, "Slurm's bf_interval (2s)",
         "TIME"},
        {"html", 0, 0, G_OPTION_ARG_FILENAME, &options.html_path,
         "Also write an HTML report with charts", "FILE"},
        NM_JSON_OPTION(&options.json),
        {},
    };
    g_auto(nm_config_options_t) config_options = {};
    nm_syntax_t syntax = {
        NULL, "Shows what a job log would cost and how long its jobs would wait. Launches nothing.",
        nm_config_options_init_entries(&config_options), entries};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    if (!options.trace_path) {
        nm_quantity_set_input_error(error, "missing option --trace FILE, the job log");
        return NM_ERROR_INPUT;
    }
    g_autoptr(nm_config_t) config = nm_config_options_load_config(&config_options, error);
    return config && run_simulation(&options, config, error) ? 0 : NM_ERROR_FAILED;
}
