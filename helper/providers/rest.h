/* The code that the Compute Engine, Azure and OpenStack drivers share. These clouds modify one
 * machine per request, and may fail a create after accepting it. A driver supplies steps and
 * response parsers, from which this module implements the operations of provider.h. */
#pragma once

#include "helper/base/quantity.h"
#include "helper/providers/cloud_api.h"
#include "helper/providers/lifecycle.h"
#include "helper/providers/request_body.h"
#include "helper/providers/tags.h"

/* Each list of steps is NULL-terminated. The remaining steps are skipped after an error. */
typedef struct {
    const nm_driver_t *driver;
    const nm_cloud_api_spec_t *api_spec;
    /* The first step must add every managed machine to the task's results. The destroy, stop and
     * start operations run only that step to find their machines. */
    const nm_task_step_f *list_steps;
    /* Called by nm_rest_fetch_unlisted_machines. Adds the machine with ID to TASK's results if that
     * machine exists. */
    void (*get_machine)(nm_task_t *task, const char *id);
    /* These steps must add to the task's results every machine created with create_request->token,
     * by this or an earlier attempt, including failed machines. */
    const nm_task_step_f *create_steps;
    void (*apply_action)(nm_task_t *task, const nm_machine_t *machine,
                         nm_lifecycle_action_t action);
} nm_rest_ops_t;

typedef struct {
    nm_provider_base_t base;
    const nm_rest_ops_t *ops;
    nm_cloud_api_t *api;
    nm_cloud_api_t *pricing_api; /* client of the pricing API, or NULL */
    /* Machine ids from the last complete listing, excluding machines in NM_MACHINE_DESTROYING or
     * NM_MACHINE_DESTROYED; NULL before the first such listing. */
    GStrv listed_ids;
} nm_rest_provider_t;

static inline nm_rest_provider_t *nm_rest_get_provider(const nm_task_t *task)
{
    return (nm_rest_provider_t *)task->provider;
}

/* ENDPOINT is passed to nm_cloud_api_new. PRICING_ENDPOINT may be NULL. */
nm_provider_t *nm_rest_open_provider(const nm_rest_ops_t *ops, json_object *options,
                                     const char *cluster, const char *endpoint,
                                     const char *pricing_endpoint);
void nm_rest_close_provider(nm_provider_t *provider);
void nm_rest_create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                             nm_provider_callback_f callback, void *data);
void nm_rest_list_machines(nm_provider_t *provider, nm_provider_callback_f callback, void *data);

/* Initializers for an nm_driver_t. */
#define NM_REST_METHODS                                                                            \
    .close = nm_rest_close_provider, .create = nm_rest_create_machines,                            \
    .list = nm_rest_list_machines, NM_LIFECYCLE_METHODS

/* Functions that the steps of any operation may call. */

void nm_rest_send_request(nm_task_t *task, nm_cloud_request_t *request);
/* An on_error callback that treats HTTP status 404 as success. */
bool nm_rest_ignore_not_found_error(nm_task_t *task, const nm_cloud_request_t *request,
                                    const nm_http_response_t *response, const char *code);

/* Returns the result of nm_tags_parse_machine. In a create task, first removes any machine with ID
 * from TASK's results. */
nm_machine_t *nm_rest_parse_machine(nm_task_t *task, const char *id, json_object *tags);
/* Returns the machine with ID in TASK's results, or NULL. */
nm_machine_t *nm_rest_find_machine(const nm_task_t *task, const char *id);

/* Records that an operation failed after the cloud accepted it, and sets MACHINE's state to
 * NM_MACHINE_FAILED. The first recorded failure becomes TASK's error after a partial create or a
 * lifecycle operation. MACHINE, CODE and MESSAGE may be NULL. */
void nm_rest_record_failure(nm_task_t *task, nm_machine_t *machine, const char *code,
                            const char *message);

/* A list step for a cloud whose listing may silently omit machines. Calls get_machine for each id
 * in listed_ids that is missing from TASK's results, so that a machine is omitted only if the cloud
 * confirms its deletion. */
void nm_rest_fetch_unlisted_machines(nm_task_t *task);

/* Functions that only create steps may call. */

/* Returns a machine name that is valid on every cloud, derived from TASK's idempotency key and
 * ORDINAL. ORDINAL starts at 1. */
char *nm_rest_build_machine_name(const nm_task_t *task, int ordinal);

/* Records that the cloud accepted a request to create the machine with ID. ID is NULL if the
 * cloud's response contains no machine id. */
void nm_rest_record_accepted_create(nm_task_t *task, const char *id);
/* True if TASK, and not an earlier attempt with the same token, created the machine with ID. */
bool nm_rest_is_newly_created(const nm_task_t *task, const char *id);

/* Shell code with which the join script queries the instance metadata service. */

/* Returns shell code that defines `metadata PATH`, followed by the shell code in FUNCTIONS.
 * `metadata` requests PATH from the metadata service with the HTTP header HEADER, which may be
 * NULL. */
char *nm_rest_build_join_functions(json_object *options, const char *header, const char *functions);
