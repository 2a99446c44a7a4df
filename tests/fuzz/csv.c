/* Fuzzes the CSV reader. The input is parsed as a catalog, as a queue that is then planned, and as
 * a job trace in any format. */
#include <sys/mman.h>
#include <unistd.h>

#include "helper/commands/plan/queue_file.h"
#include "helper/config/catalog.h"
#include "helper/simulate/trace.h"
#include "shared/step/step.h"
#include "tests/fuzz/target.h"

static void plan_queue_file(const char *path, const nm_config_t *config)
{
    GError *error = NULL;
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(nm_snapshot_t) snapshot =
        nm_queue_file_read_jobs(path, config->settings, names, &error);
    fuzz_check_rejection(snapshot, &error);
    g_autoptr(nm_fleet_t) fleet = nm_fleet_new();
    if (snapshot)
        nm_actions_free(nm_step(snapshot, fleet, config->settings, 1700000000));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static nm_config_t *config;
    if (!config)
        config = fuzz_load_config(NULL, NULL, NULL, (char *[]){"limits.max_nodes=20", NULL});

    GError *error = NULL;
    g_autoptr(GBytes) contents = g_bytes_new(data, size);
    g_autoptr(GPtrArray) catalog_rows = nm_catalog_parse_csv("catalog.csv", contents, &error);
    fuzz_check_rejection(catalog_rows, &error);

    int fd = memfd_create("csv", 0);
    g_assert_cmpint(write(fd, data, size), ==, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    plan_queue_file(path, config);
    g_autoptr(nm_trace_t) trace = nm_trace_read_file(path, &error);
    fuzz_check_rejection(trace, &error);
    if (trace)
        nm_trace_fit_jobs_to_offers(trace, config->settings->offers);
    close(fd);
    return 0;
}
