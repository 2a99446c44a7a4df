/* The model of Slurm's node selection that slurm_model.c and power_saving.c use: first fit over an
 * ordered node list, with CPUs allocated in complete cores. It has no code in common with the
 * planner, so a placement bug in the planner is visible in simulations. */
#pragma once

#include "helper/simulate/trace_job.h"
#include "shared/model/settings.h"
#include "shared/model/snapshot.h"

typedef struct {
    nm_node_t node; /* includes the total and allocated CPUs and memory */
    int64_t gpus;
    int64_t used_gpus;
    int job_count;

    /* The fields below are used only by slurm_model.c. */
    bool referenced_by_requeued_job;
    int64_t slurmd_stopped_s; /* time at which slurmd stopped; 0 while it is running */
} nm_simulated_node_t;

/* Sets the CPUs, threads per core, memory and GPUs of NODE from OFFER. */
void nm_placement_init_node(nm_simulated_node_t *node, const nm_offer_t *offer);

/* Returns the number of CPUs that JOB is allocated on NODE. */
int64_t nm_placement_count_job_cpus(const nm_trace_job_t *job, const nm_simulated_node_t *node);

/* Replaces the contents of SELECTED_NODES with the first job->node_count elements of NODES on which
 * JOB fits and which RESTRICTION allows. Returns false if fewer nodes match; SELECTED_NODES then
 * contains those that do. */
bool nm_placement_select_nodes(const nm_trace_job_t *job, const nm_job_restriction_t *restriction,
                               const GPtrArray *nodes, GPtrArray *selected_nodes);

void nm_placement_allocate_resources(nm_simulated_node_t *node, const nm_trace_job_t *job);
void nm_placement_release_resources(nm_simulated_node_t *node, const nm_trace_job_t *job);

/* Returns the cheapest of OFFERS that has a nonzero `max` and at least the per-node resources of
 * JOB, or NULL. */
const nm_offer_t *nm_placement_find_cheapest_offer(const nm_trace_job_t *job,
                                                   const GPtrArray *offers);
