#include "helper/simulate/fake_cloud.h"

constexpr int STALE_LIST_LATENCY_S = 10;
constexpr guint HOSTS_PER_SUBNET = 250;

typedef struct {
    nm_provider_t base;
    nm_fake_cloud_t *cloud;
    char *cluster;
} session_t;

/* A scheduled state change of a machine, or the completion of a provider call. */
typedef struct {
    int64_t due_s;
    int64_t sequence_number; /* orders events with equal due_s */

    char *vm_id;
    int64_t vm_generation;
    nm_machine_state_t state;

    session_t *session;
    nm_provider_callback_f callback;
    void *data;
    /* The call's result. If NULL, process_event builds a listing when the call completes. */
    GPtrArray *machines;
    GError *error;
} event_t;

static void event_free(void *data)
{
    event_t *event = data;
    g_free(event->vm_id);
    g_clear_pointer(&event->machines, g_ptr_array_unref);
    g_clear_error(&event->error);
    g_free(event);
}

static int compare_events(const void *a, const void *b, void *)
{
    const event_t *left = a, *right = b;
    int64_t difference = left->due_s != right->due_s
                             ? left->due_s - right->due_s
                             : left->sequence_number - right->sequence_number;
    return (difference > 0) - (difference < 0);
}

static event_t *schedule_event(nm_fake_cloud_t *cloud, int64_t delay_s, event_t fields)
{
    event_t *event = g_memdup2(&fields, sizeof fields);
    event->due_s = cloud->now_s + delay_s;
    event->sequence_number = cloud->scheduled_event_count++;
    g_sequence_insert_sorted(cloud->events, event, compare_events, NULL);
    return event;
}

/* Returns true if FAULT is injected into the current operation. Decrements
 * cloud->forced_faults[FAULT] if it is positive; otherwise uses cloud->fault_probability[FAULT]. */
static bool should_inject_fault(nm_fake_cloud_t *cloud, nm_cloud_fault_t fault)
{
    if (cloud->forced_faults[fault] > 0)
        return cloud->forced_faults[fault]--;
    double probability = cloud->fault_probability[fault];
    return probability > 0 && g_rand_double(cloud->random) < probability;
}

static void vm_free(void *data)
{
    nm_vm_t *vm = data;
    nm_machine_free(vm->machine);
    nm_offer_free(vm->offer);
    g_free(vm->cluster);
    g_free(vm);
}

nm_vm_t *nm_fake_cloud_find_vm(const nm_fake_cloud_t *cloud, const char *id)
{
    return g_hash_table_lookup(cloud->vms_by_id, id);
}

static double compute_interval_cost(const nm_fake_cloud_t *cloud, const nm_vm_t *vm)
{
    bool is_stopped = vm->machine->state == NM_MACHINE_STOPPED;
    int64_t billed_s = MAX(cloud->now_s - vm->price_since_s, is_stopped ? 0 : cloud->min_billed_s);
    nm_money_t price = is_stopped ? vm->offer->stopped_price : vm->offer->price;
    return nm_money_to_double(price) * (double)billed_s / 3600;
}

double nm_fake_cloud_get_cost(const nm_fake_cloud_t *cloud)
{
    double cost = cloud->billed_cost;
    NM_EACH (const nm_vm_t, vm, cloud->vms)
        cost += compute_interval_cost(cloud, vm);
    return cost;
}

void nm_fake_cloud_set_vm_state(nm_fake_cloud_t *cloud, nm_vm_t *vm, nm_machine_state_t state)
{
    if (state == NM_MACHINE_DESTROYED ||
        (state == NM_MACHINE_STOPPED) != (vm->machine->state == NM_MACHINE_STOPPED)) {
        cloud->billed_cost += compute_interval_cost(cloud, vm);
        vm->price_since_s = cloud->now_s;
    }
    vm->machine->state = state;
    vm->generation++;
    bool was_booted = vm->booted;
    vm->booted = state == NM_MACHINE_RUNNING && !should_inject_fault(cloud, NM_FAULT_HUNG_BOOT);
    if (vm->booted && !was_booted && cloud->on_boot)
        cloud->on_boot(vm, cloud->data);
    if (!vm->booted && was_booted && cloud->on_halt)
        cloud->on_halt(vm, cloud->data);
    if (state == NM_MACHINE_DESTROYED) {
        g_hash_table_remove(cloud->vms_by_id, vm->machine->id);
        g_ptr_array_remove_fast(cloud->vms, vm);
    }
}

static void begin_transition(nm_fake_cloud_t *cloud, nm_vm_t *vm,
                             nm_machine_state_t transient_state, nm_machine_state_t final_state,
                             int64_t duration_s)
{
    nm_fake_cloud_set_vm_state(cloud, vm, transient_state);
    schedule_event(cloud, duration_s,
                   (event_t){.vm_id = g_strdup(vm->machine->id),
                             .vm_generation = vm->generation,
                             .state = final_state});
}

