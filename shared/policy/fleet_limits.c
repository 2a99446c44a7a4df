#include "shared/policy/fleet_limits.h"

#include <inttypes.h>

nm_fleet_usage_t *nm_fleet_usage_new(void)
{
    nm_fleet_usage_t *usage = g_new0(nm_fleet_usage_t, 1);
    usage->size_counts = g_hash_table_new(g_str_hash, g_str_equal);
    return usage;
}

nm_fleet_usage_t *nm_fleet_usage_copy(const nm_fleet_usage_t *usage)
{
    nm_fleet_usage_t *copy = nm_fleet_usage_new();
    copy->node_count = usage->node_count;
    copy->price = usage->price;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, usage->size_counts);
    for (void *size, *count; g_hash_table_iter_next(&iterator, &size, &count);)
        g_hash_table_insert(copy->size_counts, size, count);
    return copy;
}

void nm_fleet_usage_free(nm_fleet_usage_t *usage)
{
    if (!usage)
        return;
    g_hash_table_unref(usage->size_counts);
    g_free(usage);
}

static int64_t get_size_count(const nm_fleet_usage_t *usage, const char *size)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(usage->size_counts, size));
}

void nm_fleet_usage_add_nodes(nm_fleet_usage_t *usage, const char *size, nm_state_t state,
                              int64_t count, nm_money_t price)
{
    usage->price += price;
    if (state == NM_STOPPED)
        return;
    usage->node_count += count;
    if (size)
        g_hash_table_insert(usage->size_counts, (char *)size,
                            GINT_TO_POINTER(get_size_count(usage, size) + count));
}

static nm_money_t get_counted_price(const nm_instance_t *instance, nm_pricing_t pricing)
{
    if (pricing == NM_PRICING_AT_MOST_LAUNCH && instance->launch_price)
        return MIN(instance->price, instance->launch_price);
    return instance->price;
}

void nm_fleet_usage_add_instance(nm_fleet_usage_t *usage, const nm_instance_t *instance,
                                 nm_pricing_t pricing)
{
    nm_fleet_usage_add_nodes(usage, instance->size, instance->state, 1,
                             get_counted_price(instance, pricing));
}

void nm_fleet_usage_remove_instance(nm_fleet_usage_t *usage, const nm_instance_t *instance,
                                    nm_pricing_t pricing)
{
    nm_fleet_usage_add_nodes(usage, instance->size, instance->state, -1,
                             -get_counted_price(instance, pricing));
}

void nm_fleet_usage_add_launch(nm_fleet_usage_t *usage, const nm_offer_t *offer)
{
    nm_fleet_usage_add_nodes(usage, offer->size, NM_REQUESTED, 1, offer->price);
}

void nm_fleet_usage_remove_launch(nm_fleet_usage_t *usage, const nm_offer_t *offer)
{
    nm_fleet_usage_add_nodes(usage, offer->size, NM_REQUESTED, -1, -offer->price);
}

static int64_t compute_remaining_amount(int64_t max, int64_t used)
{
    return max == NM_UNLIMITED ? NM_UNLIMITED : max - used;
}

int64_t nm_fleet_limits_get_remaining_amount(const nm_fleet_limits_t *limits,
                                             const nm_fleet_usage_t *usage, nm_fleet_limit_t limit,
                                             const nm_offer_t *offer)
{
    switch (limit) {
    case NM_FLEET_LIMIT_NODES:
        return compute_remaining_amount(limits->max_nodes, usage->node_count);
    case NM_FLEET_LIMIT_PRICE:
        return compute_remaining_amount(limits->max_price, usage->price);
    case NM_FLEET_LIMIT_SIZE_MAX:
        return compute_remaining_amount(offer->max, get_size_count(usage, offer->size));
    case NM_FLEET_LIMIT_NONE:
        break;
    }
    return NM_UNLIMITED;
}

static nm_fleet_limit_t find_limit_exceeded_by_launches(const nm_fleet_limits_t *limits,
                                                        const nm_fleet_usage_t *usage,
                                                        const nm_offer_t *offer,
                                                        int64_t launch_count)
{
    for (nm_fleet_limit_t limit = NM_FLEET_LIMIT_NODES; limit <= NM_FLEET_LIMIT_SIZE_MAX; limit++) {
        int64_t added = launch_count * (limit == NM_FLEET_LIMIT_PRICE ? offer->price : 1);
        if (nm_fleet_limits_get_remaining_amount(limits, usage, limit, offer) < added)
            return limit;
    }
    return NM_FLEET_LIMIT_NONE;
}

nm_fleet_limit_t nm_fleet_limits_find_exceeded_limit(const nm_fleet_limits_t *limits,
                                                     const nm_fleet_usage_t *usage,
                                                     const nm_offer_t *offer)
{
    return find_limit_exceeded_by_launches(limits, usage, offer, 0);
}

nm_fleet_limit_t nm_fleet_limits_check_launch(const nm_fleet_limits_t *limits,
                                              const nm_fleet_usage_t *usage,
                                              const nm_offer_t *offer)
{
    return find_limit_exceeded_by_launches(limits, usage, offer, 1);
}

char *nm_fleet_limits_format_violation(const nm_fleet_limits_t *limits,
                                       const nm_fleet_usage_t *usage, nm_fleet_limit_t limit,
                                       const nm_offer_t *offer)
{
    switch (limit) {
    case NM_FLEET_LIMIT_NODES:
        return g_strdup_printf("%" PRId64 " nodes would exceed limits.max_nodes=%" PRId64,
                               usage->node_count, limits->max_nodes);
    case NM_FLEET_LIMIT_PRICE:
        return g_strdup_printf("a price of %g would exceed limits.max_price_per_hour=%g",
                               nm_money_to_double(usage->price),
                               nm_money_to_double(limits->max_price));
    case NM_FLEET_LIMIT_SIZE_MAX:
        return g_strdup_printf("%" PRId64 " nodes of size %s would exceed its max=%" PRId64,
                               get_size_count(usage, offer->size), offer->size, offer->max);
    case NM_FLEET_LIMIT_NONE:
        break;
    }
    return NULL;
}

nm_money_t nm_fleet_limits_get_max_job_price(const nm_settings_t *settings,
                                             const GPtrArray *launches)
{
    g_autoptr(GHashTable) job_prices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    nm_money_t max_price = 0;
    NM_EACH (const nm_launch_t, launch, launches) {
        const nm_offer_t *offer = nm_settings_find_offer(settings, launch->offer);
        if (!offer)
            continue;
        NM_EACH (const nm_job_share_t, share, launch->job_shares) {
            char *key = g_strdup_printf("%" PRId64 "_%" PRId64, share->job_id, share->task_index);
            double fraction = share->fraction > 0 ? MIN(share->fraction, 1) : 0;
            nm_money_t price = (nm_money_t)GPOINTER_TO_SIZE(g_hash_table_lookup(job_prices, key)) +
                               nm_fleet_limits_get_share_price(offer->price, fraction);
            g_hash_table_insert(job_prices, key, GSIZE_TO_POINTER(price));
            max_price = MAX(max_price, price);
        }
    }
    return max_price;
}
