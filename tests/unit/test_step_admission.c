/* Tests job admission in one pass: budgets, burst_accounts, the spot rule and Slurm updates. */
#include "tests/fixtures/step_fixture.h"

constexpr int HOUR_S = 3600;
/* STEP_FIXTURE_NOW_S is 08:00 UTC. */
constexpr int MIDNIGHT_S = STEP_FIXTURE_NOW_S + 16 * HOUR_S;

/* A 56-minute time limit plus 4 minutes of boot and teardown commits the cost of exactly one hour
 * of a new node. */
constexpr int ONE_HOUR_LIMIT_S = 56 * 60;
#define SIZE_UNIT "- {name: U, cpus: 2, memory: 8GB, price: 1}\n"
#define SIZE_MIXED                                                                                 \
    "- {name: X, cpus: 2, memory: 8GB, any_of: [{spot: true, price: 0.3}, {price: 1}]}\n"

static const char *intern_string(step_fixture_t *fixture, const char *string)
{
    return nm_snapshot_intern_string(fixture->snapshot, string);
}

static nm_job_t *submit_job(step_fixture_t *fixture, const char *account, int64_t time_limit_s)
{
    nm_job_t *job = SUBMIT(fixture, .cpus_per_task = 2);
    job->account = intern_string(fixture, account);
    job->time_limit_s = time_limit_s;
    return job;
}

static nm_node_t *add_cloud_node(step_fixture_t *fixture, const char *offer, nm_state_t state)
{
    return step_fixture_add_node(fixture, step_fixture_add_instance(fixture, offer, state));
}

static void add_site_node(step_fixture_t *fixture)
{
    *nm_snapshot_add_node(fixture->snapshot) =
        (nm_node_t){.name = intern_string(fixture, "site1"),
                    .features = intern_string(fixture, NM_SITE_FEATURE),
                    .partitions = intern_string(fixture, "cloud"),
                    .cpus = 2,
                    .memory_mib = 8000};
}

static nm_partition_t *get_partition(step_fixture_t *fixture)
{
    return fixture->snapshot->partitions->pdata[0];
}

static const char *get_offer_id(step_fixture_t *fixture, bool spot)
{
    NM_EACH (const nm_offer_t, offer, fixture->config->settings->offers)
        if (offer->spot == spot)
            return offer->id;
    return NULL;
}

static void set_fleet_balance(step_fixture_t *fixture, nm_money_t amount)
{
    fixture->fleet->has_budget = true;
    fixture->fleet->budget_remaining = amount;
}

static void set_account_balance(step_fixture_t *fixture, const char *account, nm_money_t amount)
{
    g_ptr_array_add(
        fixture->fleet->scope_balances,
        nm_scoped_amount_copy(&(nm_scoped_amount_t){NM_SCOPE_ACCOUNT, (char *)account, amount}));
}

/* Formats each NM_SLURM_RESTRICT_JOB in UPDATES as "+JOB_ID=RESTRICTION", and each
 * NM_SLURM_RELAX_JOB as "-JOB_ID=RESTRICTION". */
static const char *format_restriction_updates(step_fixture_t *fixture, const GPtrArray *updates)
{
    g_autoptr(GString) text = g_string_new(NULL);
    NM_EACH (const nm_slurm_update_t, update, updates) {
        const nm_job_restriction_t *restriction = &update->restriction;
        if (update->operation != NM_SLURM_RESTRICT_JOB && update->operation != NM_SLURM_RELAX_JOB)
            continue;
        g_string_append_printf(text, "%s%c%" PRId64, text->len ? " " : "",
                               update->operation == NM_SLURM_RELAX_JOB ? '-' : '+', update->number);
        if (update->argument)
            g_string_append_printf(text, "[%s]", update->argument);
        g_string_append_printf(text, "=%s%s", restriction->site_only ? "site" : restriction->sizes ?: "any", restriction->no_spot ? "/no_spot" : "");
    }
    return intern_string(fixture, text->str) ?: "";
}

#define assert_restriction_updates(fixture, expected)                                              \
    assert_string_equal(format_restriction_updates(fixture, (fixture)->actions->slurm_updates),    \
                        expected)

