/* Reads a map into a struct, as described by a table of keys. */
#pragma once

#include "helper/base/value.h"

typedef enum {
    NM_KEY_STRING,      /* char *; must match `pattern` */
    NM_KEY_NAME,        /* char *; must pass nm_quantity_validate_name */
    NM_KEY_NAMES,       /* GStrv; a list of names */
    NM_KEY_PATH,        /* char *; a file path */
    NM_KEY_BOOL,        /* the field is a bool */
    NM_KEY_COUNT,       /* int64_t, from `min` to `max` */
    NM_KEY_COUNT_LIMIT, /* int64_t; "unlimited" is stored as NM_UNLIMITED */
    NM_KEY_MONEY_LIMIT, /* nm_money_t; "unlimited" is stored as NM_UNLIMITED */
    NM_KEY_SECONDS,     /* int64_t, rounded up; at least `min` */
    NM_KEY_CUSTOM,      /* any type; parsed by the `read` callback */
    NM_KEY_LATER,       /* const nm_value_t *; the caller parses it later */
} nm_key_kind_t;

typedef struct {
    const char *name; /* "group.key" for a key inside a group */
    nm_key_kind_t kind;
    size_t offset;
    int64_t min;
    int64_t max;
    const char *pattern;
    const char *pattern_description; /* describes `pattern` in error messages */
    bool (*read)(const nm_value_t *value, void *field, GError **error);
} nm_key_t;

// clang-format off
#define NM_KEY(key_name, key_kind, type, member, ...)                                              \
    {.name = key_name, .kind = NM_KEY_##key_kind, .offset = offsetof(type, member), __VA_ARGS__}
// clang-format on

/* Reads MAP into TARGET. KEYS is terminated by an element with a NULL name. A field of TARGET is
 * unchanged if MAP lacks its key; the old value of a replaced string field is freed. A key of MAP
 * that is not in KEYS is an error. */
bool nm_keys_read_map(const nm_key_t *keys, const nm_value_t *map, void *target, GError **error);

/* The functions below let a caller read a map whose keys come from more than one nm_key_t table. */
/* Returns the element of KEYS named NAME, or NULL. */
const nm_key_t *nm_keys_find_key(const nm_key_t *keys, const char *name);
bool nm_key_read_value(const nm_key_t *key, const nm_value_t *value, void *target, GError **error);
GPtrArray *nm_keys_list_names(const nm_key_t *keys);
/* Sets an unknown-key error for MEMBER, whose qualified name is NAME, with a suggestion from
 * CANDIDATES. Returns false. */
bool nm_keys_reject_unknown_key(const nm_value_t *member, const char *name,
                                const GPtrArray *candidates, GError **error);
