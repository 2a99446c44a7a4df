/* A model of slurmctld in simulated time. It starts each job, in priority order, on the nodes of
 * lowest weight that have enough free resources and that the job's restriction allows. nodemgr
 * changes the model's state only through nm_slurm_model_apply_update.
 *
 * A job queued behind a blocked job waits for the next backfill cycle, which reserves no resources
 * for the blocked job. Slurm limits, reservations and placeholder nodes are not modelled. */
#pragma once

#include "helper/simulate/placement.h"
#include "shared/step/step.h"

typedef struct {
    nm_job_t job;
    nm_trace_job_t spec;
    GPtrArray *nodes; /* nm_simulated_node_t; NULL unless the job is running */
    int64_t requeue_count;
    struct nm_job_class *job_class; /* shared by jobs with the same job_class_key_t */
} nm_simulated_job_t;

typedef struct {
    /* Settings, which the caller may change at any time. The callbacks are optional. */
    int64_t backfill_interval_s;
    int64_t slurmd_timeout_s; /* delay until a node without slurmd is set DOWN */
    /* If not 0, a job that submit_hook restricts to site_only is deferred: it enters `pending` and
     * `snapshot` only once fewer than max_blocked_jobs_per_class pending jobs of its job_class are
     * site_only. This bounds the run time of a pass. Must be 0 if the model has site nodes. */
    guint max_blocked_jobs_per_class;
    /* Returning true keeps JOB pending, which models a Slurm limit that nm_step does not model. */
    bool (*is_job_blocked)(const nm_simulated_job_t *job, void *data);
    void (*on_job_start)(const nm_simulated_job_t *job, void *data);
    void (*on_job_end)(const nm_simulated_job_t *job, void *data);
    void *data;

    /* The submit hook, or NULL. Returns the restriction of JOB, which is not yet queued. */
    nm_job_restriction_t (*submit_hook)(const nm_job_t *job, void *submit_hook_data);
    void *submit_hook_data;

    /* Simulation results, for the caller to read. */
    /* Always up to date. Its jobs are nm_simulated_job_t, and its nodes are nm_simulated_node_t. */
    nm_snapshot_t *snapshot;
    GPtrArray *pending; /* the pending jobs, in priority order */
    GPtrArray *running;
    int64_t deferred_job_count;
    int64_t finished_job_count;
    int64_t requeued_job_count;
    int64_t killed_job_count; /* jobs that lost a node set DOWN while its slurmd was running */
    int64_t failed_job_count; /* jobs with no_requeue that lost a node */
    int64_t job_update_count; /* job restriction updates applied after submission */
    int64_t change_count;

    /* The fields below are private to the Slurm model's implementation. */
    int64_t now_s;
    int64_t last_job_id;
    int64_t schedule_due_s; /* time of the next main scheduling cycle */
    int64_t backfill_due_s;
    GPtrArray *job_partitions;
    GHashTable *nodes_by_name;
    GHashTable *parent_accounts; /* account -> its ancestors, as in nm_payer_t */
    GHashTable *uids;            /* user -> uid */
    GHashTable *job_classes_by_key;
    GPtrArray *job_classes;
    int64_t site_node_count;
} nm_slurm_model_t;

/* PARTITION names the only partition. */
nm_slurm_model_t *nm_slurm_model_new(const char *partition, int64_t now_s);
void nm_slurm_model_free(nm_slurm_model_t *slurm); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_slurm_model_t, nm_slurm_model_free)

/* Makes ACCOUNT a child of PARENT for later submissions. If PARENT has a parent of its own, add
 * PARENT before ACCOUNT. */
void nm_slurm_model_add_account(nm_slurm_model_t *slurm, const char *account, const char *parent);

/* Submits a job at the current time, ignoring spec->submit_s. Returns its id; ids start at 1. */
int64_t nm_slurm_model_submit_job(nm_slurm_model_t *slurm, const nm_trace_job_t *spec);
void nm_slurm_model_cancel_job(nm_slurm_model_t *slurm, int64_t id);
/* Returns NULL if ID is unknown or the job has been purged. */
nm_simulated_job_t *nm_slurm_model_find_job(const nm_slurm_model_t *slurm, int64_t id);
void nm_slurm_model_purge_ended_jobs(nm_slurm_model_t *slurm, int64_t before_s);

/* Moves deferred jobs to `pending` until each job class has max_blocked_jobs_per_class pending
 * site_only jobs. Call before each pass. */
void nm_slurm_model_enqueue_deferred_jobs(nm_slurm_model_t *slurm);

/* Registers the slurmd of the node NAME. A new node is drained and has the resources of OFFER; the
 * caller may modify the returned node to model a machine that differs from its offer. */
nm_simulated_node_t *nm_slurm_model_register_node(nm_slurm_model_t *slurm, const char *name,
                                                  const nm_offer_t *offer);
/* Adds a schedulable site node that has the resources of OFFER and the feature NM_SITE_FEATURE. */
nm_simulated_node_t *nm_slurm_model_add_site_node(nm_slurm_model_t *slurm, const char *name,
                                                  const nm_offer_t *offer);
void nm_slurm_model_stop_slurmd(nm_slurm_model_t *slurm, const char *name);
/* Returns NULL if no node has NAME. */
nm_simulated_node_t *nm_slurm_model_find_node(const nm_slurm_model_t *slurm, const char *name);

/* Sets whether the record of a requeued job references NODE. */
void nm_slurm_model_set_requeue_reference(nm_slurm_model_t *slurm, nm_simulated_node_t *node,
                                          bool is_referenced);

/* Applies UPDATE. Returns false if its operation cannot affect scheduling: a job comment, a job
 * cost, or an operation on placeholder nodes. */
bool nm_slurm_model_apply_update(nm_slurm_model_t *slurm, const nm_slurm_update_t *update);

/* Processes the node timeouts, job completions and scheduling cycles that are due by NOW_S. */
void nm_slurm_model_advance_clock(nm_slurm_model_t *slurm, int64_t now_s);
/* Returns NM_UNLIMITED if no event is scheduled. */
int64_t nm_slurm_model_get_next_event_s(const nm_slurm_model_t *slurm);
