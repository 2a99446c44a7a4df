/* The injected faults. A persistent fault lasts until the next injection of the same fault. */
#include "shared/base/containers.h"
#include "tests/faults/fault_simulation.h"

static void draw_job_owner(fault_run_t *run, nm_trace_job_t *spec)
{
    spec->user = (const char *[]){"alice", "bob", "carol"}[draw_policy_integer(run, 0, 2)];
    spec->account = (const char *[]){"lab", "group", "guest"}[draw_policy_integer(run, 0, 2)];
}

void submit_random_jobs(fault_run_t *run)
{
    static const nm_trace_job_t specs[] = {
        {.cpus = 1, .memory_mib = 1000},
        {.cpus = 2, .memory_mib = 7000},
        {.cpus = 2, .memory_mib = 2000, .exclusive = true},
        {.cpus = 6, .memory_mib = 20000},
        {.cpus = 20, .memory_mib = 9000},
        {.cpus = 2, .memory_mib = 4000, .gpus = 1},
        {.cpus = 2, .memory_mib = 1000, .node_count = 2},
        {.cpus = 8, .memory_mib = 1000, .node_count = MAX_JOB_NODES},
    };
    nm_trace_job_t spec = specs[draw_integer(run, 0, G_N_ELEMENTS(specs) - 1)];
    spec.priority = draw_integer(run, 1, 3);
    spec.time_limit_s = draw_boolean(run, 0.5) ? 600 : 0;
    spec.no_requeue = draw_policy_boolean(run, 0.2);
    draw_job_owner(run, &spec);
    /* Only jobs that run for their full time limit can exhaust a budget. */
    bool uses_time_limit = has_budget(&run->parameters) && draw_policy_boolean(run, 0.7);
    for (int job_count = draw_integer(run, 1, spec.cpus > 2 ? 2 : 5); job_count > 0; job_count--) {
        spec.runtime_s = draw_integer(run, 1, 300);
        if (uses_time_limit)
            spec.time_limit_s = spec.runtime_s = (spec.runtime_s / 60 + 1) * 60;
        nm_slurm_model_submit_job(run->simulation->slurm, &spec);
    }
    fault_run_log_event(run, "submit", "up to job %d: %d x %d CPUs for %s in %s",
                        (int)run->simulation->slurm->last_job_id, (int)MAX(spec.node_count, 1),
                        (int)spec.cpus, spec.user, spec.account);
}

/* Submits a job that stays pending permanently. */
static void submit_unrunnable_job(fault_run_t *run)
{
    static const nm_trace_job_t specs[] = {
        {.cpus = MAX_SIZE_CPUS + 1, .memory_mib = 1000},
        {.cpus = 1, .memory_mib = 1000, .node_count = MAX_FLEET_NODES + 1},
        {.cpus = 6, .memory_mib = 1000, .node_count = MAX_FLEET_NODES + 1},
        {.cpus = 1, .memory_mib = BLOCKED_JOB_MEMORY_MIB},
        {.cpus = 6, .memory_mib = BLOCKED_JOB_MEMORY_MIB, .node_count = 2},
    };
    nm_trace_job_t spec = specs[run->seed % G_N_ELEMENTS(specs)];
    spec.priority = draw_integer(run, 1, 3);
    /* Always use the same user, so that the unrunnable jobs share one job backoff and the fleet is
     * quiescent between retries. */
    spec.user = "bob";
    spec.account = "group";
    nm_slurm_model_submit_job(run->simulation->slurm, &spec);
}

static void *pick_random_element(fault_run_t *run, const GPtrArray *array)
{
    return array->len ? array->pdata[draw_integer(run, 0, (int)array->len - 1)] : NULL;
}

/* Picks a random machine and returns its node name. Returns NULL if there is no machine, or if the
 * picked machine is unmanaged or has not booted. */
static char *pick_booted_node_name(fault_run_t *run)
{
    const nm_vm_t *vm = pick_random_element(run, run->simulation->cloud->vms);
    return vm && vm->booted && is_managed_vm(run, vm) ? nm_simulation_format_node_name(vm) : NULL;
}

