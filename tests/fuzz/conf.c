/* Fuzzes nodemgr.conf. Each form feed starts a --set override, whose value is also passed to every
 * quantity parser. */
#include "helper/base/quantity.h"
#include "tests/fuzz/target.h"

static void parse_quantities(const char *string)
{
    GError *error = NULL;
    int64_t integer = 0;
    double real = 0;
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    fuzz_check_rejection(nm_quantity_parse_timestamp(string, utc, &(int64_t){}, &error), &error);
    fuzz_check_rejection(nm_quantity_parse_bool(string, &(bool){}, &error), &error);
    fuzz_check_rejection(nm_quantity_parse_mib(string, NM_ROUND_UP, &integer, &error), &error);
    g_assert_cmpint(integer, >=, 0);
    fuzz_check_rejection(nm_quantity_parse_money(string, &integer, &error), &error);
    g_assert_cmpint(integer, >=, 0);
    fuzz_check_rejection(nm_quantity_parse_seconds(string, &real, &error), &error);
    g_assert_true(real >= 0 && real < 1e18);
    g_autoptr(nm_gres_t) gpus = nm_quantity_parse_gpus(string, &error);
    fuzz_check_rejection(gpus, &error);
    g_autoptr(nm_gres_t) gres = nm_quantity_parse_gres(string, &error);
    fuzz_check_rejection(gres, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *string = g_strndup((const char *)data, size);
    g_auto(GStrv) parts = g_strsplit(string, "\f", 8);
    if (!*parts)
        return 0;
    for (char **override = parts + 1; *override; override++)
        parse_quantities(strchr(*override, '=') ? strchr(*override, '=') + 1 : *override);
    g_autoptr(nm_config_t) config =
        fuzz_load_config(**parts ? *parts : NULL, NULL, NULL, parts + 1);
    if (config)
        fuzz_simulate_config(config);
    return 0;
}

/* libconfig 1.5 leaks the last string that it read when it reports a syntax error. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libconfig.so";
}
