#include "shared/model/instance_state.h"

// clang-format off

/* The transitions of every instance that has a machine and is not released. */
#define ACTIVE_TRANSITIONS                                    \
    [NM_EVENT_NODE_DRAINED]        = NM_INSTANCE_DRAINING,    \
    [NM_EVENT_RELEASED_TO_STOP]    = NM_INSTANCE_STOPPING,    \
    [NM_EVENT_RELEASED_TO_DESTROY] = NM_INSTANCE_DESTROYING

/* A restarted machine's node can register before a listing shows the machine as running, so
 * NM_EVENT_START_CONFIRMED is also valid from NM_INSTANCE_JOINING to NM_INSTANCE_DRAINING. */
static const nm_instance_state_t transitions[NM_INSTANCE_STATE_COUNT][NM_EVENT_COUNT] = {
    [NM_INSTANCE_NONE] = {
        [NM_EVENT_LAUNCH_ACCEPTED]     = NM_INSTANCE_QUEUED,
        [NM_EVENT_MACHINE_ADOPTED]     = NM_INSTANCE_BOOTING,
    },
    [NM_INSTANCE_QUEUED] = {
        [NM_EVENT_CREATE_STORED]       = NM_INSTANCE_CREATING,
        [NM_EVENT_LAUNCH_CANCELLED]    = NM_INSTANCE_DELETED,
        [NM_EVENT_RELEASED_TO_DESTROY] = NM_INSTANCE_DESTROYING,
    },
    [NM_INSTANCE_CREATING] = {
        [NM_EVENT_CREATE_STORED]       = NM_INSTANCE_CREATING,
        [NM_EVENT_CREATE_CLOSED]       = NM_INSTANCE_QUEUED,
        [NM_EVENT_MACHINE_BOUND]       = NM_INSTANCE_BOOTING,
        [NM_EVENT_RELEASED_TO_DESTROY] = NM_INSTANCE_DESTROYING,
    },
    [NM_INSTANCE_STARTING] = {
        ACTIVE_TRANSITIONS,
        [NM_EVENT_NODE_REGISTERED]     = NM_INSTANCE_JOINING,
        [NM_EVENT_NODE_IDLE]           = NM_INSTANCE_IDLE,
        [NM_EVENT_NODE_BUSY]           = NM_INSTANCE_BUSY,
        [NM_EVENT_START_CONFIRMED]     = NM_INSTANCE_BOOTING,
        [NM_EVENT_MACHINE_LOST]        = NM_INSTANCE_BOOTING,
    },
    [NM_INSTANCE_BOOTING] = {
        ACTIVE_TRANSITIONS,
        [NM_EVENT_NODE_REGISTERED]     = NM_INSTANCE_JOINING,
        [NM_EVENT_NODE_IDLE]           = NM_INSTANCE_IDLE,
        [NM_EVENT_NODE_BUSY]           = NM_INSTANCE_BUSY,
        [NM_EVENT_MACHINE_LOST]        = NM_INSTANCE_BOOTING,
    },
    [NM_INSTANCE_JOINING] = {
        ACTIVE_TRANSITIONS,
        [NM_EVENT_NODE_IDLE]           = NM_INSTANCE_IDLE,
        [NM_EVENT_NODE_BUSY]           = NM_INSTANCE_BUSY,
        [NM_EVENT_START_CONFIRMED]     = NM_INSTANCE_JOINING,
        [NM_EVENT_MACHINE_LOST]        = NM_INSTANCE_JOINING,
    },
    [NM_INSTANCE_IDLE] = {
        ACTIVE_TRANSITIONS,
        [NM_EVENT_NODE_REGISTERED]     = NM_INSTANCE_JOINING,
        [NM_EVENT_NODE_BUSY]           = NM_INSTANCE_BUSY,
        [NM_EVENT_START_CONFIRMED]     = NM_INSTANCE_IDLE,
        [NM_EVENT_MACHINE_LOST]        = NM_INSTANCE_IDLE,
    },
    [NM_INSTANCE_BUSY] = {
        ACTIVE_TRANSITIONS,
        [NM_EVENT_NODE_REGISTERED]     = NM_INSTANCE_JOINING,
        [NM_EVENT_NODE_IDLE]           = NM_INSTANCE_IDLE,
        [NM_EVENT_START_CONFIRMED]     = NM_INSTANCE_BUSY,
        [NM_EVENT_MACHINE_LOST]        = NM_INSTANCE_BUSY,
    },
    [NM_INSTANCE_DRAINING] = {
        ACTIVE_TRANSITIONS,
        [NM_EVENT_NODE_REGISTERED]     = NM_INSTANCE_JOINING,
        [NM_EVENT_NODE_IDLE]           = NM_INSTANCE_IDLE,
        [NM_EVENT_NODE_BUSY]           = NM_INSTANCE_BUSY,
        [NM_EVENT_START_CONFIRMED]     = NM_INSTANCE_DRAINING,
        [NM_EVENT_MACHINE_LOST]        = NM_INSTANCE_DRAINING,
    },
    [NM_INSTANCE_STOPPING] = {
        [NM_EVENT_MACHINE_STOPPED]     = NM_INSTANCE_STOPPED,
        [NM_EVENT_DELETION_REQUESTED]  = NM_INSTANCE_DESTROYING,
        [NM_EVENT_MACHINE_GONE]        = NM_INSTANCE_DELETED,
        [NM_EVENT_FORCE_DELETED]       = NM_INSTANCE_DELETED,
    },
    [NM_INSTANCE_STOPPED] = {
        [NM_EVENT_LAUNCH_ACCEPTED]     = NM_INSTANCE_STARTING,
        [NM_EVENT_STARTED_EXTERNALLY]  = NM_INSTANCE_BOOTING,
        [NM_EVENT_RELEASED_TO_DESTROY] = NM_INSTANCE_DESTROYING,
        [NM_EVENT_DELETION_REQUESTED]  = NM_INSTANCE_DESTROYING,
        [NM_EVENT_MACHINE_GONE]        = NM_INSTANCE_DELETED,
        [NM_EVENT_FORCE_DELETED]       = NM_INSTANCE_DELETED,
    },
    /* An instance that was released in NM_INSTANCE_CREATING stays in its create operation, so that
     * operation's events are valid here. */
    [NM_INSTANCE_DESTROYING] = {
        [NM_EVENT_CREATE_STORED]       = NM_INSTANCE_DESTROYING,
        [NM_EVENT_CREATE_CLOSED]       = NM_INSTANCE_DESTROYING,
        [NM_EVENT_MACHINE_BOUND]       = NM_INSTANCE_DESTROYING,
        [NM_EVENT_LAUNCH_CANCELLED]    = NM_INSTANCE_DELETED,
        [NM_EVENT_MACHINE_GONE]        = NM_INSTANCE_DELETED,
        [NM_EVENT_FORCE_DELETED]       = NM_INSTANCE_DELETED,
    },
};

