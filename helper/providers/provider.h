/* The contract between the helper and a cloud driver. Every operation returns immediately and later
 * calls CALLBACK exactly once, from the main loop and never from inside the operation, unless the
 * provider is closed first. Arguments need to be valid only during the call that receives them;
 * that also applies to CALLBACK's arguments. */
#pragma once

#include "shared/model/settings.h"

#define NM_CLOUD_ERROR g_quark_from_static_string("nodemgr-cloud")

/* The codes of NM_CLOUD_ERROR. An error's message includes the cloud's own message, and never
 * contains a secret. */
typedef enum {
    NM_CLOUD_CAPACITY,  /* try another zone or offer */
    NM_CLOUD_QUOTA,     /* request fewer machines, or wait */
    NM_CLOUD_THROTTLED, /* the request had no effect; retry it later */
    NM_CLOUD_UNKNOWN,   /* the request may have taken effect: timeout, lost response or HTTP 5xx */
    NM_CLOUD_AUTH,
    NM_CLOUD_CONFIG,
} nm_cloud_error_t;
extern const char *const nm_cloud_error_names[];

typedef enum {
    NM_MACHINE_STARTING,
    NM_MACHINE_RUNNING,
    NM_MACHINE_STOPPING, /* the machine is still billed */
    NM_MACHINE_STOPPED,
    NM_MACHINE_FAILED, /* will never run, and must still be destroyed */
    NM_MACHINE_DESTROYING,
    NM_MACHINE_DESTROYED, /* a listing may omit machines in this state */
} nm_machine_state_t;

/* Maps the cloud's state names that match the fnmatch pattern `pattern` to `state`. The last entry
 * of a table has a NULL `pattern` and the default `state`. */
typedef struct {
    const char *pattern;
    nm_machine_state_t state;
} nm_state_mapping_t;
nm_machine_state_t nm_machine_map_state(const nm_state_mapping_t *table, const char *cloud_state);

/* A virtual machine, as the cloud reports it. */
typedef struct {
    char *id;      /* [a-z0-9-]+, never reused; the node name is `prefix`, '-' and `id` */
    char *address; /* IP address, or NULL */
    char *zone;    /* in the same format as the entries of the offer's `zones`, or NULL */
    nm_machine_state_t state;
    bool interruption_notified; /* the cloud has announced a spot interruption */
    char *message;              /* why the machine failed or stopped, or NULL */
    bool no_capacity;           /* an accepted create failed for lack of capacity */

    /* The fields below are parsed from the tags that the create operation set. */
    char *token;
    char *offer;
    char *digest;
    char *prefix;
    nm_money_t price;
} nm_machine_t;
NM_DECLARE_SCHEMA(machine)

/* A cloud's machine type: one row of a catalog. A price of 0 means unknown. */
typedef struct {
    char *name;
    int64_t cpus;
    int64_t memory_mib;
    int64_t disk_mib; /* 0 unless the type has a fixed disk size */
    int64_t gpus;
    char *gpu_type; /* GPU model name, or NULL */
    char *arch;     /* x86_64 or arm64 */
    nm_money_t price;
    nm_money_t spot_price; /* the maximum over all zones */
} nm_machine_type_t;
NM_DECLARE_SCHEMA(machine_type)

typedef struct {
    /* The idempotency token, which the caller stores before it calls `create`: [a-z][a-z0-9]*, at
     * most 32 characters. A retry with the same `token` and `zone`, even from another process,
     * creates no further machine and returns the same machines. After NM_CLOUD_UNKNOWN, retry with
     * the same `token` and `zone` before trying another zone. */
    const char *token;
    const nm_offer_t *offer;
    json_object *options; /* the provider's options, overridden by the size's */
    const char *zone;     /* zone to create the machines in, or NULL */
    int count;
    bool all_or_nothing;
    bool is_retry;         /* an earlier attempt may have created machines that now run jobs */
    const char *user_data; /* the join script */
    const char *prefix;    /* prefix of the node name that the join script registers */
    nm_money_t price;      /* stored in a tag, to rebuild the ledger after the offer is removed */
} nm_create_request_t;

/* RESULTS is never NULL, and holds nm_machine_t unless the operation specifies another type. ERROR
 * is NULL or an NM_CLOUD_ERROR. */
