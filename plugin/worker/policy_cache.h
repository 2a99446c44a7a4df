/* A copy of the job admission policy in Slurm's StateSaveLocation, so that jobs are restricted as
 * soon as slurmctld starts, even without a worker or a helper. The file exists only while a
 * partition has a policy, and each new worker process rewrites it. */
#pragma once

#include "plugin/slurm/libslurm.h"
#include "shared/submit/cluster_summary.h"

/* Returns the settings and sets *SUMMARY, which has only partitions. Returns NULL without setting
 * ERROR if there is no file. */
nm_settings_t *nm_policy_cache_read_file(const slurm_conf_t *conf, nm_cluster_summary_t **summary,
                                         GError **error);

/* Writes the file, or deletes it if SETTINGS is NULL. *STATE identifies the contents after the last
 * successful call, and the file is left unchanged if they would be the same. *STATE must be NULL
 * before the first call, and the caller frees it. */
bool nm_policy_cache_update_file(const slurm_conf_t *conf, const nm_settings_t *settings,
                                 const nm_cluster_summary_t *summary, char **state, GError **error);
