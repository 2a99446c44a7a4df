/* Converts Slurm's job records to nm_job_request_t. The result borrows its strings from the job. */
#pragma once

#include "plugin/slurm/libslurm.h"

/* Omits the job's required nodes, excluded nodes and reservation. */
nm_job_request_t nm_slurm_read_submitted_request(const job_desc_msg_t *job);

/* The required and excluded nodes remain unexpanded hostlist expressions. */
nm_job_request_t nm_slurm_read_job_request(const slurm_job_info_t *job, const slurm_conf_t *conf);
