#include "helper/reconciler/create_operations.h"

#include "helper/reconciler/gangs.h"
#include "helper/reconciler/retry_delay.h"

typedef struct {
    char *token;
    int64_t provider_spec_id;
    char *offer;
    char *digest;
    char *zone;
    char *gang;
    int64_t count;
    nm_money_t price; /* fixed at creation, because a retry must send the same tags */

    /* The fields below are not stored in the ledger. Their times are monotonic. */
    nm_create_operations_t *owner;
    nm_provider_client_t *client;
    bool in_flight;
    bool outcome_unknown;    /* machines may exist that no response has reported */
    int64_t unknown_since_s; /* when outcome_unknown was last set */
    int64_t retry_s;
    int64_t attempt_count;
} nm_create_operation_t;
NM_DECLARE_SCHEMA(create_operation)

struct nm_create_operations {
    GPtrArray *list;

    /* The fields below are not stored in the ledger. */
    const nm_reconciler_hooks_t *hooks;
    nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    nm_backoffs_t *backoffs;
    const nm_cost_meter_t *meter;
    nm_instance_store_t *instances;
    nm_adoption_t *adoption;
    nm_time_sync_t *time_sync;
};

// clang-format off
NM_DEFINE_SCHEMA(create_operation, "purchase",
    NM_FIELD(create_operation, STRING, token, "token"),
    NM_FIELD(create_operation, INT, provider_spec_id, "account"),
    NM_FIELD(create_operation, STRING, offer, "offer"),
    NM_FIELD(create_operation, STRING, digest, "digest"),
    NM_FIELD(create_operation, STRING, zone, "zone"),
    NM_FIELD(create_operation, STRING, gang, "gang"),
    NM_FIELD(create_operation, INT, count, "count"),
    NM_FIELD(create_operation, INT, price, "price"));

NM_DEFINE_STATE_SECTION(create_operations,
    NM_FIELD(create_operations, LIST, list, "purchases", .detail = &nm_create_operation_schema));
// clang-format on

static void mark_outcome_unknown(nm_create_operation_t *operation)
{
    operation->outcome_unknown = true;
    operation->unknown_since_s = nm_clock_get_monotonic_s(operation->owner->clock);
}

nm_create_operations_t *nm_create_operations_new(
    nm_global_state_t *state, const nm_reconciler_hooks_t *hooks, nm_clock_t *clock,
    nm_journal_t *journal, const nm_provider_pool_t *providers, const nm_offer_table_t *offers,
    nm_backoffs_t *backoffs, const nm_cost_meter_t *meter, nm_instance_store_t *instances,
    nm_adoption_t *adoption, nm_time_sync_t *time_sync)
{
    nm_create_operations_t *operations = nm_global_state_load_section(state, &section_schema);
    operations->hooks = hooks;
    operations->clock = clock;
    operations->journal = journal;
    operations->offers = offers;
    operations->backoffs = backoffs;
    operations->meter = meter;
    operations->instances = instances;
    operations->adoption = adoption;
    operations->time_sync = time_sync;
    NM_EACH (nm_create_operation_t, operation, operations->list) {
        operation->owner = operations;
        operation->client =
            nm_provider_pool_find_client_by_id(providers, operation->provider_spec_id);
        if (!operation->client)
            nm_global_state_mark_invalid(state);
        /* The previous helper process may have sent this operation. */
        mark_outcome_unknown(operation);
    }
    return operations;
}

void nm_create_operations_free(nm_create_operations_t *operations)
{
    nm_schema_free_value(&section_schema, operations);
}

/* Returns a new list of the instances that await a machine from OPERATION. */
static GPtrArray *list_members(const nm_create_operation_t *operation)
{
    const GPtrArray *instances = nm_instance_store_get_instances(operation->owner->instances);
    GPtrArray *members = g_ptr_array_new();
    NM_EACH (nm_managed_instance_t, managed, instances)
        if (managed->pending_token && g_str_equal(managed->pending_token, operation->token))
            g_ptr_array_add(members, managed);
    return members;
}

