/* The --budgets view, and its summary in the overview. */
#include "helper/api/budget_balance.h"
#include "helper/api/status_json.h"
#include "helper/commands/helper_client.h"
#include "helper/commands/status/view.h"

#include <stdio.h>

static const char *get_display_name(const nm_budget_balance_t *balance)
{
    return !balance->name ? "-" : *balance->name ? balance->name : "(none)";
}

/* Formats AMOUNT: rounded to two decimals in NM_STYLE_ALIGNED, and exact in other styles. */
static nm_short_string_t format_amount(const nm_view_t *view, nm_money_t amount)
{
    return view->style == NM_STYLE_ALIGNED ? nm_format_rounded_money(amount)
                                           : nm_format_money(amount);
}

static void print_balances(const nm_view_t *view, const nm_status_t *status)
{
    bool is_aligned = view->style == NM_STYLE_ALIGNED;
    g_autoptr(nm_table_t) table = nm_table_new(
        view->style, is_aligned
                         ? "SCOPE NAME PERIOD >AMOUNT >GRANTED >SPENT >COMMITTED >AVAILABLE RENEWS"
                         : "SCOPE NAME PERIOD AMOUNT GRANTED SPENT COMMITTED AVAILABLE ENDS");
    NM_EACH (const nm_budget_balance_t, balance, status->budgets) {
        nm_money_t available = nm_budget_balance_get_available_amount(balance);
        nm_short_string_t end = is_aligned ? nm_format_duration(balance->end_s - status->now_s)
                                           : nm_format_timestamp(balance->end_s);
        nm_table_add_row(
            table, available ? NULL : NM_COLOR_YELLOW, nm_budget_scope_names[balance->scope],
            get_display_name(balance), nm_period_names[balance->period],
            format_amount(view, balance->amount).str, format_amount(view, balance->granted).str,
            format_amount(view, balance->spent).str, format_amount(view, balance->committed).str,
            format_amount(view, available).str, end.str);
    }
    if (!nm_table_print_rows(table, view->headings) && is_aligned && view->headings)
        puts("No budget applies.");
}

/* Filters BALANCES to the fleet's balance and USER's balance, or the `default` user balance if USER
 * has none. Account balances are retained only if KEEP_ACCOUNTS, which --account sets. */
static void filter_balances_by_user(GPtrArray *balances, const char *user, bool keep_accounts)
{
    const char *name = NM_DEFAULT_BUDGET_NAME;
    NM_EACH (const nm_budget_balance_t, balance, balances)
        if (balance->scope == NM_SCOPE_USER && g_strcmp0(balance->name, user) == 0)
            name = user;
    for (guint i = balances->len; i-- > 0;) {
        const nm_budget_balance_t *balance = balances->pdata[i];
        if (balance->scope == NM_SCOPE_USER ? g_strcmp0(balance->name, name) != 0
                                            : balance->scope == NM_SCOPE_ACCOUNT && !keep_accounts)
            g_ptr_array_remove_index(balances, i);
    }
}

int nm_view_print_budgets(const nm_view_t *view, GError **error)
{
    g_autoptr(nm_status_t) status = nm_helper_get_active_status(&view->query, error);
    if (!status)
        return NM_ERROR_FAILED;
    if (view->user)
        filter_balances_by_user(status->budgets, view->user, view->query.account);
    if (!view->json) {
        print_balances(view, status);
        return 0;
    }
    g_autoptr(json_object) json = json_object_new_object();
    nm_json_add_string(json, "currency", status->currency);
    nm_status_json_add_budgets(json, status);
    nm_json_print_value(json);
    return 0;
}

void nm_view_print_budget_summary(const nm_status_t *status)
{
    int balance_count = 0, exhausted_count = 0;
    const nm_budget_balance_t *example = NULL;
    NM_EACH (const nm_budget_balance_t, balance, status->budgets) {
        if (balance->scope == NM_SCOPE_FLEET)
            continue;
        balance_count++;
        if (!nm_budget_balance_get_available_amount(balance)) {
            exhausted_count++;
            example = example ?: balance;
        }
    }
    if (example) {
        g_autofree char *name = nm_output_truncate_string(get_display_name(example), 20);
        nm_output_print_labeled_message(
            "Budgets  ", NM_COLOR_YELLOW, "%d of %d exhausted (%s %s%s): see --budgets",
            exhausted_count, balance_count, nm_budget_scope_names[example->scope], name,
            exhausted_count > 1 ? ", ..." : "");
    } else if (balance_count) {
        nm_output_print_labeled_message("Budgets  ", NULL,
                                        "%d for accounts and users, none exhausted: see --budgets",
                                        balance_count);
    }
}
