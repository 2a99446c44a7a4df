/* The job admission rules that the planner and the submit hook share. */
#pragma once

#include "shared/model/snapshot.h"

/* The features that name a node's pricing model. The site's own nodes may have either feature. */
#define NM_SPOT_FEATURE "spot"
#define NM_ON_DEMAND_FEATURE "ondemand"

typedef struct {
    bool has_access_policy; /* a budget or burst_accounts applies */
    bool has_spot_offer;
    bool has_on_demand_offer;
} nm_partition_rules_t;

/* Returns the rules of PARTITION, in time proportional to the number of offers. A budget also
 * applies to a partition that is not in SETTINGS but contains managed nodes, such as a partition
 * with Nodes=ALL. */
nm_partition_rules_t nm_partition_get_rules(const nm_partition_t *partition,
                                            const nm_settings_t *settings);

/* Whether nodemgr may restrict the jobs of a partition with RULES. */
static inline bool nm_partition_rules_has_policy(const nm_partition_rules_t *rules)
{
    return rules->has_access_policy || (rules->has_spot_offer && rules->has_on_demand_offer);
}

/* POLICY may be NULL, which allows every account. ACCOUNT may be NULL. */
bool nm_partition_policy_allows_account(const nm_partition_policy_t *policy, const char *account);

/* Whether the job with REQUEST must not run on spot nodes. HAS_ON_DEMAND_OFFER is true if any of
 * the job's partitions has an on-demand offer. A job whose --constraint or --prefer names
 * NM_SPOT_FEATURE may run on spot nodes even if IS_INTERRUPTION_FATAL. */
bool nm_job_request_must_avoid_spot(const nm_job_request_t *request, bool is_interruption_fatal,
                                    bool has_on_demand_offer);

/* Returns the largest number of cloud nodes over which Slurm could distribute REQUEST. */
int64_t nm_job_request_get_max_node_count(const nm_job_request_t *request,
                                          const nm_settings_t *settings);

/* Returns the cost of NODE_COUNT nodes at PRICE for DURATION_S, rounded up. Saturates at
 * NM_UNLIMITED. */
nm_money_t nm_admission_rules_compute_max_cost(int64_t node_count, int64_t duration_s,
                                               nm_money_t price);
