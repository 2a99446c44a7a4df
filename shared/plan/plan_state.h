/* A plan: launches, the assignment of demands to nodes, and the resulting free resources and
 * fleet limit usage. It owns all state that placement and provisioning modify, so nm_plan_copy
 * creates a complete checkpoint. */
#pragma once

#include "shared/plan/offer_selection.h"

typedef enum {
    NM_LAUNCH_NONE,
    NM_LAUNCH_FOR_JOB,
    NM_LAUNCH_FOR_HOLD,
    NM_LAUNCH_FOR_SIZE_MIN,
    NM_LAUNCH_PREDICTIVE, /* for a job and for identical jobs that are expected to follow */
} nm_launch_purpose_t;

typedef struct {
    nm_launch_purpose_t purpose;
    int offer_index;
    const nm_job_t *job;   /* the job of NM_LAUNCH_FOR_JOB or NM_LAUNCH_PREDICTIVE */
    int64_t task_index;    /* index among the pending array tasks of `job` */
    const nm_hold_t *hold; /* the capacity hold of NM_LAUNCH_FOR_HOLD */
    /* True if all launches for `job` or `hold` must succeed or fail together. */
    bool is_gang;
    const char *zone; /* the launch zone, or NULL if the helper selects the zone */
    /* List of nm_job_share_t: the fractions of the node's price that were checked against
     * limits.max_job_price_per_hour. NULL if no job share is recorded. */
    GPtrArray *job_shares;
} nm_planned_launch_t;

/* `balance` is committed to the node's price until `end_s`. `unconditional_end_s` is that time
 * without the plan's demands: it covers only the boot, the running jobs and the teardown. */
typedef struct nm_node_commitment {
    const nm_balance_t *balance;
    int64_t end_s;
    int64_t unconditional_end_s;
    struct nm_node_commitment *next;
} nm_node_commitment_t;

/* The cost of one balance's nm_node_commitment_t over all nodes: `cost` up to each `end_s`, and
 * `unconditional_cost` up to each `unconditional_end_s`. */
typedef struct {
    nm_period_costs_t cost;
    nm_period_costs_t unconditional_cost;
} nm_balance_commitment_t;

typedef struct {
    nm_cluster_node_t base;     /* a copy of the cluster node, with the plan's changes applied */
    nm_planned_launch_t launch; /* purpose is NM_LAUNCH_NONE if the node already exists */
    GPtrArray *demands;         /* assigned nm_demand_t, in descending priority */
    nm_resources_t held;        /* resources reserved by capacity holds, independent of jobs */
    nm_node_commitment_t *commitments; /* linked list of the balances' commitments to this node */

    /* Kept by a size's min, a capacity hold, a reservation or deletion protection. */
    bool is_static;
    bool is_nominated;       /* reserved for a pending job until the node is empty */
    bool should_cordon;      /* the node stays drained unless the plan assigns it a job */
    bool is_contended;       /* Slurm would start an unplanned job on the node if it were resumed */
    bool awaits_relaxed_job; /* an assigned job's stored restriction excludes this node */
} nm_plan_node_t;

/* A job, consecutive array tasks with the same outcome, or a capacity hold. */
typedef struct {
    const nm_job_t *job;         /* NULL for a capacity hold */
    const GPtrArray *components; /* every nm_job_t of a heterogeneous job, or NULL */
    const nm_hold_t *hold;
    int64_t first_task;
    int64_t job_count;
    guint queue_index;         /* 1-based position in the queue; 0 for a capacity hold */
    const GPtrArray *balances; /* the nm_balance_t that cover the demand */
    int64_t budgeted_s;        /* the committed run time; 0 if a component has no time limit */

    nm_subrequest_t *subrequest; /* first subrequest of the selected request variant, or NULL */
    GPtrArray *nodes;            /* the nm_plan_node_t assigned to this demand */
    nm_rejection_t rejection;
    bool exceeds_cost_limit; /* true for a gang that exceeds a budget or the job price limit */
    /* True for the first demand that limits.max_nodes or limits.max_price_per_hour rejects. */
    bool is_first_over_limit;

    /* `size` and `price` describe the cloud nodes that placement selected for one job, even if
     * the demand is rejected. `price` is the sum over those nodes. */
    const char *size; /* the size of the first selected cloud node, or NULL */
    nm_money_t price;

    /* The restriction that the budgets and burst_accounts require. Its no_spot is always false. */
    nm_job_restriction_t restriction;
    bool fits_no_cloud_node; /* set only if `restriction` is empty */
} nm_demand_t;

