#include "helper/simulate/simulation.h"

constexpr int DETECTION_DELAY_S = 1; /* delay from a change in Slurm to the next pass */
constexpr int MAX_PASSES_PER_S = 4;
constexpr int ALLOWANCE_LIFETIME_S = 60;
constexpr int MIN_JOB_AGE_S = 300; /* MinJobAge: how long Slurm keeps the record of an ended job */

char *nm_simulation_format_node_name(const nm_vm_t *vm)
{
    return g_strconcat(vm->machine->prefix, "-", vm->machine->id, NULL);
}

static void on_vm_boot(const nm_vm_t *vm, void *data)
{
    nm_simulation_t *simulation = data;
    g_autofree char *name = nm_simulation_format_node_name(vm);
    nm_simulated_node_t *node = nm_slurm_model_register_node(simulation->slurm, name, vm->offer);
    if (simulation->on_node_join)
        simulation->on_node_join(simulation, node, vm);
}

static void on_vm_halt(const nm_vm_t *vm, void *data)
{
    nm_simulation_t *simulation = data;
    g_autofree char *name = nm_simulation_format_node_name(vm);
    nm_slurm_model_stop_slurmd(simulation->slurm, name);
}

static int64_t get_skewed_time_s(void *data)
{
    const nm_simulation_t *simulation = data;
    return simulation->now_s + simulation->clock_skew_s;
}

static int64_t get_clock_skew_s(void *data)
{
    return ((nm_simulation_t *)data)->clock_skew_s;
}

static int64_t remove_clock_skew(const nm_simulation_t *simulation, int64_t time_s)
{
    return time_s == NM_UNLIMITED ? time_s : time_s - simulation->clock_skew_s;
}

static nm_provider_t *open_provider([[maybe_unused]] const char *name,
                                    [[maybe_unused]] const char *driver,
                                    [[maybe_unused]] json_object *options, const char *cluster,
                                    void *data, GError **)
{
    return nm_fake_cloud_open_provider(((nm_simulation_t *)data)->cloud, cluster);
}

static void forward_event(const nm_event_t *event, void *data)
{
    nm_simulation_t *simulation = data;
    if (simulation->on_event)
        simulation->on_event(simulation, event);
}

static void request_reconciler_run(void *data)
{
    nm_simulation_t *simulation = data;
    simulation->reconciler_due_s = simulation->now_s;
}

static void process_due_events(nm_simulation_t *simulation);

static bool can_run_pass(const nm_simulation_t *simulation)
{
    return simulation->reconciler && !simulation->plugin_stopped;
}

static bool is_allowance_outdated(const nm_simulation_t *simulation)
{
    return simulation->now_s >= simulation->allowance_published_s + ALLOWANCE_LIFETIME_S;
}

static nm_job_restriction_t run_submit_hook(const nm_job_t *job, void *data)
{
    nm_simulation_t *simulation = data;
    /* In production, the worker's periodic passes renew the budget allowance. The simulation
     * instead runs a pass when a job is submitted and the allowance has reached
     * ALLOWANCE_LIFETIME_S. */
    if (simulation->config->settings->budgets->len && can_run_pass(simulation) &&
        is_allowance_outdated(simulation)) {
        simulation->pass_due_s = simulation->now_s;
        process_due_events(simulation);
    }
    if (!can_run_pass(simulation) || is_allowance_outdated(simulation))
        nm_submit_admission_expire_allowance(simulation->admission);
    nm_submitted_job_t submitted = {.request = job->request,
                                    .payer = nm_job_get_payer(job),
                                    .time_limit_s = job->time_limit_s,
                                    .is_interruption_fatal = job->is_interruption_fatal};
    return nm_submit_admission_decide_job_restriction(simulation->admission, &submitted, job->id,
                                                      NULL);
}

nm_simulation_t *nm_simulation_new(const nm_config_t *config, guint32 seed)
{
    const nm_partition_policy_t *partition = config->settings->partitions->pdata[0];
    nm_simulation_t *simulation = g_new0(nm_simulation_t, 1);
    simulation->config = config;
    simulation->now_s = NM_SIMULATION_START_S;
    simulation->slurm = nm_slurm_model_new(partition->name, simulation->now_s);
    simulation->slurm->submit_hook = run_submit_hook;
    simulation->slurm->submit_hook_data = simulation;
    simulation->admission = nm_submit_admission_new();
    simulation->cloud = nm_fake_cloud_new("i", simulation->now_s, seed);
    simulation->cloud->on_boot = on_vm_boot;
    simulation->cloud->on_halt = on_vm_halt;
    simulation->cloud->data = simulation;
    return simulation;
}

