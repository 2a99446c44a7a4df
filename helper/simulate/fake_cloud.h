/* A cloud provider that runs in simulated time, with fault injection. Its state outlives the
 * providers opened on it, so a restarted reconciler can list the machines that a crashed reconciler
 * created. */
#pragma once

#include "helper/providers/provider.h"

typedef enum {
    NM_FAULT_THROTTLED_CREATE,
    NM_FAULT_DENIED_CREATE,
    NM_FAULT_LOST_REQUEST,     /* a create call times out without creating machines */
    NM_FAULT_LOST_REPLY,       /* a create call times out after creating its machines */
    NM_FAULT_FAILED_BOOT,      /* a starting machine enters NM_MACHINE_FAILED */
    NM_FAULT_LATE_NO_CAPACITY, /* as NM_FAULT_FAILED_BOOT, with no_capacity set */
    NM_FAULT_HUNG_BOOT,        /* a machine enters NM_MACHINE_RUNNING, but slurmd never starts */
    NM_FAULT_FAILED_LIST,
    NM_FAULT_STALE_LIST, /* a list call returns after 10 s with the state at the time of the call */
    NM_FAULT_FAILED_DESTROY,
    NM_FAULT_IGNORED_DESTROY, /* a destroy call succeeds without destroying the machines */
    NM_FAULT_FAILED_START,    /* a start call fails with NM_CLOUD_CAPACITY */
    NM_FAULT_COUNT,
} nm_cloud_fault_t;

/* A machine, with the internal state that list calls do not return. */
typedef struct {
    nm_machine_t *machine;
    char *cluster;
    nm_offer_t *offer;
    int64_t created_s;
    int64_t price_since_s; /* start of the current billing interval */
    int64_t generation;    /* incremented at each state change, to invalidate scheduled changes */
    bool booted;           /* slurmd is running */
    bool locked;           /* a destroy call that includes this machine fails entirely */
} nm_vm_t;

typedef struct nm_fake_cloud nm_fake_cloud_t;

struct nm_fake_cloud {
    /* Settings, which the caller may change at any time. */
    /* The driver of every opened provider. Its max_batch_size, list_interval_s, list_lag_s, `stop`
     * and `start` may be changed. */
    nm_driver_t driver;
    int64_t call_latency_s;
    int64_t boot_s;
    int64_t boot_jitter_s;   /* maximum random addition to boot_s */
    int64_t destroy_s;       /* time to destroy or stop a machine */
    int64_t listing_delay_s; /* time for which listings omit a new machine */
    int64_t min_billed_s;    /* minimum billed time for each start of a machine */
    int64_t quota_cpus;      /* CPU quota, or NM_UNLIMITED */
    bool atomic_creates;     /* if true, a create call creates all of its machines or none */

    int64_t forced_faults[NM_FAULT_COUNT]; /* count of upcoming operations to fail, per fault */
    /* Probability of each fault per operation, used while its forced_faults count is 0. */
    double fault_probability[NM_FAULT_COUNT];

    /* Optional callbacks, called when slurmd starts and stops on VM. For each machine they
     * alternate, on_boot first. */
    void (*on_boot)(const nm_vm_t *vm, void *data);
    void (*on_halt)(const nm_vm_t *vm, void *data);
    void *data;

    /* Simulation results, for the caller to read. */
    GPtrArray *vms; /* every nm_vm_t that is not NM_MACHINE_DESTROYED, unordered */
    int64_t created_vm_count;
    int64_t create_call_count;
    int64_t list_call_count;
    int64_t destroy_call_count;

    /* The fields below are private to the fake cloud's implementation. */
    char *name;
    int64_t now_s;
    double billed_cost; /* total cost of the closed billing intervals */
    GRand *random;
    GSequence *events;
    int64_t scheduled_event_count;
    GHashTable *vms_by_id;
    GHashTable *tokens;     /* the idempotency tokens that have created machines */
    GHashTable *capacities; /* "OFFER@ZONE" or "OFFER@" -> maximum machine count */
};

/* Machine ids are NAME followed by a number. The new cloud has no delays, capacity limits, CPU
 * quota or faults. */
nm_fake_cloud_t *nm_fake_cloud_new(const char *name, int64_t now_s, guint32 seed);
/* Accepts NULL. Close every provider opened on CLOUD first. */
void nm_fake_cloud_free(nm_fake_cloud_t *cloud);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_fake_cloud_t, nm_fake_cloud_free)

nm_provider_t *nm_fake_cloud_open_provider(nm_fake_cloud_t *cloud, const char *cluster);

/* Processes the state changes and call completions that are due by NOW_S. Call it after each change
 * of the simulated time, before any provider call. */
void nm_fake_cloud_advance_clock(nm_fake_cloud_t *cloud, int64_t now_s);
/* Returns the time of the next event, which may be the current time, or NM_UNLIMITED. */
int64_t nm_fake_cloud_get_next_event_s(const nm_fake_cloud_t *cloud);

/* Returns the accumulated cost of all machines, in currency units. */
double nm_fake_cloud_get_cost(const nm_fake_cloud_t *cloud);

/* Allows at most COUNT machines of OFFER in ZONE, or in each zone if ZONE is NULL. */
void nm_fake_cloud_set_capacity(nm_fake_cloud_t *cloud, const char *offer, const char *zone,
                                int count);
/* Returns NULL if no machine has ID. */
nm_vm_t *nm_fake_cloud_find_vm(const nm_fake_cloud_t *cloud, const char *id);
/* Sets VM's state to STATE without a provider call, as a spot interruption does. Frees VM if STATE
 * is NM_MACHINE_DESTROYED. */
void nm_fake_cloud_set_vm_state(nm_fake_cloud_t *cloud, nm_vm_t *vm, nm_machine_state_t state);