static void bind_member(const nm_create_operation_t *operation, nm_managed_instance_t *managed,
                        const nm_machine_t *machine)
{
    const nm_create_operations_t *operations = operation->owner;
    if (operation->gang && !managed->zone_pinned)
        nm_gang_pin_zone(operations->instances, operation->gang, operation->zone);
    nm_string_replace_value(&managed->instance->zone, operation->zone);
    nm_instance_store_bind_machine(operations->instances, managed, machine);
    nm_journal_log_event(operations->journal, "create", managed->instance, "%s",
                         managed->instance->state_reason);
}

nm_managed_instance_t *nm_create_operations_bind_listed_machine(nm_create_operations_t *operations,
                                                                const nm_machine_t *machine)
{
    NM_EACH (const nm_create_operation_t, operation, operations->list) {
        if (g_strcmp0(operation->token, machine->token) != 0)
            continue;
        g_autoptr(GPtrArray) members = list_members(operation);
        if (members->len) {
            bind_member(operation, members->pdata[0], machine);
            return members->pdata[0];
        }
    }
    return NULL;
}

void nm_create_operations_open_operation(nm_create_operations_t *operations,
                                         const GPtrArray *members, const char *zone)
{
    const nm_managed_instance_t *first = members->pdata[0];
    nm_create_operation_t *operation = nm_create_operation_new();
    operation->token = g_strdup_printf("n%08x%08x%08x", g_random_int(), g_random_int(),
                                       (unsigned)first->instance->id);
    operation->owner = operations;
    operation->client = first->client;
    operation->provider_spec_id = first->provider_spec_id;
    operation->offer = g_strdup(first->instance->offer);
    operation->digest = g_strdup(first->offer_digest);
    operation->zone = g_strdup(zone);
    operation->gang = g_strdup(first->gang);
    operation->count = members->len;
    operation->price = first->instance->price;
    g_ptr_array_add(operations->list, operation);
    NM_EACH (nm_managed_instance_t, managed, members) {
        nm_string_replace_value(&managed->pending_token, operation->token);
        nm_instance_store_apply_event(operations->instances, managed, NM_EVENT_CREATE_STORED, NULL);
    }
}

/* Frees OPERATION. Its instances that have no machine are cancelled with REASON, or stay queued for
 * another zone if TRY_OTHER_ZONE is true. */
static void close_operation(nm_create_operation_t *operation, const char *reason,
                            bool try_other_zone)
{
    nm_create_operations_t *operations = operation->owner;
    g_autoptr(GPtrArray) members = list_members(operation);
    NM_EACH (nm_managed_instance_t, managed, members) {
        g_clear_pointer(&managed->pending_token, g_free);
        nm_instance_store_apply_event(operations->instances, managed, NM_EVENT_CREATE_CLOSED, NULL);
    }
    NM_EACH (nm_managed_instance_t, managed, members)
        if (!nm_managed_instance_is_deleted(managed) &&
            !(try_other_zone && managed->state == NM_INSTANCE_QUEUED))
            nm_gang_cancel_launch(operations->instances, managed, reason);
    g_ptr_array_remove(operations->list, operation);
    nm_journal_record_change(operations->journal);
}

/* Starts an offer backoff and closes OPERATION. UNBOUND lists OPERATION's instances that received
 * no machine. */
static void handle_rejection(nm_create_operation_t *operation, GPtrArray *unbound,
                             const GError *error)
{
    nm_create_operations_t *operations = operation->owner;
    nm_backoffs_record_cloud_error(operations->backoffs, operation->offer, operation->zone,
                                   nm_gang_count_members(operations->instances, operation->gang),
                                   error);
    /* Some clouds reject an entire call that a quota would partly allow, so retry with half the
     * machine count. */
    if (error->code == NM_CLOUD_QUOTA && !operation->gang && unbound->len == operation->count &&
        unbound->len > 1) {
        g_ptr_array_set_size(unbound, (int)unbound->len / 2);
        nm_create_operations_open_operation(operations, unbound, operation->zone);
    }
    close_operation(operation, error->message, error->code == NM_CLOUD_CAPACITY);
}

