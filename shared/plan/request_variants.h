/* Expands a job's request into the variants that could satisfy it in one partition. */
#pragma once

#include "shared/base/arena.h"
#include "shared/cluster/cluster_state.h"

/* --prefer and a constraint such as [a|b] produce several variants. A constraint with counts
 * produces several subrequests, which must run together, each on separate nodes. */
typedef struct {
    GPtrArray *subrequests;   /* the nm_subrequest_t that must run together */
    nm_subrequest_t combined; /* the request before it is divided into subrequests */
    bool is_preferred;        /* derived from --prefer */
} nm_request_variant_t;

/* The nodes that the access policy or a budget forbids a job to use. */
typedef enum {
    NM_EXCLUDE_NONE,
    NM_EXCLUDE_SPOT,
    NM_EXCLUDE_CLOUD,
} nm_node_exclusion_t;

bool nm_request_variants_is_profile_excluded(const nm_node_profile_t *profile,
                                             nm_node_exclusion_t exclusion);

/* Caches variants, so that identical jobs share the same nm_subrequest_t. */
typedef struct nm_variant_cache nm_variant_cache_t;

/* Borrows both arguments. Variants are allocated in ARENA and outlive the cache. */
nm_variant_cache_t *nm_variant_cache_new(const nm_cluster_state_t *cluster, nm_arena_t *arena);
void nm_variant_cache_free(nm_variant_cache_t *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_variant_cache_t, nm_variant_cache_free)

/* Returns a list of nm_request_variant_t with the preferred ones first. The list is empty if the
 * constraint cannot be parsed. */
const GPtrArray *nm_variant_cache_get_variants(nm_variant_cache_t *cache, const nm_job_t *job,
                                               const nm_job_partition_t *job_partition,
                                               nm_node_exclusion_t exclusion);
