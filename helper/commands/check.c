/* `nodemgr check`: validates the configuration. */
#include "helper/base/output.h"
#include "helper/base/program.h"
#include "helper/commands/commands.h"
#include "helper/commands/config_options.h"
#include "helper/config/price_check.h"

#include <stdio.h>

static guint count_sizes(const nm_settings_t *settings)
{
    g_autoptr(GHashTable) sizes = g_hash_table_new(g_str_hash, g_str_equal);
    NM_EACH (const nm_offer_t, offer, settings->offers)
        g_hash_table_add(sizes, offer->size);
    return g_hash_table_size(sizes);
}

static void add_budgets_json(json_object *json, const nm_settings_t *settings)
{
    json_object *budgets = nm_json_add_array(json, "budgets");
    NM_EACH (const nm_budget_t, budget, settings->budgets) {
        json_object *entry = nm_json_append_object(budgets);
        nm_json_add_string(entry, "scope", nm_budget_scope_names[budget->scope]);
        nm_json_add_string(entry, "name", budget->name);
        nm_json_add_money(entry, "amount", budget->amount);
        nm_json_add_string(entry, "period",
                           budget->amount == NM_UNLIMITED ? NULL : nm_period_names[budget->period]);
    }
}

static void print_json(const nm_config_t *config, const GError *error)
{
    g_autoptr(json_object) json = json_object_new_object();
    nm_json_add_bool(json, "ok", config);
    nm_json_add_string(json, "error", error ? error->message : NULL);
    if (config) {
        nm_json_add_int(json, "sizes", count_sizes(config->settings));
        nm_json_add_int(json, "offers", config->settings->offers->len);
        add_budgets_json(json, config->settings);
        json_object *notes = nm_json_add_array(json, "notes");
        NM_EACH (const char, note, config->notes)
            json_object_array_add(notes, json_object_new_string(note));
    }
    nm_json_print_value(json);
}

static void print_fleet_limits(const nm_config_t *config)
{
    const nm_settings_t *settings = config->settings;
    g_autoptr(GString) limits = g_string_new(NULL);
    if (settings->max_nodes != NM_UNLIMITED)
        g_string_append_printf(limits, ", %s",
                               nm_format_count_with_noun(settings->max_nodes, "node").str);
    if (settings->max_price != NM_UNLIMITED)
        g_string_append_printf(limits, ", %s %s/h", nm_format_money(settings->max_price).str,
                               config->currency);
    if (settings->max_job_price != NM_UNLIMITED)
        g_string_append_printf(limits, ", %s %s/h for one job",
                               nm_format_money(settings->max_job_price).str, config->currency);
    const nm_budget_t *budget = nm_budgets_find_entry(settings->budgets, NM_SCOPE_FLEET, NULL);
    if (budget)
        g_string_append_printf(limits, ", %s %s a %s", nm_format_money(budget->amount).str,
                               config->currency, nm_period_names[budget->period]);
    printf("Limits: %s.\n", limits->len ? limits->str + 2 : "none");
}

static void print_scoped_budgets(const nm_config_t *config)
{
    NM_EACH (const nm_budget_t, budget, config->settings->budgets) {
        if (budget->scope == NM_SCOPE_FLEET)
            continue;
        const char *scope = nm_budget_scope_names[budget->scope];
        g_autofree char *name = nm_output_sanitize_string(budget->name);
        if (g_str_equal(name, NM_DEFAULT_BUDGET_NAME))
            printf("Default budget of each %s: ", scope);
        else
            printf("Budget of %s %s: ", scope, name);
        if (budget->amount == NM_UNLIMITED)
            puts("unlimited.");
        else
            printf("%s %s a %s.\n", nm_format_money(budget->amount).str, config->currency,
                   nm_period_names[budget->period]);
    }
}

static void print_summary(const nm_config_t *config)
{
    printf("The configuration is valid: %s in %s, %s, %s.\n",
           nm_format_count_with_noun(count_sizes(config->settings), "size").str,
           nm_format_count_with_noun(config->settings->offers->len, "offer").str,
           nm_format_count_with_noun(config->settings->partitions->len, "partition").str,
           nm_format_count_with_noun(config->providers->len, "provider").str);
    print_fleet_limits(config);
    print_scoped_budgets(config);
    nm_config_print_notes(config);
}

int nm_command_run_check(int argc, char **argv, GError **error)
{
    gboolean as_json = false;
    const GOptionEntry entries[] = {NM_JSON_OPTION(&as_json), {}};
    g_auto(nm_config_options_t) config_options = {};
    nm_syntax_t syntax = {NULL, "Checks nodemgr.conf, the sizes and their catalogs.",
                          nm_config_options_init_entries(&config_options), entries};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;

    g_autoptr(nm_config_t) config = nm_config_options_load_config(&config_options, error);
    if (config)
        nm_price_check_add_notes(config->settings, config->notes);
    if (as_json)
        print_json(config, *error);
    else if (config)
        print_summary(config);
    return 0;
}
