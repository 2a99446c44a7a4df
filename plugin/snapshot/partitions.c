#include "plugin/snapshot/builder.h"

static int64_t find_job_default(nm_slurm_list_t *list, uint16_t type)
{
    g_autoptr(GPtrArray) defaults = nm_slurm_get_list_items(list);
    NM_EACH (const job_defaults_t, entry, defaults)
        if (entry->type == type)
            return NM_OR_ZERO(entry->value);
    return 0;
}

static int64_t get_gpu_default(const partition_info_t *info, const slurm_conf_t *conf,
                               uint16_t type)
{
    int64_t partition_value = find_job_default(info->job_defaults_list, type);
    return partition_value ? partition_value : find_job_default(conf->job_defaults_list, type);
}

/* Slurm stores either a per-node or a per-CPU amount in one field, selected by MEM_PER_CPU. */
static void read_memory(uint64_t partition_value, uint64_t cluster_value, int64_t *per_node,
                        int64_t *per_cpu)
{
    uint64_t memory = partition_value & ~MEM_PER_CPU ? partition_value : cluster_value;
    *(memory & MEM_PER_CPU ? per_cpu : per_node) = memory & ~MEM_PER_CPU;
}

static void read_partition(const nm_snapshot_builder_t *builder, const partition_info_t *info)
{
    const slurm_conf_t *conf = builder->conf;
    uint16_t select_flags = info->cr_type ? info->cr_type : conf->select_type_param;
    nm_partition_t *partition = nm_snapshot_add_partition(builder->snapshot);
    *partition = (nm_partition_t){
        .name = nm_builder_intern_string(builder, info->name),
        .tier = info->priority_tier,
        .min_nodes = NM_OR_ZERO(info->min_nodes),
        .max_nodes = NM_OR_ZERO(info->max_nodes),
        .max_time_s = NM_OR_ZERO(info->max_time) * 60,
        .default_time_s = NM_OR_ZERO(info->default_time) * 60,
        .max_cpus_per_node = NM_OR_ZERO(info->max_cpus_per_node),
        .is_default = info->flags & PART_FLAG_DEFAULT,
        /* Managed nodes are declared with one socket, so allocation by socket is exclusive. */
        .exclusive = !info->max_share || select_flags & NM_SELECT_SOCKET,
        .exclusive_user = info->flags & PART_FLAG_EXCLUSIVE_USER,
        .memory_per_gpu_mib = get_gpu_default(info, conf, JOB_DEF_MEM_PER_GPU),
        .cpus_per_gpu = get_gpu_default(info, conf, JOB_DEF_CPU_PER_GPU),
    };
    read_memory(info->max_mem_per_cpu, conf->max_mem_per_cpu, &partition->max_memory_per_node_mib,
                &partition->max_memory_per_cpu_mib);
    read_memory(info->def_mem_per_cpu, conf->def_mem_per_cpu, &partition->memory_per_node_mib,
                &partition->memory_per_cpu_mib);
    partition->all_memory = !partition->memory_per_node_mib && !partition->memory_per_cpu_mib;
}

void nm_builder_read_partitions(const nm_snapshot_builder_t *builder)
{
    for (uint32_t i = 0; i < builder->partitions->record_count; i++)
        read_partition(builder, &builder->partitions->partition_array[i]);
}
