#pragma once

#include "helper/config/config.h"

/* Checks slurm.conf, the plugin's file and the running controller. CONFIG may be NULL. */
void nm_doctor_check_slurm(const nm_config_t *config, GPtrArray *findings);
