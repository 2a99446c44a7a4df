/* Caches an API's credentials. They are fetched on first use and renewed before they expire.
 * Concurrent requests share one fetch. */
#pragma once

#include "helper/providers/task.h"

typedef struct {
    char *access_key; /* AWS key id that pairs with secret_key, or NULL */
    char *secret_key;
    char *token;       /* bearer or session token, or NULL */
    char *endpoint;    /* the API's URL if authentication returns one; otherwise NULL */
    int64_t expires_s; /* Unix time, or 0 for no expiry */
} nm_credentials_t;
NM_DECLARE_SCHEMA(credentials)

typedef struct nm_credential_cache nm_credential_cache_t;

/* Exactly one of CREDENTIALS and ERROR is set. */
typedef void (*nm_credentials_callback_f)(const nm_credentials_t *credentials, const GError *error,
                                          void *data);

/* FETCH_STEP is the first step of a task that either fails or adds one nm_credentials_t to its
 * results. */
nm_credential_cache_t *nm_credential_cache_new(nm_provider_base_t *provider,
                                               nm_task_step_f fetch_step);
/* Call nm_provider_base_clear first, to cancel the tasks that use CACHE. */
void nm_credential_cache_free(nm_credential_cache_t *cache);

/* Calls CALLBACK synchronously if the cached credentials are valid, and otherwise after a fetch.
 * nm_credential_cache_remove_waiter with the same DATA cancels a pending call. */
void nm_credential_cache_request_credentials(nm_credential_cache_t *cache,
                                             nm_credentials_callback_f callback, void *data);
void nm_credential_cache_remove_waiter(nm_credential_cache_t *cache, void *data);

/* Discards CREDENTIALS, which the cloud rejected, unless the cache has already replaced them. */
void nm_credential_cache_invalidate_credentials(nm_credential_cache_t *cache,
                                                const nm_credentials_t *credentials);
