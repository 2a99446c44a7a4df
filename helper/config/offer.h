#pragma once

#include "helper/config/size_spec.h"

/* Returns the offer for ROW with SPEC's settings. Every field except the id is set. */
nm_offer_t *nm_size_spec_build_offer(const nm_size_spec_t *spec, const nm_catalog_row_t *row,
                                     GError **error);
