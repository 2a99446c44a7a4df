/* Tests the job admission decisions of the submit and modify hooks. */
#include "shared/submit/edit_guard.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

constexpr int HOUR_S = 3600;

typedef struct {
    nm_settings_t *settings;
    nm_snapshot_t *snapshot;
    nm_submit_admission_t *admission;
    nm_edit_guard_t *guard;
    char *message;
} fixture_t;

static void append_string(GStrv *strings, const char *string)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **item = *strings; *item; item++)
        g_strv_builder_add(builder, *item);
    g_strv_builder_add(builder, string);
    g_strfreev(*strings);
    *strings = g_strv_builder_end(builder);
}

static void add_offer(nm_settings_t *settings, const char *size, int64_t cpus, bool spot)
{
    nm_offer_t *offer = nm_offer_new();
    offer->size = g_strdup(size);
    offer->cpus = cpus;
    offer->usable_mib = 8000;
    offer->price = cpus * NM_MONEY_UNIT;
    offer->spot = spot;
    append_string(&offer->partitions, "cloud");
    append_string(&offer->features, spot ? "spot" : "ondemand");
    g_ptr_array_add(settings->offers, offer);
}

static void add_budget(fixture_t *fixture, nm_budget_scope_t scope, char *name, int64_t amount)
{
    g_ptr_array_add(
        fixture->settings->budgets,
        nm_budget_copy(&(nm_budget_t){scope, name, amount * NM_MONEY_UNIT, NM_PERIOD_DAY}));
}

/* Publishes the job admission policy, the job index, and an allowance for SNAPSHOT_TIME that equals
 * each budget's full amount and expires at time 100. */
static void publish_pass_result(fixture_t *fixture, int64_t snapshot_time)
{
    g_autoptr(nm_cluster_summary_t) summary =
        nm_snapshot_build_cluster_summary(fixture->snapshot, fixture->settings);
    nm_submit_admission_set_policy(fixture->admission, summary, fixture->settings);
    g_autoptr(nm_allowance_t) allowance = nm_allowance_new();
    allowance->default_fraction = 1;
    nm_submit_admission_set_allowance(fixture->admission, allowance, snapshot_time, 100);
    nm_job_index_free(nm_edit_guard_swap_index(
        fixture->guard, nm_job_index_new(nm_queue_summary_build_from_snapshot(fixture->snapshot))));
    nm_edit_guard_set_snapshot_time(fixture->guard, snapshot_time);
}

static int create_fixture(void **state)
{
    fixture_t *fixture = *state = g_new0(fixture_t, 1);
    *fixture = (fixture_t){nm_settings_new_default(), nm_snapshot_new(), nm_submit_admission_new(),
                           nm_edit_guard_new(), NULL};
    add_offer(fixture->settings, "L", 8, false);
    add_offer(fixture->settings, "S", 1, false);
    nm_partition_policy_t *policy = nm_partition_policy_new();
    policy->name = g_strdup("cloud");
    g_ptr_array_add(fixture->settings->partitions, policy);
    *nm_snapshot_add_partition(fixture->snapshot) =
        (nm_partition_t){.name = "cloud", .is_default = true};
    *nm_snapshot_add_partition(fixture->snapshot) =
        (nm_partition_t){.name = "own", .lacks_managed_nodes = true};
    return 0;
}

static int free_fixture(void **state)
{
    fixture_t *fixture = *state;
    nm_settings_free(fixture->settings);
    nm_snapshot_free(fixture->snapshot);
    nm_submit_admission_free(fixture->admission);
    nm_edit_guard_free(fixture->guard);
    g_free(fixture->message);
    g_free(fixture);
    return 0;
}

static nm_job_restriction_t submit_job(fixture_t *fixture, int64_t now, nm_submitted_job_t job)
{
    g_clear_pointer(&fixture->message, g_free);
    return nm_submit_admission_decide_job_restriction(fixture->admission, &job, now,
                                                      &fixture->message);
}
#define SUBMIT(now, ...) submit_job(*state, now, (nm_submitted_job_t){__VA_ARGS__})

