#include "shared/model/slurm_update.h"

#include <glib.h>

void nm_slurm_update_free(void *value)
{
    nm_slurm_update_t *update = value;
    g_free(update->node_names);
    g_free(update->argument);
    g_free((char *)update->restriction.sizes);
    g_free(update);
}
