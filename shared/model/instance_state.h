/* The instance state machine. The reconciler changes a state only through
 * nm_instance_state_get_next_state. The ledger, the socket messages and command output represent
 * each state as an nm_state_t. */
#pragma once

#include "shared/model/fleet.h"

typedef enum {
    NM_INSTANCE_NONE,       /* before the first event; also the result of an invalid event */
    NM_INSTANCE_QUEUED,     /* its launch is accepted, and it is not in a create operation */
    NM_INSTANCE_CREATING,   /* in a create operation whose outcome is not known yet */
    NM_INSTANCE_STARTING,   /* its machine was restarted, and is not yet listed as running */
    NM_INSTANCE_BOOTING,    /* has a machine, and no node in Slurm */
    NM_INSTANCE_JOINING,    /* its node is registered, and drained until node admission */
    NM_INSTANCE_IDLE,       /* admitted, without a job */
    NM_INSTANCE_BUSY,       /* admitted, with a job */
    NM_INSTANCE_DRAINING,   /* accepts no new job */
    NM_INSTANCE_STOPPING,   /* released, and its machine is not yet listed as stopped */
    NM_INSTANCE_STOPPED,    /* available for a later launch of its offer */
    NM_INSTANCE_DESTROYING, /* released, and its machine may still exist */
    NM_INSTANCE_DELETED,    /* removed from the ledger at the next commit */
    NM_INSTANCE_STATE_COUNT,
} nm_instance_state_t;

typedef enum {
    /* Events that a pass causes. */
    NM_EVENT_LAUNCH_ACCEPTED,
    NM_EVENT_NODE_REGISTERED,
    NM_EVENT_NODE_IDLE,
    NM_EVENT_NODE_BUSY,
    NM_EVENT_NODE_DRAINED,
    NM_EVENT_RELEASED_TO_STOP,
    NM_EVENT_RELEASED_TO_DESTROY,

    /* Events that a create operation causes. */
    NM_EVENT_CREATE_STORED,
    NM_EVENT_CREATE_CLOSED, /* the operation ended without a machine for this instance */
    NM_EVENT_LAUNCH_CANCELLED,
    NM_EVENT_MACHINE_BOUND,

    /* Events that a provider's listing or response causes. */
    NM_EVENT_MACHINE_ADOPTED,
    NM_EVENT_MACHINE_STOPPED,
    NM_EVENT_START_CONFIRMED,
    NM_EVENT_STARTED_EXTERNALLY,
    NM_EVENT_MACHINE_LOST, /* the machine stopped or failed to start before release */
    NM_EVENT_MACHINE_GONE, /* the machine was destroyed or never created */

    /* Events that an administrator, a configuration change or a failed stop causes. */
    NM_EVENT_DELETION_REQUESTED,
    NM_EVENT_FORCE_DELETED,

    NM_EVENT_COUNT,
} nm_instance_event_t;

/* Returns the state after EVENT, or NM_INSTANCE_NONE if EVENT is invalid in STATE. */
nm_instance_state_t nm_instance_state_get_next_state(nm_instance_state_t state,
                                                     nm_instance_event_t event);

/* Returns the state that is stored, sent and displayed for STATE. */
nm_state_t nm_instance_state_get_external(nm_instance_state_t state);
