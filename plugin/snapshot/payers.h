/* Slurm's account tree and its users' default accounts, cached between passes. */
#pragma once

#include "plugin/slurm/libslurm.h"
#include "shared/submit/payer_directory.h"

/* The caller must zero-initialize nm_payer_cache_t. */
typedef struct {
    nm_payer_directory_t *associations; /* NULL before the first load */
    int64_t loaded_us;
    GHashTable *uids; /* user name -> uid in the host's user database, or -1 if unknown */
    int64_t uids_expire_us;
} nm_payer_cache_t;

/* Reloads the associations if they are older than ASSOCIATION_TTL_US, or if they are older than
 * MIN_RELOAD_INTERVAL_US and lack the account of a pending or running job in JOBS. */
bool nm_payer_cache_load_associations(nm_payer_cache_t *cache, const slurm_conf_t *conf,
                                      const job_info_msg_t *jobs, GError **error);

/* Returns a copy of CACHE's associations, plus an entry for each known user that is named by a
 * budget in SETTINGS or an amount in ALLOWANCE. ALLOWANCE may be NULL. */
nm_payer_directory_t *nm_payer_cache_build_directory(nm_payer_cache_t *cache,
                                                     const nm_settings_t *settings,
                                                     const nm_allowance_t *allowance);
void nm_payer_cache_clear(nm_payer_cache_t *cache);
