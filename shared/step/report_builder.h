/* Builds the report of a pass: each job's pending reason, the planned nodes, and node usage. */
#pragma once

#include "shared/plan/plan_state.h"

/* The result keeps no pointer to PLAN. */
nm_report_t *nm_build_report(const nm_plan_t *plan);
