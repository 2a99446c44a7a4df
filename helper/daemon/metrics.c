#include "helper/daemon/metrics.h"

#include "helper/api/budget_balance.h"

#include <math.h>

typedef struct {
    GString *output;
    const char *name; /* the metric family that is being written */
    bool includes_user_names;
} metrics_writer_t;

static void begin_family(metrics_writer_t *writer, const char *name, const char *help)
{
    writer->name = name;
    g_string_append_printf(writer->output, "# HELP nodemgr_%s %s\n# TYPE nodemgr_%s %s\n", name,
                           help, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

/* Appends VALUE in double quotes. Percent-encodes quotes, backslashes, '%' and every byte that is
 * not printable ASCII, so that distinct values remain distinct. */
static void append_label_value(GString *output, const char *value)
{
    g_string_append_c(output, '"');
    for (const char *c = value; *c; c++) {
        if (g_ascii_isprint(*c) && !strchr("\"\\%", *c))
            g_string_append_c(output, *c);
        else
            g_string_append_printf(output, "%%%02X", (unsigned char)*c);
    }
    g_string_append_c(output, '"');
}

/* The variadic arguments are pairs of label name and value. Values are escaped, because they may
 * come from a cloud's tags or a job's account. */
static void write_sample(metrics_writer_t *writer, double value, ...) G_GNUC_NULL_TERMINATED;
static void write_sample(metrics_writer_t *writer, double value, ...)
{
    GString *output = writer->output;
    g_string_append_printf(output, "nodemgr_%s", writer->name);
    int label_count = 0;
    va_list pairs;
    va_start(pairs, value);
    for (const char *label; (label = va_arg(pairs, const char *)); label_count++) {
        g_string_append_printf(output, "%c%s=", label_count ? ',' : '{', label);
        append_label_value(output, va_arg(pairs, const char *) ?: "");
    }
    va_end(pairs);
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(output, "%s %s\n", label_count ? "}" : "",
                           isinf(value) ? "+Inf"
                                        : g_ascii_formatd(number, sizeof number, "%.15g", value));
}

static void write_metric(metrics_writer_t *writer, const char *name, double value, const char *help)
{
    begin_family(writer, name, help);
    write_sample(writer, value, NULL);
}

static void write_health_metrics(metrics_writer_t *writer, const nm_status_t *status)
{
    begin_family(writer, "info",
                 "The release, the cluster, and the currency of all prices and costs.");
    write_sample(writer, 1, "version", status->version, "cluster", status->cluster, "currency",
                 status->currency, NULL);
    write_metric(writer, "active", status->active,
                 "1 if this helper is active and manages the fleet.");
    write_metric(writer, "problems", g_strv_length(status->problems),
                 "Problems that status shows.");
    write_metric(writer, "config_broken", !!status->config_error,
                 "1 while the configuration is invalid.");
}

static void write_fleet_metrics(metrics_writer_t *writer, const nm_status_t *status)
{
    write_metric(writer, "paused", !!status->pause_reason, "1 while launches are paused.");
    write_metric(writer, "frozen", !!status->freeze_reason,
                 "1 while launches and deletions are suspended.");
    write_metric(writer, "last_pass_timestamp_seconds", status->last_pass_s,
                 "When Slurm was last read.");
    begin_family(writer, "instances", "Instances that may cost money.");
    NM_EACH (const nm_instance_count_t, instance_count, status->instance_counts)
        write_sample(writer, instance_count->count, "size", instance_count->size, "state",
                     nm_state_names[instance_count->state], NULL);
    write_metric(writer, "max_nodes",
                 status->max_nodes == NM_UNLIMITED ? HUGE_VAL : status->max_nodes,
                 "The fleet's node limit.");
    write_metric(writer, "instances_created_total", status->created_count,
                 "Instances created or adopted.");
    write_metric(writer, "instances_destroyed_total", status->destroyed_count,
                 "Instances confirmed destroyed.");
    write_metric(writer, "boot_seconds", status->boot_s,
                 "The typical time from request to joining Slurm.");
    write_metric(writer, "holds", status->holds->len, "Active capacity holds.");
    write_metric(writer, "holds_unmet", status->unmet_holds->len, "Holds that lack capacity.");

    write_metric(writer, "edited_jobs", status->edited_job_count,
                 "Pending jobs with a restriction or a comment from nodemgr.");

    begin_family(writer, "waiting_jobs", "Pending jobs and array tasks, by pending reason.");
    for (nm_reason_t reason = 0; nm_reason_names[reason]; reason++) {
        int64_t count = 0;
        NM_EACH (const nm_pending_group_t, group, status->pending_groups)
            count += group->reason == reason ? group->count : 0;
        write_sample(writer, count, "reason", nm_reason_names[reason], NULL);
    }
    begin_family(writer, "backoffs", "Active backoffs of an offer or a zone.");
    for (nm_failure_type_t failure_type = 0; nm_failure_type_names[failure_type]; failure_type++) {
        int count = 0;
        NM_EACH (const nm_offer_backoff_t, backoff, status->offer_backoffs)
            count += backoff->failure_type == failure_type && backoff->until_s > status->now_s;
        write_sample(writer, count, "cause", nm_failure_type_names[failure_type], NULL);
    }
}

static void write_cost_metrics(metrics_writer_t *writer, const nm_status_t *status)
{
    write_metric(writer, "price_per_hour", nm_money_to_double(status->price),
                 "The fleet's current hourly price.");
    write_metric(writer, "max_price_per_hour",
                 status->max_price == NM_UNLIMITED ? HUGE_VAL
                                                   : nm_money_to_double(status->max_price),
                 "The fleet's hourly price limit.");
    write_metric(writer, "spent_total", nm_money_to_double(status->spent),
                 "Total cost since the ledger was created.");
    if (!status->budget_period)
        return;
    write_metric(writer, "budget", nm_money_to_double(status->budget),
                 "The budget for this day or month.");
    write_metric(writer, "budget_spent", nm_money_to_double(status->budget_spent),
                 "Spent in that period.");
    write_metric(writer, "budget_worst_overrun",
                 status->overrun_unbounded ? HUGE_VAL : nm_money_to_double(status->worst_overrun),
                 "The overrun if every running job lasted to its time limit.");
}

static void write_balance_sample(metrics_writer_t *writer, const nm_budget_balance_t *balance,
                                 nm_money_t amount)
{
    if (balance->scope != NM_SCOPE_USER || writer->includes_user_names)
        write_sample(writer, nm_money_to_double(amount), "scope",
                     nm_budget_scope_names[balance->scope], "name", balance->name, "period",
                     nm_period_names[balance->period], NULL);
}

static void write_budget_metrics(metrics_writer_t *writer, const nm_status_t *status)
{
    if (!status->budgets->len)
        return;
    begin_family(writer, "scoped_budget", "Each budget for this day or month, with its grants.");
    NM_EACH (const nm_budget_balance_t, balance, status->budgets)
        write_balance_sample(writer, balance, balance->amount + balance->granted);
    begin_family(writer, "scoped_budget_spent", "Spent in that period.");
    NM_EACH (const nm_budget_balance_t, balance, status->budgets)
        write_balance_sample(writer, balance, balance->spent);
    begin_family(writer, "scoped_budget_committed",
                 "The most that admitted jobs can still cost in that period.");
    NM_EACH (const nm_budget_balance_t, balance, status->budgets)
        write_balance_sample(writer, balance, balance->committed);
    begin_family(writer, "budgets_exhausted", "Budgets that are entirely spent or committed.");
    for (nm_budget_scope_t scope = 0; nm_budget_scope_names[scope]; scope++) {
        int count = 0;
        NM_EACH (const nm_budget_balance_t, balance, status->budgets)
            count += balance->scope == scope && !nm_budget_balance_get_available_amount(balance);
        write_sample(writer, count, "scope", nm_budget_scope_names[scope], NULL);
    }
}

static void write_provider_metrics(metrics_writer_t *writer, const nm_status_t *status)
{
    static const struct {
        const char *name;
        size_t offset;
        const char *help;
    } families[] = {
        {"provider_listed_timestamp_seconds", offsetof(nm_provider_status_t, listed_s),
         "When the provider was last listed in full."},
        {"provider_calls_total", offsetof(nm_provider_status_t, call_count),
         "Calls to the provider."},
        {"provider_failures_total", offsetof(nm_provider_status_t, failure_count),
         "Calls that failed."},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        begin_family(writer, families[i].name, families[i].help);
        NM_EACH (nm_provider_status_t, provider, status->providers)
            write_sample(writer, G_STRUCT_MEMBER(int64_t, provider, families[i].offset), "provider",
                         provider->name, NULL);
    }
}

char *nm_metrics_format_status(const nm_status_t *status, bool include_user_names)
{
    metrics_writer_t writer = {.output = g_string_new(NULL),
                               .includes_user_names = include_user_names};
    write_health_metrics(&writer, status);
    if (status->active) {
        write_fleet_metrics(&writer, status);
        write_cost_metrics(&writer, status);
        write_budget_metrics(&writer, status);
        write_provider_metrics(&writer, status);
    }
    return g_string_free(writer.output, false);
}
