/* Functions for the fetch_credentials steps of clouds that exchange a secret for a bearer token. No
 * error message quotes a secret. */
#pragma once

#include "helper/providers/rest.h"

/* Returns the contents of PATH. If the file is unreadable or its permissions are insecure, fails
 * TASK and returns NULL. */
char *nm_bearer_read_secret_file(nm_task_t *task, const char *path);

/* Appends credentials with TOKEN and EXPIRES_S to TASK's results, and returns them. If TOKEN is
 * NULL, fails TASK and returns NULL. */
nm_credentials_t *nm_bearer_add_credentials(nm_task_t *task, const char *token, int64_t expires_s);

/* Sends REQUEST to an OAuth 2 token endpoint, and appends the returned token to TASK's results. */
void nm_bearer_request_token(nm_task_t *task, nm_cloud_request_t *request);
