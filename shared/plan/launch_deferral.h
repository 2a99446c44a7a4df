/* A node that joins with more or less memory than expected is assigned different jobs than planned.
 * Until the other nodes of the same plan have joined, this can produce node requests that are
 * usually spurious. Their launches are deferred for up to timeouts.admit_wait. */
#pragma once

#include "shared/plan/node_request.h"

/* Returns when the deferral of REQUESTS ends, or NM_UNLIMITED if they should not be deferred. */
int64_t nm_launch_deferral_get_end_s(const nm_plan_t *plan, const GArray *requests);
