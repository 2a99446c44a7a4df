#include <glib-unix.h>

#include "helper/base/program.h"
#include "helper/daemon/daemon.h"

static gboolean on_quit(void *loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

static gboolean on_sighup(void *daemon)
{
    nm_reloader_reload_config(((nm_daemon_t *)daemon)->reloader);
    return G_SOURCE_CONTINUE;
}

static int run_daemon(int argc, char **argv, GError **error)
{
    g_autofree char *conf_path = NULL;
    g_autofree char *sizes_path = NULL;
    g_auto(GStrv) overrides = NULL;
    const GOptionEntry options[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &conf_path, "Read this nodemgr.conf", "FILE"},
        {"sizes", 0, 0, G_OPTION_ARG_FILENAME, &sizes_path, "Read these sizes", "FILE"},
        {"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &overrides, "Override a setting", "KEY=VALUE"},
        {},
    };
    nm_syntax_t syntax = {.summary = "Creates and destroys the instances that Slurm's queue needs.",
                          .options = options};
    if (!nm_program_parse_options(&syntax, &argc, &argv, error))
        return NM_ERROR_INPUT;

    signal(SIGPIPE, SIG_IGN);
    nm_config_source_t source = {.conf_path = conf_path ? conf_path : nm_config_get_default_path(),
                                 .sizes_path = sizes_path,
                                 .overrides = overrides};
    g_autoptr(nm_daemon_t) daemon = nm_daemon_new(&source, error);
    if (!daemon)
        return NM_ERROR_FAILED;
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, false);
    g_unix_signal_add(SIGTERM, on_quit, loop);
    g_unix_signal_add(SIGINT, on_quit, loop);
    g_unix_signal_add(SIGHUP, on_sighup, daemon);
    g_main_loop_run(loop);
    return 0;
}

int main(int argc, char **argv)
{
    return nm_program_run_main("nodemgr-helper", run_daemon, argc, argv);
}
