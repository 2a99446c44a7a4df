/* State row 0 of the ledger: one JSON object with the cluster-wide state. Each module stores
 * selected members of its private struct as a section of that object, so all keys must be
 * distinct. */
#pragma once

#include "shared/base/schema.h"

typedef struct nm_global_state nm_global_state_t;

/* Defines `section_schema` for nm_MODULE_t from the NM_FIELD entries of its stored members. */
#define NM_DEFINE_STATE_SECTION(module, ...)                                                       \
    static const nm_field_t section_fields[] = {__VA_ARGS__, {}};                                  \
    static const nm_schema_t section_schema = {#module, sizeof(nm_##module##_t), section_fields,   \
                                               NULL}

/* ROW is the stored object, or NULL if the ledger has none. */
nm_global_state_t *nm_global_state_new(json_object *row);
void nm_global_state_free(nm_global_state_t *state);
bool nm_global_state_is_new(const nm_global_state_t *state);

/* Returns a new struct of SCHEMA with the stored values, and registers it for
 * nm_global_state_encode_row. The caller frees it with nm_schema_free_value. If a stored value has
 * the wrong JSON type, returns an empty struct and marks STATE as invalid. */
void *nm_global_state_load_section(nm_global_state_t *state, const nm_schema_t *schema);

void nm_global_state_mark_invalid(nm_global_state_t *state);
bool nm_global_state_is_valid(const nm_global_state_t *state);

/* Returns a new JSON object with the current values of all sections. */
json_object *nm_global_state_encode_row(const nm_global_state_t *state);
