/* The requests that commands send to the helper, in the format of shared/protocol/message.h. A
 * request carries a "query" unless noted; only the keys listed here are used.
 *
 *   request      query keys              response keys
 *   `status`     nodes, jobs, plan, job, `status`
 *                account
 *   `settings`                           `settings`, with the values measured on real nodes
 *   `events`     from_s, name, limit     `history`, with events
 *   `stays`      job                     `history`, with job allocations
 *   `cost`       from_s, to_s, by,       `bill`, a cost report
 *                account
 *
 * Only root and slurm_user may send the following. The response has a "message" for the user.
 *
 *   `hold`       a "hold" instead        replaces a capacity hold of the same name
 *   `release`    name                    removes the capacity hold with that name
 *   `pause`      reason
 *   `resume`                             also ends a wind-down
 *   `keep`       name, undo              sets or clears a node's deletion protection
 *   `retire`     name                    retires the node with that name
 *   `wind_down`                          pauses launches, removes the holds and retires every
 *                                        instance; complete when status has no instance counts
 *                                        and no edited jobs
 *   `grant`      scope, name, amount     adds to one budget, for its current period only
 *   `reprice`    name, amount, from_s,   corrects the recorded hourly price of the size
 *                to_s                    with that name, and all spending that follows from it
 *
 * With Slurm's PrivateData, other users receive only their own jobs, costs and budgets, and no
 * nodes. */
#pragma once

#include "helper/ledger/history.h"
#include "shared/model/fleet.h"
#include "shared/model/report.h"

typedef struct {
    /* The status includes each of these lists only if its flag is true. */
    bool include_nodes; /* requests status.instances */
    bool include_jobs;  /* requests the job ids in pending_groups */
    bool include_plan;  /* requests status.planned_nodes */
    char *job;          /* selects the pending groups and planned nodes of this job id */
    /* In a cost request, selects the costs of this account and its descendants. In a status
     * request, selects their pending groups, the budgets that cover this account, and the budgets
     * of its descendants. */
    char *account;

    int64_t from_s;
    int64_t to_s; /* 0 means the current time */
    /* The maximum number of events to return, counted from the newest; 0 means 100. */
    int64_t limit;
    nm_grouping_t group_by;

    /* The name of a capacity hold, node, size, account or user; for events, a node or size. */
    char *name;
    char *reason;
    bool undo;
    nm_budget_scope_t scope;
    /* For `grant`, the amount to add, which is negative to revoke a grant. For `reprice`, the
     * corrected hourly price. */
    nm_money_t amount;
} nm_query_t;
NM_DECLARE_SCHEMA(query)

/* The instances of one size in one state. */
typedef struct {
    char *size;
    nm_state_t state;
    int64_t count;
    int64_t outdated;
    nm_money_t price; /* total hourly price */
} nm_instance_count_t;
NM_DECLARE_SCHEMA(instance_count)

/* The health of one provider's API calls. */
typedef struct {
    char *name;
    int64_t listed_s; /* when the last successful listing began, or 0 */
    char *error;      /* the cloud's latest error message; retained for an hour */
    int64_t error_s;
    int64_t retry_s;    /* when a failed call is retried; 0 if no retry is pending */
    int64_t call_count; /* API calls since the helper started */
    int64_t failure_count;
} nm_provider_status_t;
NM_DECLARE_SCHEMA(provider_status)

/* One budget in its current period. The remaining amount is amount + granted - spent. */
typedef struct {
    nm_budget_scope_t scope;
    /* The account or user name: NULL for the fleet budget, and empty for jobs without an account. A
     * `default` budget has one balance for each name with spending, a grant or a commitment, and
     * one balance named NM_DEFAULT_BUDGET_NAME that represents all other names. */
    char *name;
    bool is_default; /* amount and period come from the `default` entry */
    nm_period_t period;
    nm_money_t amount;
    nm_money_t granted;
    nm_money_t spent;
    nm_money_t committed; /* the maximum remaining cost of admitted jobs in this period */
    int64_t end_s;
} nm_budget_balance_t;
NM_DECLARE_SCHEMA(budget_balance)

typedef struct {
    int64_t now_s;
    char *version;
    char *cluster;
    char *currency;
    GStrv problems;      /* one message per problem; empty if the helper is healthy */
    char *config_error;  /* "FILE:LINE: message"; also listed in problems */
    bool active;         /* false while the helper is passive; most fields are then empty */
    int64_t last_pass_s; /* the time of the last pass's Slurm snapshot */
    char *pause_reason;  /* why launches are paused, or NULL */
    char *freeze_reason; /* why launches and deletions are suspended, or NULL */
    bool nodes_hidden;   /* PrivateData hides the nodes from this user */

    GPtrArray *providers;
    GPtrArray *instance_counts; /* sorted by size, then by state */
    GPtrArray *instances;       /* sorted by age, oldest first */
    /* Unless query.include_jobs is set, groups with the same reason and message are merged across
     * users and have uid -1. */
    GPtrArray *pending_groups;
    GPtrArray *planned_nodes;
    GPtrArray *offer_backoffs; /* each backoff's until_s is its next retry time */
    GPtrArray *job_backoffs;
    GPtrArray *holds;
    GPtrArray *unmet_holds; /* nm_pending_group_t, with the capacity hold's name in `jobs` */
    GPtrArray *budgets;     /* nm_budget_balance_t, sorted by scope and name */
    /* Pending jobs that have a restriction or a comment from nodemgr, as of last_pass_s. */
    int64_t edited_job_count;

    nm_money_t price;
    nm_money_t max_price; /* limits.max_price_per_hour, or NM_UNLIMITED */
    int64_t max_nodes;    /* limits.max_nodes, or NM_UNLIMITED */
    int64_t boot_s;       /* typical time from launch request to joining Slurm */

    /* spent, created_count and destroyed_count are totals since the ledger was created. */
    nm_money_t spent;
    int64_t created_count;
    int64_t destroyed_count;

    nm_money_t spent_today;
    nm_money_t spent_this_month;
    char *budget_period; /* "day", "month", or NULL without a budget */
    nm_money_t budget;   /* budget amount, including this period's grants */
    nm_money_t budget_spent;
    int64_t budget_ends_s;
    /* When spending at `price` per hour exhausts `budget`; 0 if that is not before
     * budget_ends_s. */
    int64_t budget_exhausted_s;
    nm_money_t worst_overrun; /* cost over budget if every running job reaches its time limit */
    bool overrun_unbounded;   /* true if a running job has no time limit */
} nm_status_t;
NM_DECLARE_SCHEMA(status)

void nm_status_add_problem(nm_status_t *status, const char *format, ...) G_GNUC_PRINTF(2, 3);
