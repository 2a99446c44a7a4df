/* The reason for which a demand of a final plan is pending. */
#pragma once

#include "shared/plan/plan_state.h"

typedef struct {
    nm_reason_t category;
    const char *message; /* equal messages are the same pointer */
} nm_pending_reason_t;

/* Formats each distinct reason once, since thousands of jobs may share it. */
typedef struct nm_reason_cache nm_reason_cache_t;

/* Borrows PLAN. If SHOWS_BALANCES is true, the message of NM_REJECTION_OVER_BUDGET includes the
 * budget's uncommitted amount, and so can change in every pass. */
nm_reason_cache_t *nm_reason_cache_new(const nm_plan_t *plan, bool shows_balances);
void nm_reason_cache_free(nm_reason_cache_t *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_reason_cache_t, nm_reason_cache_free)

/* CACHE owns the message. */
nm_pending_reason_t nm_reason_cache_get_reason(nm_reason_cache_t *cache, const nm_demand_t *demand);
