/* Checks the guarantees of docs/reliability.md against the state of the fake cloud and the Slurm
 * model, at each operation that could violate one. Guarantee 6 is covered only in that a crash
 * fails the test; guarantee 8 is not covered, because the simulation has no secrets. */
#include "shared/base/containers.h"
#include "shared/resources/node_profile.h"
#include "tests/faults/fault_simulation.h"

constexpr int MAX_LISTING_AGE_S = 120;
constexpr int RECOVERY_TIMEOUT_S = 86400;
constexpr int POLICY_PHASE_S = 1800;
constexpr int QUIESCENCE_S = 1200;
constexpr int MAX_IDLE_S = 1200;

void invariants_check_guarantee(fault_run_t *run, int guarantee, bool condition, const char *format,
                                ...)
{
    if (condition || run->violation)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    run->violation = g_strdup_printf("seed %u violated guarantee %d after %d s: %s", run->seed,
                                     guarantee, get_elapsed_s(run), message);
}

static const nm_instance_t *find_instance(const nm_fleet_t *fleet, const char *name)
{
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        if (g_strcmp0(instance->name, name) == 0)
            return instance;
    return NULL;
}

static bool is_node_unreachable(const fault_run_t *run, const nm_instance_t *instance)
{
    const nm_vm_t *vm = fault_run_find_vm(run, instance->name);
    const nm_simulated_node_t *node =
        vm ? nm_slurm_model_find_node(run->simulation->slurm, instance->name) : NULL;
    return node && node->node.unresponsive && node->node.down && vm->booted && !instance->lost &&
           instance->state >= NM_IDLE && instance->state <= NM_DRAINING;
}

static void check_freeze(fault_run_t *run, const nm_actions_t *actions)
{
    const nm_fleet_t *fleet = nm_reconciler_get_fleet(run->simulation->reconciler);
    guint unreachable_count = 0;
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        unreachable_count += is_node_unreachable(run, instance);
    if (unreachable_count < 3 || 2 * unreachable_count < fleet->instances->len)
        return;
    fault_run_log_event(run, "outage", "of %u nodes", unreachable_count);
    invariants_check_guarantee(run, 5, !actions->fleet_update->launches->len,
                               "launch planned while %u nodes are unreachable", unreachable_count);
    NM_EACH (const nm_slurm_update_t, update, actions->slurm_updates) {
        const nm_instance_t *instance =
            update->operation == NM_SLURM_DELETE ? find_instance(fleet, update->node_names) : NULL;
        invariants_check_guarantee(run, 5,
                                   !instance || instance->deletion_requested || instance->lost ||
                                       instance->state > NM_DRAINING,
                                   "%s retired while %u nodes are unreachable", update->node_names,
                                   unreachable_count);
    }
}

void invariants_check_pass(fault_run_t *run, const nm_actions_t *actions)
{
    int64_t unexplained_count = run->simulation->slurm->pending->len;
    NM_EACH (const nm_pending_group_t, group, actions->report->pending_groups) {
        unexplained_count -= group->message && *group->message ? group->count : 0;
        const nm_simulated_job_t *job = nm_slurm_model_find_job(
            run->simulation->slurm, g_ascii_strtoll(group->jobs[0], NULL, 10));
        invariants_check_guarantee(
            run, 7, group->reason != NM_REASON_NO_SIZE || job->spec.cpus > MAX_SIZE_CPUS,
            "job %s fits a size but has reason no_size: %s", group->jobs[0], group->message);
    }
    invariants_check_guarantee(run, 7, !unexplained_count, "%d waiting jobs have no reason",
                               (int)unexplained_count);
    /* The reconciler adopts a changed prefix only once the fleet is empty. */
    const nm_settings_t *active_settings = nm_reconciler_get_settings(run->simulation->reconciler);
    NM_EACH (const nm_slurm_update_t, update, actions->slurm_updates) {
        const nm_simulated_node_t *node =
            update->operation == NM_SLURM_DELETE
                ? nm_slurm_model_find_node(run->simulation->slurm, update->node_names)
                : NULL;
        bool must_wait = node && node->node.referenced_by_job &&
                         nm_node_is_instance(&node->node, active_settings);
        invariants_check_guarantee(run, 1, !must_wait, "%s deleted while a job references it",
                                   update->node_names);
    }
    if (run->network_partitioned)
        check_freeze(run, actions);
    oracle_check_pass(run, actions->report);
}