/* Binds the new MACHINES to OPERATION's instances, and adopts any additional machines. Returns a
 * new list of the instances that still have no machine. */
static GPtrArray *bind_machines(const nm_create_operation_t *operation, const GPtrArray *machines)
{
    const nm_create_operations_t *operations = operation->owner;
    GPtrArray *members = list_members(operation);
    guint bound_count = 0;
    NM_EACH (const nm_machine_t, machine, machines) {
        if (nm_adoption_detect_duplicate_id(operations->adoption, operation->client, machine) ||
            nm_instance_store_find_instance_by_machine(operations->instances, machine->id) ||
            machine->state == NM_MACHINE_DESTROYED)
            continue;
        if (bound_count < members->len)
            bind_member(operation, members->pdata[bound_count++], machine);
        else
            nm_adoption_adopt_machine(operations->adoption, operation->client, machine);
    }
    return g_ptr_array_remove_range(members, 0, bound_count);
}

/* A throttling, auth or config error does not resolve an earlier NM_CLOUD_UNKNOWN, so the call is
 * retried with the same token. */
static bool is_retryable(const nm_create_operation_t *operation, const GError *error)
{
    return error && error->code != NM_CLOUD_CAPACITY && error->code != NM_CLOUD_QUOTA &&
           (operation->outcome_unknown || error->code == NM_CLOUD_THROTTLED);
}

static void on_create_response(GPtrArray *machines, const GError *error, void *data)
{
    nm_create_operation_t *operation = data;
    const nm_clock_t *clock = operation->owner->clock;
    nm_time_sync_begin_callback(operation->owner->time_sync);
    operation->in_flight = false;
    g_autoptr(GPtrArray) unbound = bind_machines(operation, machines);

    if (error && error->code == NM_CLOUD_UNKNOWN)
        mark_outcome_unknown(operation);
    bool will_retry = is_retryable(operation, error);
    int64_t delay_s = nm_retry_compute_backoff_s(NM_CALL_RETRY_S, operation->attempt_count);
    operation->retry_s = nm_clock_get_monotonic_s(clock) + delay_s;
    nm_provider_client_record_call(operation->client, "create", error,
                                   will_retry ? nm_clock_get_time_s(clock) + delay_s : 0);
    if (!unbound->len || (!error && machines->len >= operation->count)) {
        close_operation(operation, "its machine no longer exists", false);
    } else if (!error) {
        g_autoptr(GError) capacity_error =
            g_error_new(NM_CLOUD_ERROR, NM_CLOUD_CAPACITY, "the cloud created %u of %d instances",
                        machines->len, (int)operation->count);
        handle_rejection(operation, unbound, capacity_error);
    } else if (!will_retry) {
        handle_rejection(operation, unbound, error);
    }
}

static void send_call(nm_create_operation_t *operation)
{
    const nm_create_operations_t *operations = operation->owner;
    nm_provider_t *provider = nm_provider_client_get_provider(operation->client);
    const nm_config_t *config = nm_offer_table_get_config(operations->offers);
    const nm_offer_t *offer = nm_offer_table_find_offer(operations->offers, operation->offer);
    const nm_launch_template_t *template =
        g_hash_table_lookup(config->launch_templates, operation->offer);
    g_autofree char *user_data =
        operations->hooks->build_user_data
            ? operations->hooks->build_user_data(config, offer, provider->driver)
            : g_strdup("");
    nm_create_request_t request = {
        .token = operation->token,
        .offer = offer,
        .options = template ? template->options : NULL,
        .zone = operation->zone,
        .count = (int)operation->count,
        .all_or_nothing = operation->gang,
        .is_retry = operation->outcome_unknown,
        .user_data = user_data,
        .prefix = config->settings->prefix,
        .price = operation->price,
    };
    operation->in_flight = true;
    operation->attempt_count++;
    provider->driver->create(provider, &request, on_create_response, operation);
}

