/* Terminates a worker that makes no progress, so that the plugin starts a new one. */
#pragma once

bool nm_watchdog_create_timer(void); /* Sets errno on failure. */
void nm_watchdog_reset_timer(void);
