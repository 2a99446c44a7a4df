/* Tests of restrictions in a job's constraint, and of nodemgr's section of AdminComment. */
#include "shared/resources/admin_comment.h"
#include "shared/resources/constraint.h"
#include "shared/resources/restricted_constraint.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const nm_job_restriction_t restrictions[] = {
    {.site_only = true},   {.no_spot = true},
    {.sizes = "M,S"},      {.sizes = "S", .no_spot = true},
    {.sizes = "ondemand"}, {.sizes = "ondemand", .no_spot = true},
};

static void test_add_restriction_rewrites_each_constraint_syntax(void **)
{
    static const struct {
        const char *constraint;
        int64_t min_nodes;
        const char *expected;
    } cases[] = {
        {NULL, 1, "(R)"},
        {"a|b", 1, "a|b&(R)"},
        {"[a*2&b*1]", 3, "[(R&a)*2&(R&b)*1]&(R)"},
        {"a*2", 3, "[(R&a)*2&(R)*1]&(R)"},
        {"a*3", 1, "(R)&[(R&a)*2&(R&a)*1]"},
        {"a*1", 1, "(R)&a"},
        {"a*2&b*1", 2, "a*2&b*1&[(R)|(R)]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) expected = g_string_new(cases[i].expected);
        g_string_replace(expected, "R", "ondemand|nodemgr_site", 0);
        g_autofree char *text = nm_constraint_add_restriction(
            cases[i].constraint, &(nm_job_restriction_t){.no_spot = true}, cases[i].min_nodes);
        assert_string_equal(text, expected->str);
    }
}

static void test_add_restriction_rejects_malformed_counts(void **)
{
    static const char *const constraints[] = {"a*+2", "a*0", "[a*1|b*1]", "a*1&[b|c]", "a*99999"};
    for (size_t i = 0; i < G_N_ELEMENTS(constraints); i++)
        assert_null(nm_constraint_add_restriction(constraints[i], &restrictions[0], 1));
}

static void test_split_restriction_ignores_groups_not_enforced_by_slurm(void **)
{
    static const char *const constraints[] = {
        "nodemgr_site",       "a&nodemgr_site",   "a|(nodemgr_site)",
        "a*1&(nodemgr_site)", "(nodemgr_site)|a", "[a*1&b*1]&(nodemgr_site)",
        "(nodemgr_site)&",    "(|nodemgr_site)",  "(nodemgr_site)&a|b"};
    for (size_t i = 0; i < G_N_ELEMENTS(constraints); i++) {
        g_auto(nm_split_constraint_t) split = nm_constraint_split_restriction(constraints[i]);
        assert_false(nm_job_restriction_is_set(&split.restriction));
        assert_string_equal(split.constraint, constraints[i]);
    }
}

static void append_random_term(GString *text, GRand *random, bool is_counted)
{
    int feature_count = g_rand_int_range(random, 1, 4);
    g_string_append(text, feature_count > 1 ? "(" : "");
    for (int i = 0; i < feature_count; i++) {
        if (i)
            g_string_append_c(text, g_rand_boolean(random) ? '&' : '|');
        g_string_append_c(text, "abcS"[g_rand_int_range(random, 0, 4)]);
    }
    g_string_append(text, feature_count > 1 ? ")" : "");
    if (is_counted)
        g_string_append_printf(text, "*%d", g_rand_int_range(random, 1, 4));
}

static char *build_random_constraint(GRand *random)
{
    GString *text = g_string_new(NULL);
    int term_count = g_rand_int_range(random, 1, 4);
    bool is_counted = g_rand_boolean(random);
    bool has_brackets = term_count > 1 && g_rand_boolean(random);
    g_string_append(text, has_brackets ? "[" : "");
    for (int i = 0; i < term_count; i++) {
        if (i)
            g_string_append_c(text,
                              is_counted || (!has_brackets && g_rand_boolean(random)) ? '&' : '|');
        append_random_term(text, random, is_counted);
    }
    g_string_append(text, has_brackets ? "]" : "");
    return g_string_free(text, false);
}

static bool allows_node(const char *text, const char *feature_list)
{
    g_autoptr(nm_constraint_t) constraint = nm_constraint_parse_expression(text);
    g_autoptr(GHashTable) features = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(GStrv) names = g_strsplit(feature_list, ",", -1);
    for (char **name = names; *name; name++)
        g_hash_table_add(features, *name);
    assert_non_null(constraint);
    return nm_constraint_allows_features(constraint, features);
}

static void test_split_restriction_inverts_add_for_random_constraints(void **)
{
    for (guint32 seed = 0; seed < 5000; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree char *constraint = build_random_constraint(random);
        const nm_job_restriction_t *restriction = &restrictions[seed % G_N_ELEMENTS(restrictions)];
        g_autofree char *text =
            nm_constraint_add_restriction(constraint, restriction, g_rand_int_range(random, 1, 5));
        g_auto(nm_split_constraint_t) split = nm_constraint_split_restriction(text);
        /* A site node needs the feature `ondemand` only if the constraint has a group of
         * alternatives with a node count, such as (a|b)*2. */
        const char *site_features =
            strstr(text, "&ondemand)*") ? "a,b,c,S,nodemgr_site,ondemand" : "a,b,c,S,nodemgr_site";
        if (g_strcmp0(split.constraint, constraint) != 0 ||
            !nm_job_restriction_is_equal(&split.restriction, restriction) ||
            allows_node(text, "a,b,c,L,spot") || !allows_node(text, site_features))
            fail_msg("seed %u: %s became %s, then %s", seed, constraint, text, split.constraint);
    }
}

static void test_admin_comment_preserves_site_text_on_replace(void **)
{
    g_autofree char *added = nm_admin_comment_replace_text("ticket 7", "budget}\n");
    assert_string_equal(added, "ticket 7 {nodemgr: budget??}");
    g_autofree char *replaced = nm_admin_comment_replace_text("a {nodemgr: old} b", "new");
    assert_string_equal(replaced, "a b {nodemgr: new}");
    g_autofree char *text = nm_admin_comment_get_text(replaced);
    assert_string_equal(text, "new");
    g_autofree char *removed = nm_admin_comment_replace_text(added, NULL);
    assert_string_equal(removed, "ticket 7");
    assert_null(nm_admin_comment_get_text(removed));
}

static void test_add_restriction_excludes_only_spot_for_counted_alternatives(void **)
{
    g_autofree char *text =
        nm_constraint_add_restriction("(a|b)*2", &(nm_job_restriction_t){.no_spot = true}, 2);
    assert_string_equal(text, "(ondemand|nodemgr_site)&[(a|b&ondemand)*1&(a|b&ondemand)*1]");
    g_auto(nm_split_constraint_t) split = nm_constraint_split_restriction(text);
    assert_string_equal(split.constraint, "(a|b)*2");
    assert_true(split.restriction.no_spot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_add_restriction_rewrites_each_constraint_syntax),
        cmocka_unit_test(test_add_restriction_rejects_malformed_counts),
        cmocka_unit_test(test_split_restriction_ignores_groups_not_enforced_by_slurm),
        cmocka_unit_test(test_split_restriction_inverts_add_for_random_constraints),
        cmocka_unit_test(test_admin_comment_preserves_site_text_on_replace),
        cmocka_unit_test(test_add_restriction_excludes_only_spot_for_counted_alternatives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
