#include "helper/commands/hold/list.h"

#include "helper/api/hold_status.h"
#include "helper/api/status_json.h"
#include "helper/base/table.h"
#include "helper/commands/helper_client.h"

#include <stdio.h>

static char *describe_hold(const nm_hold_t *hold, const char *unmet_reason)
{
    GString *description = g_string_new(NULL);
    NM_EACH (const nm_bundle_t, bundle, hold->bundles) {
        g_autofree char *gres = nm_gres_format_list(bundle->gres);
        g_string_append_printf(description, "%" G_GINT64_FORMAT " x (%s", bundle->count,
                               nm_format_count_with_noun(bundle->cpus, "CPU").str);
        if (bundle->memory_mib)
            g_string_append_printf(description, ", %s", nm_format_mib(bundle->memory_mib).str);
        g_string_append_printf(description, "%s%s), ", *gres ? ", " : "", gres);
    }
    g_string_append(description, nm_strategy_names[hold->strategy]);
    if (hold->partition)
        g_string_append_printf(description, ", in %s", hold->partition);
    for (char **feature = hold->with_features; *feature; feature++)
        g_string_append_printf(description, ", with %s", *feature);
    for (char **feature = hold->without_features; *feature; feature++)
        g_string_append_printf(description, ", without %s", *feature);
    if (hold->until_job)
        g_string_append_printf(description, ", until job %" G_GINT64_FORMAT " ends",
                               hold->until_job);
    if (unmet_reason)
        g_string_append_printf(description, "; %s", unmet_reason);
    return g_string_free(description, false);
}

static void print_table(const nm_status_t *status)
{
    g_autoptr(nm_table_t) table = nm_table_new(NM_STYLE_ALIGNED, "HOLD MET ENDS WHAT");
    NM_EACH (const nm_hold_t, hold, status->holds) {
        const char *unmet_reason = nm_hold_get_unmet_reason(status, hold);
        g_autofree char *description = describe_hold(hold, unmet_reason);
        nm_table_add_row(table, unmet_reason ? NM_COLOR_YELLOW : NULL, hold->name,
                         unmet_reason ? "no" : "yes",
                         hold->until_s ? nm_format_timestamp(hold->until_s).str : "-", description);
    }
    if (!nm_table_print_rows(table, true))
        puts("There are no holds.");
}

void nm_hold_print_list(bool as_json, GError **error)
{
    g_autoptr(nm_status_t) status = nm_helper_get_active_status(NULL, error);
    if (!status)
        return;
    if (as_json) {
        g_autoptr(json_object) json = json_object_new_object();
        nm_status_json_add_holds(json, status);
        nm_json_print_value(json);
    } else {
        print_table(status);
    }
}