static void boot_vm(nm_fake_cloud_t *cloud, nm_vm_t *vm)
{
    vm->machine->no_capacity = should_inject_fault(cloud, NM_FAULT_LATE_NO_CAPACITY);
    bool fails = vm->machine->no_capacity || should_inject_fault(cloud, NM_FAULT_FAILED_BOOT);
    int64_t jitter_s = g_rand_int_range(cloud->random, 0, (gint32)cloud->boot_jitter_s + 1);
    begin_transition(cloud, vm, NM_MACHINE_STARTING, fails ? NM_MACHINE_FAILED : NM_MACHINE_RUNNING,
                     cloud->boot_s + jitter_s);
}

static event_t *schedule_response(nm_provider_t *provider, nm_provider_callback_f callback,
                                  void *data)
{
    session_t *session = (session_t *)provider;
    return schedule_event(session->cloud, session->cloud->call_latency_s,
                          (event_t){.session = session,
                                    .callback = callback,
                                    .data = data,
                                    .machines = g_ptr_array_new_with_free_func(nm_machine_free)});
}

/* Sets the error of RESPONSE if it has no error and FAULT occurs. Returns true if RESPONSE has an
 * error. */
static bool inject_error(event_t *response, nm_cloud_fault_t fault, nm_cloud_error_t code,
                         const char *message)
{
    if (!response->error && should_inject_fault(response->session->cloud, fault))
        g_set_error_literal(&response->error, NM_CLOUD_ERROR, code, message);
    return response->error;
}

static char *format_capacity_key(const char *offer, const char *zone)
{
    return g_strconcat(offer, "@", zone, NULL);
}

void nm_fake_cloud_set_capacity(nm_fake_cloud_t *cloud, const char *offer, const char *zone,
                                int count)
{
    g_hash_table_insert(cloud->capacities, format_capacity_key(offer, zone),
                        GINT_TO_POINTER(count));
}

/* Returns the maximum machine count of OFFER in ZONE, or G_MAXINT if none is set. */
static int get_capacity(const nm_fake_cloud_t *cloud, const char *offer, const char *zone)
{
    g_autofree char *zone_key = format_capacity_key(offer, zone);
    g_autofree char *default_key = format_capacity_key(offer, NULL);
    void *capacity;
    if (g_hash_table_lookup_extended(cloud->capacities, zone_key, NULL, &capacity) ||
        g_hash_table_lookup_extended(cloud->capacities, default_key, NULL, &capacity))
        return GPOINTER_TO_INT(capacity);
    return G_MAXINT;
}

/* Returns the number of machines to create for REQUEST. Sets ERROR if the offer's capacity or
 * cloud->quota_cpus allows fewer than request->count. */
static int64_t count_allowed_vms(const nm_fake_cloud_t *cloud, const nm_create_request_t *request,
                                 GError **error)
{
    int64_t capacity_count = get_capacity(cloud, request->offer->id, request->zone);
    int64_t remaining_cpus = cloud->quota_cpus;
    if (capacity_count == G_MAXINT && remaining_cpus == NM_UNLIMITED)
        return request->count;
    NM_EACH (const nm_vm_t, vm, cloud->vms) {
        if (vm->machine->state == NM_MACHINE_STOPPED)
            continue;
        remaining_cpus -= vm->offer->cpus;
        capacity_count -= g_str_equal(vm->offer->id, request->offer->id) &&
                          !g_strcmp0(vm->machine->zone, request->zone);
    }
    int64_t quota_count = remaining_cpus / request->offer->cpus;
    int64_t allowed_count = MIN(quota_count, capacity_count);
    if (allowed_count >= request->count)
        return request->count;
    if (quota_count < capacity_count)
        g_set_error_literal(error, NM_CLOUD_ERROR, NM_CLOUD_QUOTA, "the vCPU quota is used up");
    else
        g_set_error_literal(error, NM_CLOUD_ERROR, NM_CLOUD_CAPACITY, "no capacity is left");
    return request->all_or_nothing || cloud->atomic_creates ? 0 : allowed_count;
}

