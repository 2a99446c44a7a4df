/* The entry point of `nodemgr`, which dispatches to a subcommand. */
#include "helper/base/program.h"
#include "helper/base/suggestion.h"
#include "helper/commands/commands.h"

#include <stdio.h>

typedef struct {
    const char *name;
    nm_command_f run;
    const char *summary;
} command_t;

static const command_t commands[] = {
    {"setup", nm_command_run_setup,
     "Write an initial configuration, and print lines for slurm.conf"},
    {"doctor", nm_command_run_doctor, "Check the installation, or launch a test instance"},
    {"check", nm_command_run_check, "Check the configuration"},
    {"sizes", nm_command_run_sizes, "List the sizes that can be launched"},
    {"plan", nm_command_run_plan, "Show the nodes that would be launched for a queue"},
    {"simulate", nm_command_run_simulate, "Show what a job log would cost"},
    {"hold", nm_command_run_hold, "Keep capacity ready without a job"},
    {"pause", nm_command_run_pause, "Stop launching nodes"},
    {"resume", nm_command_run_resume, "Resume launching nodes"},
    {"keep", nm_command_run_keep, "Keep a node for debugging"},
    {"retire", nm_command_run_retire, "Drain and destroy a node"},
    {"grant", nm_command_run_grant, "Add a one-off amount to a budget"},
    {"reprice", nm_command_run_reprice, "Correct the spending that a wrong price recorded"},
    {"wind-down", nm_command_run_wind_down, "Stop launching nodes and retire every node"},
    {"sandbox", nm_command_run_sandbox, "Try nodemgr on a private, temporary Slurm cluster"},
    {},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: nodemgr COMMAND [OPTION...]\n\n"
          "Launches the cheapest cloud nodes that run Slurm's pending jobs.\n\nCommands:\n",
          stream);
    for (const command_t *command = commands; command->name; command++)
        fprintf(stream, "  %-10s %s\n", command->name, command->summary);
    fputs("\nSee 'nodemgr COMMAND --help', and nodemgr-status for the fleet and the queue.\n",
          stream);
}

static void reject_unknown_command(const char *name, GError **error)
{
    g_autoptr(GPtrArray) command_names = g_ptr_array_new();
    for (const command_t *command = commands; command->name; command++)
        g_ptr_array_add(command_names, (char *)command->name);
    g_autofree char *suggestion = g_str_equal(name, "status")
                                      ? g_strdup("run nodemgr-status")
                                      : nm_suggestion_format_message(name, command_names);
    g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "unknown command '%s'; %s", name, suggestion);
}

static int run_without_command(int argc, char **argv, GError **error)
{
    if (argc < 2) {
        print_usage(stderr);
        return NM_ERROR_INPUT;
    }
    if (g_strv_contains((const char *const[]){"--help", "-h", "help", NULL}, argv[1]))
        print_usage(stdout);
    else if (g_str_equal(argv[1], "--version"))
        puts(PACKAGE_STRING);
    else
        reject_unknown_command(argv[1], error);
    return 0;
}

int main(int argc, char **argv)
{
    for (const command_t *command = commands; argc > 1 && command->name; command++) {
        if (g_str_equal(command->name, argv[1])) {
            g_autofree char *program_name = g_strconcat("nodemgr ", command->name, NULL);
            return nm_program_run_main(program_name, command->run, argc - 1, argv + 1);
        }
    }
    return nm_program_run_main("nodemgr", run_without_command, argc, argv);
}
