/* `nodemgr reprice`: corrects the recorded hourly price of a size. */
#include "helper/base/program.h"
#include "helper/base/quantity.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"

static bool parse_price(const char *string, nm_money_t *price, GError **error)
{
    if (nm_quantity_parse_money(string, price, error) &&
        (*price <= NM_MAX_NODE_PRICE ||
         nm_quantity_set_input_error(error, "'%s' must be at most %" G_GINT64_FORMAT, string,
                                     NM_MAX_NODE_PRICE / NM_MONEY_UNIT)))
        return true;
    g_prefix_error(error, "PRICE: ");
    return false;
}

static bool parse_time_option(const char *option, const char *value, int64_t *unix_s,
                              GError **error)
{
    if (!value || nm_quantity_parse_past_time(value, unix_s, error))
        return true;
    g_prefix_error(error, "%s: ", option);
    return false;
}

int nm_command_run_reprice(int argc, char **argv, GError **error)
{
    g_autofree char *since = NULL;
    g_autofree char *until = NULL;
    const GOptionEntry entries[] = {
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &since,
         "From a date, or a time ago such as 7d (default: all history)", "WHEN"},
        {"until", 0, 0, G_OPTION_ARG_FILENAME, &until, "Up to a date, or a time ago (default: now)",
         "WHEN"},
        {},
    };
    nm_syntax_t syntax = {
        .operands = "SIZE PRICE",
        .summary = "Corrects the hourly price recorded for all offers of a size, and the costs\n"
                   "and budget spending that follow from it. Correct sizes.yaml first.",
        .options = entries,
    };
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    if (argc != 3)
        return nm_quantity_set_input_error(error,
                                           "expected SIZE and PRICE, as in 'nodemgr reprice small "
                                           "0.096'; see --help");
    nm_query_t query = {.name = argv[1]};
    if (!parse_price(argv[2], &query.amount, error) ||
        !parse_time_option("--since", since, &query.from_s, error) ||
        !parse_time_option("--until", until, &query.to_s, error))
        return NM_ERROR_INPUT;
    if (until && query.from_s >= query.to_s)
        return nm_quantity_set_input_error(error, "--since '%s' is not before --until '%s'",
                                           since ?: "1970-01-01", until);
    nm_helper_send_command("reprice", &nm_query_schema, &query, error);
    return 0;
}
