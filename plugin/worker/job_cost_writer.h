/* Writes the costs of ended jobs to their AdminComment in slurmdbd. */
#pragma once

#include "plugin/slurm/libslurm.h"
#include "shared/model/report.h"

/* The caller must zero-initialize nm_job_cost_writer_t. */
typedef struct {
    GHashTable *attempts; /* job id -> attempt_t, for the costs that the fleet still lists */
    int64_t next_batch_us;
} nm_job_cost_writer_t;

/* Applies a rate-limited batch of the NM_SLURM_WRITE_JOB_COST updates in UPDATES, for the jobs in
 * WRITER's `attempts`, which nm_job_cost_writer_acknowledge_costs fills. If the cluster has no
 * slurmdbd, only marks those attempts finished. */
bool nm_job_cost_writer_write_costs(nm_job_cost_writer_t *writer, const slurm_conf_t *conf,
                                    const GPtrArray *updates, GError **error);

/* Rebuilds WRITER's `attempts` from FLEET's job_costs, and adds to REPORT's written_job_costs each
 * cost whose attempt is finished: written, timed out, or skipped because there is no slurmdbd. */
void nm_job_cost_writer_acknowledge_costs(nm_job_cost_writer_t *writer, const nm_fleet_t *fleet,
                                          nm_report_t *report);
void nm_job_cost_writer_clear(nm_job_cost_writer_t *writer);
