#include "shared/base/containers.h"
#include "shared/base/error.h"
#include "tests/faults/fault_simulation.h"

constexpr int MAX_RECENT_UPDATES = 8;

/* Global, because driver and ledger functions have no user-data parameter. */
static fault_run_t *run;

/* Counts one ledger commit or cloud call against effects_until_crash. Returns false if the helper
 * has crashed, in which case the caller must skip the commit or call. */
static bool try_begin_side_effect(void)
{
    if (run->helper_crashed || run->effects_until_crash < 0)
        return !run->helper_crashed;
    if (run->effects_until_crash-- == 0) {
        run->helper_crashed = true;
        fault_run_log_event(run, "helper crash", "between two side effects");
    }
    return !run->helper_crashed;
}

bool __real_nm_ledger_commit_changes(nm_ledger_t *ledger, GError **error);

/* Replaces nm_ledger_commit_changes through the linker's --wrap option. */
bool __wrap_nm_ledger_commit_changes(nm_ledger_t *ledger, GError **error)
{
    if (try_begin_side_effect() && !run->disk_full)
        return __real_nm_ledger_commit_changes(ledger, error);
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "the disk is full");
    return false;
}

static void intercept_create(nm_provider_t *provider, const nm_create_request_t *request,
                             nm_provider_callback_f callback, void *data)
{
    if (!try_begin_side_effect())
        return;
    fault_run_log_event(run, "call create", "%d %s as %s", request->count, request->offer->id,
                        request->token);
    invariants_check_create(run, request);
    run->real_driver.create(provider, request, callback, data);
    invariants_check_machines(run);
}

static bool check_release_call(const char *call, char *const *ids)
{
    if (!try_begin_side_effect())
        return false;
    for (; *ids; ids++) {
        fault_run_log_event(run, call, "%s", *ids);
        invariants_check_release(run, *ids);
    }
    return true;
}

static void intercept_destroy(nm_provider_t *provider, char *const *ids,
                              nm_provider_callback_f callback, void *data)
{
    if (check_release_call("call destroy", ids))
        run->real_driver.destroy(provider, ids, callback, data);
}

static void intercept_stop(nm_provider_t *provider, char *const *ids,
                           nm_provider_callback_f callback, void *data)
{
    if (check_release_call("call stop", ids))
        run->real_driver.stop(provider, ids, callback, data);
}

static void intercept_start(nm_provider_t *provider, char *const *ids,
                            nm_provider_callback_f callback, void *data)
{
    if (!try_begin_side_effect())
        return;
    fault_run_log_event(run, "call start", "%s", *ids);
    run->real_driver.start(provider, ids, callback, data);
    invariants_check_machines(run);
}

static nm_provider_callback_f list_callback;

static void on_list_response(GPtrArray *machines, const GError *error, void *data)
{
    run->last_listing_s = error ? run->last_listing_s : run->simulation->now_s;
    list_callback(machines, error, data);
}

static void intercept_list(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    list_callback = callback;
    run->real_driver.list(provider, on_list_response, data);
}

static void pending_update_free(void *data)
{
    pending_update_t *pending = data;
    nm_fleet_update_free(pending->fleet_update);
    nm_report_free(pending->report);
    g_ptr_array_unref(pending->slurm_updates);
    g_free(pending);
}

static void record_pending_update(const nm_actions_t *actions)
{
    pending_update_t *pending = g_new(pending_update_t, 1);
    *pending = (pending_update_t){nm_fleet_update_copy(actions->fleet_update),
                                  nm_report_copy(actions->report),
                                  .slurm_updates = g_ptr_array_ref(actions->slurm_updates)};
    if (run->recent_updates->len == MAX_RECENT_UPDATES)
        g_ptr_array_remove_index(run->recent_updates, 0);
    g_ptr_array_add(run->recent_updates, pending);
}

static pending_update_t *get_last_update(void)
{
    return run->recent_updates->pdata[run->recent_updates->len - 1];
}

bool interceptors_deliver_update(pending_update_t *pending)
{
    nm_reconciler_t *reconciler = run->simulation->reconciler;
    if (!reconciler || run->helper_crashed)
        return false;
    bool had_received_update = run->received_update;
    run->received_update = true;
    run->prior_launch_count = run->launch_count;
    nm_reconciler_set_report(reconciler, nm_report_copy(pending->report));
    bool applied = nm_reconciler_apply_update(reconciler, pending->fleet_update, NULL) >= 0;
    run->received_update = had_received_update || applied;
    invariants_check_applied_update(run, pending);
    return applied && !run->helper_crashed;
}

