#include "plugin/worker/policy_cache.h"

#include <inttypes.h>
#include <unistd.h>

#include "shared/protocol/message.h"

static char *build_path(const slurm_conf_t *conf)
{
    return g_build_filename(conf->state_save_location ?: "/", "nodemgr_policy", NULL);
}

nm_settings_t *nm_policy_cache_read_file(const slurm_conf_t *conf, nm_cluster_summary_t **summary,
                                         GError **error)
{
    g_autofree char *path = build_path(conf), *text = NULL;
    gsize length;
    if (!g_file_test(path, G_FILE_TEST_EXISTS) || !g_file_get_contents(path, &text, &length, error))
        return NULL;
    g_autoptr(json_object) message = nm_message_parse_line(text, length, error);
    *summary =
        message ? nm_message_decode_payload(message, &nm_cluster_summary_schema, error) : NULL;
    nm_settings_t *settings =
        *summary ? nm_message_decode_payload(message, &nm_settings_schema, error) : NULL;
    if (!settings)
        g_prefix_error(error, "%s: ", path);
    return settings;
}

static bool delete_file(const char *path, GError **error)
{
    if (unlink(path) == 0 || errno == ENOENT)
        return true;
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "cannot delete %s: %s", path, g_strerror(errno));
    return false;
}

bool nm_policy_cache_update_file(const slurm_conf_t *conf, const nm_settings_t *settings,
                                 const nm_cluster_summary_t *summary, char **state, GError **error)
{
    g_autoptr(GPtrArray) no_nodes = g_ptr_array_new();
    g_autoptr(json_object) message = nm_message_new(NULL);
    nm_message_encode_payload(
        message, &nm_cluster_summary_schema,
        &(nm_cluster_summary_t){no_nodes, summary->partitions, summary->memory_is_scheduled});
    g_autofree char *new_state = settings ? g_strdup_printf("%" PRId64 " %s", settings->digest,
                                                            json_object_to_json_string(message))
                                          : g_strdup("");
    if (g_strcmp0(*state, new_state) == 0)
        return true;

    if (settings)
        nm_message_encode_payload(message, &nm_settings_schema, settings);
    g_autofree char *path = build_path(conf), *line = nm_message_format_line(message);
    if (!(settings ? g_file_set_contents(path, line, -1, error) : delete_file(path, error)))
        return false;
    nm_string_replace_value(state, new_state);
    return true;
}
