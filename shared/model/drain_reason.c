#include "shared/model/drain_reason.h"

#include <glib.h>
#include <string.h>

const char *const nm_drain_reason_names[] = {
    [NM_DRAIN_OTHER] = "other",
    [NM_DRAIN_IDLE] = "idle",
    [NM_DRAIN_PRIORITY] = "priority",
    [NM_DRAIN_CORDON] = "cordon",
    NULL,
};

/* Do not change these strings: they are parsed from existing ledgers and from each drained node's
 * Reason in Slurm. */
static const char *const messages[] = {
    [NM_DRAIN_IDLE] = "idle",
    [NM_DRAIN_PRIORITY] = "making room for a job of higher priority",
    [NM_DRAIN_CORDON] = "resumed for jobs that suit its price",
};

const char *nm_drain_reason_get_message(nm_drain_reason_t reason)
{
    return messages[reason];
}

nm_drain_reason_t nm_drain_reason_parse_message(const char *message)
{
    for (nm_drain_reason_t reason = NM_DRAIN_OTHER; reason < G_N_ELEMENTS(messages); reason++)
        if (g_strcmp0(messages[reason], message) == 0)
            return reason;
    return NM_DRAIN_OTHER;
}

nm_drain_reason_t nm_drain_reason_parse_slurm_reason(const char *slurm_reason)
{
    const char *prefix = NM_REASON_PREFIX ": ";
    if (!slurm_reason || !g_str_has_prefix(slurm_reason, prefix))
        return NM_DRAIN_OTHER;
    return nm_drain_reason_parse_message(slurm_reason + strlen(prefix));
}
