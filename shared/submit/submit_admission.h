/* Decides a job's restriction at submission, from the settings and the last pass's allowance. The
 * module does no I/O, reads no clock and is not thread-safe. All timestamp arguments must use the
 * same clock and unit. */
#pragma once

#include "shared/submit/cluster_summary.h"

typedef struct nm_submit_admission nm_submit_admission_t;

typedef struct {
    nm_job_request_t request; /* without a restriction, and before partition defaults */
    const char *partitions;   /* "a,b", or NULL for the default partition */
    nm_payer_t payer;
    bool is_account_unknown; /* true if `payer`'s account and parent_accounts are unverified */
    int64_t task_count;      /* the number of array tasks; 0 counts as 1 */
    /* 0 selects the partition's DefaultTime or MaxTime; NM_UNLIMITED means no time limit. */
    int64_t time_limit_s;
    bool is_interruption_fatal;
} nm_submitted_job_t;

/* The result restricts no job until nm_submit_admission_set_policy is called. */
nm_submit_admission_t *nm_submit_admission_new(void);
void nm_submit_admission_free(nm_submit_admission_t *admission); /* ADMISSION may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_submit_admission_t, nm_submit_admission_free)

/* Copies the required fields of SUMMARY and SETTINGS. Discards the allowance if the settings'
 * digest changes, and keeps the debits. */
void nm_submit_admission_set_policy(nm_submit_admission_t *admission,
                                    const nm_cluster_summary_t *summary,
                                    const nm_settings_t *settings);

/* Copies ALLOWANCE, which is valid before EXPIRY_TIME. ALLOWANCE includes every job submitted
 * before SNAPSHOT_TIME, so only the debits from that time on are kept. */
void nm_submit_admission_set_allowance(nm_submit_admission_t *admission,
                                       const nm_allowance_t *allowance, int64_t snapshot_time,
                                       int64_t expiry_time);

/* Expires the allowance immediately. The winding_down flag stays in effect. */
void nm_submit_admission_expire_allowance(nm_submit_admission_t *admission);

/* Whether a job in PARTITIONS ("a,b"; "" for the default one; NULL for any) can be restricted. */
bool nm_submit_admission_has_policy(const nm_submit_admission_t *admission, const char *partitions);

/* Returns JOB's restriction, whose `sizes` is always NULL. Unless the restriction is site_only,
 * debits JOB's worst-case cost from the allowance. If JOB is restricted and MESSAGE is not NULL,
 * sets *MESSAGE to the reason, which the caller frees. */
nm_job_restriction_t nm_submit_admission_decide_job_restriction(nm_submit_admission_t *admission,
                                                                const nm_submitted_job_t *job,
                                                                int64_t now, char **message);
