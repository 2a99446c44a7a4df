#include "shared/pack/batch.h"

#include <math.h>

#include "shared/policy/runtime.h"

/* Replicas in buckets without needs_node still use the free resources of new nodes. To estimate
 * that usage, a batch includes at most this many of them, excluding lookahead replicas. */
constexpr int MAX_OPTIONAL_REPLICAS = NM_BATCH_MAX_REPLICAS / 4;

static uint64_t hash_integer(uint64_t number)
{
    for (int round = 0; round < 3; round++)
        number = (number ^ number >> 29) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return number;
}

static int get_bucket_key(const nm_pack_item_t *item)
{
    return item->class_index * NM_RUNTIME_BUCKET_COUNT +
           nm_runtime_get_bucket_index(item->time_limit_s);
}

static nm_pack_bucket_t create_bucket(nm_pack_inventory_t *inventory, nm_node_category_t category,
                                      const nm_pack_item_t *item, bool is_lookahead)
{
    nm_pack_bucket_t bucket = {
        .class_index = item->class_index,
        .cheapest_type = nm_pack_inventory_find_cheapest_type(inventory, item->class_index),
        .hash = hash_integer(2 * get_bucket_key(item) + is_lookahead),
    };
    if (bucket.cheapest_type < 0)
        return bucket;
    const nm_pack_type_t *cheapest_type = &inventory->problem->types[bucket.cheapest_type];
    if (nm_pack_get_category(cheapest_type) != category) {
        /* The bucket's cheapest type is not in CATEGORY, so a batch of the other category adds its
         * nodes. An infinite standalone_cost sets is_within_standalone_cost for any node that its
         * replicas occupy in this batch, so that they block no launch for other replicas. */
        bucket.standalone_cost = is_lookahead ? 0 : INFINITY;
        return bucket;
    }
    bucket.needs_node = !is_lookahead;
    bucket.standalone_cost = (double)cheapest_type->cost;
    bucket.max_cost = inventory->weighted_costs[bucket.cheapest_type];
    if (bucket.needs_node) {
        bucket.cost_estimate = inventory->cost_estimates[item->class_index];
        bucket.runtime_weight = nm_runtime_get_weight(item->time_limit_s);
    }
    return bucket;
}

static void add_replicas(nm_batch_t *batch, int bucket_index, int item, int count)
{
    int anti_affinity_id = nm_pack_get_anti_affinity_id(batch->problem, item);
    batch->buckets[bucket_index].replica_count += count;
    while (count--) {
        int replica = batch->replica_count++;
        batch->bucket_indexes[replica] = bucket_index;
        batch->anti_affinity_ids[replica] = anti_affinity_id;
        nm_replica_set_toggle_member(&batch->all_replicas, replica);
        if (batch->buckets[bucket_index].needs_node)
            nm_replica_set_toggle_member(&batch->required_replicas, replica);
    }
    batch->word_count = (batch->replica_count + 63) / 64;
}

/* Adds replicas from RANGES to BATCH, and returns how many of the added replicas need a node. */
static int add_ranges(nm_batch_t *batch, nm_pack_inventory_t *inventory,
                      nm_node_category_t category, const GArray *ranges, bool is_lookahead)
{
    const nm_pack_problem_t *problem = batch->problem;
    /* Maps a bucket key to the bucket's index plus 1. */
    g_autoptr(GHashTable) buckets_by_key = g_hash_table_new(NULL, NULL);
    int required_count = 0;
    for (guint r = 0; r < ranges->len; r++) {
        const nm_replica_range_t *range = &g_array_index(ranges, nm_replica_range_t, r);
        const nm_pack_item_t *item = &problem->items[range->item];
        if (category == NM_CATEGORY_CPU &&
            problem->classes[item->class_index].requirements.minimum.amount[NM_GPUS])
            continue;
        void *key = GINT_TO_POINTER(get_bucket_key(item));
        int bucket_index = GPOINTER_TO_INT(g_hash_table_lookup(buckets_by_key, key)) - 1;
        if (bucket_index < 0) {
            bucket_index = batch->bucket_count;
            batch->buckets[bucket_index] = create_bucket(inventory, category, item, is_lookahead);
        }
        bool needs_node = batch->buckets[bucket_index].needs_node;
        int max_count = NM_BATCH_MAX_REPLICAS - batch->replica_count;
        if (!needs_node && !is_lookahead)
            max_count =
                MIN(max_count, MAX_OPTIONAL_REPLICAS - (batch->replica_count - required_count));
        int count = (int)MIN(range->count, max_count);
        if (count && bucket_index == batch->bucket_count)
            g_hash_table_insert(buckets_by_key, key, GINT_TO_POINTER(++batch->bucket_count));
        add_replicas(batch, bucket_index, range->item, count);
        required_count += needs_node ? count : 0;
        if (needs_node && count < range->count) {
            batch->is_truncated = true;
            break;
        }
    }
    return required_count;
}

