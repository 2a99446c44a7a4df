/* The fleet's cost: running totals and grants for the budgets, and billing intervals for
 * chargeback. Days and months are in UTC, as on cloud invoices. */
#pragma once

#include "helper/reconciler/chargeback.h"
#include "helper/reconciler/idle_timeout.h"
#include "helper/reconciler/managed_instance.h"
#include "helper/reconciler/offer_table.h"

typedef struct nm_cost_meter nm_cost_meter_t;

typedef struct {
    nm_money_t total; /* total cost since the ledger was created */
    nm_money_t by_period[NM_PERIOD_COUNT];
} nm_spending_t;

/* The changes made by a price correction. */
typedef struct {
    int64_t node_count;
    int64_t first_s;
    int64_t last_s;
    nm_exact_cost_t old_cost;
    nm_exact_cost_t new_cost;
} nm_cost_change_t;

/* LEDGER may be NULL. */
nm_cost_meter_t *nm_cost_meter_new(nm_global_state_t *state, nm_ledger_t *ledger, nm_clock_t *clock,
                                   nm_journal_t *journal, const nm_offer_table_t *offers,
                                   const nm_idle_timeout_t *idle_timeout);
void nm_cost_meter_free(nm_cost_meter_t *meter);
/* METER owns the result. */
nm_chargeback_t *nm_cost_meter_get_chargeback(const nm_cost_meter_t *meter);

/* Adds the cost up to the current time to the totals, and starts any new day or month. */
void nm_cost_meter_accrue_cost(nm_cost_meter_t *meter);
/* Returns the time up to which cost has been accrued. */
int64_t nm_cost_meter_get_billed_s(const nm_cost_meter_t *meter);
/* Adds STEP_S to billed_s and to the times of the open intervals of INSTANCES, a list of
 * nm_managed_instance_t. */
void nm_cost_meter_shift_times(nm_cost_meter_t *meter, const GPtrArray *instances, int64_t step_s);

/* Continues the open billing interval of an instance that was loaded from the ledger. */
void nm_cost_meter_resume_interval(nm_cost_meter_t *meter, const nm_managed_instance_t *managed);
/* Starts a new billing interval if MANAGED's price, phase, cause or charge limit has changed. */
void nm_cost_meter_update_interval(nm_cost_meter_t *meter, nm_managed_instance_t *managed);
/* Queues MANAGED's open interval for the next ledger commit, and starts a new interval at
 * billed_s. */
void nm_cost_meter_split_interval(nm_cost_meter_t *meter, nm_managed_instance_t *managed);
/* Returns a new list of the open intervals of INSTANCES, each with to_s set to billed_s. */
GPtrArray *nm_cost_meter_list_open_intervals(const nm_cost_meter_t *meter,
                                             const GPtrArray *instances);
/* Ends the usage records of all jobs on NODE_NAME. */
void nm_cost_meter_end_usage(nm_cost_meter_t *meter, const char *node_name);

nm_spending_t nm_cost_meter_get_spending(const nm_cost_meter_t *meter);
/* Returns limits.budget plus its grants minus the period's spending, or NM_UNLIMITED if
 * limits.budget is not set. */
nm_money_t nm_cost_meter_get_budget_remaining(const nm_cost_meter_t *meter);
/* Returns the end of the period of limits.budget, or 0 if it is not set. */
int64_t nm_cost_meter_get_budget_end_s(const nm_cost_meter_t *meter);
int64_t nm_cost_meter_get_period_end_s(const nm_cost_meter_t *meter, nm_period_t period);
/* Returns the time at which the fleet's current hourly price exhausts limits.budget, or 0 if that
 * is not in the current period. */
int64_t nm_cost_meter_predict_exhaustion_s(const nm_cost_meter_t *meter);
/* Schedules a reconciler iteration at the predicted exhaustion of limits.budget and at the end of
 * each budget's period. */
void nm_cost_meter_schedule_budget_checks(nm_cost_meter_t *meter);

/* Returns the grants that expire at the end of the current PERIOD, as nm_scoped_amount_t. */
const GPtrArray *nm_cost_meter_get_grants(const nm_cost_meter_t *meter, nm_period_t period);
/* The sum of the grants to NAME, which is NULL for the fleet, in BUDGET's current period. */
nm_money_t nm_cost_meter_get_granted_amount(const nm_cost_meter_t *meter, const nm_budget_t *budget,
                                            const char *name);
void nm_cost_meter_set_granted_amount(nm_cost_meter_t *meter, const nm_budget_t *budget,
                                      const char *name, nm_money_t amount);

/* Applies CORRECTION to the ledger and to all totals, and sets CHANGE. The intervals of
 * correction->size must be committed up to billed_s. Fails if CORRECTION covers no interval. */
bool nm_cost_meter_correct_prices(nm_cost_meter_t *meter, const nm_price_correction_t *correction,
                                  nm_cost_change_t *change, GError **error);

/* Prunes the ledger's history, at most once a day. */
void nm_cost_meter_prune_history(nm_cost_meter_t *meter);
/* Returns the time from which the ledger's billing intervals are complete. */
int64_t nm_cost_meter_get_history_start_s(const nm_cost_meter_t *meter);
/* Sets the history start time to the current time. Call after the ledger's history was lost. */
void nm_cost_meter_reset_history_start(nm_cost_meter_t *meter);
