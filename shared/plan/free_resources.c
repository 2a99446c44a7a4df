#include "shared/plan/free_resources.h"

#include "shared/plan/commitments.h"
#include "shared/plan/exclusive_user.h"

/* The maximum number of over-budget nodes that one job's search tests, which bounds the time for a
 * long queue of blocked jobs. */
constexpr int MAX_UNAFFORDABLE_NODES = 16;

struct nm_node_search {
    nm_plan_t *plan;
    nm_cordon_t *cordon;
    GPtrArray *nodes;         /* nm_plan_node_t with free resources, in search order */
    guint first_gpu_position; /* index in `nodes` of the first NM_NODE_PROVISIONING GPU node */
    bool includes_gpu_nodes;
    bool excludes_priority_drains;

    /* A node is assigned to the current job if its entry, by node index, equals search_id. */
    guint *assigned_search_ids;
    guint search_id;
};

/* The search for one subrequest. */
typedef struct {
    nm_node_search_t *search;
    nm_subrequest_t *subrequest;
    nm_node_requirements_t min_requirements; /* requirements of the smallest assignment */
    GArray *assignments;
    int64_t assigned_units;
} subrequest_search_t;

static int compare_search_order(const void *left, const void *right)
{
    const nm_cluster_node_t *a = &(*(nm_plan_node_t *const *)left)->base;
    const nm_cluster_node_t *b = &(*(nm_plan_node_t *const *)right)->base;
    if (a->schedulability != b->schedulability)
        return (int)a->schedulability - (int)b->schedulability;
    /* The planner decides which cordoned node to resume. Empty cordoned nodes sort last, because
     * they can be retired if no job is assigned. */
    if (a->schedulability == NM_NODE_CORDONED &&
        nm_cluster_node_is_empty(a) != nm_cluster_node_is_empty(b))
        return nm_cluster_node_is_empty(a) ? 1 : -1;
    return (a->weight > b->weight) - (a->weight < b->weight);
}

static bool has_assignable_cpus(const nm_cluster_node_t *node)
{
    return nm_cluster_node_is_assignable(node) && node->profile &&
           node->free_resources.amount[NM_CPUS] > 0;
}

nm_node_search_t *nm_node_search_new(nm_plan_t *plan, nm_cordon_t *cordon)
{
    nm_node_search_t *search = g_new(nm_node_search_t, 1);
    *search = (nm_node_search_t){plan, cordon, g_ptr_array_new(),
                                 .assigned_search_ids = g_new0(guint, plan->nodes->len)};
    NM_EACH (nm_plan_node_t, node, plan->nodes)
        if (has_assignable_cpus(&node->base))
            g_ptr_array_add(search->nodes, node);
    g_ptr_array_sort(search->nodes, compare_search_order);
    NM_EACH (const nm_plan_node_t, node, search->nodes) {
        if (node->base.schedulability == NM_NODE_PROVISIONING && node->base.weight >= NM_GPU_WEIGHT)
            break;
        search->first_gpu_position++;
    }
    return search;
}

void nm_node_search_free(nm_node_search_t *search)
{
    g_ptr_array_unref(search->nodes);
    g_free(search->assigned_search_ids);
    g_free(search);
}

void nm_node_search_exclude_priority_drains(nm_node_search_t *search)
{
    search->excludes_priority_drains = true;
}

bool nm_node_search_include_gpu_nodes(nm_node_search_t *search)
{
    search->includes_gpu_nodes = true;
    return search->first_gpu_position < search->nodes->len;
}

/* Whether the subrequest of STATE may use NODE, and its min_requirements fit the free resources
 * of NODE. A false result cannot become true later in the same placement, so the search cursors
 * may skip NODE. */
