#include "shared/plan/offer_inventory.h"

#include "shared/base/timer.h"

/* The percentage of its price that is added to the `cost` of an offer whose backoff has expired,
 * so that offers with a similar price rank first. */
constexpr int RECENT_FAILURE_PENALTY_PERCENT = 25;

static int compare_preference(const void *left, const void *right, void *data)
{
    const nm_offer_inventory_t *inventory = data;
    int a = *(const int *)left, b = *(const int *)right;
    int64_t a_priority = nm_inventory_get_offer(inventory, a)->priority;
    int64_t b_priority = nm_inventory_get_offer(inventory, b)->priority;
    if (a_priority != b_priority)
        return a_priority > b_priority ? -1 : 1;
    if (inventory->types[a].cost != inventory->types[b].cost)
        return inventory->types[a].cost < inventory->types[b].cost ? -1 : 1;
    return a - b;
}

static void add_offers(nm_offer_inventory_t *inventory)
{
    g_autoptr(GHashTable) pools_by_size = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < inventory->offer_count; i++) {
        const nm_offer_t *offer = nm_inventory_get_offer(inventory, i);
        const nm_node_profile_t *profile = inventory->cluster->profiles->list->pdata[i];
        const nm_offer_t **pool = g_hash_table_lookup(pools_by_size, offer->size);
        if (!pool) {
            pool = &inventory->first_pool_offers[inventory->pool_count++];
            *pool = offer;
            g_hash_table_insert(pools_by_size, offer->size, pool);
        }
        inventory->types[i] = (nm_pack_type_t){
            .capacity = profile->capacity,
            .price = offer->price,
            .cost = offer->price,
            .pool_index = (int)(pool - inventory->first_pool_offers),
        };
        inventory->preference_order[i] = i;
        inventory->min_price = MIN(inventory->min_price, offer->price);
        inventory->has_ordered_offers |= offer->rank > 0;
        if (offer->provider && !g_ptr_array_find_with_equal_func(
                                   inventory->providers, offer->provider, g_str_equal, NULL))
            g_ptr_array_add(inventory->providers, offer->provider);
    }
}

static bool has_provisioning_node(const nm_cluster_state_t *cluster, const nm_offer_t *offer)
{
    NM_EACH (const nm_cluster_node_t, node, cluster->nodes)
        if (node->offer == offer && node->schedulability == NM_NODE_PROVISIONING)
            return true;
    return false;
}

/* While a circuit breaker is probing, the helper accepts only one job's nodes at a time, so an
 * expired backoff stays active until those nodes are admitted. */
static void add_backoff(nm_offer_inventory_t *inventory, int offer_index,
                        const nm_offer_backoff_t *backoff, nm_timer_t *timer)
{
    const nm_offer_t *offer = nm_inventory_get_offer(inventory, offer_index);
    if (nm_timer_has_reached_deadline(timer, backoff->until_s) &&
        !(backoff->probing && has_provisioning_node(inventory->cluster, offer))) {
        inventory->types[offer_index].cost =
            offer->price + offer->price * RECENT_FAILURE_PENALTY_PERCENT / 100;
        return;
    }
    if (!inventory->active_backoffs[offer_index])
        inventory->active_backoffs[offer_index] = nm_arena_alloc_list(inventory->arena);
    g_ptr_array_add(inventory->active_backoffs[offer_index], (void *)backoff);
    inventory->has_gang_backoffs |= backoff->min_node_count > 0;
}

/* MaxNodeCount also counts placeholder nodes and site nodes. */
static nm_fleet_limits_t get_effective_limits(const nm_cluster_state_t *cluster)
{
    nm_fleet_limits_t limits = nm_settings_get_fleet_limits(cluster->settings);
    int64_t slot_count = cluster->snapshot->max_node_count;
    if (!slot_count)
        return limits;
    NM_EACH (const nm_node_t, slurm_node, cluster->snapshot->nodes)
        slot_count -= !nm_node_is_instance(slurm_node, cluster->settings);
    limits.max_nodes = MIN(limits.max_nodes, slot_count);
    return limits;
}

nm_offer_inventory_t *nm_build_offer_inventory(const nm_cluster_state_t *cluster)
{
    nm_offer_inventory_t *inventory = g_new(nm_offer_inventory_t, 1);
    nm_arena_t *arena = nm_arena_new();
    int offer_count = (int)cluster->settings->offers->len;
    *inventory = (nm_offer_inventory_t){
        .cluster = cluster,
        .limits = get_effective_limits(cluster),
        .offer_count = offer_count,
        .types = NM_ARENA_NEW(arena, nm_pack_type_t, offer_count),
        .preference_order = NM_ARENA_NEW(arena, int, offer_count),
        .active_backoffs = NM_ARENA_NEW(arena, GPtrArray *, offer_count),
        .first_pool_offers = NM_ARENA_NEW(arena, const nm_offer_t *, offer_count),
        .providers = nm_arena_alloc_list(arena),
        .min_price = NM_UNLIMITED,
        .arena = arena,
    };
    add_offers(inventory);

    nm_timer_t timer = nm_timer_new(cluster->now_s);
    NM_EACH (const nm_offer_backoff_t, backoff, cluster->fleet->offer_backoffs)
        for (int i = 0; i < offer_count; i++)
            if (g_strcmp0(nm_inventory_get_offer(inventory, i)->id, backoff->offer) == 0)
                add_backoff(inventory, i, backoff, &timer);
    inventory->deadline_s = timer.deadline_s;
    g_qsort_with_data(inventory->preference_order, offer_count, sizeof(int), compare_preference,
                      inventory);
    return inventory;
}

void nm_offer_inventory_free(nm_offer_inventory_t *inventory)
{
    nm_arena_free(inventory->arena);
    g_free(inventory);
}

static const nm_offer_backoff_t *find_zone_backoff(const GPtrArray *backoffs, const char *zone,
                                                   int64_t gang_size)
{
    NM_EACH (const nm_offer_backoff_t, backoff, backoffs)
        if (nm_offer_backoff_covers_launch(backoff, zone, gang_size))
            return backoff;
    return NULL;
}

const nm_offer_backoff_t *nm_inventory_find_backoff(const nm_offer_inventory_t *inventory,
                                                    int offer_index,
                                                    const nm_launch_constraints_t *constraints)
{
    const GPtrArray *backoffs = inventory->active_backoffs[offer_index];
    if (!backoffs)
        return NULL;
    char **zone = nm_inventory_get_offer(inventory, offer_index)->zones;
    if (constraints->zone || !*zone)
        return find_zone_backoff(backoffs, constraints->zone, constraints->gang_size);
    const nm_offer_backoff_t *backoff;
    while ((backoff = find_zone_backoff(backoffs, *zone, constraints->gang_size)) && zone[1])
        zone++;
    return backoff;
}
