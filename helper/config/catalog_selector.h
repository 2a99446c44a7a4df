/* Selects the catalog rows that match an entry of the sizes file. */
#pragma once

#include "helper/config/catalog.h"
#include "helper/config/size_spec.h"

/* Returns the elements of ROWS that SPEC selects; ROWS must outlive the result. Counts each
 * excluded row in EXCLUSION_COUNTS, indexed by nm_exclusion_reason_t. Fails if no row is selected.
 * Unless MIXED_ARCH, all returned rows have the same architecture. */
GPtrArray *nm_catalog_select_rows(const nm_size_spec_t *spec, const GPtrArray *rows,
                                  bool mixed_arch, int *exclusion_counts, GError **error);

/* Returns a summary such as "2 burstable or sharing a core, 1 without a price", or "" if all counts
 * are 0. */
char *nm_catalog_format_exclusions(const int *exclusion_counts);
