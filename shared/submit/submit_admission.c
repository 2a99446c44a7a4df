#include "shared/submit/submit_admission.h"

#include <stdckdint.h>
#include <string.h>

#include "shared/resources/admission_rules.h"
#include "shared/resources/infeasibility.h"
#include "shared/resources/partition_defaults.h"
#include "shared/submit/allowance_balance.h"
#include "shared/submit/submit_filter.h"

#define SITE_ONLY_PREFIX "this job may use only the site's own nodes for now: "

typedef struct {
    nm_partition_t *partition;
    const nm_partition_policy_t *policy; /* NULL if the settings do not have the partition */
    nm_partition_rules_t rules;
    GPtrArray *offer_profiles; /* nm_node_profile_t, cheapest first */
} partition_entry_t;

struct nm_submit_admission {
    nm_settings_t *settings; /* NULL until nm_submit_admission_set_policy is called */
    nm_node_profiles_t *profiles;
    GHashTable *partitions; /* partition name -> partition_entry_t */
    const char *default_partition;
    bool has_policy;
    bool has_account_budget;

    nm_allowance_balance_t *balance;
    int64_t expiry_time;
    nm_money_t max_node_price;
    int64_t overhead_s;
    bool winding_down;
};

static void partition_entry_free(void *value)
{
    partition_entry_t *entry = value;
    nm_partition_free(entry->partition);
    g_ptr_array_unref(entry->offer_profiles);
    g_free(entry);
}

nm_submit_admission_t *nm_submit_admission_new(void)
{
    nm_submit_admission_t *admission = g_new0(nm_submit_admission_t, 1);
    admission->partitions =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, partition_entry_free);
    admission->balance = nm_allowance_balance_new();
    admission->expiry_time = INT64_MIN;
    return admission;
}

void nm_submit_admission_free(nm_submit_admission_t *admission)
{
    if (!admission)
        return;
    g_hash_table_unref(admission->partitions);
    nm_node_profiles_free(admission->profiles);
    nm_settings_free(admission->settings);
    nm_allowance_balance_free(admission->balance);
    g_free(admission);
}

static nm_money_t get_profile_price(const nm_settings_t *settings, const nm_node_profile_t *profile)
{
    return ((const nm_offer_t *)settings->offers->pdata[profile->index])->price;
}

static int compare_profile_prices(const void *a, const void *b, void *settings)
{
    nm_money_t price_a = get_profile_price(settings, *(nm_node_profile_t *const *)a);
    nm_money_t price_b = get_profile_price(settings, *(nm_node_profile_t *const *)b);
    return (price_a > price_b) - (price_a < price_b);
}

static bool can_restrict_jobs(const partition_entry_t *entry)
{
    return nm_partition_rules_has_policy(&entry->rules) &&
           !entry->partition->has_unmarked_site_nodes;
}

static void add_partition(nm_submit_admission_t *admission, const nm_partition_t *partition)
{
    partition_entry_t *entry = g_new(partition_entry_t, 1);
    *entry = (partition_entry_t){
        nm_partition_copy(partition),
        nm_settings_find_partition(admission->settings, partition->name),
        nm_partition_get_rules(partition, admission->settings),
        g_ptr_array_new(),
    };
    NM_EACH (nm_node_profile_t, profile, admission->profiles->list)
        if (!entry->policy || nm_strv_contains(profile->partitions, partition->name))
            g_ptr_array_add(entry->offer_profiles, profile);
    g_ptr_array_sort_with_data(entry->offer_profiles, compare_profile_prices, admission->settings);
    g_hash_table_replace(admission->partitions, (char *)entry->partition->name, entry);
    if (partition->is_default)
        admission->default_partition = entry->partition->name;
    admission->has_policy |= can_restrict_jobs(entry);
}

void nm_submit_admission_set_policy(nm_submit_admission_t *admission,
                                    const nm_cluster_summary_t *summary,
                                    const nm_settings_t *settings)
{
    g_hash_table_remove_all(admission->partitions);
    if (admission->settings && admission->settings->digest != settings->digest)
        nm_submit_admission_expire_allowance(admission);
    nm_settings_free(admission->settings);
    admission->settings = nm_settings_copy(settings);
    nm_node_profiles_free(admission->profiles);
    admission->profiles =
        nm_node_profiles_new(&(nm_snapshot_t){.partitions = summary->partitions,
                                              .memory_is_scheduled = summary->memory_is_scheduled},
                             settings);
    admission->default_partition = NULL;
    admission->has_policy = admission->has_account_budget = false;
    NM_EACH (const nm_partition_t, partition, summary->partitions)
        add_partition(admission, partition);
    NM_EACH (const nm_budget_t, budget, settings->budgets)
        admission->has_account_budget |= budget->scope == NM_SCOPE_ACCOUNT;
}

