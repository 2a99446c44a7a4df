/* Tests of the balances of budgets, and of the requests `grant` and `reprice`. */
#include "tests/fixtures/chargeback_fixture.h"

constexpr int DAY_S = 86400;

/* Returns a fixture in which the jobs of ADA and BOB have run for 1,000 s on 1/4 and 3/4 of one
 * node, respectively. */
static reconciler_fixture_t *create_fixture_with_jobs(const char *settings)
{
    reconciler_fixture_t *fixture = reconciler_fixture_new(SIZE_X, settings);
    fixture_launch_owned_instance(fixture, "X", &ADA);
    fixture_transition_all_instances(fixture, NM_BUSY);
    nm_usage_free(fixture_start_job(fixture, 0, 1, &ADA, 0.25));
    nm_usage_free(fixture_start_job(fixture, 0, 2, &BOB, 0.75));
    fixture_advance_time_and_send_report(fixture, 500);
    fixture_advance_time_and_send_report(fixture, 500);
    return fixture;
}

static void assert_remaining_cents(reconciler_fixture_t *fixture, nm_budget_scope_t scope,
                                   const char *name, int expected_cents)
{
    const nm_scoped_amount_t *balance =
        nm_scoped_amounts_find_entry(fixture_get_fleet(fixture)->scope_balances, scope, name);
    assert_non_null(balance);
    assert_int_equal(balance->amount, CENTS(expected_cents));
}

static void assert_balance_names(reconciler_fixture_t *fixture, nm_query_t query, int64_t uid,
                                 const char *expected)
{
    g_autoptr(nm_status_t) status = nm_reconciler_get_status(fixture->reconciler, &query, uid);
    g_autoptr(GString) names = g_string_new(NULL);
    NM_EACH (const nm_budget_balance_t, balance, status->budgets)
        g_string_append_printf(names, " %s", balance->name ?: "fleet");
    assert_string_equal(names->str + 1, expected);
}

/* Calls RUN_REQUEST with QUERY. Returns its response or error message, which the caller frees. */
static char *send_request(reconciler_fixture_t *fixture,
                          typeof(nm_reconciler_grant_budget_amount) *run_request, nm_query_t query)
{
    g_autoptr(GError) error = NULL;
    return run_request(fixture->reconciler, &query, &error) ?: g_strdup(error->message);
}

TEST(test_balance_includes_prior_descendant_spending_for_new_budget)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs("");
    assert_int_equal(fixture_get_fleet(fixture)->scope_balances->len, 0);
    fixture_set_config(fixture, SIZE_X, "limits.account_budgets.physics=10/month " DEFAULT_BUDGETS);
    assert_remaining_cents(fixture, NM_SCOPE_ACCOUNT, "physics", 750);
    assert_remaining_cents(fixture, NM_SCOPE_ACCOUNT, "biology", 9250);
    assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", 9750);
    assert_balance_names(fixture, (nm_query_t){}, NM_ALL_USERS,
                         "biology default physics ada bob default");
}

TEST(test_chargeback_splits_downtime_cost_by_period)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs(DEFAULT_BUDGETS);
    fixture_crash_reconciler(fixture);
    /* A new month begins at FIXTURE_START_S + DAY_S. */
    fixture->now_s = FIXTURE_START_S + 2 * DAY_S + 400;
    for (int start_count = 0; start_count < 2; start_count++) {
        fixture_set_config(fixture, SIZE_X, DEFAULT_BUDGETS);
        fixture_restart_reconciler(fixture);
        assert_int_equal(fixture_get_balance(fixture, NM_SCOPE_USER, "ada").spent, CENTS(100));
        fixture_set_config(fixture, SIZE_X, "limits.user_budgets.ada=1/month");
        assert_int_equal(fixture_get_balance(fixture, NM_SCOPE_USER, "ada").spent,
                         CENTS(DAY_S / 4 + 100));
        fixture_crash_reconciler(fixture);
        fixture_start_reconciler(fixture);
        fixture_advance_time_and_send_report(fixture, 0);
    }
}

