#include "shared/plan/offer_selection.h"

#include <string.h>

#include "shared/base/cache.h"

struct nm_offer_selector {
    const nm_offer_inventory_t *inventory;
    const nm_remaining_limits_t *remaining;
    nm_arena_t *arena;
    GHashTable *selections;   /* selection_key_t -> nm_offer_selection_t */
    GHashTable *launch_masks; /* offer_filter_t -> may_launch array */
};

/* The key of launch_masks. It determines the may_launch array, unless a size has `ordered`
 * offers; the array is then not cached. */
typedef struct {
    const bool *usable;
    nm_launch_constraints_t constraints;
    int64_t priority;
    int64_t allow_gpus;
} offer_filter_t;

typedef struct {
    nm_node_requirements_t requirements;
    const bool *usable;
    nm_launch_constraints_t constraints;
} selection_key_t;

typedef struct {
    const nm_offer_inventory_t *inventory;
    const nm_remaining_limits_t *remaining;
    const nm_node_requirements_t *requirements;
    offer_filter_t filter;
} offer_query_t;

nm_offer_selector_t *nm_offer_selector_new(const nm_offer_inventory_t *inventory,
                                           const nm_remaining_limits_t *remaining,
                                           nm_arena_t *arena)
{
    nm_offer_selector_t *selector = g_new(nm_offer_selector_t, 1);
    *selector = (nm_offer_selector_t){inventory, remaining, arena, nm_cache_new(), nm_cache_new()};
    return selector;
}

void nm_offer_selector_free(nm_offer_selector_t *selector)
{
    g_hash_table_unref(selector->selections);
    g_hash_table_unref(selector->launch_masks);
    g_free(selector);
}

void nm_offer_selector_clear_cache(nm_offer_selector_t *selector)
{
    g_hash_table_remove_all(selector->selections);
    g_hash_table_remove_all(selector->launch_masks);
}

static bool is_allowed_by_filter(const offer_query_t *query, int offer_index)
{
    const offer_filter_t *filter = &query->filter;
    const nm_launch_constraints_t *constraints = &filter->constraints;
    const nm_offer_t *offer = nm_inventory_get_offer(query->inventory, offer_index);
    return filter->usable[offer_index] &&
           (filter->allow_gpus ||
            !query->inventory->types[offer_index].capacity.total.amount[NM_GPUS]) &&
           (!constraints->provider || g_strcmp0(constraints->provider, offer->provider) == 0) &&
           (!constraints->zone || !*offer->zones ||
            nm_strv_contains(offer->zones, constraints->zone));
}

static bool is_matching_offer(const offer_query_t *query, int offer_index)
{
    const nm_capacity_t *capacity = &query->inventory->types[offer_index].capacity;
    /* The CPU comparison is redundant, but rejects most offers of a large catalog cheaply. */
    return query->requirements->minimum.amount[NM_CPUS] <= capacity->total.amount[NM_CPUS] &&
           is_allowed_by_filter(query, offer_index) &&
           nm_requirements_can_fit(query->requirements, capacity, &capacity->total);
}

static bool is_reservation_too_short(const offer_query_t *query, const nm_offer_t *offer)
{
    return offer->ends_s && offer->ends_s <= MAX(query->inventory->cluster->now_s,
                                                 query->filter.constraints.reservation_end_s);
}

static nm_availability_t get_availability(const offer_query_t *query, int offer_index)
{
    const nm_remaining_limits_t *remaining = query->remaining;
    const nm_offer_t *offer = nm_inventory_get_offer(query->inventory, offer_index);
    if (offer->max == 0 || remaining->attainable_node_count < 1 ||
        offer->price > remaining->attainable_price || is_reservation_too_short(query, offer) ||
        nm_access_policy_find_disabling_partition(query->inventory->cluster->access, offer))
        return NM_OFFER_INFEASIBLE;
    if (nm_inventory_find_backoff(query->inventory, offer_index, &query->filter.constraints))
        return NM_OFFER_BACKING_OFF;
    int pool_index = query->inventory->types[offer_index].pool_index;
    return remaining->pool_counts[pool_index] > 0 ? NM_OFFER_AVAILABLE : NM_OFFER_AT_MAX;
}

