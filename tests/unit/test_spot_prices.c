/* Tests that offers and instances use the provider's current spot prices. */
#include "tests/fixtures/reconciler_fixture.h"

#define SIZES                                                                                      \
    "- {name: S, type: m1, cpus: 2, memory: 8GB, price: 0.03, spot: true, disk: 73GB,"             \
    " disk_price: 0.1}\n"                                                                          \
    "- {name: D, type: m1, cpus: 2, memory: 8GB, price: 0.10}\n"
#define DISK_PRICE CENTS(1)

/* The price request in flight. `callback` is NULL if no request is in flight. */
static struct {
    nm_provider_callback_f callback;
    void *data;
} pending_request;

static void record_price_request(nm_provider_t *, char *const *types,
                                 nm_provider_callback_f callback, void *data)
{
    assert_null(pending_request.callback);
    assert_string_equal(types[0], "m1");
    assert_null(types[1]);
    pending_request.callback = callback;
    pending_request.data = data;
}

static void send_price_response(reconciler_fixture_t *fixture, nm_money_t price,
                                const char *error_message)
{
    g_autoptr(GPtrArray) types = g_ptr_array_new();
    g_autoptr(GError) error =
        error_message ? g_error_new_literal(NM_CLOUD_ERROR, NM_CLOUD_THROTTLED, error_message)
                      : NULL;
    nm_machine_type_t type = {.name = "m1", .spot_price = price};
    g_ptr_array_add(types, &type);
    nm_provider_callback_f callback = pending_request.callback;
    pending_request.callback = NULL;
    assert_non_null(callback);
    callback(types, error, pending_request.data);
    fixture_run_reconciler_until_idle(fixture);
}

static reconciler_fixture_t *create_spot_fixture(const char *settings)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(SIZES, settings);
    fixture->cloud->driver.get_spot_prices = record_price_request;
    fixture->cloud->driver.currency = "USD";
    fixture_crash_reconciler(fixture);
    fixture_start_reconciler(fixture);
    fixture_run_reconciler_until_idle(fixture);
    return fixture;
}

static nm_money_t get_offer_price(reconciler_fixture_t *fixture, const char *offer)
{
    return nm_settings_find_offer(nm_reconciler_get_settings(fixture->reconciler), offer)->price;
}

TEST(test_reconciler_updates_offer_and_instance_prices_on_spot_price_change)
{
    g_autoptr(reconciler_fixture_t) fixture = create_spot_fixture("");
    send_price_response(fixture, CENTS(5), NULL);
    assert_int_equal(fixture_launch_instances(fixture, "S.spot", 1, NULL), 1);
    fixture_advance_time(fixture, 800);
    assert_null(pending_request.callback);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, CENTS(5) + DISK_PRICE);

    fixture_advance_time(fixture, 120);
    send_price_response(fixture, CENTS(7), NULL);
    assert_int_equal(fixture_get_instance(fixture, 0)->price, CENTS(7) + DISK_PRICE);
    assert_false(fixture_get_instance(fixture, 0)->outdated);
    assert_int_equal(get_offer_price(fixture, "D"), CENTS(10));

    fixture_set_config(fixture, SIZES, "limits.max_nodes=9");
    fixture_advance_time(fixture, 5);
    assert_int_equal(get_offer_price(fixture, "S.spot"), CENTS(7) + DISK_PRICE);
    send_price_response(fixture, CENTS(7), NULL);
}

TEST(test_reconciler_checks_price_limit_against_spot_price_on_first_launch)
{
    g_autoptr(reconciler_fixture_t) fixture = create_spot_fixture("limits.max_price_per_hour=0.20");
    fixture_launch_instances(fixture, "S.spot", 5, NULL);
    fixture_advance_time(fixture, 2);
    assert_int_equal(fixture->cloud->created_vm_count, 0);
    send_price_response(fixture, CENTS(9), NULL);
    fixture_launch_instances(fixture, "S.spot", 5, NULL);
    fixture_advance_time(fixture, 2);
    assert_int_equal(fixture->cloud->created_vm_count, 2);
}

TEST(test_reconciler_keeps_last_spot_price_after_failed_request)
{
    g_autoptr(reconciler_fixture_t) fixture = create_spot_fixture("");
    send_price_response(fixture, 0, "rate limit exceeded");
    assert_int_equal(get_offer_price(fixture, "S.spot"), CENTS(3) + DISK_PRICE);
    assert_int_equal(fixture_launch_instances(fixture, "S.spot", 1, NULL), 1);
    fixture_advance_time(fixture, 140);
    send_price_response(fixture, CENTS(5), NULL);
    fixture_advance_time(fixture, 920);
    send_price_response(fixture, 0, "rate limit exceeded");
    assert_int_equal(get_offer_price(fixture, "S.spot"), CENTS(5) + DISK_PRICE);
}

TEST(test_reconciler_skips_spot_price_request_for_unsupported_currency)
{
    g_autoptr(reconciler_fixture_t) fixture = create_spot_fixture("currency=EUR");
    fixture_advance_time(fixture, 1000);
    assert_null(pending_request.callback);
}

TEST(test_reconciler_rejects_launch_when_spot_price_exceeds_job_price_limit)
{
    g_autoptr(reconciler_fixture_t) fixture =
        create_spot_fixture("limits.max_job_price_per_hour=0.05");
    /* The configured price of 0.04 is within max_job_price_per_hour; the current price of 0.06
     * (0.05 plus DISK_PRICE) exceeds it. */
    send_price_response(fixture, CENTS(5), NULL);
    g_autoptr(nm_fleet_update_t) update = fixture_update_new(fixture);
    fixture_add_launches(update, "S.spot", 1, NULL);
    fixture_add_job_shares(update, 0, 7, 1);
    assert_int_equal(fixture_apply_update(fixture, update), 0);
    assert_int_equal(fixture_count_events(fixture, "refuse", "max_job_price_per_hour"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reconciler_updates_offer_and_instance_prices_on_spot_price_change),
        cmocka_unit_test(test_reconciler_checks_price_limit_against_spot_price_on_first_launch),
        cmocka_unit_test(test_reconciler_keeps_last_spot_price_after_failed_request),
        cmocka_unit_test(test_reconciler_skips_spot_price_request_for_unsupported_currency),
        cmocka_unit_test(test_reconciler_rejects_launch_when_spot_price_exceeds_job_price_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
