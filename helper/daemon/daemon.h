/* The nodemgr-helper process: runs the reconciler with the real clock, real providers and GLib's
 * main loop. The helper is passive, with no ledger and no reconciler, until the plugin in the
 * primary slurmctld sends a request. */
#pragma once

#include "helper/daemon/dns_publisher.h"
#include "helper/daemon/http_server.h"
#include "helper/daemon/reloader.h"
#include "helper/daemon/server.h"
#include "helper/reconciler/reconciler.h"

typedef struct {
    nm_server_t *server;
    nm_reloader_t *reloader;
    nm_http_server_t *http_server; /* NULL unless the metrics endpoint is running */
    nm_config_t *config;           /* NULL until a valid configuration is loaded */
    uid_t slurm_uid;
    bool slurm_user_missing;

    /* ledger, reconciler and dns_publisher are NULL while the helper is passive. */
    nm_ledger_t *ledger;
    nm_reconciler_t *reconciler;
    nm_dns_publisher_t *dns_publisher;
    char *passive_error; /* why the last activation failed, or NULL */

    int64_t last_plugin_request_us;
    int64_t handover_expires_us; /* when another helper's request for the ledger expires */
    int64_t notified_revision;
    guint run_timer;
    guint tick_timer;
} nm_daemon_t;

nm_daemon_t *nm_daemon_new(const nm_config_source_t *source, GError **error);
void nm_daemon_free(nm_daemon_t *daemon); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_daemon_t, nm_daemon_free)

/* Records a request from the plugin and, if the helper is passive, opens the ledger and starts the
 * reconciler. */
bool nm_daemon_activate_reconciler(nm_daemon_t *daemon, GError **error);
void nm_daemon_schedule_run(nm_daemon_t *daemon);
/* Returns the status that is visible to UID, which may be NM_ALL_USERS. */
nm_status_t *nm_daemon_get_status(nm_daemon_t *daemon, const nm_query_t *query, int64_t uid);
