/* The helper's state as an input of nm_step. Times are Unix seconds, and 0 means unset. */
#pragma once

#include "shared/model/drain_reason.h"
#include "shared/model/settings.h"

/* Slurm tries nodes in ascending Weight. Managed nodes have weights from NM_FIRST_WEIGHT, above the
 * site's nodes, and NM_GPU_WEIGHT puts GPU nodes last. Slurm's scheduler keeps only the low 24 bits
 * of a weight. */
constexpr int64_t NM_FIRST_WEIGHT = (int64_t)1 << 20;
constexpr int64_t NM_GPU_WEIGHT = (int64_t)1 << 23;

/* The external states of an instance; instance_state.h has the internal states. The helper sets
 * NM_REQUESTED, NM_BOOTING, NM_STOPPED and NM_DESTROYING, and nm_step requests the other states. */
typedef enum {
    NM_REQUESTED, /* stored in the ledger; the provider has not confirmed a machine yet */
    NM_BOOTING,   /* has a machine, and has not joined Slurm; also the state after adoption */
    NM_JOINING,   /* registered in Slurm, and drained until node admission */
    NM_IDLE,      /* admitted, without a job */
    NM_BUSY,      /* admitted, with a job */
    NM_DRAINING,  /* accepts no new job */
    /* Available for a later launch of its offer; not counted against limits.max_nodes or a size's
     * `max`. */
    NM_STOPPED,
    /* released; counts against the fleet limits until the provider confirms that the machine is
     * destroyed or stopped. */
    NM_DESTROYING,
} nm_state_t;
extern const char *const nm_state_names[];

/* The part of an instance's cost that is now charged to one user and account. */
typedef struct {
    char *user;
    char *account;
    char *parent_accounts;
    double fraction;
} nm_payer_share_t;
NM_DECLARE_SCHEMA(payer_share)

typedef struct {
    int64_t id;    /* unique within the ledger */
    char *name;    /* the Slurm node name; NULL in NM_REQUESTED */
    char *address; /* NULL until the provider assigns one */
    char *offer;   /* the offer id, which may no longer be in the settings */
    char *size;
    char *provider;
    char *zone;
    nm_money_t price;        /* hourly price in the current state */
    nm_money_t launch_price; /* price at launch or last restart */
    int64_t weight;          /* the node's Slurm weight */
    int64_t job;             /* nm_job_get_parent_id of the job it was launched for, or 0 */

    nm_state_t state;
    char *state_reason;
    nm_drain_reason_t drain_reason; /* NM_DRAIN_OTHER unless `state` is NM_DRAINING */
    char *create_error;             /* the error for which its create call is retried, or NULL */
    int64_t state_since_s;
    int64_t requested_s; /* when the instance was requested, adopted or restarted */
    int64_t auto_idle_s; /* the estimated optimal idle timeout of its offer */
    int64_t busy_s;      /* total time in NM_BUSY before state_since_s */

    /* Its offer was removed or changed, or the node name prefix changed. */
    bool outdated;
    bool interruption_notified; /* the provider has sent a spot interruption notice */
    /* The machine is not running; the instance stays in the fleet until it is released. */
    bool lost;
    /* `lost` is set only because the provider's listings omit the machine, so the node's state in
     * Slurm must confirm the loss. */
    bool unlisted;
    bool listing_stale;      /* the provider's listing is stale; blocks the instance's release */
    bool dns_pending;        /* the node name does not resolve yet; blocks node admission */
    bool deletion_protected; /* set by `nodemgr keep`: not released while its machine runs */
    bool deletion_requested; /* the instance must be retired; state_reason has the reason */
} nm_instance_t;
NM_DECLARE_SCHEMA(instance)

/* Sets INSTANCE's drain_reason to DRAIN_REASON and its state_reason to a copy of MESSAGE, which may
 * be NULL or state_reason itself. */
void nm_instance_set_reason(nm_instance_t *instance, nm_drain_reason_t drain_reason,
                            const char *message);

typedef enum {
    NM_FAILURE_CAPACITY,
    NM_FAILURE_QUOTA,
    NM_FAILURE_BOOT,     /* the circuit breaker is open */
    NM_FAILURE_PROVIDER, /* credentials, configuration or an outage */
} nm_failure_type_t;
extern const char *const nm_failure_type_names[];

/* The retry delay of a failed offer. The backoff is retained after until_s, so that the planner
 * prefers offers that have not failed recently. */
