#include "helper/http/retry.h"

#include <math.h>

double nm_http_compute_retry_delay_s(const nm_http_response_t *response, double base_delay_s,
                                     int retry_count)
{
    double backoff_s = ldexp(base_delay_s, retry_count) * g_random_double_range(0.5, 1);
    return fmin(fmax(backoff_s, response->retry_after_s), NM_HTTP_MAX_RETRY_DELAY_S);
}
