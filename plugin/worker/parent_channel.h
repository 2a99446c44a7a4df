/* The protocol between the worker and the plugin in slurmctld, over three pipes.
 *
 * The plugin writes one byte to the worker's stdin whenever the job queue is about to change, and
 * the worker exits at end of input. The plugin logs the worker's stderr. The worker's stdout
 * carries JSON messages, one per line, each with one of these sets of keys:
 *
 *   `log`, `text`       a line for slurmctld's log, at level "error", "info" or "debug"
 *   `settings`          the settings for the cluster summaries that follow
 *   `outline`, `final`  a cluster summary, and whether nodemgr is the last submit plugin
 *   `snapshot_us`       the monotonic time at which a pass began its snapshot. With it come the
 *                       `allowance`, if there is one, and `payers` and `queue`, if they changed */
#pragma once

#include "shared/submit/cluster_summary.h"
#include "shared/submit/payer_directory.h"
#include "shared/submit/queue_summary.h"

/* The prefix of submit_line, which scontrol cannot set, in the worker's own job updates. It is
 * followed by snapshot_us, a space and the job's parent id. */
#define NM_WORKER_EDIT_MARKER "nodemgr-worker "

/* A submit filter expires after this time, because the filter of a hung worker would not include
 * newly added site nodes. */
constexpr int NM_SUBMIT_FILTER_TTL_S = 60;

/* LEVEL is "error", "info" or "debug". */
void nm_parent_send_log(const char *level, const char *text);

/* The last values that were sent, to suppress duplicates. Must be zero-initialized. */
typedef struct {
    char *last_summary_line;
    int64_t resend_us;
    char *last_payers_json;
    char *last_queue_json;
} nm_parent_channel_t;

void nm_parent_channel_clear(nm_parent_channel_t *channel);

void nm_parent_send_settings(nm_parent_channel_t *channel, const nm_settings_t *settings);

/* Sends nothing if the message equals the previous one and CHANNEL's resend_us, at which the submit
 * filter's expiry must be renewed, has not been reached. */
void nm_parent_send_cluster_summary(nm_parent_channel_t *channel,
                                    const nm_cluster_summary_t *summary, bool is_last_plugin);

/* PAYERS and QUEUE are NULL if no partition has a policy. ALLOWANCE is NULL if the helper is
 * unreachable or did not store the fleet update. */
void nm_parent_send_pass_result(nm_parent_channel_t *channel, int64_t snapshot_us,
                                const nm_payer_directory_t *payers, const nm_queue_summary_t *queue,
                                const nm_allowance_t *allowance);
