#include "helper/reconciler/launch_gate.h"

struct nm_launch_gate {
    const nm_offer_table_t *offers;
    const nm_launch_pause_t *pause;
    const nm_persistence_t *persistence;
    const nm_initial_sync_t *initial_sync;
};

nm_launch_gate_t *nm_launch_gate_new(const nm_offer_table_t *offers, const nm_launch_pause_t *pause,
                                     const nm_persistence_t *persistence,
                                     const nm_initial_sync_t *initial_sync)
{
    nm_launch_gate_t *gate = g_new(nm_launch_gate_t, 1);
    *gate = (nm_launch_gate_t){offers, pause, persistence, initial_sync};
    return gate;
}

char *nm_launch_gate_format_block_reason(const nm_launch_gate_t *gate)
{
    const char *pause_message = nm_launch_pause_get_message(gate->pause);
    if (pause_message)
        return g_strdup(pause_message);
    const char *ledger_error = nm_persistence_get_error(gate->persistence);
    if (ledger_error)
        return g_strconcat("the ledger cannot be written: ", ledger_error, NULL);
    if (nm_offer_table_has_old_prefix(gate->offers))
        return g_strdup_printf("the prefix was changed, and nodes named %s-* must first retire",
                               nm_offer_table_get_prefix(gate->offers));
    return nm_initial_sync_format_wait_reason(gate->initial_sync);
}