void nm_submit_admission_set_allowance(nm_submit_admission_t *admission,
                                       const nm_allowance_t *allowance, int64_t snapshot_time,
                                       int64_t expiry_time)
{
    nm_allowance_balance_reset_amounts(admission->balance, allowance, snapshot_time);
    admission->expiry_time = expiry_time;
    admission->max_node_price = allowance->max_node_price;
    admission->overhead_s = allowance->overhead_s;
    admission->winding_down = allowance->winding_down;
}

void nm_submit_admission_expire_allowance(nm_submit_admission_t *admission)
{
    admission->expiry_time = INT64_MIN;
}

/* Returns the distinct partition_entry_t of the comma-separated NAMES, or of every partition if
 * NAMES is longer than NM_SUBMIT_FILTER_MAX_BYTES. */
static GPtrArray *list_partitions(const nm_submit_admission_t *admission, const char *names)
{
    GPtrArray *entries = g_ptr_array_new();
    if (!names || !*names)
        names = admission->default_partition ?: "";
    if (strlen(names) > NM_SUBMIT_FILTER_MAX_BYTES) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, admission->partitions);
        for (void *entry; g_hash_table_iter_next(&iterator, NULL, &entry);)
            g_ptr_array_add(entries, entry);
        return entries;
    }
    g_auto(GStrv) name_list = g_strsplit(names, ",", -1);
    for (char **name = name_list; *name; name++) {
        partition_entry_t *entry = g_hash_table_lookup(admission->partitions, *name);
        if (entry && !g_ptr_array_find(entries, entry, NULL))
            g_ptr_array_add(entries, entry);
    }
    return entries;
}

bool nm_submit_admission_has_policy(const nm_submit_admission_t *admission, const char *partitions)
{
    if (!admission->has_policy || admission->winding_down)
        return false;
    if (!partitions)
        return true;
    g_autoptr(GPtrArray) entries = list_partitions(admission, partitions);
    NM_EACH (const partition_entry_t, entry, entries)
        if (can_restrict_jobs(entry))
            return true;
    return false;
}

static bool fits_cheapest_offers(const nm_submit_admission_t *admission,
                                 const partition_entry_t *entry, const nm_subrequest_t *subrequest,
                                 guint offer_count)
{
    const GPtrArray cheapest = {entry->offer_profiles->pdata, offer_count};
    g_autofree char *reason =
        nm_subrequest_explain_infeasibility(subrequest, admission->profiles, &cheapest);
    return !reason;
}

/* Returns false if REQUEST fits no offer of ENTRY. Otherwise sets *PRICE to the price of the
 * cheapest offer that REQUEST fits, by a binary search over offer_profiles. */
static bool find_lowest_price(const nm_submit_admission_t *admission,
                              const partition_entry_t *entry, const nm_job_request_t *request,
                              nm_money_t *price)
{
    nm_job_request_t effective = nm_job_request_apply_defaults(request, entry->partition);
    if (nm_submit_is_request_oversized(request))
        effective = (nm_job_request_t){};
    /* With --prefer, or a node count in the constraint ("a*2"), Slurm may allocate a node that does
     * not satisfy the constraint. */
    if (effective.prefer || (effective.constraint && strchr(effective.constraint, '*')))
        effective.constraint = effective.prefer = NULL;
    nm_subrequest_t subrequest = nm_job_request_build_subrequest(&effective, admission->profiles);

    guint offer_count = entry->offer_profiles->len, low = 0, high = offer_count;
    for (guint middle = 0; low < high; middle = (low + high) / 2) {
        if (fits_cheapest_offers(admission, entry, &subrequest, middle + 1))
            high = middle;
        else
            low = middle + 1;
    }
    if (low < offer_count)
        *price = get_profile_price(admission->settings, entry->offer_profiles->pdata[low]);
    return low < offer_count;
}

/* The worst-case price, time limit and access rules over the partitions in which a job could start
 * on a cloud node. */
typedef struct {
    bool fits_offer;
    bool has_spot_offer;
    bool has_on_demand_offer;
    const char *denying_partition; /* a partition whose burst_accounts excludes the account */
    nm_money_t price;
    int64_t time_limit_s; /* the maximum time limit over the partitions, or NM_UNLIMITED */
} exposure_t;

