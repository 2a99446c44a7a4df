/* The fleet update that a pass sends to the helper. Applying an update is idempotent. */
#pragma once

#include "shared/model/fleet.h"

/* The part of a new node's price that one job pays, for limits.max_job_price_per_hour. A
 * multi-node job has a share with the same job_id and task_index in each launch of its gang. */
typedef struct {
    int64_t job_id;
    int64_t task_index; /* array task index; identical tasks have one nm_job_share_t */
    double fraction;    /* the job's fraction of the node's price, from 0 to 1 */
} nm_job_share_t;
NM_DECLARE_SCHEMA(job_share)

typedef struct {
    char *offer;
    int64_t weight;
    char *reason;
    int64_t job; /* the job's parent id, as in nm_instance_t.job */
    /* The uid of the job's user, who is charged for the node if the node runs no job. */
    int64_t uid;
    char *user;
    char *account;
    char *parent_accounts;
    /* Launches with the same gang are accepted or rejected atomically, and use one provider and
     * zone. */
    char *gang;
    char *zone; /* the zone of the gang's existing nodes; if NULL, the helper chooses */
    /* nm_job_share_t; may be empty if limits.max_job_price_per_hour is unset. */
    GPtrArray *job_shares;
} nm_launch_t;
NM_DECLARE_SCHEMA(launch)

/* Changes an instance's state to `to` if the state is still `from`. A transition to NM_DESTROYING
 * or NM_STOPPED releases the instance, and is requested only after its node is deleted, or is both
 * down and drained. */
typedef struct {
    int64_t instance;
    nm_state_t from;
    nm_state_t to;
    char *reason;
    nm_drain_reason_t drain_reason; /* set if `to` is NM_DRAINING */
    bool failure;                   /* true if the offer's circuit breaker counts this transition */

    /* The resources that a joining node registered with, which the helper stores for the node's
     * offer. These fields are 0 in other transitions. */
    int64_t memory_mib;
    int64_t threads_per_core;
    int64_t disk_mib;
} nm_state_transition_t;
NM_DECLARE_SCHEMA(state_transition)

typedef struct {
    /* The helper ignores `launches` unless both `epoch` and `settings_digest` are current. */
    int64_t epoch;
    int64_t settings_digest;
    GPtrArray *launches; /* nm_launch_t, in descending priority */

    GPtrArray *transitions;
    /* nm_job_backoff_t with only job_class_key and message set; the helper sets the other
     * fields. */
    GPtrArray *job_backoffs;
    /* nm_interruption_t with only `job` and start_s set; the helper sets recorded_s. */
    GPtrArray *interruptions;
    GStrv ended_holds;
    GStrv warm_nodes; /* the names of the nodes kept for a size's `min` or a capacity hold */
} nm_fleet_update_t;
NM_DECLARE_SCHEMA(fleet_update)
