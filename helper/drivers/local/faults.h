/* The local provider's numeric options. A value set by `sandboxctl fault` overrides the
 * configuration. */
#pragma once

#include "helper/providers/provider.h"

/* The scope in which an option is looked up. Any string may be NULL. */
typedef struct {
    const char *sandbox; /* the sandbox's directory */
    const char *region;
    const char *size;
    const char *zone;
    json_object *provider_options;
    json_object *options; /* the size's options, or provider_options */
} nm_fault_scope_t;

double nm_fault_get_setting(const nm_fault_scope_t *scope, const char *name, double fallback);

/* Option NAME is the number of failures to inject. If fewer have been injected in SCOPE, counts one
 * more and returns true. */
bool nm_fault_consume_failure(const nm_fault_scope_t *scope, const char *name);
