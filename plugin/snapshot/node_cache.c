#include "plugin/snapshot/node_cache.h"

#include "plugin/slurm/free.h"

constexpr uint16_t NODE_FLAGS = SHOW_ALL | SHOW_LOCAL;
constexpr int TTL_PER_LOAD_TIME = 100;
constexpr int MAX_TTL_US = 30 * G_USEC_PER_SEC;

/* Sets CACHE's digest from the names and states of LIST's dynamic nodes that are not FUTURE, and
 * returns whether the digest changed. */
static bool update_digest(nm_node_cache_t *cache, const node_info_msg_t *list)
{
    guint previous_digest = cache->digest;
    cache->last_update_s = list->last_update;
    cache->digest = 0;
    for (uint32_t i = 0; i < list->record_count; i++) {
        const node_info_t *info = &list->node_array[i];
        if (info->name && info->node_state & NODE_STATE_DYNAMIC_NORM &&
            !nm_slurm_node_is_future(info))
            cache->digest = (cache->digest * 31 + g_str_hash(info->name)) * 31 + info->node_state;
    }
    return cache->digest != previous_digest;
}

bool nm_node_cache_load_nodes(nm_node_cache_t *cache, GError **error)
{
    int64_t started_us = g_get_monotonic_time();
    if (started_us >= cache->all_expires_us)
        nm_node_cache_clear(cache);
    g_clear_pointer(&cache->without_future, nm_slurm_free_nodes);

    node_info_msg_t **list = cache->all ? &cache->without_future : &cache->all;
    uint16_t flags = NODE_FLAGS | SHOW_DETAIL | (cache->all ? 0 : SHOW_FUTURE);
    if (!nm_slurm_check_result(slurm_load_node(0, list, flags), "read the nodes", error))
        return false;
    if (list == &cache->all)
        cache->all_expires_us =
            started_us + MIN((g_get_monotonic_time() - started_us) * TTL_PER_LOAD_TIME, MAX_TTL_US);
    update_digest(cache, *list);
    return true;
}

/* Slurm returns no data if nothing has changed since last_update_s. That timestamp has one-second
 * resolution and also advances when a site node changes, so `digest` determines whether a dynamic
 * node changed. */
bool nm_node_cache_poll_changes(nm_node_cache_t *cache)
{
    g_autoptr(node_info_msg_t) list = NULL;
    return slurm_load_node(cache->last_update_s, &list, NODE_FLAGS) == SLURM_SUCCESS && list &&
           update_digest(cache, list);
}

void nm_node_cache_clear(nm_node_cache_t *cache)
{
    g_clear_pointer(&cache->all, nm_slurm_free_nodes);
    g_clear_pointer(&cache->without_future, nm_slurm_free_nodes);
}
