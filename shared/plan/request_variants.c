#include "shared/plan/request_variants.h"

#include "shared/base/cache.h"
#include "shared/policy/runtime.h"
#include "shared/policy/slurm_limits.h"
#include "shared/resources/admission_rules.h"
#include "shared/resources/constraint.h"
#include "shared/resources/partition_defaults.h"

constexpr int NO_TERM = -1;

struct nm_variant_cache {
    const nm_cluster_state_t *cluster;
    nm_arena_t *arena;
    GHashTable *variant_lists;  /* variant_key_t -> list of nm_request_variant_t */
    GHashTable *usable_masks;   /* profile_filter_t -> usable array */
    GPtrArray *expiring_offers; /* offers whose capacity reservation ends in the future */
};

typedef struct {
    nm_job_request_t request;
    const nm_partition_t *partition;
    nm_node_bounds_t bounds;
    int64_t reservation_end_s;
    int64_t is_het_component;
    int64_t uid;
    int64_t exclusion; /* an nm_node_exclusion_t value, stored as int64_t */
} variant_key_t;

/* Determines which node profiles a subrequest may use. */
typedef struct {
    const char *partition;
    const char *constraint;
    int64_t term_index; /* a constraint term that a profile must also match, or NO_TERM */
    const char *gres[3];
    int64_t disk_mib;
    int64_t unscheduled_memory_mib;
    int64_t threads_per_core;
    int64_t exclusion; /* an nm_node_exclusion_t value, stored as int64_t */
} profile_filter_t;

/* Builds the variants of one request, for its --prefer and then for its --constraint. */
typedef struct {
    nm_variant_cache_t *cache;
    const nm_subrequest_t *combined;
    const nm_constraint_t *constraint;
    profile_filter_t filter;
    bool is_het_component;
    GPtrArray *variants;
} variant_builder_t;

nm_variant_cache_t *nm_variant_cache_new(const nm_cluster_state_t *cluster, nm_arena_t *arena)
{
    nm_variant_cache_t *cache = g_new(nm_variant_cache_t, 1);
    *cache = (nm_variant_cache_t){cluster, arena, nm_cache_new(), nm_cache_new(),
                                  nm_arena_alloc_list(arena)};
    NM_EACH (nm_offer_t, offer, cluster->settings->offers)
        if (offer->ends_s > cluster->now_s)
            g_ptr_array_add(cache->expiring_offers, offer);
    return cache;
}

void nm_variant_cache_free(nm_variant_cache_t *cache)
{
    g_hash_table_unref(cache->variant_lists);
    g_hash_table_unref(cache->usable_masks);
    g_free(cache);
}

bool nm_request_variants_is_profile_excluded(const nm_node_profile_t *profile,
                                             nm_node_exclusion_t exclusion)
{
    if (exclusion == NM_EXCLUDE_CLOUD)
        return g_hash_table_contains(profile->features, NM_FEATURE);
    return exclusion == NM_EXCLUDE_SPOT &&
           !g_hash_table_contains(profile->features, NM_ON_DEMAND_FEATURE) &&
           !g_hash_table_contains(profile->features, NM_SITE_FEATURE);
}

static bool is_profile_usable(const variant_builder_t *builder, const nm_node_profile_t *profile,
                              const GPtrArray *requested_gres)
{
    const profile_filter_t *filter = &builder->filter;
    NM_EACH (const nm_gres_t, gres, requested_gres)
        if (!nm_gres_get_count(profile->gres, gres->name, gres->type))
            return false;
    return nm_strv_contains(profile->partitions, filter->partition) &&
           !nm_request_variants_is_profile_excluded(profile,
                                                    (nm_node_exclusion_t)filter->exclusion) &&
           profile->disk_mib >= filter->disk_mib &&
           profile->capacity.total.amount[NM_MEMORY] >= filter->unscheduled_memory_mib &&
           profile->capacity.threads_per_core >= filter->threads_per_core &&
           nm_constraint_allows_features(builder->constraint, profile->features);
}

/* Returns an array, indexed by node profile, that is true for each usable profile. Unless
 * TERM_INDEX is NO_TERM, the result is BASE_MASK (the array for NO_TERM) restricted to the
 * profiles that match that term. Evaluating the complete constraint for each term would take
 * quadratic time. */
