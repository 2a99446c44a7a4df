/* Tests of the local provider and the join script that need no sandbox. */
#include "helper/drivers/local/local.h"
#include "helper/join/join.h"
#include "tests/fixtures/reconciler_fixture.h"

static void store_error(GPtrArray *machines, const GError *error, void *stored_error)
{
    assert_int_equal(machines->len, 0);
    assert_non_null(error);
    *(GError **)stored_error = g_error_copy(error);
}

TEST(test_local_create_fails_outside_sandbox)
{
    g_setenv("NODEMGR_SANDBOX", "/nonexistent", true);
    g_autoptr(nm_config_t) config = fixture_config_new(SIZE_S, "");
    g_autoptr(json_object) options = json_object_new_object();
    nm_provider_t *provider = nm_local_driver.open(options, "test", NULL);
    const nm_create_request_t request = {.token = "t",
                                         .offer = config->settings->offers->pdata[0],
                                         .options = options,
                                         .count = 1,
                                         .user_data = ""};
    g_autoptr(GError) error = NULL;
    nm_local_driver.create(provider, &request, store_error, &error);
    assert_null(error);
    g_main_context_iteration(NULL, false);
    assert_true(g_error_matches(error, NM_CLOUD_ERROR, NM_CLOUD_CONFIG));
    assert_non_null(strstr(error->message, "only inside `nodemgr sandbox`"));
    nm_local_driver.close(provider);
}

TEST(test_shell_assignment_preserves_special_characters)
{
    const char *text = "a'b \"c\" $(d) `e` \\ \n; é '";
    g_autoptr(GString) script = g_string_new(NULL);
    nm_shell_append_assignment(script, "value", text);
    g_string_append(script, "printf %s \"$value\"");
    g_autofree char *output = NULL;
    assert_true(g_spawn_sync(NULL, (char *[]){"bash", "-c", script->str, NULL}, NULL,
                             G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL, NULL, NULL));
    assert_string_equal(output, text);
}

/* Half of EC2's 16 KB of user data must remain for the site's bootstrap lines. */
TEST(test_join_script_fits_within_8_kib)
{
    g_autoptr(nm_config_t) config = fixture_config_new(SIZE_G, "");
    g_autofree char *script =
        nm_join_build_script(config, config->settings->offers->pdata[0], &nm_local_driver);
    assert_true(g_str_has_prefix(script, "#!/bin/bash\n"));
    assert_in_range(strlen(script), 1000, 8 * 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_local_create_fails_outside_sandbox),
        cmocka_unit_test(test_shell_assignment_preserves_special_characters),
        cmocka_unit_test(test_join_script_fits_within_8_kib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
