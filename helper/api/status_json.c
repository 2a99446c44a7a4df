#include "helper/api/status_json.h"

#include "helper/api/budget_balance.h"
#include "helper/api/hold_status.h"
#include "helper/api/pending_jobs_json.h"
#include "helper/base/output.h"

#include <stdio.h>

void nm_status_json_print_nodes(const nm_status_t *status)
{
    const char *separator = "";
    fputs("\"nodes\":[", stdout);
    NM_EACH (const nm_instance_t, instance, status->instances) {
        g_autoptr(json_object) node = json_object_new_object();
        nm_json_add_string(node, "name", instance->name ?: "");
        nm_json_add_string(node, "size", instance->size);
        nm_json_add_string(node, "state", nm_state_names[instance->state]);
        nm_json_add_money(node, "price", instance->price);
        nm_json_add_string(node, "offer", instance->offer);
        nm_json_add_string(node, "provider", instance->provider);
        nm_json_add_string(node, "zone", instance->zone);
        nm_json_add_string(node, "address", instance->address);
        nm_json_add_timestamp(node, "since", instance->state_since_s);
        nm_json_add_string(node, "cause", instance->state_reason);
        nm_json_add_bool(node, "outdated", instance->outdated);
        nm_json_add_bool(node, "kept", instance->deletion_protected);
        printf("%s%s", separator, nm_json_format_value(node));
        separator = ",";
    }
    putchar(']');
}

void nm_status_json_add_health(json_object *json, const nm_status_t *status)
{
    nm_json_add_bool(json, "healthy", !*status->problems);
    nm_json_add_strings(json, "problems", status->problems);
    nm_json_add_bool(json, "active", status->active);
    nm_json_add_int(json, "age_s",
                    status->last_pass_s ? status->now_s - status->last_pass_s : NM_UNLIMITED);
    nm_json_add_string(json, "config_error", status->config_error);
    nm_json_add_string(json, "paused", status->pause_reason);
    nm_json_add_string(json, "frozen", status->freeze_reason);
}

static void add_costs(json_object *json, const nm_status_t *status)
{
    nm_json_add_string(json, "currency", status->currency);
    nm_json_add_money(json, "price_per_hour", status->price);
    nm_json_add_money(json, "max_price_per_hour", status->max_price);
    nm_json_add_money(json, "spent", status->spent);
    nm_json_add_money(json, "spent_today", status->spent_today);
    nm_json_add_money(json, "spent_this_month", status->spent_this_month);

    json_object *budget = status->budget_period ? json_object_new_object() : NULL;
    json_object_object_add(json, "budget", budget);
    if (!budget)
        return;
    nm_json_add_string(budget, "period", status->budget_period);
    nm_json_add_money(budget, "amount", status->budget);
    nm_json_add_money(budget, "spent", status->budget_spent);
    nm_json_add_timestamp(budget, "ends", status->budget_ends_s);
    nm_json_add_timestamp(budget, "runs_out", status->budget_exhausted_s);
    nm_json_add_money(budget, "worst_overrun",
                      status->overrun_unbounded ? NM_UNLIMITED : status->worst_overrun);
    nm_json_add_bool(budget, "unbounded", status->overrun_unbounded);
}

void nm_status_json_add_budgets(json_object *json, const nm_status_t *status)
{
    json_object *budgets = nm_json_add_array(json, "budgets");
    NM_EACH (const nm_budget_balance_t, balance, status->budgets) {
        json_object *entry = nm_json_append_object(budgets);
        nm_json_add_string(entry, "scope", nm_budget_scope_names[balance->scope]);
        nm_json_add_string(entry, "name", balance->name);
        nm_json_add_bool(entry, "default", balance->is_default);
        nm_json_add_string(entry, "period", nm_period_names[balance->period]);
        nm_json_add_money(entry, "amount", balance->amount);
        nm_json_add_money(entry, "granted", balance->granted);
        nm_json_add_money(entry, "spent", balance->spent);
        nm_json_add_money(entry, "committed", balance->committed);
        nm_json_add_money(entry, "available", nm_budget_balance_get_available_amount(balance));
        nm_json_add_timestamp(entry, "ends", balance->end_s);
    }
}

