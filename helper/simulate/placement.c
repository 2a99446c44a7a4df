#include "helper/simulate/placement.h"

#include "shared/resources/node_profile.h"

/* Slurm allocates complete cores, so a job's allocation includes the unused threads of its last
 * core. */
static int64_t round_cpus_to_cores(int64_t cpus, int64_t threads_per_core)
{
    if (threads_per_core <= 1)
        return cpus;
    return (cpus + threads_per_core - 1) / threads_per_core * threads_per_core;
}

void nm_placement_init_node(nm_simulated_node_t *node, const nm_offer_t *offer)
{
    node->node.cpus = offer->cpus;
    node->node.threads_per_core = offer->threads_per_core;
    node->node.memory_mib = offer->usable_mib;
    node->gpus = nm_gres_get_count(offer->gres, "gpu", NULL);
}

int64_t nm_placement_count_job_cpus(const nm_trace_job_t *job, const nm_simulated_node_t *node)
{
    return job->exclusive ? MAX(job->cpus, node->node.cpus)
                          : round_cpus_to_cores(job->cpus, node->node.threads_per_core);
}

static bool has_feature(const nm_simulated_node_t *node, const char *feature)
{
    return nm_comma_list_has_item(node->node.features, feature);
}

/* Returns true if NODE's features satisfy the terms that RESTRICTION adds to a job's constraint. */
static bool is_node_allowed(const nm_simulated_node_t *node,
                            const nm_job_restriction_t *restriction)
{
    if (!nm_job_restriction_is_set(restriction) || has_feature(node, NM_SITE_FEATURE))
        return true;
    if (restriction->site_only || (restriction->no_spot && !has_feature(node, "ondemand")))
        return false;
    g_auto(GStrv) sizes = g_strsplit(restriction->sizes ?: "", ",", 0);
    for (char **size = sizes; *size; size++)
        if (has_feature(node, *size))
            return true;
    return !restriction->sizes;
}

static bool can_run_job(const nm_simulated_node_t *node, const nm_trace_job_t *job)
{
    return node->node.used_memory_mib + job->memory_mib <= node->node.memory_mib &&
           node->used_gpus + job->gpus <= node->gpus &&
           node->node.used_cpus + nm_placement_count_job_cpus(job, node) <= node->node.cpus &&
           (!job->feature || has_feature(node, job->feature));
}

bool nm_placement_select_nodes(const nm_trace_job_t *job, const nm_job_restriction_t *restriction,
                               const GPtrArray *nodes, GPtrArray *selected_nodes)
{
    if (selected_nodes->len)
        g_ptr_array_set_size(selected_nodes, 0);
    NM_EACH (nm_simulated_node_t, node, nodes) {
        if (!can_run_job(node, job) || !is_node_allowed(node, restriction))
            continue;
        g_ptr_array_add(selected_nodes, node);
        if (selected_nodes->len == job->node_count)
            return true;
    }
    return false;
}

static void add_usage(nm_simulated_node_t *node, const nm_trace_job_t *job, int sign)
{
    node->job_count += sign;
    node->node.used_cpus += sign * nm_placement_count_job_cpus(job, node);
    node->node.used_memory_mib += sign * job->memory_mib;
    node->used_gpus += sign * job->gpus;
}

void nm_placement_allocate_resources(nm_simulated_node_t *node, const nm_trace_job_t *job)
{
    add_usage(node, job, 1);
}

void nm_placement_release_resources(nm_simulated_node_t *node, const nm_trace_job_t *job)
{
    add_usage(node, job, -1);
}

static bool has_job_resources(const nm_offer_t *offer, const nm_trace_job_t *job)
{
    return round_cpus_to_cores(job->cpus, offer->threads_per_core) <= offer->cpus &&
           job->memory_mib <= offer->usable_mib &&
           (!job->gpus || job->gpus <= nm_gres_get_count(offer->gres, "gpu", NULL));
}

const nm_offer_t *nm_placement_find_cheapest_offer(const nm_trace_job_t *job,
                                                   const GPtrArray *offers)
{
    const nm_offer_t *cheapest = NULL;
    NM_EACH (const nm_offer_t, offer, offers)
        if (offer->max && (!cheapest || offer->price < cheapest->price) &&
            has_job_resources(offer, job))
            cheapest = offer;
    return cheapest;
}
