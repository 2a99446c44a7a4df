/* Detects job classes that arrive steadily, from the jobs that are running on managed nodes.
 * Such jobs arrive one at a time, so each would otherwise cause its own launch, although a
 * larger shared node costs less per job. */
#pragma once

#include "shared/plan/offer_selection.h"

/* The running jobs of one class: those with equal CPUs, memory, GPUs and time limit. */
typedef struct {
    guint index;       /* less than nm_arrival_patterns_count_classes() */
    guint slice_mask;  /* a bit for each recent time slice in which one of the jobs started */
    int64_t max_age_s; /* age of the oldest job */
    int64_t running_job_count;
    int64_t unshared_job_count; /* jobs on nodes too small for two jobs of the class */
} nm_arrival_pattern_t;

typedef struct nm_arrival_patterns nm_arrival_patterns_t;

/* The result borrows INVENTORY. */
nm_arrival_patterns_t *nm_arrival_detect_patterns(const nm_cluster_state_t *cluster,
                                                  const nm_offer_inventory_t *inventory);
void nm_arrival_patterns_free(nm_arrival_patterns_t *patterns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(nm_arrival_patterns_t, nm_arrival_patterns_free)

guint nm_arrival_patterns_count_classes(const nm_arrival_patterns_t *patterns);

/* Returns the pattern of a running JOB's class, or NULL if that class does not arrive steadily. */
const nm_arrival_pattern_t *
nm_arrival_patterns_match_running_job(const nm_arrival_patterns_t *patterns, const nm_job_t *job);

/* Returns the pattern of the class that a pending JOB would have on a node of SELECTION. Returns
 * NULL if that class does not arrive steadily, SELECTION is unavailable, or packing is off. */
const nm_arrival_pattern_t *
nm_arrival_patterns_match_pending_job(const nm_arrival_patterns_t *patterns, const nm_job_t *job,
                                      const nm_offer_selection_t *selection);

/* Whether PRICE divided by SLOT_COUNT, the number of jobs that fit on the node, is at most
 * MAX_SHARED_PRICE_RATIO times the price of SELECTION. */
bool nm_arrival_is_shared_node_cheaper(const nm_offer_selection_t *selection, nm_money_t price,
                                       int64_t slot_count);

/* Whether a class with JOB_COUNT running jobs can be expected to keep SLOT_COUNT slots in use. */
bool nm_arrival_is_rate_sufficient(int64_t job_count, int64_t slot_count);
