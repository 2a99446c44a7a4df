/* The report that a pass sends to the helper, for status and cost accounting. */
#pragma once

#include "shared/model/fleet.h"

typedef enum {
    NM_REASON_BOOTING,
    NM_REASON_STARTING, /* a node has free resources, and Slurm has yet to start the job */
    NM_REASON_NO_SIZE,
    NM_REASON_NODE_CAP,
    NM_REASON_PRICE_CAP,
    NM_REASON_BUDGET,
    NM_REASON_CAPACITY,
    NM_REASON_QUOTA,
    NM_REASON_BOOT_FAILURES,
    NM_REASON_PROVIDER_ERROR,
    NM_REASON_SLURM_LIMIT,
    NM_REASON_NOT_ELIGIBLE,
    NM_REASON_REFUSED_BY_SLURM,
    NM_REASON_PAUSED,
} nm_reason_t;
extern const char *const nm_reason_names[];

/* The jobs of one user and account that wait for the same reason. */
typedef struct {
    nm_reason_t reason;
    char *message;
    int64_t uid;
    char *account;
    char *parent_accounts; /* the account's ancestors, nearest first, comma-separated */
    int64_t count;         /* number of jobs and array tasks */
    /* Each is a job id in squeue's format (7, 7_3, 7_[4-9], 7+1), or a range of ids (100-250). */
    GStrv jobs;
} nm_pending_group_t;
NM_DECLARE_SCHEMA(pending_group)

/* A node that is not admitted yet, and the jobs planned for it. */
typedef struct {
    char *offer;
    char *size;
    nm_money_t price;
    int64_t instance; /* the instance id, or 0 if this pass launches the node */
    GStrv jobs;       /* ids in squeue's format */
} nm_planned_node_t;
NM_DECLARE_SCHEMA(planned_node)

/* A job's use of one managed node. */
typedef struct {
    char *job;
    int64_t uid;
    char *user;
    char *account;
    char *parent_accounts; /* the account's ancestors, nearest first, comma-separated */
    int64_t job_id;        /* the JobId of the job, array task or heterogeneous component */
    char *node;
    double share; /* the job's largest fraction of the node's CPUs, memory or GPUs */
    int64_t start_s;
    int64_t end_s; /* 0 while the job runs */
} nm_usage_t;
NM_DECLARE_SCHEMA(usage)

typedef struct {
    int64_t snapshot_s;
    bool private_jobs; /* Slurm's PrivateData hides other users' jobs */
    bool private_nodes;
    char *freeze_reason; /* why launches and deletions are suspended, or NULL */

    GPtrArray *pending_groups;
    GPtrArray *planned_nodes; /* nm_planned_node_t, in the order of node admission */
    /* nm_usage_t of the jobs that started or ended since nm_fleet_t.usage_through_s. */
    GPtrArray *usage;
    /* One nm_pending_group_t per unmet capacity hold, with the hold's name in `jobs`. */
    GPtrArray *unmet_holds;

    /* The cost committed against limits.budget in its current period. */
    nm_money_t committed_cost;
    bool has_unlimited_job; /* a running job has no time limit */
    /* nm_scoped_amount_t: the cost committed against each budget in its current period. */
    GPtrArray *commitments;
    /* nm_scoped_amount_t: the uncommitted amount of each budget that blocks a job. */
    GPtrArray *binding_budgets;
    /* Number of pending jobs with a job restriction or a nodemgr comment. */
    int64_t edited_job_count;
    /* Names of the partitions with has_unmarked_site_nodes in which a job admission policy applies
     * or a pending job is restricted. */
    GStrv unmarked_partitions;
    /* nm_job_cost_t that the worker has written to slurmdbd, or cannot write. */
    GPtrArray *written_job_costs;
} nm_report_t;
NM_DECLARE_SCHEMA(report)
