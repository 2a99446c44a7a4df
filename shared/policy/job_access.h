/* Decides which cloud nodes a job may use regardless of its cost, by burst_accounts and
 * nm_job_request_must_avoid_spot. A partition "has a policy" if nm_partition_rules_has_policy is
 * true for it. */
#pragma once

#include "shared/model/snapshot.h"

/* The job admission rules (nm_partition_rules_t) of each partition of one snapshot. */
typedef struct nm_access_policy nm_access_policy_t;

/* Borrows both arguments. */
nm_access_policy_t *nm_access_policy_new(const nm_snapshot_t *snapshot,
                                         const nm_settings_t *settings);
void nm_access_policy_free(nm_access_policy_t *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_access_policy_t, nm_access_policy_free)

/* Whether any partition has a budget, burst_accounts, or both spot and on-demand offers. */
bool nm_access_policy_has_rules(const nm_access_policy_t *policy);

typedef struct {
    bool has_policy; /* true if one of the job's partitions has a policy */
    /* True if one of the job's partitions has a policy and no site node without NM_SITE_FEATURE. */
    bool is_restrictable;
    bool is_account_denied; /* burst_accounts of one of the job's partitions denies the account */
    bool must_avoid_spot;
    /* A partition of the job with a site node that lacks NM_SITE_FEATURE, which a restriction would
     * exclude. NULL if there is none or is_restrictable is false. */
    const nm_partition_t *unmarked_partition;
} nm_job_access_t;

/* JOB must be pending. */
nm_job_access_t nm_access_policy_check_job(const nm_access_policy_t *policy, const nm_job_t *job);

/* Returns the nm_partition_t that have a policy and a site node without NM_SITE_FEATURE. A
 * restriction would exclude that node, so the offers of those partitions are disabled instead. */
const GPtrArray *nm_access_policy_get_unmarked_partitions(const nm_access_policy_t *policy);

/* Returns the name of a partition from nm_access_policy_get_unmarked_partitions that disables
 * OFFER, or NULL. */
const char *nm_access_policy_find_disabling_partition(const nm_access_policy_t *policy,
                                                      const nm_offer_t *offer);
