#include "helper/reconciler/gangs.h"

int64_t nm_gang_count_members(const nm_instance_store_t *instances, const char *gang)
{
    int64_t member_count = 0;
    if (gang)
        NM_EACH (const nm_managed_instance_t, managed, nm_instance_store_get_instances(instances))
            member_count += g_strcmp0(managed->gang, gang) == 0;
    return MAX(member_count, 1);
}

void nm_gang_pin_zone(nm_instance_store_t *instances, const char *gang, const char *zone)
{
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(instances)) {
        if (managed->zone_pinned || g_strcmp0(managed->gang, gang) != 0)
            continue;
        managed->zone_pinned = true;
        nm_string_replace_value(&managed->instance->zone, zone);
        nm_instance_store_record_change(instances, managed);
    }
}

void nm_gang_fail_members(nm_instance_store_t *instances, const char *gang, const char *reason)
{
    if (!gang)
        return;
    g_autofree char *member_reason =
        g_strconcat("its job cannot get all its nodes: ", reason, NULL);
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(instances)) {
        if (g_strcmp0(managed->gang, gang) != 0 || nm_managed_instance_is_deleted(managed))
            continue;
        if (managed->state == NM_INSTANCE_QUEUED)
            nm_instance_store_apply_event(instances, managed, NM_EVENT_LAUNCH_CANCELLED,
                                          member_reason);
        else if (!managed->admitted && !nm_managed_instance_is_lost(managed))
            nm_instance_store_request_deletion(instances, managed, member_reason);
    }
}

void nm_gang_cancel_launch(nm_instance_store_t *instances, nm_managed_instance_t *managed,
                           const char *reason)
{
    nm_instance_store_apply_event(instances, managed, NM_EVENT_LAUNCH_CANCELLED, reason);
    nm_gang_fail_members(instances, managed->gang, reason);
}