static const nm_slurm_update_t *find_update(step_fixture_t *fixture, nm_slurm_operation_t operation)
{
    NM_EACH (const nm_slurm_update_t, update, fixture->actions->slurm_updates)
        if (update->operation == operation)
            return update;
    return NULL;
}

static const char *get_budget_message(step_fixture_t *fixture)
{
    return step_fixture_get_pending_message(fixture, NM_REASON_BUDGET) ?: "";
}

TEST(test_step_restricts_budgeted_job_while_orphan_node_is_schedulable)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=100/day");
    set_fleet_balance(fixture, 100 * NM_MONEY_UNIT);
    nm_node_t *orphan = add_cloud_node(fixture, "U", NM_IDLE);
    g_ptr_array_set_size(fixture->fleet->instances, 0);
    fixture->fleet->initial_sync_done = false;
    fixture->fleet->pause_reason = g_strdup("the ledger was lost");
    submit_job(fixture, "a", HOUR_S);
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "+1=site");
    NM_EACH (const nm_scoped_amount_t, amount, fixture->actions->allowance->amounts)
        assert_int_equal(amount->amount, 0);

    orphan->drained = true;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "");
}

TEST(test_step_updates_no_job_without_policy)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.max_nodes=1");
    submit_job(fixture, "a", 0)->is_interruption_fatal = true;
    submit_job(fixture, "a", 0);
    fixture->now_s += HOUR_S;
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "");
    assert_null(find_update(fixture, NM_SLURM_COMMENT_JOB));
}

TEST(test_step_restores_edited_jobs_after_policy_removal)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "");
    nm_job_t *job = submit_job(fixture, "a", 0);
    job->restriction.site_only = true;
    job->comment = intern_string(fixture, "budget: stale");
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "-1=any");
    assert_null(find_update(fixture, NM_SLURM_COMMENT_JOB)->argument);
}

TEST(test_step_edits_no_job_within_budget_at_node_limit)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.budget=10/day limits.max_nodes=2");
    for (int i = 0; i < 50; i++)
        submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    assert_string_equal(step_fixture_run_step(fixture), "U U");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_NODE_CAP), 48);
    assert_restriction_updates(fixture, "");
}

TEST(test_step_commits_boot_and_teardown_cost_on_launch)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=2/day");
    submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    nm_job_t *second = submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    assert_string_equal(step_fixture_run_step(fixture), "U U");
    assert_int_equal(fixture->actions->report->committed_cost, CENTS(200));
    second->time_limit_s += 60;
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "+2=site");
    assert_contains(get_budget_message(fixture), "limits.budget (2/day, 1.00 uncommitted)");
    assert_int_equal(fixture->actions->report->binding_budgets->len, 1);
}

TEST(test_step_keeps_job_admitted_during_node_boot)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=1/day");
    submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    assert_string_equal(step_fixture_run_step(fixture), "U");
    step_fixture_accept_launches(fixture);
    fixture->now_s += 108;
    set_fleet_balance(fixture, CENTS(97));
    step_fixture_run_step(fixture);
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_BOOTING), 1);
    assert_restriction_updates(fixture, "");
}

TEST(test_step_checks_each_budget_period_for_multi_period_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=10/day");
    fixture->now_s = MIDNIGHT_S - 600;
    submit_job(fixture, "a", 11 * HOUR_S);
    submit_job(fixture, "a", 9 * HOUR_S);
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "+1=site");
    assert_contains(get_budget_message(fixture), "in a later day");
    assert_true(fixture->actions->next_pass_s <= MIDNIGHT_S);
}

TEST(test_step_restricts_job_without_time_limit_to_site_nodes)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=100/day");
    add_site_node(fixture);
    add_cloud_node(fixture, "U", NM_IDLE);
    submit_job(fixture, "a", 0);
    submit_job(fixture, "a", 0);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_STARTING), 1);
    assert_contains(get_budget_message(fixture), "--time");
    assert_restriction_updates(fixture, "+1=site +2=site");
}

