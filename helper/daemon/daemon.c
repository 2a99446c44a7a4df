#include "helper/daemon/daemon.h"

#include <errno.h>
#include <pwd.h>

#include "helper/daemon/handlers.h"
#include "helper/daemon/log.h"
#include "helper/daemon/metrics.h"
#include "helper/drivers/registry.h"
#include "helper/join/join.h"

/* After this timeout without a request from the plugin, the ledger is released to another helper
 * that has requested the ledger. */
constexpr int HANDOVER_TIMEOUT_S = 10;

static int64_t get_time_s(void *)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

static int64_t get_clock_offset_s(void *)
{
    struct timespec uptime;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return (g_get_real_time() - uptime.tv_nsec / 1000) / G_USEC_PER_SEC - uptime.tv_sec;
}

static nm_provider_t *open_provider([[maybe_unused]] const char *name, const char *driver_name,
                                    json_object *options, const char *cluster, void *,
                                    GError **error)
{
    const nm_driver_t *driver = nm_registry_find_driver(driver_name);
    if (driver)
        return driver->open(options, cluster, error);
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "driver %s does not exist in this release",
                driver_name);
    return NULL;
}

static void log_event(const nm_event_t *event, void *)
{
    const char *subject = event->node ? event->node : event->size;
    nm_log_write_message("%s%s%s: %s", event->type, subject ? " " : "", subject ? subject : "",
                         event->reason);
}

static gboolean on_run_timer(void *data)
{
    nm_daemon_t *daemon = data;
    daemon->run_timer = 0;
    nm_reconciler_run_iteration(daemon->reconciler);
    if (daemon->notified_revision != nm_reconciler_get_revision(daemon->reconciler) ||
        nm_dns_publisher_has_pending_update(daemon->dns_publisher))
        nm_dns_publisher_update_records(daemon->dns_publisher, daemon->config,
                                        nm_reconciler_get_fleet(daemon->reconciler));
    if (daemon->notified_revision != nm_reconciler_get_revision(daemon->reconciler)) {
        daemon->notified_revision = nm_reconciler_get_revision(daemon->reconciler);
        nm_server_notify_watchers(daemon->server);
    }
    return G_SOURCE_REMOVE;
}

/* The 5 ms delay lets provider responses that arrive together share one ledger commit. */
void nm_daemon_schedule_run(nm_daemon_t *daemon)
{
    if (daemon->reconciler && !daemon->run_timer)
        daemon->run_timer = g_timeout_add(5, on_run_timer, daemon);
}

static void request_reconciler_run(void *daemon)
{
    nm_daemon_schedule_run(daemon);
}

static void on_dns_published(GHashTable *addresses, void *data)
{
    nm_daemon_t *daemon = data;
    nm_reconciler_set_published_names(daemon->reconciler, addresses);
    nm_daemon_schedule_run(daemon);
}

static void enter_passive_mode(nm_daemon_t *daemon)
{
    g_clear_handle_id(&daemon->run_timer, g_source_remove);
    g_clear_pointer(&daemon->dns_publisher, nm_dns_publisher_free);
    g_clear_pointer(&daemon->reconciler, nm_reconciler_free);
    g_clear_pointer(&daemon->ledger, nm_ledger_free);
}

static bool open_reconciler(nm_daemon_t *daemon, GError **error)
{
    const nm_config_t *config = daemon->config;
    if (!config) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "the helper has no valid configuration: %s",
                    nm_reloader_get_error(daemon->reloader));
        return false;
    }
    if (g_mkdir_with_parents(config->state_dir, 0700) < 0) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "%s: %s", config->state_dir,
                    g_strerror(errno));
        return false;
    }
    g_autofree char *path = g_build_filename(config->state_dir, "ledger.db", NULL);
    nm_reconciler_hooks_t hooks = {.get_time_s = get_time_s,
                                   .open_provider = open_provider,
                                   .get_clock_offset_s = get_clock_offset_s,
                                   .build_user_data = nm_join_build_script,
                                   .request_run = request_reconciler_run,
                                   .log_event = log_event,
                                   .data = daemon};
    daemon->ledger = nm_ledger_open_database(path, error);
    daemon->reconciler =
        daemon->ledger ? nm_reconciler_new(&hooks, config, daemon->ledger, error) : NULL;
    return daemon->reconciler;
}

