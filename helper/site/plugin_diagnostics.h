/* Checks that slurmctld can load the plugin. slurmctld does not start if a plugin in
 * JobSubmitPlugins fails to load. */
#pragma once

#include "helper/site/findings.h"
#include "helper/site/site.h"

/* Appends one finding to FINDINGS and returns it. */
const nm_finding_t *nm_site_check_plugin(const nm_site_t *site, GPtrArray *findings);