static bool has_running_job(const fault_run_t *run, const char *name)
{
    const nm_vm_t *vm = fault_run_find_vm(run, name);
    const nm_simulated_node_t *node = nm_slurm_model_find_node(run->simulation->slurm, name);
    return vm && vm->booted && node && node->job_count;
}

void invariants_check_slurm_update(fault_run_t *run, const nm_slurm_update_t *update)
{
    g_auto(GStrv) names = g_strsplit(update->node_names ? update->node_names : "", ",", -1);
    for (char **name = names; *name; name++) {
        const nm_vm_t *vm = fault_run_find_vm(run, *name);
        invariants_check_guarantee(run, 3, !strstr(*name, "unmanaged"), "unmanaged node %s updated",
                                   *name);
        invariants_check_guarantee(
            run, 3, update->operation != NM_SLURM_RESUME || !vm || is_managed_vm(run, vm),
            "unmanaged machine %s admitted", *name);
        invariants_check_guarantee(
            run, 1, update->operation != NM_SLURM_DOWN || !has_running_job(run, *name),
            "%s marked down while it runs a job", *name);
    }
}

void invariants_check_release(fault_run_t *run, const char *id)
{
    const nm_vm_t *vm = nm_fake_cloud_find_vm(run->simulation->cloud, id);
    g_autofree char *name = vm ? nm_simulation_format_node_name(vm) : g_strdup(id);
    const nm_simulated_node_t *node = nm_slurm_model_find_node(run->simulation->slurm, name);
    if (vm && vm->machine->state == NM_MACHINE_STOPPED)
        g_hash_table_add(run->destroyed_while_stopped, g_strdup(id));
    invariants_check_guarantee(run, 3, !vm || is_managed_vm(run, vm),
                               "unmanaged machine %s destroyed", id);
    invariants_check_guarantee(run, 1, !has_running_job(run, name),
                               "%s destroyed while it runs a job", id);
    invariants_check_guarantee(run, 1,
                               !vm || !vm->booted || !node || node->node.drained || node->node.down,
                               "%s destroyed while its node is schedulable", id);
    invariants_check_guarantee(run, 5, run->received_update,
                               "%s destroyed before the first fleet update", id);
    invariants_check_guarantee(run, 5,
                               run->simulation->now_s - run->last_listing_s <= MAX_LISTING_AGE_S,
                               "%s destroyed with a stale listing", id);
}

void invariants_check_create(fault_run_t *run, const nm_create_request_t *request)
{
    g_autoptr(GPtrArray) rows = nm_ledger_read_state_rows(run->ledger, NULL);
    bool stored = rows->len && strstr(json_object_to_json_string(rows->pdata[0]), request->token);
    invariants_check_guarantee(run, 2, stored, "create token %s sent before it was stored",
                               request->token);
}

typedef struct {
    int node_count;
    int medium_count;
    nm_money_t price;
} fleet_usage_t;

static void add_usage(fleet_usage_t *usage, const char *size, bool stopped, nm_money_t price)
{
    usage->node_count += !stopped;
    usage->medium_count += !stopped && g_str_equal(size, "M");
    usage->price += price;
}

/* A machine that was stopped when its destruction began still counts as stopped. */
static bool is_machine_stopped(const fault_run_t *run, const nm_vm_t *vm)
{
    return vm && (vm->machine->state == NM_MACHINE_STOPPED ||
                  g_hash_table_contains(run->destroyed_while_stopped, vm->machine->id));
}

static void check_fleet_limits(fault_run_t *run, const char *source, fleet_usage_t usage,
                               const config_parameters_t *limits)
{
    invariants_check_guarantee(run, 4, usage.node_count <= limits->max_nodes, "%s has %d nodes",
                               source, usage.node_count);
    invariants_check_guarantee(run, 4, usage.medium_count <= limits->medium_max,
                               "%s has %d of size M", source, usage.medium_count);
    invariants_check_guarantee(
        run, 4, !limits->max_price || nm_money_to_double(usage.price) <= limits->max_price,
        "%s costs %.2f an hour", source, nm_money_to_double(usage.price));
}

/* Checks fleet usage against highest_limits, because the machine of an accepted launch may be
 * created after a fleet limit was lowered. */
