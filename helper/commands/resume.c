/* `nodemgr resume`: ends a launch pause or a wind-down. */
#include "helper/base/program.h"
#include "helper/commands/commands.h"
#include "helper/commands/helper_client.h"

int nm_command_run_resume(int argc, char **argv, GError **error)
{
    nm_syntax_t syntax = {
        .summary = "Resumes launching nodes after a pause or a wind-down, and ends every backoff.",
    };
    if (nm_program_parse_options(&syntax, &argc, &argv, error))
        nm_helper_send_command("resume", &nm_query_schema, NULL, error);
    return 0;
}
