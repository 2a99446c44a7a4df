#include "helper/reconciler/global_state.h"

typedef struct {
    const nm_schema_t *schema;
    const void *value;
} section_t;

struct nm_global_state {
    json_object *loaded_row;
    GArray *sections;
    bool invalid;
};

nm_global_state_t *nm_global_state_new(json_object *row)
{
    nm_global_state_t *state = g_new0(nm_global_state_t, 1);
    state->loaded_row = json_object_get(row);
    state->sections = g_array_new(false, false, sizeof(section_t));
    return state;
}

void nm_global_state_free(nm_global_state_t *state)
{
    json_object_put(state->loaded_row);
    g_array_unref(state->sections);
    g_free(state);
}

bool nm_global_state_is_new(const nm_global_state_t *state)
{
    return !state->loaded_row;
}

void *nm_global_state_load_section(nm_global_state_t *state, const nm_schema_t *schema)
{
    void *value = state->loaded_row ? nm_schema_decode_json(schema, state->loaded_row, NULL) : NULL;
    if (!value) {
        state->invalid |= state->loaded_row != NULL;
        value = nm_schema_new_value(schema);
    }
    section_t section = {schema, value};
    g_array_append_val(state->sections, section);
    return value;
}

void nm_global_state_mark_invalid(nm_global_state_t *state)
{
    state->invalid = true;
}

bool nm_global_state_is_valid(const nm_global_state_t *state)
{
    return !state->invalid;
}

json_object *nm_global_state_encode_row(const nm_global_state_t *state)
{
    json_object *row = json_object_new_object();
    for (guint i = 0; i < state->sections->len; i++) {
        const section_t *section = &g_array_index(state->sections, section_t, i);
        g_autoptr(json_object) members = nm_schema_encode_json(section->schema, section->value);
        json_object_object_foreach (members, key, member)
            json_object_object_add(row, key, json_object_get(member));
    }
    return row;
}
