/* The driver for `nodemgr sandbox`. Its machines run real slurmd processes, and it supports fault
 * injection. */
#pragma once

#include "helper/providers/provider.h"

extern const nm_driver_t nm_local_driver;
