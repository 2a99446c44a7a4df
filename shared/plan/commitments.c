#include "shared/plan/commitments.h"

#include <math.h>
#include <string.h>

static nm_node_commitment_t *find_commitment(const nm_plan_node_t *node,
                                             const nm_balance_t *balance)
{
    nm_node_commitment_t *commitment = node->commitments;
    while (commitment && commitment->balance != balance)
        commitment = commitment->next;
    return commitment;
}

int64_t nm_commitments_get_start_s(const nm_plan_t *plan, const nm_plan_node_t *node)
{
    const nm_cluster_state_t *cluster = plan->cluster;
    const nm_cluster_node_t *base = &node->base;
    if (base->slurm_node || base->schedulability != NM_NODE_PROVISIONING)
        return cluster->now_s;
    int64_t requested_s = base->instance ? base->instance->requested_s : cluster->now_s;
    return MAX(requested_s + nm_budget_get_boot_s(cluster->fleet), cluster->now_s);
}

static nm_period_costs_t get_extension_cost(const nm_plan_t *plan, const nm_plan_node_t *node,
                                            const nm_balance_t *balance, int64_t end_s)
{
    const nm_node_commitment_t *commitment = find_commitment(node, balance);
    return nm_balance_split_cost(balance, (double)nm_cluster_node_get_price(&node->base),
                                 commitment ? commitment->end_s : plan->cluster->now_s, end_s);
}

static int64_t get_end_s(const nm_plan_t *plan, const nm_plan_node_t *node, int64_t duration_s)
{
    return nm_commitments_get_start_s(plan, node) + duration_s + NM_BUDGET_TEARDOWN_S;
}

static void extend_commitments(nm_plan_t *plan, nm_plan_node_t *node, const GPtrArray *balances,
                               int64_t end_s, bool is_unconditional)
{
    NM_EACH (const nm_balance_t, balance, balances) {
        nm_period_costs_t cost = get_extension_cost(plan, node, balance, end_s);
        nm_node_commitment_t *commitment = find_commitment(node, balance);
        if (!commitment) {
            commitment = NM_ARENA_NEW(plan->arena, nm_node_commitment_t, 1);
            *commitment = (nm_node_commitment_t){balance, .next = node->commitments};
            node->commitments = commitment;
        }
        commitment->end_s = MAX(commitment->end_s, end_s);
        nm_balance_commitment_t *total = &plan->commitments[balance->index];
        nm_period_costs_add_scaled_costs(&total->cost, &cost, 1);
        if (is_unconditional) {
            commitment->unconditional_end_s = commitment->end_s;
            nm_period_costs_add_scaled_costs(&total->unconditional_cost, &cost, 1);
        }
    }
}

void nm_commitments_add_node(nm_plan_t *plan, nm_plan_node_t *node)
{
    const nm_budget_table_t *budgets = plan->cluster->budgets;
    const nm_instance_t *instance = node->base.instance;
    int64_t now_s = plan->cluster->now_s;
    node->commitments = NULL;
    if (!nm_budget_table_get_balances(budgets)->len || !nm_cluster_node_is_managed(&node->base))
        return;
    int64_t end_s = get_end_s(plan, node, 0);
    if (instance && instance->state == NM_DESTROYING)
        end_s = CLAMP(instance->state_since_s + NM_BUDGET_TEARDOWN_S, now_s, end_s);
    extend_commitments(plan, node,
                       instance ? nm_budget_table_get_idle_balances(budgets, instance)
                                : nm_budget_table_get_fleet_balances(budgets),
                       end_s, true);
    /* A job that has no time limit, or has exceeded it, is charged as its cost accrues. */
    NM_EACH (const nm_job_t, job, node->base.running_jobs) {
        int64_t job_end_s = job->end_s ?: job->start_s + job->time_limit_s;
        extend_commitments(plan, node, nm_budget_table_get_job_balances(budgets, job),
                           MAX(job_end_s, now_s) + NM_BUDGET_TEARDOWN_S, true);
    }
}

void nm_commitments_extend_node(nm_plan_t *plan, nm_plan_node_t *node, const GPtrArray *balances,
                                int64_t duration_s)
{
    if (balances->len && nm_cluster_node_is_managed(&node->base))
        extend_commitments(plan, node, balances, get_end_s(plan, node, duration_s), false);
}

void nm_commitments_recompute_totals(nm_plan_t *plan)
{
    guint balance_count = nm_budget_table_get_balances(plan->cluster->budgets)->len;
    if (!balance_count)
        return;
    memset(plan->commitments, 0, balance_count * sizeof *plan->commitments);
    NM_EACH (nm_plan_node_t, node, plan->nodes) {
        nm_commitments_add_node(plan, node);
        NM_EACH (const nm_demand_t, demand, node->demands)
            nm_commitments_extend_node(plan, node, demand->balances, demand->budgeted_s);
    }
}

