/* Polls each provider's spot prices, and applies them to the offers and instances. */
#pragma once

#include "helper/reconciler/offer_observations.h"
#include "helper/reconciler/time_sync.h"

typedef struct nm_spot_prices nm_spot_prices_t;

/* Free the result with g_free. */
nm_spot_prices_t *nm_spot_prices_new(nm_clock_t *clock, nm_journal_t *journal,
                                     const nm_offer_table_t *offers, nm_instance_store_t *instances,
                                     nm_offer_observations_t *observations,
                                     nm_time_sync_t *time_sync);

/* Sends a price request if one is due. CLIENT's provider must be open. */
void nm_spot_prices_request_update(nm_spot_prices_t *prices, nm_provider_client_t *client);
bool nm_spot_prices_is_request_pending(nm_provider_client_t *client);
/* Makes CLIENT's next spot price request due immediately. */
void nm_spot_prices_reset_timer(nm_provider_client_t *client);
