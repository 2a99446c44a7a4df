#include "helper/reconciler/spot_prices.h"

constexpr int REFRESH_INTERVAL_S = 900;
constexpr int RETRY_DELAY_S = 120;

struct nm_spot_prices {
    nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    nm_instance_store_t *instances;
    nm_offer_observations_t *observations;
    nm_time_sync_t *time_sync;
};

/* One client's polling state. */
typedef struct {
    nm_spot_prices_t *owner;
    nm_provider_client_t *client;
    int64_t next_request_s;
    bool in_flight;
} price_poll_t;

nm_spot_prices_t *nm_spot_prices_new(nm_clock_t *clock, nm_journal_t *journal,
                                     const nm_offer_table_t *offers, nm_instance_store_t *instances,
                                     nm_offer_observations_t *observations,
                                     nm_time_sync_t *time_sync)
{
    nm_spot_prices_t *prices = g_new(nm_spot_prices_t, 1);
    *prices = (nm_spot_prices_t){clock, journal, offers, instances, observations, time_sync};
    return prices;
}

static price_poll_t *get_price_poll_state(nm_provider_client_t *client)
{
    return nm_provider_client_get_or_add_context(client, "spot_prices", sizeof(price_poll_t),
                                                 g_free);
}

static void on_price_response(GPtrArray *machine_types, const GError *error, void *data)
{
    price_poll_t *poll = data;
    nm_spot_prices_t *prices = poll->owner;
    nm_time_sync_begin_callback(prices->time_sync);
    poll->in_flight = false;
    nm_provider_client_record_call(poll->client, "reading spot prices", error, 0);
    if (error) {
        int64_t retry_s = nm_clock_get_time_s(prices->clock) + RETRY_DELAY_S;
        poll->next_request_s = MIN(poll->next_request_s, retry_s);
        return;
    }
    nm_provider_client_set_spot_prices(poll->client, machine_types);

    int64_t old_digest = nm_offer_table_get_settings(prices->offers)->digest;
    nm_offer_observations_rebuild_settings(prices->observations);
    if (nm_offer_table_get_settings(prices->offers)->digest == old_digest)
        return;
    nm_instance_store_update_prices(prices->instances);
    nm_journal_log_event(prices->journal, "price", NULL, "provider %s has new spot prices",
                         nm_provider_client_get_spec(poll->client)->name);
    nm_journal_record_change(prices->journal);
}

/* Returns a new NULL-terminated array of the distinct machine types of CLIENT's spot offers. The
 * strings belong to the settings. */
static char **list_spot_types(const nm_spot_prices_t *prices, const nm_provider_client_t *client)
{
    GPtrArray *types = g_ptr_array_new();
    NM_EACH (const nm_offer_t, offer, nm_offer_table_get_settings(prices->offers)->offers)
        if (nm_provider_client_has_spot_offer(client, offer) &&
            !g_ptr_array_find_with_equal_func(types, offer->type, g_str_equal, NULL))
            g_ptr_array_add(types, offer->type);
    g_ptr_array_add(types, NULL);
    return (char **)g_ptr_array_free(types, false);
}

void nm_spot_prices_request_update(nm_spot_prices_t *prices, nm_provider_client_t *client)
{
    nm_provider_t *provider = nm_provider_client_get_provider(client);
    const char *currency = nm_offer_table_get_config(prices->offers)->currency;
    price_poll_t *poll = get_price_poll_state(client);
    if (!provider->driver->get_spot_prices ||
        !nm_driver_supports_currency(provider->driver, currency) || poll->in_flight ||
        !nm_clock_check_deadline(prices->clock, poll->next_request_s))
        return;
    g_autofree char **types = list_spot_types(prices, client);
    *poll = (price_poll_t){
        .owner = prices,
        .client = client,
        .next_request_s = nm_clock_get_time_s(prices->clock) + REFRESH_INTERVAL_S,
        .in_flight = *types,
    };
    if (poll->in_flight)
        provider->driver->get_spot_prices(provider, types, on_price_response, poll);
}

bool nm_spot_prices_is_request_pending(nm_provider_client_t *client)
{
    return get_price_poll_state(client)->in_flight;
}

void nm_spot_prices_reset_timer(nm_provider_client_t *client)
{
    get_price_poll_state(client)->next_request_s = 0;
}
