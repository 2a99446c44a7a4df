/* Tests of job array ranges and --constraint expressions. */
#include "shared/resources/array_range.h"
#include "shared/resources/constraint.h"
#include "tests/fixtures/reconciler_fixture.h"

TEST(test_job_returns_task_count_and_ids_for_array_range)
{
    nm_job_t job = {.id = 9, .array_id = 7, .array_tasks = "1-9:2,20,30-31%2"};
    assert_int_equal(nm_job_count_array_tasks(&job), 8);
    g_autofree char *range_id = nm_job_format_id(&job, 3, 4);
    g_autofree char *single_id = nm_job_format_id(&job, 7, 1);
    assert_string_equal(range_id, "7_[7-9:2,20,30]");
    assert_string_equal(single_id, "7_31");
}

static bool evaluate_constraint(const char *expression, const char *features)
{
    g_autoptr(nm_constraint_t) constraint = nm_constraint_parse_expression(expression);
    g_auto(GStrv) names = g_strsplit(features, ",", -1);
    g_autoptr(GHashTable) set = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **name = names; *name; name++)
        g_hash_table_add(set, *name);
    assert_non_null(constraint);
    return nm_constraint_allows_features(constraint, set);
}

TEST(test_constraint_evaluates_mixed_operators_left_to_right)
{
    assert_true(evaluate_constraint("a&b|c", "c"));
    assert_false(evaluate_constraint("a|b&c", "a"));
    assert_true(evaluate_constraint("a|(b&c)", "a"));
    assert_true(evaluate_constraint("x&[a|b]", "x,b"));
    assert_false(evaluate_constraint("x&[a|b]", "b"));
    assert_true(evaluate_constraint("[a*2&b*1]", "b"));
    assert_false(evaluate_constraint("[a*2&b*1]", "c"));
}

TEST(test_constraint_parse_rejects_malformed_expression)
{
    static const char *const cases[] = {"a&", "|a",  "(a", "((a))",  "[a",
                                        "a]", "a*0", "a*", "[a]&[b]"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_null(nm_constraint_parse_expression(cases[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_job_returns_task_count_and_ids_for_array_range),
        cmocka_unit_test(test_constraint_evaluates_mixed_operators_left_to_right),
        cmocka_unit_test(test_constraint_parse_rejects_malformed_expression),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
