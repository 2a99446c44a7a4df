/* A beam search, guided by a cost estimate for each replica. Partial solutions that assign the same
 * number of replicas are ranked by waste: their weighted cost minus the cost estimates of their
 * replicas. After each round, the estimates move towards the costs in the round's best solution: up
 * for replicas on nodes with low utilization, and down for replicas that use otherwise idle
 * resources. */
#include "shared/pack/search.h"

constexpr int MAX_BEAM_WIDTH = 32;
constexpr int ROUNDS_PER_WIDTH = 2;
constexpr int ESTIMATE_UPDATE_PASSES = 8;
/* A fill has low utilization if its cost estimate is below this fraction of its weighted cost. Each
 * consecutive low-utilization fill increases the candidate's skip_count. */
constexpr double LOW_UTILIZATION = 0.95;
/* In a batch with at most this many replicas, no candidate is skipped. */
constexpr int SMALL_BATCH_SIZE = 16;

/* A partial solution: the nodes of the state at parent_index, followed by one node of the candidate
 * at candidate_index. */
typedef struct {
    int parent_index; /* index in expanded_states, or -1 for the empty solution */
    int candidate_index;
    double weighted_cost;
    double waste;
    uint64_t hash;
} state_t;

typedef struct {
    state_t state;
    nm_replica_set_t unassigned;
} expanded_state_t;

typedef struct {
    int first_unassigned; /* index of the first required replica that is unassigned */
    int unassigned_count; /* counts required replicas only */
    double weighted_cost;
} score_t;

typedef struct {
    nm_batch_t *batch;
    int beam_width;
    /* Per number of assigned replicas, up to beam_width states in ascending waste. */
    state_t *beams;
    int *beam_sizes;
    GArray *expanded_states; /* the expanded_state_t list that parent_index refers to */
    GArray *pool_counts;     /* int: for each expanded state, the remaining count of each pool */
    int64_t iteration_limit;
    int64_t iteration_count;
    bool beam_overflowed; /* a state was discarded in this round because its beam was full */

    int best_index; /* index in expanded_states of this round's best solution */
    score_t best_score;
} search_t;

static bool is_better_score(score_t score, score_t other)
{
    if (score.first_unassigned != other.first_unassigned)
        return score.first_unassigned > other.first_unassigned;
    if (score.unassigned_count != other.unassigned_count)
        return score.unassigned_count < other.unassigned_count;
    return score.weighted_cost < other.weighted_cost;
}

static expanded_state_t *get_expanded_state(const search_t *search, int index)
{
    return &g_array_index(search->expanded_states, expanded_state_t, index);
}

/* Inserts STATE into the beam for ASSIGNED_COUNT. STATE replaces the state with the same hash, or
 * the last state of a full beam, only if STATE has less waste. */
static void insert_beam_state(search_t *search, int assigned_count, state_t state)
{
    state_t *beam = &search->beams[assigned_count * search->beam_width];
    int *beam_size = &search->beam_sizes[assigned_count];
    int index = 0;
    while (index < *beam_size && beam[index].hash != state.hash)
        index++;
    if (index == search->beam_width) {
        search->beam_overflowed = true;
        index--;
    }
    if (index == *beam_size)
        ++*beam_size;
    else if (beam[index].waste <= state.waste)
        return;
    for (; index > 0 && beam[index - 1].waste > state.waste; index--)
        beam[index] = beam[index - 1];
    beam[index] = state;
}

/* Appends STATE to expanded_states, and returns the pool counts that remain after its nodes. */
static const int *append_expanded_state(search_t *search, state_t state)
{
    nm_batch_t *batch = search->batch;
    bool is_root = state.parent_index < 0;
    guint index = search->expanded_states->len;
    expanded_state_t expanded = {
        state,
        is_root ? batch->all_replicas : get_expanded_state(search, state.parent_index)->unassigned};
    g_array_set_size(search->pool_counts, (index + 1) * batch->pool_count);
    int *all_counts = (int *)search->pool_counts->data;
    int *pool_counts = all_counts + index * batch->pool_count;
    memcpy(pool_counts,
           is_root ? batch->pool_limits : all_counts + state.parent_index * batch->pool_count,
           batch->pool_count * sizeof *pool_counts);
    if (!is_root) {
        const nm_pack_candidate_t *candidate = &batch->candidates[state.candidate_index];
        nm_node_fill_t fill;
        nm_batch_fill_node(batch, candidate, &expanded.unassigned, &fill);
        for (int i = 0; i < fill.replica_count; i++)
            nm_replica_set_toggle_member(&expanded.unassigned, fill.replicas[i]);
        pool_counts[candidate->pool_index]--;
    }
    g_array_append_val(search->expanded_states, expanded);
    return pool_counts;
}

