#include "helper/reconciler/provider_pool.h"

#include "helper/reconciler/retry_delay.h"

/* Multiplies the driver's list_interval_s while no machine is changing state. */
constexpr int STEADY_INTERVAL_FACTOR = 3;
/* A listing becomes stale this long after the next listing is expected to have completed. */
constexpr int LISTING_GRACE_S = 30;
/* A failure at most this long after status->retry_s is treated as a repeat, and is not logged. */
constexpr int FAILURE_SERIES_GAP_S = 150;

struct nm_provider_pool {
    GPtrArray *specs;
    int64_t last_spec_id;

    /* The fields below are not stored in the ledger. */
    const nm_reconciler_hooks_t *hooks;
    nm_clock_t *clock;
    nm_journal_t *journal;
    GPtrArray *clients;
};

struct nm_provider_client {
    nm_provider_pool_t *pool;
    nm_provider_spec_t *spec;
    nm_provider_t *provider;
    nm_provider_status_t *status;
    bool configured;
    /* The result of nm_provider_client_is_fresh in the last nm_provider_pool_track_freshness
     * call. */
    bool was_fresh;

    int64_t list_request_s;  /* when the listing in flight began, or 0 */
    int64_t list_response_s; /* when the last successful listing ended */
    int64_t list_duration_s;
    int64_t list_failure_count;
    int64_t list_retry_s;

    GPtrArray *spot_prices; /* latest spot prices, as nm_machine_type_t */
    GData *attached_data;
};

// clang-format off
NM_DEFINE_SCHEMA(provider_spec, "account",
    NM_FIELD(provider_spec, INT, id, "id"),
    NM_FIELD(provider_spec, STRING, name, "name"),
    NM_FIELD(provider_spec, STRING, driver, "driver"),
    NM_FIELD(provider_spec, STRING, options, "options"),
    NM_FIELD(provider_spec, STRING, cluster, "cluster"));

NM_DEFINE_STATE_SECTION(provider_pool,
    NM_FIELD(provider_pool, INT, last_spec_id, "last_account"),
    NM_FIELD(provider_pool, LIST, specs, "accounts", .detail = &nm_provider_spec_schema));
// clang-format on

static nm_provider_client_t *add_client(nm_provider_pool_t *pool, nm_provider_spec_t *spec)
{
    nm_provider_client_t *client = g_new0(nm_provider_client_t, 1);
    client->pool = pool;
    client->spec = spec;
    client->status = nm_provider_status_new();
    client->status->name = g_strdup(spec->name);
    client->spot_prices = g_ptr_array_new_with_free_func(nm_machine_type_free);
    g_ptr_array_add(pool->clients, client);
    return client;
}

static void free_client(void *data)
{
    nm_provider_client_t *client = data;
    if (client->provider)
        client->provider->driver->close(client->provider);
    g_datalist_clear(&client->attached_data);
    g_ptr_array_unref(client->spot_prices);
    nm_provider_status_free(client->status);
    g_free(client);
}

nm_provider_pool_t *nm_provider_pool_new(nm_global_state_t *state,
                                         const nm_reconciler_hooks_t *hooks, nm_clock_t *clock,
                                         nm_journal_t *journal)
{
    nm_provider_pool_t *pool = nm_global_state_load_section(state, &section_schema);
    pool->hooks = hooks;
    pool->clock = clock;
    pool->journal = journal;
    pool->clients = g_ptr_array_new_with_free_func(free_client);
    NM_EACH (nm_provider_spec_t, spec, pool->specs)
        add_client(pool, spec);
    return pool;
}

void nm_provider_pool_free(nm_provider_pool_t *pool)
{
    g_ptr_array_unref(pool->clients);
    nm_schema_free_value(&section_schema, pool);
}

static nm_provider_client_t *find_or_add_client(nm_provider_pool_t *pool,
                                                const nm_provider_config_t *provider,
                                                const char *cluster)
{
    const char *options = json_object_to_json_string_ext(provider->options, JSON_C_TO_STRING_PLAIN);
    NM_EACH (nm_provider_client_t, client, pool->clients) {
        const nm_provider_spec_t *spec = client->spec;
        if (!g_strcmp0(spec->name, provider->name) && !g_strcmp0(spec->options, options) &&
            !g_strcmp0(spec->driver, provider->driver->name) && !g_strcmp0(spec->cluster, cluster))
            return client;
    }
    nm_provider_spec_t *spec = nm_provider_spec_new();
    spec->id = ++pool->last_spec_id;
    spec->name = g_strdup(provider->name);
    spec->driver = g_strdup(provider->driver->name);
    spec->options = g_strdup(options);
    spec->cluster = g_strdup(cluster);
    g_ptr_array_add(pool->specs, spec);
    return add_client(pool, spec);
}

