#pragma once

#include "helper/http/request.h"

constexpr int NM_HTTP_MAX_RETRY_DELAY_S = 60;

/* Returns an exponential backoff delay with jitter: BASE_DELAY_S * 2^RETRY_COUNT times a random
 * factor from 0.5 to 1, raised to at least RESPONSE->retry_after_s and then limited to
 * NM_HTTP_MAX_RETRY_DELAY_S. */
double nm_http_compute_retry_delay_s(const nm_http_response_t *response, double base_delay_s,
                                     int retry_count);