static score_t compute_score(const nm_batch_t *batch, const expanded_state_t *expanded)
{
    score_t score = {.first_unassigned = batch->replica_count,
                     .weighted_cost = expanded->state.weighted_cost};
    for (int w = batch->word_count - 1; w >= 0; w--) {
        uint64_t bits = expanded->unassigned.words[w] & batch->required_replicas.words[w];
        if (bits) {
            score.first_unassigned = w * 64 + __builtin_ctzll(bits);
            score.unassigned_count += __builtin_popcountll(bits);
        }
    }
    return score;
}

/* Scores STATE, and inserts a successor state for each candidate whose cost is at most the sum of
 * standalone_cost over the replicas that first fit assigns to the candidate's node. */
static void expand_beam_state(search_t *search, int assigned_count, state_t state)
{
    nm_batch_t *batch = search->batch;
    int index = (int)search->expanded_states->len;
    const int *pool_counts = append_expanded_state(search, state);
    const expanded_state_t *expanded = get_expanded_state(search, index);
    score_t score = compute_score(batch, expanded);
    if (is_better_score(score, search->best_score)) {
        search->best_score = score;
        search->best_index = index;
    }
    if (!score.unassigned_count)
        return;

    /* The cheapest type for the first unassigned replica is never skipped, so that every partial
     * solution can be completed. */
    int fallback_type = batch->buckets[batch->bucket_indexes[score.first_unassigned]].cheapest_type;
    for (int c = 0; c < batch->candidate_count; c++) {
        nm_pack_candidate_t *candidate = &batch->candidates[c];
        if (!pool_counts[candidate->pool_index] ||
            (candidate->type != fallback_type && candidate->skip_count-- > 0))
            continue;
        nm_node_fill_t fill;
        nm_batch_fill_node(batch, candidate, &expanded->unassigned, &fill);
        search->iteration_count += 2 + fill.replica_count;
        bool has_low_utilization = batch->replica_count > SMALL_BATCH_SIZE &&
                                   fill.cost_estimate < LOW_UTILIZATION * fill.weighted_cost;
        candidate->low_utilization_count =
            has_low_utilization ? candidate->low_utilization_count + 1 : 0;
        candidate->skip_count = candidate->low_utilization_count / 2;
        if (fill.is_within_standalone_cost)
            insert_beam_state(search, assigned_count + fill.replica_count,
                              (state_t){index, c, state.weighted_cost + fill.weighted_cost,
                                        state.waste + fill.weighted_cost - fill.cost_estimate,
                                        state.hash + fill.hash});
    }
}

/* True if the first state of some beam with more than ASSIGNED_COUNT assigned replicas has a ratio
 * waste / weighted_cost at most that of the first state of the beam for ASSIGNED_COUNT. */
static bool is_beam_dominated(const search_t *search, int assigned_count)
{
    const state_t *state = &search->beams[assigned_count * search->beam_width];
    for (int count = assigned_count + 1; count < search->batch->replica_count; count++) {
        const state_t *other = &search->beams[count * search->beam_width];
        if (search->beam_sizes[count] &&
            other->waste * state->weighted_cost <= state->waste * other->weighted_cost)
            return true;
    }
    return false;
}

static void run_beam_search_round(search_t *search, int beam_width)
{
    int beam_count = search->batch->replica_count + 1;
    g_autofree state_t *beams = g_new(state_t, (gsize)beam_count * beam_width);
    g_autofree int *beam_sizes = g_new0(int, beam_count);
    search->beam_width = beam_width;
    search->beams = beams;
    search->beam_sizes = beam_sizes;
    search->beam_overflowed = false;
    search->best_score = (score_t){.first_unassigned = -1};
    g_array_set_size(search->expanded_states, 0);

    insert_beam_state(search, 0, (state_t){.parent_index = -1});
    int64_t start_count = search->iteration_count;
    for (int assigned_count = 0; assigned_count < beam_count; assigned_count++) {
        bool exceeds_prorated_limit = (search->iteration_count - start_count) * beam_count >
                                      search->iteration_limit * (assigned_count + SMALL_BATCH_SIZE);
        if (beam_sizes[assigned_count] && exceeds_prorated_limit &&
            is_beam_dominated(search, assigned_count))
            continue;
        for (int i = 0; i < beam_sizes[assigned_count]; i++)
            expand_beam_state(search, assigned_count, beams[assigned_count * beam_width + i]);
    }
}

/* A round's best solution. For node n, the bucket of each replica is in bucket_indexes, from
 * offsets[n] up to, but not including, offsets[n + 1]. */
typedef struct {
    int node_count;
    int types[NM_BATCH_MAX_REPLICAS];
    double weighted_costs[NM_BATCH_MAX_REPLICAS];
    int offsets[NM_BATCH_MAX_REPLICAS + 1];
    int bucket_indexes[NM_BATCH_MAX_REPLICAS];
} solution_t;

