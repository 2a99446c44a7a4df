/* One run of the fault simulation: random settings and jobs on the real reconciler, ledger and
 * nm_step. Faults are injected at random and then cleared. The seed determines the entire run. */
#pragma once

#include "helper/simulate/simulation.h"

constexpr int MAX_JOB_NODES = 3;
constexpr int MAX_FLEET_NODES = 20;
constexpr int MAX_SIZE_CPUS = 32;
/* the Slurm model never starts a job that requests exactly this much memory */
constexpr int BLOCKED_JOB_MEMORY_MIB = 1234;

constexpr int ORACLE_SCOPE_COUNT = 7;

typedef enum {
    BUDGET_FLEET,
    BUDGET_PARENT_ACCOUNT,
    BUDGET_CHILD_ACCOUNT,
    BUDGET_DEFAULT_ACCOUNT,
    BUDGET_NAMED_USER,
    BUDGET_DEFAULT_USER,
    BUDGET_SETTING_COUNT,
} budget_setting_t;

/* The parameters from which the configuration is generated. */
typedef struct {
    int max_nodes;
    int max_price;                          /* fleet price limit per hour, or 0 for no limit */
    int budget_cents[BUDGET_SETTING_COUNT]; /* daily budget of each setting, or 0 for no budget */
    int small_min;
    int medium_max;
    int small_price_cents;
    int idle_timeout_s;
    int image_version;
    bool has_new_prefix;
    bool stop_when_idle;
    bool has_extra_size;
    /* true to set burst_accounts to a list that omits the account "guest" */
    bool has_burst_accounts;
} config_parameters_t;

/* The actual spending of the fleet, an account or a user in the current period. */
typedef struct {
    double cost;
    double exempt_cost; /* the portion of `cost` that no budget can bound */
    bool has_waiting_job;
} oracle_scope_t;

typedef struct {
    oracle_scope_t scopes[ORACLE_SCOPE_COUNT]; /* index 0 is the fleet scope */
    /* until this time, a machine that runs no job within its time limit accrues exempt_cost */
    int64_t empty_exempt_until_s;
    int64_t all_exempt_until_s;
} oracle_t;

/* The output of one pass, kept so that it can be delayed or delivered again. */
typedef struct {
    nm_fleet_update_t *fleet_update;
    nm_report_t *report;
    GPtrArray *slurm_updates;
    bool delivered;
    bool launched;
} pending_update_t;

typedef struct {
    guint32 seed;
    GRand *random;
    GRand *policy_random; /* draws policies and job owners, without advancing `random` */
    int64_t start_s;
    nm_simulation_t *simulation;
    config_parameters_t parameters;
    nm_config_t *config;
    nm_ledger_t *ledger;
    nm_driver_t real_driver; /* the fake cloud's functions, which the interceptors call */

    /* The state of the currently injected faults. */
    double drop_probability;          /* probability of a drop at each fault point of a pass */
    double stall_probability;         /* probability that the plugin stalls during a pass */
    double excess_launch_probability; /* probability of launches beyond the fleet limits */
    int effects_until_crash;          /* commits and cloud calls until a crash; -1 for no crash */
    bool helper_crashed;              /* if true, ledger commits and cloud calls are discarded */
    bool is_ledger_lost;              /* true from a ledger loss until the next helper start */
    bool disk_full;
    bool network_partitioned; /* true if the nodes cannot reach the controller */
    pending_update_t *stalled_update;
    GPtrArray *recent_updates; /* pending_update_t elements that can be delivered again */

    /* State that the invariant checks read. */
    oracle_t oracle;
    config_parameters_t highest_limits;
    int64_t slurm_update_count;
    int64_t launch_count;
    int64_t prior_launch_count; /* launch_count before the current fleet update */
    int64_t unmanaged_machine_count;
    int64_t last_listing_s; /* time of the running helper's last listing; 0 before the first */
    bool received_update;   /* true once the running helper has applied a fleet update */
    bool price_changed;
    GHashTable *destroyed_while_stopped; /* ids of the machines destroyed while stopped */
    /* node name -> time at which the node became idle, in seconds since start_s */
    GHashTable *idle_since;

    GChecksum *event_digest; /* checksum of all logged events */
    GHashTable *event_counts;
    char *violation; /* the first violation's message, or NULL if none occurred */
} fault_run_t;