nm_period_costs_t nm_commitments_get_uncommitted_amounts(const nm_plan_t *plan,
                                                         const nm_balance_t *balance)
{
    nm_period_costs_t uncommitted = balance->unspent;
    nm_period_costs_add_scaled_costs(&uncommitted, &plan->commitments[balance->index].cost, -1);
    return uncommitted;
}

nm_money_t nm_commitments_get_current_uncommitted_amount(const nm_plan_t *plan,
                                                         const nm_balance_t *balance)
{
    return (nm_money_t)fmax(nm_commitments_get_uncommitted_amounts(plan, balance).amounts[0], 0);
}

nm_period_costs_t nm_commitments_get_launch_cost(const nm_plan_t *plan, const nm_balance_t *balance,
                                                 nm_money_t price, int64_t duration_s)
{
    int64_t now_s = plan->cluster->now_s;
    int64_t overhead_s = nm_budget_get_boot_s(plan->cluster->fleet) + NM_BUDGET_TEARDOWN_S;
    return nm_balance_split_cost(balance, (double)price, now_s, now_s + overhead_s + duration_s);
}

static nm_period_costs_t get_charge_cost(const nm_plan_t *plan, const nm_charge_t *charge,
                                         const nm_balance_t *balance)
{
    nm_period_costs_t cost = {};
    if (charge->launch_price)
        cost =
            nm_commitments_get_launch_cost(plan, balance, charge->launch_price, charge->duration_s);
    for (guint i = 0; i < charge->node_count; i++) {
        const nm_plan_node_t *node = charge->nodes[i];
        nm_period_costs_t extension =
            get_extension_cost(plan, node, balance, get_end_s(plan, node, charge->duration_s));
        nm_period_costs_add_scaled_costs(&cost, &extension, 1);
    }
    return cost;
}

int64_t nm_commitments_count_affordable_charges(const nm_plan_t *plan,
                                                const nm_period_costs_t *debits,
                                                const nm_charge_t *charge, int64_t count,
                                                nm_rejection_t *rejection)
{
    NM_EACH (const nm_balance_t, balance, charge->balances) {
        nm_period_costs_t available = nm_commitments_get_uncommitted_amounts(plan, balance);
        if (debits)
            nm_period_costs_add_scaled_costs(&available, &debits[balance->index], -1);
        nm_period_costs_t cost = get_charge_cost(plan, charge, balance);
        while (count) {
            nm_period_costs_t total = {};
            nm_period_costs_add_scaled_costs(&total, &cost, (double)count);
            int period = nm_period_costs_find_exceeded_period(&total, &available);
            if (period < 0)
                break;
            *rejection = nm_commitments_build_rejection(balance, period);
            double amount = available.amounts[period];
            count = amount > 0 ? MIN((int64_t)floor(amount / cost.amounts[period]), count - 1) : 0;
        }
        if (!count)
            break;
    }
    return count;
}

nm_rejection_t nm_commitments_check_charge(const nm_plan_t *plan, const nm_charge_t *charge)
{
    nm_rejection_t rejection = {};
    nm_commitments_count_affordable_charges(plan, NULL, charge, 1, &rejection);
    return rejection;
}

nm_period_costs_t *nm_commitments_allocate_debits(const nm_plan_t *plan)
{
    return g_new0(nm_period_costs_t, nm_budget_table_get_balances(plan->cluster->budgets)->len);
}

void nm_commitments_add_debits(const nm_plan_t *plan, nm_period_costs_t *debits,
                               const nm_charge_t *charge, int64_t count)
{
    NM_EACH (const nm_balance_t, balance, charge->balances) {
        nm_period_costs_t cost = get_charge_cost(plan, charge, balance);
        nm_period_costs_add_scaled_costs(&debits[balance->index], &cost, (double)count);
    }
}

nm_rejection_t nm_commitments_build_rejection(const nm_balance_t *balance, int period_index)
{
    return (nm_rejection_t){
        period_index ? NM_REJECTION_OVER_LATER_BUDGET : NM_REJECTION_OVER_BUDGET,
        .name = balance->setting_name, .detail = nm_period_names[balance->budget->period],
        .limit = balance->budget->amount};
}

const nm_balance_t *nm_demand_find_exceeded_balance(const nm_demand_t *demand)
{
    const nm_rejection_t *rejection = &demand->rejection;
    bool names_balance = rejection->code == NM_REJECTION_OVER_BUDGET ||
                         rejection->code == NM_REJECTION_OVER_LATER_BUDGET;
    NM_EACH (const nm_balance_t, balance, demand->balances)
        if (names_balance ? balance->setting_name == rejection->name
                          : rejection->code == NM_REJECTION_BUDGET_SPENT &&
                                balance->budget->scope == NM_SCOPE_FLEET)
            return balance;
    return NULL;
}
