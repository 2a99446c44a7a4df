/* Property tests: the bit-mask first fit in batch.c must agree with nm_requirements_can_fit. */
#include "shared/pack/batch.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

constexpr int TYPE_COUNT = 8;
constexpr int ITEM_COUNT = 48;
constexpr int PROBLEM_COUNT = 400;

typedef struct {
    nm_pack_problem_t problem;
    nm_pack_type_t types[TYPE_COUNT];
    int64_t pool_limit;
    nm_pack_class_t classes[ITEM_COUNT];
    bool may_use[ITEM_COUNT][TYPE_COUNT];
    nm_pack_item_t items[ITEM_COUNT];
} fixture_t;

static guint32 seed;

/* Returns a random integer from MIN to MAX inclusive. */
static int draw_integer(GRand *random, int min, int max)
{
    return g_rand_int_range(random, min, max + 1);
}

/* Returns a value from 1 to MAX with probability 1 / PERIOD, and otherwise 0. */
static int draw_optional_integer(GRand *random, int period, int max)
{
    return draw_integer(random, 1, period) == 1 ? draw_integer(random, 1, max) : 0;
}

static nm_pack_type_t generate_type(GRand *random)
{
    nm_pack_type_t type = {};
    int64_t *total = type.capacity.total.amount;
    type.capacity.threads_per_core = draw_integer(random, 1, 2);
    total[NM_CPUS] = draw_integer(random, 1, 96) * type.capacity.threads_per_core;
    total[NM_MEMORY] = total[NM_CPUS] * draw_integer(random, 500, 8000);
    total[NM_GPUS] = draw_optional_integer(random, 3, 8);
    total[NM_GPUS + 1] = draw_optional_integer(random, 2, 4);
    total[NM_DIMENSION_COUNT - 1] = draw_optional_integer(random, 2, 4);
    type.price = type.cost = total[NM_CPUS] * draw_integer(random, 20, 40) + 900 * total[NM_GPUS];
    return type;
}

static nm_node_requirements_t generate_requirements(GRand *random)
{
    nm_node_requirements_t requirements = {};
    int64_t *minimum = requirements.minimum.amount;
    minimum[NM_CPUS] = 1 + draw_optional_integer(random, 2, 40);
    minimum[NM_MEMORY] = draw_optional_integer(random, 2, 60000);
    minimum[NM_GPUS] = draw_optional_integer(random, 4, 2);
    minimum[NM_GPUS + 1] = draw_optional_integer(random, 20, 2);
    minimum[NM_DIMENSION_COUNT - 1] = draw_optional_integer(random, 60, 2);
    requirements.memory_per_cpu = draw_optional_integer(random, 5, 4000);
    requirements.threads_per_core = draw_optional_integer(random, 5, 2);
    requirements.core_exclusive_task_count = draw_optional_integer(random, 8, 3);
    requirements.all_memory = draw_optional_integer(random, 20, 1);
    requirements.exclusive = draw_optional_integer(random, 20, 1);
    if (requirements.exclusive) {
        requirements.cpus_per_gpu = draw_optional_integer(random, 2, 12);
        requirements.memory_per_gpu = draw_optional_integer(random, 2, 30000);
    }
    return requirements;
}

static fixture_t *generate_problem(GRand *random)
{
    fixture_t *fixture = g_new0(fixture_t, 1);
    fixture->pool_limit = NM_UNLIMITED;
    fixture->problem = (nm_pack_problem_t){
        .types = fixture->types,
        .type_count = TYPE_COUNT,
        .classes = fixture->classes,
        .class_count = ITEM_COUNT,
        .items = fixture->items,
        .item_count = ITEM_COUNT,
        .pool_limits = &fixture->pool_limit,
        .pool_count = 1,
        .max_nodes = NM_UNLIMITED,
        .max_price = NM_UNLIMITED,
        .share_nodes = draw_integer(random, 0, 9) > 0,
    };
    for (int type = 0; type < TYPE_COUNT; type++)
        fixture->types[type] = generate_type(random);
    for (int i = 0; i < ITEM_COUNT; i++) {
        for (int type = 0; type < TYPE_COUNT; type++)
            fixture->may_use[i][type] = draw_integer(random, 0, 7) > 0;
        fixture->classes[i] = (nm_pack_class_t){generate_requirements(random), fixture->may_use[i],
                                                fixture->may_use[i]};
        nm_pack_item_t *item = &fixture->items[i];
        item->class_index = draw_integer(random, 0, i);
        item->count = draw_integer(random, 1, 12);
        item->time_limit_s = draw_optional_integer(random, 2, 90000);
        if (draw_integer(random, 0, 3) == 0) {
            bool extends_gang = i > 0 && item[-1].gang && draw_integer(random, 0, 1);
            item->gang = extends_gang ? item[-1].gang : i + 1;
            item->anti_affinity =
                extends_gang ? item[-1].anti_affinity : draw_integer(random, 0, 1);
        }
    }
    return fixture;
}

