/* Times one nm_step for a long queue and a large fleet. Jobs are read cyclically from TRACE.
 * Usage: step_scale SIZES TRACE PENDING_JOBS NODES */
#include "helper/simulate/simulation.h"
#include "helper/simulate/trace.h"

#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

static nm_trace_job_t get_trace_job(const nm_trace_t *trace, int64_t index)
{
    nm_trace_job_t job_spec = g_array_index(trace->jobs, nm_trace_job_t, index % trace->jobs->len);
    job_spec.runtime_s = G_MAXINT;
    return job_spec;
}

/* Adds a node of the cheapest size that fits JOB_SPEC, with that job running on it. */
static void add_node(nm_slurm_model_t *slurm, nm_fleet_t *fleet, const nm_settings_t *settings,
                     nm_trace_job_t job_spec)
{
    const nm_offer_t *offer = nm_placement_find_cheapest_offer(&job_spec, settings->offers);
    nm_instance_t *instance = nm_instance_new();
    instance->id = fleet->instances->len + 1;
    instance->name = g_strdup_printf("%s-i%" PRId64, settings->prefix, instance->id);
    instance->offer = g_strdup(offer->id);
    instance->size = g_strdup(offer->size);
    instance->provider = g_strdup(offer->provider);
    instance->price = offer->price;
    instance->state = NM_BUSY;
    g_ptr_array_add(fleet->instances, instance);

    nm_simulated_node_t *node = nm_slurm_model_register_node(slurm, instance->name, offer);
    node->node.drained = false;
    nm_slurm_model_submit_job(slurm, &job_spec);
    nm_slurm_model_advance_clock(slurm, slurm->now_s);
    node->node.drained = true;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(nm_config_t) config =
        argc == 5 ? nm_config_load_source(&(nm_config_source_t){.sizes_path = argv[1]}, &error)
                  : NULL;
    g_autoptr(nm_trace_t) trace = config ? nm_trace_read_file(argv[2], &error) : NULL;
    if (!trace) {
        fprintf(stderr, "%s\n", error ? error->message : "give SIZES TRACE PENDING_JOBS NODES");
        return NM_ERROR_INPUT;
    }
    nm_trace_fit_jobs_to_offers(trace, config->settings->offers);

    g_autoptr(nm_slurm_model_t) slurm = nm_slurm_model_new("cloud", NM_SIMULATION_START_S);
    g_autoptr(nm_fleet_t) fleet = nm_fleet_new();
    fleet->initial_sync_done = true;
    fleet->usage_through_s = NM_SIMULATION_START_S + 1;
    for (int64_t i = 0; i < g_ascii_strtoll(argv[4], NULL, 10); i++)
        add_node(slurm, fleet, config->settings, get_trace_job(trace, i));
    for (int64_t i = 0; i < g_ascii_strtoll(argv[3], NULL, 10); i++) {
        nm_trace_job_t job_spec = get_trace_job(trace, i);
        nm_slurm_model_submit_job(slurm, &job_spec);
    }

    clock_t started = clock();
    g_autoptr(nm_actions_t) actions =
        nm_step(slurm->snapshot, fleet, config->settings, NM_SIMULATION_START_S + 60);
    double seconds = (double)(clock() - started) / CLOCKS_PER_SEC;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"seconds\": %.3f, \"peak_mb\": %.0f, \"running\": %u, \"pending\": %u, \"launches\": "
           "%u}\n",
           seconds, (double)usage.ru_maxrss * 1024 / 1e6, slurm->running->len, slurm->pending->len,
           actions->fleet_update->launches->len);
    return 0;
}
