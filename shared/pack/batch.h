/* A batch of unassigned replicas, and a bit-mask version of first fit that fills one new node.
 *
 * Assigning each replica to the first node on which it fits gives the same result as filling each
 * node in turn with all the remaining replicas that fit, in queue order. A list of node types
 * therefore determines all assignments. */
#pragma once

#include "shared/pack/inventory.h"

constexpr int NM_BATCH_MAX_REPLICAS = 256;
constexpr int NM_BATCH_MAX_WORDS = NM_BATCH_MAX_REPLICAS / 64;

/* A bit set of a batch's replicas. */
typedef struct {
    uint64_t words[NM_BATCH_MAX_WORDS];
} nm_replica_set_t;

/* `count` unassigned replicas of the item at index `item`. */
typedef struct {
    int item;
    int64_t count;
} nm_replica_range_t;

/* The replicas of one class whose time limits are in the same run-time bucket. */
typedef struct {
    int class_index;
    int replica_count;
    bool needs_node;   /* if false, the replicas get no node in this batch but use free resources */
    int cheapest_type; /* the cheapest available type on which one replica fits, or -1 */
    /* Cost of cheapest_type; the sum over a node's replicas is the node's maximum cost. */
    double standalone_cost;
    double max_cost;       /* weighted cost of cheapest_type; the maximum of cost_estimate */
    double cost_estimate;  /* estimated weighted cost per replica in the best solution */
    double runtime_weight; /* relative expected run time; 0 unless needs_node */
    uint64_t hash;         /* pseudo-random, so that a sum of hashes identifies a replica set */

    /* The cached result of nm_pack_get_allocation, valid for every type whose threads_per_core
     * equals cached_threads_per_core. cached_threads_per_core is 0 if the allocation depends on the
     * type's total resources. */
    nm_resources_t cached_allocation;
    int64_t cached_threads_per_core;
} nm_pack_bucket_t;

/* A node type that the search tries. */
typedef struct {
    int type;
    double weighted_cost;
    int pool_index;            /* index in the batch's pool_limits */
    nm_replica_set_t eligible; /* replicas that may use the type */
    /* Replicas whose standalone_cost is summed for is_within_standalone_cost. */
    nm_replica_set_t counted_replicas;

    /* The search skips a candidate whose fills are repeatedly below LOW_UTILIZATION (search.c). */
    int low_utilization_count; /* consecutive fills with low utilization */
    int skip_count;            /* number of further state expansions that skip this candidate */
} nm_pack_candidate_t;

typedef struct {
    const nm_pack_problem_t *problem;

    int replica_count;
    int word_count;
    bool is_truncated; /* a replica that needs a node was omitted at NM_BATCH_MAX_REPLICAS */
    nm_replica_set_t all_replicas;
    nm_replica_set_t required_replicas; /* replicas in buckets with needs_node */
    uint16_t bucket_indexes[NM_BATCH_MAX_REPLICAS];
    int anti_affinity_ids[NM_BATCH_MAX_REPLICAS]; /* 0 for a replica without anti-affinity */

    nm_pack_bucket_t *buckets;
    int bucket_count;
    nm_pack_candidate_t *candidates;
    int candidate_count;
    int *pool_limits;
    int pool_count;

    int dimension_count; /* no replica uses a dimension at or above this index */

    /* Both arrays are indexed by dimension: NM_CPUS, NM_MEMORY or NM_GPUS. Amounts are quantized to
     * levels. For each level from 0 to max_levels[d], fit_masks[d] has a bit set of word_count
     * words: the replicas whose minimum allocation in dimension d is at most that level. */
    int max_levels[NM_GPUS + 1];
    uint64_t *fit_masks[NM_GPUS + 1];
} nm_batch_t;

/* The replicas that first fit assigns to one new node. */
typedef struct {
    int replica_count;
    double weighted_cost; /* the node's weighted cost times the largest runtime_weight */
    double cost_estimate; /* the sum of each replica's cost_estimate times its runtime_weight */
    uint64_t hash;
    bool is_within_standalone_cost; /* node cost <= sum of standalone_cost over
                                       candidate->counted_replicas */
    uint16_t replicas[NM_BATCH_MAX_REPLICAS];
} nm_node_fill_t;

/* Returns a batch of up to NM_BATCH_MAX_REPLICAS replicas from the start of RANGES, or NULL if no
 * replica needs a node of CATEGORY. The replicas in LOOKAHEAD are appended without needs_node, but
 * their standalone_cost raises the maximum cost of a node. RANGES and LOOKAHEAD contain
 * nm_replica_range_t. */
nm_batch_t *nm_batch_new(nm_pack_inventory_t *inventory, nm_node_category_t category,
                         const GArray *ranges, const GArray *lookahead);
void nm_batch_free(nm_batch_t *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_batch_t, nm_batch_free)

/* Sets the batch's candidates and pool_limits. Called by nm_batch_new. */
void nm_batch_select_candidates(nm_batch_t *batch, const nm_pack_inventory_t *inventory,
                                nm_node_category_t category);

/* Sets FILL to the UNASSIGNED replicas that first fit assigns to an empty node of CANDIDATE. */
void nm_batch_fill_node(nm_batch_t *batch, const nm_pack_candidate_t *candidate,
                        const nm_replica_set_t *unassigned, nm_node_fill_t *fill);

static inline bool nm_replica_set_has_member(const nm_replica_set_t *set, int replica)
{
    return set->words[replica / 64] >> (replica % 64) & 1;
}

static inline void nm_replica_set_toggle_member(nm_replica_set_t *set, int replica)
{
    set->words[replica / 64] ^= UINT64_C(1) << (replica % 64);
}
