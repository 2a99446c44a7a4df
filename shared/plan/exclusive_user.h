/* --exclusive=user and ExclusiveUser, which restrict a node to the user of the job that it runs. */
#pragma once

#include "shared/plan/plan_state.h"

constexpr int NM_NO_EXCLUSIVE_USER = -1;

/* Returns the uid to which DEMAND would restrict its nodes, or NM_NO_EXCLUSIVE_USER. */
int64_t nm_demand_get_exclusive_uid(const nm_demand_t *demand);

/* Whether another user's running or assigned jobs prevent SUBREQUEST from using NODE. */
bool nm_exclusive_user_has_conflict(const nm_plan_node_t *node, const nm_subrequest_t *subrequest);
