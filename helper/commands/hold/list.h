/* `nodemgr hold --list`: prints the capacity holds. */
#pragma once

#include <glib.h>

/* Fetches the capacity holds from the helper and prints them as a table, or as JSON if AS_JSON. */
void nm_hold_print_list(bool as_json, GError **error);
