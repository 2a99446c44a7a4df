#include "helper/reconciler/instance_store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

constexpr int EPOCHS_PER_SECOND = 1000;

struct nm_instance_store {
    int64_t epoch;
    int64_t last_id;
    int64_t created_count;
    int64_t destroyed_count;

    /* The fields below are not stored in the ledger. */
    const nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    const nm_launch_pause_t *pause;
    nm_backoffs_t *backoffs;
    nm_idle_timeout_t *idle_timeout;
    nm_cost_meter_t *meter;
    GPtrArray *instances;      /* sorted by ascending id */
    GHashTable *by_machine_id; /* machine id -> instance; excludes deleted instances */
    int64_t first_epoch;
};

// clang-format off
NM_DEFINE_STATE_SECTION(instance_store,
    NM_FIELD(instance_store, INT, epoch, "epoch"),
    NM_FIELD(instance_store, INT, last_id, "last_id"),
    NM_FIELD(instance_store, INT, created_count, "created"),
    NM_FIELD(instance_store, INT, destroyed_count, "destroyed"));
// clang-format on

nm_instance_store_t *nm_instance_store_new(nm_global_state_t *state, const nm_clock_t *clock,
                                           nm_journal_t *journal, const nm_offer_table_t *offers,
                                           const nm_launch_pause_t *pause, nm_backoffs_t *backoffs,
                                           nm_idle_timeout_t *idle_timeout, nm_cost_meter_t *meter)
{
    nm_instance_store_t *store = nm_global_state_load_section(state, &section_schema);
    store->clock = clock;
    store->journal = journal;
    store->offers = offers;
    store->pause = pause;
    store->backoffs = backoffs;
    store->idle_timeout = idle_timeout;
    store->meter = meter;
    store->instances = g_ptr_array_new_with_free_func(nm_managed_instance_free);
    store->by_machine_id = g_hash_table_new(g_str_hash, g_str_equal);
    if (!nm_global_state_is_new(state) && !store->epoch)
        nm_global_state_mark_invalid(state);
    /* The timestamp term makes these epochs distinct from the epochs of an earlier helper whose
     * ledger is lost. */
    store->epoch = MAX(store->epoch + 1, nm_clock_get_time_s(clock) * EPOCHS_PER_SECOND);
    store->first_epoch = store->epoch;
    return store;
}

void nm_instance_store_free(nm_instance_store_t *store)
{
    g_hash_table_unref(store->by_machine_id);
    g_ptr_array_unref(store->instances);
    nm_schema_free_value(&section_schema, store);
}

void nm_instance_store_add_loaded_instance(nm_instance_store_t *store,
                                           nm_managed_instance_t *managed)
{
    g_ptr_array_add(store->instances, managed);
    if (managed->machine_id)
        g_hash_table_insert(store->by_machine_id, managed->machine_id, managed);
    nm_cost_meter_resume_interval(store->meter, managed);
}

nm_managed_instance_t *nm_instance_store_create_instance(nm_instance_store_t *store,
                                                         nm_provider_client_t *client,
                                                         const nm_offer_t *offer,
                                                         const char *reason)
{
    const nm_provider_spec_t *spec = nm_provider_client_get_spec(client);
    nm_managed_instance_t *managed = nm_managed_instance_new();
    managed->client = client;
    managed->provider_spec_id = spec->id;
    managed->offer_digest = g_strdup(offer->digest);

    nm_instance_t *instance = managed->instance;
    instance->id = ++store->last_id;
    instance->offer = g_strdup(offer->id);
    instance->size = g_strdup(offer->size);
    instance->provider = g_strdup(spec->name);
    instance->price = instance->launch_price = offer->price;
    instance->state_reason = g_strdup(reason);
    instance->state_since_s = instance->requested_s = nm_clock_get_time_s(store->clock);
    instance->deletion_requested = nm_launch_pause_is_winding_down(store->pause);
    g_ptr_array_add(store->instances, managed);
    nm_idle_timeout_end_period(store->idle_timeout, offer->id);
    return managed;
}

void nm_instance_store_remove_deleted_instances(nm_instance_store_t *store)
{
    GPtrArray *instances = store->instances;
    guint live_count = 0;
    for (guint i = 0; i < instances->len; i++) {
        nm_managed_instance_t *managed = instances->pdata[i];
        if (nm_managed_instance_is_deleted(managed))
            continue;
        instances->pdata[i] = instances->pdata[live_count];
        instances->pdata[live_count++] = managed;
    }
    g_ptr_array_set_size(instances, (int)live_count);
}

const GPtrArray *nm_instance_store_get_instances(const nm_instance_store_t *store)
{
    return store->instances;
}

static int compare_id(const void *key, const void *element)
{
    int64_t key_id = *(const int64_t *)key;
    int64_t element_id = (*(nm_managed_instance_t *const *)element)->instance->id;
    return (key_id > element_id) - (key_id < element_id);
}

