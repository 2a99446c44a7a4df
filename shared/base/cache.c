#include "shared/base/cache.h"

#include <string.h>

/* Unlike a GBytes key, a cache_key_t needs no allocation for a lookup. A pass may do 100,000
 * lookups. */
typedef struct {
    const void *bytes;
    size_t size;
} cache_key_t;

static guint hash_key(const void *value)
{
    const cache_key_t *key = value;
    guint64 hash = 0, word;
    for (size_t offset = 0; offset + sizeof word <= key->size; offset += sizeof word) {
        memcpy(&word, (const char *)key->bytes + offset, sizeof word);
        hash = (hash ^ word ^ (hash >> 29)) * 0x9e3779b97f4a7c15;
    }
    return (guint)(hash >> 32);
}

static gboolean is_same_key(const void *left, const void *right)
{
    const cache_key_t *a = left, *b = right;
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

GHashTable *nm_cache_new(void)
{
    return g_hash_table_new_full(hash_key, is_same_key, g_free, NULL);
}

void *nm_cache_find_value(GHashTable *cache, const void *key, size_t key_size)
{
    return g_hash_table_lookup(cache, &(cache_key_t){key, key_size});
}

void nm_cache_insert_value(GHashTable *cache, const void *key, size_t key_size, void *value)
{
    cache_key_t *copy = g_malloc(sizeof *copy + key_size);
    *copy = (cache_key_t){memcpy(copy + 1, key, key_size), key_size};
    g_hash_table_insert(cache, copy, value);
}