static const bool *get_usable_mask(variant_builder_t *builder, int term_index,
                                   const bool *base_mask)
{
    nm_variant_cache_t *cache = builder->cache;
    const GPtrArray *profiles = cache->cluster->profiles->list;
    profile_filter_t *filter = &builder->filter;
    filter->term_index = term_index;
    bool *usable = nm_cache_find_value(cache->usable_masks, filter, sizeof *filter);
    if (usable)
        return usable;
    usable = NM_ARENA_NEW(cache->arena, bool, profiles->len);
    g_autoptr(GPtrArray) requested_gres = nm_job_request_list_gres(builder->combined->request);
    NM_EACH (const nm_node_profile_t, profile, profiles)
        usable[profile->index] =
            term_index == NO_TERM
                ? is_profile_usable(builder, profile, requested_gres)
                : base_mask[profile->index] &&
                      nm_constraint_term_matches_features(
                          builder->constraint->terms->pdata[term_index], profile->features);
    nm_cache_insert_value(cache->usable_masks, filter, sizeof *filter, usable);
    return usable;
}

/* If NODE_COUNT is 0, the subrequest keeps the node and unit counts of the combined request. */
static void add_subrequest(variant_builder_t *builder, nm_request_variant_t *variant,
                           int term_index, int64_t node_count, int64_t units_per_node)
{
    nm_subrequest_t *subrequest = NM_ARENA_NEW(builder->cache->arena, nm_subrequest_t, 1);
    *subrequest = *builder->combined;
    subrequest->usable = get_usable_mask(builder, NO_TERM, NULL);
    if (term_index != NO_TERM)
        subrequest->usable = get_usable_mask(builder, term_index, subrequest->usable);
    if (node_count) {
        subrequest->min_nodes = subrequest->max_nodes = node_count;
        subrequest->max_units = units_per_node;
        subrequest->shares_required_nodes = node_count < builder->combined->min_nodes;
        subrequest->units = node_count * units_per_node;
    }
    g_ptr_array_add(variant->subrequests, subrequest);
}

static nm_request_variant_t *add_variant(variant_builder_t *builder, bool is_preferred)
{
    nm_arena_t *arena = builder->cache->arena;
    nm_request_variant_t *variant = NM_ARENA_NEW(arena, nm_request_variant_t, 1);
    *variant = (nm_request_variant_t){nm_arena_alloc_list(arena), *builder->combined, is_preferred};
    g_ptr_array_add(builder->variants, variant);
    return variant;
}

/* Only backfill starts a heterogeneous job's component, and backfill requires the nodes of each
 * counted term to have all the component's CPUs. */
static void increase_cpus_for_backfill(variant_builder_t *builder, nm_request_variant_t *variant,
                                       int64_t node_count)
{
    const nm_job_request_t *request = builder->combined->request;
    int64_t task_count = request->tasks ?: node_count * MAX(request->tasks_per_node, 1);
    NM_EACH (nm_subrequest_t, subrequest, variant->subrequests) {
        nm_job_request_t *raised = NM_ARENA_NEW(builder->cache->arena, nm_job_request_t, 1);
        *raised = *request;
        int64_t cpus =
            MIN(nm_integer_divide_round_up(task_count, subrequest->min_nodes), G_MAXINT32) *
            MAX(request->cpus_per_task, 1);
        raised->min_cpus_per_node = MAX(request->min_cpus_per_node, cpus);
        subrequest->request = raised;
    }
}

/* Adds to VARIANT a subrequest for each constraint term with a node count, and one for the job's
 * nodes beyond COUNTED_NODES, the sum of those counts. Each node runs the same number of units. */
static void add_counted_subrequests(variant_builder_t *builder, nm_request_variant_t *variant,
                                    int64_t counted_nodes)
{
    const GPtrArray *terms = builder->constraint->terms;
    const nm_job_request_t *request = builder->combined->request;
    int64_t node_count = MAX(builder->combined->min_nodes, counted_nodes);
    int64_t units_per_node = nm_integer_divide_round_up(builder->combined->units, node_count);
    /* With tasks_per_node, backfill counts only that many tasks' CPUs on each node, so all the
     * component's nodes must match the term. */
    if (builder->is_het_component && request->tasks_per_node && !(request->flags & NM_EXCLUSIVE) &&
        terms->len == 1) {
        add_subrequest(builder, variant, 0, node_count, units_per_node);
        return;
    }
    for (guint i = 0; i < terms->len; i++) {
        const nm_constraint_term_t *term = terms->pdata[i];
        if (term->count)
            add_subrequest(builder, variant, (int)i, term->count, units_per_node);
    }
    if (node_count > counted_nodes)
        add_subrequest(builder, variant, NO_TERM, node_count - counted_nodes, units_per_node);
    if (builder->is_het_component && variant->subrequests->len > 1)
        increase_cpus_for_backfill(builder, variant, node_count);
}

