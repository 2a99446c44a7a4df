/* The job description that trace readers produce and the simulated policies run. */
#pragma once

#include <stdint.h>

/* cpus, memory_mib and gpus are per node. */
typedef struct {
    int64_t submit_s;
    int64_t runtime_s;    /* not part of the snapshot that nm_step reads */
    int64_t time_limit_s; /* 0 for no time limit */
    int64_t priority;
    int64_t node_count; /* 0 if unspecified; the Slurm model then uses 1 */
    int64_t cpus;
    int64_t memory_mib;
    int64_t gpus;
    bool exclusive;
    const char *feature; /* required node feature, or NULL */
    const char *user;    /* user name, or NULL */
    const char *account; /* account name, or NULL */
    bool no_requeue;     /* the job fails if one of its nodes fails */
} nm_trace_job_t;