/* Maps AMOUNT monotonically to a level: exact up to 32, then 16 levels for each power of two. */
static inline int quantize_amount(int64_t amount)
{
    int shift = 59 - __builtin_clzll((uint64_t)amount | 16);
    return shift * 16 + (int)(amount >> shift);
}

static void build_fit_masks(nm_batch_t *batch)
{
    g_autofree nm_resources_t *minimums = g_new(nm_resources_t, batch->bucket_count);
    batch->dimension_count = NM_MEMORY + 1;
    for (int b = 0; b < batch->bucket_count; b++) {
        minimums[b] = nm_pack_get_min_allocation(batch->problem, batch->buckets[b].class_index);
        for (int d = batch->dimension_count; d < NM_DIMENSION_COUNT; d++)
            if (minimums[b].amount[d])
                batch->dimension_count = d + 1;
    }
    int word_count = batch->word_count;
    for (int d = 0; d <= NM_GPUS; d++) {
        for (int b = 0; b < batch->bucket_count; b++)
            batch->max_levels[d] =
                MAX(batch->max_levels[d], quantize_amount(minimums[b].amount[d]));
        int total_word_count = (batch->max_levels[d] + 1) * word_count;
        uint64_t *masks = batch->fit_masks[d] = g_new0(uint64_t, total_word_count);
        for (int replica = 0; replica < batch->replica_count; replica++) {
            int level = quantize_amount(minimums[batch->bucket_indexes[replica]].amount[d]);
            masks[level * word_count + replica / 64] |= UINT64_C(1) << replica % 64;
        }
        for (int w = word_count; w < total_word_count; w++)
            masks[w] |= masks[w - word_count];
    }
}

/* Returns the lowest weighted cost per replica on a node filled only with BUCKET's replicas. */
static double compute_initial_cost_estimate(const nm_batch_t *batch, const nm_pack_bucket_t *bucket)
{
    const nm_pack_problem_t *problem = batch->problem;
    double estimate = bucket->max_cost;
    for (int c = 0; c < batch->candidate_count; c++) {
        int type = batch->candidates[c].type;
        nm_resources_t allocation = nm_pack_get_allocation(problem, bucket->class_index, type);
        int64_t count = nm_resources_count_fitting_allocations(
            &allocation, &problem->types[type].capacity.total);
        if (count && problem->classes[bucket->class_index].may_launch[type])
            estimate = MIN(estimate, batch->candidates[c].weighted_cost / (double)count);
    }
    return estimate;
}

nm_batch_t *nm_batch_new(nm_pack_inventory_t *inventory, nm_node_category_t category,
                         const GArray *ranges, const GArray *lookahead)
{
    g_autoptr(nm_batch_t) batch = g_new0(nm_batch_t, 1);
    batch->problem = inventory->problem;
    batch->buckets =
        g_new(nm_pack_bucket_t, 1 + MIN(ranges->len + lookahead->len, NM_BATCH_MAX_REPLICAS));
    if (!add_ranges(batch, inventory, category, ranges, false))
        return NULL;
    add_ranges(batch, inventory, category, lookahead, true);
    nm_batch_select_candidates(batch, inventory, category);
    build_fit_masks(batch);
    for (int b = 0; b < batch->bucket_count; b++) {
        nm_pack_bucket_t *bucket = &batch->buckets[b];
        if (bucket->needs_node && !bucket->cost_estimate)
            bucket->cost_estimate = compute_initial_cost_estimate(batch, bucket);
    }
    return g_steal_pointer(&batch);
}

void nm_batch_free(nm_batch_t *batch)
{
    for (int d = 0; d <= NM_GPUS; d++)
        g_free(batch->fit_masks[d]);
    g_free(batch->buckets);
    g_free(batch->candidates);
    g_free(batch->pool_limits);
    g_free(batch);
}

