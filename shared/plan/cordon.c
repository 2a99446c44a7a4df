#include "shared/plan/cordon.h"

#include <math.h>

#include "shared/base/cache.h"
#include "shared/policy/runtime.h"

/* The fraction of a new job's run time that is expected to remain when a running job on the same
 * node ends, if both jobs have the same remaining time limit. */
constexpr double BASE_EXTENSION = 0.3;
/* The maximum fraction by which a running job's age reduces BASE_EXTENSION, because an older job
 * has a longer expected remaining run time. */
constexpr double MAX_AGE_DISCOUNT = 0.5;
/* A job may use an existing node that costs it up to this multiple of a new node's price,
 * because the existing node has no boot delay. */
constexpr double PRICE_TOLERANCE = 1.1;
constexpr int MAX_COMPETING_DEMANDS = 64;
/* The number of search cursors per subrequest, one for each power of two of the time limit in
 * seconds. The cordon denies nearly the same nodes to jobs whose time limits are within a factor
 * of two. */
constexpr int CURSOR_COUNT = 24;

typedef struct {
    guint position;
    int64_t eligible_s; /* position is valid for jobs that became eligible at or after this time */
} search_cursor_t;

typedef struct {
    const nm_offer_selection_t *selection; /* the offer selected for the smallest assignment */
    bool was_denied;
    search_cursor_t cursors[CURSOR_COUNT];
} subrequest_state_t;

struct nm_cordon {
    const nm_plan_t *plan;
    const GPtrArray *queue;
    const nm_arrival_patterns_t *patterns;
    bool is_enabled;
    int64_t last_launch_s; /* latest launch time of a provisioning instance */

    GHashTable *subrequest_states; /* nm_subrequest_t * -> subrequest_state_t */
    int64_t *later_identical_jobs; /* job counts by queue_index; computed on first use */
};

static bool is_retired_when_idle(const nm_plan_node_t *node)
{
    return node->base.instance && node->base.offer && !node->is_static &&
           node->base.offer->idle_s != NM_UNLIMITED;
}

/* Whether NODE is retired when idle, and its price exceeds PRICE_TOLERANCE times the price of
 * the cheapest offer. */
static bool is_cordon_candidate(const nm_plan_t *plan, const nm_plan_node_t *node)
{
    return is_retired_when_idle(node) && (double)node->base.instance->price >
                                             PRICE_TOLERANCE * (double)plan->inventory->min_price;
}

void nm_cordon_deprioritize_idle_nodes(nm_plan_t *plan)
{
    NM_EACH (nm_plan_node_t, node, plan->nodes)
        if (is_retired_when_idle(node) && !is_cordon_candidate(plan, node) &&
            node->base.schedulability == NM_NODE_SCHEDULABLE && node->base.instance->busy_s &&
            nm_cluster_node_is_empty(&node->base))
            node->base.weight += NM_GPU_WEIGHT / 2;
}