nm_managed_instance_t *nm_instance_store_find_instance_by_id(const nm_instance_store_t *store,
                                                             int64_t id)
{
    const GPtrArray *instances = store->instances;
    if (!instances->len)
        return NULL;
    nm_managed_instance_t **found =
        bsearch(&id, instances->pdata, instances->len, sizeof *found, compare_id);
    return found && !nm_managed_instance_is_deleted(*found) ? *found : NULL;
}

nm_managed_instance_t *nm_instance_store_find_instance_by_machine(const nm_instance_store_t *store,
                                                                  const char *machine_id)
{
    return g_hash_table_lookup(store->by_machine_id, machine_id);
}

bool nm_instance_store_has_client(const nm_instance_store_t *store,
                                  const nm_provider_client_t *client)
{
    NM_EACH (const nm_managed_instance_t, managed, store->instances)
        if (managed->client == client)
            return true;
    return false;
}

void nm_instance_store_record_change(nm_instance_store_t *store, nm_managed_instance_t *managed)
{
    managed->dirty = true;
    nm_cost_meter_update_interval(store->meter, managed);
    nm_journal_record_change(store->journal);
}

void nm_instance_store_set_warm_nodes(nm_instance_store_t *store, char *const *node_names)
{
    g_autoptr(GHashTable) warm_names = g_hash_table_new(g_str_hash, g_str_equal);
    for (; *node_names; node_names++)
        g_hash_table_add(warm_names, *node_names);
    NM_EACH (nm_managed_instance_t, managed, store->instances) {
        if (managed->state != NM_INSTANCE_IDLE || !managed->instance->name ||
            managed->warm == g_hash_table_contains(warm_names, managed->instance->name))
            continue;
        managed->warm = !managed->warm;
        managed->dirty = true;
        nm_cost_meter_update_interval(store->meter, managed);
        nm_journal_mark_dirty(store->journal);
    }
}

/* Returns MANAGED's offer, or NULL if the offer was removed or its digest changed. */
static const nm_offer_t *find_unchanged_offer(const nm_instance_store_t *store,
                                              const nm_managed_instance_t *managed)
{
    const nm_offer_t *offer = nm_offer_table_find_offer(store->offers, managed->instance->offer);
    return offer && g_strcmp0(offer->digest, managed->offer_digest) == 0 ? offer : NULL;
}

/* True if the node's name is PREFIX-MACHINE_ID. */
static bool has_name_prefix(const nm_managed_instance_t *managed, const char *prefix)
{
    const char *name = managed->instance->name;
    size_t length = strlen(prefix);
    return g_str_has_prefix(name, prefix) && name[length] == '-' &&
           g_str_equal(name + length + 1, managed->machine_id);
}

bool nm_instance_store_is_outdated(const nm_instance_store_t *store,
                                   const nm_managed_instance_t *managed)
{
    return !find_unchanged_offer(store, managed) || nm_offer_table_has_old_prefix(store->offers) ||
           (managed->machine_id &&
            !has_name_prefix(managed, nm_offer_table_get_prefix(store->offers)));
}

/* Sets MANAGED's price from its offer, or to 0 in NM_PRESENCE_GONE. If the offer was removed or its
 * digest changed, the instance keeps its last price. */
static void update_price(nm_instance_store_t *store, nm_managed_instance_t *managed)
{
    const nm_offer_t *offer = find_unchanged_offer(store, managed);
    nm_money_t price = managed->instance->price;
    if (managed->presence == NM_PRESENCE_GONE)
        price = 0;
    else if (offer)
        price = managed->state == NM_INSTANCE_STOPPED ? offer->stopped_price : offer->price;
    if (price == managed->instance->price)
        return;
    managed->instance->price = price;
    nm_instance_store_record_change(store, managed);
}

void nm_instance_store_update_prices(nm_instance_store_t *store)
{
    NM_EACH (nm_managed_instance_t, managed, store->instances)
        update_price(store, managed);
}

/* Logs INSTANCE's transition to NEXT. Transitions between NM_IDLE and NM_BUSY are too frequent to
 * log, and NM_BOOTING is logged as a `create`, `adopt` or `restart` event. */
static void log_transition(nm_instance_store_t *store, const nm_instance_t *instance,
                           nm_state_t next, const char *reason)
{
    static const char *const event_types[] = {
        [NM_JOINING] = "join",   [NM_IDLE] = "admit",   [NM_BUSY] = "admit",
        [NM_DRAINING] = "drain", [NM_STOPPED] = "stop", [NM_DESTROYING] = "release",
    };
    bool was_admitted = instance->state == NM_IDLE || instance->state == NM_BUSY;
    if (!event_types[next] || (was_admitted && (next == NM_IDLE || next == NM_BUSY)))
        return;
    if (reason)
        nm_journal_log_event(store->journal, event_types[next], instance, "%s", reason);
    else
        nm_journal_log_event(store->journal, event_types[next], instance,
                             "%" PRId64 " s after its launch",
                             nm_clock_get_time_s(store->clock) - instance->requested_s);
}