/* Whether an offer that precedes the one at OFFER_INDEX in its size's `ordered` list matches
 * QUERY and is available. A size's offers have consecutive indexes. */
static bool has_earlier_alternative(const offer_query_t *query, int offer_index)
{
    const nm_offer_inventory_t *inventory = query->inventory;
    int pool_index = inventory->types[offer_index].pool_index;
    for (int i = offer_index - 1; i >= 0 && inventory->types[i].pool_index == pool_index; i--)
        if (nm_inventory_get_offer(inventory, i)->rank <
                nm_inventory_get_offer(inventory, offer_index)->rank &&
            is_matching_offer(query, i) && get_availability(query, i) == NM_OFFER_AVAILABLE)
            return true;
    return false;
}

/* Returns the index of the most preferred offer among those with the best availability, or -1. */
static int find_best_offer(const offer_query_t *query, nm_availability_t *best_availability)
{
    const nm_offer_inventory_t *inventory = query->inventory;
    int best_index = -1;
    *best_availability = NM_OFFER_INFEASIBLE;
    for (int i = 0; i < inventory->offer_count && *best_availability != NM_OFFER_AVAILABLE; i++) {
        int offer_index = inventory->preference_order[i];
        if (!is_matching_offer(query, offer_index) || has_earlier_alternative(query, offer_index))
            continue;
        bool is_price_allowed = nm_fleet_limits_is_job_price_allowed(
            inventory->cluster->settings, inventory->types[offer_index].price);
        nm_availability_t availability =
            is_price_allowed ? get_availability(query, offer_index) : NM_OFFER_INFEASIBLE;
        if (best_index < 0 || availability < *best_availability) {
            best_index = offer_index;
            *best_availability = availability;
        }
    }
    return best_index;
}

static const bool *get_launch_mask(nm_offer_selector_t *selector, const offer_query_t *query)
{
    const nm_offer_inventory_t *inventory = query->inventory;
    const offer_filter_t *filter = &query->filter;
    bool *may_launch = nm_cache_find_value(selector->launch_masks, filter, sizeof *filter);
    if (may_launch)
        return may_launch;
    may_launch = NM_ARENA_NEW(selector->arena, bool, inventory->offer_count);
    for (int i = 0; i < inventory->offer_count; i++)
        may_launch[i] = is_allowed_by_filter(query, i) &&
                        get_availability(query, i) == NM_OFFER_AVAILABLE &&
                        (filter->constraints.allow_any_priority ||
                         nm_inventory_get_offer(inventory, i)->priority == filter->priority) &&
                        !has_earlier_alternative(query, i);
    if (!inventory->has_ordered_offers)
        nm_cache_insert_value(selector->launch_masks, filter, sizeof *filter, may_launch);
    return may_launch;
}

static nm_rejection_t build_backoff_rejection(const offer_query_t *query, nm_rejection_code_t code,
                                              int offer_index)
{
    static const nm_reason_t categories[] = {
        [NM_FAILURE_CAPACITY] = NM_REASON_CAPACITY,
        [NM_FAILURE_QUOTA] = NM_REASON_QUOTA,
        [NM_FAILURE_BOOT] = NM_REASON_BOOT_FAILURES,
        [NM_FAILURE_PROVIDER] = NM_REASON_PROVIDER_ERROR,
    };
    const nm_offer_backoff_t *backoff =
        nm_inventory_find_backoff(query->inventory, offer_index, &query->filter.constraints);
    return (nm_rejection_t){code, categories[backoff->failure_type],
                            .name = nm_inventory_get_offer(query->inventory, offer_index)->size,
                            .detail = backoff->message};
}

