#include "helper/drivers/local/local.h"

#include "helper/drivers/local/faults.h"
#include "helper/drivers/local/machine.h"

#include <math.h>

/* The approximate fraction of an offer's memory_mib that is usable on a real machine. */
constexpr double USABLE_MEMORY_FRACTION = 0.97;

static const nm_option_t option_table[] = {
    {"region", NM_OPTION_STRING, .per_size = false},
    {"zones", NM_OPTION_STRING_LIST, .per_size = true, .is_zone_list = true},
    {"image", NM_OPTION_STRING, .per_size = true, .requires_replacement = true},
    {"disk", NM_OPTION_MIB, .per_size = true, .requires_replacement = true},
    {"boot_delay", NM_OPTION_SECONDS, .per_size = true},
    {"boot_jitter", NM_OPTION_SECONDS, .per_size = true},
    {"list_delay", NM_OPTION_SECONDS, .per_size = true},
    {"destroy_delay", NM_OPTION_SECONDS, .per_size = false},
    {"capacity", NM_OPTION_INT, .per_size = true},
    {"quota_cpus", NM_OPTION_INT, .per_size = true},
    {"real_cpus", NM_OPTION_INT, .per_size = true},
    {"real_threads", NM_OPTION_INT, .per_size = true},
    {"real_memory", NM_OPTION_MIB, .per_size = true},
    {"real_gpus", NM_OPTION_INT, .per_size = true},
    {"hung_boots", NM_OPTION_INT, .per_size = true},
    {"failed_boots", NM_OPTION_INT, .per_size = true},
    {"lost_replies", NM_OPTION_INT, .per_size = true},
    {"failed_creates", NM_OPTION_INT, .per_size = true},
    {"throttled_creates", NM_OPTION_INT, .per_size = true},
    {"denied_creates", NM_OPTION_INT, .per_size = true},
    {"failed_destroys", NM_OPTION_INT, .per_size = false},
    {"failed_lists", NM_OPTION_INT, .per_size = false},
    {},
};

typedef struct {
    nm_provider_t base;
    char *cluster;
    nm_fault_scope_t scope; /* scope.sandbox is NULL outside a sandbox */
    GQueue pending_responses;
} local_provider_t;

typedef struct {
    local_provider_t *local;
    guint source;
    GPtrArray *machines;
    GError *error;
    nm_provider_callback_f callback;
    void *data;
} response_t;

static double get_time_s(void)
{
    return g_get_real_time() / 1e6;
}

static void response_free(void *value)
{
    response_t *response = value;
    g_ptr_array_unref(response->machines);
    g_clear_error(&response->error);
    g_free(response);
}

static gboolean deliver_response(void *value)
{
    response_t *response = value;
    g_queue_remove(&response->local->pending_responses, response);
    response->callback(response->machines, response->error, response->data);
    return G_SOURCE_REMOVE;
}

/* Returns an empty response, and schedules its delivery to CALLBACK. The caller must set its
 * `machines` and `error` before returning to the main loop. */
static response_t *response_new(local_provider_t *local, nm_provider_callback_f callback,
                                void *data)
{
    response_t *response = g_new(response_t, 1);
    *response = (response_t){local, 0,        g_ptr_array_new_with_free_func(nm_machine_free),
                             NULL,  callback, data};
    response->source =
        g_idle_add_full(G_PRIORITY_DEFAULT, deliver_response, response, response_free);
    g_queue_push_tail(&local->pending_responses, response);
    return response;
}

static bool inject_failure(const nm_fault_scope_t *scope, const char *fault,
                           nm_cloud_error_t error_class, GError **error)
{
    if (!scope->sandbox || !nm_fault_consume_failure(scope, fault))
        return false;
    g_clear_error(error);
    g_set_error(error, NM_CLOUD_ERROR, error_class, "injected failure in the local provider (%s)",
                fault);
    return true;
}