static nm_vm_t *create_vm(const session_t *session, const nm_create_request_t *request)
{
    nm_fake_cloud_t *cloud = session->cloud;
    nm_vm_t *vm = g_new0(nm_vm_t, 1);
    vm->cluster = g_strdup(session->cluster);
    vm->offer = nm_offer_copy(request->offer);
    vm->created_s = vm->price_since_s = cloud->now_s;
    nm_machine_t *machine = vm->machine = nm_machine_new();
    machine->id = g_strdup_printf("%s%" PRId64, cloud->name, ++cloud->created_vm_count);
    /* The address is derived from cloud->vms->len, so addresses are reused, as in a small
     * subnet. */
    machine->address = g_strdup_printf("10.0.%u.%u", cloud->vms->len / HOSTS_PER_SUBNET,
                                       cloud->vms->len % HOSTS_PER_SUBNET + 1);
    machine->zone = g_strdup(request->zone);
    machine->token = g_strdup(request->token);
    machine->offer = g_strdup(request->offer->id);
    machine->digest = g_strdup(request->offer->digest);
    machine->prefix = g_strdup(request->prefix);
    machine->price = request->price;
    g_ptr_array_add(cloud->vms, vm);
    g_hash_table_insert(cloud->vms_by_id, machine->id, vm);
    boot_vm(cloud, vm);
    return vm;
}

static void create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                            nm_provider_callback_f callback, void *data)
{
    event_t *response = schedule_response(provider, callback, data);
    nm_fake_cloud_t *cloud = response->session->cloud;
    cloud->create_call_count++;
    if (inject_error(response, NM_FAULT_THROTTLED_CREATE, NM_CLOUD_THROTTLED,
                     "too many requests") ||
        inject_error(response, NM_FAULT_DENIED_CREATE, NM_CLOUD_AUTH,
                     "the credentials have expired") ||
        inject_error(response, NM_FAULT_LOST_REQUEST, NM_CLOUD_UNKNOWN, "timed out"))
        return;
    if (g_hash_table_contains(cloud->tokens, request->token)) {
        NM_EACH (const nm_vm_t, vm, cloud->vms)
            if (g_str_equal(vm->machine->token, request->token))
                g_ptr_array_add(response->machines, nm_machine_copy(vm->machine));
    } else {
        int64_t vm_count = count_allowed_vms(cloud, request, &response->error);
        for (int64_t i = 0; i < vm_count; i++)
            g_ptr_array_add(response->machines,
                            nm_machine_copy(create_vm(response->session, request)->machine));
        if (response->machines->len)
            g_hash_table_add(cloud->tokens, g_strdup(request->token));
    }
    if (!response->error &&
        inject_error(response, NM_FAULT_LOST_REPLY, NM_CLOUD_UNKNOWN, "timed out"))
        g_ptr_array_set_size(response->machines, 0);
}

static GPtrArray *build_listing(const session_t *session, bool deep_copy)
{
    const nm_fake_cloud_t *cloud = session->cloud;
    GPtrArray *machines = g_ptr_array_new_full(cloud->vms->len, deep_copy ? nm_machine_free : NULL);
    NM_EACH (const nm_vm_t, vm, cloud->vms)
        if (vm->created_s + cloud->listing_delay_s <= cloud->now_s &&
            g_str_equal(vm->cluster, session->cluster))
            g_ptr_array_add(machines, deep_copy ? nm_machine_copy(vm->machine) : vm->machine);
    return machines;
}

static void list_machines(nm_provider_t *provider, nm_provider_callback_f callback, void *data)
{
    session_t *session = (session_t *)provider;
    nm_fake_cloud_t *cloud = session->cloud;
    cloud->list_call_count++;
    event_t response = {.session = session, .callback = callback, .data = data};
    int64_t latency_s = cloud->call_latency_s;
    if (inject_error(&response, NM_FAULT_FAILED_LIST, NM_CLOUD_THROTTLED, "too many requests")) {
        response.machines = g_ptr_array_new();
    } else if (should_inject_fault(cloud, NM_FAULT_STALE_LIST)) {
        response.machines = build_listing(session, true);
        latency_s = STALE_LIST_LATENCY_S;
    }
    schedule_event(cloud, latency_s, response);
}

static void destroy_machines(nm_provider_t *provider, char *const *ids,
                             nm_provider_callback_f callback, void *data)
{
    event_t *response = schedule_response(provider, callback, data);
    nm_fake_cloud_t *cloud = response->session->cloud;
    cloud->destroy_call_count++;
    for (char *const *id = ids; *id && !response->error; id++) {
        const nm_vm_t *vm = nm_fake_cloud_find_vm(cloud, *id);
        if (vm && vm->locked)
            g_set_error(&response->error, NM_CLOUD_ERROR, NM_CLOUD_CONFIG, "%s is locked", *id);
    }
    if (inject_error(response, NM_FAULT_FAILED_DESTROY, NM_CLOUD_UNKNOWN, "internal error") ||
        should_inject_fault(cloud, NM_FAULT_IGNORED_DESTROY))
        return;
    for (; *ids; ids++) {
        nm_vm_t *vm = nm_fake_cloud_find_vm(cloud, *ids);
        if (vm && vm->machine->state != NM_MACHINE_DESTROYING)
            begin_transition(cloud, vm, NM_MACHINE_DESTROYING, NM_MACHINE_DESTROYED,
                             cloud->destroy_s);
    }
}