static void assert_message_contains(const fixture_t *fixture, const char *expected)
{
    if (!fixture->message || !strstr(fixture->message, expected))
        fail_msg("expected '%s' in '%s'", expected, fixture->message);
}

static void test_job_admission_restricts_no_job_without_policy(void **state)
{
    publish_pass_result(*state, 1);
    SUBMIT(200, .is_interruption_fatal = true);
    assert_null(((fixture_t *)*state)->message);
}

static void test_job_admission_retains_debits_newer_than_snapshot(void **state)
{
    add_budget(*state, NM_SCOPE_FLEET, NULL, 10);
    publish_pass_result(*state, 1);
    assert_false(SUBMIT(2, .time_limit_s = HOUR_S, .task_count = 3).site_only);
    assert_false(SUBMIT(4, .time_limit_s = 2 * HOUR_S, .request.tasks = 3).site_only);
    assert_true(SUBMIT(5, .time_limit_s = 2 * HOUR_S).site_only);
    assert_message_contains(*state, "could cost 2.00");
    publish_pass_result(*state, 3);
    assert_true(SUBMIT(6, .time_limit_s = 5 * HOUR_S).site_only);
    assert_false(SUBMIT(6, .time_limit_s = 4 * HOUR_S).site_only);
}

static void test_job_admission_with_budget_prices_cheapest_fitting_offer(void **state)
{
    add_budget(*state, NM_SCOPE_FLEET, NULL, 10);
    publish_pass_result(*state, 1);
    assert_true(SUBMIT(2, .time_limit_s = 2 * HOUR_S, .request.cpus_per_task = 2).site_only);
    assert_message_contains(*state, "could cost 16.00");
    assert_false(SUBMIT(2, .request.cpus_per_task = 9).site_only);
}

static void test_job_admission_fails_closed_without_valid_allowance(void **state)
{
    add_budget(*state, NM_SCOPE_ACCOUNT, "science", 10);
    publish_pass_result(*state, 1);
    nm_payer_t payer = {"ann", "physics", "science,root"};
    assert_true(SUBMIT(2, .payer = payer).site_only);
    assert_message_contains(*state, "limits.account_budgets.science requires a time limit");
    assert_true(SUBMIT(100, .payer = payer, .time_limit_s = 60).site_only);
    assert_true(SUBMIT(2, .is_account_unknown = true, .time_limit_s = 60).site_only);
    assert_false(SUBMIT(100, .payer.account = "arts").site_only);
    assert_false(SUBMIT(100, .payer = payer, .partitions = "own").site_only);
}

static void test_job_admission_applies_burst_accounts_and_spot_rule(void **state)
{
    fixture_t *fixture = *state;
    add_offer(fixture->settings, "P", 1, true);
    nm_partition_policy_t *policy = fixture->settings->partitions->pdata[0];
    append_string(&policy->burst_accounts, "a");
    publish_pass_result(fixture, 1);
    assert_true(SUBMIT(2, .payer.account = "b", .partitions = "own,cloud").site_only);
    assert_false(SUBMIT(2, .payer.account = "a").no_spot);
    assert_true(SUBMIT(2, .payer.account = "a", .is_interruption_fatal = true).no_spot);
    assert_false(
        SUBMIT(2, .payer.account = "a", .is_interruption_fatal = true, .request.prefer = "spot")
            .no_spot);
}

static nm_job_t *add_job(fixture_t *fixture, int64_t id, const char *partitions,
                         const char *constraint)
{
    nm_job_t *job = nm_snapshot_add_job(fixture->snapshot);
    *job = (nm_job_t){.id = id,
                      .time_limit_s = HOUR_S,
                      .request.constraint = constraint,
                      .stored = {.constraint = constraint, .partitions = partitions}};
    return job;
}

