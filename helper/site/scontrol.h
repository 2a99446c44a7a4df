/* Queries Slurm by running scontrol, because the helper does not link libslurm. */
#pragma once

#include <glib.h>

/* Runs `scontrol --oneliner` with up to three arguments, and returns its output. ENTITY and NAME
 * may be NULL. */
char *nm_scontrol_run_command(const char *command, const char *entity, const char *name,
                              GError **error);

/* Returns the names in HOSTLIST, or an empty vector if HOSTLIST is invalid. */
GStrv nm_scontrol_expand_hostlist(const char *hostlist);

/* Returns true if a controller responds to `scontrol ping`. If none responds, blocks for several
 * seconds until scontrol times out. */
bool nm_scontrol_ping_controller(GError **error);

/* Returns the default plugin directory that Slurm was built with. */
char *nm_scontrol_find_plugin_dir(GError **error);

/* Returns the first capture group of PATTERN in OUTPUT, or NULL. */
char *nm_regex_extract_group(const char *output, const char *pattern);

/* Encodes a Slurm version as one integer, in the format of SLURM_VERSION_NUMBER. */
#define NM_SLURM_VERSION(major, minor, micro) ((major) << 16 | (minor) << 8 | (micro))
int nm_scontrol_parse_slurm_version(const char *string); /* the first version in STRING, or 0 */
char *nm_scontrol_format_slurm_version(int version);
