#include "helper/drivers/local/faults.h"

static char *build_fault_path(const nm_fault_scope_t *scope, const char *name,
                              const char *qualifier)
{
    return g_strconcat(scope->sandbox, "/faults/", name, *qualifier ? "@" : "", qualifier, NULL);
}

static bool read_number(const char *path, double *number)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;
    *number = g_ascii_strtod(text, NULL);
    return true;
}

/* Sets VALUE from the most specific fault file for NAME in SCOPE or, if there is none, from
 * SCOPE->options. Returns the fault file path that identifies the setting, even if that file does
 * not exist. Returns NULL if NAME is not set. */
static char *find_setting(const nm_fault_scope_t *scope, const char *name, double *value)
{
    g_autofree char *size_and_zone =
        scope->size && scope->zone ? g_strconcat(scope->size, "@", scope->zone, NULL) : NULL;
    const char *qualifiers[] = {size_and_zone, scope->size, scope->zone, scope->region, ""};
    for (size_t i = 0; i < G_N_ELEMENTS(qualifiers); i++) {
        g_autofree char *path = qualifiers[i] ? build_fault_path(scope, name, qualifiers[i]) : NULL;
        if (path && read_number(path, value))
            return g_steal_pointer(&path);
    }

    json_object *option = json_object_object_get(scope->options, name);
    if (!option)
        return NULL;
    *value = json_object_get_double(option);
    bool is_provider_option =
        json_object_equal(option, json_object_object_get(scope->provider_options, name));
    return build_fault_path(scope, name, (is_provider_option ? scope->region : scope->size) ?: "");
}

double nm_fault_get_setting(const nm_fault_scope_t *scope, const char *name, double fallback)
{
    g_free(find_setting(scope, name, &fallback));
    return fallback;
}

bool nm_fault_consume_failure(const nm_fault_scope_t *scope, const char *name)
{
    double max_failure_count = 0, failure_count = 0;
    g_autofree char *setting_path = find_setting(scope, name, &max_failure_count);
    if (!setting_path)
        return false;
    g_autofree char *counter_path = g_strconcat(setting_path, ".used", NULL);
    read_number(counter_path, &failure_count);
    if (failure_count >= max_failure_count)
        return false;
    g_autofree char *text = g_strdup_printf("%.0f", failure_count + 1);
    g_file_set_contents(counter_path, text, -1, NULL);
    return true;
}
