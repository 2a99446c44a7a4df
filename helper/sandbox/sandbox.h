/* A temporary Slurm cluster. The C code isolates it and writes its files; start.sh starts it. */
#pragma once

#include "helper/config/config.h"

/* The directory for all of a sandbox's files, on the sandbox's private /run mount. */
#define NM_SANDBOX_DIR "/run/nodemgr-sandbox"
#define NM_SANDBOX_ADDRESS "10.200.0.1"
#define NM_SANDBOX_BACKUP_ADDRESS "10.200.0.2"

/* The command-line options. Paths are absolute or NULL; lists may be NULL. */
typedef struct {
    char *config_path;
    char *sizes_path;
    GStrv overrides;
    GStrv slurm_lines;
    GStrv slurm_files;
    gboolean accounting;
    gboolean backup;
    gboolean bootstrap;
    gboolean no_site_features;
    char **command;
} nm_sandbox_t;

/* Creates the namespaces, calls PREPARE in them, then runs ARGV there and returns its exit status.
 * All processes in the namespaces are killed when ARGV or the caller exits. After a setup failure,
 * this function returns in both the parent and the child process, and each must exit with the
 * returned status or report ERROR. */
int nm_sandbox_run_isolated_command(bool (*prepare)(const nm_sandbox_t *, GError **),
                                    const nm_sandbox_t *sandbox, char *const *argv, GError **error);

/* Writes the files in NM_SANDBOX_DIR, and sets the environment variables that refer to them. */
bool nm_sandbox_write_files(const nm_sandbox_t *sandbox, GError **error);

char *nm_sandbox_build_slurm_conf(const nm_sandbox_t *sandbox, const nm_config_t *config,
                                  GError **error);
