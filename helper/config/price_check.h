/* Detects prices that are probably mistyped. */
#pragma once

#include "shared/model/settings.h"

/* Appends a message to NOTES, which owns it, for each offer whose price per unit of CPU, memory and
 * GPU differs by more than a factor of MAX_PRICE_RATIO from the median of the offers with the same
 * provider and `spot` value. */
void nm_price_check_add_notes(const nm_settings_t *settings, GPtrArray *notes);
