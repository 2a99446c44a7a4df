#include "helper/reconciler/budget_admin.h"

#include "helper/base/format.h"
#include "helper/reconciler/budget_balances.h"

/* MAX_GRANT and MAX_PRICE prevent overflow in sums of grants and of nm_exact_cost_t values. */
constexpr nm_money_t MAX_GRANT = (nm_money_t)1'000'000'000'000 * NM_MONEY_UNIT;
constexpr nm_money_t MAX_PRICE = (nm_money_t)1'000'000 * NM_MONEY_UNIT;

static const nm_budget_t *find_granted_budget(const nm_budget_admin_t *admin,
                                              nm_budget_scope_t scope, const char *name,
                                              GError **error)
{
    const char *scope_name = nm_budget_scope_names[scope];
    if (scope != NM_SCOPE_FLEET && (!name || g_str_equal(name, NM_DEFAULT_BUDGET_NAME))) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "a grant needs the name of one %s, got '%s'",
                    scope_name, name ?: "");
        return NULL;
    }
    const nm_budget_t *budget = nm_budget_balances_find_budget(
        admin->meter, nm_offer_table_get_settings(admin->offers)->budgets, scope, name);
    if (!budget && scope == NM_SCOPE_FLEET)
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "limits.budget is not set; name an account or a user that has a budget");
    else if (!budget)
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "%s %s has no budget of its own in limits.%s_budgets; nodemgr-status "
                    "--budgets lists the budgets",
                    scope_name, name, scope_name);
    return budget;
}

char *nm_budget_admin_grant_amount(const nm_budget_admin_t *admin, const nm_query_t *query,
                                   GError **error)
{
    /* Slurm's account names are in lower case. */
    g_autofree char *name = query->scope == NM_SCOPE_FLEET || !query->name ? NULL
                            : query->scope == NM_SCOPE_ACCOUNT ? g_ascii_strdown(query->name, -1)
                                                               : g_strdup(query->name);
    const nm_budget_t *budget = find_granted_budget(admin, query->scope, name, error);
    if (!budget)
        return NULL;
    g_autofree char *budget_name =
        nm_covering_budget_format_name(&(nm_covering_budget_t){budget, name});
    const char *period = nm_period_names[budget->period];
    nm_money_t granted = nm_cost_meter_get_granted_amount(admin->meter, budget, name);
    if (!query->amount || query->amount < -granted || query->amount > MAX_GRANT - granted) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "invalid amount %g for %s, whose grants this %s are %s: the amount must not "
                    "be 0, and the grants must stay between 0 and %g",
                    nm_money_to_double(query->amount), budget_name, period,
                    nm_format_money(granted).str, nm_money_to_double(MAX_GRANT));
        return NULL;
    }
    granted += query->amount;
    nm_cost_meter_set_granted_amount(admin->meter, budget, name, granted);
    g_autofree char *outcome = g_strdup_printf(
        "%s is %s for this %s, of which %s is granted", budget_name,
        nm_format_money(budget->amount + granted).str, period, nm_format_money(granted).str);
    nm_journal_log_event(admin->journal, "grant", NULL, "%s", outcome);
    return g_strconcat(outcome, ".", NULL);
}

static bool validate_correction(const nm_price_correction_t *correction, GError **error)
{
    if (!correction->size)
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "a price correction needs a size's name");
    else if (correction->price < 0 || correction->price > MAX_PRICE)
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "the price must be from 0 to %g, got %g",
                    nm_money_to_double(MAX_PRICE), nm_money_to_double(correction->price));
    else if (correction->from_s >= correction->to_s)
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT,
                    "--since must be before --until and the current time");
    else
        return true;
    return false;
}

/* Splits the open billing intervals of SIZE's instances and commits the ledger, because a price
 * correction applies only to stored intervals. */
static bool commit_open_intervals(const nm_budget_admin_t *admin, const char *size, GError **error)
{
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(admin->instances))
        if (g_str_equal(managed->instance->size, size))
            nm_cost_meter_split_interval(admin->meter, managed);
    nm_journal_mark_dirty(admin->journal);
    if (nm_persistence_commit_changes(admin->persistence))
        return true;
    g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "the ledger cannot be written: %s",
                nm_persistence_get_error(admin->persistence));
    return false;
}

/* Corrects the price of outdated instances, which configuration changes do not update. */
static void correct_outdated_instances(const nm_budget_admin_t *admin,
                                       const nm_price_correction_t *correction)
{
    NM_EACH (nm_managed_instance_t, managed, nm_instance_store_get_instances(admin->instances)) {
        nm_instance_t *instance = managed->instance;
        if (!g_str_equal(instance->size, correction->size) || !instance->price ||
            instance->state == NM_STOPPED ||
            !nm_instance_store_is_outdated(admin->instances, managed))
            continue;
        instance->price = correction->price;
        nm_instance_store_record_change(admin->instances, managed);
    }
}

static bool is_configured_price(const nm_settings_t *settings,
                                const nm_price_correction_t *correction)
{
    bool has_size = false;
    NM_EACH (const nm_offer_t, offer, settings->offers) {
        if (!g_str_equal(offer->size, correction->size))
            continue;
        if (offer->price == correction->price)
            return true;
        has_size = true;
    }
    return !has_size;
}

char *nm_budget_admin_correct_price(const nm_budget_admin_t *admin, const nm_query_t *query,
                                    GError **error)
{
    int64_t now_s = nm_cost_meter_get_billed_s(admin->meter);
    nm_price_correction_t correction = {query->name, query->amount, MAX(query->from_s, 0),
                                        query->to_s > 0 ? MIN(query->to_s, now_s) : now_s};
    nm_cost_change_t change;
    if (!validate_correction(&correction, error) ||
        !commit_open_intervals(admin, correction.size, error) ||
        !nm_cost_meter_correct_prices(admin->meter, &correction, &change, error))
        return NULL;
    bool reaches_present = correction.to_s == now_s;
    if (reaches_present)
        correct_outdated_instances(admin, &correction);
    g_autofree char *outcome = g_strdup_printf(
        "%s cost %s an hour from %s to %s, so the cost of %s is %s, not %s", correction.size,
        nm_format_money(correction.price).str, nm_format_timestamp(change.first_s).str,
        nm_format_timestamp(change.last_s).str,
        nm_format_count_with_noun(change.node_count, "node").str,
        nm_format_rounded_money(nm_exact_cost_to_money(change.new_cost)).str,
        nm_format_rounded_money(nm_exact_cost_to_money(change.old_cost)).str);
    nm_journal_log_event(admin->journal, "reprice", &(nm_instance_t){.size = correction.size}, "%s",
                         outcome);
    bool needs_edit = reaches_present &&
                      !is_configured_price(nm_offer_table_get_settings(admin->offers), &correction);
    return g_strconcat("Size ", outcome, ".",
                       needs_edit ? " Its configured price differs, and applies from now on." : "",
                       NULL);
}
