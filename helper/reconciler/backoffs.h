/* Exponential retry delays: for an offer that failed, and for a job class that Slurm left pending
 * on a node that was launched for it. */
#pragma once

#include "helper/reconciler/offer_table.h"

typedef struct nm_backoffs nm_backoffs_t;

nm_backoffs_t *nm_backoffs_new(nm_global_state_t *state, nm_clock_t *clock, nm_journal_t *journal,
                               const nm_offer_table_t *offers);
void nm_backoffs_free(nm_backoffs_t *backoffs);

/* Starts or doubles the retry delay of OFFER_ID in ZONE, or in all zones if ZONE is NULL. If
 * NODE_COUNT exceeds 1, the delay applies only to gangs of at least NODE_COUNT nodes. */
void nm_backoffs_record_failure(nm_backoffs_t *backoffs, const char *offer_id, const char *zone,
                                nm_failure_type_t type, int64_t node_count, const char *message);
/* Calls nm_backoffs_record_failure with the failure type for the code of ERROR, an NM_CLOUD_ERROR.
 * ZONE applies only to NM_CLOUD_CAPACITY, and NODE_COUNT also to NM_CLOUD_QUOTA. */
void nm_backoffs_record_cloud_error(nm_backoffs_t *backoffs, const char *offer_id, const char *zone,
                                    int64_t node_count, const GError *error);
/* If INSTANCE's offer is a spot offer, records an already expired capacity backoff, which lowers
 * the offer's preference without blocking launches. */
void nm_backoffs_demote_spot_offer(nm_backoffs_t *backoffs, const nm_instance_t *instance,
                                   const char *message);
/* Ends the quota backoffs of the deleted INSTANCE's provider and, unless INSTANCE was lost, the
 * capacity backoffs of its offer. Each failure_count is retained, so the delay increases if a retry
 * fails. */
void nm_backoffs_release_capacity(nm_backoffs_t *backoffs, const nm_instance_t *instance);
/* Removes the backoffs of TYPE for OFFER_ID, or for all offers if OFFER_ID is NULL. */
void nm_backoffs_remove_offer_backoffs(nm_backoffs_t *backoffs, const char *offer_id,
                                       nm_failure_type_t type);

/* Returns the backoff that now blocks a launch of NODE_COUNT nodes of OFFER_ID in ZONE, or NULL. */
const nm_offer_backoff_t *nm_backoffs_find_active_backoff(const nm_backoffs_t *backoffs,
                                                          const char *offer_id, const char *zone,
                                                          int64_t node_count);
/* True if OFFER_ID's circuit breaker allows only one probe launch at a time. */
bool nm_backoffs_is_probing(const nm_backoffs_t *backoffs, const char *offer_id);

/* Starts or doubles the delay of REQUESTED's job class, unless that delay is still active. */
void nm_backoffs_record_job_backoff(nm_backoffs_t *backoffs, const nm_job_backoff_t *requested);

void nm_backoffs_remove_expired_backoffs(nm_backoffs_t *backoffs);
void nm_backoffs_clear(nm_backoffs_t *backoffs);
void nm_backoffs_shift_times(nm_backoffs_t *backoffs, int64_t step_s);

const GPtrArray *nm_backoffs_get_offer_backoffs(const nm_backoffs_t *backoffs);
const GPtrArray *nm_backoffs_get_job_backoffs(const nm_backoffs_t *backoffs);
