#include "helper/reconciler/machine_sync.h"

#include "helper/reconciler/gangs.h"
#include "helper/reconciler/lifecycle_operations.h"

/* The maximum time for which listings may report a restarted machine as stopped. */
constexpr int START_GRACE_S = 30;
/* A lost node's jobs are requeued, so a machine must be absent from this many consecutive listings
 * before its instance is marked lost. */
constexpr int MIN_MISSED_LISTINGS = 2;

static const char gone_reason[] = "the provider no longer has its machine";

struct nm_machine_sync {
    const nm_clock_t *clock;
    nm_journal_t *journal;
    nm_backoffs_t *backoffs;
    nm_instance_store_t *instances;
    nm_offer_observations_t *observations;
    nm_adoption_t *adoption;
    nm_create_operations_t *creates;
    nm_time_sync_t *time_sync;
    int64_t listing_id; /* id of the current listing; numbered from 1 across all clients */
};

typedef struct {
    nm_machine_sync_t *sync;
    nm_provider_client_t *client;
} list_call_t;

nm_machine_sync_t *nm_machine_sync_new(const nm_clock_t *clock, nm_journal_t *journal,
                                       nm_backoffs_t *backoffs, nm_instance_store_t *instances,
                                       nm_offer_observations_t *observations,
                                       nm_adoption_t *adoption, nm_create_operations_t *creates,
                                       nm_time_sync_t *time_sync)
{
    nm_machine_sync_t *sync = g_new(nm_machine_sync_t, 1);
    *sync = (nm_machine_sync_t){clock,    journal, backoffs,  instances,      observations,
                                adoption, creates, time_sync, .listing_id = 0};
    return sync;
}

/* Marks MANAGED as lost and attributes the failure to its offer. MACHINE may be NULL; its message,
 * if any, replaces REASON. */
static void handle_loss(nm_machine_sync_t *sync, nm_managed_instance_t *managed,
                        const nm_machine_t *machine, nm_machine_presence_t presence,
                        const char *reason)
{
    const nm_instance_t *instance = managed->instance;
    if (machine && machine->message)
        reason = machine->message;
    nm_instance_store_mark_instance_lost(sync->instances, managed, presence, reason);
    if (machine && machine->no_capacity && !managed->admitted) {
        /* A capacity failure must not also count towards the circuit breaker. */
        managed->failed = true;
        nm_backoffs_record_failure(sync->backoffs, instance->offer, instance->zone,
                                   NM_FAILURE_CAPACITY, 0, reason);
        nm_gang_fail_members(sync->instances, managed->gang, reason);
        return;
    }
    nm_backoffs_demote_spot_offer(sync->backoffs, instance, reason);
    if (!managed->admitted && !instance->interruption_notified &&
        managed->state != NM_INSTANCE_DRAINING)
        nm_offer_observations_record_failure(sync->observations, managed, reason);
}

/* True if another listed machine has MANAGED's IP address, so Slurm's pings would still succeed. */
static bool is_address_reused(const nm_machine_sync_t *sync, const nm_managed_instance_t *managed)
{
    NM_EACH (const nm_managed_instance_t, other, nm_instance_store_get_instances(sync->instances))
        if (other->last_listing_id == sync->listing_id && other->instance->address &&
            g_strcmp0(other->instance->address, managed->instance->address) == 0)
            return true;
    return false;
}

/* MACHINE is listed as destroyed, or is NULL if it is absent from the listing. An absent machine
 * becomes NM_PRESENCE_MISSING, which Slurm must confirm, or NM_PRESENCE_GONE if it had failed, it
 * had a spot interruption notice, or its IP address is reused. */
static void handle_gone_machine(nm_machine_sync_t *sync, nm_managed_instance_t *managed,
                                const nm_machine_t *machine)
{
    if (nm_managed_instance_is_released(managed)) {
        nm_instance_store_apply_event(sync->instances, managed, NM_EVENT_MACHINE_GONE, gone_reason);
        return;
    }
    bool was_lost = nm_managed_instance_is_lost(managed);
    bool is_unconfirmed = !machine && (!was_lost || managed->presence == NM_PRESENCE_MISSING) &&
                          !managed->instance->interruption_notified &&
                          !is_address_reused(sync, managed);
    nm_machine_presence_t presence = is_unconfirmed ? NM_PRESENCE_MISSING : NM_PRESENCE_GONE;
    if (was_lost)
        nm_instance_store_set_presence(sync->instances, managed, presence);
    else
        handle_loss(sync, managed, machine, presence, gone_reason);
}

