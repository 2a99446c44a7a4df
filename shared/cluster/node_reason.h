/* The reason why a node is drained or retired: a code and its parameters, which
 * shared/step/messages.c formats as a message. */
#pragma once

#include <stdint.h>

/* Each comment lists the fields of nm_node_reason_t that the code sets. */
typedef enum {
    NM_NODE_REASON_NONE,
    NM_NODE_REASON_STORED, /* the instance keeps the state_reason stored in the ledger */

    /* The machine must be removed, although it is healthy. */
    NM_NODE_REASON_INTERRUPTION_NOTICE,
    NM_NODE_REASON_DELETION_REQUESTED, /* detail: the ledger's message, or NULL */
    NM_NODE_REASON_OUTDATED,
    NM_NODE_REASON_RESERVATION_ENDED,
    NM_NODE_REASON_BUDGET_SPENT,       /* detail: the scope of a committed budget, or NULL */
    NM_NODE_REASON_UNMARKED_PARTITION, /* detail: the partition name */
    NM_NODE_REASON_OVER_SIZE_MAX,      /* limit: the size's max */
    NM_NODE_REASON_OVER_MAX_NODES,     /* limit: limits.max_nodes */
    NM_NODE_REASON_OVER_MAX_PRICE,     /* limit: limits.max_price_per_hour */

    /* A health check failed. */
    NM_NODE_REASON_LOST, /* detail: the ledger's message, or NULL */
    NM_NODE_REASON_UNLISTED,
    NM_NODE_REASON_CREATE_TIMEOUT, /* limit: the timeout in seconds */
    NM_NODE_REASON_BOOT_TIMEOUT,   /* limit: the timeout in seconds */
    NM_NODE_REASON_BOOT_FAILED,    /* detail: the node's comment, or NULL */
    /* detail: the resource name; value: the count on the node; limit: the count in the offer */
    NM_NODE_REASON_MISSING_RESOURCE,
    NM_NODE_REASON_SITE_FEATURE,
    NM_NODE_REASON_INVALID,            /* detail: Slurm's reason, or NULL */
    NM_NODE_REASON_DOWN,               /* detail: Slurm's reason, or NULL */
    NM_NODE_REASON_DRAINED_EXTERNALLY, /* detail: Slurm's reason */
    /* detail: Slurm's reason; limit: timeouts.drain in seconds */
    NM_NODE_REASON_DRAIN_TIMEOUT,
    NM_NODE_REASON_COMPLETING_TIMEOUT, /* limit: the timeout in seconds */
    NM_NODE_REASON_MISSING_IN_SLURM,
    NM_NODE_REASON_ORPHAN,

    /* The plan does not use the node. */
    NM_NODE_REASON_IDLE,
    NM_NODE_REASON_PRIORITY_DRAIN,
    NM_NODE_REASON_CORDON,
    NM_NODE_REASON_ABORTED_START,
} nm_node_reason_code_t;

typedef struct {
    nm_node_reason_code_t code;
    const char *detail; /* borrowed; the meaning depends on the reason code */
    int64_t value;
    int64_t limit;
} nm_node_reason_t;
