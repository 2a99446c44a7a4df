/* The two baselines that a replay is compared with. JOBS must come from
 * nm_trace_fit_jobs_to_offers. */
#pragma once

#include "helper/simulate/replay.h"

/* Models Slurm's power saving, with node Weight ordered by price and no fleet limits. Every
 * SCHEDULE_INTERVAL_S, each new job is placed on the free resources of powered-up nodes; if those
 * are insufficient, nodes of the cheapest offer that fits the job are resumed. A node is suspended
 * after SUSPEND_TIME_S without a job. */
nm_replay_result_t nm_baseline_simulate_power_saving(const nm_replay_options_t *options,
                                                     const GArray *jobs, const GPtrArray *offers);

/* Returns a lower bound on the cost of JOBS: the cost of the cheapest combination of fractional
 * node-hours of OFFERS that provides the total CPU, memory and GPU hours of JOBS. */
double nm_baseline_compute_ideal_cost(const GArray *jobs, const GPtrArray *offers);
