#include "helper/reconciler/persistence.h"

constexpr int GLOBAL_STATE_ROW = 0;

struct nm_persistence {
    int64_t writer_id; /* random, and different for each helper process */

    /* The fields below are not stored in the ledger. */
    const nm_global_state_t *state;
    nm_ledger_t *ledger;
    nm_journal_t *journal;
    nm_cost_meter_t *meter;
    nm_instance_store_t *instances;
    bool ledger_was_recreated; /* true if recreated since this process started */
    bool superseded;
    char *error_message;
};

NM_DEFINE_STATE_SECTION(persistence, NM_FIELD(persistence, INT, writer_id, "writer"));

GPtrArray *nm_persistence_read_rows(nm_ledger_t *ledger, GError **error)
{
    if (!ledger)
        return g_ptr_array_new();
    g_autoptr(GError) read_error = NULL;
    GPtrArray *rows = nm_ledger_read_state_rows(ledger, &read_error);
    if (rows)
        return rows;
    if (nm_ledger_is_unusable(ledger))
        return nm_ledger_quarantine_file(ledger, error) ? g_ptr_array_new() : NULL;
    g_propagate_error(error, g_steal_pointer(&read_error));
    return NULL;
}

nm_persistence_t *nm_persistence_new(nm_global_state_t *state, nm_ledger_t *ledger,
                                     nm_journal_t *journal, nm_cost_meter_t *meter,
                                     nm_instance_store_t *instances)
{
    nm_persistence_t *persistence = nm_global_state_load_section(state, &section_schema);
    persistence->writer_id = g_random_int();
    persistence->state = state;
    persistence->ledger = ledger;
    persistence->journal = journal;
    persistence->meter = meter;
    persistence->instances = instances;
    return persistence;
}

void nm_persistence_free(nm_persistence_t *persistence)
{
    g_free(persistence->error_message);
    nm_schema_free_value(&section_schema, persistence);
}

bool nm_persistence_load_instances(nm_persistence_t *persistence, const GPtrArray *rows,
                                   const nm_provider_pool_t *providers)
{
    for (guint i = GLOBAL_STATE_ROW + 1; i < rows->len; i++) {
        nm_managed_instance_t *managed = nm_managed_instance_decode_row(rows->pdata[i], providers);
        if (!managed)
            return false;
        nm_instance_store_add_loaded_instance(persistence->instances, managed);
    }
    return true;
}

/* True if GLOBAL_STATE_ROW is valid, as shown by a nonzero "epoch", and its "writer" differs from
 * writer_id. */
static bool has_other_writer(const nm_persistence_t *persistence)
{
    g_autoptr(json_object) row = nm_ledger_read_state_row(persistence->ledger, GLOBAL_STATE_ROW);
    return json_object_get_int64(json_object_object_get(row, "epoch")) &&
           json_object_get_int64(json_object_object_get(row, "writer")) != persistence->writer_id;
}

/* All current state is in memory and is written again, so only history rows can be lost. */
static bool reopen_ledger(nm_persistence_t *persistence, GError **error)
{
    if (!nm_ledger_reopen_database(persistence->ledger, error))
        return false;
    persistence->superseded = has_other_writer(persistence);
    if (nm_ledger_is_new(persistence->ledger)) {
        nm_journal_log_event(persistence->journal, "rebuild", NULL,
                             "the ledger was removed or corrupted, and is rewritten from memory");
        persistence->ledger_was_recreated = true;
    }
    if (persistence->ledger_was_recreated)
        nm_cost_meter_reset_history_start(persistence->meter);
    nm_chargeback_rewrite_state(nm_cost_meter_get_chargeback(persistence->meter));
    const GPtrArray *instances = nm_instance_store_get_instances(persistence->instances);
    NM_EACH (nm_managed_instance_t, managed, instances)
        managed->dirty = true;
    return true;
}

static bool write_rows(nm_persistence_t *persistence, GError **error)
{
    nm_ledger_t *ledger = persistence->ledger;
    if (!persistence->superseded && nm_ledger_is_unusable(ledger) &&
        !reopen_ledger(persistence, error))
        return false;
    if (persistence->superseded) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "its path now holds a ledger that another helper wrote");
        return false;
    }
    nm_ledger_put_state_row(ledger, GLOBAL_STATE_ROW,
                            nm_global_state_encode_row(persistence->state));
    nm_chargeback_queue_state(nm_cost_meter_get_chargeback(persistence->meter));
    const GPtrArray *instances = nm_instance_store_get_instances(persistence->instances);
    NM_EACH (nm_managed_instance_t, managed, instances) {
        if (!managed->dirty)
            continue;
        json_object *row = nm_managed_instance_is_deleted(managed)
                               ? NULL
                               : nm_managed_instance_encode_row(managed);
        nm_ledger_put_state_row(ledger, managed->instance->id, row);
        managed->dirty = false;
    }
    return nm_ledger_commit_changes(ledger, error);
}

bool nm_persistence_commit_changes(nm_persistence_t *persistence)
{
    nm_journal_t *journal = persistence->journal;
    if (!nm_journal_is_dirty(journal))
        return true;
    g_autoptr(GError) error = NULL;
    bool committed = !persistence->ledger || write_rows(persistence, &error);
    nm_instance_store_remove_deleted_instances(persistence->instances);

    bool previous_committed = !persistence->error_message;
    if (committed != previous_committed)
        nm_journal_increment_revision(journal);
    if (committed)
        nm_journal_mark_committed(journal);
    else if (previous_committed)
        nm_journal_log_event(journal, "pause", NULL, "the ledger cannot be written: %s",
                             error->message);
    nm_string_replace_value(&persistence->error_message, committed ? NULL : error->message);
    return committed;
}

const char *nm_persistence_get_error(const nm_persistence_t *persistence)
{
    return persistence->error_message;
}

bool nm_persistence_is_superseded(const nm_persistence_t *persistence)
{
    return persistence->superseded;
}
