#include "helper/reconciler/lifecycle_operations.h"

#include "helper/reconciler/retry_delay.h"

struct nm_lifecycle_operations {
    nm_clock_t *clock;
    nm_backoffs_t *backoffs;
    nm_instance_store_t *instances;
    nm_time_sync_t *time_sync;
};

/* The state of one provider client's destroy, stop or start call. */
typedef struct {
    nm_lifecycle_operations_t *owner;
    nm_provider_client_t *client;
    nm_lifecycle_operation_t type;
    GStrv machine_ids; /* NULL unless the call is in flight */
} lifecycle_call_t;

nm_lifecycle_operations_t *nm_lifecycle_operations_new(nm_clock_t *clock, nm_backoffs_t *backoffs,
                                                       nm_instance_store_t *instances,
                                                       nm_time_sync_t *time_sync)
{
    nm_lifecycle_operations_t *operations = g_new(nm_lifecycle_operations_t, 1);
    *operations = (nm_lifecycle_operations_t){clock, backoffs, instances, time_sync};
    return operations;
}

static void handle_rejection(nm_lifecycle_operations_t *operations, nm_managed_instance_t *managed,
                             const GError *error, int64_t batch_size)
{
    if (managed->pending_operation == NM_OPERATION_DESTROY) {
        /* One machine can make a cloud reject the entire call. Halving max_batch_size isolates that
         * machine. */
        managed->retry.max_batch_size = MAX(batch_size / 2, 1);
        if (batch_size > 1)
            managed->retry.due_s = nm_clock_get_time_s(operations->clock) + 1;
    } else if (managed->pending_operation == NM_OPERATION_STOP) {
        g_autofree char *reason = g_strconcat("it cannot be stopped: ", error->message, NULL);
        nm_instance_store_apply_event(operations->instances, managed, NM_EVENT_DELETION_REQUESTED,
                                      reason);
    } else {
        g_autofree char *reason = g_strconcat("it cannot be restarted: ", error->message, NULL);
        managed->failed = true;
        nm_instance_store_mark_instance_lost(operations->instances, managed, NM_PRESENCE_FAILED,
                                             reason);
        if (error->code == NM_CLOUD_CAPACITY || error->code == NM_CLOUD_QUOTA)
            nm_backoffs_record_cloud_error(operations->backoffs, managed->instance->offer,
                                           managed->instance->zone, 0, error);
    }
}

static void on_lifecycle_response(GPtrArray *, const GError *error, void *data)
{
    lifecycle_call_t *call = data;
    nm_lifecycle_operations_t *operations = call->owner;
    nm_time_sync_begin_callback(operations->time_sync);
    g_auto(GStrv) machine_ids = g_steal_pointer(&call->machine_ids);
    guint batch_size = g_strv_length(machine_ids);
    int64_t retry_s = 0;
    for (char **id = machine_ids; *id; id++) {
        nm_managed_instance_t *managed =
            nm_instance_store_find_instance_by_machine(operations->instances, *id);
        if (!managed || managed->pending_operation != call->type)
            continue;
        int64_t delay_s =
            error ? nm_retry_compute_backoff_s(NM_CALL_RETRY_S, ++managed->retry.failure_count)
                  : NM_OPERATION_TIMEOUT_S;
        managed->retry.due_s = retry_s = nm_clock_get_time_s(operations->clock) + delay_s;
        if (error && error->code != NM_CLOUD_THROTTLED && error->code != NM_CLOUD_UNKNOWN)
            handle_rejection(operations, managed, error, batch_size);
    }
    nm_provider_client_record_call(call->client, nm_lifecycle_operation_names[call->type], error,
                                   retry_s);
}

/* Returns the ids of the machines that are due for CALL, limited by each machine's max_batch_size,
 * or NULL if no machine is due. */
static GStrv collect_due_machines(const lifecycle_call_t *call)
{
    const GPtrArray *instances = nm_instance_store_get_instances(call->owner->instances);
    GPtrArray *ids = g_ptr_array_new();
    int64_t batch_limit = NM_UNLIMITED;
    NM_EACH (const nm_managed_instance_t, managed, instances) {
        if (managed->pending_operation != call->type || managed->client != call->client ||
            !managed->machine_id || nm_managed_instance_is_deleted(managed) ||
            !nm_clock_check_deadline(call->owner->clock, managed->retry.due_s))
            continue;
        int64_t new_limit = MIN(batch_limit, managed->retry.max_batch_size ?: NM_UNLIMITED);
        if (ids->len < new_limit) {
            g_ptr_array_add(ids, g_strdup(managed->machine_id));
            batch_limit = new_limit;
        }
    }
    if (ids->len)
        g_ptr_array_add(ids, NULL);
    return (GStrv)g_ptr_array_free(ids, !ids->len);
}

static void free_call(void *data)
{
    lifecycle_call_t *call = data;
    g_strfreev(call->machine_ids);
    g_free(call);
}

void nm_lifecycle_operations_send_calls(nm_lifecycle_operations_t *operations,
                                        nm_provider_client_t *client, bool allow_start)
{
    if (!nm_provider_client_is_fresh(client))
        return;
    nm_provider_t *provider = nm_provider_client_get_provider(client);
    const typeof(provider->driver->destroy) functions[] = {
        [NM_OPERATION_DESTROY] = provider->driver->destroy,
        [NM_OPERATION_STOP] = provider->driver->stop,
        [NM_OPERATION_START] = allow_start ? provider->driver->start : NULL,
    };
    for (nm_lifecycle_operation_t type = NM_OPERATION_DESTROY; type < NM_OPERATION_COUNT; type++) {
        lifecycle_call_t *call = nm_provider_client_get_or_add_context(
            client, nm_lifecycle_operation_names[type], sizeof *call, free_call);
        if (!functions[type] || call->machine_ids)
            continue;
        *call = (lifecycle_call_t){.owner = operations, .client = client, .type = type};
        call->machine_ids = collect_due_machines(call);
        if (call->machine_ids)
            functions[type](provider, call->machine_ids, on_lifecycle_response, call);
    }
}
