/* Checks guarantees 9 and 10 of docs/reliability.md from the state of the fake cloud and the Slurm
 * model. The oracle shares no code with job admission or chargeback.
 *
 * The fleet's cost is that of all its machines. The cost of an account or a user is its jobs' share
 * of the machines that run them. That omits the boot and idle time that chargeback adds, so the
 * helper's own balances are checked too.
 *
 * No budget can bound these costs, which are exempt:
 * - a machine that runs no job within its time limit, while nodemgr cannot release it (see
 *   is_release_impaired) and for RELEASE_DELAY_S afterwards;
 * - spending before the ledger was lost;
 * - spending until MAX_JOB_DURATION_S after the last wall-clock skew, since periods and
 *   time limits are measured on it;
 * - the amount by which a machine's price exceeds a price that was lowered in the configuration. */
#include "tests/faults/fault_simulation.h"

constexpr int DAY_S = 86400;
constexpr double TOLERANCE = 1.02;
constexpr int RELEASE_DELAY_S = 180;
constexpr int MAX_JOB_DURATION_S = 900; /* boot time + longest job time limit + teardown time */
constexpr double MAX_NODE_PRICE = 1.40;
constexpr double BINDING_SHARE = 0.5;

/* The budget scopes that the oracle tracks. A `default` budget gives each account or user that it
 * covers a separate balance. The account "group" is a child of "lab". */
static const struct {
    nm_budget_scope_t scope;
    const char *name;
    budget_setting_t setting;
} scopes[ORACLE_SCOPE_COUNT] = {
    {NM_SCOPE_FLEET, NULL, BUDGET_FLEET},
    {NM_SCOPE_ACCOUNT, "lab", BUDGET_PARENT_ACCOUNT},
    {NM_SCOPE_ACCOUNT, "group", BUDGET_CHILD_ACCOUNT},
    {NM_SCOPE_ACCOUNT, "guest", BUDGET_DEFAULT_ACCOUNT},
    {NM_SCOPE_USER, "alice", BUDGET_NAMED_USER},
    {NM_SCOPE_USER, "bob", BUDGET_DEFAULT_USER},
    {NM_SCOPE_USER, "carol", BUDGET_DEFAULT_USER},
};

static const char *get_scope_label(int scope_index)
{
    return scopes[scope_index].name ?: "the fleet";
}

/* Returns the daily budget of the scope at SCOPE_INDEX, or 0 if that scope has no budget. */
static double get_budget(const fault_run_t *run, int scope_index)
{
    const int *cents = run->parameters.budget_cents;
    budget_setting_t setting = scopes[scope_index].setting;
    if (setting == BUDGET_NAMED_USER && !cents[setting])
        setting = BUDGET_DEFAULT_USER;
    return cents[setting] / 100.0;
}

static bool is_job_in_scope(const nm_simulated_job_t *job, int scope_index)
{
    const char *name = scopes[scope_index].name;
    return !name || g_str_equal(name, job->spec.user) || g_str_equal(name, job->spec.account) ||
           (g_str_equal(name, "lab") && g_str_equal(job->spec.account, "group"));
}

static bool has_cloud_fault(const nm_fake_cloud_t *cloud, nm_cloud_fault_t fault)
{
    return cloud->forced_faults[fault] || cloud->fault_probability[fault] > 0;
}

/* True if a fault prevents nodemgr from finding or destroying an empty machine. */
static bool is_release_impaired(const fault_run_t *run)
{
    const nm_simulation_t *simulation = run->simulation;
    return !simulation->reconciler || run->helper_crashed || simulation->plugin_stopped ||
           run->disk_full || run->network_partitioned || run->drop_probability > 0 ||
           has_cloud_fault(simulation->cloud, NM_FAULT_FAILED_LIST) ||
           has_cloud_fault(simulation->cloud, NM_FAULT_FAILED_DESTROY) ||
           has_cloud_fault(simulation->cloud, NM_FAULT_IGNORED_DESTROY);
}