bool nm_daemon_activate_reconciler(nm_daemon_t *daemon, GError **error)
{
    daemon->last_plugin_request_us = g_get_monotonic_time();
    if (daemon->reconciler)
        return true;
    g_autofree char *previous = g_steal_pointer(&daemon->passive_error);
    if (!open_reconciler(daemon, error)) {
        enter_passive_mode(daemon);
        daemon->passive_error = g_strdup((*error)->message);
        if (g_strcmp0(previous, daemon->passive_error) != 0)
            nm_log_write_message("cannot become active: %s", daemon->passive_error);
        return false;
    }
    nm_log_write_message("active, with the ledger in %s", daemon->config->state_dir);
    daemon->dns_publisher = nm_dns_publisher_new(on_dns_published, daemon);
    daemon->notified_revision = -1;
    nm_daemon_schedule_run(daemon);
    return true;
}

/* Sets slurm_uid from config->slurm_user. on_tick retries a failed lookup, because a directory
 * service may be unavailable, especially at boot. */
static void lookup_slurm_user(nm_daemon_t *daemon)
{
    const struct passwd *user = getpwnam(daemon->config->slurm_user);
    daemon->slurm_user_missing = !user;
    if (user)
        daemon->slurm_uid = user->pw_uid;
}

static bool should_release_ledger(nm_daemon_t *daemon)
{
    int64_t now_us = g_get_monotonic_time(), timeout_us = HANDOVER_TIMEOUT_S * G_USEC_PER_SEC;
    if (nm_ledger_consume_handover_request(daemon->ledger))
        daemon->handover_expires_us = now_us + timeout_us;
    return now_us > daemon->last_plugin_request_us + timeout_us &&
           now_us < daemon->handover_expires_us;
}

/* The reconciler's clock has one-second resolution, so this callback runs at the start of each
 * second. */
static gboolean on_tick(void *data)
{
    nm_daemon_t *daemon = data;
    if (daemon->slurm_user_missing)
        lookup_slurm_user(daemon);
    if (daemon->reconciler && should_release_ledger(daemon)) {
        nm_log_write_message("passive: another controller's helper has requested the ledger");
        enter_passive_mode(daemon);
    }
    if (daemon->reconciler && nm_reconciler_is_superseded(daemon->reconciler)) {
        nm_log_write_message("another ledger has appeared in state_dir, and will be loaded");
        enter_passive_mode(daemon);
    }
    nm_daemon_schedule_run(daemon);
    daemon->tick_timer = g_timeout_add(1000 - g_get_real_time() / 1000 % 1000, on_tick, daemon);
    return G_SOURCE_REMOVE;
}

static char *render_metrics(void *context)
{
    nm_daemon_t *daemon = context;
    g_autoptr(nm_status_t) status = nm_daemon_get_status(daemon, &(nm_query_t){}, NM_ALL_USERS);
    return nm_metrics_format_status(status, daemon->config->metrics_user_names);
}

/* A failure to listen, such as a port in use, is only logged, so that launches continue. */
static void restart_http_server(nm_daemon_t *daemon)
{
    g_clear_pointer(&daemon->http_server, nm_http_server_free);
    g_autoptr(GError) error = NULL;
    if (!g_str_equal(daemon->config->metrics, "off"))
        daemon->http_server =
            nm_http_server_new(daemon->config->metrics, render_metrics, daemon, &error);
    if (error)
        nm_log_write_message("%s", error->message);
}

static void on_config_reloaded(nm_config_t *config, void *data)
{
    nm_daemon_t *daemon = data;
    g_autoptr(nm_config_t) previous = daemon->config;
    daemon->config = config;
    if (previous && !g_str_equal(previous->slurm_user, config->slurm_user))
        daemon->slurm_uid = 0;
    lookup_slurm_user(daemon);
    nm_log_write_message("configuration read: %u offers", config->settings->offers->len);
    if (daemon->slurm_user_missing && !daemon->slurm_uid)
        nm_log_write_message(
            "slurm_user %s does not exist; until it does, only root may send privileged requests",
            config->slurm_user);
    if (!daemon->http_server || !g_str_equal(previous->metrics, config->metrics))
        restart_http_server(daemon);
    if (!daemon->reconciler)
        return;
    if (!g_str_equal(previous->state_dir, config->state_dir))
        nm_log_write_message("the new state_dir takes effect when the helper restarts");
    nm_reconciler_set_config(daemon->reconciler, config);
    nm_daemon_schedule_run(daemon);
}

