#include "shared/resources/subrequest.h"

#include <stdckdint.h>

#include "shared/resources/tres.h"

/* Upper bound of unit and node counts, so that multiplying one by a GRES count cannot overflow. */
constexpr int64_t MAX_UNITS = (int64_t)1 << 24;

/* Returns LEFT times RIGHT. Both come from user input, so the product saturates at NM_MAX_COUNT,
 * which exceeds the resources of every node. */
static int64_t multiply_saturating(int64_t left, int64_t right)
{
    int64_t product;
    return ckd_mul(&product, left, right) ? NM_MAX_COUNT : MIN(product, NM_MAX_COUNT);
}

static nm_resources_t parse_gres_resources(const nm_node_profiles_t *profiles, const char *text)
{
    if (!text)
        return (nm_resources_t){};
    g_autoptr(GPtrArray) gres = nm_tres_parse_list(text);
    /* If a name and type occur twice, Slurm uses the last count. */
    g_autoptr(GHashTable) seen_keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = gres->len; i-- > 0;) {
        nm_gres_t *entry = gres->pdata[i];
        if (!g_hash_table_add(seen_keys, g_strconcat(entry->name, ":", entry->type, NULL)))
            entry->count = 0;
    }
    return nm_node_profiles_convert_gres(profiles, gres);
}

GPtrArray *nm_job_request_list_gres(const nm_job_request_t *request)
{
    g_autofree char *joined = g_strjoin(",", request->gres_per_job ? request->gres_per_job : "",
                                        request->gres_per_node ? request->gres_per_node : "",
                                        request->gres_per_task ? request->gres_per_task : "", NULL);
    return nm_tres_parse_list(joined);
}

static int64_t get_min_node_memory_mib(const nm_job_request_t *request)
{
    int64_t cpus =
        multiply_saturating(MAX(request->tasks_per_node, 1), MAX(request->cpus_per_task, 1));
    return MAX(
        request->memory_per_node_mib,
        multiply_saturating(request->memory_per_cpu_mib, MAX(cpus, request->min_cpus_per_node)));
}

/* Sets SUBREQUEST's `units`, job_units and max_nodes. Each node needs at least one task and one of
 * each GRES in per_job. */
static void set_distribution_units_and_max_nodes(nm_subrequest_t *subrequest)
{
    int64_t tasks = MIN(subrequest->request->tasks, MAX_UNITS), devices = 0;
    for (int d = NM_GPUS; d < NM_DIMENSION_COUNT; d++)
        if (subrequest->per_job.amount[d] && (!devices || subrequest->per_job.amount[d] < devices))
            devices = MIN(subrequest->per_job.amount[d], MAX_UNITS);
    bool has_tasks_and_devices = tasks && devices;
    subrequest->max_nodes =
        MAX(has_tasks_and_devices ? MIN(tasks, devices) : tasks + devices, subrequest->min_nodes);
    /* With tasks * devices units, both `tasks` and `devices` can be distributed over the nodes as
     * evenly as possible. */
    int64_t units =
        has_tasks_and_devices && !subrequest->request->tasks_per_node ? tasks * devices : 0;
    subrequest->job_units = subrequest->units = CLAMP(units, subrequest->max_nodes, MAX_UNITS);
}

nm_subrequest_t nm_job_request_build_subrequest(const nm_job_request_t *request,
                                                const nm_node_profiles_t *profiles)
{
    nm_subrequest_t subrequest = {
        .request = request,
        .min_nodes = CLAMP(request->min_nodes, 1, MAX_UNITS),
        .per_job = parse_gres_resources(profiles, request->gres_per_job),
        .per_node = parse_gres_resources(profiles, request->gres_per_node),
        .per_task = parse_gres_resources(profiles, request->gres_per_task),
        .memory_is_scheduled = profiles->memory_is_scheduled,
    };
    if (!subrequest.memory_is_scheduled)
        subrequest.node_memory_mib = get_min_node_memory_mib(request);
    if (request->tasks_per_gpu && !subrequest.per_job.amount[NM_GPUS] &&
        !subrequest.per_node.amount[NM_GPUS])
        subrequest.per_job.amount[NM_GPUS] = MAX(request->tasks / request->tasks_per_gpu, 1);
    set_distribution_units_and_max_nodes(&subrequest);
    if (request->max_nodes)
        subrequest.max_nodes =
            CLAMP(request->max_nodes, subrequest.min_nodes, subrequest.max_nodes);
    subrequest.max_units = subrequest.units - subrequest.min_nodes + 1;
    int64_t cpus = multiply_saturating(request->cpus_per_gpu, subrequest.per_node.amount[NM_GPUS]);
    if (request->flags & NM_CPUS_BY_GPU && cpus && subrequest.units == request->tasks &&
        multiply_saturating(cpus, subrequest.max_nodes) >= subrequest.units)
        subrequest.max_units = MIN(subrequest.max_units, cpus);
    if (request->tasks && request->tasks_per_node) {
        int64_t units_per_node = request->tasks_per_node * subrequest.units / request->tasks;
        subrequest.max_units = CLAMP(units_per_node, 1, subrequest.max_units);
        subrequest.min_nodes =
            MAX(subrequest.min_nodes,
                nm_integer_divide_round_up(subrequest.units, subrequest.max_units));
        subrequest.max_nodes = MAX(subrequest.max_nodes, subrequest.min_nodes);
    }
    return subrequest;
}

