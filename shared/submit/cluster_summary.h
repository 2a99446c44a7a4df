/* The subset of a snapshot that the submit filter needs. It grows with the number of node profiles
 * and partitions, not with the number of nodes or jobs, and it rarely changes. */
#pragma once

#include "shared/model/snapshot.h"

/* Summarizes all nodes that have the same node profile. */
typedef struct {
    nm_node_t node;          /* the name and profile attributes of the first such node */
    int64_t unmanaged_count; /* number of nodes with this profile that are unmanaged */
} nm_node_summary_t;
NM_DECLARE_SCHEMA(node_summary)

typedef struct {
    GPtrArray *node_summaries; /* excludes placeholder nodes */
    GPtrArray *partitions;
    bool memory_is_scheduled;
} nm_cluster_summary_t;
NM_DECLARE_SCHEMA(cluster_summary)

/* The result keeps no pointer to SNAPSHOT or SETTINGS. */
nm_cluster_summary_t *nm_snapshot_build_cluster_summary(const nm_snapshot_t *snapshot,
                                                        const nm_settings_t *settings);