/* Reference implementation: tries each replica in UNASSIGNED, in order, on an initially empty node
 * of TYPE, and returns the set of replicas that fit. */
static nm_replica_set_t fill_node_with_predicate(const nm_batch_t *batch, int type,
                                                 const nm_replica_set_t *unassigned)
{
    const nm_pack_problem_t *problem = batch->problem;
    const nm_capacity_t *capacity = &problem->types[type].capacity;
    nm_resources_t free_resources = capacity->total;
    nm_replica_set_t assigned = {};
    bool has_gang_replica[ITEM_COUNT + 1] = {};
    for (int replica = 0; replica < batch->replica_count; replica++) {
        const nm_pack_class_t *pack_class =
            &problem->classes[batch->buckets[batch->bucket_indexes[replica]].class_index];
        int anti_affinity_id = batch->anti_affinity_ids[replica];
        if (!nm_replica_set_has_member(unassigned, replica) || !pack_class->may_use[type] ||
            (anti_affinity_id && has_gang_replica[anti_affinity_id]) ||
            !nm_requirements_can_fit(&pack_class->requirements, capacity, &free_resources))
            continue;
        nm_resources_t allocation =
            nm_requirements_get_allocation(&pack_class->requirements, capacity);
        nm_resources_add_scaled_vector(&free_resources, &allocation, -1);
        nm_replica_set_toggle_member(&assigned, replica);
        has_gang_replica[anti_affinity_id] = true;
        if (!problem->share_nodes)
            break;
    }
    return assigned;
}

/* Fills up to 60 nodes of random candidate types, and asserts that each result matches
 * fill_node_with_predicate. Returns the number of replicas assigned. */
static int assert_fills_match_predicate(nm_batch_t *batch, GRand *random)
{
    nm_replica_set_t unassigned = batch->all_replicas;
    int assigned_count = 0;
    for (int node = 0; node < 60; node++) {
        const nm_pack_candidate_t *candidate =
            &batch->candidates[draw_integer(random, 0, batch->candidate_count - 1)];
        nm_replica_set_t expected = fill_node_with_predicate(batch, candidate->type, &unassigned);
        nm_node_fill_t fill;
        nm_batch_fill_node(batch, candidate, &unassigned, &fill);
        nm_replica_set_t actual = {};
        for (int i = 0; i < fill.replica_count; i++) {
            nm_replica_set_toggle_member(&actual, fill.replicas[i]);
            nm_replica_set_toggle_member(&unassigned, fill.replicas[i]);
        }
        assert_memory_equal(&actual, &expected, sizeof expected);
        assigned_count += fill.replica_count;
    }
    return assigned_count;
}

static void test_fill_node_matches_first_fit_predicate_for_random_problems(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int assigned_count = 0, full_batch_count = 0;
    for (int i = 0; i < PROBLEM_COUNT; i++) {
        g_autofree fixture_t *fixture = generate_problem(random);
        g_autoptr(nm_pack_inventory_t) inventory = nm_pack_inventory_new(&fixture->problem, 0);
        g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(nm_replica_range_t));
        g_autoptr(GArray) lookahead = g_array_new(FALSE, FALSE, sizeof(nm_replica_range_t));
        int window_end = draw_integer(random, 1, ITEM_COUNT);
        for (int item = 0; item < ITEM_COUNT; item++) {
            nm_replica_range_t range = {item, fixture->items[item].count};
            g_array_append_val(item < window_end ? ranges : lookahead, range);
        }
        for (int category = 0; category < NM_CATEGORY_COUNT; category++) {
            g_autoptr(nm_batch_t) batch = nm_batch_new(inventory, category, ranges, lookahead);
            if (!batch)
                continue;
            assigned_count += assert_fills_match_predicate(batch, random);
            full_batch_count += batch->replica_count == NM_BATCH_MAX_REPLICAS;
        }
    }
    /* The comparison is meaningful only if the generated problems use every word of the
     * nm_replica_set_t bit masks. */
    assert_true(assigned_count > 50 * PROBLEM_COUNT);
    assert_true(full_batch_count > 0);
}

int main(void)
{
    const char *seed_text = g_getenv("NODEMGR_SEED");
    seed = seed_text ? (guint32)g_ascii_strtoull(seed_text, NULL, 10) : 1;
    print_message("NODEMGR_SEED=%u\n", seed);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fill_node_matches_first_fit_predicate_for_random_problems),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
