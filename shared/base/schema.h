/* A schema is a table of a struct's fields, from which these functions allocate, copy, free, encode
 * and decode the struct. The struct owns its fields. A list field is never NULL; a string field may
 * be NULL. */
#pragma once

#include <glib.h>
#include <json.h>
#include <stddef.h>
#include <stdint.h>

#include "shared/base/containers.h"
#include "shared/base/error.h"

typedef enum {
    NM_FIELD_INT,    /* int64_t */
    NM_FIELD_DOUBLE, /* double */
    NM_FIELD_BOOL,   /* bool */
    NM_FIELD_STRING, /* char * */
    NM_FIELD_STRV,   /* GStrv */
    NM_FIELD_ENUM,   /* an enum; `detail` is the NULL-terminated array of its names */
    NM_FIELD_LIST,   /* GPtrArray *; `detail` is the nm_schema_t of its elements */
} nm_field_type_t;

typedef struct {
    const char *key;
    nm_field_type_t type;
    size_t offset;
    const void *detail;
    /* Optional. Called if the JSON lacks `key`, to compute this field of VALUE from the fields that
     * precede it in the schema. */
    void (*derive)(void *value);
} nm_field_t;

typedef struct {
    const char *key;
    size_t size;
    const nm_field_t *fields; /* terminated by a field whose key is NULL */
    GDestroyNotify free;
} nm_schema_t;

void *nm_schema_new_value(const nm_schema_t *schema);
void *nm_schema_copy_value(const nm_schema_t *schema, const void *value);
void nm_schema_free_value(const nm_schema_t *schema, void *value); /* VALUE may be NULL. */

/* Omits fields that are zero or empty; decoding restores them as zero or empty. */
json_object *nm_schema_encode_json(const nm_schema_t *schema, const void *value);
/* Ignores keys that are not in SCHEMA. If a JSON value has the wrong type, returns NULL and sets
 * ERROR to a message that names the field. */
void *nm_schema_decode_json(const nm_schema_t *schema, json_object *json, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* For nm_NOUN_t: declares nm_NOUN_schema, nm_NOUN_new, nm_NOUN_copy and nm_NOUN_free. */
#define NM_DECLARE_SCHEMA(noun)                                                                    \
    extern const nm_schema_t nm_##noun##_schema;                                                   \
    [[maybe_unused]] static inline nm_##noun##_t *nm_##noun##_new(void)                            \
    {                                                                                              \
        return nm_schema_new_value(&nm_##noun##_schema);                                           \
    }                                                                                              \
    [[maybe_unused]] static inline nm_##noun##_t *nm_##noun##_copy(const nm_##noun##_t *value)     \
    {                                                                                              \
        return nm_schema_copy_value(&nm_##noun##_schema, value);                                   \
    }                                                                                              \
    static inline void nm_##noun##_free(void *value)                                               \
    {                                                                                              \
        nm_schema_free_value(&nm_##noun##_schema, value);                                          \
    }                                                                                              \
    G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_##noun##_t, nm_##noun##_free)

/* Defines nm_NOUN_schema. Each variadic argument is an NM_FIELD(noun, TYPE, member, "key", other
 * initializers...). SCHEMA_KEY and the field keys are stored in the ledger and sent over the
 * socket, so changing a key changes those formats. */
#define NM_DEFINE_SCHEMA(noun, schema_key, ...)                                                    \
    static const nm_field_t noun##_fields[] = {__VA_ARGS__, {}};                                   \
    const nm_schema_t nm_##noun##_schema = {schema_key, sizeof(nm_##noun##_t), noun##_fields,      \
                                            nm_##noun##_free}

// clang-format off
#define NM_FIELD(noun, field_type, member, field_key, ...)                                         \
    {.key = field_key, .type = NM_FIELD_##field_type, .offset = offsetof(nm_##noun##_t, member),    \
     __VA_ARGS__}
// clang-format on
