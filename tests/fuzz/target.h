/* Functions shared by the libFuzzer targets. docs/reliability.md describes how to run the
 * targets. */
#pragma once

#include "helper/config/config.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Marks a replacement for a function that other libraries call too. */
#define FUZZ_EXPORT [[gnu::visibility("default")]]

#define FUZZ_CONF "/fuzz/nodemgr.conf"
#define FUZZ_SIZES "/fuzz/sizes.yaml"

/* Loads a configuration from memory, regardless of the paths in it. CONF, CATALOG and OVERRIDES may
 * be NULL; a NULL SIZES selects a default set. Returns NULL if the input is rejected. */
nm_config_t *fuzz_load_config(const char *conf, const char *sizes, const char *catalog,
                              char **overrides);

/* Asserts that ERROR is unset if ACCEPTED is true, and is an NM_ERROR_INPUT if ACCEPTED is
 * false. */
void fuzz_check_rejection(bool accepted, GError **error);

/* Runs two jobs in simulated time, to exercise an accepted configuration. */
void fuzz_simulate_config(const nm_config_t *config);
