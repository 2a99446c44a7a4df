/* Destructors for libslurm responses. Slurm's own destructors omit some fields, which would leak in
 * every pass. Each function accepts NULL. */
#pragma once

#include "plugin/slurm/libslurm.h"

void nm_slurm_free_conf(slurm_conf_t *conf);
void nm_slurm_free_jobs(job_info_msg_t *jobs);
void nm_slurm_free_steps(job_step_info_response_msg_t *steps);
void nm_slurm_free_nodes(node_info_msg_t *nodes);
void nm_slurm_free_partitions(partition_info_msg_t *partitions);
void nm_slurm_free_reservations(reserve_info_msg_t *reservations);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(slurm_conf_t, nm_slurm_free_conf)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(job_info_msg_t, nm_slurm_free_jobs)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(job_step_info_response_msg_t, nm_slurm_free_steps)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(node_info_msg_t, nm_slurm_free_nodes)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(partition_info_msg_t, nm_slurm_free_partitions)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(reserve_info_msg_t, nm_slurm_free_reservations)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stats_info_response_msg_t, slurm_free_stats_response_msg)
