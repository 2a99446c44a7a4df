/* Writes a backtrace to stderr on a fatal signal. The worker is not slurmctld's direct child, so
 * the plugin cannot read its exit status. */
#pragma once

void nm_crash_handler_install_signals(void);
