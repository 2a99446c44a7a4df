/* `nodemgr sizes --import`: writes a provider's machine types as a catalog. */
#pragma once

#include "helper/config/config.h"

/* Fetches the machine types of a provider and writes them as a catalog CSV. Replaces OUTPUT_PATH
 * atomically, and only on success. If OUTPUT_PATH is NULL, writes to standard output. */
bool nm_sizes_import_catalog(const nm_config_t *config, const char *provider_name,
                             const char *output_path, GError **error);
