/* Finds the cheapest ordered list of new nodes that Slurm's first-fit placement fills as planned:
 * each item, in order, is assigned to the first node in the list that the item may use and that has
 * enough free resources. */
#pragma once

#include "shared/model/settings.h"
#include "shared/resources/resources.h"

/* A node type that can be launched. */
typedef struct {
    nm_capacity_t capacity;
    nm_money_t price; /* the hourly price, which counts against max_price */
    nm_money_t cost;  /* minimized by the search: the price, or more if the offer recently failed */
    int pool_index;   /* index in pool_limits; all offers of one size share a pool */
} nm_pack_type_t;

/* The requirements that identical items have in common. may_use and may_launch are indexed by type,
 * and several classes may point to the same array. */
typedef struct {
    nm_node_requirements_t requirements;
    const bool *may_use; /* types on which Slurm may start the item */
    /* The types in may_use that may be launched for the item, also in place of a smaller type. */
    const bool *may_launch;
} nm_pack_class_t;

/* `count` replicas of a class, such as the tasks of a job array. The solver's memory and run time
 * must not grow with `count` beyond the number of replicas that pool_limits, max_nodes and
 * max_price allow. */
typedef struct {
    int class_index;
    int64_t count;
    int64_t time_limit_s; /* 0 if the item has no time limit */
    int gang; /* if not 0, adjacent items with this value are assigned completely or not at all */
    bool anti_affinity; /* no two replicas of the gang may share a node */
} nm_pack_item_t;

typedef struct {
    const nm_pack_type_t *types;
    int type_count;
    const nm_pack_class_t *classes;
    int class_count;
    const nm_pack_item_t *items; /* the items to assign, in descending priority */
    int item_count;

    /* Limits on the new nodes: the node count per pool (pool_limits), the total node count
     * (max_nodes) and the total price (max_price). Each may be NM_UNLIMITED. */
    const int64_t *pool_limits;
    int pool_count;
    int64_t max_nodes;
    nm_money_t max_price;

    bool share_nodes; /* if false, each replica gets its own node of the cheapest type */
} nm_pack_problem_t;

/* `count` replicas of the item at index `item` run on the node at index `node`. */
typedef struct {
    int item;
    int node;
    int64_t count;
} nm_pack_assignment_t;

/* Why an item has unassigned replicas. After max_nodes or max_price blocks an item, no node is
 * launched for later items, which get the same outcome unless they fit in free resources. */
typedef enum {
    NM_PACK_ASSIGNED,
    NM_PACK_POOL_EXHAUSTED, /* no type in may_launch is available; does not block other items */
    NM_PACK_MAX_NODES,
    NM_PACK_MAX_PRICE,
} nm_pack_outcome_t;

typedef struct {
    GArray *nodes;       /* int type indexes; GPU nodes are last, so CPU jobs try them last */
    GArray *assignments; /* nm_pack_assignment_t, sorted by item */
    nm_pack_outcome_t *outcomes; /* the outcome of each item, by item index */
} nm_packing_t;

/* Assigns the longest prefix of PROBLEM's items that pool_limits, max_nodes and max_price allow, on
 * larger nodes if max_nodes is the binding limit. Then minimizes the cost, with each node weighted
 * by the run time expected from the longest time limit of its replicas. No node costs more than one
 * separate node for each of its replicas would. The result is deterministic: the search is bounded
 * by an iteration count, and ties select the lowest type index. */
nm_packing_t *nm_pack_solve_problem(const nm_pack_problem_t *problem);
void nm_packing_free(nm_packing_t *packing); /* PACKING may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_packing_t, nm_packing_free)
