#include "plugin/slurm/job_request.h"

#include <string.h>

#include "shared/resources/tres.h"

static void read_memory(nm_job_request_t *request, uint64_t memory)
{
    if (request->memory_per_gpu_mib || memory == NO_VAL64)
        return;
    int64_t amount_mib = memory & ~MEM_PER_CPU;
    if (!amount_mib)
        request->flags |= NM_ALL_MEMORY;
    else if (memory & MEM_PER_CPU)
        request->memory_per_cpu_mib = amount_mib;
    else
        request->memory_per_node_mib = amount_mib;
}

/* Returns TRES if it requests a generic resource, or else NULL. Newer Slurm versions also store
 * --cpus-per-task in tres_per_task, as "cpu=2". */
static const char *filter_gres_request(const char *tres)
{
    return tres && strstr(tres, "gres") ? tres : NULL;
}

#define SPREAD_FLAGS (NM_SPREAD_JOB | (NM_SPREAD_USES_EVERY_WEIGHT ? NM_TAKES_EVERY_WEIGHT : 0))

/* Initializes the nm_job_request_t members whose source fields have the same name in job_desc_msg_t
 * and slurm_job_info_t. Managed nodes are declared with one socket, so tres_per_socket is
 * equivalent to tres_per_node. */
#define COMMON_FIELDS(job)                                                                         \
    .max_nodes = NM_OR_ZERO((job)->max_nodes),                                                     \
    .tasks_per_node = NM_OR_ZERO((job)->ntasks_per_node),                                          \
    .tasks_per_gpu = NM_OR_ZERO((job)->ntasks_per_tres),                                           \
    .cpus_per_task = (job)->bitflags & JOB_CPUS_SET || (job)->cpus_per_task != 1                   \
                         ? NM_OR_ZERO((job)->cpus_per_task)                                        \
                         : 0,                                                                      \
    .min_cpus_per_node = NM_OR_ZERO((job)->pn_min_cpus),                                           \
    .threads_per_core = NM_OR_ZERO((job)->threads_per_core),                                       \
    .cpus_per_gpu = nm_tres_get_last_count((job)->cpus_per_tres, NM_TRES_UNIT_COUNT),              \
    .memory_per_gpu_mib = nm_tres_get_last_count((job)->mem_per_tres, NM_TRES_UNIT_MIB),           \
    .disk_mib = NM_OR_ZERO((job)->pn_min_tmp_disk),                                                \
    .flags = ((job)->shared == JOB_SHARED_NONE ? NM_EXCLUSIVE : 0) |                               \
             ((job)->shared == JOB_SHARED_USER ? NM_EXCLUSIVE_USER : 0) |                          \
             ((job)->ntasks_per_core == 1 ? NM_CORE_EXCLUSIVE_TASKS : 0) |                         \
             ((job)->bitflags & SPREAD_JOB ? SPREAD_FLAGS : 0),                                    \
    .gres_per_job = (job)->tres_per_job,                                                           \
    .gres_per_task = filter_gres_request((job)->tres_per_task),                                    \
    .gres_per_node = (job)->tres_per_node ? (job)->tres_per_node : (job)->tres_per_socket,         \
    .constraint = (job)->features, .prefer = (job)->prefer, .licenses = (job)->licenses

nm_job_request_t nm_slurm_read_submitted_request(const job_desc_msg_t *job)
{
    nm_job_request_t request = {
        COMMON_FIELDS(job),
        .min_nodes = MAX(NM_OR_ZERO(job->min_nodes), 1),
        .tasks = NM_OR_ZERO(job->num_tasks),
    };
    if (NM_TASKS_ARE_STRICT)
        request.flags |= NM_STRICT_TASKS;
    if (NM_OR_ZERO(job->overcommit))
        request.flags |= NM_OVERCOMMIT;
    read_memory(&request, job->pn_min_memory);
    return request;
}

nm_job_request_t nm_slurm_read_job_request(const slurm_job_info_t *job, const slurm_conf_t *conf)
{
    nm_job_request_t request = {
        COMMON_FIELDS(job),
        /* Read tres_req_str, because num_nodes is Slurm's estimate from the placeholder nodes, or
         * the maximum of a --nodes range. */
        .min_nodes = MAX(nm_tres_get_count(job->tres_req_str, "node"), 1),
        .tasks = job->bitflags & JOB_NTASKS_SET ? NM_OR_ZERO(job->num_tasks) : 0,
        .required_nodes = job->req_nodes,
        .excluded_nodes = job->exc_nodes,
        .reservation = job->resv_name,
    };
    if (NM_GPUS_LIMIT_CPUS)
        request.flags |= NM_CPUS_BY_GPU;
    if (job->bitflags & JOB_IMPLICIT_MAX_NODES)
        request.max_nodes = 0;
    /* For a requeued job, Slurm reports no max_nodes, and num_nodes is its previous node count. */
    if (job->restart_cnt && !request.max_nodes)
        request.max_nodes = MAX(job->num_nodes, request.min_nodes);
    /* slurm_job_info_t has no field for --overcommit, so infer it from more tasks than num_cpus. */
    if (request.tasks > job->num_cpus)
        request.flags |= NM_OVERCOMMIT;
    /* num_cpus exceeds what the other fields imply only after `scontrol update NumCPUs=`. */
    if (request.min_nodes == 1 && request.max_nodes <= 1 && request.tasks <= 1 &&
        !job->restart_cnt && !(request.flags & NM_EXCLUSIVE) && !request.gres_per_job &&
        !request.gres_per_node && !request.gres_per_task && job->num_nodes <= 1)
        request.min_cpus_per_node = MAX(request.min_cpus_per_node, NM_OR_ZERO(job->num_cpus));
    if (conf->select_type_param & NM_SELECT_ONE_TASK_PER_CORE && !NM_OR_ZERO(job->ntasks_per_core))
        request.flags |= NM_CORE_EXCLUSIVE_TASKS;
    /* Without JOB_MEM_SET, pn_min_memory is the default of the partition that Slurm tried last. */
    if (job->bitflags & JOB_MEM_SET)
        read_memory(&request, job->pn_min_memory);
    return request;
}