TEST(test_step_assigns_existing_node_to_job_behind_blocked_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=2/day");
    add_cloud_node(fixture, "U", NM_JOINING);
    submit_job(fixture, "a", 10 * HOUR_S);
    submit_job(fixture, "a", 60);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "+1=site");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_RESUME), "nm-1");
}

TEST(test_step_restricts_held_job_over_budget)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=5/day");
    add_cloud_node(fixture, "U", NM_IDLE);
    submit_job(fixture, "a", 10 * HOUR_S)->ineligible_reason = "it is held";
    submit_job(fixture, "a", HOUR_S)->ineligible_reason = "it is held";
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "+1=site");
}

TEST(test_step_skips_restriction_if_job_fits_no_cloud_node)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.budget=5/day partitions.cloud.burst_accounts=a");
    submit_job(fixture, "b", 0)->request.cpus_per_task = 64;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "");
}

TEST(test_step_pins_job_if_another_size_exceeds_budget)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S SIZE_L, "limits.budget=5/day");
    add_cloud_node(fixture, "L", NM_IDLE);
    nm_job_t *job = submit_job(fixture, "a", 10 * HOUR_S);
    assert_string_equal(step_fixture_run_step(fixture), "S");
    assert_restriction_updates(fixture, "+1=S");
    job->restriction.sizes = intern_string(fixture, "S");
    step_fixture_accept_launches(fixture);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "");
}

TEST(test_step_admits_job_within_existing_node_commitment)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_L, "limits.budget=15/day");
    step_fixture_add_running_job(fixture, add_cloud_node(fixture, "L", NM_BUSY), 2)->time_limit_s =
        10 * HOUR_S;
    submit_job(fixture, "a", 9 * HOUR_S)->restriction.site_only = true;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "-2=any");

    /* Slurm could start the pending job on this idle L node instead of the busy one, which would
     * exceed the budget. */
    add_cloud_node(fixture, "L", NM_IDLE);
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_BUDGET), 1);
}

TEST(test_job_backoff_ignores_idle_time_before_relaxation)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=100/day");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "U", NM_IDLE);
    step_fixture_add_node(fixture, instance);
    submit_job(fixture, "a", HOUR_S)->restriction.site_only = true;
    fixture->now_s += HOUR_S;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "-1=any");
    assert_int_equal(fixture->actions->fleet_update->job_backoffs->len, 0);
    assert_int_equal(step_fixture_find_transition(fixture, instance)->to, NM_BUSY);
}

TEST(test_step_splits_only_admitted_tasks_from_array)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=3/day");
    nm_job_t *job = submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    job->array_id = job->id;
    job->array_tasks = intern_string(fixture, "1-100000");
    assert_string_equal(step_fixture_run_step(fixture), "U U U");
    assert_restriction_updates(fixture, "+1=site -1[1-3]=any");
    assert_int_equal(step_fixture_count_pending_jobs(fixture, NM_REASON_BUDGET), 99997);
}

TEST(test_step_orders_split_array_task_before_later_tasks)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=1/day");
    nm_job_t *remainder = submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    nm_job_t *first_task = submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    first_task->priority = remainder->priority;
    first_task->array_id = remainder->array_id = remainder->id;
    first_task->array_tasks = intern_string(fixture, "1");
    remainder->array_tasks = intern_string(fixture, "2-4");
    remainder->restriction.site_only = true;
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "");
}

TEST(test_step_commits_existing_and_new_nodes_for_multi_node_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=2.5/day");
    add_cloud_node(fixture, "U", NM_IDLE);
    nm_job_t *job = submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    job->request.min_nodes = 3;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "+1=site");
    job->request.min_nodes = 2;
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "");
}

TEST(test_step_checks_all_component_budgets_for_heterogeneous_job)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.account_budgets.b=0.5/day");
    submit_job(fixture, "a", HOUR_S)->het_id = 1;
    nm_job_t *second = submit_job(fixture, "b", HOUR_S);
    second->het_id = second->het_offset = 1;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "+1=site +2=site");
}

