#include "helper/providers/provider.h"

#include <fnmatch.h>

const char *const nm_cloud_error_names[] = {
    "capacity", "quota", "throttled", "unknown", "auth", "config", NULL,
};

static const char *const machine_state_names[] = {
    "starting", "running", "stopping", "stopped", "failed", "dying", "gone", NULL,
};

// clang-format off
NM_DEFINE_SCHEMA(machine, "machine",
    NM_FIELD(machine, STRING, id, "id"),
    NM_FIELD(machine, STRING, address, "address"),
    NM_FIELD(machine, STRING, zone, "zone"),
    NM_FIELD(machine, ENUM, state, "state", .detail = machine_state_names),
    NM_FIELD(machine, BOOL, interruption_notified, "noticed"),
    NM_FIELD(machine, STRING, message, "message"),
    NM_FIELD(machine, BOOL, no_capacity, "no_capacity"),
    NM_FIELD(machine, STRING, token, "token"),
    NM_FIELD(machine, STRING, offer, "offer"),
    NM_FIELD(machine, STRING, digest, "digest"),
    NM_FIELD(machine, STRING, prefix, "prefix"),
    NM_FIELD(machine, INT, price, "price"));

NM_DEFINE_SCHEMA(machine_type, "type",
    NM_FIELD(machine_type, STRING, name, "name"),
    NM_FIELD(machine_type, INT, cpus, "cpus"),
    NM_FIELD(machine_type, INT, memory_mib, "memory_mib"),
    NM_FIELD(machine_type, INT, disk_mib, "disk_mib"),
    NM_FIELD(machine_type, INT, gpus, "gpus"),
    NM_FIELD(machine_type, STRING, gpu_type, "gpu_type"),
    NM_FIELD(machine_type, STRING, arch, "arch"),
    NM_FIELD(machine_type, INT, price, "price"),
    NM_FIELD(machine_type, INT, spot_price, "spot_price"));
// clang-format on

bool nm_driver_supports_currency(const nm_driver_t *driver, const char *currency)
{
    return !driver->currency || g_ascii_strcasecmp(driver->currency, currency) == 0;
}

nm_machine_state_t nm_machine_map_state(const nm_state_mapping_t *table, const char *cloud_state)
{
    while (table->pattern && fnmatch(table->pattern, cloud_state ?: "", 0) != 0)
        table++;
    return table->state;
}
