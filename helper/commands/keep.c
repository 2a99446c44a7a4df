/* `nodemgr keep`: sets or clears a node's deletion protection. */
#include "helper/base/program.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"

int nm_command_run_keep(int argc, char **argv, GError **error)
{
    gboolean undo = false;
    const GOptionEntry entries[] = {
        {"undo", 0, 0, G_OPTION_ARG_NONE, &undo, "Allow the node to retire again", NULL},
        {},
    };
    nm_syntax_t syntax = {.operands = "NODE...",
                          .summary = "Keeps a node running, and billed, for debugging.",
                          .options = entries};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    return nm_helper_send_node_commands("keep", argv + 1, undo, error);
}
