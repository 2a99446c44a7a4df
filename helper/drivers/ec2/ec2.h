/* Internal declarations of the EC2 driver. */
#pragma once

#include "helper/providers/cloud_api.h"
#include "helper/providers/lifecycle.h"

constexpr int NM_EC2_MAX_FILTER_VALUES = 200; /* total for all filters of one request */

typedef struct {
    nm_provider_base_t base;
    nm_cloud_api_t *api;
    nm_cloud_api_t *pricing_api;
    /* image id -> cached DescribeImages entry; an image's disks are immutable */
    json_object *images;
} nm_ec2_provider_t;

static inline nm_ec2_provider_t *nm_ec2_get_provider(const nm_task_t *task)
{
    return (nm_ec2_provider_t *)task->provider;
}

/* Defined in driver.c. */
nm_cloud_request_t *nm_ec2_request_new(const char *action, const char *required_path);
nm_cloud_request_t *nm_ec2_paged_request_new(const char *action, const char *required_path,
                                             int page_size);

/* Defined in credentials.c. */
const char *nm_ec2_validate_credential_options(json_object *options);
void nm_ec2_fetch_credentials(nm_task_t *task);

/* Defined in instances.c. */
void nm_ec2_parse_instance(nm_task_t *task, json_object *instance, json_object *tags);
/* Adds the managed machines to TASK's results; in a create task, only those tagged with
 * create_request->token. */
void nm_ec2_describe_instances(nm_task_t *task);
void nm_ec2_list_machines(nm_provider_t *provider, nm_provider_callback_f callback, void *data);
extern const nm_lifecycle_ops_t nm_ec2_lifecycle_ops;

/* Defined in create.c. */
void nm_ec2_create_machines(nm_provider_t *provider, const nm_create_request_t *request,
                            nm_provider_callback_f callback, void *data);

/* Defined in catalog.c. */
void nm_ec2_list_machine_types(nm_provider_t *provider, nm_provider_callback_f callback,
                               void *data);
void nm_ec2_get_spot_prices(nm_provider_t *provider, char *const *types,
                            nm_provider_callback_f callback, void *data);
