#include "shared/pack/pack.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

constexpr int MAX_COUNT = 64;
constexpr int64_t CENT = NM_MONEY_UNIT / 100;

typedef struct {
    nm_pack_problem_t problem;
    nm_pack_type_t types[MAX_COUNT];
    int64_t pool_limits[MAX_COUNT];
    nm_pack_class_t classes[MAX_COUNT];
    bool may_use[MAX_COUNT][MAX_COUNT], may_launch[MAX_COUNT][MAX_COUNT];
    nm_pack_item_t items[MAX_COUNT];
} fixture_t;

static fixture_t *fixture_new(void)
{
    fixture_t *fixture = g_new0(fixture_t, 1);
    fixture->problem = (nm_pack_problem_t){
        .types = fixture->types,
        .classes = fixture->classes,
        .items = fixture->items,
        .pool_limits = fixture->pool_limits,
        .max_nodes = NM_UNLIMITED,
        .max_price = NM_UNLIMITED,
        .share_nodes = true,
    };
    return fixture;
}

static void add_type(fixture_t *fixture, int cpus, int gib, int gpus, int cents)
{
    int type = fixture->problem.type_count++;
    fixture->types[type] = (nm_pack_type_t){
        {{{cpus, gib * 1024 * 95 / 100, gpus}}, 1}, cents * CENT, cents * CENT, type};
    fixture->pool_limits[fixture->problem.pool_count++] = NM_UNLIMITED;
}

static nm_pack_item_t *add_item(fixture_t *fixture, int64_t count, int cpus, int mib, int gpus)
{
    int class_index = fixture->problem.class_count++;
    fixture->classes[class_index] = (nm_pack_class_t){{.minimum = {{cpus, mib, gpus}}},
                                                      fixture->may_use[class_index],
                                                      fixture->may_launch[class_index]};
    for (int type = 0; type < fixture->problem.type_count; type++) {
        fixture->may_use[class_index][type] = true;
        fixture->may_launch[class_index][type] =
            gpus || !fixture->types[type].capacity.total.amount[NM_GPUS];
    }
    fixture->items[fixture->problem.item_count] =
        (nm_pack_item_t){.class_index = class_index, .count = count};
    return &fixture->items[fixture->problem.item_count++];
}

/* The type indexes of create_four_size_fixture. */
enum {
    S,
    M,
    L,
    G
};

static fixture_t *create_four_size_fixture(void)
{
    fixture_t *fixture = fixture_new();
    add_type(fixture, 2, 8, 0, 10);
    add_type(fixture, 8, 32, 0, 36);
    add_type(fixture, 32, 128, 0, 140);
    add_type(fixture, 8, 32, 1, 100);
    return fixture;
}

/* Reference first fit, which assigns one replica at a time to NODE_COUNT nodes of TYPES. Returns an
 * array whose element [item * NODE_COUNT + node] is the number of that item's replicas on that
 * node. */
static int64_t *run_reference_first_fit(const nm_pack_problem_t *problem, const int *types,
                                        int node_count)
{
    int64_t *replica_counts = g_new0(int64_t, 1 + problem->item_count * node_count);
    g_autofree nm_resources_t *free_resources = g_new(nm_resources_t, 2 * node_count + 1);
    for (int n = 0; n < node_count; n++)
        free_resources[n] = problem->types[types[n]].capacity.total;
    for (int first = 0, i = 0; first < problem->item_count; first = i) {
        g_autofree bool *has_gang_replica = g_new0(bool, node_count);
        int gang = problem->items[first].gang;
        bool is_complete = true;
        memcpy(free_resources + node_count, free_resources, node_count * sizeof *free_resources);
        for (; i == first || (gang && i < problem->item_count && problem->items[i].gang == gang);
             i++) {
            const nm_pack_class_t *pack_class = &problem->classes[problem->items[i].class_index];
            int64_t remaining_count = problem->items[i].count;
            for (int n = 0; n < node_count; n++) {
                nm_resources_t allocation = nm_requirements_get_allocation(
                    &pack_class->requirements, &problem->types[types[n]].capacity);
                for (; remaining_count && pack_class->may_use[types[n]] &&
                       nm_resources_is_within_limit(&allocation, &free_resources[n]) &&
                       !(problem->items[i].anti_affinity && has_gang_replica[n]);
                     remaining_count--) {
                    nm_resources_add_scaled_vector(&free_resources[n], &allocation, -1);
                    free_resources[n].amount[NM_CPUS] *= problem->share_nodes;
                    replica_counts[i * node_count + n]++;
                    has_gang_replica[n] = true;
                }
            }
            is_complete &= remaining_count == 0;
        }
        if (gang && !is_complete) {
            memcpy(free_resources, free_resources + node_count,
                   node_count * sizeof *free_resources);
            memset(&replica_counts[first * node_count], 0,
                   (i - first) * node_count * sizeof *replica_counts);
        }
    }
    return replica_counts;
}

