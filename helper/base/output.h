/* Terminal output. Includes format.h and json_output.h, which every command also needs.
 * User-supplied strings are sanitized, so they cannot inject terminal escape sequences. */
#pragma once

#include "helper/base/format.h"
#include "helper/base/json_output.h"

/* Returns STRING as valid UTF-8, with each control or bidirectional formatting character replaced
 * by a space or '?'. NULL becomes "". */
char *nm_output_sanitize_string(const char *string);
/* Like nm_output_sanitize_string, but truncates to MAX_LENGTH characters, including a trailing
 * "...". */
char *nm_output_truncate_string(const char *string, long max_length);
/* Wraps STRING into lines of at most MAX(WIDTH, MIN_WRAP_WIDTH) characters, at spaces where
 * possible. */
char *nm_output_wrap_string(const char *string, int width);

/* Returns the terminal's width in columns, or 80 if stdout is not a terminal. */
int nm_output_get_terminal_width(void);
/* Returns ESCAPE, or "" if stdout is not a terminal, NO_COLOR is set or TERM is "dumb". */
const char *nm_output_get_color_escape(const char *escape);
#define NM_COLOR_RED "\033[31m"
#define NM_COLOR_GREEN "\033[32m"
#define NM_COLOR_YELLOW "\033[33m"
#define NM_COLOR_RESET "\033[0m"

/* Prints LABEL and then the sanitized message, wrapped and indented by LABEL's length. Returns the
 * number of lines printed. */
int nm_output_print_labeled_message(const char *label, const char *color, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
