/* The provider clients, with their health, listing schedule and spot prices.
 *
 * Editing a provider's options creates a new client, because the new options may select another
 * region or cloud project. The old client keeps its instances until they are deleted or the new
 * client lists their machines. */
#pragma once

#include "helper/api/api.h"
#include "helper/reconciler/global_state.h"
#include "helper/reconciler/journal.h"

/* The stored options of one client. */
typedef struct {
    int64_t id;
    char *name;
    char *driver;
    char *options; /* the provider's options, serialized as JSON */
    char *cluster;
} nm_provider_spec_t;
NM_DECLARE_SCHEMA(provider_spec)

typedef struct nm_provider_pool nm_provider_pool_t;
typedef struct nm_provider_client nm_provider_client_t;

/* Creates an unopened client for each stored spec. */
nm_provider_pool_t *nm_provider_pool_new(nm_global_state_t *state,
                                         const nm_reconciler_hooks_t *hooks, nm_clock_t *clock,
                                         nm_journal_t *journal);
/* Closes all providers, which cancels their calls in flight. */
void nm_provider_pool_free(nm_provider_pool_t *pool);

/* Finds or adds a client for each provider in CONFIG, and marks only those as configured. */
void nm_provider_pool_apply_config(nm_provider_pool_t *pool, const nm_config_t *config);
void nm_provider_pool_remove_client(nm_provider_pool_t *pool, nm_provider_client_t *client);

const GPtrArray *nm_provider_pool_get_clients(const nm_provider_pool_t *pool);
/* These functions return NULL if there is no such client. Lookup by name finds only configured
 * clients. */
nm_provider_client_t *nm_provider_pool_find_client_by_name(const nm_provider_pool_t *pool,
                                                           const char *name);
nm_provider_client_t *nm_provider_pool_find_client_by_id(const nm_provider_pool_t *pool,
                                                         int64_t spec_id);

/* True if every client has completed a listing since the reconciler started. */
bool nm_provider_pool_is_fully_listed(const nm_provider_pool_t *pool);
/* Requests a pass if a client's listing has become fresh or stale since the previous call. */
void nm_provider_pool_track_freshness(nm_provider_pool_t *pool);
void nm_provider_pool_shift_times(nm_provider_pool_t *pool, int64_t step_s);
/* Sets OFFER's price from its provider's latest spot price, if there is one. */
void nm_provider_pool_apply_spot_price(const nm_provider_pool_t *pool, nm_offer_t *offer);

const nm_provider_spec_t *nm_provider_client_get_spec(const nm_provider_client_t *client);
/* The status's listed_s is the time at which the last successful listing began, or 0. */
const nm_provider_status_t *nm_provider_client_get_status(const nm_provider_client_t *client);
/* Returns NULL until nm_provider_client_prepare_listing has opened the provider. */
nm_provider_t *nm_provider_client_get_provider(const nm_provider_client_t *client);
int64_t nm_provider_client_get_list_retry_s(const nm_provider_client_t *client);

/* Returns the SIZE bytes that another module attaches to CLIENT under KEY, zeroed on first use.
 * FREE_DATA is called after the provider is closed, so the result can be a call's user data. */
void *nm_provider_client_get_or_add_context(nm_provider_client_t *client, const char *key,
                                            size_t size, GDestroyNotify free_data);

bool nm_provider_client_is_configured(const nm_provider_client_t *client);
/* True if CLIENT's last successful listing is not stale. Schedules a reconciler iteration at the
 * time when that listing becomes stale. */
bool nm_provider_client_is_fresh(const nm_provider_client_t *client);
/* True if CLIENT's listings fail and it is no longer configured, so no configuration change can fix
 * the failure. */
bool nm_provider_client_is_abandoned(const nm_provider_client_t *client);
/* True if a successful listing began after TIME_S plus the driver's list_lag_s, and so includes any
 * machine created at TIME_S. */
bool nm_provider_client_has_listed_since(const nm_provider_client_t *client, int64_t time_s);
/* True if OFFER is a spot offer whose price comes from CLIENT. */
bool nm_provider_client_has_spot_offer(const nm_provider_client_t *client, const nm_offer_t *offer);

/* Counts a completed call. ERROR is NULL on success; RETRY_S is the time of the retry, or 0. */
void nm_provider_client_record_call(nm_provider_client_t *client, const char *call_name,
                                    const GError *error, int64_t retry_s);
/* Copies MACHINE_TYPES, a list of nm_machine_type_t. */
void nm_provider_client_set_spot_prices(nm_provider_client_t *client,
                                        const GPtrArray *machine_types);

/* Opens the provider if necessary. Returns false if that fails, a listing is in flight, or the
 * retry delay of a failed listing has not expired. */
bool nm_provider_client_prepare_listing(nm_provider_client_t *client);
/* If a listing is due, records its start time and returns true. IS_STEADY means that no machine is
 * expected to change state, and multiplies list_interval_s by STEADY_INTERVAL_FACTOR. */
bool nm_provider_client_begin_listing(nm_provider_client_t *client, bool is_steady);
/* ERROR is NULL on success. */
void nm_provider_client_end_listing(nm_provider_client_t *client, const GError *error);