static nm_money_t sum_prices(const nm_pack_problem_t *problem, const int *types, int node_count)
{
    nm_money_t price = 0;
    for (int n = 0; n < node_count; n++)
        price += problem->types[types[n]].price;
    return price;
}

static int64_t count_assigned_replicas(const nm_packing_t *packing, int item)
{
    int64_t count = 0;
    for (guint s = 0; s < packing->assignments->len; s++)
        if (g_array_index(packing->assignments, nm_pack_assignment_t, s).item == item)
            count += g_array_index(packing->assignments, nm_pack_assignment_t, s).count;
    return count;
}

/* Solves FIXTURE's problem, and asserts the invariants that hold for every result. */
static nm_packing_t *solve_and_verify_packing(const fixture_t *fixture)
{
    const nm_pack_problem_t *problem = &fixture->problem;
    nm_packing_t *packing = nm_pack_solve_problem(problem);
    const int *types = (const int *)packing->nodes->data;
    int node_count = packing->nodes->len;
    assert_true(node_count <= problem->max_nodes &&
                sum_prices(problem, types, node_count) <= problem->max_price);

    int64_t launch_counts[MAX_COUNT] = {};
    for (int n = 0; n < node_count; n++) {
        const nm_pack_type_t *type = &problem->types[types[n]];
        assert_true(++launch_counts[type->pool_index] <= problem->pool_limits[type->pool_index]);
        if (n && problem->types[types[n - 1]].capacity.total.amount[NM_GPUS])
            assert_true(type->capacity.total.amount[NM_GPUS]);
    }

    g_autofree int64_t *replica_counts = run_reference_first_fit(problem, types, node_count);
    g_autofree bool *used = g_new0(bool, node_count);
    for (guint s = 0; s < packing->assignments->len; s++) {
        const nm_pack_assignment_t *assignment =
            &g_array_index(packing->assignments, nm_pack_assignment_t, s);
        assert_true(s == 0 || assignment[-1].item <= assignment->item);
        replica_counts[assignment->item * node_count + assignment->node] -= assignment->count;
        used[assignment->node] = true;
    }
    for (int i = 0; i < problem->item_count * node_count; i++)
        assert_true(replica_counts[i] == 0 && used[i % node_count]);

    nm_pack_outcome_t reached_limit = NM_PACK_ASSIGNED;
    for (int i = 0; i < problem->item_count; i++) {
        nm_pack_outcome_t outcome = packing->outcomes[i];
        assert_int_equal(outcome == NM_PACK_ASSIGNED,
                         count_assigned_replicas(packing, i) == problem->items[i].count);
        assert_true(!reached_limit || !outcome || outcome == reached_limit);
        reached_limit = outcome > NM_PACK_POOL_EXHAUSTED ? outcome : reached_limit;
    }
    return packing;
}

/* EXPECTED_SIZES lists the nodes that FIXTURE's solution must have, one letter (S, M, L or G) per
 * node, in type order. Frees FIXTURE. */