void nm_provider_pool_apply_config(nm_provider_pool_t *pool, const nm_config_t *config)
{
    NM_EACH (nm_provider_client_t, client, pool->clients) {
        client->configured = false;
        client->list_retry_s = 0;
    }
    NM_EACH (const nm_provider_config_t, provider, config->providers)
        find_or_add_client(pool, provider, config->cluster)->configured = true;
}

void nm_provider_pool_remove_client(nm_provider_pool_t *pool, nm_provider_client_t *client)
{
    g_ptr_array_remove(pool->specs, client->spec);
    g_ptr_array_remove(pool->clients, client);
    nm_journal_record_change(pool->journal);
}

const GPtrArray *nm_provider_pool_get_clients(const nm_provider_pool_t *pool)
{
    return pool->clients;
}

nm_provider_client_t *nm_provider_pool_find_client_by_name(const nm_provider_pool_t *pool,
                                                           const char *name)
{
    NM_EACH (nm_provider_client_t, client, pool->clients)
        if (client->configured && g_strcmp0(client->spec->name, name) == 0)
            return client;
    return NULL;
}

nm_provider_client_t *nm_provider_pool_find_client_by_id(const nm_provider_pool_t *pool,
                                                         int64_t spec_id)
{
    NM_EACH (nm_provider_client_t, client, pool->clients)
        if (client->spec->id == spec_id)
            return client;
    return NULL;
}

bool nm_provider_pool_is_fully_listed(const nm_provider_pool_t *pool)
{
    NM_EACH (const nm_provider_client_t, client, pool->clients)
        if (!client->status->listed_s)
            return false;
    return true;
}

void nm_provider_pool_track_freshness(nm_provider_pool_t *pool)
{
    NM_EACH (nm_provider_client_t, client, pool->clients) {
        bool is_fresh = nm_provider_client_is_fresh(client);
        if (is_fresh != client->was_fresh)
            nm_journal_increment_revision(pool->journal);
        client->was_fresh = is_fresh;
    }
}

void nm_provider_pool_shift_times(nm_provider_pool_t *pool, int64_t step_s)
{
    NM_EACH (nm_provider_client_t, client, pool->clients) {
        client->status->listed_s += client->status->listed_s ? step_s : 0;
        client->list_request_s += client->list_request_s ? step_s : 0;
        client->list_response_s += step_s;
        client->list_retry_s += step_s;
    }
}

void nm_provider_pool_apply_spot_price(const nm_provider_pool_t *pool, nm_offer_t *offer)
{
    NM_EACH (const nm_provider_client_t, client, pool->clients) {
        if (!nm_provider_client_has_spot_offer(client, offer))
            continue;
        /* A spot price excludes the disk, whose price is stopped_price. */
        NM_EACH (const nm_machine_type_t, type, client->spot_prices)
            if (type->spot_price && g_str_equal(type->name, offer->type))
                offer->price = type->spot_price + offer->stopped_price;
    }
}

const nm_provider_spec_t *nm_provider_client_get_spec(const nm_provider_client_t *client)
{
    return client->spec;
}

const nm_provider_status_t *nm_provider_client_get_status(const nm_provider_client_t *client)
{
    return client->status;
}

nm_provider_t *nm_provider_client_get_provider(const nm_provider_client_t *client)
{
    return client->provider;
}

int64_t nm_provider_client_get_list_retry_s(const nm_provider_client_t *client)
{
    return client->list_retry_s;
}

void *nm_provider_client_get_or_add_context(nm_provider_client_t *client, const char *key,
                                            size_t size, GDestroyNotify free_data)
{
    void *data = g_datalist_get_data(&client->attached_data, key);
    if (!data) {
        data = g_malloc0(size);
        g_datalist_set_data_full(&client->attached_data, key, data, free_data);
    }
    return data;
}

bool nm_provider_client_is_configured(const nm_provider_client_t *client)
{
    return client->configured;
}

bool nm_provider_client_is_fresh(const nm_provider_client_t *client)
{
    if (!client->status->listed_s)
        return false;
    int64_t max_age_s = client->provider->driver->list_interval_s * STEADY_INTERVAL_FACTOR +
                        LISTING_GRACE_S + client->list_duration_s;
    return !nm_clock_check_deadline(client->pool->clock, client->list_response_s + max_age_s);
}

