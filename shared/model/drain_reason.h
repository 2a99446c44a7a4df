/* Why nodemgr drains a node. Decisions use the enum; the message is only displayed. */
#pragma once

/* When nodemgr drains a node, it sets the node's Reason in Slurm to this prefix, ": " and a
 * message. nodemgr never resumes a drained node whose Reason lacks this prefix. */
#define NM_REASON_PREFIX "nodemgr"

typedef enum {
    NM_DRAIN_OTHER, /* any reason that no later decision depends on */
    /* The idle timeout expired; the machine may be stopped instead of destroyed. */
    NM_DRAIN_IDLE,
    NM_DRAIN_PRIORITY, /* drained for a job of higher priority */
    /* cordoned: resumed only for jobs that the cordon allows at the node's price. */
    NM_DRAIN_CORDON,
} nm_drain_reason_t;
extern const char *const nm_drain_reason_names[];

/* Returns the message for REASON, or NULL for NM_DRAIN_OTHER. */
const char *nm_drain_reason_get_message(nm_drain_reason_t reason);

/* Maps MESSAGE, which may be NULL, to its reason. Used for data that has only the message: ledger
 * rows and socket messages without a "drain_reason" key. */
nm_drain_reason_t nm_drain_reason_parse_message(const char *message);

/* Maps SLURM_REASON, a node's Reason in Slurm including NM_REASON_PREFIX, to its drain reason. */
nm_drain_reason_t nm_drain_reason_parse_slurm_reason(const char *slurm_reason);