static void assert_launched_sizes(fixture_t *fixture, const char *expected_sizes)
{
    g_autoptr(nm_packing_t) packing = solve_and_verify_packing(fixture);
    g_autofree char *actual_sizes = g_malloc0(packing->nodes->len + 1);
    for (int type = S, length = 0; type <= G; type++)
        for (guint n = 0; n < packing->nodes->len; n++)
            if (g_array_index(packing->nodes, int, n) == type)
                actual_sizes[length++] = "SMLG"[type];
    assert_string_equal(actual_sizes, expected_sizes);
    g_free(fixture);
}

static void test_pack_selects_cheapest_nodes_for_small_queue(void **)
{
    static const struct {
        int count, cpus;
        const char *expected_sizes;
    } cases[] = {{1, 1, "S"}, {1, 6, "M"}, {8, 1, "M"}, {6, 1, "SSS"}, {17, 2, "SL"}};
    for (size_t r = 0; r < G_N_ELEMENTS(cases); r++) {
        fixture_t *fixture = create_four_size_fixture();
        add_item(fixture, cases[r].count, cases[r].cpus, 1024, 0);
        assert_launched_sizes(fixture, cases[r].expected_sizes);
    }
}

static void test_pack_prefers_small_nodes_at_equal_cost(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    fixture->types[M].price = fixture->types[M].cost = 40 * CENT;
    add_item(fixture, 4, 2, 1024, 0);
    assert_launched_sizes(fixture, "SSSS");
}

static void test_pack_separates_long_job_from_short_job(void **)
{
    for (int hours = 1; hours <= 48; hours += 47) {
        fixture_t *fixture = create_four_size_fixture();
        add_item(fixture, 1, 24, 1024, 0)->time_limit_s = 3600;
        add_item(fixture, 1, 1, 1024, 0)->time_limit_s = hours * 3600;
        assert_launched_sizes(fixture, hours == 1 ? "L" : "SL");
    }
}

static void test_pack_uses_one_node_per_replica_without_sharing(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    fixture->problem.share_nodes = false;
    add_item(fixture, 1, 6, 1024, 0);
    add_item(fixture, 4, 1, 1024, 0);
    assert_launched_sizes(fixture, "SSSSM");
}

static void test_pack_assigns_cpu_job_to_free_gpu_node_resources(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    add_item(fixture, 1, 2, 1024, 0);
    add_item(fixture, 1, 2, 1024, 1);
    assert_launched_sizes(fixture, "G");
}

static void test_pack_selects_larger_nodes_under_max_nodes(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    fixture->problem.max_nodes = 1;
    fixture->types[M].price = fixture->types[M].cost = 40 * CENT;
    add_item(fixture, 5, 2, 1024, 0);
    assert_launched_sizes(fixture, "M");
}

static void test_pack_blocks_later_items_at_max_price(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    fixture->problem.max_price = 145 * CENT;
    add_item(fixture, 1, 2, 1024, 0);
    add_item(fixture, 1, 32, 1024, 0);
    add_item(fixture, 9, 2, 1024, 0);
    assert_launched_sizes(fixture, "S");
}

static void test_pack_skips_gang_that_exceeds_pool_limit(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    fixture->pool_limits[L] = 2;
    *add_item(fixture, 3, 32, 1024, 0) =
        (nm_pack_item_t){.count = 3, .gang = 1, .anti_affinity = true};
    add_item(fixture, 1, 2, 1024, 0);
    assert_launched_sizes(fixture, "S");
}

static void test_pack_omits_node_that_deferred_replicas_would_use(void **)
{
    fixture_t *fixture = create_four_size_fixture();
    fixture->pool_limits[S] = fixture->pool_limits[M] = fixture->pool_limits[L] = 1;
    add_item(fixture, 5000, 2, 1024, 0);
    add_item(fixture, 1, 2, 1024, 1);
    assert_launched_sizes(fixture, "SML");
}

/* The item has 2^50 replicas, so this test hangs if the solver's run time is proportional to the
 * replica count. */