void invariants_check_machines(fault_run_t *run)
{
    fleet_usage_t usage = {};
    guint live_count = 0;
    NM_EACH (const nm_vm_t, vm, run->simulation->cloud->vms) {
        live_count += is_managed_vm(run, vm) && vm->machine->state < NM_MACHINE_DESTROYING;
        bool stopped = is_machine_stopped(run, vm);
        if (is_managed_vm(run, vm))
            add_usage(&usage, vm->offer->size, stopped,
                      stopped || run->price_changed ? 0 : vm->offer->price);
    }
    check_fleet_limits(run, "the cloud", usage, &run->highest_limits);
    g_autoptr(GPtrArray) rows = nm_ledger_read_state_rows(run->ledger, NULL);
    invariants_check_guarantee(run, 2, live_count < rows->len,
                               "%u machines exist for %u stored instances", live_count,
                               rows->len - 1);
}

void invariants_check_applied_update(fault_run_t *run, pending_update_t *pending)
{
    if (run->launch_count == run->prior_launch_count || run->helper_crashed)
        return;
    invariants_check_guarantee(run, 2, !pending->launched, "the same launches were accepted twice");
    pending->launched = true;
    fleet_usage_t usage = {};
    const nm_fleet_t *fleet = nm_reconciler_get_fleet(run->simulation->reconciler);
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        add_usage(&usage, instance->size,
                  instance->state == NM_STOPPED ||
                      (instance->state == NM_DESTROYING &&
                       is_machine_stopped(run, fault_run_find_vm(run, instance->name))),
                  instance->price);
    config_parameters_t limits = run->parameters;
    limits.medium_max = G_MAXINT; /* Other sizes may launch while size M exceeds medium_max. */
    check_fleet_limits(run, "the ledger", usage, &limits);
}

/* Returns why the fleet differs from its expected final state, or NULL if it has converged. */
static char *describe_unconverged_state(fault_run_t *run)
{
    const nm_simulation_t *simulation = run->simulation;
    const nm_fleet_t *fleet = nm_reconciler_get_fleet(simulation->reconciler);
    guint managed_count = 0;
    int running_count = 0;
    NM_EACH (const nm_vm_t, vm, simulation->cloud->vms) {
        if (!is_managed_vm(run, vm))
            continue;
        g_autofree char *name = nm_simulation_format_node_name(vm);
        const nm_instance_t *instance = find_instance(fleet, name);
        bool stopped = vm->machine->state == NM_MACHINE_STOPPED;
        if (!instance || instance->state != (stopped ? NM_STOPPED : NM_IDLE))
            return g_strdup_printf(
                "%s is %s", name, instance ? nm_state_names[instance->state] : "not in the ledger");
        if (!stopped && !g_str_equal(vm->offer->size, "S"))
            return g_strdup_printf("%s is still running", name);
        managed_count++;
        running_count += !stopped;
    }
    /* A down node with a former prefix is indistinguishable from an unmanaged node, and is kept. */
    int nodes = 0;
    NM_EACH (const nm_node_t, node, simulation->slurm->snapshot->nodes)
        nodes += g_str_has_prefix(node->name, run->config->settings->prefix) &&
                 !strstr(node->name, "unmanaged");
    if (managed_count == fleet->instances->len && running_count == run->parameters.small_min &&
        nodes == running_count)
        return NULL;
    return g_strdup_printf("%d run and Slurm has %d, for a minimum of %d; the cloud has %u and the "
                           "ledger %u",
                           running_count, nodes, run->parameters.small_min, managed_count,
                           fleet->instances->len);
}

static void on_job_end(const nm_simulated_job_t *job, void *data)
{
    g_auto(GStrv) names = g_strsplit(job->job.nodes, ",", -1);
    for (char **name = names; *name; name++)
        g_hash_table_remove(((fault_run_t *)data)->idle_since, *name);
}

/* True if a runnable multi-node job is pending while other jobs run. Under a fleet limit, nodemgr
 * keeps idle nodes for that job until the running jobs free the other nodes that it needs. */
static bool is_accumulating_nodes(const nm_slurm_model_t *slurm)
{
    NM_EACH (const nm_simulated_job_t, job, slurm->pending)
        if (job->spec.node_count > 1 && !is_unrunnable_job(&job->spec))
            return slurm->running->len;
    return false;
}

/* Tracks each node's idle time in idle_since, because each NM_SLURM_RESUME resets the node's
 * last-busy time in Slurm. */
