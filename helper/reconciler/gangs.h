/* A gang is the set of instances of one multi-node launch, which succeeds or fails atomically. */
#pragma once

#include "helper/reconciler/instance_store.h"

/* Returns 1 if GANG is NULL. */
int64_t nm_gang_count_members(const nm_instance_store_t *instances, const char *gang);

/* Sets the zone to ZONE and sets zone_pinned for each member of GANG that is not yet pinned. */
void nm_gang_pin_zone(nm_instance_store_t *instances, const char *gang, const char *zone);

/* Cancels the queued members of GANG, which may be NULL. The other members may have joined Slurm,
 * so deletion is requested for each that is neither admitted nor lost. */
void nm_gang_fail_members(nm_instance_store_t *instances, const char *gang, const char *reason);

/* Deletes MANAGED, which must have no machine and no create operation, and calls
 * nm_gang_fail_members for its gang. */
void nm_gang_cancel_launch(nm_instance_store_t *instances, nm_managed_instance_t *managed,
                           const char *reason);