void oracle_exempt_empty_machines(fault_run_t *run)
{
    run->oracle.empty_exempt_until_s = run->simulation->now_s + RELEASE_DELAY_S;
}

void oracle_exempt_prior_spending(fault_run_t *run)
{
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++)
        run->oracle.scopes[i].exempt_cost = run->oracle.scopes[i].cost;
}

static double get_billed_price(const nm_vm_t *vm)
{
    bool is_stopped = vm->machine->state == NM_MACHINE_STOPPED;
    return (double)(is_stopped ? vm->offer->stopped_price : vm->offer->price) / NM_MONEY_UNIT;
}

static double get_known_price(const fault_run_t *run, const nm_vm_t *vm)
{
    bool is_repriced = g_str_equal(vm->offer->size, "S") && !vm->offer->spot;
    double price = get_billed_price(vm);
    return is_repriced ? MIN(price, run->parameters.small_price_cents / 100.0) : price;
}

/* The occupancy of one machine by each scope's jobs. */
typedef struct {
    double shares[ORACLE_SCOPE_COUNT];
    /* per scope: the latest time at which a job's time limit expires, or 0 if it has no job */
    int64_t ends_s[ORACLE_SCOPE_COUNT];
} occupancy_t;

static occupancy_t compute_occupancy(const fault_run_t *run, const nm_vm_t *vm)
{
    occupancy_t occupancy = {};
    char name[64];
    g_snprintf(name, sizeof name, "%s-%s", vm->machine->prefix, vm->machine->id);
    const nm_simulated_node_t *node = nm_slurm_model_find_node(run->simulation->slurm, name);
    if (!node || !node->job_count)
        return occupancy;
    NM_EACH (const nm_simulated_job_t, job, run->simulation->slurm->running) {
        if (!g_ptr_array_find(job->nodes, node, NULL))
            continue;
        double share = job->spec.exclusive ? 1 : (double)job->spec.cpus / (double)node->node.cpus;
        share = MAX(share, (double)job->spec.memory_mib / (double)node->node.memory_mib);
        share = MAX(share, (double)job->spec.gpus / (double)MAX(node->gpus, 1));
        for (int i = 0; i < ORACLE_SCOPE_COUNT; i++) {
            if (!is_job_in_scope(job, i))
                continue;
            occupancy.shares[i] += share;
            occupancy.ends_s[i] =
                MAX(occupancy.ends_s[i], job->job.start_s + job->spec.time_limit_s);
        }
    }
    return occupancy;
}

static void accrue_machine_cost(fault_run_t *run, const nm_vm_t *vm, int64_t from_s, int64_t to_s)
{
    oracle_t *oracle = &run->oracle;
    occupancy_t occupancy = compute_occupancy(run, vm);
    double hours = (double)(to_s - from_s) / 3600;
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++) {
        double share = i == 0 ? 1 : occupancy.shares[i] / (occupancy.shares[0] ?: 1);
        bool is_exempt = from_s < oracle->all_exempt_until_s ||
                         (from_s < oracle->empty_exempt_until_s && to_s > occupancy.ends_s[i]);
        double exempt_price = get_billed_price(vm) - (is_exempt ? 0 : get_known_price(run, vm));
        oracle->scopes[i].cost += share * get_billed_price(vm) * hours;
        oracle->scopes[i].exempt_cost += share * exempt_price * hours;
    }
}

static void check_spending(fault_run_t *run)
{
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++) {
        const oracle_scope_t *scope = &run->oracle.scopes[i];
        double budget = get_budget(run, i);
        invariants_check_guarantee(
            run, 9, !budget || scope->cost - scope->exempt_cost <= TOLERANCE * budget,
            "%s spent %.3f (%.3f exempt) of a budget of %.2f", get_scope_label(i), scope->cost,
            scope->exempt_cost, budget);
    }
}

