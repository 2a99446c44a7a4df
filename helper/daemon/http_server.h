/* An HTTP server for GET /metrics, run from the main loop. */
#pragma once

#include "shared/base/schema.h"

typedef struct nm_http_server nm_http_server_t;

typedef char *(*nm_render_metrics_f)(void *data);

/* ADDRESS is IP:PORT. RENDER_METRICS is called at most once per second. */
nm_http_server_t *nm_http_server_new(const char *address, nm_render_metrics_f render_metrics,
                                     void *data, GError **error);
void nm_http_server_free(nm_http_server_t *server); /* Accepts NULL. */
