/* Reads nodemgr.conf and applies the --set overrides. */
#pragma once

#include "helper/base/value.h"
#include "helper/config/config.h"

/* The parts of nodemgr.conf that the sizes reader needs and nm_config_t does not store. */
typedef struct {
    nm_value_t *root;
    char *sizes_path;
    const nm_value_t *defaults; /* overrides the sizes file's defaults; may be NULL */
    GHashTable *mixed_arch;     /* names of partitions that allow mixed architectures */
} nm_conf_t;

/* Fills CONF, and all of CONFIG except the offers and launch templates. Fails unless at least one
 * provider is configured. */
bool nm_conf_read_file(const nm_config_source_t *source, nm_config_t *config, nm_conf_t *conf,
                       GError **error);
void nm_conf_clear(nm_conf_t *conf);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_conf_t, nm_conf_clear)