static void reconstruct_solution(const search_t *search, solution_t *solution)
{
    nm_batch_t *batch = search->batch;
    solution->node_count = 0;
    for (int s = search->best_index; s > 0; s = get_expanded_state(search, s)->state.parent_index)
        solution->node_count++;
    int n = solution->node_count, offset = batch->replica_count;
    solution->offsets[n] = offset;
    for (int s = search->best_index; s > 0;) {
        const state_t *state = &get_expanded_state(search, s)->state;
        const nm_pack_candidate_t *candidate = &batch->candidates[state->candidate_index];
        s = state->parent_index;
        nm_node_fill_t fill;
        nm_batch_fill_node(batch, candidate, &get_expanded_state(search, s)->unassigned, &fill);
        for (int i = 0; i < fill.replica_count; i++)
            solution->bucket_indexes[--offset] = batch->bucket_indexes[fill.replicas[i]];
        solution->types[--n] = candidate->type;
        solution->weighted_costs[n] = fill.weighted_cost;
        solution->offsets[n] = offset;
    }
}

/* Moves the cost_estimate of each bucket of BATCH halfway to a value such that, on each node of
 * SOLUTION, the sum of cost_estimate times runtime_weight equals the node's weighted cost. */
static void update_cost_estimates(nm_batch_t *batch, const solution_t *solution)
{
    double estimates[NM_BATCH_MAX_REPLICAS];
    for (int b = 0; b < batch->bucket_count; b++)
        estimates[b] = batch->buckets[b].cost_estimate;
    for (int pass = 0; pass < ESTIMATE_UPDATE_PASSES; pass++) {
        double relative_errors[NM_BATCH_MAX_REPLICAS] = {};
        for (int n = 0; n < solution->node_count; n++) {
            double node_estimate = 0;
            for (int i = solution->offsets[n]; i < solution->offsets[n + 1]; i++) {
                int b = solution->bucket_indexes[i];
                node_estimate += estimates[b] * batch->buckets[b].runtime_weight;
            }
            for (int i = solution->offsets[n]; i < solution->offsets[n + 1] && node_estimate > 0;
                 i++)
                relative_errors[solution->bucket_indexes[i]] +=
                    solution->weighted_costs[n] / node_estimate - 1;
        }
        for (int b = 0; b < batch->bucket_count; b++) {
            const nm_pack_bucket_t *bucket = &batch->buckets[b];
            if (bucket->needs_node)
                estimates[b] = MIN(estimates[b] * (1 + relative_errors[b] / bucket->replica_count),
                                   bucket->max_cost);
        }
    }
    for (int b = 0; b < batch->bucket_count; b++)
        batch->buckets[b].cost_estimate += (estimates[b] - batch->buckets[b].cost_estimate) / 2;
}

/* Sets TYPES to the node types of SOLUTION. If BATCH is truncated, keeps only the leading nodes
 * that contain at most 4/5 of replica_count replicas, and at least one node. The other nodes were
 * sized without the replicas that follow the batch, so their replicas are left for the next
 * batch. */
static void copy_node_types(const nm_batch_t *batch, const solution_t *solution, GArray *types)
{
    int max_replicas = batch->is_truncated ? batch->replica_count * 4 / 5 : batch->replica_count;
    g_array_set_size(types, 0);
    for (int n = 0; n < solution->node_count; n++) {
        if (n && solution->offsets[n + 1] - solution->offsets[0] > max_replicas)
            break;
        g_array_append_val(types, solution->types[n]);
    }
}

GArray *nm_search_find_node_types(nm_batch_t *batch, int64_t iteration_limit)
{
    g_autoptr(GArray) expanded_states = g_array_new(FALSE, FALSE, sizeof(expanded_state_t));
    g_autoptr(GArray) pool_counts = g_array_new(FALSE, FALSE, sizeof(int));
    search_t search = {.batch = batch,
                       .iteration_limit = iteration_limit,
                       .expanded_states = expanded_states,
                       .pool_counts = pool_counts};
    GArray *types = g_array_new(FALSE, FALSE, sizeof(int));
    score_t best_score = {.first_unassigned = -1};

    for (int round = 1, beam_width = 1; beam_width <= MAX_BEAM_WIDTH; round++) {
        int64_t start_count = search.iteration_count;
        solution_t solution;
        run_beam_search_round(&search, beam_width);
        reconstruct_solution(&search, &solution);
        if (is_better_score(search.best_score, best_score)) {
            best_score = search.best_score;
            copy_node_types(batch, &solution, types);
        }
        update_cost_estimates(batch, &solution);
        int growth_factor = round % ROUNDS_PER_WIDTH ? 1 : 2;
        int64_t next_round_count = (search.iteration_count - start_count) * growth_factor;
        if (!search.beam_overflowed || search.iteration_count + next_round_count > iteration_limit)
            break;
        beam_width *= growth_factor;
    }
    return types;
}