static GPtrArray *load_machines(const local_provider_t *local)
{
    if (!local->scope.sandbox)
        return g_ptr_array_new();
    return nm_local_load_machines(local->scope.sandbox, local->cluster, local->scope.region);
}

/* Returns $NODEMGR_SANDBOX, or NULL if it is unset or has no `machines` subdirectory, as in a
 * process outside the sandbox that inherited the variable. */
static const char *find_sandbox(void)
{
    const char *directory = g_getenv("NODEMGR_SANDBOX");
    g_autofree char *machines_directory = g_build_filename(directory ?: "", "machines", NULL);
    return directory && g_file_test(machines_directory, G_FILE_TEST_IS_DIR)
               ? g_intern_string(directory)
               : NULL;
}

static nm_provider_t *local_open_provider(json_object *options, const char *cluster, GError **)
{
    local_provider_t *local = g_new0(local_provider_t, 1);
    local->base.driver = &nm_local_driver;
    local->cluster = g_strdup(cluster);
    local->scope = (nm_fault_scope_t){
        .sandbox = find_sandbox(),
        .region = json_object_get_string(json_object_object_get(options, "region")),
        .provider_options = json_object_get(options),
        .options = options,
    };
    /* An earlier helper process may have exited between storing a machine and booting it. */
    g_autoptr(GPtrArray) machines = load_machines(local);
    if (machines->len)
        nm_local_boot_machines(local->scope.sandbox, machines);
    return &local->base;
}

static void local_close_provider(nm_provider_t *provider)
{
    local_provider_t *local = (local_provider_t *)provider;
    for (response_t *response; (response = g_queue_pop_head(&local->pending_responses));)
        g_source_remove(response->source);
    json_object_put(local->scope.provider_options);
    g_free(local->cluster);
    g_free(local);
}

/* Returns how many of the REQUEST->count machines the `capacity` and `quota_cpus` options allow. If
 * they allow fewer than all, sets ERROR, and returns 0 if REQUEST->all_or_nothing is set. */
static int count_creatable_machines(const nm_create_request_t *request,
                                    const nm_fault_scope_t *scope, const GPtrArray *machines,
                                    GError **error)
{
    double quota = nm_fault_get_setting(scope, "quota_cpus", INFINITY), free_cpus = quota;
    double capacity = nm_fault_get_setting(scope, "capacity", INFINITY);
    NM_EACH (const nm_local_machine_t, machine, machines) {
        if (machine->destroyed_at_s && machine->destroyed_at_s <= get_time_s())
            continue;
        free_cpus -= machine->cpus;
        capacity -=
            g_str_equal(machine->size, scope->size) && !g_strcmp0(machine->zone, scope->zone);
    }
    double quota_count = floor(free_cpus / request->offer->cpus);
    double available_count = MIN(capacity, quota_count);
    if (available_count >= request->count)
        return request->count;
    if (capacity < quota_count)
        g_set_error(error, NM_CLOUD_ERROR, NM_CLOUD_CAPACITY,
                    "there is no more capacity for %s%s%s", scope->size, scope->zone ? " in " : "",
                    scope->zone ?: "");
    else
        g_set_error(error, NM_CLOUD_ERROR, NM_CLOUD_QUOTA, "the quota of %.0f vCPUs is reached",
                    quota);
    return request->all_or_nothing ? 0 : MAX(available_count, 0);
}

static nm_local_hardware_t compute_hardware(const nm_offer_t *offer, const nm_fault_scope_t *scope)
{
    double default_mib = MAX(offer->memory_mib * USABLE_MEMORY_FRACTION, offer->usable_mib);
    return (nm_local_hardware_t){
        .cpus = nm_fault_get_setting(scope, "real_cpus", offer->cpus),
        .threads_per_core =
            nm_fault_get_setting(scope, "real_threads", MAX(offer->threads_per_core, 1)),
        .memory_mib = nm_fault_get_setting(scope, "real_memory", default_mib),
        .disk_mib = nm_fault_get_setting(scope, "disk", offer->disk_mib),
        .gpus =
            nm_fault_get_setting(scope, "real_gpus", nm_gres_get_count(offer->gres, "gpu", NULL)),
        .boot_delay_s = nm_fault_get_setting(scope, "boot_delay", 0) +
                        nm_fault_get_setting(scope, "boot_jitter", 0) * g_random_double(),
    };
}

