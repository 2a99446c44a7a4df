/* The site's Slurm installation as configured on disk: slurm.conf with its included files, and the
 * installed version. Reading it does not need a running controller. */
#pragma once

#include "shared/base/schema.h"

/* A KEY=VALUE setting, or a line that defines a node, a node set or a partition. */
typedef struct {
    char *key; /* the key, in its original letter case */
    char *value;
    char *location; /* source location, as FILE:LINE */
    /* For a node, node set or partition, the KEY=VALUE pairs after the first, verbatim. */
    GStrv fields;
    GStrv defaults; /* fields from preceding DEFAULT lines with the same key */
} nm_statement_t;
NM_DECLARE_SCHEMA(statement)

typedef struct {
    char *path;
    GPtrArray *statements;
    int64_t version;           /* Slurm version, encoded by NM_SLURM_VERSION */
    char *plugin_dirs;         /* PluginDir, or Slurm's default */
    int64_t static_node_count; /* nodes defined in slurm.conf */
} nm_site_t;
NM_DECLARE_SCHEMA(site)

/* Reads $SLURM_CONF, or /etc/slurm/slurm.conf. */
nm_site_t *nm_site_read_slurm_conf(GError **error);

/* The next three functions match KEY case-insensitively, and return the last match, or NULL if
 * there is none. If NAME is not NULL, the statement's value must equal NAME. */
const nm_statement_t *nm_site_find_statement(const nm_site_t *site, const char *key,
                                             const char *name);
const char *nm_site_get_setting(const nm_site_t *site, const char *key);
const char *nm_statement_get_field(const nm_statement_t *statement, const char *key);

/* Replaces the field KEY of STATEMENT, or appends it. */
void nm_statement_set_field(nm_statement_t *statement, const char *key, const char *value);

/* Returns true if STATEMENT has KEY and its value is not DEFAULT. */
bool nm_statement_has_key(const nm_statement_t *statement, const char *key);

/* Returns SlurmUser, or "root" if it is not set. */
const char *nm_site_get_slurm_user(const nm_site_t *site);
