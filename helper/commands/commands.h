/* The subcommands of `nodemgr`. argv[0] is the name of the subcommand. Each function either returns
 * the exit status, or sets an NM_ERROR, which main prints and whose code is the exit status. */
#pragma once

#include <glib.h>

int nm_command_run_check(int argc, char **argv, GError **error);
int nm_command_run_sizes(int argc, char **argv, GError **error);
int nm_command_run_plan(int argc, char **argv, GError **error);
int nm_command_run_simulate(int argc, char **argv, GError **error);
int nm_command_run_hold(int argc, char **argv, GError **error);
int nm_command_run_pause(int argc, char **argv, GError **error);
int nm_command_run_resume(int argc, char **argv, GError **error);
int nm_command_run_keep(int argc, char **argv, GError **error);
int nm_command_run_retire(int argc, char **argv, GError **error);
int nm_command_run_grant(int argc, char **argv, GError **error);
int nm_command_run_reprice(int argc, char **argv, GError **error);
int nm_command_run_wind_down(int argc, char **argv, GError **error);
int nm_command_run_setup(int argc, char **argv, GError **error);
int nm_command_run_doctor(int argc, char **argv, GError **error);
int nm_command_run_sandbox(int argc, char **argv, GError **error);