static void test_pack_fills_max_nodes_for_large_array(void **)
{
    g_autofree fixture_t *fixture = create_four_size_fixture();
    fixture->problem.max_nodes = 100;
    add_item(fixture, INT64_C(1) << 50, 1, 1024, 0);
    g_autoptr(nm_packing_t) packing = solve_and_verify_packing(fixture);
    assert_int_equal(count_assigned_replicas(packing, 0), 100 * 32);
    assert_int_equal(packing->outcomes[0], NM_PACK_MAX_NODES);
}

static guint32 seed;
/* Draws an integer from LOW to HIGH inclusive, from the GRand variable `random`. */
#define DRAW_INTEGER(low, high) g_rand_int_range(random, low, (high) + 1)

static fixture_t *generate_problem(GRand *random, int max_items, int max_replicas, bool gpus)
{
    fixture_t *fixture = fixture_new();
    for (int type = DRAW_INTEGER(1, 8); type > 0; type--) {
        int cpus = 2 << DRAW_INTEGER(0, 4), gib = cpus << DRAW_INTEGER(1, 3),
            gpu_count = gpus && !DRAW_INTEGER(0, 3) ? 2 : 0;
        add_type(fixture, cpus, gib, gpu_count,
                 3 * cpus + gib / 2 + 90 * gpu_count + DRAW_INTEGER(0, cpus));
        fixture->types[fixture->problem.type_count - 1].capacity.threads_per_core =
            DRAW_INTEGER(1, 2);
    }
    for (int i = DRAW_INTEGER(1, max_items), gang = 0; i > 0; i--) {
        int cpus = DRAW_INTEGER(0, 1) ? DRAW_INTEGER(1, 2) : DRAW_INTEGER(1, 12);
        nm_pack_item_t *item = add_item(fixture, DRAW_INTEGER(1, max_replicas), cpus,
                                        DRAW_INTEGER(0, 12000), gpus && !DRAW_INTEGER(0, 5));
        nm_node_requirements_t *requirements = &fixture->classes[item->class_index].requirements;
        requirements->exclusive = !DRAW_INTEGER(0, 15);
        requirements->all_memory = !DRAW_INTEGER(0, 15);
        requirements->memory_per_cpu = DRAW_INTEGER(0, 5) ? 0 : DRAW_INTEGER(500, 4000);
        item->time_limit_s = max_replicas > 1 ? DRAW_INTEGER(0, 3) * DRAW_INTEGER(1, 90000) : 0;
        int excluded_type = DRAW_INTEGER(0, 15);
        fixture->may_use[item->class_index][excluded_type] =
            fixture->may_launch[item->class_index][excluded_type] = false;
        if (max_replicas > 1 && !DRAW_INTEGER(0, 3)) {
            bool extends_gang = item > fixture->items && item[-1].gang && DRAW_INTEGER(0, 1);
            item->gang = extends_gang ? gang : ++gang;
            item->anti_affinity = extends_gang ? item[-1].anti_affinity : DRAW_INTEGER(0, 1);
        }
    }
    return fixture;
}

/* Returns the price of the cheapest node for one replica of ITEM, or 0 if no type fits. */
static nm_money_t get_standalone_price(const fixture_t *fixture, int item)
{
    const nm_pack_class_t *pack_class = &fixture->classes[fixture->items[item].class_index];
    nm_money_t min_price = 0;
    for (int type = 0; type < fixture->problem.type_count; type++) {
        nm_resources_t allocation = nm_requirements_get_allocation(&pack_class->requirements,
                                                                   &fixture->types[type].capacity);
        if (pack_class->may_launch[type] &&
            nm_resources_is_within_limit(&allocation, &fixture->types[type].capacity.total))
            min_price =
                min_price ? MIN(min_price, fixture->types[type].price) : fixture->types[type].price;
    }
    return min_price;
}

/* Removes the items with no launchable type. Returns the total price of giving each remaining
 * replica its own cheapest node. */
