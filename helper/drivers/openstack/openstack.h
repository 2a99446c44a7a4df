/* Internal declarations of the OpenStack driver. */
#pragma once

#include "helper/providers/rest.h"

/* The server metadata key that stores create_request->zone, if any. Nova's availability zone field
 * is unsuitable: it is set even if no zone was requested, and is empty while a server is
 * shelved. */
#define NM_OPENSTACK_ZONE_KEY "nodemgr-zone"

/* Defined in driver.c. */
nm_cloud_request_t *nm_openstack_request_new(const char *name, const char *method,
                                             const char *path);
void nm_openstack_list_flavors(nm_task_t *task, nm_cloud_response_f on_page);

/* Defined in profile.c. */
/* Returns the settings of clouds.yaml or of the OS_* variables, keyed by their clouds.yaml names,
 * or fails TASK and returns NULL. Always sets SOURCE to an allocated string that names the file or
 * the variables. */
json_object *nm_openstack_profile_new(nm_task_t *task, char **source);

/* Defined in keystone.c. */
void nm_openstack_fetch_credentials(nm_task_t *task);

/* Defined in servers.c. */
/* The cluster tag is the Nova tag of all managed servers. The launch tag is the Nova tag of the
 * servers created with TASK's create_request->token. */
char *nm_openstack_build_cluster_tag(const nm_task_t *task);
char *nm_openstack_build_launch_tag(const nm_task_t *task);
/* Returns a request that adds the managed servers to TASK's results; in a create task, only those
 * tagged with create_request->token. */
nm_cloud_request_t *nm_openstack_list_request_new(const nm_task_t *task);
void nm_openstack_list_servers(nm_task_t *task);
/* True if a response to one of TASK's requests included a managed server named NAME. */
bool nm_openstack_has_server_name(const nm_task_t *task, const char *name);
void nm_openstack_get_server(nm_task_t *task, const char *id);
void nm_openstack_apply_action(nm_task_t *task, const nm_machine_t *machine,
                               nm_lifecycle_action_t action);

/* Defined in create.c. */
extern const nm_task_step_f nm_openstack_create_steps[];
