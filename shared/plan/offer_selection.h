/* Selects the offer for one new node within the remaining fleet limits. */
#pragma once

#include "shared/plan/offer_inventory.h"

/* The fleet limits minus a plan's usage. Each amount may be NM_UNLIMITED. */
typedef struct {
    int64_t node_count; /* node_count and price are negative if their fleet limit is exceeded */
    nm_money_t price;
    int64_t *pool_counts; /* remaining node count of each pool, by pool index; at least 0 */

    /* The values of node_count and price if every node without is_static were retired. */
    int64_t attainable_node_count;
    nm_money_t attainable_price;
} nm_remaining_limits_t;

/* Enumerators are in descending order of availability. */
typedef enum {
    NM_OFFER_AVAILABLE,
    NM_OFFER_AT_MAX,      /* every size that fits is at its max */
    NM_OFFER_BACKING_OFF, /* a backoff is active, or only sizes over the job price limit remain */
    /* No size fits, or each that fits exceeds a fleet limit even in an empty fleet. */
    NM_OFFER_INFEASIBLE,
} nm_availability_t;

/* The offer selected for one unshared node with given requirements. */
typedef struct {
    nm_pack_class_t pack_class; /* may_launch is set only if an offer is available */
    nm_availability_t availability;
    nm_rejection_t rejection; /* set if no offer is available, or if baseline_price < price */
    int offer_index;          /* the best offer even if unavailable; -1 if no size fits */
    nm_money_t price;
    nm_money_t baseline_price; /* lower than `price` if a cheaper offer has an active backoff */
    int64_t max_node_count;    /* total remaining node count of the available sizes that fit */
} nm_offer_selection_t;

/* Selects offers, and caches each selection until the remaining fleet limits change. */
typedef struct nm_offer_selector nm_offer_selector_t;

/* Borrows all three arguments. Selections are allocated in ARENA. */
nm_offer_selector_t *nm_offer_selector_new(const nm_offer_inventory_t *inventory,
                                           const nm_remaining_limits_t *remaining,
                                           nm_arena_t *arena);
void nm_offer_selector_free(nm_offer_selector_t *selector);

/* Must be called after the remaining fleet limits change. Earlier selections stay allocated. */
void nm_offer_selector_clear_cache(nm_offer_selector_t *selector);

/* USABLE is indexed by node profile, and must outlive SELECTOR. */
const nm_offer_selection_t *
nm_offer_selector_select_offer(nm_offer_selector_t *selector,
                               const nm_node_requirements_t *requirements, const bool *usable,
                               const nm_launch_constraints_t *constraints);

/* Returns the total price of NODE_COUNT nodes for SELECTION, which must be available, if
 * RESERVED_COUNT nodes of its size are launched first. Nodes beyond that size's max are priced at
 * other sizes. */
nm_money_t nm_offer_selector_get_total_price(const nm_offer_selector_t *selector,
                                             const nm_offer_selection_t *selection,
                                             int64_t reserved_count, int64_t node_count);

/* Returns how many jobs with the requirements of SELECTION fit on an empty node with CAPACITY. */
static inline int64_t nm_offer_selection_count_slots(const nm_offer_selection_t *selection,
                                                     const nm_capacity_t *capacity)
{
    nm_resources_t allocation =
        nm_requirements_get_allocation(&selection->pack_class.requirements, capacity);
    return nm_resources_count_fitting_allocations(&allocation, &capacity->total);
}
