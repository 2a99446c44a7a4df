/* The submit hook. The supervisor thread sets the submit filter, and slurmctld's RPC threads check
 * jobs against it. */
#pragma once

#include "plugin/slurm/libslurm.h"
#include "shared/submit/submit_filter.h"

/* Takes ownership of FILTER, which expires after NM_SUBMIT_FILTER_TTL_S. Without a filter, every
 * job is accepted. Unless IS_LAST_PLUGIN, a later submit plugin may still change the job, so a
 * rejection reason is only a warning. */
void nm_submit_hook_set_filter(nm_submit_filter_t *filter, bool is_last_plugin);

/* Returns a Slurm error code, and appends any rejection reason to MESSAGE, which Slurm frees. */
int nm_submit_hook_check_job(const job_desc_msg_t *job, char **message);
