#include "helper/base/output.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

constexpr int MIN_WRAP_WIDTH = 24;

char *nm_output_sanitize_string(const char *string)
{
    char *sanitized = g_utf8_make_valid(string ? string : "", -1);
    char *destination = sanitized;
    for (const char *source = sanitized; *source;) {
        const char *next = g_utf8_next_char(source);
        GUnicodeType type = g_unichar_type(g_utf8_get_char(source));
        if (type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
            type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR)
            *destination++ = g_ascii_isspace(*source) ? ' ' : '?';
        else
            destination = (char *)memmove(destination, source, next - source) + (next - source);
        source = next;
    }
    *destination = '\0';
    return sanitized;
}

char *nm_output_truncate_string(const char *string, long max_length)
{
    g_autofree char *sanitized = nm_output_sanitize_string(string);
    if (g_utf8_strlen(sanitized, -1) <= max_length)
        return g_steal_pointer(&sanitized);
    *g_utf8_offset_to_pointer(sanitized, max_length - 3) = '\0';
    return g_strconcat(sanitized, "...", NULL);
}

char *nm_output_wrap_string(const char *string, int width)
{
    width = MAX(width, MIN_WRAP_WIDTH);
    GString *wrapped = g_string_new(NULL);
    for (long remaining_length = g_utf8_strlen(string, -1); remaining_length > width;) {
        const char *line_end = g_utf8_offset_to_pointer(string, width);
        const char *space = memrchr(string, ' ', line_end - string + 1);
        const char *next = space ? space + 1 : line_end;
        g_string_append_len(wrapped, string, (space ? space : line_end) - string);
        g_string_append_c(wrapped, '\n');
        remaining_length -= g_utf8_pointer_to_offset(string, next);
        string = next;
    }
    return g_string_free(g_string_append(wrapped, string), false);
}

int nm_output_get_terminal_width(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

const char *nm_output_get_color_escape(const char *escape)
{
    const char *no_color = g_getenv("NO_COLOR");
    bool is_enabled = !(no_color && *no_color) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    return escape && is_enabled && isatty(STDOUT_FILENO) ? escape : "";
}

int nm_output_print_labeled_message(const char *label, const char *color, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *string = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    int indent = strlen(label);
    g_autofree char *sanitized = nm_output_sanitize_string(string);
    g_autofree char *wrapped =
        nm_output_wrap_string(sanitized, nm_output_get_terminal_width() - indent);
    g_auto(GStrv) lines = g_strsplit(wrapped, "\n", 0);
    for (char **line = lines; *line; line++)
        printf("%s%-*s%s%s\n", nm_output_get_color_escape(color), indent,
               line == lines ? label : "", *line,
               nm_output_get_color_escape(color ? NM_COLOR_RESET : NULL));
    return g_strv_length(lines);
}
