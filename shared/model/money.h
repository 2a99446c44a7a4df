#pragma once

#include <stdint.h>

/* An amount in millionths of the configured currency. It is an integer, so that sums compare
 * exactly with a budget or price limit. A price is an amount per hour. */
typedef int64_t nm_money_t;
constexpr int NM_MONEY_UNIT = 1'000'000;

static inline double nm_money_to_double(nm_money_t money)
{
    return (double)money / NM_MONEY_UNIT;
}
