/* License, QOS and association limits, in Slurm's order of precedence. */
#pragma once

#include "plugin/slurm/libslurm.h"

typedef struct nm_limit_table nm_limit_table_t;

/* Loads only the limits that Slurm enforces and that could apply to a pending job in JOBS. */
nm_limit_table_t *nm_limit_table_new(nm_snapshot_t *snapshot, const slurm_conf_t *conf,
                                     const job_info_msg_t *jobs, GError **error);
void nm_limit_table_free(nm_limit_table_t *limits); /* LIMITS may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_limit_table_t, nm_limit_table_free)

/* Adds to JOB_PARTITION the Slurm limits that apply to JOB in PARTITION. All jobs that are subject
 * to one Slurm limit reference the same nm_slurm_limit_t. */
void nm_limit_table_attach_limits(nm_limit_table_t *limits, nm_job_partition_t *job_partition,
                                  const partition_info_t *partition, const slurm_job_info_t *job);

/* Returns the names of JOB's account and its ancestors, nearest first; empty if unknown. */
GPtrArray *nm_limit_table_list_accounts(const nm_limit_table_t *limits,
                                        const slurm_job_info_t *job);