static bool is_trusted_uid(uid_t uid, void *daemon)
{
    return uid == 0 || uid == ((nm_daemon_t *)daemon)->slurm_uid;
}

/* Returns the path of the copy of the last valid configuration. The path does not depend on
 * state_dir, because state_dir is set in nodemgr.conf, which may be invalid. */
static char *build_last_good_path(void)
{
    g_autofree char *socket_directory = g_path_get_dirname(nm_message_get_socket_path());
    g_autofree char *socket_name = g_path_get_basename(nm_message_get_socket_path());
    const char *directory = g_getenv("STATE_DIRECTORY");
    /* The default socket directory, under /run, does not survive a reboot. */
    if (!directory && !g_getenv("NODEMGR_SOCKET") &&
        g_file_test(NM_DEFAULT_STATE_DIR, G_FILE_TEST_IS_DIR))
        directory = NM_DEFAULT_STATE_DIR;
    return g_strconcat(directory ? directory : socket_directory, "/", socket_name, ".last-good",
                       NULL);
}

nm_daemon_t *nm_daemon_new(const nm_config_source_t *source, GError **error)
{
    g_autoptr(nm_daemon_t) daemon = g_new0(nm_daemon_t, 1);
    nm_service_t service = {.is_trusted_uid = is_trusted_uid,
                            .handle_request = nm_handlers_dispatch_request,
                            .data = daemon};
    daemon->server = nm_server_new(nm_message_get_socket_path(), &service, error);
    if (!daemon->server)
        return NULL;
    g_autofree char *copy_path = build_last_good_path();
    daemon->reloader = nm_reloader_new(source, copy_path, on_config_reloaded, daemon);
    on_tick(daemon);
    return g_steal_pointer(&daemon);
}

void nm_daemon_free(nm_daemon_t *daemon)
{
    if (!daemon)
        return;
    enter_passive_mode(daemon);
    g_clear_handle_id(&daemon->tick_timer, g_source_remove);
    nm_http_server_free(daemon->http_server);
    nm_reloader_free(daemon->reloader);
    nm_server_free(daemon->server);
    nm_config_free(daemon->config);
    g_free(daemon->passive_error);
    g_free(daemon);
}

nm_status_t *nm_daemon_get_status(nm_daemon_t *daemon, const nm_query_t *query, int64_t uid)
{
    const nm_config_t *config = daemon->config;
    nm_status_t *status = daemon->reconciler
                              ? nm_reconciler_get_status(daemon->reconciler, query, uid)
                              : nm_status_new();
    status->version = g_strdup(PACKAGE_VERSION);
    status->cluster = config ? g_strdup(config->cluster) : NULL;
    status->currency = config ? g_strdup(config->currency) : NULL;
    status->config_error = g_strdup(nm_reloader_get_error(daemon->reloader));
    if (status->config_error)
        nm_status_add_problem(status, "the configuration is invalid, and %s: %s",
                              config ? "the last valid one is active" : "none is active",
                              status->config_error);
    if (!daemon->reconciler) {
        status->now_s = get_time_s(NULL);
        status->max_nodes = config ? config->settings->max_nodes : NM_UNLIMITED;
        status->max_price = config ? config->settings->max_price : NM_UNLIMITED;
        if (config && daemon->passive_error)
            nm_status_add_problem(status, "the helper cannot become active: %s",
                                  daemon->passive_error);
    } else if (nm_dns_publisher_get_error(daemon->dns_publisher)) {
        nm_status_add_problem(status,
                              "no node is admitted, because node names cannot be published: %s",
                              nm_dns_publisher_get_error(daemon->dns_publisher));
    }
    return status;
}
