/* The planner's model of one node: a site node, a managed instance, or a planned launch. */
#pragma once

#include "shared/cluster/node_reason.h"
#include "shared/model/fleet.h"
#include "shared/resources/node_profile.h"

/* Enumerators are in the order in which placement searches nodes. */
typedef enum {
    NM_NODE_SCHEDULABLE,  /* Slurm may start jobs on it now */
    NM_NODE_CORDONED,     /* drained by nodemgr, which resumes it for a planned job */
    NM_NODE_PROVISIONING, /* not admitted yet */
    NM_NODE_UNAVAILABLE,  /* accepts no job, but is not retired */
    NM_NODE_RETIRING,     /* accepts no job, and is released once empty */
} nm_schedulability_t;

/* All pointer fields are borrowed. */
typedef struct {
    guint index;                      /* index in cluster->nodes and in each plan->nodes */
    const nm_node_t *slurm_node;      /* NULL if Slurm has no such node */
    const nm_instance_t *instance;    /* NULL for a site node or a planned launch */
    const nm_offer_t *offer;          /* NULL for a site node, or if the offer was removed */
    const nm_node_profile_t *profile; /* NULL if slurm_node and offer are both NULL */
    int64_t weight;

    nm_schedulability_t schedulability;
    nm_node_reason_t reason; /* why the node is retired, or drained without being retired */
    /* True if the node counts as a failure in its offer's circuit breaker. */
    bool has_failed;
    bool is_stuck; /* the node's jobs have ended, but Slurm keeps it allocated */

    GPtrArray *running_jobs; /* the nm_job_t that run on this node */
    int64_t latest_end_s;    /* max end time of its jobs; NM_UNLIMITED if unbounded */
    nm_resources_t free_resources;
} nm_cluster_node_t;

static inline bool nm_cluster_node_is_managed(const nm_cluster_node_t *node)
{
    return node->instance || node->offer;
}

/* Whether placement may assign jobs to NODE. */
static inline bool nm_cluster_node_is_assignable(const nm_cluster_node_t *node)
{
    return node->schedulability <= NM_NODE_PROVISIONING;
}

/* Whether Slurm may start a job on NODE now or after a resume. A retiring node accepts jobs until
 * it is drained. */
static inline bool nm_cluster_node_may_accept_jobs(const nm_cluster_node_t *node)
{
    const nm_node_t *slurm_node = node->slurm_node;
    return nm_cluster_node_is_assignable(node) ||
           (slurm_node && !slurm_node->drained && !slurm_node->down);
}

static inline bool nm_cluster_node_has_gpus(const nm_cluster_node_t *node)
{
    return node->profile && node->profile->capacity.total.amount[NM_GPUS] > 0;
}

/* Whether no job is running or completing on NODE. Planned jobs do not count. */
static inline bool nm_cluster_node_is_empty(const nm_cluster_node_t *node)
{
    const nm_node_t *slurm_node = node->slurm_node;
    return !node->running_jobs->len &&
           !(slurm_node && (slurm_node->used_cpus || slurm_node->completing));
}

/* Whether an earlier pass drained NODE for a job of higher priority. */
static inline bool nm_cluster_node_is_priority_drained(const nm_cluster_node_t *node)
{
    return node->schedulability == NM_NODE_CORDONED &&
           node->instance->drain_reason == NM_DRAIN_PRIORITY;
}

/* Returns 0 for a site node. */
static inline nm_money_t nm_cluster_node_get_price(const nm_cluster_node_t *node)
{
    return node->instance ? node->instance->price : node->offer ? node->offer->price : 0;
}

/* Returns NULL for a site node. */
static inline const char *nm_cluster_node_get_size(const nm_cluster_node_t *node)
{
    return node->offer ? node->offer->size : node->instance ? node->instance->size : NULL;
}

/* Returns BASE_WEIGHT, plus NM_GPU_WEIGHT if PROFILE has GPUs. PROFILE may be NULL. */
int64_t nm_cluster_node_compute_weight(const nm_node_profile_t *profile, int64_t base_weight);

/* Returns the time at which NODE, which awaits node admission, entered NM_JOINING, or NOW_S if
 * its instance is not in that state. */
int64_t nm_cluster_node_get_join_time_s(const nm_cluster_node_t *node, int64_t now_s);

/* Returns the time at which the empty NODE became idle. Returns NOW_S if NODE has no slurm_node,
 * or if its instance is neither NM_IDLE nor NM_DRAINING. */
int64_t nm_cluster_node_get_idle_since_s(const nm_cluster_node_t *node, int64_t now_s);

/* Whether USABLE, which is indexed by profile, allows PROFILE, and REQUIREMENTS fit on an empty
 * node of PROFILE. PROFILE may be NULL. */
bool nm_cluster_is_profile_feasible(const nm_node_profile_t *profile,
                                    const nm_node_requirements_t *requirements, const bool *usable);