static void check_idle_machines(fault_run_t *run)
{
    int age_s = get_elapsed_s(run);
    int idle_count = 0;
    if (is_accumulating_nodes(run->simulation->slurm))
        g_hash_table_remove_all(run->idle_since);
    NM_EACH (const nm_vm_t, vm, run->simulation->cloud->vms) {
        g_autofree char *name = nm_simulation_format_node_name(vm);
        int since_s = GPOINTER_TO_INT(g_hash_table_lookup(run->idle_since, name));
        if (!is_managed_vm(run, vm) || is_machine_stopped(run, vm) || has_running_job(run, name))
            g_hash_table_remove(run->idle_since, name);
        else if (!since_s)
            g_hash_table_insert(run->idle_since, g_steal_pointer(&name), GINT_TO_POINTER(age_s));
        else if (age_s - since_s > MAX_IDLE_S)
            invariants_check_guarantee(
                run, 2,
                g_str_equal(vm->offer->size, "S") && ++idle_count <= run->parameters.small_min,
                "%s is billed for %d s without a job", name, age_s - since_s);
    }
}

static const nm_job_t *find_unfinished_job(const nm_slurm_model_t *slurm)
{
    NM_EACH (const nm_simulated_job_t, job, slurm->pending)
        if (!is_unrunnable_job(&job->spec))
            return &job->job;
    return slurm->running->len ? slurm->running->pdata[0] : NULL;
}

static void run_recovery_interval(fault_run_t *run)
{
    nm_simulation_t *simulation = run->simulation;
    nm_simulation_run_events_until(simulation, simulation->now_s + QUIESCENCE_S / 4);
    /* If a budget is set, a ledger loss pauses launches until an admin runs `nodemgr resume`. */
    const char *pause_reason = nm_reconciler_get_fleet(simulation->reconciler)->pause_reason;
    if (pause_reason && has_budget(&run->parameters) && strstr(pause_reason, "nodemgr resume"))
        g_free(nm_reconciler_resume_launches(simulation->reconciler, &(nm_query_t){}, NULL));
    check_idle_machines(run);
}

/* Simulates at least POLICY_PHASE_S without faults, then removes the budgets and burst_accounts, so
 * that every runnable job must finish. */
static void run_recovery_and_remove_policy(fault_run_t *run)
{
    config_parameters_t *parameters = &run->parameters;
    if (!has_budget(parameters) && !parameters->has_burst_accounts)
        return;
    int64_t end_s = run->simulation->now_s + POLICY_PHASE_S;
    /* 5% of the runs continue into the next budget period, in which the jobs that a budget blocked
     * must start. */
    if (draw_policy_boolean(run, 0.05))
        end_s = nm_period_get_end_s(NM_PERIOD_DAY, end_s) + POLICY_PHASE_S;
    while (!run->violation && run->simulation->now_s < end_s)
        run_recovery_interval(run);
    oracle_check_blocked_jobs(run);
    oracle_close_period(run);
    fault_run_log_event(run, "policy removed", "with %u pending jobs",
                        run->simulation->slurm->pending->len);
    memset(parameters->budget_cents, 0, sizeof parameters->budget_cents);
    parameters->has_burst_accounts = false;
    fault_run_load_config(run);
}

void invariants_check_recovery(fault_run_t *run)
{
    nm_simulation_t *simulation = run->simulation;
    simulation->slurm->on_job_end = on_job_end;
    run_recovery_and_remove_policy(run);
    int64_t deadline_s = simulation->now_s + RECOVERY_TIMEOUT_S;
    int64_t quiescent_s = 0;
    g_autofree char *unsettled_state = NULL;
    while (!run->violation && quiescent_s < QUIESCENCE_S && simulation->now_s < deadline_s) {
        int64_t action_count = simulation->cloud->created_vm_count + run->slurm_update_count;
        run_recovery_interval(run);
        g_free(unsettled_state);
        unsettled_state = describe_unconverged_state(run);
        bool is_quiescent =
            !find_unfinished_job(simulation->slurm) && !unsettled_state &&
            action_count == simulation->cloud->created_vm_count + run->slurm_update_count;
        quiescent_s = is_quiescent ? quiescent_s + QUIESCENCE_S / 4 : 0;
    }
    const nm_job_t *job = find_unfinished_job(simulation->slurm);
    invariants_check_guarantee(run, 1, !job, "job %d never finishes", job ? (int)job->id : 0);
    invariants_check_guarantee(
        run, 2, quiescent_s >= QUIESCENCE_S, "the fleet never becomes quiescent: %s",
        unsettled_state ? unsettled_state : "launches or Slurm updates continue");
}
