#include "helper/base/files.h"

#include "helper/base/quantity.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

GBytes *nm_file_read_contents(const char *path, size_t max_kib, GError **error)
{
    g_autoptr(FILE) file = fopen(path, "re");
    g_autoptr(GByteArray) contents = g_byte_array_new();
    while (file && !feof(file) && !ferror(file) && contents->len <= max_kib * 1024) {
        guint8 chunk[16384];
        g_byte_array_append(contents, chunk, fread(chunk, 1, sizeof chunk, file));
    }
    if (!file || ferror(file))
        nm_quantity_set_input_error(error, "%s: cannot be read: %s", path, g_strerror(errno));
    else if (contents->len > max_kib * 1024)
        nm_quantity_set_input_error(error, "%s: is larger than the limit of %zu KiB", path,
                                    max_kib);
    else
        return g_byte_array_free_to_bytes(g_steal_pointer(&contents));
    return NULL;
}

GBytes *nm_file_read_config(GHashTable *files, const char *path, size_t max_kib, GError **error)
{
    GBytes *cached = files ? g_hash_table_lookup(files, path) : NULL;
    if (cached)
        return g_bytes_ref(cached);
    g_autoptr(GBytes) contents = nm_file_read_contents(path, max_kib, error);
    if (contents && files)
        g_hash_table_insert(files, g_strdup(path), g_bytes_ref(contents));
    return contents && nm_file_check_write_permissions(path, error) ? g_steal_pointer(&contents)
                                                                    : NULL;
}

char *nm_file_decode_utf8(const char *path, GBytes *contents, GError **error)
{
    size_t length;
    const char *bytes = g_bytes_get_data(contents, &length);
    if (length && memchr(bytes, '\0', length)) {
        nm_quantity_set_input_error(error, "%s:1: is binary or UTF-16; save it as UTF-8 text",
                                    path);
        return NULL;
    }
    char *string = g_utf8_make_valid(length ? bytes : "", length);
    if (g_str_has_prefix(string, BYTE_ORDER_MARK))
        memset(string, ' ', strlen(BYTE_ORDER_MARK));
    return string;
}

char *nm_file_resolve_path(const char *base_file, const char *path)
{
    if (!base_file || g_path_is_absolute(path) || !strchr(base_file, '/'))
        return g_strdup(path);
    g_autofree char *directory = g_path_get_dirname(base_file);
    return g_build_filename(directory, path, NULL);
}

static bool reject_world_access(const char *path, mode_t bit, const char *access_name,
                                GError **error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return nm_quantity_set_input_error(error, "%s: %s", path, g_strerror(errno));
    if (S_ISREG(status.st_mode) && (status.st_mode & bit))
        return nm_quantity_set_input_error(error, "%s: is world-%s; run chmod o-%c on it", path,
                                           access_name, access_name[0]);
    return true;
}

bool nm_file_check_write_permissions(const char *path, GError **error)
{
    return reject_world_access(path, S_IWOTH, "writable", error);
}

bool nm_file_check_secret_permissions(const char *path, GError **error)
{
    return reject_world_access(path, S_IROTH, "readable", error) &&
           nm_file_check_write_permissions(path, error);
}
