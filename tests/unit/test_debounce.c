#include "plugin/worker/debounce.h"
#include "tests/fixtures/reconciler_fixture.h"

constexpr int64_t START_MS = 10000;

static int reset_debounce(void **)
{
    nm_debounce_clear_ended_burst(INT64_MAX);
    return 0;
}

TEST(test_debounce_allows_launches_without_events)
{
    assert_int_equal(nm_debounce_get_deadline_ms(), 0);
    assert_false(nm_debounce_should_defer_launches(START_MS, START_MS + 10));
    assert_false(nm_debounce_clear_ended_burst(START_MS));
}

TEST(test_debounce_defers_launches_during_burst)
{
    assert_true(nm_debounce_add_event(START_MS));
    assert_false(nm_debounce_add_event(START_MS + 100));
    assert_true(nm_debounce_should_defer_launches(START_MS + 200, START_MS + 210));
    assert_false(nm_debounce_clear_ended_burst(START_MS + 200));

    int64_t deadline_ms = nm_debounce_get_deadline_ms();
    assert_int_equal(deadline_ms, START_MS + 350);
    assert_false(nm_debounce_should_defer_launches(deadline_ms, deadline_ms + 10));
    assert_true(nm_debounce_clear_ended_burst(deadline_ms));
    assert_int_equal(nm_debounce_get_deadline_ms(), 0);
}

TEST(test_debounce_defers_pass_started_before_burst)
{
    nm_debounce_add_event(START_MS + 1);
    assert_true(nm_debounce_should_defer_launches(START_MS, START_MS + 10));
    assert_false(nm_debounce_clear_ended_burst(START_MS));
}

TEST(test_debounce_allows_launches_if_next_pass_exceeds_max_burst)
{
    nm_debounce_add_event(START_MS);
    assert_true(nm_debounce_should_defer_launches(START_MS, START_MS + 2000));
    assert_false(nm_debounce_should_defer_launches(START_MS, START_MS + 2001));
}

/* Simulates random events, at a mean interval of 1 to 600 ms, and random passes. Each pass takes
 * pass_ms and is followed by a cooldown. */
static void check_random_events(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int mean_interval_ms = g_rand_int_range(random, 1, 600),
        pass_ms = g_rand_int_range(random, 1, 50);
    int cooldown_ms = 4 * pass_ms;
    /* The times of the oldest event whose launches are still deferred and of the oldest event that
     * no pass has read; 0 if there is no such event. */
    int64_t oldest_deferred_ms = 0, oldest_unread_ms = 0;
    int64_t started_ms = 0, cooldown_end_ms = 0;
    for (int64_t now_ms = START_MS; now_ms < START_MS + 20000; now_ms++) {
        if (!g_rand_int_range(random, 0, mean_interval_ms)) {
            nm_debounce_add_event(now_ms);
            oldest_deferred_ms = oldest_deferred_ms ?: now_ms;
            oldest_unread_ms = oldest_unread_ms ?: now_ms;
        }
        int64_t deadline_ms = nm_debounce_get_deadline_ms();
        bool pass_requested =
            (deadline_ms && deadline_ms <= now_ms) || !g_rand_int_range(random, 0, 200);
        if (now_ms == started_ms + pass_ms) {
            if (!nm_debounce_should_defer_launches(started_ms, cooldown_end_ms))
                oldest_deferred_ms = oldest_unread_ms;
            nm_debounce_clear_ended_burst(started_ms);
        } else if (pass_requested && cooldown_end_ms <= now_ms) {
            started_ms = now_ms;
            cooldown_end_ms = now_ms + pass_ms + cooldown_ms;
            oldest_unread_ms = 0;
        }
        if (oldest_deferred_ms && now_ms > oldest_deferred_ms + NM_MAX_BURST_MS + pass_ms)
            fail_msg("seed %u: the event at %" PRId64 " ms is still deferred", seed,
                     oldest_deferred_ms);
    }
}

TEST(test_debounce_bounds_delay_for_random_events)
{
    for (guint32 seed = 1; seed <= 200; seed++) {
        check_random_events(seed);
        reset_debounce(NULL);
    }
}

#define DEBOUNCE_TEST(name) cmocka_unit_test_teardown(name, reset_debounce)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEBOUNCE_TEST(test_debounce_allows_launches_without_events),
        DEBOUNCE_TEST(test_debounce_defers_launches_during_burst),
        DEBOUNCE_TEST(test_debounce_defers_pass_started_before_burst),
        DEBOUNCE_TEST(test_debounce_allows_launches_if_next_pass_exceeds_max_burst),
        DEBOUNCE_TEST(test_debounce_bounds_delay_for_random_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
