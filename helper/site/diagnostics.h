/* Checks slurm.conf against nodemgr's configuration. `nodemgr setup` prints the suggested lines,
 * and `nodemgr doctor` prints the findings. */
#pragma once

#include "helper/config/config.h"
#include "helper/site/findings.h"
#include "helper/site/site.h"

/* These functions add a finding only for a setting that should change. Suggested lines preserve the
 * site's existing values. */
void nm_site_check_settings(const nm_site_t *site, const nm_config_t *config, GPtrArray *findings);
void nm_site_check_nodes(const nm_site_t *site, const nm_config_t *config, GPtrArray *findings);
void nm_site_check_partitions(const nm_site_t *site, const nm_config_t *config,
                              GPtrArray *findings);

/* Returns true if a partition with a budget or burst_accounts contains a node that slurm.conf
 * defines. */
bool nm_site_has_nodes_under_access_policy(const nm_site_t *site, const nm_settings_t *settings);

/* Sets FINDING's remediation to replacing the statement EXISTING with the formatted line, or to
 * adding the line if EXISTING is NULL. */
void nm_finding_suggest_line(nm_finding_t *finding, const nm_statement_t *existing,
                             const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Upper bounds on the fleet's node and CPU counts under the fleet limits, or NM_UNLIMITED. */
int64_t nm_site_compute_max_fleet_nodes(const nm_settings_t *settings);
int64_t nm_site_compute_max_fleet_cpus(const nm_settings_t *settings);

/* Returns the number of placeholder nodes that MaxNodeCount must allow. A partition set is a
 * distinct `partitions` list among the offers; the result also covers SPARE_SET_COUNT sets that
 * later edits may add. */
int64_t nm_site_count_placeholder_nodes(const nm_settings_t *settings, int spare_set_count);