static nm_rejection_t build_unavailable_rejection(const offer_query_t *query,
                                                  const nm_offer_selection_t *selection)
{
    const nm_cluster_state_t *cluster = query->inventory->cluster;
    const nm_offer_t *offer = nm_inventory_get_offer(query->inventory, selection->offer_index);
    const char *partition = nm_access_policy_find_disabling_partition(cluster->access, offer);
    if (partition)
        return (nm_rejection_t){NM_REJECTION_UNMARKED_PARTITION, .name = partition};
    if (selection->availability == NM_OFFER_BACKING_OFF)
        return build_backoff_rejection(query, NM_REJECTION_OFFER_BACKOFF, selection->offer_index);
    if (selection->availability == NM_OFFER_AT_MAX || offer->max == 0)
        return (nm_rejection_t){NM_REJECTION_SIZES_AT_MAX, .name = offer->size,
                                .limit = offer->max};
    if (query->remaining->attainable_node_count < 1)
        return (nm_rejection_t){NM_REJECTION_NO_ATTAINABLE_NODE,
                                .limit = query->inventory->limits.max_nodes};
    if (is_reservation_too_short(query, offer))
        return (nm_rejection_t){offer->ends_s <= cluster->now_s ? NM_REJECTION_RESERVATION_ENDED
                                                                : NM_REJECTION_RESERVATION_ENDS,
                                .name = offer->size};
    if (!nm_fleet_limits_is_job_price_allowed(cluster->settings, offer->price))
        return (nm_rejection_t){NM_REJECTION_OFFER_OVER_JOB_PRICE, .name = offer->size,
                                .value = offer->price, .limit = cluster->settings->max_job_price};
    return (nm_rejection_t){NM_REJECTION_OFFER_OVER_FLEET_PRICE, .name = offer->size,
                            .value = offer->price, .limit = query->inventory->limits.max_price};
}

/* Lowers the baseline_price of SELECTION to the price of the cheapest matching offer that has an
 * active backoff. Skips offers with another `priority`, and offers of the selected size with a
 * nonzero `rank` in `ordered`, because those fallbacks are configured explicitly. */
static void set_baseline_price(const offer_query_t *query, nm_offer_selection_t *selection)
{
    const nm_offer_inventory_t *inventory = query->inventory;
    int64_t priority = nm_inventory_get_offer(inventory, selection->offer_index)->priority;
    int pool_index = inventory->types[selection->offer_index].pool_index;
    for (int i = 0; i < inventory->offer_count; i++) {
        const nm_offer_t *offer = nm_inventory_get_offer(inventory, i);
        if (!inventory->active_backoffs[i] || offer->price >= selection->baseline_price ||
            offer->priority != priority ||
            (offer->rank && inventory->types[i].pool_index == pool_index) ||
            !is_matching_offer(query, i) || get_availability(query, i) != NM_OFFER_BACKING_OFF)
            continue;
        selection->baseline_price = offer->price;
        selection->rejection = build_backoff_rejection(query, NM_REJECTION_PRICE_FACTOR, i);
    }
}

static int64_t count_launchable_nodes(const offer_query_t *query)
{
    const nm_offer_inventory_t *inventory = query->inventory;
    int64_t node_count = 0;
    int counted_pool = -1;
    for (int i = inventory->offer_count - 1; i >= 0 && node_count < G_MAXINT32; i--) {
        if (inventory->types[i].pool_index == counted_pool || !is_matching_offer(query, i) ||
            get_availability(query, i) != NM_OFFER_AVAILABLE)
            continue;
        counted_pool = inventory->types[i].pool_index;
        node_count += MIN(query->remaining->pool_counts[counted_pool], G_MAXINT32);
    }
    return node_count;
}