nm_node_requirements_t nm_subrequest_get_requirements(const nm_subrequest_t *subrequest,
                                                      int64_t units)
{
    const nm_job_request_t *request = subrequest->request;
    /* Slurm requires resources for --ntasks-per-node tasks on every node, even on a node that runs
     * fewer tasks. */
    int64_t tasks =
        request->tasks_per_node
            ? request->tasks_per_node
            : MAX(nm_integer_divide_round_up(request->tasks * units, subrequest->job_units), 1);
    nm_node_requirements_t requirements = {.threads_per_core = request->threads_per_core,
                                           .exclusive = request->flags & NM_EXCLUSIVE};
    int64_t *minimum = requirements.minimum.amount;
    for (int d = NM_GPUS; d < NM_DIMENSION_COUNT; d++) {
        minimum[d] = MAX(subrequest->per_node.amount[d],
                         multiply_saturating(subrequest->per_task.amount[d], tasks));
        if (subrequest->per_job.amount[d])
            minimum[d] =
                MAX(minimum[d], nm_integer_divide_round_up(subrequest->per_job.amount[d] * units,
                                                           subrequest->job_units));
    }
    if (request->tasks_per_gpu)
        tasks = multiply_saturating(request->tasks_per_gpu, MAX(minimum[NM_GPUS], 1));
    if (request->flags & NM_OVERCOMMIT)
        tasks = 1;
    requirements.core_exclusive_task_count = request->flags & NM_CORE_EXCLUSIVE_TASKS ? tasks : 0;
    minimum[NM_CPUS] = multiply_saturating(tasks, MAX(request->cpus_per_task, 1));
    minimum[NM_CPUS] = MAX(minimum[NM_CPUS], request->min_cpus_per_node);
    minimum[NM_CPUS] =
        MAX(minimum[NM_CPUS], multiply_saturating(request->cpus_per_gpu, minimum[NM_GPUS]));
    if (requirements.exclusive && minimum[NM_GPUS]) {
        requirements.cpus_per_gpu = MIN(request->cpus_per_gpu, MAX_UNITS);
        requirements.memory_per_gpu =
            subrequest->memory_is_scheduled ? MIN(request->memory_per_gpu_mib, MAX_UNITS) : 0;
    }
    if (!subrequest->memory_is_scheduled)
        return requirements;

    minimum[NM_MEMORY] = MAX(multiply_saturating(request->memory_per_node_mib, 1),
                             multiply_saturating(request->memory_per_gpu_mib, minimum[NM_GPUS]));
    if (request->memory_per_cpu_mib) {
        minimum[NM_MEMORY] = multiply_saturating(request->memory_per_cpu_mib, minimum[NM_CPUS]);
        /* If minimum[NM_MEMORY] saturated at NM_MAX_COUNT, it fits on no node. Leave memory_per_cpu
         * at 0, so that the memory is not recomputed from the allocated CPUs. */
        requirements.memory_per_cpu =
            minimum[NM_MEMORY] < NM_MAX_COUNT ? request->memory_per_cpu_mib : 0;
    }
    requirements.all_memory = request->flags & NM_ALL_MEMORY;
    return requirements;
}

int64_t nm_subrequest_count_fitting_units(const nm_subrequest_t *subrequest,
                                          const nm_capacity_t *capacity,
                                          const nm_resources_t *free_resources)
{
    int64_t feasible_units = 0, infeasible_units = subrequest->max_units + 1;
    for (int64_t units = 1; feasible_units + 1 < infeasible_units;
         units = feasible_units + (infeasible_units - feasible_units) / 2) {
        nm_node_requirements_t requirements = nm_subrequest_get_requirements(subrequest, units);
        if (nm_requirements_can_fit(&requirements, capacity, free_resources))
            feasible_units = units;
        else
            infeasible_units = units;
    }
    return feasible_units;
}