static void handle_released_machine(nm_machine_sync_t *sync, nm_managed_instance_t *managed,
                                    const nm_machine_t *machine)
{
    nm_instance_store_t *instances = sync->instances;
    if (managed->state == NM_INSTANCE_DESTROYING) {
        /* The provider is destroying the machine, so postpone the next destroy call. */
        if (machine->state == NM_MACHINE_DESTROYING)
            managed->retry.due_s = nm_clock_get_time_s(sync->clock) + NM_OPERATION_TIMEOUT_S;
    } else if (machine->state >= NM_MACHINE_FAILED) {
        nm_instance_store_apply_event(instances, managed, NM_EVENT_DELETION_REQUESTED,
                                      "its machine failed while stopped");
    } else if (machine->state == NM_MACHINE_STOPPED && managed->state == NM_INSTANCE_STOPPING) {
        g_clear_pointer(&managed->instance->address, g_free);
        nm_instance_store_apply_event(instances, managed, NM_EVENT_MACHINE_STOPPED,
                                      managed->instance->state_reason);
    } else if (machine->state <= NM_MACHINE_RUNNING && managed->state == NM_INSTANCE_STOPPED) {
        nm_instance_store_apply_event(instances, managed, NM_EVENT_STARTED_EXTERNALLY,
                                      "its machine was started outside nodemgr");
        nm_instance_store_advance_epoch(instances);
    }
}

static void handle_running_machine(nm_machine_sync_t *sync, nm_managed_instance_t *managed,
                                   const nm_machine_t *machine)
{
    nm_instance_t *instance = managed->instance;
    if (managed->pending_operation == NM_OPERATION_START)
        nm_instance_store_apply_event(sync->instances, managed, NM_EVENT_START_CONFIRMED, NULL);
    /* A missing machine that is listed again is no longer lost, but a failed machine stays lost. */
    bool is_running = machine->state == NM_MACHINE_RUNNING && machine->address;
    if (managed->presence != NM_PRESENCE_FAILED)
        nm_instance_store_set_presence(sync->instances, managed,
                                       is_running ? NM_PRESENCE_RUNNING : NM_PRESENCE_LISTED);
    if (machine->address && g_strcmp0(machine->address, instance->address) != 0) {
        nm_string_replace_value(&instance->address, machine->address);
        managed->dns_published = false;
        nm_instance_store_record_change(sync->instances, managed);
    }
    if (machine->interruption_notified && !instance->interruption_notified) {
        const char *reason = "the provider sent a spot interruption notice";
        instance->interruption_notified = true;
        nm_journal_log_event(sync->journal, "notice", instance, "%s", reason);
        nm_backoffs_demote_spot_offer(sync->backoffs, instance, reason);
        nm_instance_store_record_change(sync->instances, managed);
    }
}

/* True if MACHINE's stopped state may predate MANAGED's restart. */
static bool is_restart_pending(const nm_managed_instance_t *managed, const nm_machine_t *machine)
{
    if (machine->state != NM_MACHINE_STOPPING && machine->state != NM_MACHINE_STOPPED)
        return false;
    return managed->pending_operation == NM_OPERATION_START ||
           (managed->restarted && !managed->admitted &&
            !nm_provider_client_has_listed_since(managed->client,
                                                 managed->started_s + START_GRACE_S));
}

static void handle_listed_machine(nm_machine_sync_t *sync, nm_managed_instance_t *managed,
                                  const nm_machine_t *machine)
{
    static const char *const loss_reasons[] = {
        [NM_MACHINE_STOPPING] = "the provider is stopping its machine",
        [NM_MACHINE_STOPPED] = "the provider has stopped its machine",
        [NM_MACHINE_FAILED] = "the provider reports that its machine failed",
        [NM_MACHINE_DESTROYING] = "the provider is destroying its machine",
    };
    managed->last_listing_id = sync->listing_id;
    managed->missed_listing_count = 0;
    if (managed->presence == NM_PRESENCE_NOT_LISTED)
        nm_instance_store_set_presence(sync->instances, managed, NM_PRESENCE_LISTED);
    else if (managed->presence == NM_PRESENCE_MISSING && machine->state > NM_MACHINE_RUNNING)
        nm_instance_store_set_presence(sync->instances, managed, NM_PRESENCE_FAILED);

    if (machine->state == NM_MACHINE_DESTROYED)
        handle_gone_machine(sync, managed, machine);
    else if (nm_managed_instance_is_released(managed))
        handle_released_machine(sync, managed, machine);
    else if (machine->state <= NM_MACHINE_RUNNING)
        handle_running_machine(sync, managed, machine);
    else if (!nm_managed_instance_is_lost(managed) && !is_restart_pending(managed, machine))
        handle_loss(sync, managed, machine, NM_PRESENCE_FAILED, loss_reasons[machine->state]);
}

