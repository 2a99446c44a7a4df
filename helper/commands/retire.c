/* `nodemgr retire`: requests the retirement of nodes. */
#include "helper/base/program.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"

int nm_command_run_retire(int argc, char **argv, GError **error)
{
    nm_syntax_t syntax = {.operands = "NODE...",
                          .summary = "Drains a node, and destroys it once its jobs have ended."};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    return nm_helper_send_node_commands("retire", argv + 1, false, error);
}
