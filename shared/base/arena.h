/* An arena allocator: all allocations share one lifetime and are freed together. */
#pragma once

#include <glib.h>

typedef struct nm_arena nm_arena_t;

nm_arena_t *nm_arena_new(void);
void nm_arena_free(nm_arena_t *arena); /* ARENA may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_arena_t, nm_arena_free)

/* Returns zeroed memory for COUNT elements. The result is not NULL, even if COUNT is 0. */
void *nm_arena_alloc_array(nm_arena_t *arena, size_t element_size, size_t count);
#define NM_ARENA_NEW(arena, type, count) ((type *)nm_arena_alloc_array(arena, sizeof(type), count))

/* Returns an empty list that does not own its elements. */
GPtrArray *nm_arena_alloc_list(nm_arena_t *arena);

/* Returns the same pointer for equal strings, and NULL if STRING is NULL or empty. */
const char *nm_arena_intern_string(nm_arena_t *arena, const char *string);
