#include "shared/resources/partition_defaults.h"

#include "shared/resources/subrequest.h"

static bool has_gpu_request(const nm_job_request_t *request)
{
    if (!request->gres_per_job && !request->gres_per_node && !request->gres_per_task)
        return request->tasks_per_gpu;
    g_autoptr(GPtrArray) gres = nm_job_request_list_gres(request);
    return nm_gres_get_count(gres, "gpu", NULL);
}

static void apply_default_memory(nm_job_request_t *request, const nm_partition_t *partition)
{
    if (partition->memory_per_gpu_mib && has_gpu_request(request)) {
        request->memory_per_gpu_mib = partition->memory_per_gpu_mib;
        return;
    }
    request->memory_per_node_mib = partition->memory_per_node_mib;
    request->memory_per_cpu_mib = partition->memory_per_cpu_mib;
    request->flags |= partition->all_memory ? NM_ALL_MEMORY : 0;
}

/* Slurm adds CPUs to a job until its memory per CPU is at most MAX_MIB. */
static void apply_max_memory_per_cpu(nm_job_request_t *request, int64_t max_mib)
{
    request->min_cpus_per_node =
        MAX(request->min_cpus_per_node,
            nm_integer_divide_round_up(request->memory_per_node_mib, max_mib));
    int64_t ratio =
        MIN(nm_integer_divide_round_up(request->memory_per_cpu_mib, max_mib), G_MAXUINT16);
    if (ratio > 1) {
        request->cpus_per_task = MAX(request->cpus_per_task, 1) * ratio;
        request->memory_per_cpu_mib =
            nm_integer_divide_round_up(request->memory_per_cpu_mib, ratio);
    }
}

nm_job_request_t nm_job_request_apply_defaults(const nm_job_request_t *request,
                                               const nm_partition_t *partition)
{
    nm_job_request_t result = *request;
    if (partition->exclusive)
        result.flags |= NM_EXCLUSIVE;
    if (partition->exclusive_user)
        result.flags |= NM_EXCLUSIVE_USER;
    if (!result.cpus_per_task && !result.cpus_per_gpu && partition->cpus_per_gpu &&
        has_gpu_request(&result))
        result.cpus_per_gpu = partition->cpus_per_gpu;
    if (!result.memory_per_node_mib && !result.memory_per_cpu_mib && !result.memory_per_gpu_mib &&
        !(result.flags & NM_ALL_MEMORY))
        apply_default_memory(&result, partition);
    if (partition->max_memory_per_cpu_mib)
        apply_max_memory_per_cpu(&result, partition->max_memory_per_cpu_mib);
    return result;
}