static nm_money_t remove_infeasible_items(fixture_t *fixture)
{
    nm_money_t price = 0;
    int feasible_count = 0;
    for (int i = 0; i < fixture->problem.item_count; i++) {
        price += get_standalone_price(fixture, i) * fixture->items[i].count;
        if (get_standalone_price(fixture, i))
            fixture->items[feasible_count++] = fixture->items[i];
    }
    fixture->problem.item_count = feasible_count;
    return price;
}

static void test_pack_stays_within_standalone_price_for_random_problems(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int round = 0; round < 150; round++) {
        g_autofree fixture_t *fixture = generate_problem(random, 20, round % 25 ? 4 : 300, true);
        fixture->problem.share_nodes = DRAW_INTEGER(0, 9);
        nm_money_t max_price = remove_infeasible_items(fixture);
        g_autoptr(nm_packing_t) packing = solve_and_verify_packing(fixture);
        for (int i = 0; i < fixture->problem.item_count; i++)
            assert_int_equal(packing->outcomes[i], NM_PACK_ASSIGNED);
        assert_true(sum_prices(&fixture->problem, (int *)packing->nodes->data,
                               packing->nodes->len) <= max_price);
    }
}

static void test_pack_assigns_queue_prefix_under_limits(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int round = 0; round < 150; round++) {
        g_autofree fixture_t *fixture = generate_problem(random, 12, 4, true);
        remove_infeasible_items(fixture);
        fixture->problem.max_nodes = DRAW_INTEGER(0, 1) ? DRAW_INTEGER(0, 12) : NM_UNLIMITED;
        fixture->problem.max_price =
            DRAW_INTEGER(0, 1) ? DRAW_INTEGER(0, 900) * CENT : NM_UNLIMITED;
        g_autoptr(nm_packing_t) packing = solve_and_verify_packing(fixture);

        int blocked_item = 0;
        nm_money_t price = 0;
        int64_t node_count = 0;
        for (; blocked_item < fixture->problem.item_count && !packing->outcomes[blocked_item];
             blocked_item++)
            ;
        for (int i = 0; i < fixture->problem.item_count; i++) {
            assert_int_not_equal(packing->outcomes[i], NM_PACK_POOL_EXHAUSTED);
            if (i <= blocked_item ||
                (fixture->items[i].gang &&
                 fixture->items[i].gang == fixture->items[blocked_item].gang)) {
                price += get_standalone_price(fixture, i) * fixture->items[i].count;
                node_count += fixture->items[i].count;
            }
        }
        if (blocked_item < fixture->problem.item_count)
            assert_true(price > fixture->problem.max_price ||
                        node_count > fixture->problem.max_nodes);

        /* Assignments are sorted by item, so a node's first assignment is that of the item for
         * which the node was launched. */
        g_autofree bool *has_assignment = g_new0(bool, packing->nodes->len);
        for (guint s = 0; s < packing->assignments->len; s++) {
            const nm_pack_assignment_t *assignment =
                &g_array_index(packing->assignments, nm_pack_assignment_t, s);
            assert_true(has_assignment[assignment->node] || assignment->item <= blocked_item);
            has_assignment[assignment->node] = true;
        }
    }
}

