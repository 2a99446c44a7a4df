/* `nodemgr sandbox`: runs a temporary Slurm cluster. */
#include "helper/sandbox/sandbox.h"
#include "helper/base/program.h"
#include "helper/commands/commands.h"

#include <unistd.h>

static void sandbox_clear(nm_sandbox_t *sandbox)
{
    g_free(sandbox->config_path);
    g_free(sandbox->sizes_path);
    g_strfreev(sandbox->overrides);
    g_strfreev(sandbox->slurm_lines);
    g_strfreev(sandbox->slurm_files);
    g_strfreev(sandbox->command);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_sandbox_t, sandbox_clear)

static void make_path_absolute(char **path)
{
    if (!*path || g_path_is_absolute(*path))
        return;
    g_autofree char *working_directory = g_get_current_dir();
    g_autofree char *relative = *path;
    *path = g_build_filename(working_directory, relative, NULL);
}

/* Rejects a PATH that is not a regular file, such as a pipe, because the helper rereads it. */
static bool check_file_type(const char *path, GError **error)
{
    if (!path || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true; /* The configuration loader reports a missing file. */
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        g_set_error(error, NM_ERROR, NM_ERROR_INPUT, "%s is not a regular file", path);
        return false;
    }
    return true;
}

static bool parse_options(nm_sandbox_t *sandbox, int argc, char **argv, GError **error)
{
    const GOptionEntry options[] = {
        {"sizes", 0, 0, G_OPTION_ARG_FILENAME, &sandbox->sizes_path,
         "YAML or a catalog; edits take effect (default: an example)", "FILE"},
        {"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &sandbox->overrides,
         "Override a nodemgr.conf path or a defaults. field", "KEY=VALUE"},
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &sandbox->config_path,
         "A nodemgr.conf to use in place of the sandbox's own", "FILE"},
        {"slurm", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &sandbox->slurm_lines,
         "Add a line to slurm.conf, replacing a default of the same key", "LINE"},
        {"slurm-file", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &sandbox->slurm_files,
         "Copy a file, such as job_submit.lua, beside slurm.conf", "FILE"},
        {"no-site-features", 0, 0, G_OPTION_ARG_NONE, &sandbox->no_site_features,
         "Do not add nodemgr_site and ondemand to the nodes of --slurm lines", NULL},
        {"accounting", 0, 0, G_OPTION_ARG_NONE, &sandbox->accounting,
         "Also run slurmdbd and MariaDB, and enforce their limits", NULL},
        {"backup", 0, 0, G_OPTION_ARG_NONE, &sandbox->backup,
         "Also run a backup controller, with a helper of its own", NULL},
        {"bootstrap", 0, 0, G_OPTION_ARG_NONE, &sandbox->bootstrap,
         "Run the sizes' bootstrap and ready lines, as root on this host's files and disks", NULL},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &sandbox->command, NULL, NULL},
        {},
    };
    const nm_syntax_t syntax = {
        .operands = "[-- COMMAND...]",
        .summary = "Runs COMMAND, or a shell, on a private Slurm cluster whose cloud is simulated.",
        .options = options,
    };
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return false;
    make_path_absolute(&sandbox->config_path);
    make_path_absolute(&sandbox->sizes_path);
    return check_file_type(sandbox->config_path, error) &&
           check_file_type(sandbox->sizes_path, error);
}

int nm_command_run_sandbox(int argc, char **argv, GError **error)
{
    g_auto(nm_sandbox_t) sandbox = {};
    if (!parse_options(&sandbox, argc, argv, error))
        return NM_ERROR_INPUT;
    if (geteuid() != 0) {
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED,
                    "a sandbox needs root, for its namespaces and for slurmd; use sudo");
        return NM_ERROR_FAILED;
    }

    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    g_ptr_array_add(arguments, "bash");
    g_ptr_array_add(arguments, NM_SANDBOX_DIR "/lib/start.sh");
    for (char **token = sandbox.command; token && *token; token++)
        g_ptr_array_add(arguments, *token);
    g_ptr_array_add(arguments, NULL);
    return nm_sandbox_run_isolated_command(nm_sandbox_write_files, &sandbox,
                                           (char **)arguments->pdata, error);
}
