/* `nodemgr grant`: adds an amount to a budget for its current period. */
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"

static bool parse_amount(int argc, char **argv, nm_money_t *amount, GError **error)
{
    if (argc != 2)
        return nm_quantity_set_input_error(
            error, "expected one AMOUNT, as in 'nodemgr grant 50'; got %d", argc - 1);
    if (nm_quantity_parse_money(argv[1], amount, error) &&
        (*amount || nm_quantity_set_input_error(error, "'%s' must be more than 0", argv[1])))
        return true;
    g_prefix_error(error, "AMOUNT: ");
    return false;
}

int nm_command_run_grant(int argc, char **argv, GError **error)
{
    g_autofree char *account = NULL;
    g_autofree char *user = NULL;
    gboolean undo = false;
    const GOptionEntry entries[] = {
        {"account", 'A', 0, G_OPTION_ARG_FILENAME, &account, "Add to this account's budget",
         "ACCOUNT"},
        {"user", 'u', 0, G_OPTION_ARG_FILENAME, &user, "Add to this user's budget", "USER"},
        {"undo", 0, 0, G_OPTION_ARG_NONE, &undo, "Revoke AMOUNT of this period's grants", NULL},
        {},
    };
    nm_syntax_t syntax = {
        .operands = "AMOUNT",
        .summary = "Adds AMOUNT to one budget until its day or month ends. Without --account or\n"
                   "--user, the budget is limits.budget.",
        .options = entries,
    };
    nm_money_t amount = 0;
    if (!nm_program_parse_options(&syntax, &argc, &argv, error) ||
        !parse_amount(argc, argv, &amount, error))
        return NM_ERROR_INPUT;
    if (account && user)
        return nm_quantity_set_input_error(error, "give --account or --user, not both");
    g_autofree char *name = account ? g_ascii_strdown(account, -1) : g_strdup(user);
    nm_query_t query = {
        .scope = account ? NM_SCOPE_ACCOUNT
                 : user  ? NM_SCOPE_USER
                         : NM_SCOPE_FLEET,
        .name = name,
        .amount = undo ? -amount : amount,
    };
    nm_helper_send_command("grant", &nm_query_schema, &query, error);
    return 0;
}
