#pragma once

#include <glib.h>

/* Writes one line to stderr, with a timestamp unless stderr is the systemd journal. */
void nm_log_write_message(const char *format, ...) G_GNUC_PRINTF(1, 2);