void nm_simulation_free(nm_simulation_t *simulation)
{
    if (!simulation)
        return;
    nm_reconciler_free(simulation->reconciler);
    nm_fake_cloud_free(simulation->cloud);
    nm_slurm_model_free(simulation->slurm);
    nm_submit_admission_free(simulation->admission);
    g_free(simulation);
}

bool nm_simulation_start_helper(nm_simulation_t *simulation, nm_ledger_t *ledger, GError **error)
{
    nm_reconciler_hooks_t hooks = {.get_time_s = get_skewed_time_s,
                                   .open_provider = open_provider,
                                   .get_clock_offset_s = get_clock_skew_s,
                                   .request_run = request_reconciler_run,
                                   .log_event = forward_event,
                                   .data = simulation};
    nm_simulation_stop_helper(simulation);
    simulation->reconciler = nm_reconciler_new(&hooks, simulation->config, ledger, error);
    simulation->reconciler_due_s = simulation->pass_due_s = simulation->now_s;
    return simulation->reconciler;
}

void nm_simulation_stop_helper(nm_simulation_t *simulation)
{
    g_clear_pointer(&simulation->reconciler, nm_reconciler_free);
    nm_submit_admission_expire_allowance(simulation->admission);
}

void nm_simulation_reload_config(nm_simulation_t *simulation, const nm_config_t *config)
{
    simulation->config = config;
    if (simulation->reconciler)
        nm_reconciler_set_config(simulation->reconciler, config);
}

static void schedule_delayed_pass(nm_simulation_t *simulation)
{
    simulation->pass_due_s = MIN(simulation->pass_due_s, simulation->now_s + DETECTION_DELAY_S);
}

/* Returns whether simulation->should_drop injects a fault at FAULT_POINT, and if so schedules
 * another pass within DETECTION_DELAY_S. */
static bool inject_fault(nm_simulation_t *simulation, nm_fault_point_t fault_point)
{
    bool is_dropped = simulation->should_drop && simulation->should_drop(simulation, fault_point);
    if (is_dropped)
        schedule_delayed_pass(simulation);
    return is_dropped;
}

/* Applies UPDATES to the Slurm model. As in the worker, once an NM_SLURM_RESTRICT_JOB update fails,
 * later NM_SLURM_RELAX_JOB and NM_SLURM_RESUME updates are skipped, because they would allow a job
 * to start. */
static void apply_slurm_updates(nm_simulation_t *simulation, const GPtrArray *updates)
{
    bool has_failed_restriction = false;
    NM_EACH (const nm_slurm_update_t, update, updates) {
        nm_slurm_operation_t operation = update->operation;
        if (has_failed_restriction &&
            (operation == NM_SLURM_RELAX_JOB || operation == NM_SLURM_RESUME))
            continue;
        simulation->current_update = update;
        if (inject_fault(simulation, NM_FAULT_POINT_SLURM_UPDATE))
            has_failed_restriction |= operation == NM_SLURM_RESTRICT_JOB;
        else if (nm_slurm_model_apply_update(simulation->slurm, update))
            simulation->pass_due_s = simulation->now_s;
    }
}

static void publish_policy(nm_simulation_t *simulation, const nm_settings_t *settings)
{
    if (simulation->policy_digest == settings->digest)
        return;
    simulation->policy_digest = settings->digest;
    g_autoptr(nm_cluster_summary_t) summary =
        nm_snapshot_build_cluster_summary(simulation->slurm->snapshot, settings);
    nm_submit_admission_set_policy(simulation->admission, summary, settings);
}

