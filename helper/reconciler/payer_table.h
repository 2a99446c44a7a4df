/* The spending of each user and account pair in the current day and month. */
#pragma once

#include "helper/ledger/attribution.h"

constexpr int NM_PERIOD_COUNT = NM_PERIOD_MONTH + 1;

typedef struct {
    char *user;
    char *account;
    char *parent_accounts;
    int64_t uid;
    /* Costs indexed by nm_period_t. Only `settled`, which no later report can change, is stored in
     * the ledger. */
    nm_exact_cost_t settled[NM_PERIOD_COUNT];
    nm_exact_cost_t unsettled[NM_PERIOD_COUNT];
} nm_payer_spending_t;
NM_DECLARE_SCHEMA(payer_spending)

typedef struct nm_payer_table nm_payer_table_t;

/* Borrows PAYERS, a list of nm_payer_spending_t that only the table may then modify. */
nm_payer_table_t *nm_payer_table_new(GPtrArray *payers);
void nm_payer_table_free(nm_payer_table_t *table);

/* Returns the payer of USAGE, and adds that payer to TABLE if it is missing. */
nm_payer_spending_t *nm_payer_table_get_payer(nm_payer_table_t *table, const nm_usage_t *usage);
/* Sets PERIOD's settled costs to zero, and removes the payers that then have no cost. */
void nm_payer_table_reset_period(nm_payer_table_t *table, nm_period_t period);
