/* Accepts the requested launches that keep the fleet within every fleet limit. It repeats the
 * planner's checks with the helper's own instances and prices. */
#pragma once

#include "helper/reconciler/instance_store.h"

typedef struct nm_launch_validation nm_launch_validation_t;

/* Free the result with g_free. */
nm_launch_validation_t *nm_launch_validation_new(nm_journal_t *journal,
                                                 const nm_provider_pool_t *providers,
                                                 const nm_offer_table_t *offers,
                                                 const nm_backoffs_t *backoffs,
                                                 nm_instance_store_t *instances);

/* Queues a new instance, or restarts a stopped one, for each valid nm_launch_t in LAUNCHES. A gang
 * is accepted or rejected as a unit. Returns the number of accepted launches. */
int nm_launch_validation_accept_launches(nm_launch_validation_t *validation,
                                         const GPtrArray *launches);
