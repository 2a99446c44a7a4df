/* Why a job or a capacity hold is assigned no nodes, as a code with values. shared/step/messages.c
 * formats the message. */
#pragma once

#include "shared/model/report.h"
#include "shared/resources/subrequest.h"

/* The comment on each code lists the fields of nm_rejection_t that are set with it, as "field:
 * meaning". */
typedef enum {
    NM_REJECTION_NONE,

    /* The job is not eligible. */
    NM_REJECTION_INELIGIBLE, /* detail: the job's ineligible_reason */
    NM_REJECTION_BEGIN_TIME,
    NM_REJECTION_BAD_CONSTRAINTS,
    NM_REJECTION_ARRAY_TASKS_DEFERRED, /* limit: MAX_REQUESTS_PER_ARRAY */

    /* Slurm would not start the job. */
    NM_REJECTION_PARTITION_DENIED,      /* detail: nm_job_partition_t.denied_reason */
    NM_REJECTION_PARTITION_LIMIT,       /* name: partition; detail: the violated setting */
    NM_REJECTION_ARRAY_THROTTLE,        /* limit: the job's array_max_running */
    NM_REJECTION_SLURM_LIMIT_EXHAUSTED, /* name: Slurm limit; detail: its resource */
    /* name: Slurm limit; detail: its resource; limit: its max; value: the job's amount */
    NM_REJECTION_SLURM_LIMIT_EXCEEDED,
    /* name: Slurm limit; detail: its resource; limit: its max */
    NM_REJECTION_SLURM_LIMIT_IN_USE,
    NM_REJECTION_REQUIRED_NODE,
    NM_REJECTION_UNMARKED_NODE, /* name: partition */
    NM_REJECTION_JOB_BACKOFF,   /* detail: the backoff's message */

    /* The job may not cause a launch. */
    NM_REJECTION_NO_CLOUD_SIZES,        /* name: partition */
    NM_REJECTION_NO_MANAGED_NODES,      /* name: partition */
    NM_REJECTION_JOB_RESERVATION,       /* detail: Slurm reservation */
    NM_REJECTION_PARTITION_RESERVATION, /* name: partition; detail: Slurm reservation */
    NM_REJECTION_BURST_ACCOUNT,         /* name: partition */
    NM_REJECTION_NO_TIME_LIMIT,         /* name: a budget that covers the job */
    NM_REJECTION_BURST_AFTER,           /* name: partition; limit: its burst_after in seconds */
    NM_REJECTION_LAUNCH_DEFERRED,

    /* All launches are blocked. */
    NM_REJECTION_FROZEN, /* value: unreachable nodes; limit: admitted nodes */
    NM_REJECTION_PAUSED, /* detail: the pause reason */
    NM_REJECTION_BUDGET_SPENT,

    /* No suitable offer can be launched. */
    NM_REJECTION_INVALID_CONSTRAINT,
    /* Only for a job. name: partition; subrequest: the job's complete request; value: 1 if spot
     * offers are excluded */
    NM_REJECTION_NO_SIZE,
    NM_REJECTION_UNMARKED_PARTITION, /* name: partition */
    /* category: pending reason; name: size; detail: the backoff's message */
    NM_REJECTION_OFFER_BACKOFF,
    NM_REJECTION_PRICE_FACTOR,      /* as NM_REJECTION_OFFER_BACKOFF, for the cheaper size */
    NM_REJECTION_RESERVATION_ENDED, /* name: size */
    NM_REJECTION_RESERVATION_ENDS,  /* name: size */

    /* A fleet limit or the budget prevents the launch. */
    NM_REJECTION_SIZES_AT_MAX, /* name: a size that is at its max; limit: that max */
    NM_REJECTION_SIZE_MAX_TOO_LOW,
    NM_REJECTION_NO_ATTAINABLE_NODE,     /* limit: the fleet's maximum node count */
    NM_REJECTION_TOO_MANY_NODES,         /* value: nodes required; limit: nodes attainable */
    NM_REJECTION_QUEUED_FOR_MAX_NODES,   /* limit: limits.max_nodes */
    NM_REJECTION_QUEUED_FOR_SLURM_NODES, /* limit: MaxNodeCount */
    NM_REJECTION_QUEUED_FOR_MAX_PRICE,   /* limit: limits.max_price_per_hour */
    /* name: size; value: its price; limit: limits.max_price_per_hour */
    NM_REJECTION_OFFER_OVER_FLEET_PRICE,
    /* name: size; value: its price; limit: limits.max_job_price_per_hour */
    NM_REJECTION_OFFER_OVER_JOB_PRICE,
    /* value: total price of the required nodes; limit: limits.max_price_per_hour */
    NM_REJECTION_NODES_OVER_FLEET_PRICE,
    /* value: total price of the required nodes; limit: limits.max_job_price_per_hour */
    NM_REJECTION_NODES_OVER_JOB_PRICE,
    NM_REJECTION_FALLBACK_OVER_JOB_PRICE, /* limit: limits.max_job_price_per_hour */
    /* name: budget; detail: its period; limit: its amount; value: uncommitted amount, or -1 */
    NM_REJECTION_OVER_BUDGET,
    NM_REJECTION_OVER_LATER_BUDGET, /* name: budget; detail: its period; limit: its amount */
    NM_REJECTION_PRIORITY_DRAIN,    /* category: the pending reason to report */
} nm_rejection_code_t;

/* All pointer fields are borrowed. The struct has no padding, so it can be a cache key. */
typedef struct {
    nm_rejection_code_t code;
    nm_reason_t category; /* the pending reason; set only if `code` does not determine it */
    const char *name;
    const char *detail;
    int64_t value;
    int64_t limit;
    const nm_subrequest_t *subrequest;
} nm_rejection_t;

/* Returns the pending reason under which the report lists REJECTION. */
nm_reason_t nm_rejection_get_category(const nm_rejection_t *rejection);
