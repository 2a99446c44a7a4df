/* Reads a job log in nodemgr's trace CSV format, as `sacct -P` output, or in the Standard Workload
 * Format (SWF). */
#pragma once

#include "helper/simulate/trace_job.h"

#include <glib.h>

typedef struct {
    /* nm_trace_job_t, sorted by submit_s, which is relative to the first submission. If the log has
     * no node count, node_count is 0, and cpus, memory_mib and gpus are totals for the job. */
    GArray *jobs;
    GStringChunk *names;     /* owns the jobs' users and accounts */
    int64_t never_ran_count; /* records skipped because the job never ran */
} nm_trace_t;

/* Detects the format from the contents. Fails with NM_ERROR_INPUT and "FILE:LINE: cause". */
nm_trace_t *nm_trace_read_file(const char *path, GError **error);
void nm_trace_free(nm_trace_t *trace); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_trace_t, nm_trace_free)

/* Replaces each node_count of 0 with the minimum node count that OFFERS allow, then removes the
 * jobs that no offer can run. Returns the number of jobs removed. */
int64_t nm_trace_fit_jobs_to_offers(nm_trace_t *trace, const GPtrArray *offers);

/* Validates JOB, appends it to trace->jobs, and copies its `user` and `account`. JOB's cpus,
 * memory_mib and gpus must be totals over all of its nodes. The caller prefixes ERROR with the file
 * and line. */
bool nm_trace_add_job(nm_trace_t *trace, nm_trace_job_t job, GError **error);
/* Appends the jobs in OUTPUT, the output of `sacct -P`. PATH is used only in error messages. */
bool nm_trace_parse_sacct(nm_trace_t *trace, const char *path, const char *output, GError **error);