static double draw_fault_probability(fault_run_t *run)
{
    return draw_boolean(run, 0.5) ? g_rand_double(run->random) * 0.6 : 0;
}

static void cancel_job(fault_run_t *run)
{
    const nm_job_t *job = pick_random_element(run, run->simulation->slurm->pending);
    if (job)
        nm_slurm_model_cancel_job(run->simulation->slurm, job->id);
}

static void fail_calls(fault_run_t *run)
{
    nm_cloud_fault_t fault = draw_integer(run, 0, NM_FAULT_COUNT - 1);
    run->simulation->cloud->forced_faults[fault] = draw_integer(run, 1, 4);
    run->simulation->cloud->fault_probability[fault] = draw_fault_probability(run);
}

static void fail_listings(fault_run_t *run)
{
    run->simulation->cloud->fault_probability[NM_FAULT_FAILED_LIST] = draw_boolean(run, 0.4);
}

static void set_reply_loss_probability(fault_run_t *run)
{
    run->simulation->cloud->fault_probability[NM_FAULT_LOST_REPLY] = draw_fault_probability(run);
}

static void delay_replies(fault_run_t *run)
{
    run->simulation->cloud->call_latency_s = draw_integer(run, 0, 20);
}

/* Draws a new listing delay. If the delay increases, subtracts the increase from each machine's
 * created_s, so that a machine that was already listed stays listed. */
static void delay_listings(fault_run_t *run)
{
    nm_fake_cloud_t *cloud = run->simulation->cloud;
    int64_t lag_s = draw_integer(run, 0, cloud->driver.list_lag_s);
    NM_EACH (nm_vm_t, vm, cloud->vms)
        vm->created_s -= MAX(lag_s - cloud->listing_delay_s, 0);
    cloud->listing_delay_s = lag_s;
}

static void limit_capacity(fault_run_t *run)
{
    const nm_offer_t *offer = pick_random_element(run, run->config->settings->offers);
    nm_fake_cloud_set_capacity(run->simulation->cloud, offer->id, NULL, draw_integer(run, 0, 2));
    run->simulation->cloud->quota_cpus =
        draw_boolean(run, 0.3) ? draw_integer(run, 4, 40) : NM_UNLIMITED;
}

static void interrupt_machine(fault_run_t *run)
{
    static const nm_machine_state_t final_states[] = {NM_MACHINE_DESTROYED, NM_MACHINE_STOPPED,
                                                      NM_MACHINE_FAILED};
    nm_vm_t *vm = pick_random_element(run, run->simulation->cloud->vms);
    if (!vm || !is_managed_vm(run, vm) || vm->machine->state > NM_MACHINE_RUNNING)
        return;
    fault_run_log_event(run, "spot loss", "%s", vm->machine->id);
    if (draw_boolean(run, 0.3))
        vm->machine->interruption_notified = true;
    else
        nm_fake_cloud_set_vm_state(run->simulation->cloud, vm,
                                   final_states[draw_integer(run, 0, 2)]);
}

static void ignore_response([[maybe_unused]] GPtrArray *machines, const GError *, void *)
{
}

/* Creates another cluster's machine, which joins this Slurm with nodemgr's prefix and feature. */
static void add_unmanaged_machine(fault_run_t *run)
{
    nm_fake_cloud_t *cloud = run->simulation->cloud;
    if (cloud->quota_cpus != NM_UNLIMITED || run->unmanaged_machine_count++ > 2)
        return;
    g_autofree char *token = g_strdup_printf("unmanaged%d", (int)cloud->created_vm_count);
    nm_create_request_t request = {token, run->config->settings->offers->pdata[0], .count = 1,
                                   .prefix = run->config->settings->prefix};
    nm_provider_t *provider = nm_fake_cloud_open_provider(cloud, "unmanaged");
    run->real_driver.create(provider, &request, ignore_response, NULL);
    provider->driver->close(provider);
}

static void restart_slurmd(fault_run_t *run)
{
    g_autofree char *name = pick_booted_node_name(run);
    if (name && !run->network_partitioned)
        nm_slurm_model_register_node(run->simulation->slurm, name,
                                     fault_run_find_vm(run, name)->offer);
}

