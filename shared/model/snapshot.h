/* Slurm's state at one instant, independent of Slurm's types and versions. The snapshot owns all
 * memory that it points to. Every string comes from nm_snapshot_intern_string, so equal strings are
 * the same pointer, and an absent or empty one is NULL. A list in a string is comma-separated,
 * with host ranges expanded. Times are Unix seconds. An unset number is 0 unless noted. */
#pragma once

#include "shared/model/job_restriction.h"
#include "shared/model/settings.h"

typedef struct {
    const char *name;
    const char *reservation; /* an active Slurm reservation that would include each new node */
    int64_t tier;            /* PriorityTier */
    int64_t min_nodes;
    int64_t max_nodes;
    int64_t max_time_s;
    int64_t default_time_s;
    int64_t max_cpus_per_node;
    int64_t max_memory_per_node_mib;
    int64_t max_memory_per_cpu_mib; /* MaxMemPerCPU; Slurm adds CPUs to a job that exceeds it */
    bool is_default;
    bool exclusive;
    bool exclusive_user;
    bool has_unmarked_site_nodes; /* an unmanaged node lacks NM_SITE_FEATURE */
    bool has_hidden_nodes;        /* Slurm hides some of its nodes, so the snapshot lacks them */
    bool lacks_managed_nodes;     /* no node has NM_FEATURE, not even a placeholder */

    /* The partition's defaults, for a job that does not request memory or CPUs. */
    int64_t memory_per_node_mib;
    int64_t memory_per_cpu_mib;
    bool all_memory;
    int64_t memory_per_gpu_mib;
    int64_t cpus_per_gpu;
} nm_partition_t;
NM_DECLARE_SCHEMA(partition) /* for a copy that outlives the snapshot */

/* The scope of a Slurm limit of a QOS, an association or a licence. */
typedef enum {
    NM_LIMIT_TOTAL, /* applies to the sum over running jobs */
    NM_LIMIT_PER_JOB,
    NM_LIMIT_PER_NODE,
} nm_slurm_limit_scope_t;

typedef struct {
    const char *name; /* for messages: "MaxJobsPerUser of QOS normal" */
    /* "jobs", "seconds" (the time limit), or a TRES: "cpu", "mem" (MiB), "node", "gres/gpu",
     * "gres/gpu:a100", "license/matlab". A Slurm limit on any other resource is ignored. */
    const char *resource;
    nm_slurm_limit_scope_t scope;
    int64_t max;
    int64_t used;
    bool per_minute; /* a job uses its amount of `resource` times its time limit in minutes */
    bool exhausted;  /* no job that requests the resource may start */
} nm_slurm_limit_t;

/* One of a job's partitions, with the Slurm limits that apply to the job in that partition.
 * Identical jobs should point to the same nm_job_partition_t list. */
typedef struct {
    const nm_partition_t *partition;
    GPtrArray *limits;         /* nm_slurm_limit_t, or NULL */
    const char *denied_reason; /* why Slurm denies the job: "partition p is DOWN" */
} nm_job_partition_t;

/* A job's resource request, before partition defaults. It is compared as bytes, so it must have no
 * padding. */
typedef struct {
    int64_t min_nodes;
    int64_t max_nodes; /* 0 if only the task count limits the node count */
    int64_t tasks;     /* 0 means tasks_per_node tasks, or one task, on each node */
    int64_t tasks_per_node;
    int64_t tasks_per_gpu;
    int64_t cpus_per_task;
    int64_t min_cpus_per_node;
    /* A node needs at least this many threads per core, and the job uses at most this many. */
    int64_t threads_per_core;
    int64_t cpus_per_gpu;

    /* At most one of the three memory_per_* fields is set. If none is set and `flags` lacks
     * NM_ALL_MEMORY, the partition's default memory applies. */
    int64_t memory_per_node_mib;
    int64_t memory_per_cpu_mib;
    int64_t memory_per_gpu_mib;
    int64_t disk_mib;
    int64_t flags;

    /* GRES lists in the syntax of any Slurm version: "gres:gpu:a100:1", "gres/gpu=2", "gpu:1". */
    const char *gres_per_job;
    const char *gres_per_node;
    const char *gres_per_task;

    const char *constraint;
    const char *prefer;
    const char *required_nodes;
    const char *excluded_nodes;
    const char *reservation;
    const char *licenses; /* the requested licences, such as "matlab:2,abaqus" */
} nm_job_request_t;

enum {
    NM_EXCLUSIVE = 1 << 0,
    NM_ALL_MEMORY = 1 << 1,
    NM_SPREAD_JOB = 1 << 2,
    NM_OVERCOMMIT = 1 << 3,           /* the job's tasks on a node all use one task's CPUs */
    NM_CORE_EXCLUSIVE_TASKS = 1 << 4, /* no two tasks of the job share a core */
    NM_CPUS_BY_GPU = 1 << 5,          /* cpus_per_gpu limits the job's CPUs on each node */
    NM_TAKES_EVERY_WEIGHT =
        1 << 6, /* Slurm allocates a node of each Weight that fits, ignoring max_nodes */
    NM_STRICT_TASKS = 1 << 7,   /* every task that Slurm counts requires its own CPUs */
    NM_EXCLUSIVE_USER = 1 << 8, /* nodes are shared only with the same user's jobs */
};

typedef enum {
    NM_JOB_PENDING,
    NM_JOB_RUNNING, /* running, suspended or completing: nodes are allocated */
    NM_JOB_ENDED,
} nm_job_state_t;

