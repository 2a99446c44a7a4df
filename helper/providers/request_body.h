/* Builds a request's JSON body. PATH is a list of keys and array indexes joined by '/'. Missing
 * parents are created: an array if the next segment is a number, and otherwise an object. */
#pragma once

#include "helper/providers/cloud_request.h"

/* These three functions do nothing if VALUE or STRING is NULL. nm_body_set_json adds a reference
 * to VALUE. */
void nm_body_set_json(nm_cloud_request_t *request, const char *path, json_object *value);
void nm_body_set_string(nm_cloud_request_t *request, const char *path, const char *string);
void nm_body_set_base64(nm_cloud_request_t *request, const char *path, const char *string);

void nm_body_set_formatted_string(nm_cloud_request_t *request, const char *path, const char *format,
                                  ...) G_GNUC_PRINTF(3, 4);
void nm_body_set_int(nm_cloud_request_t *request, const char *path, int64_t number);
void nm_body_set_bool(nm_cloud_request_t *request, const char *path, bool value);
