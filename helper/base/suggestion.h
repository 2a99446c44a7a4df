/* "Did you mean" suggestions for misspelled names. */
#pragma once

#include <glib.h>

/* Returns true if INPUT is within two edits of CANDIDATE, ignoring case, or within one edit if
 * CANDIDATE is shorter than 6 characters. */
bool nm_suggestion_is_misspelling(const char *input, const char *candidate);

/* Returns "did you mean 'x'?" if a string in CANDIDATES is similar to INPUT, and otherwise "choose
 * from x, y". A candidate such as "group.key" also matches by its last component. */
char *nm_suggestion_format_message(const char *input, const GPtrArray *candidates);
