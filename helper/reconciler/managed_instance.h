/* An instance with its provider-related state. The ledger stores it in the state row whose number
 * is the instance's id. */
#pragma once

#include "helper/reconciler/provider_pool.h"
#include "shared/model/instance_state.h"

/* The state of an instance's machine according to the provider. NM_PRESENCE_FAILED,
 * NM_PRESENCE_MISSING and NM_PRESENCE_GONE mean that the instance is lost. */
typedef enum {
    NM_PRESENCE_NOT_LISTED, /* not yet included in any listing */
    NM_PRESENCE_LISTED,     /* not yet listed as running since its last start */
    NM_PRESENCE_RUNNING,    /* listed as running, with an address */
    NM_PRESENCE_FAILED,     /* exists, but stopped running or failed to start */
    NM_PRESENCE_MISSING,    /* absent from listings; Slurm must confirm that its node is down */
    NM_PRESENCE_GONE,       /* destroyed, and no longer billed */
} nm_machine_presence_t;

typedef enum {
    NM_OPERATION_NONE,
    NM_OPERATION_DESTROY,
    NM_OPERATION_STOP,
    NM_OPERATION_START,
    NM_OPERATION_COUNT,
} nm_lifecycle_operation_t;
extern const char *const nm_lifecycle_operation_names[];

typedef struct {
    /* The instance as passes and the status receive it. Its outdated, listing_stale, dns_pending,
     * create_error and auto_idle_s are computed by nm_fleet_view_build_fleet, and the reconciler
     * must not use them in decisions. */
    nm_instance_t *instance;

    /* state, presence and pending_operation are written only by instance_store.c. */
    nm_instance_state_t state;
    nm_machine_presence_t presence;
    nm_lifecycle_operation_t pending_operation; /* requested, and not yet confirmed by a listing */

    int64_t provider_spec_id;
    char *machine_id; /* NULL until a machine is bound */
    char *offer_digest;
    char *pending_token; /* create operation's token, until a machine is bound */
    char *create_token;  /* token from the machine's tags */
    char *gang;          /* gang id, unique to one fleet update */
    int64_t started_s;   /* when the machine was created or last started */
    bool zone_pinned;    /* the machine must be created in instance->zone */
    bool restarted;
    bool admitted;
    bool failed; /* if set, later failures do not count towards the circuit breaker */
    /* An administrator retired the instance while its provider was unreachable, so it is deleted on
     * release without the provider's confirmation. */
    bool force_deleted;
    /* True if the machine is stopped, or if a size's `min` or a capacity hold retained the node
     * when it was last idle. */
    bool warm;

    /* Attributes of the job that caused the instance's launch. */
    struct {
        int64_t uid;
        char *user;
        char *account;
        char *parent_accounts;
    } owner;

    /* The open billing interval, with fields as in nm_billing_interval_t. Written only by
     * cost_meter.c. */
    struct nm_open_interval {
        int64_t phase;
        int64_t cause;
        int64_t charge_limit_s;
        nm_money_t price;
        int64_t from_s;
    } billing;

    /* The fields below are not stored in the ledger. */
    nm_provider_client_t *client;
    bool dirty; /* the instance's state row must be written */
    bool dns_published;
    int64_t last_listing_id;      /* id of the last listing that had the machine, or 0 */
    int64_t missed_listing_count; /* consecutive listings that lacked the machine */

    /* The retry state of pending_operation. */
    struct nm_operation_retry {
        int64_t due_s;
        int64_t failure_count;
        int64_t max_batch_size; /* maximum machine count of the next call; 0 if unlimited */
    } retry;
} nm_managed_instance_t;

nm_managed_instance_t *nm_managed_instance_new(void);
void nm_managed_instance_free(void *managed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_managed_instance_t, nm_managed_instance_free)

json_object *nm_managed_instance_encode_row(const nm_managed_instance_t *managed);
/* Returns NULL if ROW is invalid or names a provider spec that is not in PROVIDERS. */
nm_managed_instance_t *nm_managed_instance_decode_row(json_object *row,
                                                      const nm_provider_pool_t *providers);

static inline bool nm_managed_instance_is_lost(const nm_managed_instance_t *managed)
{
    return managed->presence == NM_PRESENCE_FAILED || managed->presence == NM_PRESENCE_MISSING ||
           managed->presence == NM_PRESENCE_GONE;
}

static inline bool nm_managed_instance_is_released(const nm_managed_instance_t *managed)
{
    return managed->state == NM_INSTANCE_STOPPING || managed->state == NM_INSTANCE_STOPPED ||
           managed->state == NM_INSTANCE_DESTROYING;
}

static inline bool nm_managed_instance_is_deleted(const nm_managed_instance_t *managed)
{
    return managed->state == NM_INSTANCE_DELETED;
}
