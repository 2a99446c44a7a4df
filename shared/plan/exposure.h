/* Exposure: the maximum cost that pending jobs could add to the commitments if Slurm started
 * them on any cloud node that their restrictions allow, instead of on the planned node.
 *
 * Exposure is the minimum of two upper bounds. The per-job bound charges each job for the most
 * expensive nodes that it may use. The per-node bound assumes that, in every node group, each
 * job extends the commitments that end first, so it is limited by the fleet's node count
 * regardless of the queue length. */
#pragma once

#include "shared/plan/plan_state.h"

/* The cloud nodes with one profile that accept jobs, or will once they are resumed. */
typedef struct {
    const nm_node_profile_t *profile;
    const char *size;
    nm_money_t max_price;
    int64_t node_count;
} nm_exposed_group_t;

/* A claim's use of one node group. */
typedef enum {
    NM_GROUP_UNUSED,
    NM_GROUP_CLAIMED,
    NM_GROUP_RESERVED, /* an earlier claim of the same jobs has reserved the group */
} nm_group_use_t;

/* A claim: jobs that may run for `duration_s` on the node groups that `group_uses` selects, at
 * the expense of `balances`. */
typedef struct {
    const GPtrArray *balances;
    int64_t duration_s;
    int64_t node_count;               /* the maximum node count, summed over the jobs */
    const nm_group_use_t *group_uses; /* the claim's use of each group, by group index */
    double max_fraction;              /* maximum exposure, as a fraction of each balance */
} nm_claim_t;

typedef struct nm_exposure nm_exposure_t;

/* Starts from the unconditional commitments of PLAN, which it borrows. */
nm_exposure_t *nm_exposure_new(const nm_plan_t *plan);
void nm_exposure_free(nm_exposure_t *exposure);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_exposure_t, nm_exposure_free)

/* Returns the nm_exposed_group_t, by group index. */
const GArray *nm_exposure_get_groups(const nm_exposure_t *exposure);

/* Adds CLAIM to EXPOSURE if the resulting exposure is within max_fraction of each of the claim's
 * balances. Otherwise changes nothing and returns a rejection. */
nm_rejection_t nm_exposure_reserve_claim(nm_exposure_t *exposure, const nm_claim_t *claim);

/* Returns the unspent amount of BALANCE minus its exposure and commitments, as the minimum over
 * all budget periods. The result is at least 0. */
nm_money_t nm_exposure_get_headroom(const nm_exposure_t *exposure, const nm_balance_t *balance);
