/* NODEMGR_FAULT_SEEDS=FIRST-LAST, or one seed, selects the runs. NODEMGR_FAULT_TRACE=1 prints every
 * event. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tests/faults/fault_simulation.h"

#ifdef __SANITIZE_ADDRESS__
#define DEFAULT_SEEDS "301-350"
#else
#define DEFAULT_SEEDS "1-300"
#endif

static void print_event_count(void *event_type, void *count, void *)
{
    print_message("%s: %zu\n", (char *)event_type, GPOINTER_TO_SIZE(count));
}

static size_t get_event_count(GHashTable *event_counts, const char *event_type)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(event_counts, event_type));
}

static void test_fault_simulation_keeps_invariants(void **)
{
    const char *seeds = g_getenv("NODEMGR_FAULT_SEEDS");
    char *rest;
    guint32 first = g_ascii_strtoull(seeds ? seeds : DEFAULT_SEEDS, &rest, 10);
    guint32 last = *rest ? g_ascii_strtoull(rest + 1, NULL, 10) : first;
    g_autoptr(GHashTable) event_counts = g_hash_table_new(g_str_hash, g_str_equal);
    int violation_count = 0;
    for (guint32 seed = first; seed <= last; seed++) {
        g_autofree char *event_digest = NULL;
        g_autofree char *violation = fault_run_simulate_seed(seed, event_counts, &event_digest);
        if (violation)
            print_message("%s\n", violation);
        violation_count += violation != NULL;
    }
    if (last - first >= 1000)
        g_hash_table_foreach(event_counts, print_event_count, NULL);
    assert_int_equal(violation_count, 0);

    /* Fail if the default seeds no longer exercise one of required_events. */
    const char *const required_events[] = {"helper crash",
                                           "plugin stall",
                                           "excess launches",
                                           "ledger lost",
                                           "outage",
                                           "spot loss",
                                           "adopt",
                                           "call start",
                                           "binding fleet budget",
                                           "binding account budget",
                                           "binding user budget",
                                           "blocked job on site node",
                                           "no-requeue job on cloud node"};
    for (size_t i = 0; !seeds && i < G_N_ELEMENTS(required_events); i++)
        if (!g_hash_table_contains(event_counts, required_events[i]))
            fail_msg("no run had \"%s\"", required_events[i]);
    /* Fail if 10% or more of the budget periods exceed their budget and pass only because of
     * exempt_cost, since frequent exemptions would hide overruns. */
    if (!seeds)
        assert_true(10 * get_event_count(event_counts, "budget period exempted") <
                    get_event_count(event_counts, "budget period"));
}

static void test_fault_simulation_repeats_event_digest_for_same_seed(void **)
{
    g_autoptr(GHashTable) event_counts = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint32 seed = 1; seed <= 5; seed++) {
        g_autofree char *first = NULL;
        g_autofree char *repeated = NULL;
        g_autofree char *other = NULL;
        g_free(fault_run_simulate_seed(seed, event_counts, &first));
        g_free(fault_run_simulate_seed(seed + 5, event_counts, &other));
        g_free(fault_run_simulate_seed(seed, event_counts, &repeated));
        assert_string_equal(first, repeated);
        assert_string_not_equal(first, other);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fault_simulation_keeps_invariants),
        cmocka_unit_test(test_fault_simulation_repeats_event_digest_for_same_seed),
    };
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    if (g_getenv("NODEMGR_FAULT_SEEDS"))
        cmocka_set_test_filter("*keeps_invariants");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
