#include "shared/pack/pack.h"

#include <math.h>

#include "shared/pack/first_fit.h"
#include "shared/pack/solver.h"

constexpr int ITERATION_LIMIT = 150000;
constexpr int MAX_REMOVAL_ATTEMPTS = 24;
constexpr int PENALTY_BISECTION_STEPS = 5;
/* If max_nodes exceeds this value, the node penalty is bisected only twice, to bound run time. */
constexpr int LARGE_FLEET_NODE_COUNT = 500;
/* Ratio of the upper to the lower bound of the node penalty bisection. The upper bound dominates a
 * node's cost, and the lower bound is negligible. */
constexpr double PENALTY_RANGE = 1e5;

/* Positive if LEFT assigns a longer prefix of the queue than RIGHT, 0 if equal, else negative. */
static int compare_assigned_prefix(const nm_pack_solution_t *left, const nm_pack_solution_t *right)
{
    if (left->blocked_item != right->blocked_item)
        return left->blocked_item - right->blocked_item;
    return (left->blocked_replica > right->blocked_replica) -
           (left->blocked_replica < right->blocked_replica);
}

/* Bisects for the smallest node penalty that assigns the most replicas within max_nodes, and
 * replaces BEST with each better solution. */
static void search_node_penalty(const nm_pack_problem_t *problem, nm_pack_solution_t *best)
{
    double mean_cost = 1 + (double)best->cost / MAX(1, best->nodes->len);
    double high = mean_cost * 1000, low = high / PENALTY_RANGE, node_penalty = high;
    int max_steps = problem->max_nodes > LARGE_FLEET_NODE_COUNT ? 2 : PENALTY_BISECTION_STEPS;
    for (int step = 0; step <= max_steps; step++) {
        nm_pack_solution_t solution = nm_solver_select_nodes(
            problem, node_penalty, ITERATION_LIMIT / PENALTY_BISECTION_STEPS);
        int comparison = compare_assigned_prefix(&solution, best);
        if (solution.outcome == NM_PACK_MAX_NODES && (step == 0 || comparison < 0))
            low = node_penalty;
        else
            high = node_penalty;
        if (comparison > 0 || (comparison == 0 && solution.cost < best->cost)) {
            g_array_unref(best->nodes);
            *best = solution;
        } else {
            g_array_unref(solution.nodes);
        }
        if (low == high)
            break;
        node_penalty = sqrt(low * high);
    }
}

/* Returns the number of assigned replicas, indexed by item. The caller frees the array. */
static int64_t *count_assigned_replicas(const nm_pack_problem_t *problem, const GArray *assignments)
{
    int64_t *counts = g_new0(int64_t, problem->item_count);
    for (guint i = 0; i < assignments->len; i++) {
        const nm_pack_assignment_t *assignment =
            &g_array_index(assignments, nm_pack_assignment_t, i);
        counts[assignment->item] += assignment->count;
    }
    return counts;
}

/* Removes the COUNT nodes before index END, unless an item would have fewer assigned replicas. */
static bool try_remove_nodes(const nm_pack_problem_t *problem, nm_packing_t *packing, int end,
                             int count)
{
    g_autoptr(GArray) nodes = g_array_copy(packing->nodes);
    g_array_remove_range(nodes, end - count, count);
    g_autoptr(GArray) assignments = nm_first_fit_assign_items(problem, nodes);
    g_autofree int64_t *old_counts = count_assigned_replicas(problem, packing->assignments);
    g_autofree int64_t *new_counts = count_assigned_replicas(problem, assignments);
    for (int i = 0; i < problem->item_count; i++)
        if (new_counts[i] < old_counts[i])
            return false;
    g_array_unref(packing->nodes);
    g_array_unref(packing->assignments);
    packing->nodes = g_steal_pointer(&nodes);
    packing->assignments = g_steal_pointer(&assignments);
    return true;
}

/* Removes nodes from the end of PACKING's CPU nodes while their replicas fit in the free resources
 * of the GPU nodes, in at most MAX_REMOVAL_ATTEMPTS attempts. */
static void remove_redundant_cpu_nodes(const nm_pack_problem_t *problem, nm_packing_t *packing)
{
    int end = 0;
    while (end < (int)packing->nodes->len &&
           nm_pack_get_category(&problem->types[g_array_index(packing->nodes, int, end)]) ==
               NM_CATEGORY_CPU)
        end++;
    if (end == (int)packing->nodes->len || !problem->share_nodes)
        return;
    int attempts = MIN(1 + ITERATION_LIMIT / problem->item_count, MAX_REMOVAL_ATTEMPTS);
    for (int count = (end + 7) / 8; count > 0 && attempts > 0; attempts--) {
        if (try_remove_nodes(problem, packing, end, count))
            end -= count;
        else
            count /= 2;
        count = MIN(count, end);
    }
}

/* Removes the nodes of PACKING that have no assignment, and returns true if it removed any. A node
 * is empty only if an item with no launchable type uses resources that were planned for another
 * item, which changes the later assignments. */
static bool remove_empty_nodes(nm_packing_t *packing)
{
    guint old_count = packing->nodes->len, new_count = 0;
    g_autofree bool *is_used = g_new0(bool, old_count);
    for (guint i = 0; i < packing->assignments->len; i++)
        is_used[g_array_index(packing->assignments, nm_pack_assignment_t, i).node] = true;
    for (guint n = 0; n < old_count; n++)
        if (is_used[n])
            g_array_index(packing->nodes, int, new_count++) = g_array_index(packing->nodes, int, n);
    g_array_set_size(packing->nodes, new_count);
    return new_count < old_count;
}

nm_packing_t *nm_pack_solve_problem(const nm_pack_problem_t *problem)
{
    nm_pack_solution_t solution = nm_solver_select_nodes(problem, 0, ITERATION_LIMIT);
    if (solution.outcome == NM_PACK_MAX_NODES && problem->max_nodes > 0 && problem->share_nodes)
        search_node_penalty(problem, &solution);

    nm_packing_t *packing = g_new(nm_packing_t, 1);
    packing->nodes = solution.nodes;
    packing->assignments = nm_first_fit_assign_items(problem, packing->nodes);
    remove_redundant_cpu_nodes(problem, packing);
    while (remove_empty_nodes(packing)) {
        g_array_unref(packing->assignments);
        packing->assignments = nm_first_fit_assign_items(problem, packing->nodes);
    }

    g_autofree int64_t *assigned_counts = count_assigned_replicas(problem, packing->assignments);
    packing->outcomes = g_new0(nm_pack_outcome_t, problem->item_count);
    for (int i = 0; i < problem->item_count; i++)
        if (assigned_counts[i] < problem->items[i].count)
            packing->outcomes[i] =
                i < solution.blocked_item ? NM_PACK_POOL_EXHAUSTED : solution.outcome;
    return packing;
}

void nm_packing_free(nm_packing_t *packing)
{
    if (!packing)
        return;
    g_array_unref(packing->nodes);
    g_array_unref(packing->assignments);
    g_free(packing->outcomes);
    g_free(packing);
}