TEST(test_step_admits_other_accounts_if_one_budget_is_exhausted)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.account_budgets.default=5/day limits.max_nodes=1");
    set_account_balance(fixture, "a", CENTS(10));
    submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    submit_job(fixture, "b", ONE_HOUR_LIMIT_S);
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "+1=site");
    assert_contains(get_budget_message(fixture), "limits.account_budgets.default for account a");
    assert_int_equal(
        nm_scoped_amounts_find_entry(fixture->actions->report->commitments, NM_SCOPE_ACCOUNT, "b")
            ->amount,
        CENTS(100));
}

TEST(test_step_applies_parent_account_and_user_budgets_to_jobs)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(
        SIZE_UNIT, "limits.account_budgets.science=2/day limits.user_budgets.ann=1/day");
    const char *accounts[] = {"a", "b", "c"};
    for (size_t i = 0; i < G_N_ELEMENTS(accounts); i++)
        submit_job(fixture, accounts[i], ONE_HOUR_LIMIT_S)->parent_accounts =
            intern_string(fixture, "science,root");
    for (int i = 0; i < 2; i++)
        submit_job(fixture, "arts", ONE_HOUR_LIMIT_S)->user = intern_string(fixture, "ann");
    submit_job(fixture, "arts", 0);
    assert_string_equal(step_fixture_run_step(fixture), "U U U U");
    assert_restriction_updates(fixture, "+3=site +5=site");
}

TEST(test_step_sets_allowance_to_half_of_uncommitted_balance)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=9/day");
    submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    step_fixture_run_step(fixture);
    const nm_allowance_t *allowance = fixture->actions->allowance;
    assert_in_range(nm_scoped_amounts_find_entry(allowance->amounts, NM_SCOPE_FLEET, NULL)->amount,
                    CENTS(400) - 1, CENTS(400));
    assert_int_equal(allowance->max_node_price, CENTS(100));
}

TEST(test_step_assigns_no_cloud_node_to_excluded_account)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "partitions.cloud.burst_accounts=a");
    add_cloud_node(fixture, "U", NM_IDLE);
    submit_job(fixture, "b", 0);
    submit_job(fixture, "a", 0)->restriction.site_only = true;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "+1=site -2=any");
    assert_contains(step_fixture_get_pending_message(fixture, NM_REASON_NOT_ELIGIBLE),
                    "burst_accounts");
}

TEST(test_step_excludes_spot_for_no_requeue_job_unless_requested)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_MIXED, "");
    add_cloud_node(fixture, get_offer_id(fixture, true), NM_IDLE);
    nm_job_t *job = submit_job(fixture, "a", 0);
    job->is_interruption_fatal = true;
    assert_string_equal(step_fixture_run_step(fixture), get_offer_id(fixture, false));
    assert_restriction_updates(fixture, "+1=any/no_spot");
    job->request.constraint = intern_string(fixture, "spot");
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "");
}

TEST(test_step_disables_offers_without_job_edits_in_unmarked_partition)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.budget=5/day defaults.min=2");
    get_partition(fixture)->has_unmarked_site_nodes = true;
    add_cloud_node(fixture, "U", NM_IDLE);
    submit_job(fixture, "a", HOUR_S)->restriction.site_only = true;
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "-1=any");
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-1");
    assert_contains(step_fixture_get_pending_message(fixture, NM_REASON_NOT_ELIGIBLE),
                    NM_SITE_FEATURE);
    assert_string_equal(fixture->actions->report->unmarked_partitions[0], "cloud");
}

TEST(test_step_disables_only_spot_in_unmarked_partition_without_budget)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_MIXED, "");
    get_partition(fixture)->has_unmarked_site_nodes = true;
    submit_job(fixture, "a", 0)->is_interruption_fatal = true;
    assert_string_equal(step_fixture_run_step(fixture), get_offer_id(fixture, false));
    assert_restriction_updates(fixture, "");
}

