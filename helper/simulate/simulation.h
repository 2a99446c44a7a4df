/* An event loop that runs the real reconciler and nm_step against the fake cloud and the Slurm
 * model, in simulated time. It replaces the plugin's worker and the helper's main loop, and passes
 * each submitted job to the plugin's job admission logic (nm_submit_admission_t). */
#pragma once

#include "helper/reconciler/reconciler.h"
#include "helper/simulate/fake_cloud.h"
#include "helper/simulate/slurm_model.h"
#include "shared/submit/submit_admission.h"

constexpr int NM_SIMULATION_START_S = 1'700'006'400; /* 2023-11-15T00:00:00Z */

/* The points at which a crash or a broken connection can interrupt a pass. */
typedef enum {
    NM_FAULT_POINT_FLEET_UPDATE, /* the helper does not receive the fleet update */
    /* The helper's response to the fleet update is lost, so the plugin does not update Slurm. */
    NM_FAULT_POINT_RESPONSE,
    NM_FAULT_POINT_SLURM_UPDATE, /* a single Slurm update fails */
} nm_fault_point_t;

typedef struct nm_simulation nm_simulation_t;

struct nm_simulation {
    /* Settings. The caller may change them, and the settings in `cloud` and `slurm`, at any
     * time. */
    bool plugin_stopped;
    int64_t clock_skew_s; /* added to the time that the reconciler and nm_step read */
    /* Optional callbacks. on_step may stop or restart the helper. */
    bool (*should_drop)(nm_simulation_t *simulation, nm_fault_point_t fault_point);
    void (*on_step)(nm_simulation_t *simulation, const nm_actions_t *actions);
    void (*on_node_join)(nm_simulation_t *simulation, nm_simulated_node_t *node, const nm_vm_t *vm);
    void (*on_event)(nm_simulation_t *simulation, const nm_event_t *event);
    /* Called before now_s advances to NEXT_S. No state changes between now_s and NEXT_S. */
    void (*on_clock_advance)(nm_simulation_t *simulation, int64_t next_s);
    void *data;

    nm_fake_cloud_t *cloud; /* serves every configured provider */
    nm_slurm_model_t *slurm;
    nm_reconciler_t *reconciler; /* NULL while the helper is stopped */
    int64_t now_s;
    int64_t pass_count;
    /* The Slurm update being applied; valid only while should_drop is called with
     * NM_FAULT_POINT_SLURM_UPDATE. */
    const nm_slurm_update_t *current_update;

    /* The fields below are private to the simulation's implementation. */
    const nm_config_t *config;
    int64_t reconciler_due_s;
    int64_t pass_due_s;
    int64_t seen_revision;
    int64_t seen_change_count;
    /* The job admission state. The simulation passes job ids as its timestamps, to order
     * submissions. */
    nm_submit_admission_t *admission;
    int64_t policy_digest;
    int64_t allowance_published_s;
};

/* Borrows CONFIG. The helper is initially stopped. */
nm_simulation_t *nm_simulation_new(const nm_config_t *config, guint32 seed);
void nm_simulation_free(nm_simulation_t *simulation); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_simulation_t, nm_simulation_free)

/* Borrows LEDGER, which may be NULL, until the helper stops. */
bool nm_simulation_start_helper(nm_simulation_t *simulation, nm_ledger_t *ledger, GError **error);
/* Frees the reconciler without a shutdown, as a crash does. */
void nm_simulation_stop_helper(nm_simulation_t *simulation);
void nm_simulation_reload_config(nm_simulation_t *simulation, const nm_config_t *config);

/* Processes every event before UNTIL_S, and sets the clock to UNTIL_S. */
void nm_simulation_run_events_until(nm_simulation_t *simulation, int64_t until_s);
/* Runs until no job or machine remains. Returns false if the clock reaches UNTIL_S first. */
bool nm_simulation_run_events_until_empty(nm_simulation_t *simulation, int64_t until_s);

/* Returns the Slurm node name of VM. The caller frees it. */
char *nm_simulation_format_node_name(const nm_vm_t *vm);
