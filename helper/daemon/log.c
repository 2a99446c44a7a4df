#include "helper/daemon/log.h"

#include <stdio.h>

void nm_log_write_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    /* The line can contain strings from cloud APIs and users. Replacing control characters prevents
     * forged log lines and terminal escape sequences. */
    for (char *c = line; *c; c++)
        if (g_ascii_iscntrl(*c))
            *c = ' ';
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%F %T ");
    fprintf(stderr, "%s%s\n", g_getenv("JOURNAL_STREAM") ? "" : time, line);
}
