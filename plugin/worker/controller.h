#pragma once

#include "plugin/slurm/libslurm.h"

/* Whether this host's slurmctld is the primary controller. A backup controller also loads the
 * plugin, and its RPCs succeed against the primary. Sets ERROR only if no controller responds. */
bool nm_controller_is_primary(const slurm_conf_t *conf, GError **error);
