#include "helper/reconciler/launch_pause.h"

struct nm_launch_pause {
    char *message;
    nm_pause_reason_t reason; /* valid only while message is set */
    bool winding_down;

    /* The fields below are not stored in the ledger. */
    nm_journal_t *journal;
};

/* Derives `reason` for a state row without a "pause_reason" key. Only an NM_PAUSE_FAULT message
 * ends with "nodemgr resume". */
static void derive_pause_reason(void *value)
{
    nm_launch_pause_t *pause = value;
    if (pause->message && g_str_has_suffix(pause->message, "nodemgr resume"))
        pause->reason = NM_PAUSE_FAULT;
}

// clang-format off
static const char *const pause_reason_names[] = {
    [NM_PAUSE_ADMIN] = "admin",
    [NM_PAUSE_FAULT] = "fault",
    NULL,
};

NM_DEFINE_STATE_SECTION(launch_pause,
    NM_FIELD(launch_pause, STRING, message, "paused"),
    NM_FIELD(launch_pause, ENUM, reason, "pause_reason", .detail = pause_reason_names,
             .derive = derive_pause_reason),
    NM_FIELD(launch_pause, BOOL, winding_down, "winding_down"));
// clang-format on

nm_launch_pause_t *nm_launch_pause_new(nm_global_state_t *state, nm_journal_t *journal)
{
    nm_launch_pause_t *pause = nm_global_state_load_section(state, &section_schema);
    pause->journal = journal;
    return pause;
}

void nm_launch_pause_free(nm_launch_pause_t *pause)
{
    nm_schema_free_value(&section_schema, pause);
}

void nm_launch_pause_set_reason(nm_launch_pause_t *pause, nm_pause_reason_t reason,
                                const char *message)
{
    nm_string_replace_value(&pause->message, message);
    pause->reason = reason;
    nm_journal_record_change(pause->journal);
}

void nm_launch_pause_begin_wind_down(nm_launch_pause_t *pause)
{
    pause->winding_down = true;
    nm_journal_record_change(pause->journal);
}

void nm_launch_pause_clear_reason(nm_launch_pause_t *pause)
{
    g_clear_pointer(&pause->message, g_free);
    pause->winding_down = false;
    nm_journal_record_change(pause->journal);
}

const char *nm_launch_pause_get_message(const nm_launch_pause_t *pause)
{
    return pause->message;
}

bool nm_launch_pause_is_fault(const nm_launch_pause_t *pause)
{
    return pause->message && pause->reason == NM_PAUSE_FAULT;
}

bool nm_launch_pause_is_winding_down(const nm_launch_pause_t *pause)
{
    return pause->winding_down;
}
