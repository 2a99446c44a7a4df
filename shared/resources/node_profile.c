#include "shared/resources/node_profile.h"

#include <string.h>

#include "shared/resources/tres.h"

bool nm_comma_list_has_item(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *cursor = list; cursor; cursor = strchr(cursor, ',')) {
        cursor += *cursor == ',';
        if (strncmp(cursor, item, length) == 0 && (cursor[length] == ',' || !cursor[length]))
            return true;
    }
    return false;
}

static bool is_managed_node(const nm_node_t *node, const nm_settings_t *settings, char separator)
{
    return g_str_has_prefix(node->name, settings->prefix) &&
           node->name[strlen(settings->prefix)] == separator &&
           nm_comma_list_has_item(node->features, NM_FEATURE);
}

bool nm_node_is_instance(const nm_node_t *node, const nm_settings_t *settings)
{
    return is_managed_node(node, settings, '-');
}

bool nm_node_is_placeholder(const nm_node_t *node, const nm_settings_t *settings)
{
    return is_managed_node(node, settings, '_');
}

/* Returns the dimension of the GRES NAME. If NAME has none, returns the first unused dimension, or
 * NM_DIMENSION_COUNT if all are used. */
static int find_dimension(const nm_node_profiles_t *profiles, const char *name)
{
    int d = NM_GPUS;
    while (d < NM_DIMENSION_COUNT && profiles->gres_names[d] &&
           strcmp(profiles->gres_names[d], name) != 0)
        d++;
    return d;
}

nm_resources_t nm_node_profiles_convert_gres(const nm_node_profiles_t *profiles,
                                             const GPtrArray *gres)
{
    nm_resources_t resources = {};
    NM_EACH (const nm_gres_t, entry, gres) {
        int d = find_dimension(profiles, entry->name);
        if (d < NM_DIMENSION_COUNT && profiles->gres_names[d])
            resources.amount[d] = MIN(resources.amount[d] + entry->count, NM_MAX_COUNT);
    }
    return resources;
}

static void profile_free(void *value)
{
    nm_node_profile_t *profile = value;
    g_free(profile->name);
    g_hash_table_unref(profile->features);
    g_strfreev(profile->partitions);
    g_ptr_array_unref(profile->gres);
    g_free(profile);
}

/* Returns CPUS, limited to the largest MaxCPUsPerNode among PARTITIONS. */
static int64_t get_usable_cpus(const nm_snapshot_t *snapshot, GStrv partitions, int64_t cpus)
{
    int64_t max_cpus = 0;
    NM_EACH (const nm_partition_t, partition, snapshot->partitions)
        if (nm_strv_contains(partitions, partition->name))
            max_cpus =
                MAX(max_cpus, partition->max_cpus_per_node ? partition->max_cpus_per_node : cpus);
    return max_cpus ? MIN(max_cpus, cpus) : cpus;
}

/* NODE supplies the name, CPUs, threads per core, memory, disk and GRES. */
static nm_node_profile_t *add_profile(nm_node_profiles_t *profiles, const nm_snapshot_t *snapshot,
                                      const nm_node_t *node, GStrv features, GStrv partitions)
{
    nm_node_profile_t *profile = g_new0(nm_node_profile_t, 1);
    profile->index = profiles->list->len;
    profile->name = g_strdup(node->name);
    profile->features = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; *features; features++)
        g_hash_table_add(profile->features, g_strdup(*features));
    profile->partitions = g_strdupv(partitions);
    profile->disk_mib = node->disk_mib;

    profile->gres = nm_tres_parse_list(node->gres);
    NM_EACH (const nm_gres_t, gres, profile->gres) {
        int d = find_dimension(profiles, gres->name);
        if (d < NM_DIMENSION_COUNT && !profiles->gres_names[d])
            profiles->gres_names[d] = g_strdup(gres->name);
    }
    profile->capacity.total = nm_node_profiles_convert_gres(profiles, profile->gres);
    profile->capacity.total.amount[NM_CPUS] = get_usable_cpus(snapshot, partitions, node->cpus);
    profile->capacity.total.amount[NM_MEMORY] = node->memory_mib;
    profile->capacity.threads_per_core = MAX(node->threads_per_core, 1);
    g_ptr_array_add(profiles->list, profile);
    return profile;
}

/* The node attributes that determine a profile. A snapshot interns its strings, so equal strings
 * have equal pointers. */
typedef struct {
    const char *strings[3];
    int64_t numbers[4];
} attributes_t;

const nm_node_profile_t *nm_node_profiles_add_node(nm_node_profiles_t *profiles,
                                                   const nm_snapshot_t *snapshot,
                                                   const nm_node_t *node)
{
    attributes_t attributes = {
        {node->features, node->partitions, node->gres},
        {node->cpus, node->threads_per_core, node->memory_mib, node->disk_mib}};
    g_autoptr(GBytes) key = g_bytes_new(&attributes, sizeof attributes);
    nm_node_profile_t *profile = g_hash_table_lookup(profiles->by_attributes, key);
    if (!profile) {
        g_auto(GStrv) features = g_strsplit(node->features ? node->features : "", ",", -1);
        g_auto(GStrv) partitions = g_strsplit(node->partitions ? node->partitions : "", ",", -1);
        profile = add_profile(profiles, snapshot, node, features, partitions);
        g_hash_table_insert(profiles->by_attributes, g_steal_pointer(&key), profile);
    }
    return profile;
}

nm_node_profiles_t *nm_node_profiles_new(const nm_snapshot_t *snapshot,
                                         const nm_settings_t *settings)
{
    nm_node_profiles_t *profiles = g_new0(nm_node_profiles_t, 1);
    profiles->list = g_ptr_array_new_with_free_func(profile_free);
    profiles->by_attributes =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    profiles->gres_names[NM_GPUS] = g_strdup("gpu");
    profiles->memory_is_scheduled = snapshot->memory_is_scheduled;
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        g_autofree char *gres = nm_gres_format_list(offer->gres);
        nm_node_t node = {.name = offer->size,
                          .cpus = offer->cpus,
                          .threads_per_core = offer->threads_per_core,
                          .memory_mib = offer->usable_mib,
                          .disk_mib = offer->disk_mib - offer->missing_disk_mib,
                          .gres = gres};
        add_profile(profiles, snapshot, &node, offer->features, offer->partitions);
    }
    return profiles;
}

void nm_node_profiles_free(nm_node_profiles_t *profiles)
{
    if (!profiles)
        return;
    g_ptr_array_unref(profiles->list);
    g_hash_table_unref(profiles->by_attributes);
    for (int d = NM_GPUS; d < NM_DIMENSION_COUNT; d++)
        g_free(profiles->gres_names[d]);
    g_free(profiles);
}