TEST(test_chargeback_preserves_balance_on_clock_step)
{
    static const int steps_s[] = {-40 * DAY_S, -5 * 3600, -600, 600, 5 * 3600};
    for (size_t i = 0; i < G_N_ELEMENTS(steps_s); i++) {
        g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs(DEFAULT_BUDGETS);
        fixture->clock_offset_s = steps_s[i];
        fixture_advance_time_and_send_report(fixture, 400);
        assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", 10000 - 350);
        fixture_restart_reconciler(fixture);
        assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", 10000 - 350);
        fixture->clock_offset_s = 0;
        fixture_advance_time_and_send_report(fixture, 400);
        assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", 10000 - 450);
    }
}

TEST(test_chargeback_counts_spending_without_ledger)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_X, DEFAULT_BUDGETS);
    fixture->ledger_disabled = true;
    fixture_restart_reconciler(fixture);
    fixture_launch_owned_instance(fixture, "X", &ADA);
    fixture_transition_all_instances(fixture, NM_BUSY);
    nm_usage_free(fixture_start_job(fixture, 0, 1, &ADA, 0.25));
    for (int i = 0; i < 5; i++)
        fixture_advance_time_and_send_report(fixture, 1000);
    assert_remaining_cents(fixture, NM_SCOPE_ACCOUNT, "optics", 5000);
}

TEST(test_reconciler_adds_no_pass_or_problem_for_exhausted_payer_budget)
{
    g_autoptr(reconciler_fixture_t) fixture =
        create_fixture_with_jobs("limits.user_budgets.ada=3/day");
    int64_t revision = nm_reconciler_get_revision(fixture->reconciler);
    fixture_advance_time_and_send_report(fixture, 1000);
    assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", -200);
    assert_int_equal(nm_reconciler_get_revision(fixture->reconciler), revision);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_null(status->problems[0]);
}

TEST(test_status_includes_admission_state_from_pass_report)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs(DEFAULT_BUDGETS);
    nm_report_t *report = fixture_report_new(fixture);
    report->edited_job_count = 7;
    g_strfreev(report->unmarked_partitions);
    report->unmarked_partitions = g_strsplit("batch", ",", -1);
    g_ptr_array_add(report->commitments,
                    nm_scoped_amount_copy(&(nm_scoped_amount_t){NM_SCOPE_USER, "eve", CENTS(5)}));
    fixture_send_report(fixture, report);
    nm_budget_balance_t balance = fixture_get_balance(fixture, NM_SCOPE_USER, "eve");
    assert_true(balance.is_default);
    assert_int_equal(balance.committed, CENTS(5));
    assert_int_equal(balance.end_s, FIXTURE_START_S + DAY_S);
    g_autoptr(nm_status_t) status = fixture_get_status(fixture);
    assert_int_equal(status->edited_job_count, 7);
    assert_contains(status->problems[0], "partition batch");
    assert_false(fixture_get_fleet(fixture)->winding_down);
    g_free(send_request(fixture, nm_reconciler_wind_down_fleet, (nm_query_t){}));
    assert_true(fixture_get_fleet(fixture)->winding_down);
}

TEST(test_status_filters_balances_by_user_and_account)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs(
        "limits.budget=99/day limits.account_budgets.physics=9/day "
        "limits.account_budgets.optics=9/day limits.user_budgets.eve=9/day " DEFAULT_BUDGETS);
    assert_balance_names(fixture, (nm_query_t){}, ADA.uid,
                         "fleet default optics physics ada default");
    assert_balance_names(fixture, (nm_query_t){.name = "eve"}, 1003, "fleet default default eve");
    assert_balance_names(fixture, (nm_query_t){.account = "physics"}, NM_ALL_USERS,
                         "fleet optics physics");
    assert_balance_names(fixture, (nm_query_t){.account = "physics"}, BOB.uid, "fleet");
}

