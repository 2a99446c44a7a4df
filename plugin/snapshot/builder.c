/* Builds the snapshot's formatted strings and expanded hostlists. */
#include "plugin/snapshot/builder.h"

#include <string.h>

/* Size limits on the --nodelist and --exclude values of pending jobs. */
constexpr int MAX_HOSTLIST_BYTES = 65536;
constexpr int MAX_NAMES_PER_HOSTLIST = 20000;
constexpr int MAX_TOTAL_NAMES = 500000;
/* A hostlist with at most this many names is expanded even if the total exceeds MAX_TOTAL_NAMES. */
constexpr int SMALL_HOSTLIST_NAMES = 100;

const char *nm_builder_format_string(const nm_snapshot_builder_t *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return nm_builder_intern_string(builder, text);
}

const char *nm_builder_expand_hostlist(const nm_snapshot_builder_t *builder, const char *ranges)
{
    if (!ranges || !strchr(ranges, '['))
        return nm_builder_intern_string(builder, ranges);
    g_autoptr(GPtrArray) names = nm_slurm_expand_hostlist(ranges);
    g_ptr_array_add(names, NULL);
    g_autofree char *joined = g_strjoinv(",", (char **)names->pdata);
    return nm_builder_intern_string(builder, joined);
}

static const char *expand_bounded_hostlist(const nm_snapshot_builder_t *builder, const char *ranges)
{
    nm_hostlist_cache_t *cache = builder->hostlist_cache;
    if (strlen(ranges) > MAX_HOSTLIST_BYTES)
        return NULL;
    nm_slurm_hostlist_t *hosts = slurm_hostlist_create(ranges);
    if (!hosts)
        return NULL;
    int count = slurm_hostlist_count(hosts);
    slurm_hostlist_destroy(hosts);
    if (count > MAX_NAMES_PER_HOSTLIST ||
        (count > SMALL_HOSTLIST_NAMES && cache->name_count + count > MAX_TOTAL_NAMES))
        return NULL;
    cache->name_count += count;
    return nm_builder_expand_hostlist(builder, ranges);
}

bool nm_builder_expand_user_hostlist(const nm_snapshot_builder_t *builder, const char **ranges)
{
    if (!*ranges || !**ranges) {
        *ranges = NULL;
        return true;
    }
    GHashTable *expanded = builder->hostlist_cache->expanded;
    if (!g_hash_table_contains(expanded, *ranges))
        g_hash_table_insert(expanded, (char *)*ranges,
                            (char *)expand_bounded_hostlist(builder, *ranges));
    *ranges = g_hash_table_lookup(expanded, *ranges);
    return *ranges;
}
