/* Slurm's public API, with compatibility definitions for the supported versions. Only this file and
 * free.c test the Slurm version. */
#pragma once

#include <errno.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <slurm/slurmdb.h>
#include <slurm/spank.h> /* for slurm_error and slurm_info */
#include <string.h>

#include "shared/model/snapshot.h"

#define NM_SLURM_SINCE(major, minor) (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, 0))

#if !NM_SLURM_SINCE(22, 5)
#error "nodemgr needs the dynamic nodes of Slurm 22.05 or later"
#endif

/* Exported for plugins, but declared in no installed header. */
void slurm_xstrcat(char **string, const char *suffix);
char *slurm_bit_fmt_full(bitstr_t *bits);
void slurm_xfree_ptr(void *memory);
void slurm_free_stats_response_msg(stats_info_response_msg_t *message);

/* Flags that some versions' headers omit. They are part of Slurm's wire protocol, so their values
 * do not change. */
enum {
    NM_ENFORCE_ASSOCIATIONS = 1 << 0,
    NM_ENFORCE_LIMITS = 1 << 1,
    NM_ENFORCE_SAFE = 1 << 4,
};
enum {
    NM_SELECT_SOCKET = 0x0002,
    NM_SELECT_MEMORY = 0x0010,
    NM_SELECT_ONE_TASK_PER_CORE = 0x0100,
};

#if NM_SLURM_SINCE(23, 11)
typedef list_t nm_slurm_list_t;
typedef list_itr_t nm_slurm_iterator_t;
typedef hostlist_t nm_slurm_hostlist_t;
#else
typedef struct xlist nm_slurm_list_t;
typedef struct listIterator nm_slurm_iterator_t;
typedef struct hostlist nm_slurm_hostlist_t;
#endif

/* Whether AllowAccounts and DenyAccounts also match the descendants of a listed account, and apply
 * only if associations are enforced. Before Slurm 23.02 they match only the listed accounts and
 * always apply. */
#define NM_ACCOUNT_LISTS_USE_TREE NM_SLURM_SINCE(23, 2)

/* Whether --cpus-per-gpu limits a job's CPU count regardless of its task count. */
#define NM_GPUS_LIMIT_CPUS NM_SLURM_SINCE(23, 2)

/* Whether a job with more tasks than CPUs fails to start instead of overcommitting. */
#define NM_TASKS_ARE_STRICT NM_SLURM_SINCE(24, 11)

/* Whether --spread-job allocates a node of each Weight, even above the job's maximum node count. */
#define NM_SPREAD_USES_EVERY_WEIGHT NM_SLURM_SINCE(25, 5)

/* Whether slurmctld crashes when a node in the PLANNED state (set by backfill) is deleted. */
#define NM_DELETING_PLANNED_NODE_CRASHES (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(22, 5, 9))

/* Whether the job_modify hook has a fourth parameter, for a message to the user. */
#define NM_MODIFY_HAS_MESSAGE NM_SLURM_SINCE(23, 2)

/* The maximum number of ancestors that a traversal of the account tree visits. */
constexpr int NM_MAX_ACCOUNT_DEPTH = 100;

#if NM_SLURM_SINCE(24, 5)
const char *slurm_job_state_reason_string(enum job_state_reason reason);
#define nm_slurm_get_reason_string slurm_job_state_reason_string
#else
char *slurm_job_reason_string(enum job_state_reason reason);
#define nm_slurm_get_reason_string slurm_job_reason_string
#endif

/* The job flag for a max_nodes that Slurm derived from the task count. */
#ifndef JOB_IMPLICIT_MAX_NODES
constexpr int JOB_IMPLICIT_MAX_NODES = 0;
#endif

#if NM_SLURM_SINCE(25, 11)
#define NM_JOB_ID(job) ((job)->step_id.job_id)
#else
#define NM_JOB_ID(job) ((job)->job_id)
#endif

static inline void nm_slurm_read_node_usage(const node_info_t *info, nm_node_t *node)
{
#if NM_SLURM_SINCE(25, 5)
    node->used_cpus = info->alloc_cpus;
    node->used_memory_mib = info->alloc_memory;
#else
    uint16_t cpus = 0;
    uint64_t memory_mib = 0;
    slurm_get_select_nodeinfo(info->select_nodeinfo, SELECT_NODEDATA_SUBCNT, NODE_STATE_ALLOCATED,
                              &cpus);
    slurm_get_select_nodeinfo(info->select_nodeinfo, SELECT_NODEDATA_MEM_ALLOC,
                              NODE_STATE_ALLOCATED, &memory_mib);
    node->used_cpus = cpus;
    node->used_memory_mib = memory_mib;
#endif
}

/* Slurm represents unset (NO_VAL) and unlimited (INFINITE) by the two largest values of a type. */
#define NM_IS_SET(number) ((typeof(number))((number) + 2) > 1)
#define NM_OR_ZERO(number) (NM_IS_SET(number) ? (int64_t)(number) : 0)

/* Returns the items of LIST, which may be NULL, as an array for NM_EACH. LIST keeps ownership. */
static inline GPtrArray *nm_slurm_get_list_items(nm_slurm_list_t *list)
{
    GPtrArray *items = g_ptr_array_new();
    if (!list)
        return items;
    nm_slurm_iterator_t *iterator = slurm_list_iterator_create(list);
    for (void *item; (item = slurm_list_next(iterator));)
        g_ptr_array_add(items, item);
    slurm_list_iterator_destroy(iterator);
    return items;
}

/* Returns the node names in the hostlist expression RANGES, which may be NULL. */
static inline GPtrArray *nm_slurm_expand_hostlist(const char *ranges)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(free);
    nm_slurm_hostlist_t *hosts = ranges ? slurm_hostlist_create(ranges) : NULL;
    if (!hosts)
        return names;
    for (char *name; (name = slurm_hostlist_shift(hosts));)
        g_ptr_array_add(names, name);
    slurm_hostlist_destroy(hosts);
    return names;
}

static inline int nm_slurm_load_steps(job_step_info_response_msg_t **steps)
{
#if NM_SLURM_SINCE(25, 11)
    return slurm_get_job_steps(NULL, steps, SHOW_ALL | SHOW_LOCAL);
#else
    return slurm_get_job_steps(0, NO_VAL, NO_VAL, steps, SHOW_ALL | SHOW_LOCAL);
#endif
}

static inline bool nm_slurm_has_accounting(const slurm_conf_t *conf)
{
    return conf->accounting_storage_type && strstr(conf->accounting_storage_type, "slurmdbd");
}

/* Appends TEXT as a new line to *MESSAGE, a hook's message for the user, which Slurm frees. MESSAGE
 * may be NULL. */
static inline void nm_slurm_append_message(char **message, const char *text)
{
    if (!message)
        return;
    slurm_xstrcat(message, *message ? "\nnodemgr: " : "nodemgr: ");
    slurm_xstrcat(message, text);
}

/* Returns whether RESULT, from the latest libslurm call, is SLURM_SUCCESS. Otherwise sets ERROR to
 * "cannot OPERATION: " and Slurm's message. */
static inline bool nm_slurm_check_result(int result, const char *operation, GError **error)
{
    if (result != SLURM_SUCCESS)
        g_set_error(error, NM_ERROR, NM_ERROR_FAILED, "cannot %s: %s", operation,
                    slurm_strerror(result == SLURM_ERROR ? errno : result));
    return result == SLURM_SUCCESS;
}