const char *nm_create_operations_get_cancel_reason(const nm_create_operations_t *operations,
                                                   const nm_managed_instance_t *managed,
                                                   const char *block_reason)
{
    if (nm_managed_instance_is_released(managed) || managed->instance->deletion_requested)
        return managed->instance->state_reason;
    if (nm_instance_store_is_outdated(operations->instances, managed) ||
        !nm_provider_client_is_configured(managed->client))
        return "its size or provider has changed";
    if (nm_cost_meter_get_budget_remaining(operations->meter) <= 0)
        return "the budget is spent";
    return block_reason;
}

/* Returns true if OPERATION must stay open until a listing shows whether it created machines.
 *
 * An abandoned client is never listed again, so its operation would count against the fleet limits
 * permanently; the wait ends after the boot timeout. Any machine that OPERATION created has joined
 * Slurm by that time, and powers off after its node is deleted. */
static bool should_wait_for_listing(const nm_create_operation_t *operation)
{
    const nm_create_operations_t *operations = operation->owner;
    int64_t since_s = nm_clock_compute_wall_time_s(operations->clock, operation->unknown_since_s);
    if (!operation->outcome_unknown ||
        nm_provider_client_has_listed_since(operation->client, since_s))
        return false;
    int64_t timeout_s = nm_offer_table_get_settings(operations->offers)->boot_timeout_s;
    if (!nm_provider_client_is_abandoned(operation->client) ||
        !nm_clock_check_deadline(operations->clock, since_s + timeout_s))
        return true;
    nm_journal_log_event(operations->journal, "error", NULL,
                         "provider %s: a launch with its former settings was never confirmed; "
                         "destroy any machine that is tagged nodemgr-token=%s",
                         nm_provider_client_get_spec(operation->client)->name, operation->token);
    return false;
}

/* Sends OPERATION's create call if it is due, or closes OPERATION if each of its instances has a
 * cancel reason. Returns true if OPERATION was closed. */
static bool send_or_close_operation(nm_create_operation_t *operation, const char *block_reason)
{
    nm_clock_t *clock = operation->owner->clock;
    g_autoptr(GPtrArray) members = list_members(operation);
    const char *cancel_reason = NULL;
    NM_EACH (const nm_managed_instance_t, managed, members) {
        cancel_reason =
            nm_create_operations_get_cancel_reason(operation->owner, managed, block_reason);
        if (cancel_reason)
            continue;
        if (nm_provider_client_is_fresh(operation->client) &&
            nm_clock_check_deadline(clock, nm_clock_compute_wall_time_s(clock, operation->retry_s)))
            send_call(operation);
        return false;
    }
    if (members->len && should_wait_for_listing(operation))
        return false;
    g_autofree char *reason = g_strdup(cancel_reason);
    close_operation(operation, reason, false);
    return true;
}

void nm_create_operations_send_calls(nm_create_operations_t *operations, const char *block_reason)
{
    for (guint i = 0; i < operations->list->len;) {
        nm_create_operation_t *operation = operations->list->pdata[i];
        if (operation->in_flight || !send_or_close_operation(operation, block_reason))
            i++;
        /* Queued instances may have been deferred by MAX_OPEN_OPERATIONS. */
        else
            nm_clock_schedule_run(operations->clock, nm_clock_get_time_s(operations->clock) + 1);
    }
}

bool nm_create_operations_is_empty(const nm_create_operations_t *operations)
{
    return !operations->list->len;
}

bool nm_create_operations_has_gang(const nm_create_operations_t *operations, const char *gang)
{
    NM_EACH (const nm_create_operation_t, operation, operations->list)
        if (!g_strcmp0(operation->gang, gang))
            return true;
    return false;
}

int nm_create_operations_count_client_operations(const nm_create_operations_t *operations,
                                                 const nm_provider_client_t *client)
{
    int count = 0;
    NM_EACH (const nm_create_operation_t, operation, operations->list)
        count += operation->client == client;
    return count;
}