static void test_pack_returns_valid_deterministic_result_for_random_problems(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int round = 0; round < 200; round++) {
        g_autofree fixture_t *fixture = generate_problem(random, 12, round % 25 ? 4 : 500, true);
        fixture->problem.max_nodes = DRAW_INTEGER(0, 2) ? NM_UNLIMITED : DRAW_INTEGER(0, 20);
        fixture->problem.max_price =
            DRAW_INTEGER(0, 2) ? NM_UNLIMITED : DRAW_INTEGER(0, 2000) * CENT;
        for (int type = 0; type < fixture->problem.type_count; type++) {
            fixture->pool_limits[type] = DRAW_INTEGER(0, 2) ? DRAW_INTEGER(0, 4) : NM_UNLIMITED;
            fixture->types[type].pool_index = DRAW_INTEGER(0, 5) ? type : 0;
            fixture->types[type].cost *= DRAW_INTEGER(0, 5) ? 1 : DRAW_INTEGER(0, 3);
            fixture->may_launch[DRAW_INTEGER(0, 11)][type] = false;
        }
        g_autoptr(nm_packing_t) packing = solve_and_verify_packing(fixture);
        g_autoptr(nm_packing_t) repeated = nm_pack_solve_problem(&fixture->problem);
        assert_int_equal(packing->nodes->len, repeated->nodes->len);
        assert_memory_equal(packing->nodes->data, repeated->nodes->data,
                            repeated->nodes->len * sizeof(int));
    }
}

/* True if some node list that starts with the NODE_COUNT entries of TYPES fits every item at a
 * total price below PRICE, with no node more expensive than the summed standalone prices of its
 * replicas. */
static bool has_cheaper_solution(const fixture_t *fixture, int *types, int node_count,
                                 nm_money_t price)
{
    if (sum_prices(&fixture->problem, types, node_count) >= price)
        return false;
    g_autofree int64_t *replica_counts =
        run_reference_first_fit(&fixture->problem, types, node_count);
    int64_t assigned_count = 0;
    nm_money_t last_standalone_price = 0;
    for (int i = 0; i < fixture->problem.item_count * node_count; i++) {
        assigned_count += replica_counts[i];
        last_standalone_price +=
            i % node_count == node_count - 1
                ? replica_counts[i] * get_standalone_price(fixture, i / node_count)
                : 0;
    }
    if (node_count && last_standalone_price < fixture->types[types[node_count - 1]].price)
        return false;
    if (assigned_count == fixture->problem.item_count)
        return true;
    for (types[node_count] = 0; types[node_count] < fixture->problem.type_count;
         types[node_count]++)
        if (has_cheaper_solution(fixture, types, node_count + 1, price))
            return true;
    return false;
}

static void test_pack_finds_optimum_for_small_problem(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int round = 0; round < 300; round++) {
        g_autofree fixture_t *fixture = generate_problem(random, 6, 1, false);
        remove_infeasible_items(fixture);
        g_autoptr(nm_packing_t) packing = solve_and_verify_packing(fixture);
        int types[MAX_COUNT] = {};
        nm_money_t price =
            sum_prices(&fixture->problem, (int *)packing->nodes->data, packing->nodes->len);
        assert_false(has_cheaper_solution(fixture, types, 0, price));
    }
}

int main(void)
{
    const char *seed_text = g_getenv("NODEMGR_SEED");
    seed = seed_text ? strtoul(seed_text, NULL, 10) : 1;
    print_message("NODEMGR_SEED=%u\n", seed);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pack_selects_cheapest_nodes_for_small_queue),
        cmocka_unit_test(test_pack_prefers_small_nodes_at_equal_cost),
        cmocka_unit_test(test_pack_separates_long_job_from_short_job),
        cmocka_unit_test(test_pack_uses_one_node_per_replica_without_sharing),
        cmocka_unit_test(test_pack_assigns_cpu_job_to_free_gpu_node_resources),
        cmocka_unit_test(test_pack_selects_larger_nodes_under_max_nodes),
        cmocka_unit_test(test_pack_blocks_later_items_at_max_price),
        cmocka_unit_test(test_pack_skips_gang_that_exceeds_pool_limit),
        cmocka_unit_test(test_pack_omits_node_that_deferred_replicas_would_use),
        cmocka_unit_test(test_pack_fills_max_nodes_for_large_array),
        cmocka_unit_test(test_pack_stays_within_standalone_price_for_random_problems),
        cmocka_unit_test(test_pack_assigns_queue_prefix_under_limits),
        cmocka_unit_test(test_pack_returns_valid_deterministic_result_for_random_problems),
        cmocka_unit_test(test_pack_finds_optimum_for_small_problem),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
