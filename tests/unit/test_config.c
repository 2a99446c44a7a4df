/* Configuration behavior that the CLI tests cannot observe: exact parser results, launch templates
 * and loading from the file cache. */
#include "helper/base/files.h"
#include "helper/base/locale_number.h"
#include "helper/base/quantity.h"
#include "helper/config/config.h"
#include "tests/fixtures/reconciler_fixture.h"

#include <glib/gstdio.h>

#define SIZES "- {name: S, cpus: 2, memory: 8GB, price: 1}"

static GHashTable *create_file_cache(const char *conf, const char *sizes)
{
    GHashTable *files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    g_hash_table_insert(files, g_strdup("/none/nodemgr.conf"), g_bytes_new(conf, strlen(conf)));
    g_hash_table_insert(files, g_strdup("/none/sizes.yaml"), g_bytes_new(sizes, strlen(sizes)));
    return files;
}

static nm_config_t *load_valid_config(const char *conf, const char *sizes)
{
    g_autoptr(GHashTable) files = create_file_cache(conf, sizes);
    g_autoptr(GError) error = NULL;
    nm_config_source_t source = {.conf_path = "/none/nodemgr.conf", .files = files};
    nm_config_t *config = nm_config_load_source(&source, &error);
    assert_string_equal(error ? error->message : "", "");
    return config;
}

TEST(test_parse_mib_rounds_fraction_in_requested_direction)
{
    static const struct {
        const char *string;
        int64_t rounded_down, rounded_up;
    } cases[] = {
        {"512m", 512, 512}, {"16GB", 16384, 16384},    {"1.5TiB", 1572864, 1572864},
        {"1b", 0, 1},       {"1025 KiB", 1, 2},        {"0.1g", 102, 103},
        {"0", 0, 0},        {"1pb", 1 << 30, 1 << 30},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t rounded_down, rounded_up;
        assert_true(nm_quantity_parse_mib(cases[i].string, NM_ROUND_DOWN, &rounded_down, NULL));
        assert_true(nm_quantity_parse_mib(cases[i].string, NM_ROUND_UP, &rounded_up, NULL));
        assert_int_equal(rounded_down, cases[i].rounded_down);
        assert_int_equal(rounded_up, cases[i].rounded_up);
    }
}

