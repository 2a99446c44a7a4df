/* Determines whether the fleet provides the resources that a capacity hold requests. */
#pragma once

#include "helper/api/api.h"

/* Returns the reason why HOLD is not met, or NULL if HOLD is met. The result has the lifetime of
 * STATUS. */
const char *nm_hold_get_unmet_reason(const nm_status_t *status, const nm_hold_t *hold);
