#include "plugin/worker/pass.h"

#include "plugin/slurm/free.h"
#include "plugin/worker/controller.h"
#include "plugin/worker/cooldown.h"
#include "plugin/worker/debounce.h"
#include "plugin/worker/policy_cache.h"
#include "plugin/worker/slurm_update.h"
#include "plugin/worker/watchdog.h"
#include "shared/resources/admission_rules.h"

constexpr int HELPER_TIMEOUT_S = 20;
/* The duration of a helper outage after which the worker applies nm_step_build_fallback_updates. */
constexpr int HELPER_RESTART_S = 10;

typedef struct {
    nm_session_t *session;
    GPtrArray *errors;
    nm_pass_result_t result;
    const slurm_conf_t *conf;
    const nm_snapshot_t *snapshot;
    int64_t snapshot_us; /* the monotonic time at which the snapshot began */
    bool has_policy;     /* some partition's jobs may be restricted */
} pass_t;

static void record_error(pass_t *pass, const GError *error)
{
    GPtrArray *previous_errors = pass->session->errors;
    if (!previous_errors ||
        !g_ptr_array_find_with_equal_func(previous_errors, error->message, g_str_equal, NULL))
        nm_parent_send_log("error", error->message);
    g_ptr_array_add(pass->errors, g_strdup(error->message));
}

static void disconnect_helper(nm_session_t *session)
{
    g_clear_pointer(&session->helper, nm_client_free);
    g_clear_pointer(&session->watch, nm_client_free);
}

static json_object *send_request(nm_session_t *session, nm_client_t **client, json_object *request,
                                 GError **error)
{
    if (!*client)
        *client = nm_client_new(nm_message_get_socket_path(), HELPER_TIMEOUT_S, error);
    json_object *response = *client ? nm_client_send_request(*client, request, error) : NULL;
    if (!response)
        disconnect_helper(session);
    return response;
}

/* Called before the sync request, so that no fleet change between the watch and sync requests is
 * missed. */
static bool start_watch(nm_session_t *session, GError **error)
{
    g_autoptr(json_object) request = nm_message_new("watch");
    g_autoptr(json_object) response = send_request(session, &session->watch, request, error);
    return response;
}

static nm_fleet_t *sync_fleet(nm_session_t *session, GError **error)
{
    if (!session->watch && !start_watch(session, error))
        return NULL;
    g_autoptr(json_object) request = nm_message_new("sync");
    /* Omit settings_number on a new connection, because a restarted helper may compute the
     * settings' digest differently. */
    if (session->settings && session->helper)
        json_object_object_add(request, "settings_number",
                               json_object_new_int64(session->settings->digest));
    g_autoptr(json_object) response = send_request(session, &session->helper, request, error);
    if (!response)
        return NULL;
    if (!session->settings || json_object_object_get(response, nm_settings_schema.key)) {
        nm_settings_t *settings = nm_message_decode_payload(response, &nm_settings_schema, error);
        if (!settings)
            return NULL;
        nm_settings_free(session->settings);
        session->settings = settings;
        nm_parent_send_settings(&session->parent_channel, settings);
    }
    return nm_message_decode_payload(response, &nm_fleet_schema, error);
}

static bool send_fleet_update(nm_session_t *session, const nm_actions_t *actions, GError **error)
{
    g_autoptr(json_object) request = nm_message_new("orders");
    nm_message_encode_payload(request, &nm_fleet_update_schema, actions->fleet_update);
    nm_message_encode_payload(request, &nm_report_schema, actions->report);
    g_autoptr(json_object) response = send_request(session, &session->helper, request, error);
    return response;
}

static void record_pass_result(nm_pass_result_t *result, const nm_fleet_t *fleet,
                               const nm_actions_t *actions)
{
    const nm_fleet_update_t *fleet_update = actions->fleet_update;
    result->acted |= fleet_update->launches->len || fleet_update->transitions->len ||
                     fleet_update->job_backoffs->len || *fleet_update->ended_holds;
    result->has_work = fleet->instances->len || actions->report->pending_groups->len;
    result->next_pass_s = actions->next_pass_s;
    NM_EACH (const nm_instance_t, instance, fleet->instances)
        result->expects_node_change |=
            instance->state == NM_BOOTING || instance->state == NM_DRAINING;
}

