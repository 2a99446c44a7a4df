#pragma once

#include <glib.h>

#define NM_ERROR g_quark_from_static_string("nodemgr")

/* Each error code is also the exit status of a command that fails with it. */
enum {
    NM_ERROR_FAILED = 1,
    NM_ERROR_INPUT = 2,
};
