#include "shared/model/settings.h"

// clang-format off
NM_DEFINE_SCHEMA(gres, "gres",
    NM_FIELD(gres, STRING, name, "name"),
    NM_FIELD(gres, STRING, type, "type"),
    NM_FIELD(gres, INT, count, "count"));

NM_DEFINE_SCHEMA(offer, "offer",
    NM_FIELD(offer, STRING, id, "id"),
    NM_FIELD(offer, STRING, size, "size"),
    NM_FIELD(offer, STRING, type, "type"),
    NM_FIELD(offer, STRING, digest, "digest"),
    NM_FIELD(offer, STRING, provider, "provider"),
    NM_FIELD(offer, STRV, zones, "zones"),
    NM_FIELD(offer, STRV, partitions, "partitions"),
    NM_FIELD(offer, STRV, features, "features"),
    NM_FIELD(offer, INT, cpus, "cpus"),
    NM_FIELD(offer, INT, threads_per_core, "threads_per_core"),
    NM_FIELD(offer, INT, memory_mib, "memory_mib"),
    NM_FIELD(offer, INT, usable_mib, "usable_mib"),
    NM_FIELD(offer, INT, disk_mib, "disk_mib"),
    NM_FIELD(offer, INT, missing_disk_mib, "missing_disk_mib"),
    NM_FIELD(offer, LIST, gres, "gres", .detail = &nm_gres_schema),
    NM_FIELD(offer, INT, price, "price"),
    NM_FIELD(offer, INT, stopped_price, "stopped_price"),
    NM_FIELD(offer, BOOL, spot, "spot"),
    NM_FIELD(offer, INT, priority, "priority"),
    NM_FIELD(offer, INT, rank, "rank"),
    NM_FIELD(offer, INT, ends_s, "ends_s"),
    NM_FIELD(offer, INT, min, "min"),
    NM_FIELD(offer, INT, max, "max"),
    NM_FIELD(offer, INT, idle_s, "idle_s"),
    NM_FIELD(offer, BOOL, stop_when_idle, "stop_when_idle"));

NM_DEFINE_SCHEMA(partition_policy, "burst",
    NM_FIELD(partition_policy, STRING, name, "name"),
    NM_FIELD(partition_policy, INT, burst_after_s, "burst_after_s"),
    NM_FIELD(partition_policy, STRV, burst_accounts, "burst_accounts"));

NM_DEFINE_SCHEMA(settings, "settings",
    NM_FIELD(settings, INT, digest, "number"),
    NM_FIELD(settings, STRING, prefix, "prefix"),
    NM_FIELD(settings, LIST, offers, "offers", .detail = &nm_offer_schema),
    NM_FIELD(settings, LIST, partitions, "partitions", .detail = &nm_partition_policy_schema),
    NM_FIELD(settings, LIST, budgets, "budgets", .detail = &nm_budget_schema),
    NM_FIELD(settings, INT, max_nodes, "max_nodes"),
    NM_FIELD(settings, INT, max_price, "max_price"),
    NM_FIELD(settings, INT, max_job_price, "max_job_price"),
    NM_FIELD(settings, DOUBLE, max_price_factor, "max_price_factor"),
    NM_FIELD(settings, BOOL, packing, "packing"),
    NM_FIELD(settings, INT, max_job_nodes, "max_job_nodes"),
    NM_FIELD(settings, INT, boot_timeout_s, "boot_timeout_s"),
    NM_FIELD(settings, INT, drain_timeout_s, "drain_timeout_s"),
    NM_FIELD(settings, INT, admit_wait_s, "admit_wait_s"));
// clang-format on

nm_settings_t *nm_settings_new_default(void)
{
    nm_settings_t *settings = nm_settings_new();
    settings->prefix = g_strdup("nm");
    settings->max_nodes = NM_UNLIMITED;
    settings->max_price = NM_UNLIMITED;
    settings->max_job_price = NM_UNLIMITED;
    settings->max_price_factor = 1.5;
    settings->packing = true;
    settings->max_job_nodes = 128;
    settings->boot_timeout_s = 600;
    settings->drain_timeout_s = 600;
    settings->admit_wait_s = 15;
    return settings;
}

void nm_settings_update_digest(nm_settings_t *settings)
{
    settings->digest = 0;
    g_autoptr(json_object) json = nm_schema_encode_json(&nm_settings_schema, settings);
    g_autofree char *checksum =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, json_object_to_json_string(json), -1);
    checksum[12] = '\0';
    settings->digest = g_ascii_strtoll(checksum, NULL, 16) + 1;
}

const nm_offer_t *nm_settings_find_offer(const nm_settings_t *settings, const char *id)
{
    NM_EACH (const nm_offer_t, offer, settings->offers)
        if (g_strcmp0(offer->id, id) == 0)
            return offer;
    return NULL;
}

const nm_partition_policy_t *nm_settings_find_partition(const nm_settings_t *settings,
                                                        const char *name)
{
    NM_EACH (const nm_partition_policy_t, partition, settings->partitions)
        if (g_strcmp0(partition->name, name) == 0)
            return partition;
    return NULL;
}

int64_t nm_gres_get_count(const GPtrArray *gres, const char *name, const char *type)
{
    int64_t count = 0;
    NM_EACH (const nm_gres_t, item, gres)
        if (g_strcmp0(item->name, name) == 0 && (!type || g_strcmp0(item->type, type) == 0))
            count += item->count;
    return count;
}

char *nm_gres_format_list(const GPtrArray *gres)
{
    GString *output = g_string_new(NULL);
    NM_EACH (const nm_gres_t, item, gres) {
        g_string_append_printf(output, "%s%s", output->len ? "," : "", item->name);
        if (item->type)
            g_string_append_printf(output, ":%s", item->type);
        g_string_append_printf(output, ":%" G_GINT64_FORMAT, item->count);
    }
    return g_string_free(output, false);
}
