#include "helper/reconciler/journal.h"

struct nm_journal {
    const nm_reconciler_hooks_t *hooks;
    nm_ledger_t *ledger;
    const nm_clock_t *clock;
    int64_t revision;
    bool dirty;
};

nm_journal_t *nm_journal_new(const nm_reconciler_hooks_t *hooks, nm_ledger_t *ledger,
                             const nm_clock_t *clock)
{
    nm_journal_t *journal = g_new(nm_journal_t, 1);
    *journal = (nm_journal_t){.hooks = hooks, .ledger = ledger, .clock = clock};
    return journal;
}

void nm_journal_log_event(nm_journal_t *journal, const char *type, const nm_instance_t *instance,
                          const char *format, ...)
{
    g_autoptr(nm_event_t) event = nm_event_new();
    event->at_s = nm_clock_get_time_s(journal->clock);
    event->type = g_strdup(type);
    event->node = instance ? g_strdup(instance->name) : NULL;
    event->size = instance ? g_strdup(instance->size) : NULL;
    va_list arguments;
    va_start(arguments, format);
    event->reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (journal->hooks->log_event)
        journal->hooks->log_event(event, journal->hooks->data);
    if (journal->ledger)
        nm_ledger_add_event(journal->ledger, g_steal_pointer(&event));
    journal->dirty = true;
}

void nm_journal_record_change(nm_journal_t *journal)
{
    journal->dirty = true;
    journal->revision++;
}

void nm_journal_increment_revision(nm_journal_t *journal)
{
    journal->revision++;
}

int64_t nm_journal_get_revision(const nm_journal_t *journal)
{
    return journal->revision;
}

void nm_journal_mark_dirty(nm_journal_t *journal)
{
    journal->dirty = true;
}

void nm_journal_mark_committed(nm_journal_t *journal)
{
    journal->dirty = false;
}

bool nm_journal_is_dirty(const nm_journal_t *journal)
{
    return journal->dirty;
}
