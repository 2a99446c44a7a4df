/* The ledger's history records: events, job allocations and costs. */
#pragma once

#include "shared/model/settings.h"

typedef struct {
    int64_t at_s;
    char
        /* One token: launch, create, join, admit, drain, release, gone, backoff, hold, ... */
        *type;
    char *node; /* node name, or NULL */
    char *size; /* size name, or NULL */
    char *reason;
} nm_event_t;
NM_DECLARE_SCHEMA(event)

/* One job's allocation on one node. */
typedef struct {
    char *job;
    char *node;
    char *size;       /* NULL if the node's history has been pruned */
    nm_money_t price; /* the node's hourly price when the job started */
    int64_t start_s;
    int64_t end_s; /* 0 while the job runs */
} nm_job_allocation_t;
NM_DECLARE_SCHEMA(job_allocation)

/* The result of a history query. events and job_allocations are ordered oldest first. */
typedef struct {
    GPtrArray *events;
    GPtrArray *job_allocations;
} nm_history_t;
NM_DECLARE_SCHEMA(history)

/* An instance's billing phase. The ledger stores these integer values. */
typedef enum {
    NM_PHASE_BOOT = 0,
    NM_PHASE_UP = 1,
    NM_PHASE_STOPPED = 2,
} nm_billing_phase_t;

/* Why an instance exists while it runs no job. The ledger stores these integers. */
typedef enum {
    NM_CAUSE_JOBS = 0,
    NM_CAUSE_WARM = 1, /* a size's `min`, a capacity hold, `nodemgr keep` or `idle: never` */
    NM_CAUSE_FAILURE = 2,
} nm_billing_cause_t;

/* A period in which an instance had one billing phase, cause and price. */
typedef struct {
    char *node;
    char *size;
    int64_t phase; /* an nm_billing_phase_t */
    int64_t cause; /* an nm_billing_cause_t */
    /* The maximum duration of boot or idle time that is charged to jobs, measured from the node's
     * launch or from the end of its last job. */
    int64_t charge_limit_s;
    nm_money_t price;
    int64_t from_s;
    int64_t to_s;
} nm_billing_interval_t;
NM_DECLARE_SCHEMA(billing_interval)

/* The corrected hourly price of a size's running instances in a past period. */
typedef struct {
    char *size;
    nm_money_t price;
    int64_t from_s;
    int64_t to_s;
} nm_price_correction_t;
NM_DECLARE_SCHEMA(price_correction)

typedef enum {
    NM_GROUP_BY_SIZE,
    NM_GROUP_BY_USER,
    NM_GROUP_BY_ACCOUNT,
    NM_GROUP_BY_JOB,
} nm_grouping_t;
extern const char *const nm_grouping_names[];

/* The cost of one size, user, account or job. Unattributed costs are in an item whose name is
 * NULL. */
typedef struct {
    char *name;
    char *user; /* user and account are set only when grouping by job */
    char *account;
    nm_money_t jobs;   /* cost of the node shares that were allocated to jobs */
    nm_money_t unused; /* cost of the unallocated part of nodes that ran a job */
    /* Cost of admitted nodes without a job, until their machines are destroyed. */
    nm_money_t idle;
    nm_money_t boot;    /* cost from the launch request to node admission */
    nm_money_t stopped; /* disk cost of stopped machines */
    nm_money_t total;
} nm_cost_item_t;
NM_DECLARE_SCHEMA(cost_item)

typedef struct {
    int64_t from_s; /* later than requested if older history has been pruned */
    int64_t to_s;
    char *currency;
    GPtrArray *items; /* sorted by descending cost; the unattributed item is last */
    nm_money_t total; /* exactly the sum of the items' totals */
} nm_cost_report_t;
NM_DECLARE_SCHEMA(cost_report)
