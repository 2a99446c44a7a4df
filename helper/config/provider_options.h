/* Validates a provider's options against its driver's option table, and converts them to the JSON
 * that the driver reads. */
#pragma once

#include "helper/base/value.h"
#include "helper/providers/provider.h"

/* Returns DRIVER's option NAME, or NULL. Also finds the options common to all drivers: `disk`,
 * `disk_price` and `reservation_ends`. */
const nm_option_t *nm_provider_options_find_option(const nm_driver_t *driver, const char *name);
/* Appends the option names to NAMES. If PER_SIZE, appends only options that a size may override. */
void nm_provider_options_list_names(const nm_driver_t *driver, bool per_size, GPtrArray *names);

bool nm_provider_options_read_value(const nm_option_t *option, const nm_value_t *value,
                                    json_object *options, GError **error);

/* Returns the name of the first required option that OPTIONS lacks, or NULL. Checks only the
 * options of DRIVER whose `per_size` equals PER_SIZE. */
const char *nm_provider_options_find_missing_option(const nm_driver_t *driver, json_object *options,
                                                    bool per_size);

/* Sets OFFER's zones, disk size, disk price and reservation end from OPTIONS. offer->price must
 * already be set, because the disk price is added to it. */
void nm_provider_options_configure_offer(const nm_driver_t *driver, json_object *options,
                                         nm_offer_t *offer);
