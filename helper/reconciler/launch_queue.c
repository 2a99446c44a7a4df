#include "helper/reconciler/launch_queue.h"

#include "helper/reconciler/gangs.h"

/* The maximum number of open create operations per provider client. Further launches are deferred,
 * so that the backoffs from earlier failures apply to them. */
constexpr int MAX_OPEN_OPERATIONS = 32;

struct nm_launch_queue {
    const nm_offer_table_t *offers;
    const nm_backoffs_t *backoffs;
    nm_instance_store_t *instances;
    nm_create_operations_t *creates;
};

nm_launch_queue_t *nm_launch_queue_new(const nm_offer_table_t *offers,
                                       const nm_backoffs_t *backoffs,
                                       nm_instance_store_t *instances,
                                       nm_create_operations_t *creates)
{
    nm_launch_queue_t *queue = g_new(nm_launch_queue_t, 1);
    *queue = (nm_launch_queue_t){offers, backoffs, instances, creates};
    return queue;
}

static bool has_zone(const nm_offer_t *offer, const char *zone)
{
    return zone ? nm_strv_contains(offer->zones, zone) : !*offer->zones;
}

/* Returns why MANAGED and the queued members of its gang cannot be created in ZONE now, or NULL. */
static const char *find_zone_rejection_reason(const nm_launch_queue_t *queue,
                                              const nm_managed_instance_t *managed,
                                              const char *zone)
{
    int64_t node_count = nm_gang_count_members(queue->instances, managed->gang);
    const nm_offer_backoff_t *backoff = nm_backoffs_find_active_backoff(
        queue->backoffs, managed->instance->offer, zone, node_count);
    NM_EACH (const nm_managed_instance_t, member,
             nm_instance_store_get_instances(queue->instances)) {
        if (backoff || !managed->gang)
            break;
        if (member->state != NM_INSTANCE_QUEUED || g_strcmp0(member->gang, managed->gang) != 0)
            continue;
        const nm_offer_t *offer = nm_offer_table_find_offer(queue->offers, member->instance->offer);
        if (!managed->zone_pinned && offer && !has_zone(offer, zone))
            return "its job's sizes have no zone in common";
        backoff = nm_backoffs_find_active_backoff(queue->backoffs, member->instance->offer, zone,
                                                  node_count);
    }
    return backoff ? backoff->message : NULL;
}

/* Sets ZONE to the first usable zone and returns NULL, or returns why the last zone is unusable. */
static const char *select_zone(const nm_launch_queue_t *queue, const nm_managed_instance_t *managed,
                               const char **zone)
{
    const nm_offer_t *offer = nm_offer_table_find_offer(queue->offers, managed->instance->offer);
    *zone = managed->zone_pinned ? managed->instance->zone : NULL;
    if (managed->zone_pinned || !*offer->zones)
        return find_zone_rejection_reason(queue, managed, *zone);
    const char *rejection_reason = NULL;
    for (char **candidate = offer->zones; *candidate; candidate++) {
        *zone = *candidate;
        rejection_reason = find_zone_rejection_reason(queue, managed, *zone);
        if (!rejection_reason)
            break;
    }
    return rejection_reason;
}

static bool is_same_batch(const nm_launch_queue_t *queue, const nm_managed_instance_t *managed,
                          const nm_managed_instance_t *first)
{
    return managed->state == NM_INSTANCE_QUEUED && managed->client == first->client &&
           g_str_equal(managed->instance->offer, first->instance->offer) &&
           !g_strcmp0(managed->gang, first->gang) &&
           !g_strcmp0(managed->instance->zone, first->instance->zone) &&
           !nm_instance_store_is_outdated(queue->instances, managed);
}

static bool is_launch_deferred(const nm_launch_queue_t *queue, const nm_managed_instance_t *managed)
{
    /* A gang has one create operation at a time until its first machine sets zone_pinned. */
    if (managed->gang && !managed->zone_pinned &&
        nm_create_operations_has_gang(queue->creates, managed->gang))
        return true;
    return nm_create_operations_count_client_operations(queue->creates, managed->client) >=
               MAX_OPEN_OPERATIONS ||
           !nm_provider_client_is_fresh(managed->client);
}

static void open_create_operation(nm_launch_queue_t *queue, nm_managed_instance_t *first,
                                  const char *block_reason)
{
    const char *zone = NULL;
    const char *cancel_reason =
        nm_create_operations_get_cancel_reason(queue->creates, first, block_reason);
    if (!cancel_reason && is_launch_deferred(queue, first))
        return;
    cancel_reason = cancel_reason ?: select_zone(queue, first, &zone);
    if (cancel_reason) {
        nm_gang_cancel_launch(queue->instances, first, cancel_reason);
        return;
    }
    int max_batch_size = nm_provider_client_get_provider(first->client)->driver->max_batch_size;
    const GPtrArray *instances = nm_instance_store_get_instances(queue->instances);
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    NM_EACH (nm_managed_instance_t, managed, instances)
        if ((int)members->len < max_batch_size && is_same_batch(queue, managed, first))
            g_ptr_array_add(members, managed);
    nm_create_operations_open_operation(queue->creates, members, zone);
}

void nm_launch_queue_open_operations(nm_launch_queue_t *queue, const char *block_reason)
{
    const GPtrArray *instances = nm_instance_store_get_instances(queue->instances);
    NM_EACH (nm_managed_instance_t, managed, instances)
        if (managed->state == NM_INSTANCE_QUEUED)
            open_create_operation(queue, managed, block_reason);
}
