/* `nodemgr pause`: pauses launches. */
#include "helper/base/output.h"
#include "helper/base/program.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"

int nm_command_run_pause(int argc, char **argv, GError **error)
{
    nm_syntax_t syntax = {
        .operands = "[REASON...]",
        .summary = "Stops launching nodes. Running jobs continue, and idle nodes still retire.",
    };
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;
    g_autofree char *operands = g_strjoinv(" ", argv + 1);
    g_autofree char *reason = nm_output_sanitize_string(operands);
    nm_helper_send_command("pause", &nm_query_schema, &(nm_query_t){.reason = reason}, error);
    return 0;
}
