/* A job restriction: the nodes on which nodemgr allows a pending job to start. It is stored as
 * required features in the job's --constraint, and never excludes the site's own nodes. */
#pragma once

#include <glib.h>

/* The site's own nodes have this feature in slurm.conf, and no cloud node has it. */
#define NM_SITE_FEATURE "nodemgr_site"

/* A zero-initialized struct allows every node. */
typedef struct {
    bool site_only;    /* excludes every cloud node; no_spot and sizes are then unset */
    bool no_spot;      /* excludes every spot node */
    const char *sizes; /* the allowed sizes, sorted and comma-separated; NULL allows any size */
} nm_job_restriction_t;

static inline bool nm_job_restriction_is_set(const nm_job_restriction_t *restriction)
{
    return restriction->site_only || restriction->no_spot || restriction->sizes;
}

static inline bool nm_job_restriction_is_equal(const nm_job_restriction_t *a,
                                               const nm_job_restriction_t *b)
{
    return a->site_only == b->site_only && a->no_spot == b->no_spot &&
           g_strcmp0(a->sizes, b->sizes) == 0;
}
