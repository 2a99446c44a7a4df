/* The offer inventory of one pass: the ranked offers, their backoffs and the fleet limits. It is
 * read-only once built. Every per-offer array uses the offer's index in settings->offers. */
#pragma once

#include "shared/base/arena.h"
#include "shared/cluster/cluster_state.h"
#include "shared/pack/pack.h"
#include "shared/policy/fleet_limits.h"

/* Restricts the offers for one job's new nodes. It has no padding and its strings are interned, so
 * it can be part of a cache key. */
typedef struct {
    const char *provider;       /* NULL allows every provider */
    const char *zone;           /* NULL allows every zone */
    int64_t allow_any_priority; /* set if the highest-priority sizes cannot fit the entire job */
    int64_t gang_size;          /* number of nodes launched together; 0 means 1 */
    int64_t reservation_end_s;  /* excludes capacity reservations that end by this time */
} nm_launch_constraints_t;

typedef struct {
    const nm_cluster_state_t *cluster;
    nm_fleet_limits_t limits; /* max_nodes also accounts for Slurm's MaxNodeCount */

    int offer_count;
    nm_pack_type_t *types;
    int *preference_order;       /* offer indexes by descending priority, then ascending cost */
    GPtrArray **active_backoffs; /* by offer index: a list of nm_offer_backoff_t, or NULL */

    /* The offers of one size form a pool, which shares that size's max. */
    int pool_count;
    const nm_offer_t **first_pool_offers;

    GPtrArray *providers; /* distinct provider names */
    nm_money_t min_price;
    bool has_ordered_offers;
    bool has_gang_backoffs;
    int64_t deadline_s; /* when the next backoff expires, or NM_UNLIMITED */
    nm_arena_t *arena;
} nm_offer_inventory_t;

/* The result borrows CLUSTER. */
nm_offer_inventory_t *nm_build_offer_inventory(const nm_cluster_state_t *cluster);
void nm_offer_inventory_free(nm_offer_inventory_t *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_offer_inventory_t, nm_offer_inventory_free)

static inline const nm_offer_t *nm_inventory_get_offer(const nm_offer_inventory_t *inventory,
                                                       int offer_index)
{
    return inventory->cluster->settings->offers->pdata[offer_index];
}

/* Returns an active backoff of the offer at OFFER_INDEX if the offer has one in every zone that
 * CONSTRAINTS allow. Otherwise returns NULL. */
const nm_offer_backoff_t *nm_inventory_find_backoff(const nm_offer_inventory_t *inventory,
                                                    int offer_index,
                                                    const nm_launch_constraints_t *constraints);
