#include "shared/plan/budget_retirement.h"

#include "shared/base/timer.h"
#include "shared/plan/commitments.h"

/* Idle nodes are retired this many seconds before they exhaust the uncommitted balance, so that
 * they never spend an amount that is committed to assigned jobs. */
constexpr int RETIREMENT_LEAD_S = 30;

static bool is_unused_instance(const nm_plan_node_t *node)
{
    const nm_cluster_node_t *base = &node->base;
    if (!base->instance || !base->instance->price || base->instance->state == NM_DESTROYING ||
        !nm_cluster_node_is_empty(base))
        return false;
    NM_EACH (const nm_demand_t, demand, node->demands)
        if (demand->job)
            return false;
    return true;
}

/* An unavailable node is retired only if its instance is NM_STOPPED or it was drained
 * externally. Otherwise its state in Slurm is unknown. */
static bool can_retire_node(const nm_cluster_node_t *node)
{
    return nm_cluster_node_is_assignable(node) || node->instance->state == NM_STOPPED ||
           node->reason.code == NM_NODE_REASON_DRAINED_EXTERNALLY;
}

/* Whether nodes whose prices sum to IDLE_PRICE exhaust the uncommitted amount of BALANCE within
 * RETIREMENT_LEAD_S. */
static bool is_balance_exhausted(const nm_plan_t *plan, const nm_balance_t *balance,
                                 double idle_price, nm_timer_t *timer)
{
    double funded_s =
        nm_commitments_get_uncommitted_amounts(plan, balance).amounts[0] / idle_price * 3600;
    double remaining_s = (double)(balance->period_ends_s[0] - timer->now_s);
    return funded_s < remaining_s + RETIREMENT_LEAD_S &&
           nm_timer_has_reached_deadline(timer, timer->now_s + (int64_t)MAX(funded_s, 0) -
                                                    RETIREMENT_LEAD_S);
}

int64_t nm_budget_retirement_mark_nodes(nm_plan_t *plan)
{
    const nm_budget_table_t *budgets = plan->cluster->budgets;
    const GPtrArray *balances = nm_budget_table_get_balances(budgets);
    if (!balances->len)
        return NM_UNLIMITED;
    nm_timer_t timer = nm_timer_new(plan->cluster->now_s);
    NM_EACH (const nm_balance_t, balance, balances)
        nm_timer_has_reached_deadline(&timer, balance->period_ends_s[0]);

    g_autoptr(GPtrArray) unused_nodes = g_ptr_array_new();
    g_autofree double *idle_prices = g_new0(double, balances->len);
    NM_EACH (nm_plan_node_t, node, plan->nodes) {
        if (!is_unused_instance(node))
            continue;
        g_ptr_array_add(unused_nodes, node);
        const GPtrArray *charged = nm_budget_table_get_idle_balances(budgets, node->base.instance);
        NM_EACH (const nm_balance_t, balance, charged)
            idle_prices[balance->index] += (double)node->base.instance->price;
    }
    NM_EACH (nm_plan_node_t, node, unused_nodes) {
        const GPtrArray *charged = nm_budget_table_get_idle_balances(budgets, node->base.instance);
        NM_EACH (const nm_balance_t, balance, charged) {
            /* The idle cost of a static node is charged only to the NM_SCOPE_FLEET budget. */
            if (!can_retire_node(&node->base) ||
                (node->is_static && balance->budget->scope != NM_SCOPE_FLEET) ||
                !is_balance_exhausted(plan, balance, idle_prices[balance->index], &timer))
                continue;
            /* Every user can read a node's reason, so `detail` is the budget's scope and not the
             * account or user name. */
            node->base.schedulability = NM_NODE_RETIRING;
            node->base.reason =
                (nm_node_reason_t){NM_NODE_REASON_BUDGET_SPENT,
                                   .detail = nm_budget_scope_names[balance->budget->scope]};
            break;
        }
    }
    return timer.deadline_s;
}
