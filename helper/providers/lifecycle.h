/* Implements the destroy, stop and start operations of provider.h for every driver that uses tasks.
 * Each operation first fetches the machines' current tags, so a driver acts only on managed
 * machines. */
#pragma once

#include "helper/providers/task.h"

typedef enum {
    NM_LIFECYCLE_DESTROY,
    NM_LIFECYCLE_STOP,
    NM_LIFECYCLE_START,
} nm_lifecycle_action_t;

struct nm_lifecycle_ops {
    /* Adds the managed machines among IDS to TASK's results. It may add other managed machines too.
     */
    void (*find_machines)(nm_task_t *task, char *const *ids);
    /* Applies ACTION to the machines in TASK's results. IDS contains their ids, and is
     * NULL-terminated and not empty. */
    void (*apply_action)(nm_task_t *task, nm_lifecycle_action_t action, char *const *ids);
};

void nm_lifecycle_destroy_machines(nm_provider_t *provider, char *const *ids,
                                   nm_provider_callback_f callback, void *data);
void nm_lifecycle_stop_machines(nm_provider_t *provider, char *const *ids,
                                nm_provider_callback_f callback, void *data);
void nm_lifecycle_start_machines(nm_provider_t *provider, char *const *ids,
                                 nm_provider_callback_f callback, void *data);

/* Initializers for an nm_driver_t. */
#define NM_LIFECYCLE_METHODS                                                                       \
    .destroy = nm_lifecycle_destroy_machines, .stop = nm_lifecycle_stop_machines,                  \
    .start = nm_lifecycle_start_machines

/* Applies ACTION to each machine in TASK's results whose state is neither NM_MACHINE_DESTROYING nor
 * NM_MACHINE_DESTROYED, and empties the results. */
void nm_lifecycle_apply_action_to_results(nm_task_t *task, nm_lifecycle_action_t action);
