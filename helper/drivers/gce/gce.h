/* Internal declarations of the Compute Engine driver. */
#pragma once

#include "helper/providers/rest.h"

#define NM_GCE_SCOPE "https://www.googleapis.com/auth/cloud-platform"

/* Defined in driver.c. */
/* PATH_FORMAT is relative to the project's URL. */
nm_cloud_request_t *nm_gce_request_new(const nm_task_t *task, const char *name, const char *method,
                                       const char *path_format, ...) G_GNUC_PRINTF(4, 5);
void nm_gce_enable_paging(nm_cloud_request_t *request);
bool nm_gce_is_in_region(json_object *options, const char *zone);

/* Defined in credentials.c. */
void nm_gce_fetch_credentials(nm_task_t *task);

/* Defined in instances.c. */
/* Adds the managed machines to TASK's results; in a create task, only those labeled with
 * create_request->token. */
void nm_gce_list_instances(nm_task_t *task);
void nm_gce_get_instance(nm_task_t *task, const char *name);
/* PAGE groups its items by scope (a zone or a region). Calls PARSE_ITEM for each element of the
 * array MEMBER of each scope in the provider's region. Fails TASK if such a scope is
 * unreachable. */
void nm_gce_parse_aggregated_list(nm_task_t *task, json_object *page, const char *member,
                                  void (*parse_item)(nm_task_t *task, json_object *item));
void nm_gce_record_operation_errors(nm_task_t *task, json_object *operation);
/* Polls the operation in RESPONSE until it is done, and records its errors. */
void nm_gce_poll_operation(nm_task_t *task, const nm_cloud_request_t *request,
                           const nm_http_response_t *response);
/* Returns the operationGroupId of TASK's last completed operation, or NULL. */
const char *nm_gce_get_operation_group_id(const nm_task_t *task);
void nm_gce_apply_action(nm_task_t *task, const nm_machine_t *machine,
                         nm_lifecycle_action_t action);

/* Defined in create.c. */
extern const nm_task_step_f nm_gce_create_steps[];

/* Defined in catalog.c. */
void nm_gce_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback,
                               void *data);
void nm_gce_get_spot_prices(nm_provider_t *provider, char *const *types,
                            nm_provider_callback_f callback, void *data);