TEST(test_status_filters_pending_jobs_by_account)
{
    g_autoptr(reconciler_fixture_t) fixture = reconciler_fixture_new(SIZE_X, "");
    nm_report_t *report = fixture_report_new(fixture);
    const job_owner_t *owners[] = {&ADA, &BOB};
    for (size_t i = 0; i < G_N_ELEMENTS(owners); i++) {
        nm_pending_group_t group = {.account = owners[i]->account,
                                    .parent_accounts = owners[i]->parent_accounts,
                                    .count = owners[i]->uid,
                                    .jobs = (char *[]){"7", NULL}};
        g_ptr_array_add(report->pending_groups, nm_pending_group_copy(&group));
    }
    fixture_send_report(fixture, report);
    g_autoptr(nm_status_t) status = nm_reconciler_get_status(
        fixture->reconciler, &(nm_query_t){.account = "physics"}, NM_ALL_USERS);
    assert_int_equal(status->pending_groups->len, 1);
    assert_int_equal(((nm_pending_group_t *)status->pending_groups->pdata[0])->count, ADA.uid);
}

TEST(test_chargeback_recomputes_corrupt_spending_row_from_history)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs(DEFAULT_BUDGETS);
    fixture_advance_time_and_send_report(fixture, 7000);
    nm_ledger_put_state_row(fixture->ledger, -1, json_object_new_string("corrupt"));
    assert_true(nm_ledger_commit_changes(fixture->ledger, NULL));
    fixture_restart_reconciler(fixture);
    assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", 8000);
}

TEST(test_grant_persists_across_restart_and_expires_at_period_end)
{
    g_autoptr(reconciler_fixture_t) fixture =
        create_fixture_with_jobs("limits.budget=10/day " DEFAULT_BUDGETS);
    assert_int_equal(fixture_launch_instances(fixture, "X", 1, NULL), 0);
    int64_t revision = nm_reconciler_get_revision(fixture->reconciler);
    g_autofree char *message = send_request(fixture, nm_reconciler_grant_budget_amount,
                                            (nm_query_t){.amount = CENTS(500)});
    assert_string_equal(message, "limits.budget is 15.00 for this day, of which 5.00 is granted.");
    assert_true(nm_reconciler_get_revision(fixture->reconciler) > revision);
    for (int cents = 300; cents >= -100; cents -= 400)
        g_free(send_request(
            fixture, nm_reconciler_grant_budget_amount,
            (nm_query_t){.scope = NM_SCOPE_ACCOUNT, .name = "Biology", .amount = CENTS(cents)}));
    fixture_restart_reconciler(fixture);
    assert_remaining_cents(fixture, NM_SCOPE_ACCOUNT, "biology", 10000 + 200 - 750);
    assert_int_equal(fixture_count_events(fixture, "grant", ""), 3);
    assert_int_equal(fixture_launch_instances(fixture, "X", 1, NULL), 1);

    fixture->now_s += DAY_S;
    assert_int_equal(fixture_get_balance(fixture, NM_SCOPE_FLEET, NULL).granted, 0);
    assert_int_equal(fixture_get_balance(fixture, NM_SCOPE_ACCOUNT, "biology").granted, 0);
}