/* Evaluates EDIT at NOW. Returns the replacement constraint, "unchanged", "retry" or "rejected". */
static const char *edit_job(fixture_t *fixture, int64_t now, nm_job_edit_t edit)
{
    nm_edit_decision_t decision =
        nm_edit_guard_evaluate_edit(fixture->guard, fixture->admission, &edit, now);
    g_free(decision.prefer);
    g_free(fixture->message);
    fixture->message = decision.constraint;
    if (decision.rejection_reason)
        return decision.is_retryable ? "retry" : "rejected";
    return decision.constraint ?: "unchanged";
}
#define ASSERT_EDIT(expected, now, ...)                                                            \
    assert_string_equal(edit_job(*state, now, (nm_job_edit_t){__VA_ARGS__}), expected)

static void test_edit_guard_restricts_only_edits_affecting_admission(void **state)
{
    add_budget(*state, NM_SCOPE_FLEET, NULL, 10);
    add_job(*state, 1, "cloud", "a");
    add_job(*state, 2, "own", NULL);
    add_job(*state, 3, "cloud", NULL)->state = NM_JOB_RUNNING;
    publish_pass_result(*state, 1);
    ASSERT_EDIT("unchanged", 2, .job_name = "1", .time_limit_s = 60);
    ASSERT_EDIT("unchanged", 2, .job_name = "1", .partitions = "own");
    ASSERT_EDIT("unchanged", 2, .job_name = "2", .changes_resources = true);
    ASSERT_EDIT("unchanged", 2, .job_name = "3", .time_limit_s = NM_UNLIMITED);
    ASSERT_EDIT("a&(nodemgr_site)", 2, .job_name = "01", .time_limit_s = 2 * HOUR_S);
    ASSERT_EDIT("(nodemgr_site)", 2, .job_name = "2", .partitions = "cloud");
    ASSERT_EDIT("b&(nodemgr_site)", 3, .job_name = "2", .constraint = "b");
    ASSERT_EDIT("retry", 3, .job_name = "2", .changes_account = true);
    assert_true(nm_edit_guard_is_edited_since(((fixture_t *)*state)->guard, 2, 3));
    assert_false(nm_edit_guard_is_edited_since(((fixture_t *)*state)->guard, 2, 4));
}

static void test_edit_guard_infers_unindexed_job_from_submissions(void **state)
{
    fixture_t *fixture = *state;
    add_budget(fixture, NM_SCOPE_FLEET, NULL, 10);
    publish_pass_result(fixture, 1);
    nm_edit_guard_record_submission(fixture->guard, 7, true, false, 2);
    nm_edit_guard_record_submission(fixture->guard, 8, true, true, 2);
    ASSERT_EDIT("(nodemgr_site)", 3, .job_name = "1", .owner_uid = 7, .changes_resources = true);
    ASSERT_EDIT("retry", 3, .job_name = "2", .owner_uid = 8, .changes_resources = true);
    ASSERT_EDIT("unchanged", 3, .job_name = "3", .owner_uid = 9, .changes_resources = true);
}

static void test_edit_guard_distinguishes_heterogeneous_components(void **state)
{
    add_budget(*state, NM_SCOPE_FLEET, NULL, 10);
    add_job(*state, 1, "cloud", "a")->het_id = 1;
    nm_job_t *component = add_job(*state, 2, "cloud", "b");
    component->het_id = component->het_offset = 1;
    publish_pass_result(*state, 1);
    ASSERT_EDIT("rejected", 2, .job_name = "1", .changes_account = true);
    ASSERT_EDIT("a&(nodemgr_site)", 2, .job_name = "1+0", .changes_account = true);
    ASSERT_EDIT("b&(nodemgr_site)", 2, .job_name = "1+1", .changes_account = true);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_fixture, free_fixture)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_job_admission_restricts_no_job_without_policy),
        TEST(test_job_admission_retains_debits_newer_than_snapshot),
        TEST(test_job_admission_with_budget_prices_cheapest_fitting_offer),
        TEST(test_job_admission_fails_closed_without_valid_allowance),
        TEST(test_job_admission_applies_burst_accounts_and_spot_rule),
        TEST(test_edit_guard_restricts_only_edits_affecting_admission),
        TEST(test_edit_guard_infers_unindexed_job_from_submissions),
        TEST(test_edit_guard_distinguishes_heterogeneous_components),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
