/* Publishes the nodes' names and IP addresses in hosts_file and through dns_hook. */
#pragma once

#include "helper/config/config.h"
#include "shared/model/fleet.h"

typedef struct nm_dns_publisher nm_dns_publisher_t;

/* ADDRESSES maps each name that now resolves to its address. */
typedef void (*nm_published_f)(GHashTable *addresses, void *data);

nm_dns_publisher_t *nm_dns_publisher_new(nm_published_f on_published, void *data);
void nm_dns_publisher_free(nm_dns_publisher_t *publisher); /* Accepts NULL. */

/* Call after every fleet change, and periodically while nm_dns_publisher_has_pending_update returns
 * true. */
void nm_dns_publisher_update_records(nm_dns_publisher_t *publisher, const nm_config_t *config,
                                     const nm_fleet_t *fleet);
bool nm_dns_publisher_has_pending_update(const nm_dns_publisher_t *publisher);
/* Returns the error of the last attempt, or NULL if it succeeded. */
const char *nm_dns_publisher_get_error(const nm_dns_publisher_t *publisher);
