/* Reads the sizes file: its defaults, entries and alternatives. */
#pragma once

#include "helper/config/conf.h"

/* Adds the offers, their launch templates and any notes to CONFIG. A PATH that ends in .csv or .tsv
 * is read as a catalog with every row selected. */
bool nm_sizes_read_file(const char *path, GHashTable *files, const nm_conf_t *conf,
                        nm_config_t *config, GError **error);