void oracle_close_period(fault_run_t *run)
{
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++) {
        oracle_scope_t scope = run->oracle.scopes[i];
        run->oracle.scopes[i] = (oracle_scope_t){};
        double budget = get_budget(run, i);
        if (!budget || scope.cost <= 0)
            continue;
        fault_run_log_event(run, "budget period", "%s spent %.3f (%.3f exempt) of %.2f",
                            get_scope_label(i), scope.cost, scope.exempt_cost, budget);
        if (scope.cost > TOLERANCE * budget)
            fault_run_log_event(run, "budget period exempted", "%s", get_scope_label(i));
        if (scope.has_waiting_job && scope.cost - scope.exempt_cost >= BINDING_SHARE * budget)
            fault_run_log_event(run,
                                (const char *[]){"binding fleet budget", "binding account budget",
                                                 "binding user budget"}[scopes[i].scope],
                                "%s", get_scope_label(i));
    }
}

static int64_t get_period_end_s(int64_t time_s)
{
    return (time_s / DAY_S + 1) * DAY_S;
}

void oracle_advance_clock(fault_run_t *run, int64_t next_s)
{
    const nm_simulation_t *simulation = run->simulation;
    if (!has_budget(&run->parameters))
        return;
    if (is_release_impaired(run))
        run->oracle.empty_exempt_until_s = next_s + RELEASE_DELAY_S;
    if (simulation->clock_skew_s) {
        run->oracle.all_exempt_until_s = next_s + MAX_JOB_DURATION_S;
        oracle_exempt_prior_spending(run);
    }
    for (int64_t from_s = simulation->now_s, to_s; from_s < next_s; from_s = to_s) {
        to_s = MIN(next_s, get_period_end_s(from_s));
        NM_EACH (const nm_vm_t, vm, simulation->cloud->vms)
            if (is_managed_vm(run, vm))
                accrue_machine_cost(run, vm, from_s, to_s);
        check_spending(run);
        if (to_s % DAY_S == 0)
            oracle_close_period(run);
    }
}

/* Checks that the budget of the scope at SCOPE_INDEX covers its cost in the current period and in
 * the next, if every running job runs until its time limit. No time limit expires after the next
 * period. JOB is used only in the violation message. */
static void check_commitment(fault_run_t *run, const nm_simulated_job_t *job, int scope_index)
{
    int64_t now_s = run->simulation->now_s, period_end_s = get_period_end_s(now_s);
    const oracle_scope_t *scope = &run->oracle.scopes[scope_index];
    double current_cost = scope->cost - scope->exempt_cost, next_cost = 0;
    NM_EACH (const nm_vm_t, vm, run->simulation->cloud->vms) {
        int64_t end_s = MAX(compute_occupancy(run, vm).ends_s[scope_index], now_s);
        double price_per_s = vm->booted ? get_known_price(run, vm) / 3600 : 0;
        current_cost += price_per_s * (double)(MIN(end_s, period_end_s) - now_s);
        next_cost += price_per_s * (double)MAX(end_s - period_end_s, 0);
    }
    double budget = get_budget(run, scope_index);
    invariants_check_guarantee(
        run, 9, MAX(current_cost, next_cost) <= TOLERANCE * budget,
        "job %d on %s commits %s to %.3f in this period and %.3f in the next, with a "
        "budget of %.2f",
        (int)job->job.id, job->job.nodes, get_scope_label(scope_index), current_cost, next_cost,
        budget);
}

