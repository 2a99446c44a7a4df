/* The local provider's machines. Each is a directory in the sandbox (see machine.sh), so it
 * outlives the helper process. Every change is also logged in log/cloud.log. */
#pragma once

#include "helper/providers/provider.h"

typedef struct {
    char *id;
    char *cluster;
    char *region;
    char *zone;
    char *token;
    char *offer;
    char *digest;
    char *prefix;
    nm_money_t price;
    char *size;
    int64_t cpus;
    bool failed;
    double visible_at_s;   /* listings omit the machine before this time */
    double destroyed_at_s; /* when destruction completes; 0 until it is requested */
} nm_local_machine_t;
NM_DECLARE_SCHEMA(local_machine)

typedef struct {
    int64_t cpus;
    int64_t threads_per_core;
    int64_t memory_mib;
    int64_t disk_mib;
    int64_t gpus;
    double boot_delay_s;
} nm_local_hardware_t;

/* Returns every machine ever created in SANDBOX for CLUSTER and REGION, oldest first. */
GPtrArray *nm_local_load_machines(const char *sandbox, const char *cluster, const char *region);
/* Boots MACHINES, except those that are already running, have `failed` set or have an `off`
 * file. */
void nm_local_boot_machines(const char *sandbox, const GPtrArray *machines);

/* Assigns MACHINE an id and stores it, ready for nm_local_boot_machines. */
bool nm_local_create_machine(const char *sandbox, nm_local_machine_t *machine,
                             const nm_local_hardware_t *hardware, const char *user_data,
                             GError **error);
nm_machine_t *nm_local_describe_machine(const char *sandbox, const nm_local_machine_t *machine,
                                        double now_s);

void nm_local_stop_machine(const char *sandbox, const nm_local_machine_t *machine);
/* Removes MACHINE's `off` file. Call nm_local_boot_machines afterwards to boot MACHINE. */
void nm_local_start_machine(const char *sandbox, const nm_local_machine_t *machine);
void nm_local_destroy_machine(const char *sandbox, nm_local_machine_t *machine,
                              double destroyed_at_s);