typedef struct {
    const nm_cluster_state_t *cluster;
    const nm_offer_inventory_t *inventory;

    GPtrArray *nodes;   /* nm_plan_node_t: the cluster's nodes, then the launches */
    GPtrArray *demands; /* the nm_demand_t of the jobs and capacity holds */
    int64_t next_weight;

    nm_fleet_usage_t *usage;
    nm_fleet_usage_t *static_usage;
    nm_remaining_limits_t remaining;      /* the fleet limits minus `usage` */
    nm_offer_selector_t *selector;        /* selects offers within the `remaining` limits */
    nm_balance_commitment_t *commitments; /* each balance's commitment, by balance index */
    nm_arena_t *arena;
} nm_plan_t;

/* Returns a plan without launches or demands. It borrows both arguments. */
nm_plan_t *nm_plan_new(const nm_cluster_state_t *cluster, const nm_offer_inventory_t *inventory);
/* The copy's demands borrow their subrequests, if they have any, from PLAN. */
nm_plan_t *nm_plan_copy(const nm_plan_t *plan);
void nm_plan_free(nm_plan_t *plan); /* PLAN may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_plan_t, nm_plan_free)

/* Adds and returns a node with a copy of LAUNCH. The caller must have checked the fleet limits. */
nm_plan_node_t *nm_plan_add_launch(nm_plan_t *plan, const nm_planned_launch_t *launch);

/* Attributes FRACTION of the price of NODE, which must be a launch, to each job of DEMAND. Does
 * nothing if DEMAND is a capacity hold, or if limits.max_job_price_per_hour is not set. */
void nm_plan_add_job_share(nm_plan_t *plan, nm_plan_node_t *node, const nm_demand_t *demand,
                           double fraction);

/* Adds to CHECKPOINT, as empty nodes, the launches that were added to PLAN since it was copied from
 * CHECKPOINT. */
void nm_plan_copy_new_launches(nm_plan_t *checkpoint, const nm_plan_t *plan);

/* Removes each launch at FIRST_NODE_INDEX or later that has no demand, and recomputes the fleet
 * usage, the remaining fleet limits and the commitments of PLAN. */
void nm_plan_cancel_unused_launches(nm_plan_t *plan, guint first_node_index);

/* Sets is_static on the managed NODE, and subtracts NODE from the attainable_node_count and
 * attainable_price of PLAN. */
void nm_plan_mark_node_static(nm_plan_t *plan, nm_plan_node_t *node);

/* Adds a copy of PROTOTYPE, with an empty `nodes` list, to PLAN and returns the copy. */
nm_demand_t *nm_plan_add_demand(nm_plan_t *plan, const nm_demand_t *prototype);

/* Moves the first JOB_COUNT jobs of DEMAND to a new demand and returns it. Returns DEMAND itself if
 * it has at most JOB_COUNT jobs. */
nm_demand_t *nm_plan_split_demand(nm_plan_t *plan, nm_demand_t *demand, int64_t job_count);

/* Adds DEMAND to the `demands` of each of its nodes, and extends their commitments. Call it once
 * demand->nodes is complete. */
void nm_plan_commit_demand(nm_plan_t *plan, nm_demand_t *demand);

/* Returns the nm_plan_node_t that are not admitted yet, by ascending weight. The caller frees the
 * list. */
GPtrArray *nm_plan_list_provisioning_nodes(const nm_plan_t *plan);

/* Returns 1 for a job that is not heterogeneous. DEMAND must not be a capacity hold. */
static inline guint nm_demand_count_components(const nm_demand_t *demand)
{
    return demand->components ? demand->components->len : 1;
}

static inline const nm_job_t *nm_demand_get_component(const nm_demand_t *demand, guint index)
{
    return demand->components ? demand->components->pdata[index] : demand->job;
}

static inline bool nm_demand_is_rejected(const nm_demand_t *demand)
{
    return demand->rejection.code != NM_REJECTION_NONE;
}

static inline bool nm_demand_has_job_share(const nm_demand_t *demand, const nm_job_share_t *share)
{
    return demand->job && demand->job->id == share->job_id &&
           share->task_index >= demand->first_task &&
           share->task_index < demand->first_task + demand->job_count;
}

/* Returns 0 for a capacity hold, and for a job without a time limit. */
static inline int64_t nm_demand_get_time_limit_s(const nm_demand_t *demand)
{
    return demand->job ? demand->job->time_limit_s : 0;
}

/* Whether NODE runs no job and the plan neither assigns nor reserves it. */
static inline bool nm_plan_node_is_spare(const nm_plan_node_t *node)
{
    return nm_cluster_node_is_empty(&node->base) && !node->demands->len && !node->is_static &&
           !node->is_nominated;
}