TEST(test_step_reports_unmarked_partition_of_restricted_job_without_policy)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=5/day");
    nm_partition_t *own = nm_snapshot_add_partition(fixture->snapshot);
    *own = (nm_partition_t){.name = intern_string(fixture, "own"),
                            .has_unmarked_site_nodes = true,
                            .lacks_managed_nodes = true};
    g_ptr_array_add(fixture->job_partitions, &(nm_job_partition_t){.partition = own});
    *nm_snapshot_add_node(fixture->snapshot) =
        (nm_node_t){.name = intern_string(fixture, "site1"), .partitions = own->name, .cpus = 2};
    submit_job(fixture, "a", 0)->restriction.site_only = true;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "");
    assert_contains(step_fixture_get_pending_message(fixture, NM_REASON_NOT_ELIGIBLE),
                    "partition own");
    assert_string_equal(fixture->actions->report->unmarked_partitions[0], "own");
}

TEST(test_step_does_not_pin_job_with_counted_alternatives)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_S SIZE_L, "limits.budget=5/day");
    nm_job_t *job = submit_job(fixture, "a", 20 * HOUR_S);
    job->request.min_nodes = 2;
    job->request.constraint = intern_string(fixture, "(S|L)*2");
    assert_string_equal(step_fixture_run_step(fixture), "S S");
    assert_restriction_updates(fixture, "");
    add_cloud_node(fixture, "L", NM_IDLE);
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_restriction_updates(fixture, "+1=site");
}

TEST(test_step_restricts_task_range_before_relaxing_array_record)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=1/day");
    add_site_node(fixture);
    nm_job_t *job = submit_job(fixture, "a", ONE_HOUR_LIMIT_S);
    job->array_id = job->id;
    job->array_tasks = intern_string(fixture, "1-2");
    job->restriction.site_only = true;
    assert_string_equal(step_fixture_run_step(fixture), "U");
    assert_restriction_updates(fixture, "+1[1]=site -1=any");
}

TEST(test_step_does_not_admit_cloud_node_with_site_feature)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "U", NM_JOINING);
    step_fixture_add_node(fixture, instance)->features =
        intern_string(fixture, NM_FEATURE "," NM_SITE_FEATURE);
    step_fixture_run_step(fixture);
    assert_null(find_update(fixture, NM_SLURM_RESUME));
    assert_true(step_fixture_find_transition(fixture, instance)->failure);
    assert_contains(find_update(fixture, NM_SLURM_CREATE_PLACEHOLDER)->argument, NM_SITE_FEATURE);
}

TEST(test_step_retires_warm_node_before_budget_exhaustion)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.budget=1/day defaults.min=1");
    add_cloud_node(fixture, "U", NM_IDLE);
    step_fixture_run_step(fixture);
    assert_null(find_update(fixture, NM_SLURM_DRAIN));
    assert_in_range(fixture->actions->next_pass_s - fixture->now_s, HOUR_S - 151, HOUR_S - 150);
    set_fleet_balance(fixture, CENTS(4));
    assert_string_equal(step_fixture_run_step(fixture), "");
    assert_contains(find_update(fixture, NM_SLURM_DRAIN)->argument, "the fleet budget");
}

TEST(test_step_launches_warm_nodes_only_if_budget_covers_min_warm_time)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.budget=0.5/day defaults.min=5");
    assert_string_equal(step_fixture_run_step(fixture), "U U");
}

TEST(test_step_retires_idle_node_when_payer_budget_is_exhausted)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.account_budgets.a=5/day defaults.idle=1h");
    add_cloud_node(fixture, "U", NM_IDLE);
    add_cloud_node(fixture, "U", NM_IDLE);
    nm_idle_charge_t *charge = nm_idle_charge_new();
    charge->instance = 2;
    charge->until_s = fixture->now_s + HOUR_S;
    g_ptr_array_add(charge->shares,
                    nm_payer_share_copy(&(nm_payer_share_t){.account = "a", .fraction = 1}));
    g_ptr_array_add(fixture->fleet->idle_charges, charge);
    set_account_balance(fixture, "a", CENTS(4));
    step_fixture_run_step(fixture);
    assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN), "nm-2");
}

