/* Stores a job restriction in a --constraint or --prefer expression, and parses the result back
 * into the original expression and the restriction.
 *
 * A restriction is one parenthesized group R that ends in NM_SITE_FEATURE, and Slurm evaluates it
 * from left to right: (nodemgr_site), (ondemand|nodemgr_site), (small|large&ondemand|nodemgr_site),
 * where small and large are size names. Below, a and b are features that the job requests.
 *
 * If an expression has a node count (a*2), Slurm ignores the features without a count, and only
 * brackets with two or more terms constrain all of the job's nodes. Each expression on the left is
 * therefore rewritten as shown on the right:
 *
 *   a|b          a|b&(R)
 *   [a*2&b*1]    [(R&a)*2&(R&b)*1]&(R)
 *   a*2          [(R&a)*2&(R)*1]&(R)       if the job has more than 2 nodes
 *   a*2          (R)&[(R&a)*1&(R&a)*1]     otherwise
 *   a*1          (R)&a                     if the job has one node
 *   a*2&b*1      a*2&b*1&[(R)|(R)]         only Slurm 22.05 accepts either expression
 *
 * Parentheses cannot nest, so a counted (a|b) becomes (a|b&ondemand) to avoid spot nodes, and
 * (a|b&nodemgr_site) under any other restriction. */
#pragma once

#include <stdint.h>

#include "shared/model/job_restriction.h"

#define NM_UNRESTRICTABLE_MESSAGE                                                                  \
    "cannot restrict a job with this use of node counts in --constraint or --prefer; "             \
    "write it as a*2 or [a*2&b*1]"

/* Returns CONSTRAINT, which may be NULL, with RESTRICTION added; "" if both are empty. MIN_NODES is
 * the job's minimum node count. Returns NULL if CONSTRAINT has node counts and is malformed or
 * cannot be rewritten. */
char *nm_constraint_add_restriction(const char *constraint, const nm_job_restriction_t *restriction,
                                    int64_t min_nodes);

typedef struct {
    char *constraint; /* equivalent to the user's expression; NULL if that expression is empty */
    nm_job_restriction_t restriction;
} nm_split_constraint_t;

/* The inverse of nm_constraint_add_restriction. If TEXT is NULL or not a possible result of that
 * function, the result has no restriction. The result owns its strings. */
nm_split_constraint_t nm_constraint_split_restriction(const char *text);
void nm_split_constraint_clear(nm_split_constraint_t *split);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(nm_split_constraint_t, nm_split_constraint_clear)
