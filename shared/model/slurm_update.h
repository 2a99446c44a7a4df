/* A write to Slurm that a pass requests. */
#pragma once

#include <stdint.h>

#include "shared/model/job_restriction.h"

/* Enumerators are in the order in which the worker applies the operations. */
typedef enum {
    NM_SLURM_CREATE_PLACEHOLDER, /* `argument` is the remainder of a NodeName= line */
    NM_SLURM_HIDE_PLACEHOLDER,   /* set State=FUTURE again */
    /* Both operations replace the restriction of the job whose id is `number`; `argument` selects
     * array tasks ("1-4"), or is NULL for the entire job record. Skip the later operations that let
     * a job start (NM_SLURM_RELAX_JOB, NM_SLURM_RESUME) if a restriction could not be applied. */
    NM_SLURM_RESTRICT_JOB,
    NM_SLURM_RELAX_JOB,
    NM_SLURM_DRAIN, /* `argument` is the node's Reason in Slurm */
    NM_SLURM_DOWN,  /* `argument` is the node's Reason in Slurm */
    /* Fails if the node has a job, so it cannot race with a job start. */
    NM_SLURM_DELETE,
    NM_SLURM_SET_WEIGHT, /* `number` is the node's new Weight */
    /* Resumes all node_names in one RPC, so that Slurm schedules on them together. */
    NM_SLURM_RESUME,
    NM_SLURM_END_REQUEUE_DELAY, /* `number` is the id of the requeued job */
    NM_SLURM_RELEASE_JOB,       /* `number` is the id of a job held as BadConstraints */
    /* The worker rate-limits the next two operations, and drops updates that exceed the rate. */
    NM_SLURM_COMMENT_JOB,    /* sets job `number`'s comment to `argument`; NULL removes it */
    NM_SLURM_WRITE_JOB_COST, /* writes `argument` to the ended job `number` in slurmdbd */
} nm_slurm_operation_t;

/* A write to Slurm. If it fails, the next pass requests it again. */
typedef struct {
    nm_slurm_operation_t operation;
    char *node_names; /* node names, separated by commas */
    char *argument;
    int64_t number;
    nm_job_restriction_t restriction; /* the update owns restriction.sizes */
} nm_slurm_update_t;

void nm_slurm_update_free(void *value);
