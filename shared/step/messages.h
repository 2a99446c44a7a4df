/* Formats the planner's reason codes as messages. No decision depends on these strings. The caller
 * frees each result. */
#pragma once

#include "shared/plan/job_backoff.h"

/* Returns NULL if REJECTION's code is NM_REJECTION_NONE. */
char *nm_messages_format_rejection(const nm_rejection_t *rejection,
                                   const nm_cluster_state_t *cluster);

/* Why a demand with assigned nodes is not running yet. The comment on each code lists the fields of
 * nm_start_status_t that are set with it. */
typedef enum {
    /* node_count: booting nodes; price: their total price; detail: size of the first one */
    NM_START_BOOTING,
    NM_START_CREATE_ERROR, /* detail: the provider's error */
    NM_START_CORDONED,
    NM_START_OVERDUE, /* detail: Slurm's pending reason, or NULL */
    NM_START_EXPECTED,
} nm_start_status_code_t;

/* The struct has no padding, so that it can be a cache key. */
typedef struct {
    nm_start_status_code_t code;
    int node_count;
    const char *detail;
    nm_money_t price;
} nm_start_status_t;

char *nm_messages_format_start_status(const nm_start_status_t *status);

/* NODE may be NULL for NM_NODE_REASON_ORPHAN. Returns NULL for NM_NODE_REASON_NONE, and for
 * NM_NODE_REASON_STORED if the instance's state_reason is NULL. */
char *nm_messages_format_node_reason(const nm_node_reason_t *reason, const nm_cluster_node_t *node);

/* The result is the same for all launches of one gang, and differs between gangs. */
char *nm_messages_format_launch_reason(const nm_planned_launch_t *launch);

char *nm_messages_format_job_backoff(const nm_detected_backoff_t *backoff);
