/* A common syntax tree for YAML, libconfig and --set. Each value records its source location. */
#pragma once

#include "helper/base/quantity.h"

constexpr int NM_VALUE_MAX_DEPTH = 16;
constexpr int NM_VALUE_MAX_KEYS = 1000; /* maximum key count of one map */

typedef enum {
    NM_VALUE_EMPTY,  /* accepted as an empty list or map */
    NM_VALUE_SCALAR, /* a string, number or boolean, stored as a string */
    NM_VALUE_LIST,
    NM_VALUE_MAP,
} nm_value_kind_t;

typedef struct {
    nm_value_kind_t kind;
    char *key; /* NULL unless the value is a map member */
    char *string;
    GPtrArray *items; /* list items or map members; never NULL */
    const char *file; /* interned path, or the string "--set KEY=VALUE" */
    int line;         /* 0 if the value is not from a line of a file */
    bool has_anchor;  /* defines a YAML anchor */
} nm_value_t;

nm_value_t *nm_value_new(nm_value_kind_t kind, const char *file, int line);
nm_value_t *nm_value_copy(const nm_value_t *value);
void nm_value_free(void *pointer); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_value_t, nm_value_free)

nm_value_t *nm_value_parse_yaml(const char *file, GBytes *contents, GError **error);
nm_value_t *nm_value_parse_libconfig(const char *file, GBytes *contents, GError **error);
/* Applies ASSIGNMENT, "a.b.c=VALUE", to ROOT. A VALUE in brackets or braces is parsed as YAML. */
bool nm_value_apply_override(nm_value_t *root, const char *assignment, GError **error);

/* Returns the member KEY of MAP, or NULL. MAP and KEY may be NULL. */
nm_value_t *nm_value_get_member(const nm_value_t *map, const char *key);
/* Sets the member KEY of MAP to STRING, with MAP's source location. */
void nm_value_set_string(nm_value_t *map, const char *key, const char *string);
/* Returns a map, with INNER's source location, that borrows the members of both maps. INNER's
 * members override OUTER's. OUTER may be NULL. */
nm_value_t *nm_value_overlay_maps(const nm_value_t *outer, const nm_value_t *inner);
/* Removes the member KEY from a result of nm_value_overlay_maps. Returns the member, or NULL. */
const nm_value_t *nm_value_remove_member(nm_value_t *overlay, const char *key);

/* nm_value_prefix_error and nm_value_set_error prefix ERROR with VALUE's source location and key,
 * as "FILE:LINE: KEY: ", and return false. */
bool nm_value_prefix_error(const nm_value_t *value, GError **error);
bool nm_value_set_error(const nm_value_t *value, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Fails unless VALUE is of KIND. NM_VALUE_EMPTY is accepted as NM_VALUE_LIST or NM_VALUE_MAP. */
bool nm_value_check_kind(const nm_value_t *value, nm_value_kind_t kind, GError **error);
/* Like nm_value_check_kind for an ITEM of PARENT. If ITEM has no key, the error names PARENT's
 * key. */
bool nm_value_check_item_kind(const nm_value_t *parent, const nm_value_t *item,
                              nm_value_kind_t kind, GError **error);
/* Returns the items of a list of scalars, or the parts of one scalar split at SEPARATOR. */
GStrv nm_value_get_strings(const nm_value_t *value, const char *separator, GError **error);
/* Returns the scalar VALUE as a path, resolved against the directory of its source file. */
char *nm_value_resolve_path(const nm_value_t *value);
