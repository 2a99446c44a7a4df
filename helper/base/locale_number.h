/* Parses locale-formatted numbers from spreadsheets: 1,234.5 or 1.234,5 or $ 1 234.5. */
#pragma once

#include <glib.h>

/* Returns the decimal mark that STRING implies, or 0 if it is ambiguous: "0,085" implies ',', and
 * "1,234" is ambiguous. */
char nm_locale_detect_decimal_mark(const char *string);

/* DECIMAL_MARK is the decimal mark of the file that contains STRING, or 0 if unknown. Fails with
 * NM_ERROR_INPUT unless STRING is an unambiguous, non-negative number. */
bool nm_locale_parse_number(const char *string, char decimal_mark, double *number, GError **error);
