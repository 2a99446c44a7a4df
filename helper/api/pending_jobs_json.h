/* The JSON member "waiting": an {id, reason, message} object for each pending job. */
#pragma once

#include "shared/model/report.h"

/* Prints "waiting" for GROUPS, a list of nm_pending_group_t, and closes the enclosing object.
 * DISPLAY_IDS, which may be NULL, maps a job id to the id to print instead. */
void nm_pending_jobs_print_json_member(const GPtrArray *groups, GHashTable *display_ids);
/* Prints OBJECT with "waiting" as its last member. */
void nm_pending_jobs_print_json_object(json_object *object, const GPtrArray *groups,
                                       GHashTable *display_ids);
