#include "shared/resources/admission_rules.h"

#include <stdckdint.h>
#include <string.h>

#include "shared/resources/subrequest.h"
#include "shared/resources/tres.h"

nm_partition_rules_t nm_partition_get_rules(const nm_partition_t *partition,
                                            const nm_settings_t *settings)
{
    const nm_partition_policy_t *policy = nm_settings_find_partition(settings, partition->name);
    nm_partition_rules_t rules = {
        .has_access_policy =
            (settings->budgets->len && (policy || !partition->lacks_managed_nodes)) ||
            (policy && *policy->burst_accounts)};
    NM_EACH (const nm_offer_t, offer, settings->offers)
        if (nm_strv_contains(offer->partitions, partition->name))
            *(offer->spot ? &rules.has_spot_offer : &rules.has_on_demand_offer) = true;
    return rules;
}

bool nm_partition_policy_allows_account(const nm_partition_policy_t *policy, const char *account)
{
    return !policy || !*policy->burst_accounts || nm_strv_contains(policy->burst_accounts, account);
}

static bool has_spot_feature(const char *constraint)
{
    static const char separators[] = "&|,*()[]";
    for (const char *cursor = constraint ?: ""; *cursor; cursor += strspn(cursor, separators)) {
        size_t length = strcspn(cursor, separators);
        if (length == strlen(NM_SPOT_FEATURE) && strncmp(cursor, NM_SPOT_FEATURE, length) == 0)
            return true;
        cursor += length;
    }
    return false;
}

bool nm_job_request_must_avoid_spot(const nm_job_request_t *request, bool is_interruption_fatal,
                                    bool has_on_demand_offer)
{
    return is_interruption_fatal && has_on_demand_offer && !has_spot_feature(request->constraint) &&
           !has_spot_feature(request->prefer);
}

/* Returns the sum of the node counts in CONSTRAINT, which Slurm allocates regardless of --nodes. */
static int64_t sum_feature_counts(const char *constraint)
{
    int64_t node_count = 0;
    for (const char *cursor = constraint; cursor && (cursor = strchr(cursor, '*'));) {
        guint64 count = g_ascii_strtoull(++cursor, NULL, 10);
        node_count += (int64_t)MIN(count, G_MAXUINT16);
    }
    return node_count;
}

/* Returns the number of nodes that REQUEST can occupy. Each node needs one task (tasks_per_node
 * tasks, if set) or, without --ntasks, one unit of a GRES in gres_per_job. */
static int64_t count_distributable_units(const nm_job_request_t *request)
{
    if (request->tasks)
        return nm_integer_divide_round_up(request->tasks, MAX(request->tasks_per_node, 1));
    int64_t unit_count = 0;
    if (request->gres_per_job) {
        g_autoptr(GPtrArray) gres_list = nm_tres_parse_list(request->gres_per_job);
        NM_EACH (const nm_gres_t, gres, gres_list)
            unit_count = MAX(unit_count, gres->count);
    }
    return unit_count;
}

int64_t nm_job_request_get_max_node_count(const nm_job_request_t *request,
                                          const nm_settings_t *settings)
{
    const int64_t counts[] = {
        request->min_nodes, request->max_nodes ?: count_distributable_units(request),
        sum_feature_counts(request->constraint), sum_feature_counts(request->prefer)};
    int64_t node_count = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        node_count = MAX(node_count, counts[i]);
    return MIN(node_count, MAX(settings->max_nodes, 1));
}

nm_money_t nm_admission_rules_compute_max_cost(int64_t node_count, int64_t duration_s,
                                               nm_money_t price)
{
    int64_t product;
    if (ckd_mul(&product, price, duration_s) || ckd_mul(&product, product, node_count))
        return NM_UNLIMITED;
    return product / 3600 + (product % 3600 > 0);
}
