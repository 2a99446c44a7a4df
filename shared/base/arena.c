#include "shared/base/arena.h"

constexpr int STRING_CHUNK_BYTES = 4096;

struct nm_arena {
    GPtrArray *blocks;
    GPtrArray *lists;
    GStringChunk *strings;
};

nm_arena_t *nm_arena_new(void)
{
    nm_arena_t *arena = g_new(nm_arena_t, 1);
    arena->blocks = g_ptr_array_new_with_free_func(g_free);
    arena->lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    arena->strings = g_string_chunk_new(STRING_CHUNK_BYTES);
    return arena;
}

void nm_arena_free(nm_arena_t *arena)
{
    if (!arena)
        return;
    g_ptr_array_unref(arena->blocks);
    g_ptr_array_unref(arena->lists);
    g_string_chunk_free(arena->strings);
    g_free(arena);
}

void *nm_arena_alloc_array(nm_arena_t *arena, size_t element_size, size_t count)
{
    void *block = g_malloc0_n(MAX(count, 1), element_size);
    g_ptr_array_add(arena->blocks, block);
    return block;
}

GPtrArray *nm_arena_alloc_list(nm_arena_t *arena)
{
    GPtrArray *list = g_ptr_array_new();
    g_ptr_array_add(arena->lists, list);
    return list;
}

const char *nm_arena_intern_string(nm_arena_t *arena, const char *string)
{
    return string && *string ? g_string_chunk_insert_const(arena->strings, string) : NULL;
}
