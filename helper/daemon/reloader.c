#include "helper/daemon/reloader.h"

#include <gio/gio.h>
#include <sys/stat.h>

#include "helper/daemon/log.h"

/* Polling detects changes that inotify does not: a replaced symbolic link, and an edit over NFS. */
constexpr int POLL_MS = 400;
/* An invalid configuration is reloaded once per this many polls even if no polled file changed,
 * because the correction may be in a file that the failed load did not read. */
constexpr int POLLS_BETWEEN_RETRIES = 5;

struct nm_reloader {
    nm_config_source_t source;
    char *copy_path;
    nm_reloaded_f on_reloaded;
    void *data;

    guint timer;
    int poll_count;
    char *loaded_fingerprint;
    char *polled_fingerprint;
    char *error;
};

static GHashTable *file_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

/* Returns a string that changes whenever one of FILES is written or replaced. */
static char *compute_fingerprint(GHashTable *files)
{
    GString *fingerprint = g_string_new(NULL);
    GHashTableIter iterator;
    void *path;
    g_hash_table_iter_init(&iterator, files);
    while (g_hash_table_iter_next(&iterator, &path, NULL)) {
        struct stat info = {};
        stat(path, &info);
        g_string_append_printf(fingerprint, "%ju %jd %jd.%ld;", (uintmax_t)info.st_ino,
                               (intmax_t)info.st_size, (intmax_t)info.st_ctim.tv_sec,
                               info.st_ctim.tv_nsec);
    }
    return g_string_free(fingerprint, false);
}

static void serialize_config_file(void *path, void *bytes, void *builder)
{
    g_variant_builder_add(builder, "(^ay@ay)", path,
                          g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, bytes, true));
}

static void save_last_valid_config(const nm_reloader_t *reloader)
{
    g_autoptr(GVariantBuilder) builder = g_variant_builder_new(G_VARIANT_TYPE("a(ayay)"));
    g_hash_table_foreach(reloader->source.files, serialize_config_file, builder);
    g_autoptr(GVariant) copy = g_variant_ref_sink(g_variant_builder_end(builder));
    g_autoptr(GFile) file = g_file_new_for_path(reloader->copy_path);
    g_autoptr(GError) error = NULL;
    if (g_variant_get_size(copy) &&
        !g_file_replace_contents(file, g_variant_get_data(copy), g_variant_get_size(copy), NULL,
                                 false, G_FILE_CREATE_PRIVATE, NULL, NULL, &error))
        nm_log_write_message("cannot store a copy of the valid configuration: %s", error->message);
}

static nm_config_t *load_last_valid_config(const nm_reloader_t *reloader)
{
    char *contents;
    gsize length;
    if (!g_file_get_contents(reloader->copy_path, &contents, &length, NULL))
        return NULL;
    g_autoptr(GVariant) copy = g_variant_ref_sink(g_variant_new_from_data(
        G_VARIANT_TYPE("a(ayay)"), contents, length, false, g_free, contents));
    g_autoptr(GHashTable) files = file_table_new();
    GVariantIter iterator;
    char *path;
    GVariant *bytes;
    g_variant_iter_init(&iterator, copy);
    while (g_variant_iter_next(&iterator, "(^ay@ay)", &path, &bytes)) {
        g_hash_table_insert(files, path, g_variant_get_data_as_bytes(bytes));
        g_variant_unref(bytes);
    }
    nm_config_source_t source = reloader->source;
    source.files = files;
    source.replay = true;
    return nm_config_load_source(&source, NULL);
}

void nm_reloader_reload_config(nm_reloader_t *reloader)
{
    /* Compute the fingerprint first, so that an edit during the load triggers another reload. */
    g_free(reloader->loaded_fingerprint);
    reloader->loaded_fingerprint = compute_fingerprint(reloader->source.files);
    g_hash_table_remove_all(reloader->source.files);
    g_autoptr(GError) error = NULL;
    nm_config_t *config = nm_config_load_source(&reloader->source, &error);
    if (!config && g_strcmp0(error->message, reloader->error) != 0)
        nm_log_write_message(
            "the configuration is invalid, and the last valid one stays active: %s",
            error->message);
    g_free(reloader->error);
    reloader->error = config ? NULL : g_strdup(error->message);
    if (config) {
        save_last_valid_config(reloader);
        reloader->on_reloaded(config, reloader->data);
    }
}

/* Reloads only after the files have been unchanged for POLL_MS, because a partly written file can
 * be valid but lack sizes. */
static gboolean on_poll(void *data)
{
    nm_reloader_t *reloader = data;
    g_autofree char *previous_fingerprint = g_steal_pointer(&reloader->polled_fingerprint);
    reloader->polled_fingerprint = compute_fingerprint(reloader->source.files);
    bool retry = reloader->error && ++reloader->poll_count % POLLS_BETWEEN_RETRIES == 0;
    if (!g_strcmp0(previous_fingerprint, reloader->polled_fingerprint) &&
        (retry || !g_str_equal(previous_fingerprint, reloader->loaded_fingerprint)))
        nm_reloader_reload_config(reloader);
    return G_SOURCE_CONTINUE;
}

nm_reloader_t *nm_reloader_new(const nm_config_source_t *source, const char *copy_path,
                               nm_reloaded_f on_reloaded, void *data)
{
    nm_reloader_t *reloader = g_new0(nm_reloader_t, 1);
    reloader->source = *source;
    reloader->source.files = file_table_new();
    reloader->copy_path = g_strdup(copy_path);
    reloader->on_reloaded = on_reloaded;
    reloader->data = data;
    /* This first load only fills source.files, from which the fingerprint is computed. */
    nm_config_free(nm_config_load_source(&reloader->source, NULL));
    nm_reloader_reload_config(reloader);
    nm_config_t *last_good = reloader->error ? load_last_valid_config(reloader) : NULL;
    if (last_good)
        on_reloaded(last_good, data);
    reloader->timer = g_timeout_add(POLL_MS, on_poll, reloader);
    return reloader;
}

void nm_reloader_free(nm_reloader_t *reloader)
{
    if (!reloader)
        return;
    g_source_remove(reloader->timer);
    g_hash_table_unref(reloader->source.files);
    g_free(reloader->copy_path);
    g_free(reloader->loaded_fingerprint);
    g_free(reloader->polled_fingerprint);
    g_free(reloader->error);
    g_free(reloader);
}

const char *nm_reloader_get_error(const nm_reloader_t *reloader)
{
    return reloader->error;
}