static exposure_t compute_exposure(const nm_submit_admission_t *admission,
                                   const nm_submitted_job_t *job)
{
    exposure_t exposure = {.price = admission->max_node_price};
    g_autoptr(GPtrArray) entries = list_partitions(admission, job->partitions);
    NM_EACH (const partition_entry_t, entry, entries) {
        const nm_partition_t *partition = entry->partition;
        exposure.has_on_demand_offer |= entry->rules.has_on_demand_offer;
        nm_money_t price;
        if (!can_restrict_jobs(entry) ||
            !find_lowest_price(admission, entry, &job->request, &price))
            continue;
        exposure.fits_offer = true;
        exposure.has_spot_offer |= entry->rules.has_spot_offer;
        exposure.price = MAX(exposure.price, price);
        if (!nm_partition_policy_allows_account(entry->policy, job->payer.account))
            exposure.denying_partition = partition->name;
        int64_t time_limit_s =
            job->time_limit_s ?: partition->default_time_s ?: partition->max_time_s ?: NM_UNLIMITED;
        exposure.time_limit_s = MAX(exposure.time_limit_s, time_limit_s);
    }
    return exposure;
}

static nm_money_t compute_job_cost(const nm_submit_admission_t *admission,
                                   const nm_submitted_job_t *job, const exposure_t *exposure)
{
    int64_t node_count;
    if (ckd_mul(&node_count, nm_job_request_get_max_node_count(&job->request, admission->settings),
                MAX(job->task_count, 1)))
        return NM_UNLIMITED;
    return nm_admission_rules_compute_max_cost(
        node_count, exposure->time_limit_s + admission->overhead_s, exposure->price);
}

/* Debits JOB's worst-case cost from each budget that covers JOB and returns NULL, or debits nothing
 * and returns a message with the reason. */
static char *debit_budgets(nm_submit_admission_t *admission, const nm_submitted_job_t *job,
                           const exposure_t *exposure, int64_t now)
{
    if (job->is_account_unknown && admission->has_account_budget)
        return g_strdup(SITE_ONLY_PREFIX "its account's budget has yet to be checked");
    g_autoptr(GArray) covering =
        nm_budgets_list_covering_budgets(admission->settings->budgets, &job->payer);
    if (!covering->len)
        return NULL;
    const nm_covering_budget_t *budget = &g_array_index(covering, nm_covering_budget_t, 0);
    if (exposure->time_limit_s == NM_UNLIMITED || now >= admission->expiry_time) {
        g_autofree char *name = nm_covering_budget_format_name(budget);
        return exposure->time_limit_s == NM_UNLIMITED
                   ? g_strdup_printf(SITE_ONLY_PREFIX "%s requires a time limit; give --time", name)
                   : g_strdup_printf(SITE_ONLY_PREFIX "the balance of %s is not known yet", name);
    }
    nm_money_t cost = compute_job_cost(admission, job, exposure);
    budget = nm_allowance_balance_debit_cost(admission->balance, covering, cost, now);
    if (!budget)
        return NULL;
    g_autofree char *name = nm_covering_budget_format_name(budget);
    return g_strdup_printf(SITE_ONLY_PREFIX "it could cost %.2f, and may use cloud nodes once its "
                                            "planned cost fits %s",
                           nm_money_to_double(cost), name);
}

static char *explain_account_denial(const nm_submitted_job_t *job, const char *partition)
{
    if (job->is_account_unknown && !job->payer.account)
        return g_strdup_printf(SITE_ONLY_PREFIX "its default account has yet to be checked against "
                                                "burst_accounts of partition %s",
                               partition);
    return g_strdup_printf(SITE_ONLY_PREFIX "its account is not in burst_accounts of partition %s",
                           partition);
}

nm_job_restriction_t nm_submit_admission_decide_job_restriction(nm_submit_admission_t *admission,
                                                                const nm_submitted_job_t *job,
                                                                int64_t now, char **message)
{
    if (!nm_submit_admission_has_policy(admission, NULL))
        return (nm_job_restriction_t){};
    exposure_t exposure = compute_exposure(admission, job);
    if (!exposure.fits_offer)
        return (nm_job_restriction_t){};

    g_autofree char *cause = exposure.denying_partition
                                 ? explain_account_denial(job, exposure.denying_partition)
                                 : debit_budgets(admission, job, &exposure, now);
    nm_job_restriction_t restriction = {.site_only = cause != NULL};
    if (!cause && exposure.has_spot_offer &&
        nm_job_request_must_avoid_spot(&job->request, job->is_interruption_fatal,
                                       exposure.has_on_demand_offer)) {
        restriction.no_spot = true;
        cause = g_strdup("this job cannot be requeued, so it will not use spot nodes; "
                         "--constraint=" NM_SPOT_FEATURE " requests them");
    }
    if (message && cause)
        *message = g_steal_pointer(&cause);
    return restriction;
}