static void apply_slurm_updates(pass_t *pass, const GPtrArray *updates)
{
    g_auto(nm_update_batch_t) batch = {.snapshot = pass->snapshot,
                                       .snapshot_us = pass->snapshot_us,
                                       .comment_limiter = &pass->session->comment_limiter};
    for (guint next_index = 0; next_index < updates->len;) {
        const nm_slurm_update_t *update = updates->pdata[next_index];
        g_autoptr(GError) error = NULL;
        if (!nm_slurm_apply_next_update(&batch, updates, &next_index, &error))
            record_error(pass, error);
        if (update->operation == NM_SLURM_CREATE_PLACEHOLDER ||
            update->operation == NM_SLURM_HIDE_PLACEHOLDER || update->operation == NM_SLURM_DELETE)
            nm_node_cache_clear(&pass->session->node_cache);
        /* Restricting every queued job under a new policy can exceed the watchdog timeout. */
        if (update->operation == NM_SLURM_RESTRICT_JOB && !error)
            nm_watchdog_reset_timer();
    }
    pass->result.acted = batch.acted;
}

/* Publishes the payer directory, the queue summary and ALLOWANCE, which may be NULL, to the submit
 * and modify hooks. */
static void publish_pass_result(const pass_t *pass, const nm_allowance_t *allowance)
{
    nm_session_t *session = pass->session;
    g_autoptr(nm_payer_directory_t) payers = NULL;
    g_autoptr(nm_queue_summary_t) queue = NULL;
    if (pass->has_policy) {
        payers =
            nm_payer_cache_build_directory(&session->payer_cache, session->settings, allowance);
        queue = nm_queue_summary_build_from_snapshot(pass->snapshot);
    }
    nm_parent_send_pass_result(&session->parent_channel, pass->snapshot_us, payers, queue,
                               allowance);
}

/* Launches wait for the end of a burst of submissions; the pass still applies its other actions. */
static bool should_defer_launches(const pass_t *pass)
{
    int64_t started_ms = pass->result.slurm_responded_us / 1000;
    int64_t next_pass_ms =
        nm_cooldown_get_monotonic_ms() + nm_cooldown_compute_duration_ms(started_ms);
    return nm_debounce_should_defer_launches(started_ms, next_pass_ms);
}

static void run_step(pass_t *pass, const nm_fleet_t *fleet, time_t now_s)
{
    g_autoptr(nm_actions_t) actions =
        nm_step(pass->snapshot, fleet, pass->session->settings, now_s);
    if (should_defer_launches(pass))
        nm_actions_defer_launches(actions);
    nm_job_cost_writer_t *cost_writer = &pass->session->cost_writer;
    nm_job_cost_writer_acknowledge_costs(cost_writer, fleet, actions->report);
    g_autoptr(GError) error = NULL;
    bool is_stored = send_fleet_update(pass->session, actions, &error);
    publish_pass_result(pass, is_stored ? actions->allowance : NULL);
    if (!is_stored) {
        record_error(pass, error);
        return;
    }
    apply_slurm_updates(pass, actions->slurm_updates);
    if (!nm_job_cost_writer_write_costs(cost_writer, pass->conf, actions->slurm_updates, &error))
        record_error(pass, error);
    record_pass_result(&pass->result, fleet, actions);
}

/* Returns whether the helper has been unavailable for more than HELPER_RESTART_S. */
static bool track_helper_outage(nm_session_t *session, bool helper_responded)
{
    int64_t now_us = g_get_monotonic_time();
    session->outage_started_us = helper_responded ? 0 : session->outage_started_us ?: now_us;
    return !helper_responded &&
           now_us > session->outage_started_us + HELPER_RESTART_S * G_USEC_PER_SEC;
}

static bool is_last_submit_plugin(const slurm_conf_t *conf)
{
    return conf->job_submit_plugins && g_str_has_suffix(conf->job_submit_plugins, "nodemgr");
}