static void add_providers(json_object *json, const nm_status_t *status)
{
    json_object *providers = nm_json_add_array(json, "providers");
    NM_EACH (const nm_provider_status_t, provider, status->providers) {
        json_object *entry = nm_json_append_object(providers);
        nm_json_add_string(entry, "name", provider->name);
        nm_json_add_timestamp(entry, "listed", provider->listed_s);
        nm_json_add_string(entry, "error", provider->error);
        nm_json_add_timestamp(entry, "at", provider->error ? provider->error_s : 0);
        nm_json_add_timestamp(entry, "retry", provider->retry_s);
        nm_json_add_int(entry, "calls", provider->call_count);
        nm_json_add_int(entry, "failures", provider->failure_count);
    }
}

static void add_backoffs(json_object *json, const nm_status_t *status)
{
    json_object *offer_backoffs = nm_json_add_array(json, "backoffs");
    NM_EACH (const nm_offer_backoff_t, backoff, status->offer_backoffs) {
        json_object *entry = nm_json_append_object(offer_backoffs);
        nm_json_add_string(entry, "offer", backoff->offer);
        nm_json_add_string(entry, "zone", backoff->zone);
        nm_json_add_string(entry, "kind", nm_failure_type_names[backoff->failure_type]);
        nm_json_add_string(entry, "message", backoff->message);
        nm_json_add_timestamp(entry, "at", backoff->failed_s);
        nm_json_add_timestamp(entry, "retry", backoff->until_s);
        nm_json_add_int(entry, "strikes", backoff->failure_count);
    }
    json_object *job_backoffs = nm_json_add_array(json, "refusals");
    NM_EACH (const nm_job_backoff_t, backoff, status->job_backoffs) {
        json_object *entry = nm_json_append_object(job_backoffs);
        nm_json_add_string(entry, "message", backoff->message);
        nm_json_add_timestamp(entry, "retry", backoff->until_s);
        nm_json_add_int(entry, "strikes", backoff->failure_count);
    }
}

void nm_status_json_add_holds(json_object *json, const nm_status_t *status)
{
    json_object *holds = nm_json_add_array(json, "holds");
    NM_EACH (const nm_hold_t, hold, status->holds) {
        json_object *hold_json = nm_json_append_object(holds);
        nm_json_add_string(hold_json, "name", hold->name);
        nm_json_add_string(hold_json, "partition", hold->partition);
        json_object *bundles = nm_json_add_array(hold_json, "bundles");
        NM_EACH (const nm_bundle_t, bundle, hold->bundles) {
            json_object *bundle_json = nm_json_append_object(bundles);
            g_autofree char *gres = nm_gres_format_list(bundle->gres);
            nm_json_add_int(bundle_json, "count", bundle->count);
            nm_json_add_int(bundle_json, "cpus", bundle->cpus);
            nm_json_add_int(bundle_json, "memory_mib", bundle->memory_mib);
            nm_json_add_string(bundle_json, "gres", gres);
        }
        nm_json_add_strings(hold_json, "with", hold->with_features);
        nm_json_add_strings(hold_json, "without", hold->without_features);
        nm_json_add_string(hold_json, "strategy", nm_strategy_names[hold->strategy]);
        nm_json_add_timestamp(hold_json, "until", hold->until_s);
        nm_json_add_string(hold_json, "until_job",
                           hold->until_job ? nm_format_count(hold->until_job).str : NULL);
        nm_json_add_bool(hold_json, "met", !nm_hold_get_unmet_reason(status, hold));
        nm_json_add_string(hold_json, "message", nm_hold_get_unmet_reason(status, hold));
    }
}

void nm_status_json_print_document(const nm_status_t *status)
{
    g_autoptr(json_object) json = json_object_new_object();
    nm_json_add_string(json, "cluster", status->cluster);
    nm_json_add_string(json, "version", status->version);
    nm_json_add_timestamp(json, "now", status->now_s);
    nm_status_json_add_health(json, status);
    add_costs(json, status);
    nm_status_json_add_budgets(json, status);
    nm_json_add_int(json, "edited_jobs", status->edited_job_count);
    nm_json_add_int(json, "created", status->created_count);
    nm_json_add_int(json, "destroyed", status->destroyed_count);
    nm_json_add_int(json, "max_nodes", status->max_nodes);
    add_providers(json, status);
    add_backoffs(json, status);
    nm_status_json_add_holds(json, status);
    nm_json_add_bool(json, "nodes_hidden", status->nodes_hidden);
    nm_json_print_unterminated_object(json);
    nm_status_json_print_nodes(status);
    putchar(',');
    nm_pending_jobs_print_json_member(status->pending_groups, NULL);
}