typedef struct {
    char *offer;
    char *zone; /* the affected zone, or NULL for every zone */
    nm_failure_type_t failure_type;
    char *message;
    int64_t failed_s;
    int64_t until_s;
    int64_t failure_count;
    int64_t min_node_count; /* if nonzero, only jobs with at least this many nodes are blocked */
    bool probing;           /* after until_s, only one job's instances may boot at a time */
} nm_offer_backoff_t;
NM_DECLARE_SCHEMA(offer_backoff)

static inline bool nm_offer_backoff_covers_launch(const nm_offer_backoff_t *backoff,
                                                  const char *zone, int64_t node_count)
{
    return backoff->min_node_count <= node_count &&
           (!backoff->zone || g_strcmp0(backoff->zone, zone) == 0);
}

/* The retry delay of a job class that Slurm left pending although the job appeared to fit on a
 * node. No node is launched for the class before until_s. From until_s until the backoff is
 * removed, nodes are launched for one job of the class at a time. */
typedef struct {
    char *job_class_key;
    char *message;
    int64_t until_s;
    int64_t failure_count;
} nm_job_backoff_t;
NM_DECLARE_SCHEMA(job_backoff)

typedef struct {
    int64_t count;
    int64_t cpus;
    int64_t memory_mib;
    GPtrArray *gres;
} nm_bundle_t;
NM_DECLARE_SCHEMA(bundle)

typedef enum {
    NM_PACK,
    NM_SPREAD,
    NM_STRICT_PACK,
    NM_STRICT_SPREAD,
} nm_strategy_t;
extern const char *const nm_strategy_names[];

/* A capacity hold: nodes that are kept without a job. The helper removes the hold at until_s, and
 * nm_step ends the hold when the job with id until_job ends. */
typedef struct {
    char *name;
    char *partition; /* the hold's partition, or NULL for any partition */
    GPtrArray *bundles;
    GStrv with_features;
    GStrv without_features;
    nm_strategy_t strategy;
    int64_t created_s;
    int64_t until_s;
    int64_t until_job;
} nm_hold_t;
NM_DECLARE_SCHEMA(hold)

/* A job whose node was lost. */
typedef struct {
    int64_t job;     /* the interrupted job's id, from nm_job_get_requeue_id */
    int64_t start_s; /* start time of the interrupted run */
    int64_t recorded_s;
} nm_interruption_t;
NM_DECLARE_SCHEMA(interruption)

/* The final cost of an ended job, which is yet to be written to slurmdbd. */
typedef struct {
    int64_t job_id;  /* the JobId of the job, array task or heterogeneous component */
    int64_t start_s; /* start time of the job's last run */
    nm_money_t cost;
} nm_job_cost_t;
NM_DECLARE_SCHEMA(job_cost)

/* The payers that are charged until until_s for an instance that runs no job. */
typedef struct {
    int64_t instance;
    int64_t until_s;
    GPtrArray *shares; /* the nm_payer_share_t of each payer */
} nm_idle_charge_t;
NM_DECLARE_SCHEMA(idle_charge)

typedef struct {
    int64_t epoch;        /* incremented by each accepted launch and each adoption */
    GPtrArray *instances; /* instances that are billed or unreleased, oldest first */
    GPtrArray *offer_backoffs;
    GPtrArray *job_backoffs;
    GPtrArray *holds;
    GPtrArray *interruptions; /* nm_interruption_t: recent job interruptions */

    bool initial_sync_done; /* every provider has been listed in full since the helper started */
    char *pause_reason;     /* why launches are blocked, or NULL */

    bool has_budget;
    nm_money_t budget_remaining; /* balance of limits.budget in this period; may be negative */
    int64_t budget_ends_s;
    /* nm_scoped_amount_t: the balance of each account and user budget in its current period,
     * including grants. An account or user without an element has its budget's full amount. */
    GPtrArray *scope_balances;
    GPtrArray *idle_charges; /* nm_idle_charge_t; empty without account or user budgets */
    /* A bounded number of the oldest nm_job_cost_t that are not yet written to slurmdbd. */
    GPtrArray *job_costs;
    bool winding_down;

    int64_t boot_s;          /* average time from request to joining; 0 until a node has joined */
    int64_t usage_through_s; /* the helper has stored all job starts and ends before this time */
} nm_fleet_t;
NM_DECLARE_SCHEMA(fleet)

/* Returns the billed time before a new node can run a job: BOOT_S, but at least 60 s, which is the
 * minimum that clouds bill. */
static inline int64_t nm_get_billed_boot_s(int64_t boot_s)
{
    return MAX(boot_s, 60);
}
