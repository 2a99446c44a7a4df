/* Formats the status in the Prometheus text exposition format. */
#pragma once

#include "helper/api/api.h"

char *nm_metrics_format_status(const nm_status_t *status, bool include_user_names);
