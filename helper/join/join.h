#pragma once

#include "helper/config/config.h"

/* Returns the user data that makes a machine of OFFER join Slurm as a drained node. The script
 * contains no secret, and is identical for all machines of OFFER. */
char *nm_join_build_script(const nm_config_t *config, const nm_offer_t *offer,
                           const nm_driver_t *driver);

/* Appends the shell assignment VARIABLE=VALUE to SCRIPT, with VALUE quoted. A NULL VALUE assigns
 * the empty string. */
void nm_shell_append_assignment(GString *script, const char *variable, const char *value);
