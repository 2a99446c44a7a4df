/* The fleet limits: limits.max_nodes, limits.max_price_per_hour, limits.max_job_price_per_hour and
 * each size's max. The planner, the reconciler and doctor all use this module to count usage and
 * check these limits. */
#pragma once

#include "shared/model/fleet_update.h"

typedef enum {
    NM_FLEET_LIMIT_NONE,
    NM_FLEET_LIMIT_NODES,    /* limits.max_nodes */
    NM_FLEET_LIMIT_PRICE,    /* limits.max_price_per_hour */
    NM_FLEET_LIMIT_SIZE_MAX, /* the max of one size */
} nm_fleet_limit_t;

/* Each field is NM_UNLIMITED if its setting is unset. A size's max is in nm_offer_t.max instead. */
typedef struct {
    int64_t max_nodes;
    nm_money_t max_price;
} nm_fleet_limits_t;

static inline nm_fleet_limits_t nm_settings_get_fleet_limits(const nm_settings_t *settings)
{
    return (nm_fleet_limits_t){settings->max_nodes, settings->max_price};
}

/* Which price of an instance counts against limits.max_price_per_hour. */
typedef enum {
    NM_PRICING_CURRENT,
    /* The lower of the instance's `price` and `launch_price`, so that a price increase causes no
     * retirement. */
    NM_PRICING_AT_MOST_LAUNCH,
} nm_pricing_t;

/* The node counts and total price of a set of instances and launches, for the fleet limit
 * checks. */
typedef struct {
    int64_t node_count;
    nm_money_t price;
    GHashTable *size_counts; /* borrowed size name -> node count */
} nm_fleet_usage_t;

nm_fleet_usage_t *nm_fleet_usage_new(void);
nm_fleet_usage_t *nm_fleet_usage_copy(const nm_fleet_usage_t *usage);
void nm_fleet_usage_free(nm_fleet_usage_t *usage); /* USAGE may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_fleet_usage_t, nm_fleet_usage_free)

/* Adds COUNT instances of SIZE in STATE whose prices sum to PRICE; a negative COUNT and PRICE
 * remove them. If STATE is NM_STOPPED, adds only PRICE, which is then the price of the disks. SIZE
 * may be NULL. */
void nm_fleet_usage_add_nodes(nm_fleet_usage_t *usage, const char *size, nm_state_t state,
                              int64_t count, nm_money_t price);
void nm_fleet_usage_add_instance(nm_fleet_usage_t *usage, const nm_instance_t *instance,
                                 nm_pricing_t pricing);
void nm_fleet_usage_remove_instance(nm_fleet_usage_t *usage, const nm_instance_t *instance,
                                    nm_pricing_t pricing);
void nm_fleet_usage_add_launch(nm_fleet_usage_t *usage, const nm_offer_t *offer);
void nm_fleet_usage_remove_launch(nm_fleet_usage_t *usage, const nm_offer_t *offer);

/* Returns LIMIT's value minus USAGE: negative if LIMIT is exceeded, NM_UNLIMITED if LIMIT is unset.
 * OFFER selects the size for NM_FLEET_LIMIT_SIZE_MAX, and may be NULL for the other limits. */
int64_t nm_fleet_limits_get_remaining_amount(const nm_fleet_limits_t *limits,
                                             const nm_fleet_usage_t *usage, nm_fleet_limit_t limit,
                                             const nm_offer_t *offer);

/* Returns the first fleet limit that USAGE exceeds, or NM_FLEET_LIMIT_NONE. OFFER selects the size
 * for NM_FLEET_LIMIT_SIZE_MAX. */
nm_fleet_limit_t nm_fleet_limits_find_exceeded_limit(const nm_fleet_limits_t *limits,
                                                     const nm_fleet_usage_t *usage,
                                                     const nm_offer_t *offer);

/* Returns the first fleet limit that USAGE would exceed with one more launch of OFFER, or
 * NM_FLEET_LIMIT_NONE. */
nm_fleet_limit_t nm_fleet_limits_check_launch(const nm_fleet_limits_t *limits,
                                              const nm_fleet_usage_t *usage,
                                              const nm_offer_t *offer);

/* Returns a message for the exceeded LIMIT, such as "11 nodes would exceed limits.max_nodes=10".
 * USAGE must include the rejected launches. */
char *nm_fleet_limits_format_violation(const nm_fleet_limits_t *limits,
                                       const nm_fleet_usage_t *usage, nm_fleet_limit_t limit,
                                       const nm_offer_t *offer);

/* Returns FRACTION of NODE_PRICE: the price that is attributed to one job. */
static inline nm_money_t nm_fleet_limits_get_share_price(nm_money_t node_price, double fraction)
{
    return (nm_money_t)((double)node_price * fraction);
}

static inline bool nm_fleet_limits_is_job_price_allowed(const nm_settings_t *settings,
                                                        nm_money_t price)
{
    return price <= settings->max_job_price;
}

/* Sums, for each job, its `job_shares` fractions of the offer prices of LAUNCHES, a list of
 * nm_launch_t, and returns the largest sum. Skips a launch whose offer is not in SETTINGS. */
nm_money_t nm_fleet_limits_get_max_job_price(const nm_settings_t *settings,
                                             const GPtrArray *launches);
