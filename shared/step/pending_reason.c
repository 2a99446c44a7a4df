#include "shared/step/pending_reason.h"

#include "shared/base/cache.h"
#include "shared/plan/commitments.h"
#include "shared/step/messages.h"

struct nm_reason_cache {
    const nm_plan_t *plan;
    bool shows_balances;
    nm_arena_t *arena;
    GHashTable *messages; /* nm_rejection_t or nm_start_status_t -> interned message */
};

nm_reason_cache_t *nm_reason_cache_new(const nm_plan_t *plan, bool shows_balances)
{
    nm_reason_cache_t *cache = g_new(nm_reason_cache_t, 1);
    *cache = (nm_reason_cache_t){plan, shows_balances, nm_arena_new(), nm_cache_new()};
    return cache;
}

void nm_reason_cache_free(nm_reason_cache_t *cache)
{
    g_hash_table_unref(cache->messages);
    nm_arena_free(cache->arena);
    g_free(cache);
}

/* DEMAND must not be rejected. */
static nm_start_status_t get_start_status(const nm_cluster_state_t *cluster,
                                          const nm_demand_t *demand)
{
    nm_start_status_t booting = {.code = NM_START_BOOTING};
    const nm_offer_t *first_offer = NULL;
    bool is_cordoned = false;
    NM_EACH (const nm_plan_node_t, node, demand->nodes) {
        const nm_cluster_node_t *base = &node->base;
        if (base->instance && base->instance->create_error)
            return (nm_start_status_t){NM_START_CREATE_ERROR,
                                       .detail = base->instance->create_error};
        is_cordoned |=
            base->schedulability == NM_NODE_CORDONED && node->should_cordon && node->is_contended;
        if (base->schedulability == NM_NODE_PROVISIONING) {
            first_offer = first_offer ?: base->offer;
            booting.node_count++;
            booting.price += nm_cluster_node_get_price(base);
        }
    }
    if (first_offer) {
        booting.detail = first_offer->size;
        /* Use the offer's price, not the instance's, so that all single-node jobs that wait for
         * this offer have the same message and are reported in the same nm_pending_group_t. */
        if (booting.node_count == 1)
            booting.price = first_offer->price;
        return booting;
    }
    if (is_cordoned)
        return (nm_start_status_t){.code = NM_START_CORDONED};
    if (nm_demand_is_overdue(demand, cluster))
        return (nm_start_status_t){NM_START_OVERDUE, .detail = demand->job->slurm_reason};
    return (nm_start_status_t){.code = NM_START_EXPECTED};
}

/* Takes ownership of MESSAGE, and returns its interned copy. */
static const char *cache_message(nm_reason_cache_t *cache, const void *key, size_t key_size,
                                 char *message)
{
    const char *interned = nm_arena_intern_string(cache->arena, message);
    nm_cache_insert_value(cache->messages, key, key_size, (void *)interned);
    g_free(message);
    return interned;
}

static char *format_rejection(const nm_reason_cache_t *cache, const nm_demand_t *demand)
{
    nm_rejection_t rejection = demand->rejection;
    if (rejection.code == NM_REJECTION_OVER_BUDGET)
        rejection.value = cache->shows_balances
                              ? nm_commitments_get_current_uncommitted_amount(
                                    cache->plan, nm_demand_find_exceeded_balance(demand))
                              : -1;
    return nm_messages_format_rejection(&rejection, cache->plan->cluster);
}

nm_pending_reason_t nm_reason_cache_get_reason(nm_reason_cache_t *cache, const nm_demand_t *demand)
{
    if (nm_demand_is_rejected(demand)) {
        const nm_rejection_t *rejection = &demand->rejection;
        const char *message = nm_cache_find_value(cache->messages, rejection, sizeof *rejection)
                                  ?: cache_message(cache, rejection, sizeof *rejection,
                                                   format_rejection(cache, demand));
        return (nm_pending_reason_t){nm_rejection_get_category(rejection), message};
    }
    nm_start_status_t status = get_start_status(cache->plan->cluster, demand);
    const char *message = nm_cache_find_value(cache->messages, &status, sizeof status)
                              ?: cache_message(cache, &status, sizeof status,
                                               nm_messages_format_start_status(&status));
    nm_reason_t category = status.code == NM_START_BOOTING        ? NM_REASON_BOOTING
                           : status.code == NM_START_CREATE_ERROR ? NM_REASON_PROVIDER_ERROR
                                                                  : NM_REASON_STARTING;
    return (nm_pending_reason_t){category, message};
}