TEST(test_parse_seconds_requires_unit_on_each_term)
{
    static const struct {
        const char *string;
        double seconds; /* expected duration, or -1 if the input is rejected */
    } cases[] = {
        {"90s", 90},  {"5min", 300}, {"2H", 7200},  {"1d", 86400}, {"1h 30m", 5400}, {"250ms", .25},
        {"1h30", -1}, {"10:00", -1}, {"1h-5m", -1}, {"infs", -1},  {"", -1},         {"99999d", -1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double seconds;
        bool valid = nm_quantity_parse_seconds(cases[i].string, &seconds, NULL);
        assert_float_equal(valid ? seconds : -1, cases[i].seconds, 1e-6);
    }
}

TEST(test_locale_parse_number_returns_value_for_each_decimal_mark)
{
    static const struct {
        const char *string;
        char detected_mark, decimal_mark;
        double number; /* expected value, or -1 if the input is rejected */
    } cases[] = {
        {"1,234", 0, 0, -1},        {"1,234", 0, '.', 1234},       {"1,234", 0, ',', 1.234},
        {"0,085", ',', '.', -1},    {"1.234,5", ',', ',', 1234.5}, {"1,234,567", '.', '.', 1234567},
        {"12,34", ',', '.', -1},    {"1 234", 0, 0, 1234},         {"0,5 €", ',', ',', 0.5},
        {"1234.567", '.', ',', -1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double number;
        bool valid = nm_locale_parse_number(cases[i].string, cases[i].decimal_mark, &number, NULL);
        assert_float_equal(valid ? number : -1, cases[i].number, 1e-6);
        assert_int_equal(nm_locale_detect_decimal_mark(cases[i].string), cases[i].detected_mark);
    }
}

TEST(test_config_load_populates_settings_from_valid_conf)
{
    g_autoptr(nm_config_t) config = load_valid_config(
        "cluster = \"c\"; prefix = \"p\"; state_dir = \"state\"; slurm_user = \"u\";conf_server = "
        "\"h:1\"; hosts_file = \"/hosts\"; packing = false; max_price_factor = 2;limits = { "
        "max_nodes = 1; max_price_per_hour = 0.3; max_job_price_per_hour = 3;           "
        "max_job_nodes = 4; budget = \"5/month\"; };timeouts = { boot = \"6s\"; drain = \"7s\"; "
        "admit_wait = \"8s\"; orphan = \"9s\"; };backoff = { capacity = \"10s\"; refusal = "
        "\"11s\"; breaker = \"12s\";            breaker_failures = 13; };partitions = { q = { "
        "burst_after = \"14s\"; burst_accounts = [\"a\"]; }; };providers = { local = {}; };",
        SIZES);
    const nm_settings_t *settings = config->settings;
    const nm_partition_policy_t *partition = nm_settings_find_partition(settings, "q");
    g_autofree char *strings =
        g_strjoin(" ", config->cluster, settings->prefix, config->state_dir, config->slurm_user,
                  config->conf_server, config->hosts_file, partition->burst_accounts[0], NULL);
    assert_string_equal(strings, "c p /none/state u h:1 /hosts a");
    assert_false(settings->packing);
    assert_int_equal(settings->max_price, 300000);
    const nm_budget_t *budget = nm_budgets_find_entry(settings->budgets, NM_SCOPE_FLEET, NULL);
    assert_int_equal(budget->period, NM_PERIOD_MONTH);
    const int64_t numeric_settings[] = {
        settings->max_nodes,
        settings->max_price_factor,
        settings->max_job_price / NM_MONEY_UNIT,
        settings->max_job_nodes,
        budget->amount / NM_MONEY_UNIT,
        settings->boot_timeout_s,
        settings->drain_timeout_s,
        settings->admit_wait_s,
        config->orphan_timeout_s,
        config->capacity_backoff_s,
        config->job_backoff_s,
        config->breaker_backoff_s,
        config->breaker_failures,
        partition->burst_after_s,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(numeric_settings); i++)
        assert_int_equal(numeric_settings[i], i + 1);
}

TEST(test_config_load_prefers_size_options_to_provider_options)
{
    g_autoptr(nm_config_t) config = load_valid_config(
        "providers = { local = { image = \"old\"; boot_delay = \"1.5s\"; }; };",
        "- name: S\n  cpus: 2\n  memory: 8GB\n  price: 1\n  image: new\n  ready: 'true'\n"
        "  bootstrap: |\n    if true; then\n      echo a, b\n    fi\n");
    const nm_launch_template_t *launch_template =
        g_hash_table_lookup(config->launch_templates, "S");
    const nm_provider_config_t *provider = config->providers->pdata[0];
    assert_string_equal(json_object_to_json_string(launch_template->options),
                        "{ \"image\": \"new\", \"boot_delay\": 1.5 }");
    assert_string_equal(json_object_get_string(json_object_object_get(provider->options, "image")),
                        "old");
    assert_int_equal(g_strv_length(launch_template->bootstrap), 3);
    assert_string_equal(launch_template->bootstrap[1], "  echo a, b");
    assert_string_equal(launch_template->ready, "true");
}

TEST(test_secret_file_check_rejects_world_readable_file)
{
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    g_chmod(path, 0640);
    bool is_accepted = nm_file_check_secret_permissions(path, NULL);
    g_chmod(path, 0644);
    g_autoptr(GError) error = NULL;
    nm_file_check_secret_permissions(path, &error);
    g_unlink(path);
    assert_true(is_accepted);
    assert_true(g_str_has_suffix(error->message, "is world-readable; run chmod o-r on it"));
}

/* A changed digest or offer id retires every running node, so both are fixed across releases. */
TEST(test_config_load_keeps_recorded_offer_id_and_digest_for_same_size)
{
    g_autoptr(nm_config_t) config = load_valid_config(
        "providers = { local = { image = \"v1\"; }; };",
        "- {name: G, cpus: 8, memory: 32GB, disk: 50GB, price: 1, gpus: [a10g:1, l4:2],\n"
        "   gres: {fpga: 2}, features: [nvme, avx], arch: x86_64, partitions: [b, a],\n"
        "   bootstrap: [mount -a, sync], ready: test -d /home,\n"
        "   ordered: [{type: g5, spot: true}, {}, {}]}\n");
    g_autoptr(GString) actual = g_string_new(NULL);
    NM_EACH (const nm_offer_t, offer, config->settings->offers)
        g_string_append_printf(actual, "%s=%s ", offer->id, offer->digest);
    assert_string_equal(
        actual->str,
        "G.g5.a10g.spot=97a4ba7950c4d073 G.g5.l4.spot=4ea4022abe799f73 G.a10g=637102729560a6ee "
        "G.l4=97b4e916adc52a4e G.a10g.2=637102729560a6ee G.l4.2=97b4e916adc52a4e ");
}

TEST(test_min_usage_counts_each_size_once_and_saturates_price)
{
    g_autoptr(GString) sizes =
        g_string_new("defaults: {cpus: 2, memory: 8GB, min: 1000000, price: 1000000}\nsizes:\n");
    for (int i = 0; i < 10; i++)
        g_string_append_printf(sizes, "- {name: S%d, any_of: [{spot: true}, {}]}\n", i);
    g_autoptr(nm_config_t) config = load_valid_config("providers = { local = {}; };", sizes->str);
    g_autoptr(nm_fleet_usage_t) usage = nm_config_compute_min_usage(config->settings);
    assert_int_equal(usage->node_count, 10'000'000);
    assert_int_equal(usage->price, G_MAXINT64);
}

/* A full disk or a read during a write yields a truncated file. Every prefix of `conf` and of
 * `sizes` must either load all offers or fail with a source location. */
TEST(test_load_config_rejects_truncated_files)
{
    const char *conf = "limits = { max_nodes = 3; };\nproviders = { local = {}; };\n";
    const char *sizes = "defaults: &d {idle: {after: 5m}}\nsizes:\n  - {<<: *d, name: S, cpus: 2, "
                        "memory: 8GB, gpus: [a:1, b:2], ordered: [{price: 1}]}\n";
    for (size_t length = 0; length < strlen(conf) + strlen(sizes) - 2; length++) {
        bool truncates_conf = length < strlen(conf) - 2;
        g_autofree char *truncated = truncates_conf ? g_strndup(conf, length)
                                                    : g_strndup(sizes, length - (strlen(conf) - 2));
        g_autoptr(GHashTable) files = create_file_cache(truncates_conf ? truncated : conf,
                                                        truncates_conf ? sizes : truncated);
        nm_config_source_t source = {.conf_path = "/none/nodemgr.conf", .files = files};
        g_autoptr(GError) error = NULL;
        g_autoptr(nm_config_t) config = nm_config_load_source(&source, &error);
        assert_true(config ? config->settings->offers->len == 2
                           : nm_regex_is_full_match("/none/[a-z.]+:\\d+: .+", error->message));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parse_mib_rounds_fraction_in_requested_direction),
        cmocka_unit_test(test_parse_seconds_requires_unit_on_each_term),
        cmocka_unit_test(test_locale_parse_number_returns_value_for_each_decimal_mark),
        cmocka_unit_test(test_config_load_populates_settings_from_valid_conf),
        cmocka_unit_test(test_config_load_prefers_size_options_to_provider_options),
        cmocka_unit_test(test_secret_file_check_rejects_world_readable_file),
        cmocka_unit_test(test_config_load_keeps_recorded_offer_id_and_digest_for_same_size),
        cmocka_unit_test(test_min_usage_counts_each_size_once_and_saturates_price),
        cmocka_unit_test(test_load_config_rejects_truncated_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