/* Sets managed->instance->state from managed->state, logs the transition, and updates the
 * instance's timestamps, state_reason and price. */
static void update_external_state(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                  const char *reason)
{
    nm_instance_t *instance = managed->instance;
    nm_state_t previous = instance->state, next = nm_instance_state_get_external(managed->state);
    int64_t now_s = nm_clock_get_time_s(store->clock);
    log_transition(store, instance, next, reason);
    if (previous == NM_BUSY)
        instance->busy_s += now_s - instance->state_since_s;
    if (next == NM_IDLE && previous != NM_DRAINING)
        nm_idle_timeout_begin_period(store->idle_timeout, instance->offer);
    else if ((previous == NM_IDLE && next == NM_BUSY) ||
             (previous == NM_STOPPED && next == NM_BOOTING))
        nm_idle_timeout_end_period(store->idle_timeout, instance->offer);
    managed->admitted |= next == NM_IDLE || next == NM_BUSY;
    instance->state = next;
    instance->state_since_s = now_s;
    bool keeps_reason =
        !reason && (instance->deletion_requested || nm_managed_instance_is_lost(managed));
    nm_instance_set_reason(instance, NM_DRAIN_OTHER,
                           keeps_reason ? instance->state_reason : reason);
    update_price(store, managed);
}

static void handle_restart(nm_instance_store_t *store, nm_managed_instance_t *managed,
                           const char *reason)
{
    managed->admitted = managed->failed = managed->warm = managed->dns_published = false;
    managed->presence = NM_PRESENCE_LISTED;
    managed->restarted = true;
    managed->started_s = managed->instance->requested_s = nm_clock_get_time_s(store->clock);
    g_clear_pointer(&managed->gang, g_free);
    update_external_state(store, managed, reason);
    managed->instance->launch_price = managed->instance->price;
    nm_journal_log_event(store->journal, "restart", managed->instance, "%s", reason);
}

static void handle_deletion(nm_instance_store_t *store, nm_managed_instance_t *managed,
                            const char *reason)
{
    nm_journal_log_event(store->journal, managed->machine_id ? "gone" : "cancel", managed->instance,
                         "%s", reason);
    if (managed->machine_id) {
        g_hash_table_remove(store->by_machine_id, managed->machine_id);
        store->destroyed_count++;
        nm_cost_meter_end_usage(store->meter, managed->instance->name);
    }
    /* Members of a failed gang are never admitted. If their deletion ended the offer backoff, the
     * gang would be launched and released in a loop. */
    if (managed->admitted)
        nm_backoffs_release_capacity(store->backoffs, managed->instance);
    g_clear_pointer(&managed->pending_token, g_free);
}

static void begin_operation(nm_managed_instance_t *managed, nm_lifecycle_operation_t operation)
{
    managed->pending_operation = operation;
    managed->retry = (struct nm_operation_retry){};
}

/* Sets managed->pending_operation after EVENT. managed->state must already be the new state. */
static void update_pending_operation(nm_managed_instance_t *managed, nm_instance_event_t event)
{
    if (event == NM_EVENT_RELEASED_TO_DESTROY || event == NM_EVENT_DELETION_REQUESTED)
        begin_operation(managed, NM_OPERATION_DESTROY);
    else if (event == NM_EVENT_RELEASED_TO_STOP)
        begin_operation(managed, NM_OPERATION_STOP);
    else if (managed->state == NM_INSTANCE_STARTING)
        begin_operation(managed, NM_OPERATION_START);
    else if (event == NM_EVENT_MACHINE_STOPPED || event == NM_EVENT_START_CONFIRMED ||
             event == NM_EVENT_MACHINE_LOST)
        managed->pending_operation = NM_OPERATION_NONE;
}

static bool may_have_machine(const nm_managed_instance_t *managed)
{
    return managed->presence != NM_PRESENCE_MISSING && managed->presence != NM_PRESENCE_GONE &&
           (managed->machine_id || managed->pending_token);
}

