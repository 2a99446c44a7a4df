/* The part of the configuration that planning needs. It is sent to the plugin, so it contains no
 * secret. */
#pragma once

#include "shared/model/budget.h"

/* Every managed node has the feature NM_FEATURE and, for each of its partitions, a feature that is
 * NM_PARTITION_FEATURE followed by the partition's name. */
#define NM_FEATURE "nodemgr"
#define NM_PARTITION_FEATURE "nodemgr_in_"

constexpr int64_t NM_UNLIMITED = INT64_MAX;
constexpr int NM_IDLE_AUTO = -1;

/* A generic resource, such as gpu:a100:2. */
typedef struct {
    char *name;
    char *type; /* the GRES type, such as "a100", or NULL if untyped */
    int64_t count;
} nm_gres_t;
NM_DECLARE_SCHEMA(gres)

/* One launch configuration of a size. A size has one offer, or one offer for each entry of its
 * `any_of` or `ordered` list in sizes.yaml. */
typedef struct {
    char *id;     /* unique, a valid cloud tag value, and stable across unrelated edits */
    char *size;   /* the size's name; `min` and `max` count the nodes of all the size's offers */
    char *type;   /* the provider's name for the machine type */
    char *digest; /* hash of the fields whose change requires node replacement; excludes `price` */
    char *provider;
    GStrv zones; /* zone names in order of preference; empty if the provider has none */
    GStrv partitions;
    GStrv features; /* all node features, including NM_FEATURE */

    int64_t cpus;
    int64_t threads_per_core;
    int64_t memory_mib; /* nominal memory */
    int64_t usable_mib; /* RealMemory: the admin's estimate until a node has joined */
    int64_t disk_mib;
    /* disk_mib minus the TmpDisk that the offer's most recently joined node registered. */
    int64_t missing_disk_mib;
    GPtrArray *gres; /* nm_gres_t, with distinct names */

    nm_money_t price;
    nm_money_t stopped_price;
    bool spot;
    int64_t priority; /* a higher priority is launched first, regardless of price */
    int64_t rank;     /* 1-based index in the size's `ordered` list, or 0 without that list */
    int64_t ends_s;   /* when its capacity reservation ends, or 0 */

    int64_t min;
    int64_t max;    /* the size's maximum node count, or NM_UNLIMITED */
    int64_t idle_s; /* the idle timeout, NM_UNLIMITED or NM_IDLE_AUTO */
    bool stop_when_idle;
} nm_offer_t;
NM_DECLARE_SCHEMA(offer)

/* The options of a Slurm partition whose jobs may cause launches. */
typedef struct {
    char *name;
    int64_t burst_after_s;
    GStrv burst_accounts; /* the accounts that may cause launches; empty allows every account */
} nm_partition_policy_t;
NM_DECLARE_SCHEMA(partition_policy)

typedef struct {
    int64_t digest; /* a hash of all other fields */
    /* Node names are <prefix>-<instance id>; placeholder node names start with <prefix>_. */
    char *prefix;
    GPtrArray *offers;
    GPtrArray *partitions; /* nm_partition_policy_t */
    GPtrArray *budgets;    /* nm_budget_t, of every scope */

    /* Each of these three limits is NM_UNLIMITED if it is not configured. */
    int64_t max_nodes;
    nm_money_t max_price;
    nm_money_t max_job_price;

    double max_price_factor;
    bool packing;
    /* A job's maximum number of cloud nodes, and the number of replicas of each placeholder
     * node. */
    int64_t max_job_nodes;
    int64_t boot_timeout_s; /* timeout from the launch request to joining Slurm */
    /* Timeout for a node without jobs that is externally drained or COMPLETING. */
    int64_t drain_timeout_s;
    /* Maximum time that node admission waits for earlier planned nodes to join. */
    int64_t admit_wait_s;
} nm_settings_t;
NM_DECLARE_SCHEMA(settings)

/* Returns the default settings: no offers, and max_nodes, max_price and max_job_price set to
 * NM_UNLIMITED. */
nm_settings_t *nm_settings_new_default(void);

/* Sets SETTINGS->digest to a hash of the other fields, so that equal settings have the same digest
 * after a restart. */
void nm_settings_update_digest(nm_settings_t *settings);

/* The lookup functions return NULL, or a count of 0, if there is no match. */
const nm_offer_t *nm_settings_find_offer(const nm_settings_t *settings, const char *id);
const nm_partition_policy_t *nm_settings_find_partition(const nm_settings_t *settings,
                                                        const char *name);
/* Returns the total count of the resource NAME with TYPE in GRES. A NULL TYPE matches every
 * type. */
int64_t nm_gres_get_count(const GPtrArray *gres, const char *name, const char *type);

/* Returns GRES, a list of nm_gres_t, in Slurm's notation, such as "gpu:a100:2,fpga:1". */
char *nm_gres_format_list(const GPtrArray *gres);
