/* `nodemgr doctor --launch`: an end-to-end test with one real machine. */
#pragma once

#include "helper/config/config.h"

/* Runs the create, list, join and destroy steps on one machine of SIZE, a size name or an offer id,
 * and prints a line per step. ERROR names the first step that failed. The machine has a separate
 * cluster tag and node prefix, so the helper and the plugin ignore it and its node runs no job. The
 * machine is also destroyed after a failure or a signal. Fails without launching if launches are
 * paused or a fleet limit would be exceeded. */
bool nm_doctor_run_launch_test(const nm_config_t *config, const char *size, GError **error);
