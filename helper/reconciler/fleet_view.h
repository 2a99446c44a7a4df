/* Builds the nm_fleet_t that is the input of a pass, and computes the derived fields of its
 * instances. */
#pragma once

#include "helper/reconciler/holds.h"
#include "helper/reconciler/instance_checks.h"
#include "helper/reconciler/launch_gate.h"
#include "helper/reconciler/pass_history.h"

typedef struct {
    const nm_clock_t *clock;
    const nm_provider_pool_t *providers;
    const nm_offer_table_t *offers;
    const nm_backoffs_t *backoffs;
    nm_idle_timeout_t *idle_timeout;
    const nm_launch_pause_t *pause;
    const nm_holds_t *holds;
    const nm_pass_history_t *passes;
    const nm_cost_meter_t *meter;
    const nm_instance_store_t *instances;
    const nm_initial_sync_t *initial_sync;
    const nm_launch_gate_t *gate;
    const nm_instance_checks_t *checks;
} nm_fleet_sources_t;

/* Returns a new fleet that borrows its instances, job backoffs, holds, interruptions and job costs
 * from SOURCES, and is valid only until SOURCES change. */
nm_fleet_t *nm_fleet_view_build_fleet(const nm_fleet_sources_t *sources);