static nm_local_machine_t *create_machine(const local_provider_t *local,
                                          const nm_create_request_t *request,
                                          const nm_fault_scope_t *scope, GError **error)
{
    g_autoptr(nm_local_machine_t) machine = nm_local_machine_copy(&(nm_local_machine_t){
        .cluster = local->cluster,
        .region = (char *)scope->region,
        .zone = (char *)request->zone,
        .token = (char *)request->token,
        .offer = request->offer->id,
        .digest = request->offer->digest,
        .prefix = (char *)request->prefix,
        .price = request->price,
        .size = request->offer->size,
        .cpus = request->offer->cpus,
        .failed = nm_fault_consume_failure(scope, "failed_boots"),
        .visible_at_s = get_time_s() + nm_fault_get_setting(scope, "list_delay", 0),
    });
    nm_local_hardware_t hardware = compute_hardware(request->offer, scope);
    const char *user_data = nm_fault_consume_failure(scope, "hung_boots") ? "" : request->user_data;
    g_autoptr(GError) cause = NULL;
    if (nm_local_create_machine(scope->sandbox, machine, &hardware, user_data, &cause))
        return g_steal_pointer(&machine);
    g_clear_error(error);
    g_set_error_literal(error, NM_CLOUD_ERROR, NM_CLOUD_CAPACITY, cause->message);
    return NULL;
}

/* Returns the machines with REQUEST's token, and creates them if there are none. */
static GPtrArray *find_or_create_machines(const local_provider_t *local,
                                          const nm_create_request_t *request,
                                          const nm_fault_scope_t *scope, GError **error)
{
    g_autoptr(GPtrArray) machines = load_machines(local);
    GPtrArray *token_machines = g_ptr_array_new_with_free_func(nm_local_machine_free);
    NM_EACH (const nm_local_machine_t, machine, machines)
        if (g_str_equal(machine->token, request->token))
            g_ptr_array_add(token_machines, nm_local_machine_copy(machine));
    if (token_machines->len)
        return token_machines;

    nm_local_machine_t *machine;
    for (int remaining_count = count_creatable_machines(request, scope, machines, error);
         remaining_count > 0 && (machine = create_machine(local, request, scope, error));
         remaining_count--)
        g_ptr_array_add(token_machines, machine);
    nm_local_boot_machines(scope->sandbox, token_machines);
    return token_machines;
}

static void local_create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                                  nm_provider_callback_f callback, void *data)
{
    local_provider_t *local = (local_provider_t *)provider;
    response_t *response = response_new(local, callback, data);
    nm_fault_scope_t scope = local->scope;
    scope.size = request->offer->size;
    scope.zone = request->zone;
    scope.options = request->options;
    if (!scope.sandbox) {
        g_set_error(&response->error, NM_CLOUD_ERROR, NM_CLOUD_CONFIG,
                    "the local provider creates machines only inside `nodemgr sandbox`");
        return;
    }
    if (inject_failure(&scope, "denied_creates", NM_CLOUD_AUTH, &response->error) ||
        inject_failure(&scope, "throttled_creates", NM_CLOUD_THROTTLED, &response->error) ||
        inject_failure(&scope, "failed_creates", NM_CLOUD_UNKNOWN, &response->error))
        return;
    g_autoptr(GPtrArray) token_machines =
        find_or_create_machines(local, request, &scope, &response->error);
    if (inject_failure(&scope, "lost_replies", NM_CLOUD_UNKNOWN, &response->error))
        return;
    NM_EACH (const nm_local_machine_t, machine, token_machines)
        g_ptr_array_add(response->machines,
                        nm_local_describe_machine(scope.sandbox, machine, get_time_s()));
}

