/* Sums the cost of each run of a job over its nodes, and queues the final cost for slurmdbd. */
#pragma once

#include "helper/ledger/attribution.h"

/* The queue's capacity. On overflow the oldest costs are dropped, but remain in the ledger. */
constexpr int NM_MAX_QUEUED_JOB_COSTS = 50000;
/* The maximum number of queued costs in one nm_fleet_t, oldest first. Only costs in that batch can
 * be acknowledged. */
constexpr int NM_JOB_COST_BATCH_SIZE = 200;

/* One run of a job, identified by `job` and start_s. It is retained while a node's timeline has one
 * of its usages. */
typedef struct {
    char *job;
    int64_t start_s;
    nm_exact_cost_t settled;
    nm_money_t queued_cost; /* the run's last queued cost, or 0 */

    /* The fields below are not stored in the ledger. */
    nm_exact_cost_t unsettled; /* the unsettled cost of the usages whose charge is final */
    int64_t usage_count;
    int64_t final_usage_count;
} nm_job_run_t;
NM_DECLARE_SCHEMA(job_run)

typedef struct nm_job_costs nm_job_costs_t;

/* Borrows RUNS, a list of nm_job_run_t, and QUEUE, a list of nm_job_cost_t with the oldest first.
 */
nm_job_costs_t *nm_job_costs_new(GPtrArray *runs, GPtrArray *queue);
void nm_job_costs_free(nm_job_costs_t *costs);

/* Returns NULL if the run of USAGE is not in COSTS. */
nm_job_run_t *nm_job_costs_find_run(const nm_job_costs_t *costs, const nm_usage_t *usage);
nm_job_run_t *nm_job_costs_add_run(nm_job_costs_t *costs, const nm_usage_t *usage);
/* Frees the runs whose usage_count is 0. */
void nm_job_costs_remove_unused_runs(nm_job_costs_t *costs);

/* Queues RUN's cost under JOB_ID if the charges of all its usages are final, unless JOB_ID is 0 or
 * the cost is within 1 of run->queued_cost. */
void nm_job_costs_queue_final_cost(nm_job_costs_t *costs, nm_job_run_t *run, int64_t job_id);
/* Removes WRITTEN from the queue. Returns true if WRITTEN was queued. */
bool nm_job_costs_acknowledge_cost(nm_job_costs_t *costs, const nm_job_cost_t *written);
