/* Internal declarations of the Azure driver. */
#pragma once

#include "helper/providers/rest.h"

#define NM_AZURE_COMPUTE_VERSION "2022-08-01"

/* Defined in driver.c. */
const char *nm_azure_get_endpoint(json_object *options);
/* Returns the URL path of machine NAME in the configured resource group, or the path of that
 * group's virtualMachines collection if NAME is NULL. */
char *nm_azure_build_machine_path(const nm_task_t *task, const char *name);
/* Returns a request for the URL path of machine NAME followed by PATH_SUFFIX, which is empty or
 * starts with '/'. NAME becomes the request's machine_ids[0]. */
nm_cloud_request_t *nm_azure_request_new(const nm_task_t *task, const char *call_name,
                                         const char *method, const char *name,
                                         const char *path_suffix);
void nm_azure_enable_paging(nm_cloud_request_t *request);

/* Defined in credentials.c. */
const char *nm_azure_validate_credential_options(json_object *options);
void nm_azure_fetch_credentials(nm_task_t *task);

/* Defined in machines.c. */
extern const nm_task_step_f nm_azure_list_steps[];
void nm_azure_parse_machine_response(nm_task_t *task, const nm_cloud_request_t *request,
                                     const nm_http_response_t *response);
nm_cloud_request_t *nm_azure_machine_request_new(const nm_task_t *task, const char *name);
void nm_azure_get_machine(nm_task_t *task, const char *name);
/* Polls the asynchronous operation that RESPONSE refers to, if any. If that operation fails,
 * records the failure on the machine REQUEST->machine_ids[0]. */
void nm_azure_poll_operation(nm_task_t *task, const nm_cloud_request_t *request,
                             const nm_http_response_t *response);
void nm_azure_apply_action(nm_task_t *task, const nm_machine_t *machine,
                           nm_lifecycle_action_t action);

/* Defined in create.c. */
extern const nm_task_step_f nm_azure_create_steps[];

/* Defined in catalog.c. */
void nm_azure_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback,
                                 void *data);
void nm_azure_get_spot_prices(nm_provider_t *provider, char *const *types,
                              nm_provider_callback_f callback, void *data);
