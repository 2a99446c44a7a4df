/* The views of nodemgr-status. Each queries the helper and prints the response. */
#pragma once

#include "helper/api/api.h"
#include "helper/base/table.h"

typedef struct {
    bool json;
    nm_table_style_t style;
    bool headings;
    double interval_s; /* refresh interval of --watch */

    /* Filters. An unset filter matches everything. */
    GStrv sizes;
    GStrv states;
    GStrv reasons;
    char *node;
    char *user;
    int64_t uid; /* uid of the `user` filter */
    char *job;

    /* The values of --account, --since, --until, --limit and --by. */
    nm_query_t query;
} nm_view_t;

/* Prints a view. Returns the exit status, which is ignored if ERROR is set. */
typedef int (*nm_view_f)(const nm_view_t *view, GError **error);
int nm_view_print_overview(const nm_view_t *view, GError **error);
int nm_view_print_health_check(const nm_view_t *view, GError **error);
int nm_view_print_nodes(const nm_view_t *view, GError **error);
int nm_view_print_pending_jobs(const nm_view_t *view, GError **error);
int nm_view_print_job(const nm_view_t *view, GError **error);
int nm_view_print_events(const nm_view_t *view, GError **error);
int nm_view_print_costs(const nm_view_t *view, GError **error);
int nm_view_print_budgets(const nm_view_t *view, GError **error);

/* Returns the helper's status with the lists that QUERY requests, filtered by VIEW. If the helper
 * is passive, fails only if query.include_nodes or query.include_jobs is set. */
nm_status_t *nm_view_fetch_status(const nm_view_t *view, nm_query_t query, GError **error);

/* Prints the node counts by size, the pending job counts by reason, and the latest cloud errors. */
void nm_view_print_summaries(const nm_status_t *status);

/* Prints one line about the budgets of accounts and users, if there are any. */
void nm_view_print_budget_summary(const nm_status_t *status);

/* A NULL or empty FILTER matches every value. */
static inline bool nm_filter_matches_value(char *const *filter, const char *value)
{
    return !filter || !*filter || nm_strv_contains(filter, value);
}
