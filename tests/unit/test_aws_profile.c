/* Tests of the parser for AWS profile files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <glib/gstdio.h>
#include <unistd.h>

#include "helper/drivers/ec2/profile.h"

static bool merge_text(nm_aws_profile_t *profile, const char *name, const char *text, int mode,
                       GError **error)
{
    g_autofree char *path = NULL;
    assert_int_equal(close(g_file_open_tmp(NULL, &path, NULL)), 0);
    assert_true(g_file_set_contents(path, text, -1, NULL));
    assert_int_equal(g_chmod(path, mode), 0);
    bool succeeded = nm_aws_profile_merge_file(profile, path, name, error);
    g_unlink(path);
    return succeeded;
}

static nm_aws_profile_t parse_text(const char *name, const char *text)
{
    nm_aws_profile_t profile = {};
    assert_true(merge_text(&profile, name, text, 0600, NULL));
    return profile;
}

static void test_profile_parser_preserves_long_session_token(void **)
{
    for (size_t length = 100; length <= 1'000'000; length *= 10) {
        g_autofree char *token = g_strnfill(length, 't');
        g_autofree char *text = g_strdup_printf("[hpc]\naws_session_token=%s==", token);
        g_auto(nm_aws_profile_t) profile = parse_text("hpc", text);
        assert_string_equal(profile.session_token, strchr(text, '=') + 1);
    }
}

static void test_profile_parser_distinguishes_long_profile_names(void **)
{
    g_autofree char *prefix = g_strnfill(80, 'p');
    g_autofree char *name = g_strconcat(prefix, "-a", NULL);
    g_autofree char *text = g_strdup_printf("[profile %s-a]\naws_access_key_id = first\n"
                                            "[profile %s-b]\naws_access_key_id = second\n",
                                            prefix, prefix);
    g_auto(nm_aws_profile_t) profile = parse_text(name, text);
    assert_string_equal(profile.access_key, "first");
}

static void test_profile_parser_ends_section_at_malformed_header(void **)
{
    g_auto(nm_aws_profile_t) profile =
        parse_text("hpc", "[hpc]\naws_access_key_id = first\n[other\naws_access_key_id = second\n");
    assert_string_equal(profile.access_key, "first");
}

static void test_profile_parser_skips_malformed_line_and_comments(void **)
{
    g_auto(nm_aws_profile_t) profile = parse_text(
        "hpc", "[hpc]\nno separator\n; role_arn = a\n# role_arn = b\naws_access_key_id = key\n");
    assert_string_equal(profile.access_key, "key");
    assert_false(profile.assumes_role);
}

static void test_profile_parser_reads_indented_line_as_separate_setting(void **)
{
    g_auto(nm_aws_profile_t) profile = parse_text(
        "hpc", "  [ hpc ]\n  aws_access_key_id = key\n  aws_secret_access_key = secret\n");
    assert_string_equal(profile.access_key, "key");
    assert_string_equal(profile.secret_key, "secret");
}

static void test_profile_parser_keeps_comment_characters_in_value(void **)
{
    g_auto(nm_aws_profile_t) profile =
        parse_text("hpc", "[hpc]\ncredential_process = sh -c 'a ; b #c:d'\n");
    assert_string_equal(profile.credential_process, "sh -c 'a ; b #c:d'");
}

static void test_profile_merge_overrides_only_settings_of_later_file(void **)
{
    g_auto(nm_aws_profile_t) profile =
        parse_text("hpc", "[hpc]\naws_access_key_id = old\naws_secret_access_key = "
                          "secret\naws_session_token = token\n");
    assert_true(merge_text(&profile, "hpc", "[hpc]\naws_access_key_id = new\naws_session_token =\n",
                           0600, NULL));
    assert_true(merge_text(&profile, "hpc", "", 0600, NULL));
    assert_true(nm_aws_profile_merge_file(&profile, "/nonexistent/credentials", "hpc", NULL));
    assert_string_equal(profile.access_key, "new");
    assert_string_equal(profile.secret_key, "secret");
    assert_null(profile.session_token);
}

static void test_profile_merge_rejects_world_readable_secret_without_quoting_it(void **)
{
    const char *text = "[hpc]\naws_secret_access_key = s3cr3t-value\n[other]\nregion = r\n";
    g_auto(nm_aws_profile_t) profile = {};
    g_autoptr(GError) error = NULL;
    assert_true(merge_text(&profile, "other", text, 0644, NULL));
    assert_false(merge_text(&profile, "hpc", text, 0644, &error));
    assert_non_null(strstr(error->message, "is world-readable"));
    assert_null(strstr(error->message, "s3cr3t-value"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_profile_parser_preserves_long_session_token),
        cmocka_unit_test(test_profile_parser_distinguishes_long_profile_names),
        cmocka_unit_test(test_profile_parser_ends_section_at_malformed_header),
        cmocka_unit_test(test_profile_parser_skips_malformed_line_and_comments),
        cmocka_unit_test(test_profile_parser_reads_indented_line_as_separate_setting),
        cmocka_unit_test(test_profile_parser_keeps_comment_characters_in_value),
        cmocka_unit_test(test_profile_merge_overrides_only_settings_of_later_file),
        cmocka_unit_test(test_profile_merge_rejects_world_readable_secret_without_quoting_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