static const nm_state_t external_states[NM_INSTANCE_STATE_COUNT] = {
    [NM_INSTANCE_NONE]       = NM_REQUESTED,
    [NM_INSTANCE_QUEUED]     = NM_REQUESTED,
    [NM_INSTANCE_CREATING]   = NM_REQUESTED,
    [NM_INSTANCE_STARTING]   = NM_BOOTING,
    [NM_INSTANCE_BOOTING]    = NM_BOOTING,
    [NM_INSTANCE_JOINING]    = NM_JOINING,
    [NM_INSTANCE_IDLE]       = NM_IDLE,
    [NM_INSTANCE_BUSY]       = NM_BUSY,
    [NM_INSTANCE_DRAINING]   = NM_DRAINING,
    [NM_INSTANCE_STOPPING]   = NM_DESTROYING,
    [NM_INSTANCE_STOPPED]    = NM_STOPPED,
    [NM_INSTANCE_DESTROYING] = NM_DESTROYING,
    [NM_INSTANCE_DELETED]    = NM_DESTROYING,
};

// clang-format on

nm_instance_state_t nm_instance_state_get_next_state(nm_instance_state_t state,
                                                     nm_instance_event_t event)
{
    return transitions[state][event];
}

nm_state_t nm_instance_state_get_external(nm_instance_state_t state)
{
    return external_states[state];
}
