/* The tags that identify a managed machine. Their keys and values are valid on every cloud. */
#pragma once

#include "helper/providers/task.h"

#define NM_TAG_CLUSTER "nodemgr-cluster"
#define NM_TAG_TOKEN "nodemgr-token"
#define NM_TAG_OFFER "nodemgr-offer"

/* Returns all tags for the machines of a create task: the `tags` option, overridden by nodemgr's
 * tags. */
json_object *nm_tags_new(const nm_task_t *task);

/* Returns the SHA-256 digest, in hexadecimal, of a create TASK's cluster, token and zone. Only TASK
 * and its retries have this key. */
char *nm_tags_compute_idempotency_key(const nm_task_t *task);

/* Appends a machine with ID and the fields from TAGS to TASK's results, and returns it. Returns
 * NULL if TAGS has another cluster or, in a create task, another token, because the cloud's tag
 * filter is not trusted. If a managed machine's ID is invalid in a node name, fails TASK and
 * returns NULL. */
nm_machine_t *nm_tags_parse_machine(nm_task_t *task, const char *id, json_object *tags);