void nm_instance_store_apply_event(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                   nm_instance_event_t event, const char *reason)
{
    nm_instance_state_t previous = managed->state;
    nm_instance_state_t next = nm_instance_state_get_next_state(previous, event);
    g_return_if_fail(next != NM_INSTANCE_NONE);
    managed->state = next;
    managed->warm |= next == NM_INSTANCE_STOPPED;
    update_pending_operation(managed, event);

    bool begins_destroy = next == NM_INSTANCE_DESTROYING && previous != NM_INSTANCE_DESTROYING;
    if (next == NM_INSTANCE_DELETED)
        handle_deletion(store, managed, reason);
    else if (previous == NM_INSTANCE_STOPPED && !begins_destroy)
        handle_restart(store, managed, reason);
    else if (begins_destroy || nm_instance_state_get_external(next) != managed->instance->state)
        update_external_state(store, managed, reason);
    nm_instance_store_record_change(store, managed);

    if (begins_destroy && !may_have_machine(managed))
        nm_instance_store_apply_event(store, managed, NM_EVENT_MACHINE_GONE,
                                      managed->instance->state_reason);
}

void nm_instance_store_bind_machine(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                    const nm_machine_t *machine)
{
    nm_instance_t *instance = managed->instance;
    managed->machine_id = g_strdup(machine->id);
    managed->create_token = g_strdup(machine->token);
    managed->started_s = nm_clock_get_time_s(store->clock);
    g_clear_pointer(&managed->pending_token, g_free);
    g_hash_table_insert(store->by_machine_id, managed->machine_id, managed);
    store->created_count++;

    /* machine->prefix takes precedence, because the configured prefix may have changed while the
     * ledger was lost. */
    const char *prefix = machine->prefix ?: nm_offer_table_get_prefix(store->offers);
    instance->name = g_strconcat(prefix, "-", machine->id, NULL);
    instance->address = g_strdup(machine->address);
    if (machine->zone)
        nm_string_replace_value(&instance->zone, machine->zone);
    nm_instance_event_t event =
        managed->state == NM_INSTANCE_NONE ? NM_EVENT_MACHINE_ADOPTED : NM_EVENT_MACHINE_BOUND;
    nm_instance_store_apply_event(store, managed, event, instance->state_reason);
}

/* Neither a state row nor nm_instance_t distinguishes NM_PRESENCE_LISTED from
 * NM_PRESENCE_RUNNING. */
static nm_machine_presence_t get_stored_presence(nm_machine_presence_t presence)
{
    return presence == NM_PRESENCE_RUNNING ? NM_PRESENCE_LISTED : presence;
}

void nm_instance_store_set_presence(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                    nm_machine_presence_t presence)
{
    bool is_visible_change =
        get_stored_presence(presence) != get_stored_presence(managed->presence);
    managed->presence = presence;
    if (!is_visible_change)
        return;
    managed->instance->lost = nm_managed_instance_is_lost(managed);
    managed->instance->unlisted = presence == NM_PRESENCE_MISSING;
    update_price(store, managed);
    nm_instance_store_record_change(store, managed);
}

void nm_instance_store_mark_instance_lost(nm_instance_store_t *store,
                                          nm_managed_instance_t *managed,
                                          nm_machine_presence_t presence, const char *reason)
{
    nm_instance_store_set_presence(store, managed, presence);
    nm_instance_set_reason(managed->instance, NM_DRAIN_OTHER, reason);
    nm_journal_log_event(store->journal, "lost", managed->instance, "%s", reason);
    nm_instance_store_apply_event(store, managed, NM_EVENT_MACHINE_LOST, reason);
}

void nm_instance_store_request_deletion(nm_instance_store_t *store, nm_managed_instance_t *managed,
                                        const char *reason)
{
    nm_instance_t *instance = managed->instance;
    if (instance->deletion_requested || instance->state == NM_DESTROYING)
        return;
    instance->deletion_requested = true;
    nm_instance_set_reason(instance, NM_DRAIN_OTHER, reason);
    nm_journal_log_event(store->journal, "dismiss", instance, "%s", reason);
    nm_instance_store_record_change(store, managed);
}

void nm_instance_store_shift_times(nm_instance_store_t *store, int64_t step_s)
{
    NM_EACH (nm_managed_instance_t, managed, store->instances) {
        managed->instance->state_since_s += step_s;
        managed->instance->requested_s += step_s;
        managed->started_s += step_s;
        managed->retry.due_s += step_s;
        managed->dirty = true;
    }
}

int64_t nm_instance_store_get_epoch(const nm_instance_store_t *store)
{
    return store->epoch;
}

void nm_instance_store_advance_epoch(nm_instance_store_t *store)
{
    store->epoch++;
}

bool nm_instance_store_has_epoch(const nm_instance_store_t *store, int64_t epoch)
{
    /* An earlier helper's epoch can exceed store->epoch if its ledger was lost and the clock was
     * stepped backward. */
    return epoch >= store->first_epoch && epoch <= store->epoch;
}

int64_t nm_instance_store_get_created_count(const nm_instance_store_t *store)
{
    return store->created_count;
}

int64_t nm_instance_store_get_destroyed_count(const nm_instance_store_t *store)
{
    return store->destroyed_count;
}
