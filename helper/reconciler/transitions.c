#include "helper/reconciler/transitions.h"

struct nm_transitions {
    nm_idle_timeout_t *idle_timeout;
    nm_cost_meter_t *meter;
    nm_instance_store_t *instances;
    nm_offer_observations_t *observations;
};

nm_transitions_t *nm_transitions_new(nm_idle_timeout_t *idle_timeout, nm_cost_meter_t *meter,
                                     nm_instance_store_t *instances,
                                     nm_offer_observations_t *observations)
{
    nm_transitions_t *transitions = g_new(nm_transitions_t, 1);
    *transitions = (nm_transitions_t){idle_timeout, meter, instances, observations};
    return transitions;
}

/* Sets EVENT to the event that leads to the state TARGET. Returns false for NM_REQUESTED and
 * NM_BOOTING, which a pass may not request. */
static bool map_target_to_event(nm_state_t target, nm_instance_event_t *event)
{
    static const nm_instance_event_t events[] = {
        [NM_JOINING] = NM_EVENT_NODE_REGISTERED,
        [NM_IDLE] = NM_EVENT_NODE_IDLE,
        [NM_BUSY] = NM_EVENT_NODE_BUSY,
        [NM_DRAINING] = NM_EVENT_NODE_DRAINED,
        /* Replaced by NM_EVENT_RELEASED_TO_STOP if is_stoppable returns true. */
        [NM_STOPPED] = NM_EVENT_RELEASED_TO_DESTROY,
        [NM_DESTROYING] = NM_EVENT_RELEASED_TO_DESTROY,
    };
    *event = events[target];
    return target != NM_REQUESTED && target != NM_BOOTING;
}

static bool is_transition_allowed(const nm_managed_instance_t *managed,
                                  const nm_state_transition_t *request, nm_instance_event_t event)
{
    const nm_instance_t *instance = managed->instance;
    /* NM_DRAINING may be requested again, because the request updates state_reason. */
    if (request->from != instance->state ||
        (request->to == request->from && request->to != NM_DRAINING))
        return false;
    if (event == NM_EVENT_RELEASED_TO_DESTROY && instance->deletion_protected &&
        !nm_managed_instance_is_lost(managed))
        return false;
    return nm_instance_state_get_next_state(managed->state, event) != NM_INSTANCE_NONE;
}

static bool is_stoppable(const nm_transitions_t *transitions, const nm_managed_instance_t *managed)
{
    const nm_provider_t *provider = nm_provider_client_get_provider(managed->client);
    return provider && provider->driver->stop && provider->driver->start && managed->machine_id &&
           !managed->failed && !nm_managed_instance_is_lost(managed) &&
           !managed->instance->deletion_requested &&
           !nm_instance_store_is_outdated(transitions->instances, managed);
}

void nm_transitions_apply_request(nm_transitions_t *transitions,
                                  const nm_state_transition_t *request)
{
    nm_managed_instance_t *managed =
        nm_instance_store_find_instance_by_id(transitions->instances, request->instance);
    nm_instance_event_t event;
    if (!managed || !map_target_to_event(request->to, &event) ||
        !is_transition_allowed(managed, request, event))
        return;
    nm_instance_t *instance = managed->instance;
    nm_offer_observations_record_transition(transitions->observations, managed, request);
    if (request->from == NM_BOOTING && request->to == NM_JOINING)
        nm_idle_timeout_record_boot(transitions->idle_timeout, instance->requested_s);
    if (request->from == NM_BUSY && request->to == NM_IDLE)
        nm_cost_meter_end_usage(transitions->meter, instance->name);

    bool needs_reason = event == NM_EVENT_RELEASED_TO_DESTROY || request->to == request->from;
    const char *reason = needs_reason && !request->reason ? "requested" : request->reason;
    /* is_stoppable is called after nm_offer_observations_record_transition, which can set
     * managed->failed. */
    if (request->to == NM_STOPPED && is_stoppable(transitions, managed))
        event = NM_EVENT_RELEASED_TO_STOP;
    nm_instance_store_apply_event(transitions->instances, managed, event, reason);
    if (request->to == NM_DRAINING)
        instance->drain_reason = request->drain_reason;
    if (request->to == request->from)
        nm_string_replace_value(&instance->state_reason, reason);
}