static void add_constraint_variants(variant_builder_t *builder, const char *expression,
                                    bool is_preferred)
{
    g_autoptr(nm_constraint_t) constraint = nm_constraint_parse_expression(expression);
    if (!constraint)
        return;
    builder->constraint = constraint;
    builder->filter.constraint = expression;
    int64_t counted_nodes = 0;
    for (guint i = 0; i < constraint->terms->len; i++) {
        const nm_constraint_term_t *term = constraint->terms->pdata[i];
        counted_nodes += term->count;
        if (constraint->is_matching_or && term->bracketed)
            add_subrequest(builder, add_variant(builder, is_preferred), (int)i, 0, 0);
    }
    if (constraint->is_matching_or)
        return;
    if (counted_nodes)
        add_counted_subrequests(builder, add_variant(builder, is_preferred), counted_nodes);
    else
        add_subrequest(builder, add_variant(builder, is_preferred), NO_TERM, 0, 0);
}

/* Returns the latest ends_s of a capacity reservation that ends before JOB would reach its time
 * limit, or 0. variant_key_t stores this time instead of the job's end time, so that jobs with
 * different time limits share variants. Returns 0 for a job without a time limit, so that the
 * job may use capacity reservations. */
static int64_t find_exceeded_reservation_end_s(const nm_variant_cache_t *cache, const nm_job_t *job)
{
    const nm_cluster_state_t *cluster = cache->cluster;
    int64_t job_end_s =
        nm_runtime_get_latest_end_s(cluster->now_s + cluster->fleet->boot_s, job->time_limit_s);
    int64_t reservation_end_s = 0;
    NM_EACH (const nm_offer_t, offer, cache->expiring_offers)
        if (job_end_s != NM_UNLIMITED && offer->ends_s < job_end_s)
            reservation_end_s = MAX(reservation_end_s, offer->ends_s);
    return reservation_end_s;
}

static GPtrArray *build_variants(nm_variant_cache_t *cache, const variant_key_t *key)
{
    const nm_job_request_t *request = &key->request;
    nm_job_request_t *with_defaults = NM_ARENA_NEW(cache->arena, nm_job_request_t, 1);
    *with_defaults = nm_job_request_apply_defaults(request, key->partition);
    nm_subrequest_t combined =
        nm_job_request_build_subrequest(with_defaults, cache->cluster->profiles);
    nm_slurm_limits_apply_node_bounds(&key->bounds, &combined);
    combined.reservation_end_s = key->reservation_end_s;
    combined.uid = key->uid;
    variant_builder_t builder = {
        .cache = cache,
        .combined = &combined,
        .filter.partition = key->partition->name,
        .filter.gres = {request->gres_per_job, request->gres_per_node, request->gres_per_task},
        .filter.disk_mib = request->disk_mib,
        .filter.unscheduled_memory_mib = combined.node_memory_mib,
        .filter.threads_per_core = request->threads_per_core,
        .filter.exclusion = key->exclusion,
        .is_het_component = key->is_het_component,
        .variants = nm_arena_alloc_list(cache->arena),
    };
    if (request->prefer)
        add_constraint_variants(&builder, request->prefer, true);
    add_constraint_variants(&builder, request->constraint, false);
    return builder.variants;
}

const GPtrArray *nm_variant_cache_get_variants(nm_variant_cache_t *cache, const nm_job_t *job,
                                               const nm_job_partition_t *job_partition,
                                               nm_node_exclusion_t exclusion)
{
    variant_key_t key = {
        .request = job->request,
        .partition = job_partition->partition,
        .bounds = nm_slurm_limits_get_node_bounds(job_partition),
        .reservation_end_s = find_exceeded_reservation_end_s(cache, job),
        .is_het_component = job->het_id != 0,
        .uid = cache->cluster->has_exclusive_users ? job->uid : 0,
        .exclusion = exclusion,
    };
    GPtrArray *variants = nm_cache_find_value(cache->variant_lists, &key, sizeof key);
    if (!variants) {
        variants = build_variants(cache, &key);
        nm_cache_insert_value(cache->variant_lists, &key, sizeof key, variants);
    }
    return variants;
}
