/* Sums the charges of all nodes in a period by size, user, account or job. */
#pragma once

#include "helper/ledger/ledger.h"

constexpr int NM_ALL_USERS = -1;

/* Returns the maximum number of items in a cost report for UID. The number is bounded because
 * building a report blocks the helper's main loop. */
static inline int64_t nm_cost_report_get_max_lines(int64_t uid)
{
    return uid == NM_ALL_USERS ? 200'000 : 10000;
}

typedef struct {
    int64_t from_s;
    int64_t to_s;
    nm_grouping_t group_by;
    int64_t uid;         /* other users' jobs are unattributed, unless uid is NM_ALL_USERS */
    const char *account; /* selects this account and its descendants; NULL selects all costs */
    int64_t max_lines;
    /* The maximum number of history rows to read. Exceeding max_rows or max_lines is an error. */
    int64_t max_rows;
} nm_cost_report_scope_t;

/* OPEN_INTERVALS are the billing intervals that have not ended, and so are not in the ledger. */
nm_cost_report_t *nm_ledger_build_cost_report(nm_ledger_t *ledger, const GPtrArray *open_intervals,
                                              const nm_cost_report_scope_t *scope, GError **error);