static bool is_node_feasible(const subrequest_search_t *state, const nm_plan_node_t *node)
{
    const nm_cluster_node_t *base = &node->base;
    const nm_subrequest_t *subrequest = state->subrequest;
    /* The nm_resources_is_within_limit check is redundant, but rejects most nodes cheaply. */
    if (!nm_resources_is_within_limit(&state->min_requirements.minimum, &base->free_resources) ||
        !subrequest->usable[base->profile->index] ||
        !nm_requirements_can_fit(&state->min_requirements, &base->profile->capacity,
                                 &base->free_resources))
        return false;
    const nm_node_search_t *search = state->search;
    const nm_node_t *slurm_node = base->slurm_node;
    const nm_job_request_t *request = subrequest->request;
    return (slurm_node ? slurm_node->reservation : NULL) == request->reservation &&
           !(slurm_node && nm_comma_list_has_item(request->excluded_nodes, slurm_node->name)) &&
           !(search->excludes_priority_drains && nm_cluster_node_is_priority_drained(base)) &&
           !(search->plan->cluster->has_exclusive_users &&
             nm_exclusive_user_has_conflict(node, subrequest));
}

static bool is_assigned_to_job(const nm_node_search_t *search, const nm_plan_node_t *node)
{
    return search->assigned_search_ids[node->base.index] == search->search_id;
}

static void add_assignment(subrequest_search_t *state, nm_plan_node_t *node)
{
    const nm_subrequest_t *subrequest = state->subrequest;
    nm_assignment_t assignment = {node, subrequest, subrequest->units};
    if (subrequest->max_nodes > 1)
        assignment.units = nm_subrequest_count_fitting_units(
            subrequest, &node->base.profile->capacity, &node->base.free_resources);
    state->search->assigned_search_ids[node->base.index] = state->search->search_id;
    g_array_append_val(state->assignments, assignment);
    state->assigned_units += assignment.units;
}

nm_assignment_t nm_assignments_remove_smallest_assignment(GArray *assignments, guint first_index)
{
    nm_assignment_t smallest = {};
    guint smallest_index = 0;
    for (guint i = first_index; i < assignments->len; i++) {
        const nm_assignment_t *assignment = nm_assignments_get_assignment(assignments, i);
        const nm_node_t *slurm_node = assignment->node->base.slurm_node;
        bool is_required =
            slurm_node && nm_comma_list_has_item(assignment->subrequest->request->required_nodes,
                                                 slurm_node->name);
        if (!is_required && (!smallest.node || assignment->units <= smallest.units)) {
            smallest = *assignment;
            smallest_index = i;
        }
    }
    if (smallest.node)
        g_array_remove_index(assignments, smallest_index);
    return smallest;
}

/* Assigns the nodes in the job's --nodelist. Returns false if one of them is missing or cannot
 * run its assignment. */
static bool assign_required_nodes(subrequest_search_t *state)
{
    const nm_plan_t *plan = state->search->plan;
    const nm_subrequest_t *subrequest = state->subrequest;
    g_auto(GStrv) names = g_strsplit(subrequest->request->required_nodes, ",", -1);
    for (char **name = names; *name; name++) {
        const nm_cluster_node_t *cluster_node = nm_cluster_find_node(plan->cluster, *name);
        nm_plan_node_t *node = cluster_node ? plan->nodes->pdata[cluster_node->index] : NULL;
        if (node && is_assigned_to_job(state->search, node))
            continue;
        if (!node || !node->base.slurm_node || !has_assignable_cpus(&node->base))
            return false;
        bool is_feasible = is_node_feasible(state, node);
        if (!is_feasible && !subrequest->shares_required_nodes)
            return false;
        if (is_feasible &&
            (!subrequest->shares_required_nodes || state->assigned_units < subrequest->units))
            add_assignment(state, node);
    }
    return true;
}

static bool is_node_affordable(const nm_node_search_t *search, const nm_demand_t *demand,
                               nm_plan_node_t *node)
{
    nm_charge_t charge = {demand->balances, demand->budgeted_s, &node, .node_count = 1};
    return !demand->balances->len || !nm_cluster_node_is_managed(&node->base) ||
           !nm_commitments_check_charge(search->plan, &charge).code;
}