bool nm_provider_client_is_abandoned(const nm_provider_client_t *client)
{
    return !client->configured && !nm_provider_client_is_fresh(client) &&
           client->list_failure_count;
}

bool nm_provider_client_has_listed_since(const nm_provider_client_t *client, int64_t time_s)
{
    return client->provider &&
           client->status->listed_s > time_s + client->provider->driver->list_lag_s;
}

bool nm_provider_client_has_spot_offer(const nm_provider_client_t *client, const nm_offer_t *offer)
{
    return offer->spot && client->configured && g_str_equal(offer->provider, client->spec->name);
}

void nm_provider_client_record_call(nm_provider_client_t *client, const char *call_name,
                                    const GError *error, int64_t retry_s)
{
    nm_provider_status_t *status = client->status;
    status->call_count++;
    if (!error)
        return;
    int64_t now_s = nm_clock_get_time_s(client->pool->clock);
    g_autofree char *message = g_strdup_printf("%s failed: %s", call_name, error->message);
    /* Repeated failures are detected by time and not by message, because a request id can make
     * every message different. */
    if (retry_s && now_s > status->retry_s + FAILURE_SERIES_GAP_S)
        nm_journal_log_event(client->pool->journal, "error", NULL, "provider %s: %s", status->name,
                             message);
    status->failure_count++;
    nm_string_replace_value(&status->error, message);
    status->error_s = now_s;
    status->retry_s = MAX(status->retry_s, retry_s);
}

void nm_provider_client_set_spot_prices(nm_provider_client_t *client,
                                        const GPtrArray *machine_types)
{
    g_ptr_array_set_size(client->spot_prices, 0);
    NM_EACH (const nm_machine_type_t, type, machine_types)
        g_ptr_array_add(client->spot_prices, nm_machine_type_copy(type));
}

static void record_list_failure(nm_provider_client_t *client, const char *call_name,
                                const GError *error)
{
    client->list_retry_s =
        nm_clock_get_time_s(client->pool->clock) +
        nm_retry_compute_backoff_s(NM_CALL_RETRY_S, ++client->list_failure_count);
    nm_provider_client_record_call(client, call_name, error, client->list_retry_s);
    /* The error becomes the pending reason of the jobs that need this provider. */
    if (!nm_provider_client_is_fresh(client))
        nm_journal_increment_revision(client->pool->journal);
}

static bool open_provider(nm_provider_client_t *client)
{
    const nm_provider_spec_t *spec = client->spec;
    const nm_reconciler_hooks_t *hooks = client->pool->hooks;
    g_autoptr(json_object) options = json_tokener_parse(spec->options ?: "");
    g_autoptr(GError) error = NULL;
    client->provider =
        hooks->open_provider(spec->name, spec->driver, options, spec->cluster, hooks->data, &error);
    if (!client->provider) {
        record_list_failure(client, "open", error);
        nm_clock_schedule_run(client->pool->clock, client->list_retry_s);
    }
    return client->provider;
}

bool nm_provider_client_prepare_listing(nm_provider_client_t *client)
{
    return !client->list_request_s &&
           nm_clock_check_deadline(client->pool->clock, client->list_retry_s) &&
           (client->provider || open_provider(client));
}

bool nm_provider_client_begin_listing(nm_provider_client_t *client, bool is_steady)
{
    nm_clock_t *clock = client->pool->clock;
    int64_t interval_s = MAX(client->provider->driver->list_interval_s, 1) *
                         (is_steady ? STEADY_INTERVAL_FACTOR : 1);
    if (client->status->listed_s &&
        !nm_clock_check_deadline(clock, client->list_response_s + interval_s))
        return false;
    client->list_request_s = nm_clock_get_time_s(clock);
    return true;
}

void nm_provider_client_end_listing(nm_provider_client_t *client, const GError *error)
{
    int64_t request_s = client->list_request_s;
    client->list_request_s = 0;
    if (error) {
        record_list_failure(client, "list", error);
        return;
    }
    nm_provider_client_record_call(client, "list", NULL, 0);
    client->list_failure_count = 0;
    client->status->listed_s = request_s;
    client->list_response_s = nm_clock_get_time_s(client->pool->clock);
    client->list_duration_s = client->list_response_s - request_s;
}
