/* The administrative requests that change budgets and recorded spending. Each function applies its
 * change without committing it, and returns a new message, or NULL with ERROR set. */
#pragma once

#include "helper/api/api.h"
#include "helper/reconciler/persistence.h"

typedef struct {
    nm_journal_t *journal;
    const nm_offer_table_t *offers;
    nm_cost_meter_t *meter;
    nm_instance_store_t *instances;
    nm_persistence_t *persistence;
} nm_budget_admin_t;

char *nm_budget_admin_grant_amount(const nm_budget_admin_t *admin, const nm_query_t *query,
                                   GError **error);
/* Requires a reconciler that has a ledger. */
char *nm_budget_admin_correct_price(const nm_budget_admin_t *admin, const nm_query_t *query,
                                    GError **error);