static void run_pass(nm_simulation_t *simulation)
{
    nm_slurm_model_t *slurm = simulation->slurm;
    nm_slurm_model_purge_ended_jobs(slurm, simulation->now_s - MIN_JOB_AGE_S);
    nm_slurm_model_enqueue_deferred_jobs(slurm);
    const nm_fleet_t *fleet = nm_reconciler_get_fleet(simulation->reconciler);
    simulation->seen_revision = nm_reconciler_get_revision(simulation->reconciler);
    simulation->seen_change_count = slurm->change_count;
    simulation->pass_count++;
    const nm_settings_t *settings = nm_reconciler_get_settings(simulation->reconciler);
    publish_policy(simulation, settings);
    int64_t next_job_id = slurm->last_job_id + 1;
    g_autoptr(nm_actions_t) actions =
        nm_step(slurm->snapshot, fleet, settings, get_skewed_time_s(simulation));
    /* The Slurm model has no slurmdbd, so report every entry of fleet->job_costs as written. */
    NM_EACH (const nm_job_cost_t, job_cost, fleet->job_costs)
        g_ptr_array_add(actions->report->written_job_costs, nm_job_cost_copy(job_cost));
    simulation->pass_due_s =
        MAX(remove_clock_skew(simulation, actions->next_pass_s), simulation->now_s + 1);
    if (simulation->on_step)
        simulation->on_step(simulation, actions);

    if (!simulation->reconciler || inject_fault(simulation, NM_FAULT_POINT_FLEET_UPDATE))
        return;
    nm_reconciler_set_report(simulation->reconciler, g_steal_pointer(&actions->report));
    request_reconciler_run(simulation);
    if (nm_reconciler_apply_update(simulation->reconciler, actions->fleet_update, NULL) < 0 ||
        inject_fault(simulation, NM_FAULT_POINT_RESPONSE))
        return;
    nm_submit_admission_set_allowance(simulation->admission, actions->allowance, next_job_id,
                                      NM_UNLIMITED);
    simulation->allowance_published_s = simulation->now_s;
    apply_slurm_updates(simulation, actions->slurm_updates);
}

/* Lowers simulation->pass_due_s if Slurm or the fleet has changed since the last pass. Returns
 * pass_due_s, or NM_UNLIMITED while the helper or the plugin is stopped. */
static int64_t update_pass_deadline(nm_simulation_t *simulation)
{
    if (!can_run_pass(simulation)) {
        nm_submit_admission_expire_allowance(simulation->admission);
        return NM_UNLIMITED;
    }
    if (simulation->seen_change_count != simulation->slurm->change_count)
        schedule_delayed_pass(simulation);
    if (simulation->seen_revision != nm_reconciler_get_revision(simulation->reconciler))
        simulation->pass_due_s = simulation->now_s;
    return simulation->pass_due_s;
}

static void process_due_events(nm_simulation_t *simulation)
{
    nm_slurm_model_advance_clock(simulation->slurm, simulation->now_s);
    for (int pass_count = 0;; pass_count++) {
        do {
            nm_fake_cloud_advance_clock(simulation->cloud, simulation->now_s);
            if (simulation->reconciler && simulation->reconciler_due_s <= simulation->now_s)
                simulation->reconciler_due_s = remove_clock_skew(
                    simulation, nm_reconciler_run_iteration(simulation->reconciler));
        } while (nm_fake_cloud_get_next_event_s(simulation->cloud) <= simulation->now_s);
        if (pass_count == MAX_PASSES_PER_S || update_pass_deadline(simulation) > simulation->now_s)
            return;
        run_pass(simulation);
    }
}

static bool has_no_jobs_or_vms(const nm_simulation_t *simulation)
{
    return !simulation->slurm->pending->len && !simulation->slurm->running->len &&
           !simulation->cloud->vms->len;
}

static bool run_event_loop(nm_simulation_t *simulation, int64_t until_s, bool stop_when_empty)
{
    /* The caller may have changed the reconciler's state directly since the previous run. */
    request_reconciler_run(simulation);
    while (simulation->now_s < until_s) {
        process_due_events(simulation);
        if (stop_when_empty && has_no_jobs_or_vms(simulation))
            return true;
        int64_t slurm_due_s = nm_slurm_model_get_next_event_s(simulation->slurm);
        int64_t cloud_due_s = nm_fake_cloud_get_next_event_s(simulation->cloud);
        int64_t reconciler_due_s = simulation->reconciler ? simulation->reconciler_due_s : until_s;
        int64_t pass_due_s = update_pass_deadline(simulation);
        int64_t next_s = MIN(MIN(slurm_due_s, cloud_due_s), MIN(reconciler_due_s, pass_due_s));
        next_s = CLAMP(next_s, simulation->now_s + 1, until_s);
        if (simulation->on_clock_advance)
            simulation->on_clock_advance(simulation, next_s);
        simulation->now_s = simulation->slurm->now_s = simulation->cloud->now_s = next_s;
    }
    return false;
}

void nm_simulation_run_events_until(nm_simulation_t *simulation, int64_t until_s)
{
    run_event_loop(simulation, until_s, false);
}

bool nm_simulation_run_events_until_empty(nm_simulation_t *simulation, int64_t until_s)
{
    return run_event_loop(simulation, until_s, true);
}
