/* The drivers that nodemgr.conf can name. */
#pragma once

#include "helper/providers/provider.h"

extern const nm_driver_t *const nm_drivers[]; /* NULL-terminated */

/* Returns NULL if no driver has NAME. */
const nm_driver_t *nm_registry_find_driver(const char *name);
