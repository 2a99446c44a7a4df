/* The reconciler's injected dependencies, which allow it to run in real or in simulated time. */
#pragma once

#include "helper/config/config.h"
#include "helper/ledger/history.h"

/* get_time_s and open_provider are required. No hook may call the reconciler. */
typedef struct {
    int64_t (*get_time_s)(void *data);
    /* The reconciler closes the returned provider through its driver. */
    nm_provider_t *(*open_provider)(const char *name, const char *driver, json_object *options,
                                    const char *cluster, void *data, GError **error);
    /* Returns the offset of the wall clock from a monotonic clock, which changes only when the wall
     * clock is stepped. */
    int64_t (*get_clock_offset_s)(void *data);
    char *(*build_user_data)(const nm_config_t *config, const nm_offer_t *offer,
                             const nm_driver_t *driver);
    /* Called when a provider responds. The hook must schedule nm_reconciler_run_iteration. */
    void (*request_run)(void *data);
    void (*log_event)(const nm_event_t *event, void *data);
    void *data;
} nm_reconciler_hooks_t;