static void fill_selection(nm_offer_selector_t *selector, offer_query_t *query,
                           nm_offer_selection_t *selection)
{
    /* A job without GPUs selects a GPU size only if no other size fits, including unavailable
     * sizes. */
    selection->offer_index =
        query->filter.allow_gpus ? -1 : find_best_offer(query, &selection->availability);
    if (selection->offer_index < 0) {
        query->filter.allow_gpus = true;
        selection->offer_index = find_best_offer(query, &selection->availability);
    }
    if (selection->offer_index < 0) {
        selection->rejection.code = NM_REJECTION_NO_SIZE;
        return;
    }
    const nm_offer_t *offer = nm_inventory_get_offer(query->inventory, selection->offer_index);
    selection->price = selection->baseline_price = offer->price;
    if (selection->availability != NM_OFFER_AVAILABLE) {
        selection->rejection = build_unavailable_rejection(query, selection);
        return;
    }
    query->filter.priority = offer->priority;
    selection->pack_class.may_launch = get_launch_mask(selector, query);
    selection->max_node_count = count_launchable_nodes(query);
    if (query->inventory->cluster->fleet->offer_backoffs->len)
        set_baseline_price(query, selection);
}

const nm_offer_selection_t *
nm_offer_selector_select_offer(nm_offer_selector_t *selector,
                               const nm_node_requirements_t *requirements, const bool *usable,
                               const nm_launch_constraints_t *constraints)
{
    /* The trailing padding of REQUIREMENTS is not copied, so that it stays zero in the key. */
    selection_key_t key;
    memset(&key, 0, sizeof key);
    memcpy(&key.requirements, requirements,
           offsetof(nm_node_requirements_t, all_memory) + sizeof(bool));
    key.usable = usable;
    key.constraints = *constraints;
    if (!selector->inventory->has_gang_backoffs)
        key.constraints.gang_size = 0;
    nm_offer_selection_t *selection = nm_cache_find_value(selector->selections, &key, sizeof key);
    if (selection)
        return selection;

    selection = NM_ARENA_NEW(selector->arena, nm_offer_selection_t, 1);
    selection->pack_class = (nm_pack_class_t){.requirements = *requirements, .may_use = usable};
    offer_query_t query = {
        selector->inventory,
        selector->remaining,
        requirements,
        {usable, key.constraints, .allow_gpus = requirements->minimum.amount[NM_GPUS] > 0},
    };
    fill_selection(selector, &query, selection);
    nm_cache_insert_value(selector->selections, &key, sizeof key, selection);
    return selection;
}

nm_money_t nm_offer_selector_get_total_price(const nm_offer_selector_t *selector,
                                             const nm_offer_selection_t *selection,
                                             int64_t reserved_count, int64_t node_count)
{
    const nm_offer_inventory_t *inventory = selector->inventory;
    const int64_t *pool_counts = selector->remaining->pool_counts;
    int selected_pool = inventory->types[selection->offer_index].pool_index;
    if (pool_counts[selected_pool] - reserved_count >= node_count)
        return node_count * selection->price;

    const nm_pack_class_t *pack_class = &selection->pack_class;
    offer_query_t query = {inventory,
                           selector->remaining,
                           &pack_class->requirements,
                           {pack_class->may_use, .allow_gpus = true}};
    g_autofree bool *is_pool_counted = g_new0(bool, inventory->pool_count);
    nm_money_t total_price = 0;
    for (int i = 0; i < inventory->offer_count && node_count > 0; i++) {
        int offer_index = inventory->preference_order[i];
        int pool = inventory->types[offer_index].pool_index;
        if (is_pool_counted[pool] || !pack_class->may_launch[offer_index] ||
            !is_matching_offer(&query, offer_index))
            continue;
        is_pool_counted[pool] = true;
        int64_t pool_node_count =
            CLAMP(pool_counts[pool] - (pool == selected_pool ? reserved_count : 0), 0, node_count);
        total_price += pool_node_count * inventory->types[offer_index].price;
        node_count -= pool_node_count;
    }
    /* The remaining nodes would use sizes of lower priority, whose prices provisioning checks
     * later. */
    return total_price + node_count * selection->price;
}
