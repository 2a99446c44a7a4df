/* Sets referenced_by_job on the nodes that Slurm's job records reference. A requeued job references
 * its previous nodes while it is COMPLETING. Before Slurm 24.05, if the job left COMPLETING because
 * a node went DOWN, it references them until it starts again. If a referenced node is missing at
 * slurmctld's next restart or reconfigure, the job fails or stays COMPLETING permanently. */
#include "plugin/slurm/free.h"
#include "plugin/snapshot/builder.h"

static void mark_referenced_nodes(GHashTable *nodes_by_name, const char *ranges)
{
    g_autoptr(GPtrArray) names = nm_slurm_expand_hostlist(ranges);
    NM_EACH (const char, name, names) {
        nm_node_t *node = g_hash_table_lookup(nodes_by_name, name);
        if (node)
            node->referenced_by_job = true;
    }
}

void nm_builder_mark_referenced_nodes(const nm_snapshot_builder_t *builder,
                                      GHashTable *nodes_by_name)
{
    g_autoptr(GHashTable) previous_allocations = *builder->allocations;
    *builder->allocations = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (uint32_t i = 0; i < builder->jobs->record_count; i++) {
        const slurm_job_info_t *job = &builder->jobs->job_array[i];
        uint32_t base = job->job_state & JOB_STATE_BASE;
        bool completing = job->job_state & JOB_COMPLETING;
        if (job->nodes && (base < JOB_COMPLETE || completing))
            mark_referenced_nodes(nodes_by_name, job->nodes);

        /* For a COMPLETING job, Slurm lists only the nodes that are still completing. */
        void *id = GUINT_TO_POINTER(NM_JOB_ID(job));
        const char *allocated_nodes =
            base == JOB_RUNNING || base == JOB_SUSPENDED ? job->nodes : NULL;
        if (completing && previous_allocations)
            allocated_nodes = g_hash_table_lookup(previous_allocations, id);
        if (base == JOB_PENDING)
            mark_referenced_nodes(nodes_by_name, allocated_nodes);
        if (allocated_nodes)
            g_hash_table_insert(*builder->allocations, id, g_strdup(allocated_nodes));
    }
}
