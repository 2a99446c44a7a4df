#include "plugin/slurm/free.h"

/* Also sets *STRING to NULL, which prevents a double free if Slurm's destructor frees the field
 * too. */
static void clear_string(char **string)
{
    slurm_xfree_ptr(g_steal_pointer(string));
}

void nm_slurm_free_conf(slurm_conf_t *conf)
{
#if NM_SLURM_SINCE(26, 5)
    if (conf) {
        clear_string(&conf->slurmctld_http_auth_params);
        clear_string(&conf->slurmd_http_auth_params);
    }
    slurm_free_conf(conf);
#else
    slurm_free_ctl_conf(conf);
#endif
}

void nm_slurm_free_jobs(job_info_msg_t *jobs)
{
    for (uint32_t i = 0; jobs && i < jobs->record_count; i++) {
        slurm_job_info_t *job = &jobs->job_array[i];
        clear_string(&job->admin_comment);
        clear_string(&job->cluster_features);
        clear_string(&job->cronspec);
        clear_string(&job->prefer);
        clear_string(&job->system_comment);
#if NM_SLURM_SINCE(24, 5)
        clear_string(&job->resv_ports);
#endif
#if NM_SLURM_SINCE(25, 5)
        clear_string(&job->licenses_allocated);
#endif
    }
    slurm_free_job_info_msg(jobs);
}

void nm_slurm_free_steps(job_step_info_response_msg_t *steps)
{
    for (uint32_t i = 0; steps && i < steps->job_step_count; i++) {
        clear_string(&steps->job_steps[i].cpus_per_tres);
        clear_string(&steps->job_steps[i].submit_line);
    }
    slurm_free_job_step_info_response_msg(steps);
}

void nm_slurm_free_nodes(node_info_msg_t *nodes)
{
    for (uint32_t i = 0; nodes && i < nodes->record_count; i++) {
        node_info_t *node = &nodes->node_array[i];
        clear_string(&node->bcast_address);
        clear_string(&node->comment);
        clear_string(&node->extra);
#if NM_SLURM_SINCE(23, 11)
        clear_string(&node->instance_type);
#endif
#if NM_SLURM_SINCE(24, 5) && !NM_SLURM_SINCE(24, 11)
        clear_string(&node->gpu_spec);
#endif
#if NM_SLURM_SINCE(25, 11)
        clear_string(&node->parameters);
#endif
    }
    slurm_free_node_info_msg(nodes);
}

void nm_slurm_free_partitions(partition_info_msg_t *partitions)
{
    for (uint32_t i = 0; partitions && i < partitions->record_count; i++)
        clear_string(&partitions->partition_array[i].nodesets);
    slurm_free_partition_info_msg(partitions);
}

void nm_slurm_free_reservations(reserve_info_msg_t *reservations)
{
    for (uint32_t i = 0; reservations && i < reservations->record_count; i++) {
        clear_string(&reservations->reservation_array[i].groups);
#if NM_SLURM_SINCE(23, 2)
        clear_string(&reservations->reservation_array[i].comment);
#endif
    }
    slurm_free_reservation_info_msg(reservations);
}
