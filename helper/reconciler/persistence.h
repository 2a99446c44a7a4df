/* Loads and commits the ledger's state rows, and recovers from a lost or corrupt ledger file. */
#pragma once

#include "helper/reconciler/instance_store.h"

typedef struct nm_persistence nm_persistence_t;

/* Returns LEDGER's state rows as json_object, starting with the global state. The list is empty if
 * LEDGER is NULL or new, or was corrupt and has been quarantined. Returns NULL on other errors. */
GPtrArray *nm_persistence_read_rows(nm_ledger_t *ledger, GError **error);

/* LEDGER may be NULL, in which case commits store nothing. */
nm_persistence_t *nm_persistence_new(nm_global_state_t *state, nm_ledger_t *ledger,
                                     nm_journal_t *journal, nm_cost_meter_t *meter,
                                     nm_instance_store_t *instances);
void nm_persistence_free(nm_persistence_t *persistence);

/* Adds the instances in ROWS, from nm_persistence_read_rows, to the instance store. Returns false
 * if a row is invalid. */
bool nm_persistence_load_instances(nm_persistence_t *persistence, const GPtrArray *rows,
                                   const nm_provider_pool_t *providers);

/* Writes all changes in one transaction and frees deleted instances. Returns false on failure. */
bool nm_persistence_commit_changes(nm_persistence_t *persistence);
/* Returns the error message of the last commit, or NULL if it succeeded. */
const char *nm_persistence_get_error(const nm_persistence_t *persistence);
/* True if another helper's ledger has appeared at the ledger's path. All commits then fail. */
bool nm_persistence_is_superseded(const nm_persistence_t *persistence);
