/* Reloads the configuration when its files change, and stores a copy of the last valid files for
 * use after a restart. */
#pragma once

#include "helper/config/config.h"

typedef struct nm_reloader nm_reloader_t;

/* Takes ownership of CONFIG. */
typedef void (*nm_reloaded_f)(nm_config_t *config, void *data);

/* Borrows the strings in SOURCE. Calls ON_RELOADED with each valid configuration; if one is
 * available initially, the first call precedes the return. A copy of the last valid files is stored
 * at COPY_PATH. */
nm_reloader_t *nm_reloader_new(const nm_config_source_t *source, const char *copy_path,
                               nm_reloaded_f on_reloaded, void *data);
void nm_reloader_free(nm_reloader_t *reloader); /* Accepts NULL. */

void nm_reloader_reload_config(nm_reloader_t *reloader);
/* Returns the error in the current configuration files, or NULL. */
const char *nm_reloader_get_error(const nm_reloader_t *reloader);