static void local_list_machines(nm_provider_t *provider, nm_provider_callback_f callback,
                                void *data)
{
    local_provider_t *local = (local_provider_t *)provider;
    response_t *response = response_new(local, callback, data);
    if (inject_failure(&local->scope, "failed_lists", NM_CLOUD_THROTTLED, &response->error))
        return;
    g_autoptr(GPtrArray) machines = load_machines(local);
    NM_EACH (const nm_local_machine_t, machine, machines) {
        bool is_expired = machine->destroyed_at_s && get_time_s() > machine->destroyed_at_s + 60;
        if (get_time_s() >= machine->visible_at_s && !is_expired)
            g_ptr_array_add(response->machines,
                            nm_local_describe_machine(local->scope.sandbox, machine, get_time_s()));
    }
}

/* Returns the managed machines among IDS whose destruction has not been requested. */
static GPtrArray *find_machines(const local_provider_t *local, char *const *ids)
{
    GPtrArray *machines = load_machines(local);
    for (guint i = machines->len; i-- > 0;) {
        const nm_local_machine_t *machine = machines->pdata[i];
        if (machine->destroyed_at_s || !nm_strv_contains(ids, machine->id))
            g_ptr_array_remove_index(machines, i);
    }
    return machines;
}

static void local_destroy_machines(nm_provider_t *provider, char *const *ids,
                                   nm_provider_callback_f callback, void *data)
{
    local_provider_t *local = (local_provider_t *)provider;
    response_t *response = response_new(local, callback, data);
    if (inject_failure(&local->scope, "failed_destroys", NM_CLOUD_UNKNOWN, &response->error))
        return;
    g_autoptr(GPtrArray) machines = find_machines(local, ids);
    NM_EACH (nm_local_machine_t, machine, machines)
        nm_local_destroy_machine(local->scope.sandbox, machine,
                                 get_time_s() +
                                     nm_fault_get_setting(&local->scope, "destroy_delay", 0));
}

static void local_stop_machines(nm_provider_t *provider, char *const *ids,
                                nm_provider_callback_f callback, void *data)
{
    local_provider_t *local = (local_provider_t *)provider;
    response_new(local, callback, data);
    g_autoptr(GPtrArray) machines = find_machines(local, ids);
    NM_EACH (const nm_local_machine_t, machine, machines)
        nm_local_stop_machine(local->scope.sandbox, machine);
}

static void local_start_machines(nm_provider_t *provider, char *const *ids,
                                 nm_provider_callback_f callback, void *data)
{
    local_provider_t *local = (local_provider_t *)provider;
    response_new(local, callback, data);
    g_autoptr(GPtrArray) machines = find_machines(local, ids);
    NM_EACH (const nm_local_machine_t, machine, machines)
        nm_local_start_machine(local->scope.sandbox, machine);
    if (machines->len)
        nm_local_boot_machines(local->scope.sandbox, machines);
}

static char *local_build_join_functions([[maybe_unused]] json_object *options)
{
    return g_strdup("poll_s=1\n"
                    "instance_id() { echo \"${NODEMGR_MACHINE##*/}\"; }\n"
                    "spot_notice() { [[ -e $NODEMGR_MACHINE/notice ]]; }\n");
}

const nm_driver_t nm_local_driver = {
    .name = "local",
    .options = option_table,
    .max_batch_size = 100,
    .list_interval_s = 1,
    .list_lag_s = 30,
    .open = local_open_provider,
    .close = local_close_provider,
    .create = local_create_machines,
    .list = local_list_machines,
    .destroy = local_destroy_machines,
    .stop = local_stop_machines,
    .start = local_start_machines,
    .build_join_functions = local_build_join_functions,
};
