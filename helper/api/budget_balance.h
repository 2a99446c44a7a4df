#pragma once

#include "helper/api/api.h"

/* Returns BALANCE's amount + granted - spent - committed, or 0 if that is negative. */
static inline nm_money_t nm_budget_balance_get_available_amount(const nm_budget_balance_t *balance)
{
    nm_money_t remaining = balance->amount + balance->granted - balance->spent;
    return remaining > balance->committed ? remaining - balance->committed : 0;
}