TEST(test_grant_and_reprice_reject_invalid_requests)
{
    g_autoptr(reconciler_fixture_t) fixture = create_fixture_with_jobs(
        "limits.account_budgets.physics=9/day limits.account_budgets.default=9/day");
    static const struct {
        typeof(nm_reconciler_grant_budget_amount) *run_request;
        nm_query_t query;
        const char *expected_error;
    } cases[] = {
        {nm_reconciler_grant_budget_amount, {.amount = 1}, "limits.budget is not set"},
        {nm_reconciler_grant_budget_amount,
         {.scope = NM_SCOPE_USER, .amount = 1},
         "name of one user"},
        {nm_reconciler_grant_budget_amount,
         {.scope = NM_SCOPE_USER, .name = "ada"},
         "has no budget"},
        {nm_reconciler_grant_budget_amount,
         {.scope = NM_SCOPE_ACCOUNT, .name = "optics"},
         "no budget"},
        {nm_reconciler_grant_budget_amount,
         {.scope = NM_SCOPE_ACCOUNT, .name = "default"},
         "name of one"},
        {nm_reconciler_grant_budget_amount,
         {.scope = NM_SCOPE_ACCOUNT, .name = "physics", .amount = -1},
         "invalid amount"},
        {nm_reconciler_grant_budget_amount,
         {.scope = NM_SCOPE_ACCOUNT, .name = "physics", .amount = INT64_MAX},
         "invalid amount"},
        {nm_reconciler_correct_price, {.amount = 1}, "needs a size"},
        {nm_reconciler_correct_price, {.name = "Z"}, "no running node of size Z"},
        {nm_reconciler_correct_price, {.name = "X", .amount = -1}, "price must be"},
        {nm_reconciler_correct_price, {.name = "X", .from_s = INT64_MAX}, "--since must be"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *message = send_request(fixture, cases[i].run_request, cases[i].query);
        assert_contains(message, cases[i].expected_error);
    }
    assert_remaining_cents(fixture, NM_SCOPE_ACCOUNT, "physics", 650);
}

TEST(test_reprice_corrects_history_totals_and_budgets)
{
    g_autoptr(reconciler_fixture_t) fixture =
        create_fixture_with_jobs("limits.budget=10/day " DEFAULT_BUDGETS);
    nm_query_t query = {.name = "X",
                        .amount = CENTS(1800),
                        .from_s = FIXTURE_START_S + 100,
                        .to_s = FIXTURE_START_S + 900};
    /* The price correction is idempotent: the second request changes no balance. */
    for (int request_count = 0; request_count < 2; request_count++) {
        g_autofree char *message = send_request(fixture, nm_reconciler_correct_price, query);
        assert_contains(message, request_count ? "is 4.00, not 4.00" : "is 4.00, not 8.00");
        assert_remaining_cents(fixture, NM_SCOPE_USER, "ada", 10000 - 150);
        fixture_restart_reconciler(fixture);
        assert_remaining_cents(fixture, NM_SCOPE_ACCOUNT, "biology", 10000 - 450);
        assert_int_equal(fixture_get_fleet(fixture)->budget_remaining, CENTS(400));
        g_autoptr(nm_status_t) status = fixture_get_status(fixture);
        g_autoptr(nm_cost_report_t) report =
            nm_reconciler_get_cost_report(fixture->reconciler, &(nm_query_t){}, NM_ALL_USERS, NULL);
        assert_int_equal(status->spent, CENTS(600));
        assert_int_equal(report->total, CENTS(600));
    }
    assert_int_equal(fixture_count_events(fixture, "reprice", "X cost 18.00 an hour"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_balance_includes_prior_descendant_spending_for_new_budget),
        cmocka_unit_test(test_chargeback_splits_downtime_cost_by_period),
        cmocka_unit_test(test_chargeback_preserves_balance_on_clock_step),
        cmocka_unit_test(test_chargeback_counts_spending_without_ledger),
        cmocka_unit_test(test_reconciler_adds_no_pass_or_problem_for_exhausted_payer_budget),
        cmocka_unit_test(test_status_includes_admission_state_from_pass_report),
        cmocka_unit_test(test_status_filters_balances_by_user_and_account),
        cmocka_unit_test(test_status_filters_pending_jobs_by_account),
        cmocka_unit_test(test_chargeback_recomputes_corrupt_spending_row_from_history),
        cmocka_unit_test(test_grant_persists_across_restart_and_expires_at_period_end),
        cmocka_unit_test(test_grant_and_reprice_reject_invalid_requests),
        cmocka_unit_test(test_reprice_corrects_history_totals_and_budgets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
