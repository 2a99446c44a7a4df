#include "tests/fuzz/target.h"

#include "helper/base/files.h"
#include "helper/base/quantity.h"
#include "helper/simulate/simulation.h"
#include "shared/base/containers.h"
#include "shared/base/error.h"

static const char default_sizes[] =
    "sizes:\n"
    "- {name: S, cpus: 2, memory: 8GB, price: 0.10, features: [a], zones: [x, y]}\n"
    "- {name: M, cpus: 8, memory: 32GB, disk: 50GB, price: 0.36, features: [a, b]}\n"
    "- {name: L, cpus: 32, memory: 128GB, price: 1.40, features: [c], partitions: [cloud, big]}\n"
    "- {name: G, cpus: 8, memory: 32GB, gpus: 'a100:2', price: 1.00, max: 3}\n";

/* Makes a failed GLib precondition fatal, so that libFuzzer reports it. */
int LLVMFuzzerInitialize([[maybe_unused]] int *argc, [[maybe_unused]] char ***argv)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    return 0;
}

/* The following functions replace the originals through the linker's --wrap option. */

GBytes *__wrap_nm_file_read_config(GHashTable *files, const char *path,
                                   [[maybe_unused]] size_t max_kib, GError **error)
{
    GBytes *contents = g_hash_table_lookup(files, g_str_has_suffix(path, ".csv") ? ".csv" : path);
    if (!contents)
        nm_quantity_set_input_error(error, "%s: cannot be read", path);
    return contents ? g_bytes_ref(contents) : NULL;
}

bool __wrap_nm_file_check_write_permissions([[maybe_unused]] const char *path, GError **)
{
    return true;
}

bool __wrap_nm_file_check_secret_permissions([[maybe_unused]] const char *path, GError **)
{
    return true;
}

/* GLib's intern table leaks by design when it grows, which LeakSanitizer would report. */
FUZZ_EXPORT const char *__wrap_g_intern_string(const char *text)
{
    static GStringChunk *strings;
    strings = strings ? strings : g_string_chunk_new(4096);
    return text ? g_string_chunk_insert_const(strings, text) : NULL;
}

static void add_file(GHashTable *files, const char *path, const char *text)
{
    if (text)
        g_hash_table_insert(files, (char *)path, g_bytes_new(text, strlen(text)));
}

nm_config_t *fuzz_load_config(const char *conf, const char *sizes, const char *catalog,
                              char **overrides)
{
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_bytes_unref);
    add_file(files, FUZZ_CONF, conf);
    add_file(files, FUZZ_SIZES, sizes ? sizes : default_sizes);
    add_file(files, ".csv", catalog);
    nm_config_source_t source = {.conf_path = conf ? FUZZ_CONF : NULL,
                                 .sizes_path = FUZZ_SIZES,
                                 .overrides = overrides,
                                 .files = files};
    GError *error = NULL;
    nm_config_t *config = nm_config_load_source(&source, &error);
    fuzz_check_rejection(config, &error);
    return config;
}

void fuzz_check_rejection(bool accepted, GError **error)
{
    g_assert_true(accepted ? !*error : g_error_matches(*error, NM_ERROR, NM_ERROR_INPUT));
    g_clear_error(error);
}

void fuzz_simulate_config(const nm_config_t *config)
{
    /* Skip a configuration with over 50 offers or a `min` above 50, which would time out. */
    NM_EACH (const nm_offer_t, offer, config->settings->offers)
        if (offer->min > 50 || config->settings->offers->len > 50)
            return;
    g_autoptr(nm_simulation_t) simulation = nm_simulation_new(config, 1);
    simulation->cloud->driver.list_interval_s = 20;
    nm_simulation_start_helper(simulation, NULL, NULL);
    nm_slurm_model_submit_job(simulation->slurm,
                              &(nm_trace_job_t){.cpus = 1, .memory_mib = 500, .runtime_s = 5});
    nm_slurm_model_submit_job(simulation->slurm,
                              &(nm_trace_job_t){.cpus = 2, .node_count = 2, .time_limit_s = 9});
    nm_simulation_run_events_until(simulation, simulation->now_s + 100);
}
