#include "shared/policy/job_access.h"

#include "shared/resources/admission_rules.h"

typedef struct {
    nm_partition_rules_t rules;
    const nm_partition_policy_t *options; /* NULL if the settings do not have the partition */
} partition_entry_t;

struct nm_access_policy {
    GHashTable *entries; /* nm_partition_t * -> partition_entry_t */
    GPtrArray *unmarked_partitions;
    bool has_rules;
};

nm_access_policy_t *nm_access_policy_new(const nm_snapshot_t *snapshot,
                                         const nm_settings_t *settings)
{
    nm_access_policy_t *policy = g_new0(nm_access_policy_t, 1);
    policy->entries = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    policy->unmarked_partitions = g_ptr_array_new();
    NM_EACH (nm_partition_t, partition, snapshot->partitions) {
        partition_entry_t *entry = g_new(partition_entry_t, 1);
        *entry = (partition_entry_t){nm_partition_get_rules(partition, settings),
                                     nm_settings_find_partition(settings, partition->name)};
        g_hash_table_insert(policy->entries, partition, entry);
        if (!nm_partition_rules_has_policy(&entry->rules))
            continue;
        policy->has_rules = true;
        if (partition->has_unmarked_site_nodes)
            g_ptr_array_add(policy->unmarked_partitions, partition);
    }
    return policy;
}

void nm_access_policy_free(nm_access_policy_t *policy)
{
    g_hash_table_unref(policy->entries);
    g_ptr_array_unref(policy->unmarked_partitions);
    g_free(policy);
}

bool nm_access_policy_has_rules(const nm_access_policy_t *policy)
{
    return policy->has_rules;
}

nm_job_access_t nm_access_policy_check_job(const nm_access_policy_t *policy, const nm_job_t *job)
{
    nm_job_access_t access = {};
    if (!policy->has_rules || !job->partitions)
        return access;
    const nm_partition_t *unmarked_partition = NULL;
    bool has_spot_offer = false, has_on_demand_offer = false;
    NM_EACH (const nm_job_partition_t, job_partition, job->partitions) {
        const nm_partition_t *partition = job_partition->partition;
        const partition_entry_t *entry = g_hash_table_lookup(policy->entries, partition);
        has_on_demand_offer |= entry->rules.has_on_demand_offer;
        if (partition->has_unmarked_site_nodes)
            unmarked_partition = partition;
        if (!nm_partition_rules_has_policy(&entry->rules))
            continue;
        access.has_policy = true;
        if (partition->has_unmarked_site_nodes)
            continue;
        access.is_restrictable = true;
        access.is_account_denied |=
            !nm_partition_policy_allows_account(entry->options, job->account);
        has_spot_offer |= entry->rules.has_spot_offer;
    }
    access.unmarked_partition = access.is_restrictable ? unmarked_partition : NULL;
    access.must_avoid_spot =
        has_spot_offer && nm_job_request_must_avoid_spot(&job->request, job->is_interruption_fatal,
                                                         has_on_demand_offer);
    return access;
}

const GPtrArray *nm_access_policy_get_unmarked_partitions(const nm_access_policy_t *policy)
{
    return policy->unmarked_partitions;
}

const char *nm_access_policy_find_disabling_partition(const nm_access_policy_t *policy,
                                                      const nm_offer_t *offer)
{
    NM_EACH (const nm_partition_t, partition, policy->unmarked_partitions) {
        const partition_entry_t *entry = g_hash_table_lookup(policy->entries, partition);
        /* A partition that the settings do not have may contain the nodes of any offer. */
        if ((entry->rules.has_access_policy || offer->spot) &&
            (!entry->options || nm_strv_contains(offer->partitions, partition->name)))
            return partition->name;
    }
    return NULL;
}
