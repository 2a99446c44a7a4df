/* Estimates the boot time and, from it, the idle timeout with the minimum cost for each offer.
 *
 * An idle period lasts from the time a node becomes idle until a node of its offer is next needed.
 * Its length determines the cost of every candidate timeout, regardless of the active timeout. Only
 * the boot time is stored, so the timeouts are estimated again after a restart. */
#pragma once

#include "helper/reconciler/clock.h"
#include "helper/reconciler/global_state.h"

typedef struct nm_idle_timeout nm_idle_timeout_t;

nm_idle_timeout_t *nm_idle_timeout_new(nm_global_state_t *state, const nm_clock_t *clock);
void nm_idle_timeout_free(nm_idle_timeout_t *estimator);

/* Adds the time since REQUESTED_S to the moving average of the boot time. Call when a node joins
 * Slurm. */
void nm_idle_timeout_record_boot(nm_idle_timeout_t *estimator, int64_t requested_s);
/* Returns the moving average of the boot time, or 0 until a node has joined. */
int64_t nm_idle_timeout_get_boot_s(const nm_idle_timeout_t *estimator);

/* Call when a node of OFFER_ID becomes idle. */
void nm_idle_timeout_begin_period(nm_idle_timeout_t *estimator, const char *offer_id);
/* Call when an idle, stopped or new node of OFFER_ID is needed. */
void nm_idle_timeout_end_period(nm_idle_timeout_t *estimator, const char *offer_id);
int64_t nm_idle_timeout_get_estimate_s(nm_idle_timeout_t *estimator, const char *offer_id);
