/* Fuzzes sizes.yaml. The input after the first form feed is the catalog that sizes.yaml refers to.
 */
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *sizes = g_strndup((const char *)data, size);
    char *catalog = strchr(sizes, '\f');
    if (catalog)
        *catalog++ = '\0';
    g_autoptr(nm_config_t) config = fuzz_load_config(NULL, sizes, catalog, NULL);
    if (config)
        fuzz_simulate_config(config);
    return 0;
}
