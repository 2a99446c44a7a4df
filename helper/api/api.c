#include "helper/api/api.h"

// clang-format off
NM_DEFINE_SCHEMA(query, "query",
    NM_FIELD(query, BOOL, include_nodes, "nodes"),
    NM_FIELD(query, BOOL, include_jobs, "jobs"),
    NM_FIELD(query, BOOL, include_plan, "plan"),
    NM_FIELD(query, STRING, job, "job"),
    NM_FIELD(query, STRING, account, "account"),
    NM_FIELD(query, INT, from_s, "from_s"),
    NM_FIELD(query, INT, to_s, "to_s"),
    NM_FIELD(query, INT, limit, "limit"),
    NM_FIELD(query, ENUM, group_by, "by", .detail = nm_grouping_names),
    NM_FIELD(query, STRING, name, "name"),
    NM_FIELD(query, STRING, reason, "reason"),
    NM_FIELD(query, BOOL, undo, "undo"),
    NM_FIELD(query, ENUM, scope, "scope", .detail = nm_budget_scope_names),
    NM_FIELD(query, INT, amount, "amount"));

NM_DEFINE_SCHEMA(instance_count, "tally",
    NM_FIELD(instance_count, STRING, size, "size"),
    NM_FIELD(instance_count, ENUM, state, "state", .detail = nm_state_names),
    NM_FIELD(instance_count, INT, count, "count"),
    NM_FIELD(instance_count, INT, outdated, "outdated"),
    NM_FIELD(instance_count, INT, price, "price"));

NM_DEFINE_SCHEMA(provider_status, "contact",
    NM_FIELD(provider_status, STRING, name, "name"),
    NM_FIELD(provider_status, INT, listed_s, "listed_s"),
    NM_FIELD(provider_status, STRING, error, "error"),
    NM_FIELD(provider_status, INT, error_s, "error_s"),
    NM_FIELD(provider_status, INT, retry_s, "retry_s"),
    NM_FIELD(provider_status, INT, call_count, "calls"),
    NM_FIELD(provider_status, INT, failure_count, "failures"));

NM_DEFINE_SCHEMA(budget_balance, "budget_balance",
    NM_FIELD(budget_balance, ENUM, scope, "scope", .detail = nm_budget_scope_names),
    NM_FIELD(budget_balance, STRING, name, "name"),
    NM_FIELD(budget_balance, BOOL, is_default, "is_default"),
    NM_FIELD(budget_balance, ENUM, period, "period", .detail = nm_period_names),
    NM_FIELD(budget_balance, INT, amount, "amount"),
    NM_FIELD(budget_balance, INT, granted, "granted"),
    NM_FIELD(budget_balance, INT, spent, "spent"),
    NM_FIELD(budget_balance, INT, committed, "committed"),
    NM_FIELD(budget_balance, INT, end_s, "end_s"));

NM_DEFINE_SCHEMA(status, "status",
    NM_FIELD(status, INT, now_s, "now_s"),
    NM_FIELD(status, STRING, version, "version"),
    NM_FIELD(status, STRING, cluster, "cluster"),
    NM_FIELD(status, STRING, currency, "currency"),
    NM_FIELD(status, STRV, problems, "problems"),
    NM_FIELD(status, STRING, config_error, "config_error"),
    NM_FIELD(status, BOOL, active, "active"),
    NM_FIELD(status, INT, last_pass_s, "pass_s"),
    NM_FIELD(status, STRING, pause_reason, "paused"),
    NM_FIELD(status, STRING, freeze_reason, "frozen"),
    NM_FIELD(status, BOOL, nodes_hidden, "nodes_hidden"),
    NM_FIELD(status, LIST, providers, "contacts", .detail = &nm_provider_status_schema),
    NM_FIELD(status, LIST, instance_counts, "tallies", .detail = &nm_instance_count_schema),
    NM_FIELD(status, LIST, instances, "instances", .detail = &nm_instance_schema),
    NM_FIELD(status, LIST, pending_groups, "waiting", .detail = &nm_pending_group_schema),
    NM_FIELD(status, LIST, planned_nodes, "planned", .detail = &nm_planned_node_schema),
    NM_FIELD(status, LIST, offer_backoffs, "backoffs", .detail = &nm_offer_backoff_schema),
    NM_FIELD(status, LIST, job_backoffs, "refusals", .detail = &nm_job_backoff_schema),
    NM_FIELD(status, LIST, holds, "holds", .detail = &nm_hold_schema),
    NM_FIELD(status, LIST, unmet_holds, "unmet_holds", .detail = &nm_pending_group_schema),
    NM_FIELD(status, LIST, budgets, "budgets", .detail = &nm_budget_balance_schema),
    NM_FIELD(status, INT, edited_job_count, "edited_job_count"),
    NM_FIELD(status, INT, price, "price"),
    NM_FIELD(status, INT, max_price, "max_price"),
    NM_FIELD(status, INT, max_nodes, "max_nodes"),
    NM_FIELD(status, INT, boot_s, "boot_s"),
    NM_FIELD(status, INT, spent, "spent"),
    NM_FIELD(status, INT, created_count, "created"),
    NM_FIELD(status, INT, destroyed_count, "destroyed"),
    NM_FIELD(status, INT, spent_today, "spent_today"),
    NM_FIELD(status, INT, spent_this_month, "spent_this_month"),
    NM_FIELD(status, STRING, budget_period, "budget_period"),
    NM_FIELD(status, INT, budget, "budget"),
    NM_FIELD(status, INT, budget_spent, "budget_spent"),
    NM_FIELD(status, INT, budget_ends_s, "budget_ends_s"),
    NM_FIELD(status, INT, budget_exhausted_s, "budget_out_s"),
    NM_FIELD(status, INT, worst_overrun, "worst_overrun"),
    NM_FIELD(status, BOOL, overrun_unbounded, "unbounded"));
// clang-format on

void nm_status_add_problem(nm_status_t *status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **existing = status->problems; *existing; existing++)
        g_strv_builder_add(builder, *existing);
    g_strv_builder_add(builder, problem);
    g_strfreev(status->problems);
    status->problems = g_strv_builder_end(builder);
}