typedef void (*nm_provider_callback_f)(GPtrArray *results, const GError *error, void *data);

typedef struct nm_provider nm_provider_t;

typedef enum {
    NM_OPTION_STRING,
    NM_OPTION_STRING_LIST,
    NM_OPTION_INT,
    NM_OPTION_REAL,
    NM_OPTION_BOOL,
    NM_OPTION_SECONDS,     /* configured with a unit; the driver receives a double */
    NM_OPTION_MIB,         /* configured with a unit; the driver receives an integer */
    NM_OPTION_URL,         /* http or https, without a password */
    NM_OPTION_STRING_MAP,  /* an object with string values */
    NM_OPTION_PROGRAM,     /* a path; rejected if the file is world-writable */
    NM_OPTION_SECRET_FILE, /* a path; rejected if the file is world-readable */
} nm_option_type_t;

/* One key of a provider in nodemgr.conf. The configuration parser validates its value against this
 * entry. */
typedef struct {
    const char *name;
    nm_option_type_t type;
    bool required;             /* must be set in the provider or, if per_size, in each size */
    bool per_size;             /* a size may override the value in sizes.yaml */
    bool requires_replacement; /* changing the value, such as an image, retires running nodes */
    bool is_zone_list;         /* the value lists the offer's zones */
} nm_option_t;

typedef struct {
    const char *name;
    const nm_option_t *options; /* terminated by an entry with a NULL name */
    bool is_billable;           /* if true, launches require a fleet limit on nodes or price */
    int max_batch_size;         /* the maximum nm_create_request_t.count */
    int list_interval_s;        /* listing interval while a machine changes state; else longer */
    int list_lag_s;             /* how long listings may omit a new machine */
    const char *currency; /* currency of reported prices; NULL means the configured currency */

    /* Optional. Returns an error message, or NULL if OPTIONS is valid. After checking each option's
     * type, the configuration parser calls it with the provider's OPTIONS and a NULL OFFER, and
     * then with each size's OPTIONS and OFFER. */
    const char *(*validate_options)(json_object *options, const nm_offer_t *offer);

    /* Opens a provider without sending a request. The provider lists and modifies only machines
     * tagged with CLUSTER. */
    nm_provider_t *(*open)(json_object *options, const char *cluster, GError **error);
    void (*close)(nm_provider_t *provider);

    /* May return fewer than request->count machines, with the error that prevented the others. */
    void (*create)(nm_provider_t *provider, const nm_create_request_t *request,
                   nm_provider_callback_f callback, void *data);
    /* Returns all of the cluster's machines or an error, never a partial list. */
    void (*list)(nm_provider_t *provider, nm_provider_callback_f callback, void *data);
    /* `destroy`, `stop` and `start` take a NULL-terminated IDS and are idempotent; a machine that
     * no longer exists is not an error. Success means that the cloud accepted the request; only a
     * listing confirms completion. `destroy` also deletes the machines' disks and network
     * interfaces. `stop` and `start` are NULL if the cloud does not support them. A restarted
     * machine runs its user data again. */
    void (*destroy)(nm_provider_t *provider, char *const *ids, nm_provider_callback_f callback,
                    void *data);
    void (*stop)(nm_provider_t *provider, char *const *ids, nm_provider_callback_f callback,
                 void *data);
    void (*start)(nm_provider_t *provider, char *const *ids, nm_provider_callback_f callback,
                  void *data);

    /* list_machine_types and get_spot_prices pass nm_machine_type_t results to CALLBACK. Each
     * function pointer is NULL if the cloud has no such API. get_spot_prices sets only `name` and
     * `spot_price`; TYPES is NULL-terminated. */
    void (*list_machine_types)(nm_provider_t *provider, nm_provider_callback_f callback,
                               void *data);
    void (*get_spot_prices)(nm_provider_t *provider, char *const *types,
                            nm_provider_callback_f callback, void *data);

    /* Returns shell code for the join script that defines two functions: `instance_id` prints the
     * machine's id, and `spot_notice` succeeds once the cloud has announced an interruption. */
    char *(*build_join_functions)(json_object *options);
} nm_driver_t;

/* The first member of every driver's provider struct. */
struct nm_provider {
    const nm_driver_t *driver;
};

bool nm_driver_supports_currency(const nm_driver_t *driver, const char *currency);
