/* Reads the settings of OpenStack's own clients: clouds.yaml, secure.yaml or the OS_* variables. No
 * error message quotes their values. */
#include "helper/base/files.h"
#include "helper/base/value.h"
#include "helper/drivers/openstack/openstack.h"

constexpr int MAX_FILE_KIB = 1024;

static void read_environment(json_object *profile)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "OS_")) {
            g_autofree char *key = g_ascii_strdown(*name + strlen("OS_"), -1);
            nm_document_set_string(profile, key, g_getenv(*name));
        }
    }
}

/* Copies MAP's scalar members to PROFILE. Returns true if one of MAP's keys ends in "password" or
 * "secret". */
static bool copy_settings(json_object *profile, const nm_value_t *map)
{
    bool has_secret = false;
    if (map && map->kind == NM_VALUE_MAP) {
        NM_EACH (const nm_value_t, value, map->items) {
            g_autofree char *key = g_strdelimit(g_strdup(value->key), "-", '_');
            nm_document_set_string(profile, key, value->string);
            has_secret |= nm_regex_is_full_match(".*(password|secret)", key);
        }
    }
    return has_secret;
}

/* Copies the settings of CLOUD from the YAML file PATH to PROFILE. Returns true if the file has an
 * entry for CLOUD. */
static bool read_file(nm_task_t *task, json_object *profile, const char *path, const char *cloud)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) contents = nm_file_read_config(NULL, path, MAX_FILE_KIB, &error);
    g_autoptr(nm_value_t) root = contents ? nm_value_parse_yaml(path, contents, &error) : NULL;
    /* Truncate a YAML error message after its source location, because the rest may quote a
     * password that was parsed as a YAML alias. */
    char *cause = contents && error ? strstr(error->message + strlen(path), ": ") : NULL;
    if (cause)
        *cause = '\0';
    const nm_value_t *entry = nm_value_get_member(nm_value_get_member(root, "clouds"), cloud);
    bool has_secret = copy_settings(profile, entry);
    has_secret |= copy_settings(profile, nm_value_get_member(entry, "auth"));
    if (error || (has_secret && !nm_file_check_secret_permissions(path, &error)))
        nm_task_set_error(task, NM_CLOUD_AUTH, "%s%s", error->message,
                          cause ? ": not valid YAML" : "");
    return entry;
}

static char *find_clouds_file(const nm_task_t *task)
{
    const char *configured_path =
        nm_task_get_option(task, "clouds_file") ?: g_getenv("OS_CLIENT_CONFIG_FILE");
    if (configured_path)
        return g_strdup(configured_path);
    g_autofree char *user_path =
        g_build_filename(g_get_user_config_dir(), "openstack/clouds.yaml", NULL);
    return g_strdup(g_file_test(user_path, G_FILE_TEST_EXISTS) ? user_path
                                                               : "/etc/openstack/clouds.yaml");
}

static void read_files(nm_task_t *task, json_object *profile, const char *path, const char *cloud)
{
    g_autofree char *secure_path = nm_file_resolve_path(path, "secure.yaml");

    if (!read_file(task, profile, path, cloud))
        nm_task_set_error(task, NM_CLOUD_AUTH, "%s has no cloud called %s", path, cloud);
    else if (g_file_test(secure_path, G_FILE_TEST_EXISTS))
        read_file(task, profile, secure_path, cloud);
}

json_object *nm_openstack_profile_new(nm_task_t *task, char **source)
{
    const char *cloud = nm_task_get_option(task, "cloud") ?: g_getenv("OS_CLOUD");
    g_autoptr(json_object) profile = json_object_new_object();
    if (cloud && *cloud) {
        *source = find_clouds_file(task);
        read_files(task, profile, *source, cloud);
    } else {
        *source = g_strdup("the OS_* variables (no cloud is set)");
        read_environment(profile);
    }
    return task->error ? NULL : g_steal_pointer(&profile);
}
