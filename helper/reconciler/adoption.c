#include "helper/reconciler/adoption.h"

struct nm_adoption {
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    nm_launch_pause_t *pause;
    nm_instance_store_t *instances;
};

nm_adoption_t *nm_adoption_new(nm_journal_t *journal, const nm_offer_table_t *offers,
                               nm_launch_pause_t *pause, nm_instance_store_t *instances)
{
    nm_adoption_t *adoption = g_new(nm_adoption_t, 1);
    *adoption = (nm_adoption_t){journal, offers, pause, instances};
    return adoption;
}

bool nm_adoption_detect_duplicate_id(nm_adoption_t *adoption, const nm_provider_client_t *client,
                                     const nm_machine_t *machine)
{
    const nm_managed_instance_t *managed =
        nm_instance_store_find_instance_by_machine(adoption->instances, machine->id);
    if (!managed || managed->client == client || !managed->create_token || !machine->token ||
        g_str_equal(managed->create_token, machine->token))
        return false;
    if (!nm_launch_pause_get_message(adoption->pause) && machine->state < NM_MACHINE_DESTROYING) {
        g_autofree char *message = g_strdup_printf(
            "providers %s and %s each have a machine with the id %s; make their ids differ, "
            "destroy the second, then run nodemgr resume",
            nm_provider_client_get_spec(managed->client)->name,
            nm_provider_client_get_spec(client)->name, machine->id);
        nm_launch_pause_set_reason(adoption->pause, NM_PAUSE_FAULT, message);
        nm_journal_log_event(adoption->journal, "pause", NULL, "%s", message);
    }
    return true;
}

nm_managed_instance_t *nm_adoption_adopt_machine(nm_adoption_t *adoption,
                                                 nm_provider_client_t *client,
                                                 const nm_machine_t *machine)
{
    const char *reason = "the machine has this cluster's tags, and was not in the ledger";
    const nm_offer_t unknown_offer = {.id = machine->offer ?: "unknown", .size = "unknown"};
    const nm_offer_t *offer = nm_offer_table_find_offer(adoption->offers, unknown_offer.id);
    nm_managed_instance_t *managed = nm_instance_store_create_instance(
        adoption->instances, client, offer ?: &unknown_offer, reason);
    nm_string_replace_value(&managed->offer_digest, machine->digest);
    /* nm_instance_store_bind_machine replaces machine->price with the offer's price, unless the
     * offer was removed or its digest has changed. */
    if (machine->price)
        managed->instance->price = managed->instance->launch_price = machine->price;
    /* An adopted machine that is not running must not count as a boot failure. */
    managed->failed = machine->state > NM_MACHINE_RUNNING;
    nm_instance_store_bind_machine(adoption->instances, managed, machine);
    nm_journal_log_event(adoption->journal, "adopt", managed->instance, "%s", reason);
    nm_instance_store_advance_epoch(adoption->instances);
    return managed;
}
