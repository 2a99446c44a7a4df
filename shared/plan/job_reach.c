#include "shared/plan/job_reach.h"

#include <string.h>

#include "shared/plan/request_variants.h"
#include "shared/resources/admission_rules.h"

/* The reach of one request in one partition. */
typedef struct {
    bool fits_cloud_node;
    int64_t max_node_count;
    nm_money_t min_price; /* NM_UNLIMITED if the request fits no offer */
    bool *has_groups;
} partition_reach_t;

struct nm_reach_cache {
    const nm_cluster_state_t *cluster;
    const GArray *groups;
    nm_arena_t *arena;
    nm_variant_cache_t *variants;
    GHashTable *reaches; /* list of variants -> partition_reach_t */
    bool *has_groups;
};

nm_reach_cache_t *nm_reach_cache_new(const nm_cluster_state_t *cluster, const GArray *groups)
{
    nm_reach_cache_t *cache = g_new(nm_reach_cache_t, 1);
    nm_arena_t *arena = nm_arena_new();
    *cache = (nm_reach_cache_t){cluster,
                                groups,
                                arena,
                                nm_variant_cache_new(cluster, arena),
                                g_hash_table_new(NULL, NULL),
                                NM_ARENA_NEW(arena, bool, groups->len)};
    return cache;
}

void nm_reach_cache_free(nm_reach_cache_t *cache)
{
    nm_variant_cache_free(cache->variants);
    g_hash_table_unref(cache->reaches);
    nm_arena_free(cache->arena);
    g_free(cache);
}

static const nm_node_profile_t *get_group_profile(const nm_reach_cache_t *cache, guint index)
{
    return g_array_index(cache->groups, nm_exposed_group_t, index).profile;
}

static void add_subrequest(const nm_reach_cache_t *cache, partition_reach_t *reach,
                           const nm_subrequest_t *subrequest)
{
    nm_node_requirements_t requirements = nm_subrequest_get_requirements(
        subrequest, subrequest->max_nodes == 1 ? subrequest->units : 1);
    const GPtrArray *offers = cache->cluster->settings->offers;
    for (guint i = 0; i < offers->len; i++) {
        const nm_offer_t *offer = offers->pdata[i];
        if (!nm_cluster_is_profile_feasible(cache->cluster->profiles->list->pdata[i], &requirements,
                                            subrequest->usable))
            continue;
        reach->fits_cloud_node = true;
        reach->min_price = MIN(reach->min_price, offer->price * subrequest->min_nodes);
    }
    for (guint i = 0; i < cache->groups->len; i++)
        if (nm_cluster_is_profile_feasible(get_group_profile(cache, i), &requirements,
                                           subrequest->usable))
            reach->has_groups[i] = reach->fits_cloud_node = true;
}

static const partition_reach_t *get_partition_reach(nm_reach_cache_t *cache, const nm_job_t *job,
                                                    const nm_job_partition_t *job_partition)
{
    const GPtrArray *variants =
        nm_variant_cache_get_variants(cache->variants, job, job_partition, NM_EXCLUDE_NONE);
    partition_reach_t *reach = g_hash_table_lookup(cache->reaches, variants);
    if (reach)
        return reach;
    reach = NM_ARENA_NEW(cache->arena, partition_reach_t, 1);
    *reach = (partition_reach_t){
        .max_node_count =
            nm_job_request_get_max_node_count(&job->request, cache->cluster->settings),
        .min_price = NM_UNLIMITED,
        .has_groups = NM_ARENA_NEW(cache->arena, bool, cache->groups->len),
    };
    NM_EACH (const nm_request_variant_t, variant, variants) {
        reach->max_node_count = MAX(reach->max_node_count, variant->combined.min_nodes);
        NM_EACH (const nm_subrequest_t, subrequest, variant->subrequests)
            add_subrequest(cache, reach, subrequest);
    }
    /* Slurm may accept a constraint that the planner cannot parse. */
    if (!variants->len) {
        reach->fits_cloud_node = true;
        memset(reach->has_groups, true, cache->groups->len);
    }
    g_hash_table_insert(cache->reaches, (void *)variants, reach);
    return reach;
}

static void add_component(nm_reach_cache_t *cache, nm_job_reach_t *reach, const nm_job_t *job)
{
    bool must_avoid_spot = nm_access_policy_check_job(cache->cluster->access, job).must_avoid_spot;
    int64_t max_node_count = 0;
    nm_money_t min_price = NM_UNLIMITED;
    NM_EACH (const nm_job_partition_t, job_partition, job->partitions) {
        const partition_reach_t *added = get_partition_reach(cache, job, job_partition);
        if (!added->fits_cloud_node)
            continue;
        reach->fits_cloud_node = true;
        max_node_count = MAX(max_node_count, added->max_node_count);
        min_price = MIN(min_price, added->min_price);
        for (guint i = 0; i < cache->groups->len; i++)
            cache->has_groups[i] |=
                added->has_groups[i] &&
                !(must_avoid_spot && nm_request_variants_is_profile_excluded(
                                         get_group_profile(cache, i), NM_EXCLUDE_SPOT));
    }
    reach->max_node_count += max_node_count;
    reach->min_price += min_price == NM_UNLIMITED ? 0 : min_price;
}

nm_job_reach_t nm_reach_cache_get_reach(nm_reach_cache_t *cache, const nm_demand_t *demand)
{
    nm_job_reach_t reach = {.has_groups = cache->has_groups};
    memset(cache->has_groups, false, cache->groups->len);
    for (guint i = 0; i < nm_demand_count_components(demand); i++)
        add_component(cache, &reach, nm_demand_get_component(demand, i));
    return reach;
}
