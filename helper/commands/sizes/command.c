/* `nodemgr sizes`: lists the configured offers. */
#include "helper/base/program.h"
#include "helper/base/table.h"
#include "helper/commands/commands.h"
#include "helper/commands/config_options.h"
#include "helper/commands/helper_client.h"
#include "helper/commands/sizes/catalog_import.h"

#include <stdio.h>

static nm_short_string_t format_idle_timeout(const nm_offer_t *offer)
{
    if (offer->idle_s == NM_UNLIMITED)
        return (nm_short_string_t){"never"};
    return offer->idle_s == NM_IDLE_AUTO ? (nm_short_string_t){"auto"}
                                         : nm_format_duration(offer->idle_s);
}

static void add_offer_json(json_object *json, const nm_offer_t *offer)
{
    g_autofree char *gres = nm_gres_format_list(offer->gres);
    nm_json_add_string(json, "name", offer->size);
    nm_json_add_string(json, "offer", offer->id);
    nm_json_add_string(json, "type", offer->type);
    nm_json_add_string(json, "provider", offer->provider);
    nm_json_add_strings(json, "zones", offer->zones);
    nm_json_add_strings(json, "partitions", offer->partitions);
    nm_json_add_strings(json, "features", offer->features);
    nm_json_add_int(json, "cpus", offer->cpus);
    nm_json_add_int(json, "threads_per_core", offer->threads_per_core);
    nm_json_add_int(json, "memory_mib", offer->memory_mib);
    nm_json_add_int(json, "usable_mib", offer->usable_mib);
    nm_json_add_int(json, "disk_mib", offer->disk_mib);
    nm_json_add_int(json, "gpus", nm_gres_get_count(offer->gres, "gpu", NULL));
    nm_json_add_string(json, "gres", gres);
    nm_json_add_money(json, "price", offer->price);
    nm_json_add_money(json, "stopped_price", offer->stopped_price);
    nm_json_add_bool(json, "spot", offer->spot);
    nm_json_add_int(json, "priority", offer->priority);
    nm_json_add_int(json, "rank", offer->rank);
    nm_json_add_timestamp(json, "ends", offer->ends_s);
    nm_json_add_int(json, "min", offer->min);
    nm_json_add_int(json, "max", offer->max);
    nm_json_add_string(json, "idle", format_idle_timeout(offer).str);
    nm_json_add_bool(json, "stop_when_idle", offer->stop_when_idle);
    nm_json_add_string(json, "digest", offer->digest);
}

static void print_json(const nm_settings_t *settings)
{
    g_autoptr(json_object) json = json_object_new_object();
    json_object *sizes = nm_json_add_array(json, "sizes");
    NM_EACH (const nm_offer_t, offer, settings->offers)
        add_offer_json(nm_json_append_object(sizes), offer);
    nm_json_print_value(json);
}

/* Returns the MORE column: the attributes of OFFER that differ from their defaults. */
static char *format_optional_attributes(const nm_offer_t *offer, const nm_settings_t *settings)
{
    g_autoptr(GString) attributes = g_string_new(NULL);
    g_autofree char *gres = nm_gres_format_list(offer->gres);
    g_autofree char *partitions = g_strjoinv(",", offer->partitions);
    if (!g_str_equal(offer->type, offer->size))
        g_string_append_printf(attributes, " type=%s", offer->type);
    if (*gres)
        g_string_append_printf(attributes, " %s", gres);
    if (offer->disk_mib)
        g_string_append_printf(attributes, " disk=%s", nm_format_mib(offer->disk_mib).str);
    if (offer->spot)
        g_string_append(attributes, " spot");
    if (offer->rank)
        g_string_append_printf(attributes, " choice=%" G_GINT64_FORMAT, offer->rank);
    if (offer->priority)
        g_string_append_printf(attributes, " priority=%" G_GINT64_FORMAT, offer->priority);
    if (offer->stop_when_idle)
        g_string_append(attributes, " stops");
    if (offer->ends_s)
        g_string_append_printf(attributes, " ends=%s", nm_format_timestamp(offer->ends_s).str);
    if (settings->partitions->len > 1)
        g_string_append_printf(attributes, " partitions=%s", partitions);
    return g_strchug(g_strdup(attributes->str));
}

static void print_table(const nm_settings_t *settings)
{
    g_autoptr(nm_table_t) table =
        nm_table_new(NM_STYLE_ALIGNED, "SIZE >CPUS >MEMORY >USABLE PRICE/H >MIN >MAX IDLE MORE");
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        g_autofree char *attributes = format_optional_attributes(offer, settings);
        nm_table_add_row(table, NULL, offer->size, nm_format_count(offer->cpus).str,
                         nm_format_mib(offer->memory_mib).str, nm_format_mib(offer->usable_mib).str,
                         nm_format_money(offer->price).str, nm_format_count(offer->min).str,
                         nm_format_count(offer->max).str, format_idle_timeout(offer).str,
                         attributes);
    }
    nm_table_print_rows(table, true);
}

int nm_command_run_sizes(int argc, char **argv, GError **error)
{
    gboolean as_json = false;
    g_autofree char *provider = NULL;
    g_autofree char *output_path = NULL;
    const GOptionEntry entries[] = {
        NM_JSON_OPTION(&as_json),
        {"import", 0, 0, G_OPTION_ARG_STRING, &provider,
         "Print a catalog of PROVIDER's machine types and prices", "PROVIDER"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output_path, "Save that catalog as FILE",
         "FILE"},
        {},
    };
    g_auto(nm_config_options_t) config_options = {};
    nm_syntax_t syntax = {
        NULL,
        "Lists the sizes that can be launched. Without files, lists those of the running\n "
        "helper, with the resources that it has measured on real nodes.",
        nm_config_options_init_entries(&config_options), entries};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    if (provider ? as_json : !!output_path) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "--import takes --output, but not --json");
        return NM_ERROR_INPUT;
    }
    if (provider) {
        config_options.providers_only = true;
        g_autoptr(nm_config_t) config = nm_config_options_load_config(&config_options, error);
        return config && nm_sizes_import_catalog(config, provider, output_path, error)
                   ? 0
                   : (*error)->code;
    }

    g_autoptr(nm_settings_t) helper_settings =
        nm_config_options_has_values(&config_options)
            ? NULL
            : nm_helper_send_query("settings", NULL, &nm_settings_schema, NULL);
    g_autoptr(nm_config_t) config =
        helper_settings ? NULL : nm_config_options_load_config(&config_options, error);
    if (!helper_settings && !config)
        return NM_ERROR_INPUT;
    (as_json ? print_json : print_table)(helper_settings ? helper_settings : config->settings);
    if (config && !as_json)
        nm_config_print_notes(config);
    return 0;
}
