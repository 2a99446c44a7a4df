#include "helper/base/program.h"

#include "helper/base/output.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>

void nm_program_print_error(const GError *error)
{
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", 0);
    fflush(stdout);
    for (char **line = lines; *line; line++) {
        g_autofree char *sanitized = nm_output_sanitize_string(*line);
        fprintf(stderr, "%s: %s\n", g_get_prgname(), sanitized);
    }
}

int nm_program_run_main(const char *name, nm_command_f command, int argc, char **argv)
{
    /* Only LC_CTYPE follows the environment, so that number formats do not depend on the locale. */
    setlocale(LC_CTYPE, "");
    g_set_prgname(name);

    g_autoptr(GError) error = NULL;
    int status = command(argc, argv, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        g_set_error(&error, NM_ERROR, NM_ERROR_FAILED, "cannot write the output: %s",
                    g_strerror(errno));
    if (!error)
        return status;
    nm_program_print_error(error);
    if (error->domain == NM_ERROR)
        return error->code;
    return error->domain == G_OPTION_ERROR ? NM_ERROR_INPUT : NM_ERROR_FAILED;
}

bool nm_program_parse_options(const nm_syntax_t *syntax, int *argc, char ***argv, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(syntax->operands);
    g_option_context_set_summary(context, syntax->summary);
    if (syntax->options)
        g_option_context_add_main_entries(context, syntax->options, NULL);
    if (syntax->extra_options)
        g_option_context_add_main_entries(context, syntax->extra_options, NULL);
    if (!g_option_context_parse(context, argc, argv, error))
        return false;
    if (!syntax->operands && *argc > 1) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "unexpected argument '%s'; see '%s --help'",
                    (*argv)[1], g_get_prgname());
        return false;
    }
    return true;
}
