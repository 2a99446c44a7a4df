/* Reads a queue CSV file into a snapshot with pending jobs and no nodes. */
#pragma once

#include "shared/model/snapshot.h"

/* If any job id in the file is not a number, each job's id is its row number, and DISPLAY_IDS maps
 * that number to the original id. DISPLAY_IDS takes ownership of its string keys and values. */
nm_snapshot_t *nm_queue_file_read_jobs(const char *path, const nm_settings_t *settings,
                                       GHashTable *display_ids, GError **error);