static bool assign_subrequest(nm_node_search_t *search, const nm_demand_t *demand,
                              nm_subrequest_t *subrequest, bool has_siblings, GArray *assignments)
{
    int64_t min_units = subrequest->max_nodes == 1 ? subrequest->units : 1;
    subrequest_search_t state = {search, subrequest,
                                 nm_subrequest_get_requirements(subrequest, min_units),
                                 .assignments = assignments};
    guint first_index = assignments->len;
    if (subrequest->request->required_nodes && !assign_required_nodes(&state))
        return false;

    bool may_use_gpu_nodes = state.min_requirements.minimum.amount[NM_GPUS] ||
                             search->includes_gpu_nodes || subrequest->max_nodes > 1 ||
                             has_siblings;
    guint end = may_use_gpu_nodes ? search->nodes->len : search->first_gpu_position;
    guint *cursor = nm_cordon_get_cursor(search->cordon, demand, subrequest);
    int unaffordable_count = 0;
    for (guint i = *cursor; i < end && unaffordable_count < MAX_UNAFFORDABLE_NODES; i++) {
        if (state.assigned_units >= subrequest->units &&
            assignments->len - first_index >= subrequest->min_nodes)
            break;
        nm_plan_node_t *node = search->nodes->pdata[i];
        if (!is_node_feasible(&state, node)) {
            subrequest->cursor += i == subrequest->cursor;
            *cursor += i == *cursor;
        } else if (!is_node_affordable(search, demand, node)) {
            unaffordable_count++;
        } else if (!nm_cordon_allows_job(search->cordon, node, demand, subrequest)) {
            node->is_contended = true;
            *cursor += i == *cursor;
        } else if (!is_assigned_to_job(search, node)) {
            add_assignment(&state, node);
            if (assignments->len - first_index <= subrequest->max_nodes)
                continue;
            nm_assignment_t removed =
                nm_assignments_remove_smallest_assignment(assignments, first_index);
            state.assigned_units -= removed.units;
            if (removed.node)
                search->assigned_search_ids[removed.node->base.index] = 0;
        }
    }
    return true;
}

bool nm_node_search_find_assignments(nm_node_search_t *search, const nm_demand_t *demand,
                                     nm_subrequest_t *const *subrequests, guint subrequest_count,
                                     GArray *assignments)
{
    search->search_id++;
    g_array_set_size(assignments, 0);
    for (guint i = 0; i < subrequest_count; i++)
        if (!assign_subrequest(search, demand, subrequests[i], subrequest_count > 1, assignments))
            return false;
    return true;
}

static nm_resources_t get_allocation(const nm_assignment_t *assignment)
{
    nm_node_requirements_t requirements =
        nm_subrequest_get_requirements(assignment->subrequest, assignment->units);
    return nm_requirements_get_allocation(&requirements, &assignment->node->base.profile->capacity);
}

/* With packing off, a node that is not admitted yet is assigned only one job. */
static bool is_single_job_node(const nm_plan_node_t *node, const nm_settings_t *settings)
{
    return !settings->packing && node->base.schedulability == NM_NODE_PROVISIONING;
}

int64_t nm_assignment_count_fitting_jobs(const nm_assignment_t *assignment,
                                         const nm_settings_t *settings)
{
    if (is_single_job_node(assignment->node, settings))
        return 1;
    nm_resources_t allocation = get_allocation(assignment);
    return nm_resources_count_fitting_allocations(&allocation,
                                                  &assignment->node->base.free_resources);
}

void nm_assignment_allocate_resources(const nm_assignment_t *assignment,
                                      const nm_settings_t *settings, int64_t job_count)
{
    nm_resources_t *free_resources = &assignment->node->base.free_resources;
    nm_resources_t allocation = is_single_job_node(assignment->node, settings)
                                    ? *free_resources
                                    : get_allocation(assignment);
    nm_resources_add_scaled_vector(free_resources, &allocation, -job_count);
}
