#pragma once

#include <glib.h>

/* Sets ITEM to each element of ARRAY, a GPtrArray of non-NULL pointers to TYPE. The loop body may
 * append to ARRAY. */
#define NM_EACH(type, item, array)                                                                 \
    for (type * item, **item##_index = NULL;                                                       \
         GPOINTER_TO_SIZE(item##_index) < (array)->len &&                                          \
         (item = (array)->pdata[GPOINTER_TO_SIZE(item##_index)]);                                  \
         item##_index = GSIZE_TO_POINTER(GPOINTER_TO_SIZE(item##_index) + 1))

/* True if STRINGS contains STRING. Either may be NULL. */
static inline gboolean nm_strv_contains(char *const *strings, const char *string)
{
    return strings && string && g_strv_contains((const char *const *)strings, string);
}

/* Frees *STRING and replaces it with a copy of VALUE, which may be NULL or *STRING itself. */
static inline void nm_string_replace_value(char **string, const char *value)
{
    char *copy = g_strdup(value);
    g_free(*string);
    *string = copy;
}
