/* The helper's control loop. It reconciles the providers' machines with the fleet updates from
 * nm_step, and enforces the fleet limits regardless of those updates. It has no event loop of its
 * own, so it also runs in simulated time. It is not thread-safe. */
#pragma once

#include "helper/api/api.h"
#include "helper/ledger/cost_report.h"
#include "helper/reconciler/hooks.h"
#include "shared/model/fleet_update.h"

typedef struct nm_reconciler nm_reconciler_t;

/* Copies HOOKS, and borrows CONFIG and LEDGER. If LEDGER is NULL, nothing is stored, and events,
 * job allocations, cost reports and price corrections must not be requested. */
nm_reconciler_t *nm_reconciler_new(const nm_reconciler_hooks_t *hooks, const nm_config_t *config,
                                   nm_ledger_t *ledger, GError **error);
/* Accepts NULL. Discards uncommitted changes, as a crash would. */
void nm_reconciler_free(nm_reconciler_t *reconciler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_reconciler_t, nm_reconciler_free)

/* Borrows CONFIG. The previous configuration may be freed once this returns. */
void nm_reconciler_set_config(nm_reconciler_t *reconciler, const nm_config_t *config);

/* Updates the state, commits the ledger and sends the provider calls that are due. Returns the time
 * of the next iteration, which is later than the current time. Also call this function after the
 * request_run hook, and after any call that modifies RECONCILER. */
int64_t nm_reconciler_run_iteration(nm_reconciler_t *reconciler);

/* Returns a number that increases whenever the fleet or the settings change. An increase means that
 * a pass is due. */
int64_t nm_reconciler_get_revision(const nm_reconciler_t *reconciler);
/* True if a ledger from another helper has appeared at the ledger's path, as when storage is
 * mounted late. The reconciler then stops writing, and the caller should create a new
 * reconciler. */
bool nm_reconciler_is_superseded(const nm_reconciler_t *reconciler);
/* The returned fleet and settings are valid until the next provider response or call with a
 * non-const RECONCILER. */
const nm_fleet_t *nm_reconciler_get_fleet(nm_reconciler_t *reconciler);
const nm_settings_t *nm_reconciler_get_settings(const nm_reconciler_t *reconciler);

/* Applies UPDATE and calls nm_reconciler_run_iteration. Returns the number of accepted launches, or
 * -1 if update->epoch belongs to an earlier reconciler; the pass must then not update Slurm
 * either. */
int nm_reconciler_apply_update(nm_reconciler_t *reconciler, const nm_fleet_update_t *update,
                               GError **error);
/* Takes ownership of REPORT. Call before nm_reconciler_apply_update for the same pass. */
void nm_reconciler_set_report(nm_reconciler_t *reconciler, nm_report_t *report);
/* With hosts_file or dns_hook, a node is admitted only once ADDRESSES, a map from node name to
 * IP address, has its current address. */
void nm_reconciler_set_published_names(nm_reconciler_t *reconciler, GHashTable *addresses);

/* The administrative requests of helper/api/api.h. Each returns a new message for the user. */
char *nm_reconciler_add_hold(nm_reconciler_t *reconciler, const nm_hold_t *hold, GError **error);
char *nm_reconciler_release_hold(nm_reconciler_t *reconciler, const nm_query_t *query,
                                 GError **error);
char *nm_reconciler_pause_launches(nm_reconciler_t *reconciler, const nm_query_t *query,
                                   GError **error);
char *nm_reconciler_resume_launches(nm_reconciler_t *reconciler, const nm_query_t *query,
                                    GError **error);
char *nm_reconciler_protect_node(nm_reconciler_t *reconciler, const nm_query_t *query,
                                 GError **error);
char *nm_reconciler_retire_node(nm_reconciler_t *reconciler, const nm_query_t *query,
                                GError **error);
char *nm_reconciler_wind_down_fleet(nm_reconciler_t *reconciler, const nm_query_t *query,
                                    GError **error);
char *nm_reconciler_grant_budget_amount(nm_reconciler_t *reconciler, const nm_query_t *query,
                                        GError **error);
char *nm_reconciler_correct_price(nm_reconciler_t *reconciler, const nm_query_t *query,
                                  GError **error);

/* Each function returns a new result, filtered to the data that is visible to UID; NM_ALL_USERS
 * disables the filter. */
nm_status_t *nm_reconciler_get_status(nm_reconciler_t *reconciler, const nm_query_t *query,
                                      int64_t uid);
nm_history_t *nm_reconciler_get_events(nm_reconciler_t *reconciler, const nm_query_t *query,
                                       int64_t uid, GError **error);
nm_history_t *nm_reconciler_get_job_allocations(nm_reconciler_t *reconciler,
                                                const nm_query_t *query, int64_t uid,
                                                GError **error);
nm_cost_report_t *nm_reconciler_get_cost_report(nm_reconciler_t *reconciler,
                                                const nm_query_t *query, int64_t uid,
                                                GError **error);