static void observe_slurm_update(const nm_slurm_update_t *update)
{
    if (update->operation <= NM_SLURM_HIDE_PLACEHOLDER)
        return;
    const nm_job_restriction_t *restriction = &update->restriction;
    fault_run_log_event(run, "slurm update", "%d %s %d %s%s%s%s", update->operation,
                        update->node_names ?: "", (int)update->number, update->argument ?: "",
                        restriction->site_only ? "site only" : "",
                        restriction->no_spot ? "no spot " : "", restriction->sizes ?: "");
    run->slurm_update_count++;
    invariants_check_slurm_update(run, update);
}

static bool has_side_effects(const pending_update_t *pending)
{
    NM_EACH (const nm_slurm_update_t, update, pending->slurm_updates)
        if (update->operation > NM_SLURM_HIDE_PLACEHOLDER)
            return true;
    return pending->fleet_update->launches->len || pending->fleet_update->transitions->len;
}

static void add_excess_launches(nm_fleet_update_t *fleet_update)
{
    const GPtrArray *offers = run->config->settings->offers;
    fault_run_log_event(run, "excess launches", "at epoch %" G_GINT64_FORMAT, fleet_update->epoch);
    oracle_exempt_empty_machines(run);
    for (int i = 0; i < 30; i++) {
        const nm_offer_t *offer = offers->pdata[draw_integer(run, 0, (int)offers->len - 1)];
        nm_launch_t *launch = nm_launch_new();
        launch->offer = g_strdup(offer->id);
        g_ptr_array_add(fleet_update->launches, launch);
    }
}

static void on_step(nm_simulation_t *, const nm_actions_t *actions)
{
    if (!run->helper_crashed)
        invariants_check_pass(run, actions);
    if (draw_boolean(run, run->excess_launch_probability))
        add_excess_launches(actions->fleet_update);
    record_pending_update(actions);
}

static bool try_stall_pass(pending_update_t *pending)
{
    if (!has_side_effects(pending) || !draw_boolean(run, run->stall_probability))
        return false;
    fault_run_log_event(run, "plugin stall", "before its %s",
                        pending->delivered ? "Slurm updates" : "fleet update");
    run->stalled_update = pending;
    return run->simulation->plugin_stopped = true;
}

static bool should_drop_message(nm_simulation_t *simulation, nm_fault_point_t fault_point)
{
    pending_update_t *pending = get_last_update();
    bool dropped = draw_boolean(run, run->drop_probability);
    if (fault_point == NM_FAULT_POINT_SLURM_UPDATE) {
        if (!dropped)
            observe_slurm_update(simulation->current_update);
        return dropped;
    }
    pending->delivered = fault_point == NM_FAULT_POINT_RESPONSE;
    if (pending->delivered)
        invariants_check_applied_update(run, pending);
    if (dropped || run->helper_crashed || try_stall_pass(pending))
        return true;
    run->received_update = true;
    run->prior_launch_count = run->launch_count;
    return false;
}

void interceptors_resume_stalled_pass(void)
{
    pending_update_t *pending = g_steal_pointer(&run->stalled_update);
    if (!pending)
        return;
    fault_run_log_event(run, "plugin resume", "after its stall");
    run->simulation->plugin_stopped = false;
    if (!pending->delivered && !interceptors_deliver_update(pending))
        return;
    NM_EACH (const nm_slurm_update_t, update, pending->slurm_updates) {
        observe_slurm_update(update);
        nm_slurm_model_apply_update(run->simulation->slurm, update);
    }
}

static void on_node_join(nm_simulation_t *simulation, nm_simulated_node_t *node, const nm_vm_t *)
{
    if (run->network_partitioned)
        nm_slurm_model_stop_slurmd(simulation->slurm, node->node.name);
}

static void on_event(nm_simulation_t *, const nm_event_t *event)
{
    if (run->helper_crashed)
        return;
    run->launch_count += g_str_equal(event->type, "launch");
    fault_run_log_event(run, event->type, "%s %s: %s", event->size ? event->size : "",
                        event->node ? event->node : "", event->reason);
}

static void on_clock_advance(nm_simulation_t *, int64_t next_s)
{
    oracle_advance_clock(run, next_s);
}

static void on_job_start(const nm_simulated_job_t *job, void *)
{
    oracle_check_job_start(run, job);
}

void interceptors_install(fault_run_t *active_run)
{
    run = active_run;
    run->recent_updates = g_ptr_array_new_with_free_func(pending_update_free);
    nm_simulation_t *simulation = run->simulation;
    simulation->on_step = on_step;
    simulation->should_drop = should_drop_message;
    simulation->on_node_join = on_node_join;
    simulation->on_event = on_event;
    simulation->on_clock_advance = on_clock_advance;
    simulation->slurm->on_job_start = on_job_start;
    simulation->slurm->data = run;
    nm_driver_t *driver = &simulation->cloud->driver;
    run->real_driver = *driver;
    driver->create = intercept_create;
    driver->list = intercept_list;
    driver->destroy = intercept_destroy;
    driver->stop = intercept_stop;
    driver->start = intercept_start;
}