static void stop_machines(nm_provider_t *provider, char *const *ids,
                          nm_provider_callback_f callback, void *data)
{
    nm_fake_cloud_t *cloud = schedule_response(provider, callback, data)->session->cloud;
    for (; *ids; ids++) {
        nm_vm_t *vm = nm_fake_cloud_find_vm(cloud, *ids);
        if (vm && vm->machine->state <= NM_MACHINE_RUNNING)
            begin_transition(cloud, vm, NM_MACHINE_STOPPING, NM_MACHINE_STOPPED, cloud->destroy_s);
    }
}

static void start_machines(nm_provider_t *provider, char *const *ids,
                           nm_provider_callback_f callback, void *data)
{
    event_t *response = schedule_response(provider, callback, data);
    nm_fake_cloud_t *cloud = response->session->cloud;
    if (inject_error(response, NM_FAULT_FAILED_START, NM_CLOUD_CAPACITY, "no capacity is left"))
        return;
    for (; *ids; ids++) {
        nm_vm_t *vm = nm_fake_cloud_find_vm(cloud, *ids);
        if (vm && vm->machine->state == NM_MACHINE_STOPPED)
            boot_vm(cloud, vm);
    }
}

static void close_provider(nm_provider_t *provider)
{
    session_t *session = (session_t *)provider;
    for (GSequenceIter *iterator = g_sequence_get_begin_iter(session->cloud->events);
         !g_sequence_iter_is_end(iterator); iterator = g_sequence_iter_next(iterator)) {
        event_t *event = g_sequence_get(iterator);
        if (event->session == session)
            event->session = NULL;
    }
    g_free(session->cluster);
    g_free(session);
}

nm_provider_t *nm_fake_cloud_open_provider(nm_fake_cloud_t *cloud, const char *cluster)
{
    session_t *session = g_new0(session_t, 1);
    *session = (session_t){{&cloud->driver}, cloud, g_strdup(cluster)};
    return &session->base;
}

static void process_event(nm_fake_cloud_t *cloud, event_t *event)
{
    nm_vm_t *vm = event->vm_id ? nm_fake_cloud_find_vm(cloud, event->vm_id) : NULL;
    if (vm && vm->generation == event->vm_generation)
        nm_fake_cloud_set_vm_state(cloud, vm, event->state);
    if (!event->session)
        return;
    if (!event->machines)
        event->machines = build_listing(event->session, false);
    event->callback(event->machines, event->error, event->data);
}

int64_t nm_fake_cloud_get_next_event_s(const nm_fake_cloud_t *cloud)
{
    GSequenceIter *first = g_sequence_get_begin_iter(cloud->events);
    return g_sequence_iter_is_end(first) ? NM_UNLIMITED : ((event_t *)g_sequence_get(first))->due_s;
}

void nm_fake_cloud_advance_clock(nm_fake_cloud_t *cloud, int64_t now_s)
{
    cloud->now_s = now_s;
    while (nm_fake_cloud_get_next_event_s(cloud) <= now_s) {
        GSequenceIter *first = g_sequence_get_begin_iter(cloud->events);
        process_event(cloud, g_sequence_get(first));
        g_sequence_remove(first);
    }
}

nm_fake_cloud_t *nm_fake_cloud_new(const char *name, int64_t now_s, guint32 seed)
{
    nm_fake_cloud_t *cloud = g_new0(nm_fake_cloud_t, 1);
    cloud->driver = (nm_driver_t){
        .name = "simulated",
        .max_batch_size = 1000,
        .list_interval_s = 5,
        .close = close_provider,
        .create = create_machines,
        .list = list_machines,
        .destroy = destroy_machines,
        .stop = stop_machines,
        .start = start_machines,
    };
    cloud->quota_cpus = NM_UNLIMITED;
    cloud->vms = g_ptr_array_new_with_free_func(vm_free);
    cloud->name = g_strdup(name);
    cloud->now_s = now_s;
    cloud->random = g_rand_new_with_seed(seed);
    cloud->events = g_sequence_new(event_free);
    cloud->vms_by_id = g_hash_table_new(g_str_hash, g_str_equal);
    cloud->tokens = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    cloud->capacities = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return cloud;
}

void nm_fake_cloud_free(nm_fake_cloud_t *cloud)
{
    if (!cloud)
        return;
    g_sequence_free(cloud->events);
    g_ptr_array_unref(cloud->vms);
    g_hash_table_unref(cloud->vms_by_id);
    g_hash_table_unref(cloud->tokens);
    g_hash_table_unref(cloud->capacities);
    g_rand_free(cloud->random);
    g_free(cloud->name);
    g_free(cloud);
}
