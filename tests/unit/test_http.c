/* Tests of URL origins, retry delays and document paths. None of them opens a connection. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "helper/http/document.h"
#include "helper/http/retry.h"
#include "helper/http/url.h"

static void assert_origin(const char *url, const char *expected)
{
    g_autofree char *origin = nm_url_get_origin(url);
    assert_string_equal(origin ?: "(none)", expected ?: "(none)");
}

static void test_url_origin_omits_path_query_and_fragment(void **)
{
    assert_origin("HTTPS://API.Example", "https://api.example");
    assert_origin("https://api.example/a/b%20c?$filter=x+eq+'y'#z", "https://api.example");
    assert_origin("https://api.example?next=https://other.example/", "https://api.example");
}

static void test_url_origin_omits_port_only_when_default(void **)
{
    assert_origin("https://api.example:443/", "https://api.example");
    assert_origin("http://api.example:80/", "http://api.example");
    assert_origin("https://api.example:80/", "https://api.example:80");
    assert_origin("http://api.example:443/", "http://api.example:443");
    assert_origin("https://api.example:8443/", "https://api.example:8443");
}

static void test_url_origin_preserves_ipv6_host(void **)
{
    assert_origin("https://[2001:DB8::1]:443/a", "https://[2001:db8::1]");
    assert_origin("https://[2001:db8::443]/a", "https://[2001:db8::443]");
    assert_origin("http://[::1]:8774/a", "http://[::1]:8774");
}

static void test_url_origin_includes_user_info_when_present(void **)
{
    assert_origin("https://User@api.example/", "https://User@api.example");
    assert_origin("https://api.example:443@other.example/",
                  "https://api.example:443@other.example");
}

static void test_url_origin_differs_from_endpoint_for_similar_url(void **)
{
    static const char *const urls[] = {
        "https://api.example@other.example/",    "https://user@api.example@other.example/",
        "https://api.example\\@other.example/",  "https://api.example;@other.example/",
        "https://api.example.other.example/",    "https://other.example#@api.example/",
        "https://other.example?@api.example/",   "https://other.example/@api.example/",
        "https://api.example%2F.other.example/", "http://api.example/",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++) {
        g_autofree char *origin = nm_url_get_origin(urls[i]);
        assert_string_not_equal(origin ?: "(none)", "https://api.example");
    }
}

static void test_url_origin_returns_null_for_invalid_url(void **)
{
    static const char *const urls[] = {
        NULL,           "",
        "/servers",     "api.example",
        "https://",     "file:///tmp/a",
        "https://[::1", "https://api.example:65536/",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++)
        assert_origin(urls[i], NULL);
}

static double compute_delay_s(int64_t retry_after_s, int retry_count)
{
    return nm_http_compute_retry_delay_s(&(nm_http_response_t){.retry_after_s = retry_after_s}, 1,
                                         retry_count);
}

static void test_retry_delay_doubles_within_jitter_bounds_on_each_retry(void **)
{
    for (int retry_count = 0; retry_count < 6; retry_count++) {
        double delay_s = compute_delay_s(0, retry_count);
        assert_true(delay_s >= (1 << retry_count) / 2.0 && delay_s <= 1 << retry_count);
    }
}

static void test_retry_delay_uses_retry_after_as_lower_bound(void **)
{
    assert_true(compute_delay_s(7, 0) == 7);
    assert_true(compute_delay_s(1, 3) >= 4);
    assert_true(compute_delay_s(-3600, 0) >= 0.5);
}

static void test_retry_delay_saturates_at_60_seconds(void **)
{
    assert_true(compute_delay_s(61, 0) == 60);
    assert_true(compute_delay_s(INT64_MAX, 0) == 60);
    assert_true(compute_delay_s(0, 5000) == 60);
}

static void assert_path_value(const char *path, const char *expected)
{
    g_autoptr(json_object) document = json_tokener_parse(
        "{'fault': {'code': 404}, 'list': [{'id': 'a'}, null, 'c'], 'empty': {}, 'null': null,"
        " 'terms': {'x': {'rates': {'y': {'usd': '0.5'}, 'z': {'usd': '9'}}}},"
        " 'a:b-c': 'punctuation', '100%s': 'percent', 'numbered': {'0': 'key'}}");
    assert_non_null(document);
    json_object *value = nm_document_get_value(document, path);
    assert_string_equal(value ? json_object_get_string(value) : "(none)", expected ?: "(none)");
}

static void test_document_path_selects_keys_and_indexes(void **)
{
    assert_path_value("fault/code", "404");
    assert_path_value("list/0/id", "a");
    assert_path_value("list/2", "c");
    assert_path_value("numbered/0", "key");
    assert_path_value("a:b-c", "punctuation");
    assert_path_value("100%s", "percent");
}

static void test_document_path_selects_first_member_for_wildcard(void **)
{
    assert_path_value("*/code", "404");
    assert_path_value("fault/*", "404");
    assert_path_value("terms/*/rates/*/usd", "0.5");
    assert_path_value("*/*", "404");
}

static void test_document_path_returns_null_for_missing_value(void **)
{
    static const char *const paths[] = {
        "absent", "absent/*",  "null/a", "null/*",  "empty/*",      "empty/*/a",
        "list/*", "list/1/id", "list/3", "list/id", "fault/code/0", "fault/code/*",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        assert_path_value(paths[i], NULL);
    assert_null(nm_document_get_value(NULL, "a"));
    assert_null(nm_document_get_value(NULL, "*"));
}

static void test_document_path_selects_root_when_empty(void **)
{
    g_autoptr(json_object) document = json_object_new_string("scalar");
    assert_ptr_equal(nm_document_get_value(document, ""), document);
    assert_null(nm_document_get_value(NULL, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_url_origin_omits_path_query_and_fragment),
        cmocka_unit_test(test_url_origin_omits_port_only_when_default),
        cmocka_unit_test(test_url_origin_preserves_ipv6_host),
        cmocka_unit_test(test_url_origin_includes_user_info_when_present),
        cmocka_unit_test(test_url_origin_differs_from_endpoint_for_similar_url),
        cmocka_unit_test(test_url_origin_returns_null_for_invalid_url),
        cmocka_unit_test(test_retry_delay_doubles_within_jitter_bounds_on_each_retry),
        cmocka_unit_test(test_retry_delay_uses_retry_after_as_lower_bound),
        cmocka_unit_test(test_retry_delay_saturates_at_60_seconds),
        cmocka_unit_test(test_document_path_selects_keys_and_indexes),
        cmocka_unit_test(test_document_path_selects_first_member_for_wildcard),
        cmocka_unit_test(test_document_path_returns_null_for_missing_value),
        cmocka_unit_test(test_document_path_selects_root_when_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
