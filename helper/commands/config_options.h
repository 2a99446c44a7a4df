/* The options --config, --sizes and --set. */
#pragma once

#include "helper/config/config.h"

typedef struct {
    char *conf_path;
    char *sizes_path;
    GStrv overrides;
    bool providers_only; /* skips the sizes file; set by the command, not by an option */
    GOptionEntry entries[4];
} nm_config_options_t;

/* Returns option entries that point into OPTIONS. OPTIONS must be zero-initialized, and must stay
 * at the same address while the entries are in use. */
const GOptionEntry *nm_config_options_init_entries(nm_config_options_t *options);
void nm_config_options_clear(nm_config_options_t *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_config_options_t, nm_config_options_clear)

bool nm_config_options_has_values(const nm_config_options_t *options);
/* Loads the configuration that OPTIONS selects. --sizes without --config ignores the site's
 * nodemgr.conf, including its fleet limits. If neither --sizes nor --config is given, each line of
 * $NODEMGR_SET, which the sandbox exports, is applied as a --set option. */
nm_config_t *nm_config_options_load_config(const nm_config_options_t *options, GError **error);

void nm_config_print_notes(const nm_config_t *config);