nm_cordon_t *nm_cordon_new(const nm_plan_t *plan, const GPtrArray *queue,
                           const nm_arrival_patterns_t *patterns, bool is_enabled)
{
    nm_cordon_t *cordon = g_new(nm_cordon_t, 1);
    *cordon = (nm_cordon_t){plan, queue, patterns, is_enabled,
                            .subrequest_states = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    NM_EACH (const nm_cluster_node_t, node, plan->cluster->nodes)
        if (node->instance && node->schedulability == NM_NODE_PROVISIONING)
            cordon->last_launch_s = MAX(cordon->last_launch_s, node->instance->requested_s);
    return cordon;
}

void nm_cordon_free(nm_cordon_t *cordon)
{
    g_hash_table_unref(cordon->subrequest_states);
    g_free(cordon->later_identical_jobs);
    g_free(cordon);
}

static subrequest_state_t *get_or_add_subrequest_state(nm_cordon_t *cordon,
                                                       const nm_subrequest_t *subrequest)
{
    subrequest_state_t *state = g_hash_table_lookup(cordon->subrequest_states, subrequest);
    if (!state) {
        state = g_new0(subrequest_state_t, 1);
        g_hash_table_insert(cordon->subrequest_states, (void *)subrequest, state);
    }
    return state;
}

static const nm_offer_selection_t *get_offer_selection(nm_cordon_t *cordon,
                                                       const nm_subrequest_t *subrequest)
{
    subrequest_state_t *state = get_or_add_subrequest_state(cordon, subrequest);
    if (!state->selection) {
        nm_node_requirements_t requirements = nm_subrequest_get_requirements(
            subrequest, nm_integer_divide_round_up(subrequest->units, subrequest->max_nodes));
        state->selection =
            nm_offer_selector_select_offer(cordon->plan->selector, &requirements,
                                           subrequest->usable, &(nm_launch_constraints_t){});
    }
    return state->selection;
}

static double get_runtime_bound_s(const nm_demand_t *demand)
{
    return (double)nm_runtime_get_finite_bound_s(demand->job->time_limit_s);
}

guint *nm_cordon_get_cursor(nm_cordon_t *cordon, const nm_demand_t *demand,
                            const nm_subrequest_t *subrequest)
{
    guint index = MIN(g_bit_storage((gulong)get_runtime_bound_s(demand)), CURSOR_COUNT - 1);
    search_cursor_t *cursor = &get_or_add_subrequest_state(cordon, subrequest)->cursors[index];
    int64_t eligible_s = MIN(demand->job->eligible_s, cordon->last_launch_s + 1);
    if (eligible_s < cursor->eligible_s)
        cursor->position = 0;
    cursor->eligible_s = eligible_s;
    cursor->position = MAX(cursor->position, subrequest->cursor);
    return &cursor->position;
}

/* Returns how many jobs after DEMAND in the queue have an identical request. */
static int64_t count_later_identical_jobs(nm_cordon_t *cordon, const nm_demand_t *demand)
{
    if (cordon->later_identical_jobs)
        return cordon->later_identical_jobs[demand->queue_index];
    const GPtrArray *queue = cordon->queue;
    const nm_demand_t *last = queue->pdata[queue->len - 1];
    int64_t *counts = cordon->later_identical_jobs = g_new0(int64_t, last->queue_index + 1);
    g_autoptr(GHashTable) next_by_request = nm_cache_new();
    for (guint i = queue->len; i-- > 0;) {
        nm_demand_t *current = queue->pdata[i];
        const nm_job_request_t *request = &current->job->request;
        const nm_demand_t *next = nm_cache_find_value(next_by_request, request, sizeof *request);
        if (next)
            counts[current->queue_index] = next->job_count + counts[next->queue_index];
        nm_cache_insert_value(next_by_request, request, sizeof *request, current);
    }
    return counts[demand->queue_index];
}

/* Returns the fraction of its run time for which a new job is expected to be the only job on
 * NODE, and so to extend the node's lifetime. BOUND_S is the upper bound of the job's run time. */
static double estimate_extension_fraction(const nm_cordon_t *cordon, const nm_plan_node_t *node,
                                          double bound_s)
{
    double min_fraction = 1;
    NM_EACH (const nm_job_t, job, node->base.running_jobs) {
        const nm_arrival_pattern_t *pattern =
            nm_arrival_patterns_match_running_job(cordon->patterns, job);
        int64_t age_s = MAX(cordon->plan->cluster->now_s - job->start_s, 0);
        int64_t remaining_s = nm_runtime_estimate_remaining_time_s(
            job->time_limit_s, age_s, pattern ? pattern->max_age_s : NM_UNLIMITED);
        double overlap = CLAMP((double)remaining_s / bound_s, 0, 1);
        double relative_age = log1p(MIN((double)age_s, bound_s) / 60) / log1p(bound_s / 60);
        double extension = BASE_EXTENSION * (1 - MAX_AGE_DISCOUNT * relative_age);
        min_fraction = MIN(min_fraction, 1 - overlap * (1 - extension));
    }
    return min_fraction;
}

/* Returns the summed new-node price of the jobs already assigned to NODE, each weighted by the
 * fraction of the next BOUND_S seconds for which it may run. */
static double sum_assigned_job_prices(nm_cordon_t *cordon, const nm_plan_node_t *node,
                                      double bound_s)
{
    double price = 0;
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (demand->job)
            price += (double)(demand->job_count *
                              get_offer_selection(cordon, demand->subrequest)->price) *
                     MIN(get_runtime_bound_s(demand) / bound_s, 1);
    return price;
}

/* Whether the last job assigned to NODE has SUBREQUEST and a run time bound of at least BOUND_S. */
static bool has_identical_predecessor(const nm_plan_node_t *node, const nm_subrequest_t *subrequest,
                                      double bound_s)
{
    const GPtrArray *demands = node->demands;
    const nm_demand_t *last = demands->len ? demands->pdata[demands->len - 1] : NULL;
    return last && last->job && last->subrequest == subrequest &&
           get_runtime_bound_s(last) >= bound_s;
}

/* Returns the number of assignments of SUBREQUEST that are expected on NODE: those of DEMAND and
 * of identical jobs later in the queue, up to the number that fit. */
static int64_t count_expected_assignments(nm_cordon_t *cordon, const nm_plan_node_t *node,
                                          const nm_demand_t *demand,
                                          const nm_subrequest_t *subrequest)
{
    nm_resources_t allocation = nm_requirements_get_allocation(
        &get_offer_selection(cordon, subrequest)->pack_class.requirements,
        &node->base.profile->capacity);
    int64_t slot_count =
        nm_resources_count_fitting_allocations(&allocation, &node->base.free_resources);
    if (slot_count <= 1)
        return 1;
    int64_t job_count = demand->job_count + count_later_identical_jobs(cordon, demand);
    int64_t shares_per_job = subrequest->max_nodes - subrequest->min_nodes + 1;
    return MIN(MIN(job_count, slot_count) * shares_per_job, slot_count);
}

/* Returns the number of new nodes that the assignments of DEMAND's SUBREQUEST expected on NODE
 * would need if NODE were not used. */
static int64_t count_avoided_launches(nm_cordon_t *cordon, const nm_plan_node_t *node,
                                      const nm_demand_t *demand, const nm_subrequest_t *subrequest)
{
    const nm_offer_selection_t *selection = get_offer_selection(cordon, subrequest);
    int64_t slot_count = nm_offer_selection_count_slots(
        selection, &cordon->plan->inventory->types[selection->offer_index].capacity);
    return nm_integer_divide_round_up(count_expected_assignments(cordon, node, demand, subrequest),
                                      MAX(slot_count, 1));
}

/* Returns the price of NODE times the fraction of the run time of DEMAND's job that is expected
 * to extend the node's lifetime. */
static double estimate_price_on_node(const nm_cordon_t *cordon, const nm_plan_node_t *node,
                                     const nm_demand_t *demand)
{
    return (double)node->base.instance->price *
           estimate_extension_fraction(cordon, node, get_runtime_bound_s(demand));
}

/* Returns the price of a new node for SUBREQUEST times PRICE_TOLERANCE, plus the node's boot
 * cost divided by the expected run time of DEMAND's job. */
static double estimate_price_on_new_node(nm_cordon_t *cordon, const nm_demand_t *demand,
                                         const nm_subrequest_t *subrequest)
{
    double boot_s = (double)nm_get_billed_boot_s(cordon->plan->cluster->fleet->boot_s);
    return (double)get_offer_selection(cordon, subrequest)->price *
           (PRICE_TOLERANCE +
            boot_s / nm_runtime_get_expected_duration_s(demand->job->time_limit_s));
}

/* Whether the class of JOB arrives steadily enough to fill NODE, and a full NODE costs less per
 * job than a new node of SELECTION. */
static bool is_filled_by_arrivals(const nm_cordon_t *cordon, const nm_plan_node_t *node,
                                  const nm_job_t *job, const nm_offer_selection_t *selection)
{
    int64_t slot_count = nm_offer_selection_count_slots(selection, &node->base.profile->capacity);
    if (!nm_arrival_is_shared_node_cheaper(selection, nm_cluster_node_get_price(&node->base),
                                           slot_count))
        return false;
    const nm_arrival_pattern_t *pattern =
        nm_arrival_patterns_match_pending_job(cordon->patterns, job, selection);
    return pattern && nm_arrival_is_rate_sufficient(pattern->running_job_count, slot_count);
}

/* Whether a single job of DEMAND costs less on a new node than on NODE. */
static bool is_new_node_cheaper(nm_cordon_t *cordon, const nm_plan_node_t *node,
                                const nm_demand_t *demand, const nm_subrequest_t *subrequest)
{
    const nm_offer_selection_t *selection = get_offer_selection(cordon, subrequest);
    return selection->availability == NM_OFFER_AVAILABLE &&
           estimate_price_on_node(cordon, node, demand) >
               estimate_price_on_new_node(cordon, demand, subrequest) &&
           !is_filled_by_arrivals(cordon, node, demand->job, selection);
}

static bool is_node_cost_effective(nm_cordon_t *cordon, const nm_plan_node_t *node,
                                   const nm_demand_t *demand, const nm_subrequest_t *subrequest)
{
    double bound_s = get_runtime_bound_s(demand);
    if (!cordon->is_enabled || !is_cordon_candidate(cordon->plan, node) ||
        has_identical_predecessor(node, subrequest, bound_s) ||
        !is_new_node_cheaper(cordon, node, demand, subrequest))
        return true;
    return estimate_price_on_node(cordon, node, demand) <=
           estimate_price_on_new_node(cordon, demand, subrequest) *
                   (double)count_avoided_launches(cordon, node, demand, subrequest) +
               sum_assigned_job_prices(cordon, node, bound_s);
}

bool nm_cordon_allows_job(nm_cordon_t *cordon, const nm_plan_node_t *node,
                          const nm_demand_t *demand, const nm_subrequest_t *subrequest)
{
    /* The plan that launched NODE may have assigned it any job that was eligible at requested_s,
     * so such a job is allowed until NODE is admitted. */
    const nm_cluster_node_t *base = &node->base;
    bool was_planned = base->schedulability == NM_NODE_PROVISIONING && base->instance &&
                       demand->job->eligible_s <= base->instance->requested_s;
    if (base->schedulability == NM_NODE_SCHEDULABLE || was_planned ||
        is_node_cost_effective(cordon, node, demand, subrequest))
        return true;
    get_or_add_subrequest_state(cordon, subrequest)->was_denied = true;
    return false;
}

bool nm_cordon_has_blocked_job(const nm_cordon_t *cordon)
{
    NM_EACH (const nm_demand_t, demand, cordon->plan->demands) {
        if (!nm_demand_is_rejected(demand) ||
            demand->rejection.code == NM_REJECTION_LAUNCH_DEFERRED)
            continue;
        const subrequest_state_t *state =
            g_hash_table_lookup(cordon->subrequest_states, demand->subrequest);
        if (state && state->was_denied)
            return true;
    }
    return false;
}

static const nm_cluster_node_t *get_first_node(const nm_demand_t *demand)
{
    return &((const nm_plan_node_t *)demand->nodes->pdata[0])->base;
}

/* Whether DEMAND is a job that is assigned to exactly one managed node, but that Slurm could
 * start on another node that is resumed first: the assigned node has not registered, or is
 * schedulable and has not started the job yet. */
static bool is_competing_demand(const nm_demand_t *demand)
{
    if (!demand->job || nm_demand_is_rejected(demand) || demand->nodes->len != 1)
        return false;
    const nm_cluster_node_t *node = get_first_node(demand);
    return nm_cluster_node_is_managed(node) &&
           (node->schedulability == NM_NODE_SCHEDULABLE || !node->slurm_node);
}

/* Returns one competing demand for each combination of subrequest and time limit, up to
 * MAX_COMPETING_DEMANDS. */
static GPtrArray *list_competing_demands(const nm_plan_t *plan)
{
    GPtrArray *competitors = g_ptr_array_new();
    NM_EACH (nm_demand_t, demand, plan->demands) {
        bool is_new = is_competing_demand(demand);
        for (guint i = 0; is_new && i < competitors->len; i++) {
            const nm_demand_t *listed = competitors->pdata[i];
            is_new = listed->subrequest != demand->subrequest ||
                     listed->job->time_limit_s != demand->job->time_limit_s;
        }
        if (is_new)
            g_ptr_array_add(competitors, demand);
        if (competitors->len == MAX_COMPETING_DEMANDS)
            break;
    }
    return competitors;
}

/* Whether COMPETITOR, which Slurm is about to start on another node, would be scheduled on NODE
 * before the jobs assigned to NODE. */
static bool is_scheduled_first(const nm_demand_t *competitor, const nm_plan_node_t *node,
                               const nm_node_requirements_t *requirements)
{
    const nm_demand_t *first = node->demands->pdata[0];
    const nm_capacity_t *capacity = &node->base.profile->capacity;
    nm_resources_t unallocated = capacity->total;
    unallocated.amount[NM_CPUS] -= node->base.slurm_node->used_cpus;
    unallocated.amount[NM_MEMORY] -= node->base.slurm_node->used_memory_mib;
    return get_first_node(competitor)->schedulability == NM_NODE_SCHEDULABLE &&
           competitor->queue_index < first->queue_index &&
           competitor->subrequest != first->subrequest &&
           nm_requirements_can_fit(requirements, capacity, &unallocated);
}

/* Whether resuming NODE would let Slurm start on it one of COMPETITORS that costs less on a new
 * node. */
static bool has_competing_demand(nm_cordon_t *cordon, const nm_plan_node_t *node,
                                 const GPtrArray *competitors)
{
    const nm_node_profile_t *profile = node->base.profile;
    NM_EACH (const nm_demand_t, competitor, competitors) {
        const nm_subrequest_t *subrequest = competitor->subrequest;
        const nm_node_requirements_t *requirements =
            &get_offer_selection(cordon, subrequest)->pack_class.requirements;
        if (!subrequest->usable[profile->index])
            continue;
        if (nm_requirements_can_fit(requirements, &profile->capacity, &node->base.free_resources)
                ? !is_node_cost_effective(cordon, node, competitor, subrequest)
                : is_scheduled_first(competitor, node, requirements) &&
                      is_new_node_cheaper(cordon, node, competitor, subrequest))
            return true;
    }
    return false;
}

/* A schedulable NODE is cordoned only if a new job could extend its lifetime at a higher cost than
 * on a new node. If NODE has no free CPU, its price is compared with MIN_WAITING_PRICE, the lowest
 * new-node price of a competing demand that waits for a node. */
static bool is_cordon_required(const nm_cordon_t *cordon, const nm_plan_node_t *node,
                               nm_money_t min_waiting_price)
{
    nm_schedulability_t schedulability = node->base.schedulability;
    double price = (double)node->base.instance->price;
    /* If a node without an assigned job were resumed, the next pass would cordon it again. */
    if (!cordon->is_enabled)
        return schedulability == NM_NODE_CORDONED && !node->demands->len;
    if (schedulability != NM_NODE_SCHEDULABLE)
        return schedulability == NM_NODE_CORDONED;
    if (node->base.free_resources.amount[NM_CPUS] <= 0)
        return price > PRICE_TOLERANCE * (double)min_waiting_price;
    return price * estimate_extension_fraction(cordon, node, NM_RUNTIME_ASSUMED_LIMIT_S) >
           PRICE_TOLERANCE * (double)cordon->plan->inventory->min_price;
}

GArray *nm_select_cordons(nm_cordon_t *cordon)
{
    const nm_plan_t *plan = cordon->plan;
    g_autoptr(GPtrArray) competitors = list_competing_demands(plan);
    nm_money_t min_waiting_price = NM_UNLIMITED;
    NM_EACH (const nm_demand_t, demand, competitors)
        if (get_first_node(demand)->schedulability != NM_NODE_SCHEDULABLE)
            min_waiting_price =
                MIN(min_waiting_price, get_offer_selection(cordon, demand->subrequest)->price);

    GArray *decisions = g_array_new(false, false, sizeof(nm_cordon_decision_t));
    NM_EACH (const nm_plan_node_t, node, plan->nodes) {
        if (!node->base.slurm_node || !nm_cluster_node_is_assignable(&node->base) ||
            node->is_nominated || !is_cordon_candidate(plan, node))
            continue;
        bool may_be_resumed =
            node->base.schedulability != NM_NODE_SCHEDULABLE && node->demands->len;
        nm_cordon_decision_t decision = {
            .node_index = node->base.index,
            .should_cordon = is_cordon_required(cordon, node, min_waiting_price),
            .is_contended = node->is_contended ||
                            (may_be_resumed && has_competing_demand(cordon, node, competitors)),
        };
        g_array_append_val(decisions, decision);
    }
    return decisions;
}