static void publish_policy(pass_t *pass)
{
    nm_session_t *session = pass->session;
    g_autoptr(nm_cluster_summary_t) summary =
        nm_snapshot_build_cluster_summary(pass->snapshot, session->settings);
    nm_parent_send_cluster_summary(&session->parent_channel, summary,
                                   is_last_submit_plugin(pass->conf));
    NM_EACH (const nm_partition_t, partition, summary->partitions) {
        nm_partition_rules_t rules = nm_partition_get_rules(partition, session->settings);
        pass->has_policy |= nm_partition_rules_has_policy(&rules) && !session->winding_down;
    }
    g_autoptr(GError) error = NULL;
    if (!nm_policy_cache_update_file(pass->conf, pass->has_policy ? session->settings : NULL,
                                     summary, &session->policy_cache_state, &error))
        record_error(pass, error);
}

/* Ignores errors in the policy cache file, which nm_admission_hook_load_policy has already
 * logged. */
static void load_cached_settings(nm_session_t *session, const slurm_conf_t *conf)
{
    g_autoptr(nm_cluster_summary_t) summary = NULL;
    session->settings = nm_policy_cache_read_file(conf, &summary, NULL);
    if (session->settings)
        nm_parent_send_settings(&session->parent_channel, session->settings);
}

static void run_pass(pass_t *pass, GError **error)
{
    nm_session_t *session = pass->session;
    g_autoptr(slurm_conf_t) conf = NULL;
    if (!nm_slurm_check_result(slurm_load_ctl_conf(0, &conf), "read Slurm's configuration", error))
        return;
    if (!nm_controller_is_primary(conf, error)) {
        disconnect_helper(session);
        return;
    }

    pass->result.slurm_responded_us = g_get_monotonic_time();

    /* Continue without the helper, so that the submit filter still tracks the site's nodes. */
    g_autoptr(GError) helper_error = NULL;
    g_autoptr(nm_fleet_t) fleet = sync_fleet(session, &helper_error);
    if (fleet)
        session->winding_down = fleet->winding_down;
    else
        record_error(pass, helper_error);
    if (!session->settings)
        load_cached_settings(session, conf);
    bool helper_is_down = track_helper_outage(session, fleet != NULL);
    if (!session->settings && !helper_is_down)
        return;

    /* Read the clock before Slurm's state, so that the snapshot includes every change up to
     * now_s. */
    time_t now_s = time(NULL);
    pass->snapshot_us = g_get_monotonic_time();
    g_autoptr(nm_snapshot_t) snapshot = nm_slurm_load_snapshot(
        conf, now_s, &session->node_cache, &session->payer_cache, &session->allocations, error);
    if (!snapshot)
        return;
    pass->conf = conf;
    pass->snapshot = snapshot;
    if (session->settings)
        publish_policy(pass);
    if (fleet) {
        run_step(pass, fleet, now_s);
        return;
    }
    publish_pass_result(pass, NULL);
    if (helper_is_down) {
        g_autoptr(GPtrArray) updates = nm_step_build_fallback_updates(snapshot, session->settings);
        apply_slurm_updates(pass, updates);
    }
}

nm_pass_result_t nm_session_run_pass(nm_session_t *session)
{
    pass_t pass = {.session = session,
                   .errors = g_ptr_array_new_with_free_func(g_free),
                   .result.next_pass_s = NM_UNLIMITED};
    g_autoptr(GError) error = NULL;
    run_pass(&pass, &error);
    if (error)
        record_error(&pass, error);
    pass.result.slurm_read_failed = error != NULL;
    pass.result.has_work |= pass.errors->len > 0;
    if (session->errors && session->errors->len && !pass.errors->len)
        nm_parent_send_log("info", "working again");
    g_clear_pointer(&session->errors, g_ptr_array_unref);
    session->errors = pass.errors;
    return pass.result;
}

void nm_session_read_notification(nm_session_t *session)
{
    g_autoptr(json_object) notification = nm_client_receive_response(session->watch, NULL);
    if (!notification)
        disconnect_helper(session);
}

void nm_session_clear(nm_session_t *session)
{
    disconnect_helper(session);
    nm_node_cache_clear(&session->node_cache);
    g_clear_pointer(&session->allocations, g_hash_table_unref);
    g_clear_pointer(&session->settings, nm_settings_free);
    nm_parent_channel_clear(&session->parent_channel);
    nm_payer_cache_clear(&session->payer_cache);
    nm_job_cost_writer_clear(&session->cost_writer);
    g_clear_pointer(&session->policy_cache_state, g_free);
    g_clear_pointer(&session->errors, g_ptr_array_unref);
}
