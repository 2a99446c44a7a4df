/* Builds the response to a status request, filtered to the data that is visible to one user. */
#pragma once

#include "helper/reconciler/offer_observations.h"
#include "helper/reconciler/pass_history.h"
#include "helper/reconciler/persistence.h"

typedef struct {
    const nm_fleet_t *fleet;
    const nm_clock_t *clock;
    const nm_provider_pool_t *providers;
    const nm_offer_table_t *offers;
    const nm_backoffs_t *backoffs;
    const nm_launch_pause_t *pause;
    const nm_pass_history_t *passes;
    const nm_cost_meter_t *meter;
    const nm_instance_store_t *instances;
    const nm_offer_observations_t *observations;
    const nm_persistence_t *persistence;
} nm_status_sources_t;

/* Returns a new status for the user UID, or for NM_ALL_USERS. */
nm_status_t *nm_build_user_status(const nm_status_sources_t *sources, const nm_query_t *query,
                                  int64_t uid);