TEST(test_step_releases_empty_reserved_node_only_for_maintenance_or_budget)
{
    const struct {
        bool in_maintenance;
        int balance_cents;
        const char *expected_targets;
    } cases[] = {{false, 500, ""}, {true, 500, "nm-1"}, {false, 1, "nm-1"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(step_fixture_t) fixture =
            step_fixture_new(SIZE_UNIT, "limits.budget=5/day defaults.idle=1min");
        nm_instance_t *instance = step_fixture_add_instance(fixture, "U", NM_IDLE);
        nm_node_t *node = step_fixture_add_node(fixture, instance);
        node->reservation = intern_string(fixture, "r");
        node->in_maintenance = cases[i].in_maintenance;
        set_fleet_balance(fixture, CENTS(cases[i].balance_cents));
        fixture->now_s += 60;
        step_fixture_run_step(fixture);
        assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DRAIN),
                            cases[i].expected_targets);
        node->drained = true;
        instance->state = NM_DRAINING;
        step_fixture_run_step(fixture);
        assert_string_equal(step_fixture_get_update_targets(fixture, NM_SLURM_DOWN),
                            cases[i].expected_targets);
    }
}

TEST(test_wind_down_restores_jobs_after_node_drain)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=5/day");
    nm_instance_t *instance = step_fixture_add_instance(fixture, "U", NM_IDLE);
    nm_node_t *node = step_fixture_add_node(fixture, instance);
    submit_job(fixture, "a", 0)->restriction.site_only = true;
    fixture->fleet->winding_down = instance->deletion_requested = true;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "");
    assert_false(fixture->actions->allowance->winding_down);
    node->drained = true;
    step_fixture_run_step(fixture);
    assert_restriction_updates(fixture, "-1=any");
    assert_true(fixture->actions->allowance->winding_down);
    assert_int_equal(fixture->actions->report->edited_job_count, 1);
}

TEST(test_fallback_drains_nodes_under_budget_and_restricts_accounts)
{
    g_autoptr(step_fixture_t) fixture =
        step_fixture_new(SIZE_UNIT, "limits.budget=5/day partitions.cloud.burst_accounts=a");
    add_cloud_node(fixture, "U", NM_IDLE);
    add_cloud_node(fixture, "U", NM_DRAINING)->reason =
        "nodemgr: resumed for jobs that suit its price";
    submit_job(fixture, "a", HOUR_S);
    submit_job(fixture, "b", HOUR_S);
    g_autoptr(GPtrArray) updates =
        nm_step_build_fallback_updates(fixture->snapshot, fixture->config->settings);
    assert_string_equal(format_restriction_updates(fixture, updates), "+2=site");
    assert_int_equal(updates->len, 2);
    assert_int_equal(((nm_slurm_update_t *)updates->pdata[1])->operation, NM_SLURM_DRAIN);
}

TEST(test_step_writes_comment_once_after_delay_and_clears_on_job_start)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=5/day");
    nm_job_t *job = submit_job(fixture, "a", 10 * HOUR_S);
    step_fixture_run_step(fixture);
    assert_null(find_update(fixture, NM_SLURM_COMMENT_JOB));
    fixture->now_s = fixture->actions->next_pass_s;
    step_fixture_run_step(fixture);
    job->comment = intern_string(fixture, find_update(fixture, NM_SLURM_COMMENT_JOB)->argument);
    assert_contains(job->comment, "budget: ");
    assert_contains(job->comment, "size=U price=1/h max_cost=10.00");
    set_fleet_balance(fixture, CENTS(400));
    step_fixture_run_step(fixture);
    assert_null(find_update(fixture, NM_SLURM_COMMENT_JOB));
    job->state = NM_JOB_RUNNING;
    step_fixture_run_step(fixture);
    assert_null(find_update(fixture, NM_SLURM_COMMENT_JOB)->argument);
}

TEST(test_step_limits_comment_updates_per_pass)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "limits.budget=5/day");
    for (int i = 0; i < 1000; i++)
        submit_job(fixture, "a", 0);
    fixture->now_s += 60;
    step_fixture_run_step(fixture);
    int comment_count = 0;
    NM_EACH (const nm_slurm_update_t, update, fixture->actions->slurm_updates)
        comment_count += update->operation == NM_SLURM_COMMENT_JOB;
    assert_int_equal(comment_count, 200);
}

