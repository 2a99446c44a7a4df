/* Per-instance checks that run independently of listings and passes: whether the node name is
 * published in DNS, whether a stopped machine is still usable, and whether a forced deletion is
 * due. */
#pragma once

#include "helper/reconciler/offer_observations.h"

typedef struct nm_instance_checks nm_instance_checks_t;

/* Free the result with g_free. */
nm_instance_checks_t *nm_instance_checks_new(nm_clock_t *clock, nm_journal_t *journal,
                                             const nm_offer_table_t *offers,
                                             nm_instance_store_t *instances,
                                             nm_offer_observations_t *observations);

void nm_instance_checks_check_instances(nm_instance_checks_t *checks);

/* ADDRESSES maps each published node name to its IP address. */
void nm_instance_checks_set_published_names(nm_instance_checks_t *checks, GHashTable *addresses);
/* True if the admission of MANAGED's node is blocked until its name is published in DNS. */
bool nm_instance_checks_is_dns_pending(const nm_instance_checks_t *checks,
                                       const nm_managed_instance_t *managed);