static void handle_absent_machine(nm_machine_sync_t *sync, nm_managed_instance_t *managed)
{
    /* The clock may have been stepped while no helper ran, so for a machine that was never listed,
     * list_lag_s is measured from the later of started_s and the reconciler's start time. */
    int64_t since_s = managed->started_s;
    if (managed->presence == NM_PRESENCE_NOT_LISTED)
        since_s = MAX(since_s, nm_clock_get_start_s(sync->clock));
    /* list_lag_s does not apply to a listed machine whose destroy call has succeeded. */
    bool was_destroyed = managed->last_listing_id &&
                         managed->pending_operation == NM_OPERATION_DESTROY &&
                         managed->retry.due_s && !managed->retry.failure_count;
    if (!was_destroyed && !nm_provider_client_has_listed_since(managed->client, since_s))
        return;
    if (++managed->missed_listing_count >= MIN_MISSED_LISTINGS ||
        managed->instance->state == NM_DESTROYING)
        handle_gone_machine(sync, managed, NULL);
}

/* Transfers each instance of OLD_CLIENT that has a machine to CLIENT. Call when CLIENT has listed
 * one of OLD_CLIENT's machines, which shows that both clients list the same machines. */
static void transfer_instances(nm_machine_sync_t *sync, nm_provider_client_t *client,
                               const nm_provider_client_t *old_client)
{
    const nm_provider_spec_t *spec = nm_provider_client_get_spec(client);
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(sync->instances)) {
        if (managed->client != old_client || !managed->machine_id)
            continue;
        managed->client = client;
        managed->provider_spec_id = spec->id;
        nm_string_replace_value(&managed->instance->provider, spec->name);
        nm_instance_store_record_change(sync->instances, managed);
    }
}

static void apply_listing(nm_machine_sync_t *sync, nm_provider_client_t *client,
                          const GPtrArray *machines)
{
    sync->listing_id++;
    NM_EACH (const nm_machine_t, machine, machines) {
        if (nm_adoption_detect_duplicate_id(sync->adoption, client, machine))
            continue;
        nm_managed_instance_t *managed =
            nm_instance_store_find_instance_by_machine(sync->instances, machine->id);
        if (!managed && machine->state >= NM_MACHINE_DESTROYING)
            continue;
        if (!managed)
            managed = nm_create_operations_bind_listed_machine(sync->creates, machine);
        if (!managed)
            managed = nm_adoption_adopt_machine(sync->adoption, client, machine);
        if (nm_provider_client_is_configured(client) &&
            !nm_provider_client_is_configured(managed->client))
            transfer_instances(sync, client, managed->client);
        if (managed->client == client)
            handle_listed_machine(sync, managed, machine);
    }
    const GPtrArray *instances = nm_instance_store_get_instances(sync->instances);
    NM_EACH (nm_managed_instance_t, managed, instances)
        if (managed->client == client && managed->machine_id &&
            !nm_managed_instance_is_deleted(managed) &&
            managed->last_listing_id != sync->listing_id)
            handle_absent_machine(sync, managed);
}

static void on_list_response(GPtrArray *machines, const GError *error, void *data)
{
    const list_call_t *call = data;
    nm_time_sync_begin_callback(call->sync->time_sync);
    nm_provider_client_end_listing(call->client, error);
    if (!error)
        apply_listing(call->sync, call->client, machines);
}

/* True if none of CLIENT's machines is expected to change state. */
static bool are_machine_states_stable(const nm_machine_sync_t *sync,
                                      const nm_provider_client_t *client)
{
    const GPtrArray *instances = nm_instance_store_get_instances(sync->instances);
    NM_EACH (const nm_managed_instance_t, managed, instances) {
        bool is_stable =
            managed->presence == NM_PRESENCE_RUNNING || managed->state == NM_INSTANCE_STOPPED;
        if (managed->client == client &&
            (!is_stable || managed->pending_operation || managed->missed_listing_count))
            return false;
    }
    return true;
}

void nm_machine_sync_request_listing(nm_machine_sync_t *sync, nm_provider_client_t *client)
{
    if (!nm_provider_client_begin_listing(client, are_machine_states_stable(sync, client)))
        return;
    list_call_t *call = nm_provider_client_get_or_add_context(client, "list", sizeof *call, g_free);
    *call = (list_call_t){sync, client};
    nm_provider_t *provider = nm_provider_client_get_provider(client);
    provider->driver->list(provider, on_list_response, call);
}
