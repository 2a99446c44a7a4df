/* One pass: sync with the helper, read Slurm, run nm_step, send the fleet update and apply the
 * Slurm updates. */
#pragma once

#include "plugin/snapshot/load.h"
#include "plugin/worker/job_cost_writer.h"
#include "plugin/worker/job_update.h"
#include "plugin/worker/parent_channel.h"
#include "shared/protocol/client.h"

/* Connections and caches that persist between passes; all can be rebuilt. The caller must
 * zero-initialize this struct. */
typedef struct {
    nm_client_t *helper;
    nm_client_t *watch; /* readable when the helper requests a pass; may be NULL */
    nm_settings_t *settings;
    nm_parent_channel_t parent_channel;
    nm_node_cache_t node_cache;
    nm_payer_cache_t payer_cache;
    char *policy_cache_state;
    bool winding_down; /* the winding_down flag of the last fleet received */
    nm_comment_limiter_t comment_limiter;
    nm_job_cost_writer_t cost_writer;
    GHashTable *allocations;
    int64_t outage_started_us; /* start time of the current helper outage, or 0 */
    GPtrArray *errors;         /* the previous pass's error messages, already logged */
} nm_session_t;

typedef struct {
    bool acted;               /* sent a non-empty fleet update or attempted a Slurm update */
    bool has_work;            /* there are instances, pending jobs or errors */
    bool expects_node_change; /* an instance is booting or draining */
    bool slurm_read_failed;
    int64_t slurm_responded_us; /* monotonic time of Slurm's first response, or 0 */
    int64_t next_pass_s;        /* the deadline that nm_step returned */
} nm_pass_result_t;

/* Logs an error only if the previous pass did not have the same error. */
nm_pass_result_t nm_session_run_pass(nm_session_t *session);

/* Reads one notification from session->watch, or disconnects from the helper if that fails. */
void nm_session_read_notification(nm_session_t *session);

/* Disconnects from the helper and frees the caches. */
void nm_session_clear(nm_session_t *session);