/* fault_simulation.c: sets up and runs one simulation. */
/* Simulates SEED and returns the first violation's message, or NULL if none occurred. Adds the
 * number of events of each type to EVENT_COUNTS, and sets EVENT_DIGEST to the checksum of all
 * logged events. */
char *fault_run_simulate_seed(guint32 seed, GHashTable *event_counts, char **event_digest);
void fault_run_load_config(fault_run_t *run);
void fault_run_start_helper(fault_run_t *run);
void fault_run_log_event(fault_run_t *run, const char *event_type, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Returns the machine whose node name is NODE, or NULL if none exists. */
nm_vm_t *fault_run_find_vm(const fault_run_t *run, const char *node);
bool is_managed_vm(const fault_run_t *run, const nm_vm_t *vm);

/* True if SPEC fits no size, exceeds limits.max_nodes, or is blocked by the Slurm model. */
static inline bool is_unrunnable_job(const nm_trace_job_t *spec)
{
    return spec->cpus > MAX_SIZE_CPUS || spec->node_count > MAX_FLEET_NODES ||
           spec->memory_mib == BLOCKED_JOB_MEMORY_MIB;
}

static inline bool has_budget(const config_parameters_t *parameters)
{
    for (int setting = 0; setting < BUDGET_SETTING_COUNT; setting++)
        if (parameters->budget_cents[setting])
            return true;
    return false;
}

static inline int get_elapsed_s(const fault_run_t *run)
{
    return (int)(run->simulation->now_s - run->start_s);
}

static inline int draw_policy_integer(fault_run_t *run, int min, int max)
{
    return g_rand_int_range(run->policy_random, min, max + 1);
}

static inline bool draw_policy_boolean(fault_run_t *run, double probability)
{
    return g_rand_double(run->policy_random) < probability;
}

static inline int draw_integer(fault_run_t *run, int min, int max)
{
    return g_rand_int_range(run->random, min, max + 1);
}

static inline bool draw_boolean(fault_run_t *run, double probability)
{
    return g_rand_double(run->random) < probability;
}

/* interceptors.c: wraps the calls between components, to fail them and to check invariants. */
void interceptors_install(fault_run_t *active_run);
bool interceptors_deliver_update(
    pending_update_t *pending); /* True if the helper applied PENDING without a crash. */
void interceptors_resume_stalled_pass(void);

/* fault_injection.c: injects and clears faults, and submits random jobs. */
void inject_faults(fault_run_t *run,
                   guint64 enabled_faults); /* ENABLED_FAULTS is a bit mask of fault indexes */
void clear_faults(fault_run_t *run);
void submit_random_jobs(fault_run_t *run);
const char *get_fault_name(size_t fault_index); /* NULL if FAULT_INDEX is out of range */

/* admission_oracle.c: checks job admission and spending against the budgets. */
void oracle_advance_clock(fault_run_t *run, int64_t next_s);
void oracle_close_period(fault_run_t *run);
void oracle_exempt_empty_machines(fault_run_t *run);
void oracle_exempt_prior_spending(fault_run_t *run);
void oracle_check_job_start(fault_run_t *run, const nm_simulated_job_t *job);
void oracle_check_pass(fault_run_t *run, const nm_report_t *report);
/* Checks that no job that fits all its budgets is pending with NM_REASON_BUDGET. Call only while no
 * fault is active. */
void oracle_check_blocked_jobs(fault_run_t *run);

/* invariants.c: each check runs just before the operation that it names, unless noted. */
/* Records a violation of GUARANTEE if CONDITION is false and RUN has no earlier violation. */
void invariants_check_guarantee(fault_run_t *run, int guarantee, bool condition, const char *format,
                                ...) G_GNUC_PRINTF(4, 5);
void invariants_check_pass(fault_run_t *run, const nm_actions_t *actions);
void invariants_check_slurm_update(fault_run_t *run, const nm_slurm_update_t *update);
/* Runs after the helper has applied PENDING. */
void invariants_check_applied_update(fault_run_t *run, pending_update_t *pending);
void invariants_check_create(fault_run_t *run, const nm_create_request_t *request);
void invariants_check_machines(fault_run_t *run); /* runs after a create or start call */
void invariants_check_release(fault_run_t *run, const char *id);
void invariants_check_recovery(
    fault_run_t *run); /* runs the fault-free simulation until it is quiescent */