static inline const nm_resources_t *get_cached_allocation(const nm_batch_t *batch,
                                                          nm_pack_bucket_t *bucket, int type)
{
    const nm_pack_problem_t *problem = batch->problem;
    int64_t threads_per_core = MAX(1, problem->types[type].capacity.threads_per_core);
    if (bucket->cached_threads_per_core != threads_per_core) {
        const nm_node_requirements_t *requirements =
            &problem->classes[bucket->class_index].requirements;
        bucket->cached_allocation = nm_pack_get_allocation(problem, bucket->class_index, type);
        bool depends_on_size =
            !problem->share_nodes || requirements->exclusive || requirements->all_memory;
        bucket->cached_threads_per_core = depends_on_size ? 0 : threads_per_core;
    }
    return &bucket->cached_allocation;
}

/* Returns a superset of the replicas that fit in FREE_RESOURCES in DIMENSION. */
static inline const uint64_t *get_fit_mask(const nm_batch_t *batch,
                                           const nm_resources_t *free_resources, int dimension)
{
    int level =
        MIN(quantize_amount(free_resources->amount[dimension]), batch->max_levels[dimension]);
    return batch->fit_masks[dimension] + level * batch->word_count;
}

/* If ALLOCATION fits in FREE_RESOURCES, subtracts it and returns true. Skips the dimensions from
 * BATCH->dimension_count on, which no replica uses, because this is the search's inner loop. */
static inline bool try_allocate_resources(const nm_batch_t *batch, const nm_resources_t *allocation,
                                          nm_resources_t *free_resources)
{
    for (int d = 0; d < batch->dimension_count; d++)
        if (allocation->amount[d] > free_resources->amount[d])
            return false;
    for (int d = 0; d < batch->dimension_count; d++)
        free_resources->amount[d] -= allocation->amount[d];
    return true;
}

void nm_batch_fill_node(nm_batch_t *batch, const nm_pack_candidate_t *candidate,
                        const nm_replica_set_t *unassigned, nm_node_fill_t *fill)
{
    nm_resources_t free_resources = batch->problem->types[candidate->type].capacity.total;
    const uint64_t *cpu_mask = get_fit_mask(batch, &free_resources, NM_CPUS);
    const uint64_t *memory_mask = get_fit_mask(batch, &free_resources, NM_MEMORY);
    const uint64_t *gpu_mask = get_fit_mask(batch, &free_resources, NM_GPUS);
    double standalone_cost_sum = 0, cost_estimate = 0, max_runtime_weight = 1;
    uint64_t hash = 0;
    int count = 0, anti_affinity_id = 0;

    for (int w = 0; w < batch->word_count && free_resources.amount[NM_CPUS] > 0; w++) {
        uint64_t bits = unassigned->words[w] & candidate->eligible.words[w];
        for (; (bits &= cpu_mask[w] & memory_mask[w] & gpu_mask[w]); bits &= bits - 1) {
            int replica = w * 64 + __builtin_ctzll(bits);
            nm_pack_bucket_t *bucket = &batch->buckets[batch->bucket_indexes[replica]];
            if ((anti_affinity_id && batch->anti_affinity_ids[replica] == anti_affinity_id) ||
                !try_allocate_resources(
                    batch, get_cached_allocation(batch, bucket, candidate->type), &free_resources))
                continue;
            anti_affinity_id = batch->anti_affinity_ids[replica];
            fill->replicas[count++] = replica;
            hash += bucket->hash + anti_affinity_id;
            cost_estimate += bucket->cost_estimate * bucket->runtime_weight;
            max_runtime_weight = MAX(max_runtime_weight, bucket->runtime_weight);
            if (nm_replica_set_has_member(&candidate->counted_replicas, replica))
                standalone_cost_sum += bucket->standalone_cost;
            cpu_mask = get_fit_mask(batch, &free_resources, NM_CPUS);
            memory_mask = get_fit_mask(batch, &free_resources, NM_MEMORY);
            gpu_mask = get_fit_mask(batch, &free_resources, NM_GPUS);
        }
    }
    fill->replica_count = count;
    fill->weighted_cost = candidate->weighted_cost * max_runtime_weight;
    fill->cost_estimate = cost_estimate;
    fill->hash = hash;
    fill->is_within_standalone_cost =
        count && (double)batch->problem->types[candidate->type].cost <= standalone_cost_sum;
}
