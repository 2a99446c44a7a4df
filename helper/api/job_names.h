/* Lists of job names in the report's format: 7, 7_3, 7_[4-9], 7+1, and id ranges such as
 * 100-250. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Returns a copy of NAMES in which each id range is replaced by its ids. */
GStrv nm_job_names_expand_ranges(char *const *names);

/* True if NAMES includes JOB, or an array task or heterogeneous component of JOB. */
bool nm_job_names_has_job(char *const *names, const char *job);