static void set_network_partition(fault_run_t *run, bool partitioned)
{
    run->network_partitioned = partitioned;
    NM_EACH (const nm_node_t, node, run->simulation->slurm->snapshot->nodes) {
        const nm_vm_t *vm = fault_run_find_vm(run, node->name);
        if (vm && vm->booted && partitioned)
            nm_slurm_model_stop_slurmd(run->simulation->slurm, node->name);
        else if (vm && vm->booted)
            nm_slurm_model_register_node(run->simulation->slurm, node->name, vm->offer);
    }
}

static void partition_network(fault_run_t *run)
{
    set_network_partition(run, draw_boolean(run, 0.3));
}

static void update_node_externally(fault_run_t *run)
{
    g_autofree char *name = pick_booted_node_name(run);
    nm_slurm_update_t update = {
        draw_boolean(run, 0.5) ? NM_SLURM_DRAIN : NM_SLURM_DELETE, name, "admin", 0, {}};
    nm_slurm_model_apply_update(run->simulation->slurm, &update);
    run->simulation->slurm->change_count++;
}

static void set_requeue_references(fault_run_t *run, double probability)
{
    NM_EACH (nm_simulated_node_t, node, run->simulation->slurm->snapshot->nodes)
        nm_slurm_model_set_requeue_reference(run->simulation->slurm, node,
                                             draw_boolean(run, probability));
}

static void randomize_requeue_references(fault_run_t *run)
{
    set_requeue_references(run, draw_fault_probability(run));
}

static void run_admin_command(fault_run_t *run)
{
    nm_reconciler_t *reconciler = run->simulation->reconciler;
    g_autofree char *name = pick_booted_node_name(run);
    g_autoptr(nm_hold_t) hold = nm_hold_new();
    g_autoptr(nm_bundle_t) bundle = nm_bundle_new();
    hold->name = g_strdup("hold");
    hold->until_s = run->simulation->now_s + 200;
    bundle->count = bundle->cpus = 2;
    g_ptr_array_add(hold->bundles, nm_bundle_copy(bundle));
    if (reconciler && draw_boolean(run, 0.5))
        g_free(nm_reconciler_retire_node(reconciler, &(nm_query_t){.name = name}, NULL));
    else if (reconciler)
        g_free(nm_reconciler_add_hold(reconciler, hold, NULL));
}

static void change_fleet_limits(fault_run_t *run)
{
    config_parameters_t *parameters = &run->parameters;
    parameters->max_nodes = draw_integer(run, 6, MAX_FLEET_NODES);
    parameters->max_price = parameters->max_price ? draw_integer(run, 3, 6) : 0;
    parameters->medium_max = draw_integer(run, MAX_JOB_NODES, 8);
    fault_run_load_config(run);
}

static void change_sizes(fault_run_t *run)
{
    config_parameters_t *parameters = &run->parameters;
    int change = draw_integer(run, 0, 5);
    parameters->image_version += change == 0;
    parameters->stop_when_idle ^= change == 1;
    parameters->has_extra_size ^= change == 2;
    parameters->small_min = change == 3 ? draw_integer(run, 0, 2) : parameters->small_min;
    parameters->small_price_cents =
        change == 4 ? draw_integer(run, 10, 15) : parameters->small_price_cents;
    parameters->has_new_prefix ^= change == 5;
    run->price_changed |= change == 4;
    fault_run_load_config(run);
}

static void drop_messages(fault_run_t *run)
{
    run->drop_probability = draw_fault_probability(run);
}

static void stall_plugin(fault_run_t *run)
{
    run->stall_probability = draw_fault_probability(run);
}

static void replay_update(fault_run_t *run)
{
    pending_update_t *pending = pick_random_element(run, run->recent_updates);
    if (pending)
        interceptors_deliver_update(pending);
}

static void enable_excess_launches(fault_run_t *run)
{
    run->excess_launch_probability = draw_fault_probability(run) / 10;
}

