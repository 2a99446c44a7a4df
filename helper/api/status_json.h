/* The JSON document of `nodemgr-status --json` and its parts. Timestamps are Unix seconds. */
#pragma once

#include "helper/api/api.h"

/* Prints the complete document. STATUS must come from a query with include_nodes and
 * include_jobs. */
void nm_status_json_print_document(const nm_status_t *status);
/* Prints the member "nodes", without a surrounding object. */
void nm_status_json_print_nodes(const nm_status_t *status);

void nm_status_json_add_health(json_object *json, const nm_status_t *status);
void nm_status_json_add_budgets(json_object *json, const nm_status_t *status);
void nm_status_json_add_holds(json_object *json, const nm_status_t *status);
