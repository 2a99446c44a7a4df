/* Reads input files and checks the permissions of configuration files. Every failure is
 * NM_ERROR_INPUT with a message that starts with the path. */
#pragma once

#include <glib.h>

/* Reads PATH, which may be a pipe. Fails as soon as more than MAX_KIB KiB have been read. */
GBytes *nm_file_read_contents(const char *path, size_t max_kib, GError **error);
/* Like nm_file_read_contents, but uses the cache FILES (see nm_config_source_t) and rejects a
 * world-writable file. */
GBytes *nm_file_read_config(GHashTable *files, const char *path, size_t max_kib, GError **error);

/* Returns CONTENTS as valid UTF-8, with a byte order mark replaced by spaces. */
char *nm_file_decode_utf8(const char *path, GBytes *contents, GError **error);

/* Resolves a relative PATH against the directory of BASE_FILE, or against the working directory if
 * BASE_FILE is NULL. */
char *nm_file_resolve_path(const char *base_file, const char *path);

/* Fails if PATH does not exist or is a world-writable regular file. */
bool nm_file_check_write_permissions(const char *path, GError **error);
/* Fails if PATH does not exist or is a world-readable or world-writable regular file. */
bool nm_file_check_secret_permissions(const char *path, GError **error);
