/* nm_step, the only decision function. The plugin, `nodemgr plan`, the simulator and the tests all
 * call it. */
#pragma once

#include "shared/model/fleet_update.h"
#include "shared/model/report.h"
#include "shared/model/slurm_update.h"
#include "shared/model/snapshot.h"

/* Send fleet_update and report first, and apply slurm_updates only after the helper has stored
 * both. If there was any fleet or Slurm update, the next pass is due immediately. */
typedef struct {
    nm_fleet_update_t *fleet_update;
    nm_report_t *report;
    GPtrArray *slurm_updates;  /* nm_slurm_update_t, sorted by operation */
    nm_allowance_t *allowance; /* publish to the submit hook before applying slurm_updates */
    int64_t next_pass_s;       /* next deadline at which the actions change, or NM_UNLIMITED */
} nm_actions_t;

/* A pure, deterministic function: it does no I/O, reads no clock and keeps no pointer to its
 * arguments. FLEET must have been read before SNAPSHOT was taken. */
nm_actions_t *nm_step(const nm_snapshot_t *snapshot, const nm_fleet_t *fleet,
                      const nm_settings_t *settings, int64_t now_s);
void nm_actions_free(nm_actions_t *actions); /* ACTIONS may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_actions_t, nm_actions_free)

/* Removes the launches from ACTIONS, so that the next pass plans them again. Keeps them if ACTIONS
 * has more than MAX_UPDATES_FOR_DEFERRAL Slurm updates other than job comments and job costs, which
 * would delay that pass, or a job backoff, which would make that pass omit a launch. */
void nm_actions_defer_launches(nm_actions_t *actions);

/* Returns the nm_slurm_update_t to apply while the helper is unreachable. If SETTINGS has a budget,
 * the updates cordon every cloud node, since no cost can be checked. Otherwise they resume the
 * cordoned nodes, since no other node can be launched. While any cloud node is schedulable, they
 * include those of nm_restriction_updates_enforce_access_rules. SETTINGS are the last known
 * settings, or NULL if there are none. The caller frees the list. */
GPtrArray *nm_step_build_fallback_updates(const nm_snapshot_t *snapshot,
                                          const nm_settings_t *settings);
