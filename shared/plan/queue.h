/* The pending jobs of the cloud partitions, in Slurm's scheduling order. */
#pragma once

#include "shared/base/arena.h"
#include "shared/cluster/cluster_state.h"

typedef struct {
    const nm_job_t *job;
    const GPtrArray *components; /* every nm_job_t of a heterogeneous job, or NULL */
    guint queue_index;           /* 1-based position in the queue */
    nm_rejection_t rejection;    /* set if the job would not start even on a free node */
} nm_queue_entry_t;

typedef struct {
    GArray *entries;           /* nm_queue_entry_t, in Slurm's scheduling order */
    GPtrArray *undelayed_jobs; /* requeued nm_job_t whose requeue delay this pass should cancel */
    int64_t deadline_s;        /* when the next job becomes eligible, or NM_UNLIMITED */
    nm_arena_t *arena;
} nm_queue_t;

/* The result borrows the snapshot of CLUSTER. */
nm_queue_t *nm_build_queue(const nm_cluster_state_t *cluster);
void nm_queue_free(nm_queue_t *queue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_queue_t, nm_queue_free)
