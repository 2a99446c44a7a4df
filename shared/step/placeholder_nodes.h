/* Placeholder nodes are hidden FUTURE nodes that make sbatch accept the jobs that the sizes could
 * run. Each set of partitions has two classes of them. The wide class has at least the cores and
 * memory of every size. The narrow class has the minimum cores and memory of the sizes; without it,
 * Slurm's per-CPU and per-node limits would reject --exclusive and --mem=0. */
#pragma once

#include "shared/model/snapshot.h"

/* Appends to SLURM_UPDATES the creation of missing placeholder nodes, and the deletion of outdated
 * ones once their replacements exist or would exceed MaxNodeCount. Returns whether SNAPSHOT already
 * has every placeholder node. */
bool nm_repair_placeholder_nodes(const nm_snapshot_t *snapshot, const nm_settings_t *settings,
                                 GPtrArray *slurm_updates);
