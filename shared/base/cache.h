/* A hash table keyed by the bytes of a struct. It copies its keys and does not own its values.
 * Keys are compared with memcmp, so any padding in them must be zero. */
#pragma once

#include <glib.h>

GHashTable *nm_cache_new(void);

/* Returns NULL if CACHE has no entry for the KEY_SIZE bytes at KEY. */
void *nm_cache_find_value(GHashTable *cache, const void *key, size_t key_size);
void nm_cache_insert_value(GHashTable *cache, const void *key, size_t key_size, void *value);
