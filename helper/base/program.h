/* Option parsing, error printing and exit statuses for all of the helper's programs. */
#pragma once

#include "shared/base/error.h"

/* A command's entry point. On failure it sets an NM_ERROR, whose code is the exit status. Otherwise
 * it returns the exit status. */
typedef int (*nm_command_f)(int argc, char **argv, GError **error);

/* Runs COMMAND as the main function of the program NAME, prints its error if any, and returns the
 * exit status. */
int nm_program_run_main(const char *name, nm_command_f command, int argc, char **argv);

typedef struct {
    /* Operand syntax that --help shows, such as "NODE...". If NULL, any operand is rejected. */
    const char *operands;
    const char *summary;
    const GOptionEntry *options;       /* the command's options, or NULL */
    const GOptionEntry *extra_options; /* additional options, or NULL */
} nm_syntax_t;

#define NM_JSON_OPTION(flag) {"json", 0, 0, G_OPTION_ARG_NONE, flag, "Print JSON", NULL}

/* Parses the options and removes them from ARGV, leaving the program name and the operands. Exits
 * after printing --help. */
bool nm_program_parse_options(const nm_syntax_t *syntax, int *argc, char ***argv, GError **error);

/* Prints ERROR to stderr, with control characters replaced. */
void nm_program_print_error(const GError *error);
