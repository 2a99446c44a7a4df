/* Builds a list of nm_slurm_update_t. */
#pragma once

#include <glib.h>

#include "shared/model/slurm_update.h"

/* Appends an update with copies of NODE_NAMES and ARGUMENT, which may be NULL. */
static inline void nm_update_list_add_update(GPtrArray *updates, nm_slurm_operation_t operation,
                                             const char *node_names, const char *argument,
                                             int64_t number)
{
    nm_slurm_update_t *update = g_new(nm_slurm_update_t, 1);
    *update = (nm_slurm_update_t){operation, g_strdup(node_names), g_strdup(argument), number, {}};
    g_ptr_array_add(updates, update);
}

/* Appends ITEM to a comma-separated LIST, such as the node names of an update. */
static inline void nm_comma_list_append_item(GString *list, const char *item)
{
    if (list->len)
        g_string_append_c(list, ',');
    g_string_append(list, item);
}
