/* Measures the fraction of each budget that a simulation spends in each period. The fleet's
 * spending comes from the fake cloud; the spending of accounts and users comes from the
 * reconciler's chargeback. */
#pragma once

#include "helper/simulate/simulation.h"

/* The measured budget usage of the fleet, one account or one user. */
typedef struct {
    nm_budget_scope_t scope;
    char *name; /* NULL for the fleet */
    nm_money_t amount;
    nm_period_t period;
    double max_share;
    int64_t waiting_period_count; /* periods in which a job waited for this budget */
    /* Mean fraction of `amount` spent in the periods that waiting_period_count counts; 0 if that
     * count is 0. */
    double mean_waiting_share;
} nm_budget_usage_t;

typedef struct nm_budget_meter nm_budget_meter_t;

/* Borrows SIMULATION, whose helper must be running. */
nm_budget_meter_t *nm_budget_meter_new(nm_simulation_t *simulation);
void nm_budget_meter_free(nm_budget_meter_t *meter); /* Accepts NULL. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_budget_meter_t, nm_budget_meter_free)

/* Marks the current period of each budget in report->binding_budgets as one in which a job waited.
 * Call once per pass. */
void nm_budget_meter_record_report(nm_budget_meter_t *meter, const nm_report_t *report);

/* Like nm_simulation_run_events_until, but also records each budget's spending at the end of each
 * of its periods. */
void nm_budget_meter_run_simulation_until(nm_budget_meter_t *meter, int64_t until_s);

/* Returns one nm_budget_usage_t per measured budget, sorted by scope and name, over the periods
 * that start before END_S. The array owns its elements. */
GPtrArray *nm_budget_meter_list_usage(nm_budget_meter_t *meter, int64_t end_s);
