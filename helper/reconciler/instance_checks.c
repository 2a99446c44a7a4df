#include "helper/reconciler/instance_checks.h"

struct nm_instance_checks {
    nm_clock_t *clock;
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    nm_instance_store_t *instances;
    nm_offer_observations_t *observations;
};

nm_instance_checks_t *nm_instance_checks_new(nm_clock_t *clock, nm_journal_t *journal,
                                             const nm_offer_table_t *offers,
                                             nm_instance_store_t *instances,
                                             nm_offer_observations_t *observations)
{
    nm_instance_checks_t *checks = g_new(nm_instance_checks_t, 1);
    *checks = (nm_instance_checks_t){clock, journal, offers, instances, observations};
    return checks;
}

void nm_instance_checks_set_published_names(nm_instance_checks_t *checks, GHashTable *addresses)
{
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(checks->instances)) {
        const nm_instance_t *instance = managed->instance;
        bool is_published =
            instance->address &&
            g_strcmp0(g_hash_table_lookup(addresses, instance->name), instance->address) == 0;
        if (is_published != managed->dns_published)
            nm_journal_increment_revision(checks->journal);
        managed->dns_published = is_published;
    }
}

bool nm_instance_checks_is_dns_pending(const nm_instance_checks_t *checks,
                                       const nm_managed_instance_t *managed)
{
    const nm_config_t *config = nm_offer_table_get_config(checks->offers);
    const nm_instance_t *instance = managed->instance;
    return (config->hosts_file || config->dns_hook) && !managed->dns_published &&
           !managed->admitted && (instance->state == NM_BOOTING || instance->state == NM_JOINING) &&
           !nm_managed_instance_is_lost(managed) && !instance->deletion_requested &&
           !nm_instance_store_is_outdated(checks->instances, managed);
}

/* nm_step stops enforcing the boot timeout when a node joins, even if its name does not resolve. */
static void check_dns_timeout(nm_instance_checks_t *checks, nm_managed_instance_t *managed)
{
    const nm_instance_t *instance = managed->instance;
    int64_t timeout_s = nm_offer_table_get_settings(checks->offers)->boot_timeout_s;
    if (!nm_instance_checks_is_dns_pending(checks, managed) ||
        !nm_clock_check_deadline(checks->clock, instance->requested_s + timeout_s))
        return;
    const char *reason = instance->address ? "its name was not published within timeouts.boot"
                                           : "its machine had no address within timeouts.boot";
    nm_offer_observations_record_failure(checks->observations, managed, reason);
    nm_instance_store_request_deletion(checks->instances, managed, reason);
}

/* Destroys MANAGED's stopped machine if its deletion was requested, it is outdated, or its offer no
 * longer has stop_when_idle. No pass is needed, because the node was released before the stop. */
static void check_stopped_instance(nm_instance_checks_t *checks, nm_managed_instance_t *managed)
{
    const nm_instance_t *instance = managed->instance;
    if (instance->deletion_requested)
        nm_instance_store_apply_event(checks->instances, managed, NM_EVENT_DELETION_REQUESTED,
                                      instance->state_reason);
    else if (nm_instance_store_is_outdated(checks->instances, managed) ||
             !nm_offer_table_find_offer(checks->offers, instance->offer)->stop_when_idle)
        nm_instance_store_apply_event(checks->instances, managed, NM_EVENT_DELETION_REQUESTED,
                                      "its size has changed while it was stopped");
}

void nm_instance_checks_check_instances(nm_instance_checks_t *checks)
{
    const GPtrArray *instances = nm_instance_store_get_instances(checks->instances);
    NM_EACH (nm_managed_instance_t, managed, instances) {
        if (!nm_provider_client_is_fresh(managed->client)) {
            if (managed->force_deleted && nm_managed_instance_is_released(managed))
                nm_instance_store_apply_event(
                    checks->instances, managed, NM_EVENT_FORCE_DELETED,
                    "force-deleted by an admin; its machine may still exist");
        } else if (managed->state == NM_INSTANCE_STOPPED) {
            check_stopped_instance(checks, managed);
        } else if (managed->state == NM_INSTANCE_JOINING) {
            check_dns_timeout(checks, managed);
        }
    }
}
