/* The plugin's handle for the nodemgr-worker process. plugin/worker/parent_channel.h describes the
 * pipes between them. */
#pragma once

#include <glib.h>

typedef struct nm_worker_process nm_worker_process_t;

/* Starts the nodemgr-worker executable in the directory of the plugin's shared object. */
nm_worker_process_t *nm_worker_process_new(GError **error);
/* Closes the pipes, which makes the worker exit, and does not wait for it. Accepts NULL. */
void nm_worker_process_free(nm_worker_process_t *worker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_worker_process_t, nm_worker_process_free)

/* Blocks until the worker writes or OTHER_FD is readable, then handles the worker's messages. Fails
 * if the worker has exited. */
bool nm_worker_process_handle_output(nm_worker_process_t *worker, int other_fd, GError **error);

void nm_worker_process_notify_queue_change(nm_worker_process_t *worker);