void oracle_check_job_start(fault_run_t *run, const nm_simulated_job_t *job)
{
    int id = (int)job->job.id;
    fault_run_log_event(run, "job start", "%d on %s", id, job->job.nodes);
    bool uses_cloud = false;
    NM_EACH (const nm_node_t, node, job->nodes) {
        const nm_vm_t *vm = fault_run_find_vm(run, node->name);
        uses_cloud |= vm != NULL;
        invariants_check_guarantee(run, 10, !vm || !vm->offer->spot || !job->spec.no_requeue,
                                   "job %d cannot be requeued, and started on spot node %s", id,
                                   node->name);
    }
    if (!uses_cloud) {
        if (job->job.restriction.site_only)
            fault_run_log_event(run, "blocked job on site node", "%d", id);
        return;
    }
    if (job->spec.no_requeue)
        fault_run_log_event(run, "no-requeue job on cloud node", "%d", id);
    invariants_check_guarantee(
        run, 10, !run->parameters.has_burst_accounts || !g_str_equal(job->spec.account, "guest"),
        "job %d is not in burst_accounts, and started on %s", id, job->job.nodes);
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++) {
        if (!get_budget(run, i) || !is_job_in_scope(job, i))
            continue;
        invariants_check_guarantee(run, 9, job->spec.time_limit_s,
                                   "job %d has no time limit, and started under the budget of %s",
                                   id, get_scope_label(i));
        if (run->simulation->now_s >= run->oracle.all_exempt_until_s)
            check_commitment(run, job, i);
    }
}

/* Returns the helper's remaining balance for the budget of SCOPE_INDEX. */
static double get_recorded_balance(const fault_run_t *run, int scope_index)
{
    const nm_fleet_t *fleet = nm_reconciler_get_fleet(run->simulation->reconciler);
    if (scope_index == 0)
        return nm_money_to_double(fleet->budget_remaining);
    const nm_scoped_amount_t *balance = nm_scoped_amounts_find_entry(
        fleet->scope_balances, scopes[scope_index].scope, scopes[scope_index].name);
    return balance ? nm_money_to_double(balance->amount) : get_budget(run, scope_index);
}

void oracle_check_pass(fault_run_t *run, const nm_report_t *report)
{
    oracle_t *oracle = &run->oracle;
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++) {
        double budget = get_budget(run, i);
        if (!budget || run->simulation->now_s < oracle->all_exempt_until_s)
            continue;
        oracle->scopes[i].has_waiting_job |=
            nm_scoped_amounts_find_entry(report->binding_budgets, scopes[i].scope,
                                         scopes[i].name) != NULL;
        /* Chargeback may attribute any of the fleet's exempt cost to this scope. */
        double spent = budget - get_recorded_balance(run, i);
        invariants_check_guarantee(
            run, 9, i == 0 || spent - oracle->scopes[0].exempt_cost <= TOLERANCE * budget,
            "%s is charged %.3f of a budget of %.2f", get_scope_label(i), spent, budget);
    }
}

static bool is_job_affordable(const fault_run_t *run, const nm_simulated_job_t *job)
{
    double max_cost = (double)job->spec.node_count * MAX_NODE_PRICE * MAX_JOB_DURATION_S / 3600;
    for (int i = 0; i < ORACLE_SCOPE_COUNT; i++)
        if (get_budget(run, i) && is_job_in_scope(job, i) &&
            (!job->spec.time_limit_s || get_recorded_balance(run, i) < max_cost))
            return false;
    return true;
}

void oracle_check_blocked_jobs(fault_run_t *run)
{
    const nm_slurm_model_t *slurm = run->simulation->slurm;
    NM_EACH (const nm_job_t, job, slurm->snapshot->jobs)
        if (job->state == NM_JOB_RUNNING ||
            (job->state == NM_JOB_PENDING && !job->restriction.site_only &&
             !is_unrunnable_job(&((const nm_simulated_job_t *)job)->spec)))
            return; /* The cost committed to JOB may block the other jobs. */
    const pending_update_t *last_pass = run->recent_updates->pdata[run->recent_updates->len - 1];
    NM_EACH (const nm_pending_group_t, group, last_pass->report->pending_groups) {
        const nm_simulated_job_t *job =
            nm_slurm_model_find_job(slurm, g_ascii_strtoll(group->jobs[0], NULL, 10));
        if (group->reason != NM_REASON_BUDGET || !job || is_unrunnable_job(&job->spec))
            continue;
        invariants_check_guarantee(run, 9, !is_job_affordable(run, job),
                                   "job %d fits every budget, but waits: %s", (int)job->job.id,
                                   group->message);
    }
}
