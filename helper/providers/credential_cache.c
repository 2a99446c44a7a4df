#include "helper/providers/credential_cache.h"

constexpr int RENEWAL_MARGIN_S = 300;
constexpr int MIN_RENEWAL_INTERVAL_S = 30;

// clang-format off
NM_DEFINE_SCHEMA(credentials, "credentials",
    NM_FIELD(credentials, STRING, access_key, "key"),
    NM_FIELD(credentials, STRING, secret_key, "secret"),
    NM_FIELD(credentials, STRING, token, "token"),
    NM_FIELD(credentials, STRING, endpoint, "endpoint"),
    NM_FIELD(credentials, INT, expires_s, "expires_s"));
// clang-format on

struct nm_credential_cache {
    nm_provider_base_t *provider;
    nm_task_step_f fetch_step;
    bool is_fetching;
    int64_t last_fetch_s;
    nm_credentials_t *credentials;
    GQueue waiters;
};

typedef struct {
    nm_credentials_callback_f callback;
    void *data;
} waiter_t;

static int64_t get_unix_time_s(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

static bool is_valid_for_duration(const nm_credentials_t *credentials, int64_t duration_s)
{
    return credentials &&
           (!credentials->expires_s || credentials->expires_s > get_unix_time_s() + duration_s);
}

nm_credential_cache_t *nm_credential_cache_new(nm_provider_base_t *provider,
                                               nm_task_step_f fetch_step)
{
    nm_credential_cache_t *cache = g_new(nm_credential_cache_t, 1);
    *cache = (nm_credential_cache_t){.provider = provider, .fetch_step = fetch_step};
    return cache;
}

void nm_credential_cache_free(nm_credential_cache_t *cache)
{
    nm_credentials_free(cache->credentials);
    g_free(cache);
}

static void on_fetch_done(GPtrArray *results, const GError *error, void *data)
{
    nm_credential_cache_t *cache = data;
    cache->is_fetching = false;
    cache->last_fetch_s = get_unix_time_s();
    if (!error) {
        nm_credentials_free(cache->credentials);
        cache->credentials = nm_credentials_copy(results->pdata[0]);
    }
    while (cache->waiters.length) {
        g_autofree waiter_t *waiter = g_queue_pop_head(&cache->waiters);
        waiter->callback(error ? NULL : cache->credentials, error, waiter->data);
    }
}

void nm_credential_cache_request_credentials(nm_credential_cache_t *cache,
                                             nm_credentials_callback_f callback, void *data)
{
    bool is_valid = is_valid_for_duration(cache->credentials, 0);
    bool is_renewal_due = !is_valid_for_duration(cache->credentials, RENEWAL_MARGIN_S) &&
                          get_unix_time_s() - cache->last_fetch_s >= MIN_RENEWAL_INTERVAL_S;
    if ((is_renewal_due || !is_valid) && !cache->is_fetching) {
        cache->is_fetching = true;
        nm_task_t *task =
            nm_task_new(&cache->provider->provider, &nm_credentials_schema, on_fetch_done, cache);
        nm_task_set_next_step(task, cache->fetch_step);
    }
    if (is_valid) {
        callback(cache->credentials, NULL, data);
        return;
    }
    waiter_t *waiter = g_new(waiter_t, 1);
    *waiter = (waiter_t){callback, data};
    g_queue_push_tail(&cache->waiters, waiter);
}

void nm_credential_cache_remove_waiter(nm_credential_cache_t *cache, void *data)
{
    for (GList *link = cache->waiters.head; link; link = link->next)
        if (((waiter_t *)link->data)->data == data) {
            g_free(link->data);
            g_queue_delete_link(&cache->waiters, link);
            return;
        }
}

void nm_credential_cache_invalidate_credentials(nm_credential_cache_t *cache,
                                                const nm_credentials_t *credentials)
{
    const nm_credentials_t *cached = cache->credentials;
    if (cached && g_strcmp0(cached->secret_key, credentials->secret_key) == 0 &&
        g_strcmp0(cached->token, credentials->token) == 0)
        g_clear_pointer(&cache->credentials, nm_credentials_free);
}