static void crash_controller(fault_run_t *run)
{
    run->stalled_update = NULL;
    run->simulation->plugin_stopped = draw_boolean(run, 0.3);
    run->simulation->pass_due_s = run->simulation->now_s;
    run->simulation->slurm->snapshot->controller_started_s = run->simulation->now_s;
}

static void crash_helper(fault_run_t *run)
{
    if (draw_boolean(run, 0.3))
        nm_simulation_stop_helper(run->simulation);
    else
        run->effects_until_crash = draw_integer(run, 0, 10);
}

static void randomize_disk_full_state(fault_run_t *run)
{
    run->disk_full = draw_boolean(run, 0.3);
}

static void inject_ledger_loss(fault_run_t *run)
{
    if (draw_boolean(run, 0.7))
        return;
    nm_simulation_stop_helper(run->simulation);
    fault_run_log_event(run, "ledger lost", "and quarantined");
    run->is_ledger_lost = true;
    g_assert_true(nm_ledger_quarantine_file(run->ledger, NULL));
}

static void step_clock(fault_run_t *run)
{
    run->simulation->clock_skew_s = draw_boolean(run, 0.5) ? draw_integer(run, -4000, 4000) : 0;
    run->simulation->pass_due_s = run->simulation->now_s;
    fault_run_log_event(run, "clock", "is off by %d s", (int)run->simulation->clock_skew_s);
}

// clang-format off
#define FAULT(function) {#function, function}
static const struct {
    const char *name;
    void (*inject)(fault_run_t *run);
} faults[] = {
    FAULT(cancel_job), FAULT(fail_calls), FAULT(fail_listings), FAULT(set_reply_loss_probability),
    FAULT(delay_replies), FAULT(delay_listings), FAULT(limit_capacity), FAULT(interrupt_machine),
    FAULT(add_unmanaged_machine), FAULT(restart_slurmd), FAULT(partition_network), FAULT(update_node_externally), FAULT(run_admin_command),
    FAULT(change_fleet_limits), FAULT(change_sizes), FAULT(drop_messages), FAULT(stall_plugin),
    FAULT(replay_update), FAULT(enable_excess_launches), FAULT(crash_controller), FAULT(crash_helper),
    FAULT(randomize_disk_full_state), FAULT(inject_ledger_loss), FAULT(step_clock), FAULT(submit_unrunnable_job),
    FAULT(randomize_requeue_references),
};
// clang-format on

const char *get_fault_name(size_t fault_index)
{
    return fault_index < G_N_ELEMENTS(faults) ? faults[fault_index].name : NULL;
}

void inject_faults(fault_run_t *run, guint64 enabled_faults)
{
    if ((run->helper_crashed || !run->simulation->reconciler) && draw_boolean(run, 0.7)) {
        fault_run_log_event(run, "helper start", "after a crash");
        fault_run_start_helper(run);
    }
    for (size_t fault_index = 0; fault_index < G_N_ELEMENTS(faults); fault_index++) {
        if (enabled_faults >> fault_index & 1 && draw_boolean(run, 0.1)) {
            fault_run_log_event(run, faults[fault_index].name, "injected");
            faults[fault_index].inject(run);
        }
    }
}

void clear_faults(fault_run_t *run)
{
    fault_run_log_event(run, "recovery", "all faults cleared");
    nm_simulation_t *simulation = run->simulation;
    nm_fake_cloud_t *cloud = simulation->cloud;
    memset(cloud->forced_faults, 0, sizeof cloud->forced_faults);
    memset(cloud->fault_probability, 0, sizeof cloud->fault_probability);
    g_hash_table_remove_all(cloud->capacities);
    cloud->quota_cpus = NM_UNLIMITED;
    run->drop_probability = run->stall_probability = run->excess_launch_probability = 0;
    run->disk_full = simulation->plugin_stopped = false;
    run->effects_until_crash = -1;
    simulation->clock_skew_s = 0;
    simulation->pass_due_s = simulation->now_s;
    set_network_partition(run, false);
    set_requeue_references(run, 0);
    if (run->helper_crashed || !simulation->reconciler)
        fault_run_start_helper(run);
}