TEST(test_step_writes_cost_of_finished_job)
{
    g_autoptr(step_fixture_t) fixture = step_fixture_new(SIZE_UNIT, "");
    g_ptr_array_add(fixture->fleet->job_costs,
                    nm_job_cost_copy(&(nm_job_cost_t){7, .cost = CENTS(125)}));
    step_fixture_run_step(fixture);
    const nm_slurm_update_t *update = find_update(fixture, NM_SLURM_WRITE_JOB_COST);
    assert_int_equal(update->number, 7);
    assert_string_equal(update->argument, "cost=1.2500");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_step_restricts_budgeted_job_while_orphan_node_is_schedulable),
        cmocka_unit_test(test_step_updates_no_job_without_policy),
        cmocka_unit_test(test_step_restores_edited_jobs_after_policy_removal),
        cmocka_unit_test(test_step_edits_no_job_within_budget_at_node_limit),
        cmocka_unit_test(test_step_commits_boot_and_teardown_cost_on_launch),
        cmocka_unit_test(test_step_keeps_job_admitted_during_node_boot),
        cmocka_unit_test(test_step_checks_each_budget_period_for_multi_period_job),
        cmocka_unit_test(test_step_restricts_job_without_time_limit_to_site_nodes),
        cmocka_unit_test(test_step_assigns_existing_node_to_job_behind_blocked_job),
        cmocka_unit_test(test_step_restricts_held_job_over_budget),
        cmocka_unit_test(test_step_skips_restriction_if_job_fits_no_cloud_node),
        cmocka_unit_test(test_step_pins_job_if_another_size_exceeds_budget),
        cmocka_unit_test(test_step_admits_job_within_existing_node_commitment),
        cmocka_unit_test(test_job_backoff_ignores_idle_time_before_relaxation),
        cmocka_unit_test(test_step_splits_only_admitted_tasks_from_array),
        cmocka_unit_test(test_step_orders_split_array_task_before_later_tasks),
        cmocka_unit_test(test_step_commits_existing_and_new_nodes_for_multi_node_job),
        cmocka_unit_test(test_step_checks_all_component_budgets_for_heterogeneous_job),
        cmocka_unit_test(test_step_admits_other_accounts_if_one_budget_is_exhausted),
        cmocka_unit_test(test_step_applies_parent_account_and_user_budgets_to_jobs),
        cmocka_unit_test(test_step_sets_allowance_to_half_of_uncommitted_balance),
        cmocka_unit_test(test_step_assigns_no_cloud_node_to_excluded_account),
        cmocka_unit_test(test_step_excludes_spot_for_no_requeue_job_unless_requested),
        cmocka_unit_test(test_step_disables_offers_without_job_edits_in_unmarked_partition),
        cmocka_unit_test(test_step_disables_only_spot_in_unmarked_partition_without_budget),
        cmocka_unit_test(test_step_reports_unmarked_partition_of_restricted_job_without_policy),
        cmocka_unit_test(test_step_does_not_pin_job_with_counted_alternatives),
        cmocka_unit_test(test_step_restricts_task_range_before_relaxing_array_record),
        cmocka_unit_test(test_step_does_not_admit_cloud_node_with_site_feature),
        cmocka_unit_test(test_step_retires_warm_node_before_budget_exhaustion),
        cmocka_unit_test(test_step_launches_warm_nodes_only_if_budget_covers_min_warm_time),
        cmocka_unit_test(test_step_retires_idle_node_when_payer_budget_is_exhausted),
        cmocka_unit_test(test_step_releases_empty_reserved_node_only_for_maintenance_or_budget),
        cmocka_unit_test(test_wind_down_restores_jobs_after_node_drain),
        cmocka_unit_test(test_fallback_drains_nodes_under_budget_and_restricts_accounts),
        cmocka_unit_test(test_step_writes_comment_once_after_delay_and_clears_on_job_start),
        cmocka_unit_test(test_step_limits_comment_updates_per_pass),
        cmocka_unit_test(test_step_writes_cost_of_finished_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
