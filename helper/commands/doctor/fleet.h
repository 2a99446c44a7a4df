/* The `nodemgr doctor` checks of the helper, the providers and the fleet limits. */
#pragma once

#include "helper/api/api.h"
#include "helper/config/config.h"

/* Returns the helper's status, or NULL if the helper does not respond. If WAIT_FOR_PLUGIN, waits up
 * to STARTUP_TIMEOUT_S for the helper to receive the plugin's first request. */
nm_status_t *nm_doctor_check_helper(bool wait_for_plugin, GPtrArray *findings);

/* Adds a finding for each provider in CONFIG, with the result of the helper's latest list call,
 * which used the helper's credentials. If STATUS is NULL or has no result for a provider, lists
 * that provider's machines with the caller's credentials. */
void nm_doctor_check_providers(const nm_config_t *config, const nm_status_t *status,
                               GPtrArray *findings);

void nm_doctor_check_fleet_limits(const nm_config_t *config, GPtrArray *findings);

/* Fails unless the helper would currently be allowed to launch one machine of OFFER. */
bool nm_doctor_check_launch_preconditions(const nm_config_t *config, const nm_offer_t *offer,
                                          GError **error);
