/* Reads the budget settings of nodemgr.conf. */
#pragma once

#include "helper/base/value.h"

/* These are the `read` callbacks of limits.budget, limits.account_budgets and limits.user_budgets.
 * FIELD points to the GPtrArray of nm_budget_t that receives the entries. */
bool nm_budgets_read_fleet_budget(const nm_value_t *value, void *field, GError **error);
bool nm_budgets_read_account_budgets(const nm_value_t *value, void *field, GError **error);
bool nm_budgets_read_user_budgets(const nm_value_t *value, void *field, GError **error);