typedef struct {
    int64_t id;
    int64_t array_id;
    const char *array_tasks; /* "7" for one task; "1-20:2,25" for the pending tasks */
    int64_t array_max_running;
    int64_t het_id;
    int64_t het_offset;

    nm_job_state_t state;
    int64_t priority;
    int64_t submit_s;
    int64_t eligible_s; /* when the job becomes eligible; may be in the future */
    int64_t start_s;
    int64_t end_s;        /* set after the job ends */
    int64_t time_limit_s; /* 0 if the job has no time limit */

    int64_t uid;
    const char *user;
    const char *account;
    const char *parent_accounts; /* the account's ancestors, nearest first, comma-separated */
    const char *qos;
    nm_job_restriction_t restriction; /* request.constraint has this restriction removed */
    const char *comment;              /* nodemgr's section of the job's AdminComment */

    /* The unmodified values from Slurm's job record, which the worker needs to update the job. No
     * planning decision depends on these fields. */
    struct {
        const char *constraint;
        const char *prefer;
        const char *partitions;
        const char *admin_comment;
    } stored;

    /* The following fields are set for a pending job. */
    nm_job_request_t request;
    /* --time-min, to which Slurm may lower the job's time limit. NM_UNLIMITED if the job must run
     * without a time limit; 0 if time_limit_s is the minimum. */
    int64_t min_time_limit_s;
    GPtrArray *partitions;         /* the job's nm_job_partition_t list */
    const char *ineligible_reason; /* why the job is ineligible, such as "it depends on job 7" */
    const char *slurm_reason;      /* displayed, and never used in a decision */
    bool bad_constraints;          /* Slurm set the job's priority to 0 because no node matched */
    bool requeued;
    bool is_interruption_fatal; /* the job cannot be requeued, or is interactive */

    /* The following fields are set for a running or ended job. `cpus`, `memory_mib` and `gpus` are
     * totals over the job's nodes. */
    const char *nodes;
    int64_t cpus;
    int64_t memory_mib;
    int64_t gpus;
} nm_job_t;

static inline nm_payer_t nm_job_get_payer(const nm_job_t *job)
{
    return (nm_payer_t){job->user, job->account, job->parent_accounts};
}

/* Returns the id that all tasks of JOB's array, or all components of its heterogeneous job, have in
 * common. For any other job, returns JOB's id. */
static inline int64_t nm_job_get_parent_id(const nm_job_t *job)
{
    return job->het_id ?: job->array_id ?: job->id;
}

/* Returns the id that Slurm requeues for JOB. Slurm requeues all components of a heterogeneous job
 * together, but each array task separately. */
static inline int64_t nm_job_get_requeue_id(const nm_job_t *job)
{
    return job->het_id ?: job->id;
}

/* Returns the shortest time limit with which JOB can start, for checks against Slurm limits. */
static inline int64_t nm_job_get_min_time_limit_s(const nm_job_t *job)
{
    return job->min_time_limit_s ?: job->time_limit_s;
}

/* A node whose join script failed registers with this feature, and with the error message as its
 * Comment. */
#define NM_FAILED_FEATURE "nodemgr_failed"
/* The join script drains its node with this reason after an interruption notice. */
#define NM_NOTICE_REASON "spot notice"

typedef struct {
    const char *name;
    const char *features;
    const char *partitions;
    const char *reservation; /* the active reservation that includes this node */
    bool in_maintenance;     /* the node's reservation has the MAINT flag */
    int64_t weight;

    int64_t cpus;
    int64_t threads_per_core;
    int64_t memory_mib;
    int64_t disk_mib;
    const char *gres; /* the node's GRES, such as "gpu:a100:2(S:0-1),fpga:1" */

    int64_t used_cpus;
    int64_t used_memory_mib;
    const char *used_gres;
    int64_t last_busy_s;
    bool owned; /* true if a job with NM_EXCLUSIVE_USER owns the node */
    int64_t owner;

    bool future;
    bool drained; /* true if the node is drained, draining or failing */
    bool down;
    bool invalid; /* registered with fewer resources than declared */
    bool unresponsive;
    bool allocated; /* state is ALLOCATED or MIXED */
    bool completing;
    bool referenced_by_job; /* named in the record of a job that has not ended */
    const char *reason;
    int64_t reason_s;
    const char *comment;
} nm_node_t;

constexpr int NM_DEFAULT_BACKFILL_INTERVAL_S = 30; /* Slurm's default bf_interval */

typedef struct {
    GPtrArray *jobs;
    GPtrArray *nodes; /* in Slurm's order, including placeholder nodes */
    GPtrArray *partitions;

    bool memory_is_scheduled;
    bool pings_disabled; /* true if slurm.conf has SlurmdTimeout=0 */
    bool private_jobs;
    bool private_nodes;
    int64_t backfill_interval_s;
    int64_t controller_started_s;
    int64_t max_node_count; /* MaxNodeCount; 0: no limit */

    GStringChunk *strings;
    GPtrArray *blocks;
    GPtrArray *lists;
} nm_snapshot_t;

nm_snapshot_t *nm_snapshot_new(void);
void nm_snapshot_free(nm_snapshot_t *snapshot); /* SNAPSHOT may be NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_snapshot_t, nm_snapshot_free)

/* These functions return zeroed memory, or an empty list, that is freed with SNAPSHOT. */
nm_job_t *nm_snapshot_add_job(nm_snapshot_t *snapshot);
nm_node_t *nm_snapshot_add_node(nm_snapshot_t *snapshot);
nm_partition_t *nm_snapshot_add_partition(nm_snapshot_t *snapshot);
void *nm_snapshot_alloc_array(nm_snapshot_t *snapshot, size_t size);
GPtrArray *nm_snapshot_alloc_list(nm_snapshot_t *snapshot);

const char *nm_snapshot_intern_string(nm_snapshot_t *snapshot, const char *string);
